"""The subset construction, over symbols and calls alike. Each new state is a subset of the old ones."""

from __future__ import annotations

from grammarc.compiling.automaton.kernels.symbol_sets import overlap, refine
from grammarc.compiling.automaton.kernels.workspace import (
    EPSILON,
    Subsets,
    Workspace,
    abandon_fsa,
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
    add_key,
    clear_keys,
    clear_lists,
    extend,
    high_of,
    intern_list,
    low_of,
    pair,
    push,
    refill,
    sort_unique,
)
from grammarc_runtime.kernels.jit import inner, kernel
from grammarc_runtime.kernels.records import Int32Vector
from grammarc_runtime.tokens.tables import Bytes

# How much larger than its source a deterministic rule may be, in states and in work.
_GROWTH, _ALLOWANCE = 3, 300
_WORK_PER_STATE = 200
_EDGES_PER_STATE = 8


@inner
def _close(space: Workspace, fsa: int, nullable: Bytes) -> None:
    """Add to `subsets.members` the states that they reach without reading."""
    members, reached = space.subsets.members, space.subsets.reached
    space.subsets.closures = closure = space.subsets.closures + 1
    for index in range(members.size):
        reached[members[index]] = closure
    done = 0
    while done < members.size:
        for edge in edges_of(space, fsa, members[done]):
            label, target = high_of(space.edges[edge]), low_of(space.edges[edge])
            if (label == EPSILON or (label < 0 and nullable[~label])) and reached[target] != closure:
                reached[target] = closure
                push(members, target)
        done += 1
    space.subsets.work += done if done > 1 else 0
    sort_unique(members)


@inner
def _place_of_members(subsets: Subsets) -> tuple[Int32Vector, int]:
    """Where the number of `subsets.members` is kept, or ABSENT. Most are one state, and need no hashing."""
    if subsets.members.size == 1:
        return subsets.number_of_state, subsets.members[0]
    larger = intern_list(subsets.larger, subsets.members)
    if larger == subsets.number_of_larger.size:
        push(subsets.number_of_larger, ABSENT)
    return subsets.number_of_larger, larger


@inner
def _number_members(space: Workspace, fsa: int, nullable: Bytes) -> int:
    """The new state that `subsets.members` stand for."""
    subsets = space.subsets
    sort_unique(subsets.members)
    numbers, place = _place_of_members(subsets)
    if numbers[place] == ABSENT:
        _close(space, fsa, nullable)
        closed_numbers, closed_place = _place_of_members(subsets)
        if closed_numbers[closed_place] == ABSENT:
            closed_numbers[closed_place] = subsets.starts.size - 1
            extend(subsets.values, subsets.members, 0, subsets.members.size)
            push(subsets.starts, subsets.values.size)
        numbers[place] = closed_numbers[closed_place]
    subsets.members.size = 0
    return numbers[place]


@inner
def _gather_moves(space: Workspace, fsa: int, subset: int) -> bool:
    """Group the subset's edges by label, and return whether it is final."""
    subsets, final = space.subsets, False
    moves = subsets.moves
    clear_keys(subsets.labels)
    moves.size = subsets.move_starts.size = 0
    for index in range(subsets.starts[subset], subsets.starts[subset + 1]):
        state = subsets.values[index]
        final |= is_final(space, fsa, state)
        for edge in edges_of(space, fsa, state):
            label, target = high_of(space.edges[edge]), low_of(space.edges[edge])
            if label != EPSILON:
                push(moves, pair(add_key(subsets.labels, label), target))
    sort_unique(moves)
    for index in range(moves.size):
        if high_of(moves[index]) == subsets.move_starts.size:
            push(subsets.move_starts, index)
    push(subsets.move_starts, moves.size)
    return final


@inner
def _take_targets(space: Workspace, group: int) -> None:
    subsets = space.subsets
    for move in range(subsets.move_starts[group], subsets.move_starts[group + 1]):
        push(subsets.members, low_of(subsets.moves[move]))


@inner
def _add_merged_edges(space: Workspace, fsa: int, nullable: Bytes) -> None:
    labels, parts = space.subsets.labels.keys, space.subsets.parts
    parts.size = 0
    for group in range(labels.size):
        if labels[group] >= 0:
            refine(space.sets, parts, labels[group])
    for index in range(parts.size):
        for group in range(labels.size):
            if labels[group] >= 0 and overlap(space.sets, labels[group], parts[index]):
                _take_targets(space, group)
        add_edge(space, parts[index], _number_members(space, fsa, nullable))
    for group in range(labels.size):
        if labels[group] < 0:
            _take_targets(space, group)
            add_edge(space, labels[group], _number_members(space, fsa, nullable))


@inner
def _explore(space: Workspace, fsa: int, nullable: Bytes, merge: bool) -> bool:
    """Write the new states, unless they are too many. Without `merge`, only the EPSILON edges are removed."""
    subsets, size = space.subsets, size_of(space, fsa)
    most_states = _GROWTH * size + _ALLOWANCE
    clear_lists(subsets.larger)
    refill(subsets.starts, 1, 0)
    refill(subsets.number_of_state, size, ABSENT)
    refill(subsets.reached, size, ABSENT)
    refill(subsets.members, 1, 0)
    subsets.values.size = subsets.number_of_larger.size = subsets.work = subsets.closures = 0
    subset = _number_members(space, fsa, nullable)
    while subset < subsets.starts.size - 1 and space.states_made <= space.max_states:
        final, before = _gather_moves(space, fsa, subset), space.edges.size
        if merge:
            _add_merged_edges(space, fsa, nullable)
        else:
            for index in range(subsets.moves.size):
                move = subsets.moves[index]
                push(subsets.members, low_of(move))
                add_edge(space, subsets.labels.keys[high_of(move)], _number_members(space, fsa, nullable))
        end_state(space, final)
        space.states_made += (space.edges.size - before) // _EDGES_PER_STATE
        if merge and (subsets.starts.size - 1 > most_states or subsets.work > _WORK_PER_STATE * most_states):
            abandon_fsa(space)
            return False
        subset += 1
    space.states_made += max(subset - size, 0)
    return True


@kernel
def determinize(address: int, fsa: int, nullable: Bytes) -> int:
    """An equivalent with no EPSILON edges. It stays nondeterministic if the alternative is huge.

    A call of a rule that is `nullable` may also be stepped over.
    """
    space, merge = workspace_at(address), True
    while not _explore(space, fsa, nullable, merge):
        merge = False
    return end_fsa(space)
