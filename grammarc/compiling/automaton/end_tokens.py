"""An end token stops the generation, so only sentences that have one last, or not at all, can be written.

A rule that can read an end token is split in two. The *plain* rule keeps the matches with no end token. Its
*twin* has those whose only end token comes last: it runs like the plain rule, and then takes a *closing*
edge, which reads an end token or calls another twin. `a ::= "x" b | </s>` becomes `a ::= "x" b` and
`a' ::= "x" b' | </s>`.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

from grammarc.compiling.automaton.kernels.workspace import EPSILON
from grammarc.compiling.automaton.network import Count, Fsa, Network
from grammarc.grammar.graphs import Edge, steps_to


def keep_end_tokens_last(network: Network, end_symbols: int, with_tokens: set[int]) -> None:
    """`with_tokens` are the rules that may read whole tokens themselves."""
    if not end_symbols:
        return
    # The twin of rule n is rule n + to_twin.
    to_twin = len(network.rules)
    calls = [(rule, callee) for rule in range(to_twin) for callee in network.callees(rule)]
    for _ in range(to_twin):
        network.add(network.empty)

    @cache
    def plain_label(label: int) -> int:
        return label if label < 0 else network.label_of(network.symbols_of(label) & ~end_symbols)

    @cache
    def closing_label(label: int) -> int:
        return label - to_twin if label < 0 else network.label_of(network.symbols_of(label) & end_symbols)

    for number in sorted(steps_to(with_tokens, calls)):
        if number in network.selections:
            continue
        rule, count = network.read(number), network.counts[number]
        network.spend(len(rule.edges))
        plain = Fsa(
            [_readable((plain_label(label), end) for label, end in edges) for edges in rule.edges],
            rule.finals,
        )
        closing = [
            [closing_label(label) for label, end in edges if end in rule.finals] for edges in rule.edges
        ]
        network.rules[number] = network.write(plain)
        if count is not None and count.minimum > 0:
            [[last_round]] = closing
            twin = _twin_of_loop(network, network.rules[number], count, last_round)
        else:
            twin, network.counts[number + to_twin] = _twin(plain, closing), count
        network.rules[number + to_twin] = network.write(twin)
    calls_both = [(~network.root, 1), (~(network.root + to_twin), 1)]
    finals = {0, 1} if network.starts_final(network.root) else {1}
    network.root = network.add(network.write(Fsa([calls_both, []], finals)))


def _twin(plain: Fsa, closing: list[list[int]]) -> Fsa:
    """`closing` has, for each state, the labels of its closing edges."""
    end = len(plain.edges)
    extended = [
        edges + _readable((label, end) for label in labels)
        for edges, labels in zip(plain.edges, closing, strict=True)
    ]
    return Fsa([*extended, []], {end})


def _twin_of_loop(network: Network, loop: int, count: Count, last_round: int) -> Fsa:
    """Only a bare loop may have a minimum, so the rounds before the last are a rule of their own."""
    earlier = count.after_one()
    before_last, end = 1, 2
    twin = Fsa([[(~network.add(loop, earlier), before_last)], [(last_round, end)], []], {end})
    if earlier.minimum == 0:
        twin.edges[0].append((last_round, end))
    return twin


def _readable(edges: Iterable[Edge]) -> list[Edge]:
    """Those that have a symbol left, or a call."""
    return [(label, target) for label, target in edges if label != EPSILON]
