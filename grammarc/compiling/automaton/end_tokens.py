"""An end token stops the generation, so only sentences that have one last, or not at all, can be written.

Each rule is split in two. The *plain* rule keeps the matches with no end token. Its *twin* has those whose
only end token comes last: it runs like the plain rule, and then takes a *closing* edge, which reads an end
token or calls another twin. `a ::= "x" b | </s>` becomes `a ::= "x" b` and `a' ::= "x" b' | </s>`.
"""

from __future__ import annotations

from grammarc.compiling.automaton.network import Fsa, Network


def keep_end_tokens_last(network: Network, end_symbols: int) -> None:
    if not end_symbols:
        return
    originals = list(network.rules)
    # The twin of rule n is rule n + to_twin.
    to_twin = len(originals)
    network.spend(sum(len(rule.edges) for rule in originals))
    network.rules[:] = [_without_ends(rule, end_symbols) for rule in originals]
    network.rules += [Fsa() for _ in originals]

    def closing_label(label: int) -> int:
        return ~(~label + to_twin) if label < 0 else label & end_symbols

    for number, rule in enumerate(originals):
        closing = [
            [closing_label(label) for label, end in edges if end in rule.finals] for edges in rule.edges
        ]
        network.rules[number + to_twin] = _twin(network, network.rules[number], closing)
    old_root, root = originals[network.root], Fsa()
    end = root.add_state()
    root.edges[root.start] = [(~network.root, end), (~(network.root + to_twin), end)]
    root.finals = {root.start, end} if old_root.start in old_root.finals else {end}
    network.root = network.add(root)


def _twin(network: Network, plain: Fsa, closing: list[list[int]]) -> Fsa:
    """`closing` has, for each state, the labels of its closing edges. A label of 0 has no end token in it."""
    if plain.count is not None and plain.count.minimum > 0:
        # Only a bare loop may have a minimum, so the rounds before the last are a rule of their own.
        [[last_round]] = closing
        earlier = plain.count.after_one()
        earlier_rounds = ~network.add(Fsa(plain.edges, plain.finals, count=earlier))
        twin = Fsa()
        before_last, end = twin.add_state(), twin.add_state()
        twin.edges[twin.start].append((earlier_rounds, before_last))
        twin.edges[before_last].append((last_round, end))
        if earlier.minimum == 0:
            twin.edges[twin.start].append((last_round, end))
        twin.finals.add(end)
        return twin
    end = len(plain.edges)
    extended = [
        edges + [(label, end) for label in labels if label]
        for edges, labels in zip(plain.edges, closing, strict=True)
    ]
    return Fsa([*extended, []], {end}, plain.start, plain.count)


def _without_ends(rule: Fsa, end_symbols: int) -> Fsa:
    stripped = [
        [(label if label < 0 else label & ~end_symbols, end) for label, end in edges] for edges in rule.edges
    ]
    kept = [[(label, end) for label, end in edges if label] for edges in stripped]
    return Fsa(kept, rule.finals, rule.start, rule.count)
