"""The fewest symbols from each state to the end of its rule, by Knuth's extension of Dijkstra's algorithm.

A *node* is anything that has a distance: the states, then the callees (whose match cannot be empty). Each
edge and each call is one *way* to finish from its state. An edge takes one symbol, and then its target's
distance. A call takes two distances: the callee's, and that of the state that it returns to. Nodes are
settled nearest first, and a way is queued once its last part is settled.
"""

from __future__ import annotations

from grammarc.compiling.automaton.kernels.symbol_sets import overlap
from grammarc.compiling.automaton.kernels.workspace import Ways, Workspace, workspace_at
from grammarc_runtime.kernels.containers import ABSENT, clear_links, high_of, link, low_of, push, refill
from grammarc_runtime.kernels.jit import inner, kernel
from grammarc_runtime.tokens.tables import (
    LONE_BYTE_COST,
    NOT_COUNTED,
    TAIL_CALL,
    UNBOUNDED,
    UNREACHABLE,
    Int32s,
)


@inner
def _new_way(ways: Ways, node: int, parts: int, distance: int, times: int) -> int:
    push(ways.node, node)
    push(ways.unsettled_parts, parts)
    push(ways.distance, distance)
    push(ways.times, times)
    return ways.node.size - 1


@inner
def _add_ways(space: Workspace, node: int, state: int, calls_allowed: int, times: int, usual: int) -> None:
    flat, automaton, ways = space.flat, space.flat.automaton, space.ways
    for edge in range(flat.edge_starts[state], flat.edge_starts[state + 1]):
        cost = 1 if overlap(space.sets, high_of(flat.edges[edge]), usual) else LONE_BYTE_COST
        link(ways.through, low_of(flat.edges[edge]), _new_way(ways, node, 1, cost, times))
    for call in range(automaton.call_starts[state], automaton.call_starts[state + 1]):
        back = automaton.call_return[call]
        if back == TAIL_CALL or automaton.calls_needed[back] < calls_allowed:
            way = _new_way(ways, node, 1 if back == TAIL_CALL else 2, 0, times)
            link(ways.through, automaton.final.size + automaton.call_callee[call], way)
            if back != TAIL_CALL:
                link(ways.through, back, way)


@inner
def _enqueue(ways: Ways, way: int) -> None:
    """`ways.queue` is a heap, nearest first."""
    queue, index = ways.queue, ways.queue.size
    push(queue, way)
    while index > 0 and ways.distance[queue[(index - 1) >> 1]] > ways.distance[way]:
        queue[index] = queue[(index - 1) >> 1]
        index = (index - 1) >> 1
    queue[index] = way


@inner
def _take_nearest(ways: Ways) -> int:
    queue, last = ways.queue, ways.queue.size - 1
    nearest, way, index, child = queue[0], queue[last], 0, 1
    while child < last:
        if child + 1 < last and ways.distance[queue[child + 1]] < ways.distance[queue[child]]:
            child += 1
        if ways.distance[queue[child]] >= ways.distance[way]:
            break
        queue[index] = queue[child]
        index, child = child, 2 * child + 1
    queue[index] = way
    queue.size = last
    return nearest


@inner
def _settle(ways: Ways, node: int, distance: int) -> None:
    ways.settled[node] = distance
    at = ways.through.first[node]
    while at != ABSENT:
        way, at = ways.through.value[at], ways.through.next[at]
        ways.unsettled_parts[way] -= 1
        ways.distance[way] += distance
        is_open = ways.unsettled_parts[way] == 0 and ways.settled[ways.node[way]] == UNREACHABLE
        if is_open and ways.distance[way] <= (UNREACHABLE - 1) // ways.times[way]:
            ways.distance[way] *= ways.times[way]
            _enqueue(ways, way)


@kernel
def write_distances(address: int, usual: int, more_ways: Int32s) -> None:
    """For each state, its distance and that of its first call. `usual` is all symbols but lone bytes.

    A counted state's distance is along its fewest calls, which every count that it can have allows.
    Each of `more_ways` is a node and three parts, which may be ABSENT. Its nodes count from the first callee.
    """
    space = workspace_at(address)
    automaton, ways = space.flat.automaton, space.ways
    states, callees = automaton.final.size, automaton.callee_state.size
    nodes = states + callees + more_ways.size // 4
    clear_links(ways.through, nodes)
    refill(ways.settled, nodes, UNREACHABLE)
    for start in range(0, more_ways.size, 4):
        way = _new_way(ways, states + more_ways[start], 0, 0, 1)
        for part in more_ways[start + 1 : start + 4]:
            if part != ABSENT:
                ways.unsettled_parts[way] += 1
                link(ways.through, states + part, way)
        if ways.unsettled_parts[way] == 0:
            _enqueue(ways, way)
    for node in range(states + callees):
        if node < states:
            state, times = node, 1
            allowed = automaton.calls_needed[state] if space.flat.counted[state] else NOT_COUNTED
            if automaton.final[state]:
                _enqueue(ways, _new_way(ways, node, 0, 0, 1))
        else:
            state, allowed = automaton.callee_state[node - states], automaton.callee_maximum[node - states]
            times = max(automaton.callee_minimum[node - states], 1)
        _add_ways(space, node, state, UNBOUNDED if allowed == NOT_COUNTED else allowed, times, usual)
    while ways.queue.size > 0:
        way = _take_nearest(ways)
        if ways.settled[ways.node[way]] == UNREACHABLE:
            _settle(ways, ways.node[way], ways.distance[way])
    for state in range(states):
        call = automaton.call_starts[state]
        has_call = call < automaton.call_starts[state + 1]
        push(automaton.distance, ways.settled[state])
        push(
            automaton.distance_per_call, ways.settled[states + automaton.call_callee[call]] if has_call else 0
        )
