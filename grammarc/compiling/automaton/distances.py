"""The fewest symbols from each state to the end of its rule, by Knuth's extension of Dijkstra's algorithm.

A *node* is anything that has a distance. Each edge and each call is one way to finish from its state. An edge
takes one symbol, and then its target's distance. A call takes two distances: the callee's, and that of the
state that it returns to. Nodes are settled nearest first, and a way is queued once its last part is settled.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass

from grammarc.compiling.automaton.flat import FlatAutomaton
from grammarc_runtime.tokens.tables import LONE_BYTE_COST, TAIL_CALL, UNREACHABLE


@dataclass(slots=True)
class _WayToFinish:
    node: int
    unsettled_parts: int
    # The sum over the parts that are settled.
    distance: int
    # A counted callee must go this way as often as its minimum says.
    times: int


def shortest_distances(flat: FlatAutomaton, lone_bytes: int) -> tuple[list[int], list[int]]:
    """For each state, its distance and that of its first call (see `tables.Automaton`).

    A counted state's distance is along its fewest calls, which every count that it can have allows.
    """
    states = len(flat.edges)
    # Nodes are the states, then the callees (whose match cannot be empty), then where tail calls return.
    nowhere = states + len(flat.callees)
    counted_rules = {flat.rule_of_state[callee.state] for callee in flat.callees if callee.count}
    ways_through: list[list[_WayToFinish]] = [[] for _ in range(nowhere + 1)]

    def add_ways(node: int, state: int, calls_allowed: int | None, times: int) -> None:
        for label, target in flat.edges[state]:
            cost = 1 if label & ~lone_bytes else LONE_BYTE_COST
            ways_through[target].append(_WayToFinish(node, 1, cost, times))
        for callee, back in flat.calls[state]:
            if calls_allowed is None or flat.calls_needed[back] < calls_allowed:
                way = _WayToFinish(node, 2, 0, times)
                ways_through[states + callee].append(way)
                ways_through[nowhere if back == TAIL_CALL else back].append(way)

    for state in range(states):
        is_counted = flat.rule_of_state[state] in counted_rules
        add_ways(state, state, flat.calls_needed[state] if is_counted else None, times=1)
    for index, callee in enumerate(flat.callees):
        maximum, minimum = (callee.count.maximum, callee.count.minimum) if callee.count else (None, 0)
        add_ways(states + index, callee.state, maximum, times=max(minimum, 1))

    distance = [UNREACHABLE] * (nowhere + 1)
    queue = [*((0, state) for state in range(states) if flat.final[state]), (0, nowhere)]
    while queue:
        settled, node = heapq.heappop(queue)
        if settled >= distance[node]:
            continue
        distance[node] = settled
        for way in ways_through[node]:
            way.unsettled_parts -= 1
            way.distance += settled
            if way.unsettled_parts == 0 and distance[way.node] == UNREACHABLE:
                heapq.heappush(queue, (way.distance * way.times, way.node))
    return distance[:states], [distance[states + calls[0].callee] if calls else 0 for calls in flat.calls]
