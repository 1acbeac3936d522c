"""An end token stops the generation, so only sentences that have one last, or not at all, can be written."""

from __future__ import annotations

from grammarc.compiling.automaton.network import Fsa, Network
from grammarc.grammar.graphs import Edge


def keep_end_tokens_last(network: Network, end_symbols: int) -> None:
    """Strip end tokens from every rule, and give each a twin for its matches that close with one."""
    if not end_symbols:
        return
    originals = list(network.rules)
    twin = len(originals)
    network.spend(sum(len(rule.edges) for rule in originals))
    network.rules[:] = [_without_ends(rule, end_symbols) for rule in originals]
    network.rules += [Fsa() for _ in originals]
    for number, rule in enumerate(originals):
        plain = network.rules[number]
        closing = [
            [label - twin if label < 0 else label & end_symbols for label, end in edges if end in rule.finals]
            for edges in rule.edges
        ]
        if rule.count is not None and rule.count.minimum > 0:
            rest = rule.count.after_one()
            last: Edge = (closing[0][0], 2)
            before = network.add(Fsa(plain.edges, plain.finals, count=rest))
            network.rules[twin + number] = Fsa(
                [[(~before, 1)] + [last] * (rest.minimum == 0), [last], []], {2}
            )
        else:
            end = len(plain.edges)
            extended = [
                edges + [(label, end) for label in labels if label]
                for edges, labels in zip(plain.edges, closing, strict=True)
            ]
            network.rules[twin + number] = Fsa([*extended, []], {end}, rule.start, rule.count)
    root = originals[network.root]
    finals = {0, 1} if root.start in root.finals else {1}
    network.root = network.add(Fsa([[(~network.root, 1), (~(twin + network.root), 1)], []], finals))


def _without_ends(rule: Fsa, end_symbols: int) -> Fsa:
    stripped = [
        [(label if label < 0 else label & ~end_symbols, end) for label, end in edges] for edges in rule.edges
    ]
    return Fsa(
        [[edge for edge in edges if edge[0]] for edges in stripped], rule.finals, rule.start, rule.count
    )
