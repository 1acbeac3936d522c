"""Which states of a rule have a way to a final one."""

from __future__ import annotations

from grammarc.compiling.automaton.kernels.workspace import (
    EPSILON,
    Workspace,
    add_edge,
    edges_of,
    end_fsa,
    end_state,
    is_final,
    size_of,
    workspace_at,
)
from grammarc_runtime.kernels.containers import ABSENT, clear_links, high_of, link, low_of, push, refill
from grammarc_runtime.kernels.jit import inner, kernel
from grammarc_runtime.tokens.tables import UNBOUNDED, Bytes

ANY_EDGE, NO_SYMBOLS = range(2)


@inner
def _may_take(edge: int, usable: Bytes, kind: int) -> bool:
    label = high_of(edge)
    return bool(usable[~label] != 0 if label < 0 else kind == ANY_EDGE or label == EPSILON)


@inner
def count_steps(space: Workspace, fsa: int, usable: Bytes, kind: int) -> bool:
    """Set `paths.steps`, or UNBOUNDED, by the edges of that `kind` and the calls of `usable` rules.

    Returns whether every edge is on such a way.
    """
    paths, size, takes_all = space.paths, size_of(space, fsa), True
    clear_links(paths.sources, size)
    refill(paths.steps, size, UNBOUNDED)
    paths.queue.size = 0
    for state in range(size):
        if is_final(space, fsa, state):
            paths.steps[state] = 0
            push(paths.queue, state)
        for edge in edges_of(space, fsa, state):
            if _may_take(space.edges[edge], usable, kind):
                link(paths.sources, low_of(space.edges[edge]), state)
            else:
                takes_all = False
    done = 0
    while done < paths.queue.size:
        state = paths.queue[done]
        done += 1
        at = paths.sources.first[state]
        while at != ABSENT:
            source = paths.sources.value[at]
            if paths.steps[source] == UNBOUNDED:
                paths.steps[source] = paths.steps[state] + 1
                push(paths.queue, source)
            at = paths.sources.next[at]
    return takes_all and done == size


@kernel
def shortest_match(address: int, fsa: int, usable: Bytes, kind: int) -> tuple[bool, int]:
    """Whether the start is final, and the fewest edges, but at least one, that reach a final state."""
    space, fewest = workspace_at(address), UNBOUNDED
    count_steps(space, fsa, usable, kind)
    for edge in edges_of(space, fsa, 0):
        if _may_take(space.edges[edge], usable, kind):
            fewest = min(fewest, space.paths.steps[low_of(space.edges[edge])] + 1)
    return is_final(space, fsa, 0), fewest


@kernel
def drop_dead_ends(address: int, fsa: int, usable: Bytes) -> int:
    """The automaton with only the edges that lead to a final state, by calls of `usable` rules."""
    space = workspace_at(address)
    if count_steps(space, fsa, usable, ANY_EDGE):
        return fsa
    for state in range(size_of(space, fsa)):
        for index in edges_of(space, fsa, state):
            edge = space.edges[index]
            if _may_take(edge, usable, ANY_EDGE) and space.paths.steps[low_of(edge)] != UNBOUNDED:
                add_edge(space, high_of(edge), low_of(edge))
        end_state(space, is_final(space, fsa, state))
    return end_fsa(space)
