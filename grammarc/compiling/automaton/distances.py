"""The fewest symbols from each state to the end of its rule, by Knuth's extension of Dijkstra's algorithm."""

from __future__ import annotations

import heapq

from grammarc.compiling.automaton.flat import FlatAutomaton
from grammarc_runtime.tokens.tables import LONE_BYTE_COST, TAIL_CALL, UNREACHABLE


def shortest_distances(flat: FlatAutomaton, lone_bytes: int) -> tuple[list[int], list[int]]:
    """For each state, its distance and that of its first call (see `tables.Automaton`).

    A counted state's distance is along its fewest calls, which every count that it can have allows.
    """
    states = len(flat.edges)
    # Nodes are the states, then the callees (whose match cannot be empty), then where tail calls return.
    nowhere = states + len(flat.callees)
    counted_rules = {flat.rule_of_state[callee.state] for callee in flat.callees if callee.count}
    # A way is [node, unsettled parts, parts' distance so far, times that the whole is repeated].
    ways_through: list[list[list[int]]] = [[] for _ in range(nowhere + 1)]

    def add_ways(node: int, state: int, calls_allowed: int | None, times: int) -> None:
        for label, target in flat.edges[state]:
            ways_through[target].append([node, 1, 1 if label & ~lone_bytes else LONE_BYTE_COST, times])
        for callee, back in flat.calls[state]:
            if calls_allowed is None or flat.calls_needed[back] < calls_allowed:
                way = [node, 2, 0, times]
                ways_through[states + callee].append(way)
                ways_through[nowhere if back == TAIL_CALL else back].append(way)

    for state in range(states):
        add_ways(
            state, state, flat.calls_needed[state] if flat.rule_of_state[state] in counted_rules else None, 1
        )
    for index, callee in enumerate(flat.callees):
        maximum, minimum = (callee.count.maximum, callee.count.minimum) if callee.count else (None, 0)
        add_ways(states + index, callee.state, maximum, max(minimum, 1))

    distance = [UNREACHABLE] * (nowhere + 1)
    queue = [*((0, state) for state in range(states) if flat.final[state]), (0, nowhere)]
    while queue:
        settled, node = heapq.heappop(queue)
        if settled >= distance[node]:
            continue
        distance[node] = settled
        for way in ways_through[node]:
            way[1] -= 1
            way[2] += settled
            if way[1] == 0 and distance[way[0]] == UNREACHABLE:
                heapq.heappush(queue, (way[2] * way[3], way[0]))
    return distance[:states], [distance[states + calls[0][0]] if calls else 0 for calls in flat.calls]
