"""How Python puts automata into the workspace, and learns what it needs to know of them."""

from __future__ import annotations

from grammarc.compiling.automaton.kernels.symbol_sets import BOTH, combine, intern_set, ranges_of
from grammarc.compiling.automaton.kernels.workspace import (
    EPSILON,
    NO_BYTE,
    Workspace,
    add_edge,
    edges_of,
    end_fsa,
    end_state,
    is_final,
    size_of,
    workspace_at,
)
from grammarc_runtime.kernels.containers import (
    ABSENT,
    clear_links,
    high_of,
    intern_list,
    link,
    low_of,
    push,
    refill,
)
from grammarc_runtime.kernels.jit import ReadOnlyBytes, inner, kernel
from grammarc_runtime.tokens.tables import Bytes, Int32s, Int64s


@kernel
def write_sets(address: int, words: Int64s) -> int:
    """Intern the bitsets that lie end to end in `words`, and return the number of the last."""
    sets, label = workspace_at(address).sets, EPSILON
    refill(sets.new, sets.words, 0)
    for start in range(0, words.size, sets.words):
        for word in range(sets.words):
            sets.new[word] = words[start + word]
        label = intern_set(sets)
    return label


@inner
def _add_writable(space: Workspace, label: int, target: int, writable: int) -> None:
    kept = label if label < 0 else combine(space.sets, label, writable, BOTH)
    if kept != EPSILON or label == EPSILON:
        add_edge(space, kept, target)


@kernel
def write_fsa(address: int, edges: Int32s, onward: ReadOnlyBytes, final: Bytes, writable: int) -> int:
    """`edges` has a source, a label and a target for each edge. Only the symbols of `writable` are kept.

    Unless it is NO_BYTE, `onward[state]` is the byte of one more edge, to the next state, as in a literal.
    """
    space = workspace_at(address)
    leaving = space.paths.sources
    clear_links(leaving, final.size)
    for edge in range(edges.size - 3, -1, -3):
        link(leaving, edges[edge], edge)
    for state in range(final.size):
        if state < onward.size and onward[state] != NO_BYTE:
            _add_writable(space, onward[state], state + 1, writable)
        at = leaving.first[state]
        while at != ABSENT:
            _add_writable(space, edges[leaving.value[at] + 1], edges[leaving.value[at] + 2], writable)
            at = leaving.next[at]
        end_state(space, final[state] != 0)
    return end_fsa(space)


@kernel
def list_callees(address: int, fsa: int) -> int:
    """Leave in `scratch` the rule of each call, and return how many of them the start makes."""
    space, from_start = workspace_at(address), 0
    space.scratch.size = 0
    for state in range(size_of(space, fsa)):
        for edge in edges_of(space, fsa, state):
            if space.edges[edge] < 0:
                push(space.scratch, ~high_of(space.edges[edge]))
                from_start += state == 0
    return from_start


@kernel
def summarize(address: int, fsa: int) -> tuple[int, int, int]:
    """A number that only identical automata share, how many edges it has, and the most symbols on one."""
    space, edges, widest = workspace_at(address), 0, 0
    sets, content = space.sets, space.scratch
    content.size = 0
    for state in range(size_of(space, fsa)):
        leaving = edges_of(space, fsa, state)
        push(content, 2 * len(leaving) + is_final(space, fsa, state))
        edges += len(leaving)
        for edge in leaving:
            push(content, space.edges[edge])
            if space.edges[edge] >= 0:
                symbols = 0
                for index in ranges_of(sets, high_of(space.edges[edge])):
                    symbols += low_of(sets.ranges[index]) - high_of(sets.ranges[index]) + 1
                widest = max(widest, symbols)
    return intern_list(space.contents, content), edges, widest
