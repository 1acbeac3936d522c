"""Algorithms on directed graphs. None recurses, as chains of rules may be of any length."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from operator import or_
from typing import Generic, TypeAlias, TypeVar

Vertex = TypeVar("Vertex", bound=Hashable)
Value = TypeVar("Value", bound=Hashable)
Step = TypeVar("Step")
Cost = TypeVar("Cost", bound=int | tuple[int, ...])

Edge: TypeAlias = tuple[int, int]
"""(label, target) in an automaton. A positive label is a bitset of symbols, and a negative one is a name."""


def components(
    roots: Iterable[Vertex], successors: Callable[[Vertex], Iterable[Vertex]]
) -> Iterator[list[Vertex]]:
    """Tarjan's strongly connected components, each after those it reaches, its deepest member first."""
    order: dict[Vertex, int] = {}
    lowest: dict[Vertex, int] = {}
    finished: list[Vertex] = []
    for root in roots:
        if root in order:
            continue
        order[root] = lowest[root] = len(order)
        path = [(root, iter(successors(root)), len(finished))]
        while path:
            node, remaining, first_finished = path[-1]
            for successor in remaining:
                if successor not in order:
                    order[successor] = lowest[successor] = len(order)
                    path.append((successor, iter(successors(successor)), len(finished)))
                    break
                if successor in lowest:
                    lowest[node] = min(lowest[node], order[successor])
            else:
                path.pop()
                finished.append(node)
                if lowest[node] < order[node]:
                    lowest[path[-1][0]] = min(lowest[path[-1][0]], lowest[node])
                    continue
                group = finished[first_finished:]
                del finished[first_finished:]
                for member in group:
                    del lowest[member]
                yield group


def cycles(roots: Iterable[Vertex], successors: Callable[[Vertex], Iterable[Vertex]]) -> list[list[Vertex]]:
    """The components in which a path can return to where it began."""
    groups = components(roots, successors)
    return [group for group in groups if len(group) > 1 or group[0] in successors(group[0])]


def steps_to(goals: Iterable[Vertex], arcs: Iterable[tuple[Vertex, Vertex]]) -> dict[Vertex, int]:
    """The fewest arcs (source, target) from each vertex to a goal. Those that reach none are left out."""
    sources = defaultdict(list)
    for source, target in arcs:
        sources[target].append(source)
    steps = dict.fromkeys(goals, 0)
    queue = list(steps)
    for vertex in queue:
        for source in sources[vertex]:
            if source not in steps:
                steps[source] = steps[vertex] + 1
                queue.append(source)
    return steps


@dataclass(eq=False, slots=True)
class CheapestPath(Generic[Cost, Vertex, Step]):
    """A path to `end`. It extends the path `before` by `step`; at a start, both are None."""

    cost: Cost
    end: Vertex
    before: CheapestPath[Cost, Vertex, Step] | None
    step: Step | None

    def steps(self) -> list[Step]:
        """In order, without those that are None."""
        steps, path = [], self
        while path.before is not None:
            if path.step is not None:
                steps.append(path.step)
            path = path.before
        return steps[::-1]


def cheapest_paths(
    starts: Iterable[Vertex],
    zero: Cost,
    moves: Callable[[Vertex, Cost], Iterable[tuple[Cost, Vertex, Step | None]]],
) -> Iterator[CheapestPath[Cost, Vertex, Step]]:
    """Dijkstra's algorithm: one path to each vertex, cheapest first, and the first found among equals.

    `moves(vertex, cost so far)` gives (cost in all, next vertex, step). It is called for a vertex only after
    the path to it has been yielded, so the graph may be endless.
    """
    arrivals, settled = count(), set()
    queue: list[tuple[Cost, int, Vertex, CheapestPath[Cost, Vertex, Step] | None, Step | None]]
    queue = [(zero, next(arrivals), start, None, None) for start in starts]
    while queue:
        cost, _, vertex, before, step = heapq.heappop(queue)
        if vertex not in settled:
            settled.add(vertex)
            yield (path := CheapestPath(cost, vertex, before, step))
            for total, target, step in moves(vertex, cost):
                if target not in settled:
                    heapq.heappush(queue, (total, next(arrivals), target, path, step))


def spread(
    values: list[Value] | dict[int, Value],
    flows: Iterable[tuple[int, int]],
    join: Callable[[Value, Value], Value] = or_,
) -> None:
    """Grow `values` in place until, for each flow (giver, receiver), the receiver's includes the giver's."""
    receivers = defaultdict(list)
    for giver, receiver in flows:
        receivers[giver].append(receiver)
    pending = dict.fromkeys(receivers)
    # A bitset can be thousands of bits long, and most vertices have the same one as some other.
    distinct: dict[Value, Value] = {}
    while pending:
        giver, _ = pending.popitem()
        for receiver in receivers[giver]:
            if (both := join(values[receiver], values[giver])) != values[receiver]:
                values[receiver] = distinct.setdefault(both, both)
                pending[receiver] = None


def equivalent_states(edges: Sequence[Sequence[Edge]], finals: set[int]) -> list[int]:
    """For each state of an automaton, the number of its *block*: the states that it can be merged with.

    There are two blocks at first, the final states and the others. A block is split for as long as its states
    differ in which labels lead to which blocks. For a deterministic automaton with no dead ends, what is left
    is the smallest one with the same language.
    """
    sources: list[list[int]] = [[] for _ in edges]
    for state, leaving in enumerate(edges):
        for _, target in leaving:
            sources[target].append(state)
    # A state is stale when a successor has changed block, so it now differs from the rest of its own.
    stale = set(range(len(edges)))
    block = [int(state in finals) for state in range(len(edges))]
    members = [stale - finals, set(finals)]
    while stale:
        groups: dict[tuple[int, tuple[Edge, ...]], list[int]] = {}
        for state in stale:
            if len(members[block[state]]) > 1:
                groups.setdefault((block[state], edges_to_blocks(edges[state], block)), []).append(state)
        stale = set()
        for group in sorted(groups.values(), key=len):
            home = block[group[0]]
            if len(group) < len(members[home]):
                moved = set(group)
                members[home] -= moved
                # As in Hopcroft's algorithm the smaller half moves, so no state moves more than log n times.
                if len(moved) > len(members[home]):
                    moved, members[home] = members[home], moved
                for state in moved:
                    block[state] = len(members)
                    stale.update(sources[state])
                members.append(moved)
    return block


def edges_to_blocks(edges: Sequence[Edge], block: Sequence[int] | dict[int, int]) -> tuple[Edge, ...]:
    """The edges, sorted, with blocks for targets and one bitset for all the symbols that lead to each."""
    if len(edges) == 1:
        [(label, target)] = edges
        return ((label, block[target]),)
    symbols: dict[int, int] = {}
    merged = set()
    for label, target in edges:
        if label < 0:
            merged.add((label, block[target]))
        else:
            symbols[block[target]] = symbols.get(block[target], 0) | label
    merged.update((label, target) for target, label in symbols.items())
    return tuple(sorted(merged))
