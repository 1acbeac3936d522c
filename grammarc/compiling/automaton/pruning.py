"""Removing empty matches of callees, and everything that derives nothing."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator

from grammarc.compiling.automaton.determinize import determinize
from grammarc.compiling.automaton.network import EPSILON, Count, Fsa, Network


def remove_empty_matches(network: Network) -> None:
    """Let callers step over each callee that can match nothing, and remove all EPSILON edges."""
    nullable = _nullable_rules(network.rules)
    for number, rule in enumerate(network.rules):
        if rule.count is None:
            for edges in rule.edges:
                edges += [(EPSILON, target) for label, target in edges if label < 0 and ~label in nullable]
            network.rules[number] = determinize(rule, network)
        elif number in nullable:
            rule.count = Count(0, rule.count.maximum)


def _nullable_rules(rules: list[Fsa]) -> set[int]:
    """The rules with an empty match. All are walked at once, from one place (rule, state) to the next."""
    nullable: set[int] = set()
    # For each rule that is not known to be nullable, the places just after the calls of it.
    waiting: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    pending = [(number, rule.start) for number, rule in enumerate(rules)]
    seen = set()
    while pending:
        number, state = place = pending.pop()
        rule = rules[number]
        # A repeat with a minimum reaches its final state only by going round its loop.
        looped = place in seen or rule.count is None or rule.count.minimum == 0
        if state in rule.finals and looped and number not in nullable:
            nullable.add(number)
            pending += waiting.pop(number, ())
        if place not in seen:
            seen.add(place)
            for label, target in rule.edges[state]:
                if label == EPSILON or (label < 0 and ~label in nullable):
                    pending.append((number, target))
                elif label < 0:
                    waiting[~label].append((number, target))
    return nullable


def remove_unproductive(network: Network) -> bool:
    """Remove the edges that no sentence uses, and return whether any sentence is left."""
    productive = _productive_rules(network.rules)
    for rule in network.rules:
        if barren_calls := {~callee for callee in rule.callees() if callee not in productive}:
            rule.edges = [
                [(label, end) for label, end in edges if label not in barren_calls] for edges in rule.edges
            ]
        rule.drop_dead_ends()
    root = network.rules[network.root]
    return network.root in productive or root.start in root.finals


def _productive_rules(rules: list[Fsa]) -> set[int]:
    """The rules with a non-empty match.

    The walk is that of `_nullable_rules`, but a place is (rule, state, edges taken), to keep to a maximum.
    """
    productive: set[int] = set()
    waiting: defaultdict[int, list[tuple[int, int, int]]] = defaultdict(list)

    def moves(number: int, state: int, steps: int) -> Iterator[tuple[int, int, int]]:
        count = rules[number].count
        if count is not None and count.maximum is not None:
            if steps >= count.maximum:
                return
            steps += 1
        for label, target in rules[number].edges[state]:
            if label > 0 or ~label in productive:
                yield number, target, steps
            else:
                waiting[~label].append((number, target, steps))

    pending = deque(move for number, rule in enumerate(rules) for move in moves(number, rule.start, 0))
    fewest_steps: dict[tuple[int, int], int] = {}
    while pending:
        number, state, steps = pending.popleft()
        if number in productive or fewest_steps.get((number, state), steps + 1) <= steps:
            continue
        fewest_steps[number, state] = steps
        if state in rules[number].finals:
            productive.add(number)
            pending += waiting.pop(number, ())
        else:
            pending += moves(number, state, steps)
    return productive
