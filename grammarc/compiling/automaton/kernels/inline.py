"""Replacing calls by copies of the rules that they call."""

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
from grammarc_runtime.kernels.containers import add_key, clear_keys, high_of, low_of, pair, push, refill
from grammarc_runtime.kernels.jit import inner, kernel
from grammarc_runtime.tokens.tables import Int32s

# Where the calls of a rule are inlined.
NEVER, IN_LOOPS, ALWAYS = range(3)


@inner
def _copy_edges(space: Workspace, body: int, state: int, shift: int) -> None:
    for edge in edges_of(space, body, state):
        add_edge(space, high_of(space.edges[edge]), low_of(space.edges[edge]) + shift)


@kernel
def inline_callees(
    address: int, fsa: int, stand_ins: Int32s, places: Int32s, bodies: Int32s
) -> tuple[int, int]:
    """The automaton with each call made to the callee's stand-in, and the number of copies put in it.

    `places[rule]` says where the automaton `bodies[rule]` is put in the place of a call.
    """
    space = workspace_at(address)
    copies, starts = space.copies, space.copy_starts
    clear_keys(copies)
    refill(starts, 1, size_of(space, fsa))
    for state in range(size_of(space, fsa)):
        for edge in edges_of(space, fsa, state):
            label, target = high_of(space.edges[edge]), low_of(space.edges[edge])
            if label >= 0:
                add_edge(space, label, target)
                continue
            callee = stand_ins[~label]
            if places[callee] < (IN_LOOPS if state == target else ALWAYS):
                add_edge(space, ~callee, target)
                continue
            # Calls of one callee that return to one state share a copy.
            copy, body = add_key(copies, pair(callee, target)), bodies[callee]
            if copy == starts.size - 1:
                push(starts, starts[copy] + size_of(space, body))
                space.states_made += size_of(space, body)
            # Entering by the first edges, not the first state, leaves out the empty match.
            _copy_edges(space, body, 0, starts[copy])
        end_state(space, is_final(space, fsa, state))
    for copy in range(copies.keys.size if space.states_made <= space.max_states else 0):
        body = bodies[high_of(copies.keys[copy])]
        for state in range(size_of(space, body)):
            _copy_edges(space, body, state, starts[copy])
            if is_final(space, body, state):
                add_edge(space, EPSILON, low_of(copies.keys[copy]))
            end_state(space, False)
    return end_fsa(space), copies.keys.size
