"""Removing empty matches of callees, and everything that derives nothing."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable

from grammarc.compiling.automaton.kernels.paths import ANY_EDGE, NO_SYMBOLS, drop_dead_ends, shortest_match
from grammarc.compiling.automaton.network import Count, Network
from grammarc.grammar.selections import Finishes, beginning
from grammarc_runtime.tokens.tables import UNBOUNDED, Bytes


def remove_empty_matches(network: Network) -> None:
    """Let callers step over each callee that can match nothing, and remove all EPSILON edges."""

    def is_nullable(rule: int, nullable: Bytes) -> bool:
        starts_final, steps = shortest_match(network.address, network.rules[rule], nullable, NO_SYMBOLS)
        count = network.counts[rule]
        # A repeat with a minimum reaches its final state only by going round its loop.
        return steps < UNBOUNDED or (starts_final and (count is None or count.minimum == 0))

    nullable = _rules_where(is_nullable, network)
    for rule, count in enumerate(network.counts):
        if count is None:
            network.rules[rule] = network.determinize(network.rules[rule], nullable)
        elif nullable[rule]:
            network.counts[rule] = Count(0, count.maximum)


def remove_unproductive(network: Network) -> bool:
    """Remove the edges that no sentence uses, and return whether any sentence is left."""

    def has_text(rule: int, productive: Bytes) -> bool:
        if selecting := network.selections.get(rule):
            selection, members, separator = selecting
            finishes = Finishes(selection, [1 if productive[member] else None for member in members])
            fewest = finishes.cost(beginning(selection))
            return fewest is not None and (fewest == 1 or separator is None or bool(productive[separator]))
        _, steps = shortest_match(network.address, network.rules[rule], productive, ANY_EDGE)
        count = network.counts[rule]
        return steps < UNBOUNDED and (count is None or count.maximum is None or steps <= count.maximum)

    productive = _rules_where(has_text, network)
    network.rules[:] = [drop_dead_ends(network.address, fsa, productive) for fsa in network.rules]
    return bool(productive[network.root]) or network.starts_final(network.root)


def _rules_where(holds: Callable[[int, Bytes], bool], network: Network) -> Bytes:
    """Flags for the fewest rules of which `holds(rule, flags)`. It may look at the flags of the callees."""
    flags = network.flags(False)
    pending = deque(network.callees_first())
    # For each rule, its callers. They are looked at again if they failed without it.
    callers: defaultdict[int, set[int]] = defaultdict(set)
    failed: set[int] = set()
    for rule in pending:
        for callee in network.callees(rule):
            callers[callee].add(rule)
    while pending:
        rule = pending.popleft()
        if holds(rule, flags):
            flags[rule] = True
            again = callers[rule] & failed
            failed -= again
            pending += again
        else:
            failed.add(rule)
    return flags
