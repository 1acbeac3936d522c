"""A counted repeat whose rounds lead from one boundary to another, without unrolling a large count."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TypeAlias

from grammarc.grammar.expressions import EMPTY, Expression, Graph, Repeat, choice, sequence

Steps: TypeAlias = dict[tuple[int, int], Expression]
"""For each pair of boundaries (before, after), the texts that lead from one to the other."""

# The most edges spent on writing out the rounds that are required.
_MAX_UNROLLED_EDGES = 20_000


def repeat_steps(
    steps: Steps,
    count: Repeat,
    start: int,
    ends: set[int],
    *,
    nullable: bool,
    name: Callable[[Expression], Expression],
) -> Expression:
    """The paths from `start` to `ends` with as many steps as `count` allows.

    `nullable` says that a step may match the empty text. `name` moves an expression into a new rule.
    """
    minimum, maximum = count.minimum, count.maximum
    if list(steps) == [(start, start)]:
        return Repeat(steps[start, start], minimum, maximum, count.location)
    # A graph that counts its edges may not have an empty one.
    graph_can_count = maximum is None or not nullable
    if graph_can_count and minimum * len(steps) <= _MAX_UNROLLED_EDGES:
        return _graph(steps, start, ends, minimum, maximum)
    stay: Steps = {(start, start): EMPTY}
    required = _advance(stay, steps, minimum, name)
    spare = None if maximum is None else maximum - minimum
    if spare is None or graph_can_count:
        return choice(
            *(sequence(texts, _graph(steps, at, ends, 0, spare)) for (_, at), texts in required.items())
        )
    skippable = dict(steps)
    for boundary in sorted({start, *(after for _, after in steps)}):
        loop = (boundary, boundary)
        skippable[loop] = choice(EMPTY, steps[loop]) if loop in steps else EMPTY
    return choice(
        *(texts for (_, at), texts in _advance(required, skippable, spare, name).items() if at in ends)
    )


def _graph(steps: Steps, start: int, ends: set[int], minimum: int, maximum: int | None) -> Graph:
    """A state is a boundary and the number of rounds so far, counted up to `minimum`."""
    leaving = defaultdict(list)
    for (before, after), texts in steps.items():
        leaving[before].append((texts, after))
    states, numbers, edges = [(start, 0)], {(start, 0): 0}, []
    for source, (boundary, rounds) in enumerate(states):
        for texts, after in leaving[boundary]:
            target = (after, min(rounds + 1, minimum))
            if numbers.setdefault(target, len(states)) == len(states):
                states.append(target)
            edges.append((source, texts, numbers[target]))
    accepting = frozenset(numbers[end, minimum] for end in ends if (end, minimum) in numbers)
    return Graph(tuple(edges), accepting, maximum)


def _advance(paths: Steps, steps: Steps, times: int, name: Callable[[Expression], Expression]) -> Steps:
    """`paths` followed by exactly `times` steps, by repeated squaring."""
    while times:
        if times & 1:
            paths = _compose(paths, steps, name)
        if times := times >> 1:
            steps = _compose(steps, steps, name)
    return paths


def _compose(first: Steps, second: Steps, name: Callable[[Expression], Expression]) -> Steps:
    options = defaultdict(list)
    for (before, middle), head in first.items():
        for (joint, after), tail in second.items():
            if joint == middle:
                options[before, after].append(sequence(head, tail))
    return {pair: name(choice(*ways)) for pair, ways in options.items()}
