"""The kernels behind `Matcher` that move it: starting, taking a token, and finding forced text."""

from __future__ import annotations

from grammarc_runtime.kernels.containers import (
    ABSENT,
    add_key,
    find_key,
    high_of,
    pair,
    push,
    refill,
    reserve,
    reserve_keys,
    reserve_lists,
)
from grammarc_runtime.kernels.frames import unpack_frame
from grammarc_runtime.kernels.jit import inner, kernel
from grammarc_runtime.kernels.machine import (
    DEAD,
    ENDED,
    ENDED_BY_NAME,
    UNKNOWN,
    Machine,
    bytes_used,
    machine_at,
)
from grammarc_runtime.kernels.parsing import (
    intern_stacks,
    is_complete,
    load_state,
    read_symbol,
    state_of_frame,
    step,
    unite,
)
from grammarc_runtime.kernels.selecting import begin_selections
from grammarc_runtime.tokens.tables import BOTTOM_STATE, NO_CLASS, Bytes

# What `move` returns besides a parser state, or DEAD for a token that is not allowed.
BAD_TOKEN = -1
MEMORY_FULL = -2

_FIRST_STATES = 1024
_FIRST_SCRATCH = 64

# Only a very ambiguous grammar takes this much, and a prefix of the forced bytes is still forced.
_MOST_FORCING_WORK = 20_000_000


@inner
def _make_room_for_steps(machine: Machine) -> None:
    """Growing from nothing, and indexing the table, would otherwise fall on the first steps."""
    stacks, memo = machine.stacks, machine.memo
    find_key(machine.table.entries, 0)
    reserve_lists(stacks.sets, _FIRST_STATES)
    reserve_lists(stacks.counted_frames, _FIRST_STATES if stacks.counted_frames.values.size else 0)
    reserve_keys(memo.moves, _FIRST_STATES)
    reserve_keys(memo.pending, _FIRST_SCRATCH)
    for states in (stacks.distance, stacks.visited):
        reserve(states, _FIRST_STATES)
    for numbers in (memo.move_target, memo.recipe_of, memo.patched_words):
        reserve(numbers, _FIRST_STATES)
    for scratch in (
        stacks.items,
        stacks.moved,
        stacks.gathered,
        stacks.callers,
        stacks.call_queue,
        memo.token_sets,
    ):
        reserve(scratch, _FIRST_SCRATCH)
    reserve(memo.recipes, 4 * _FIRST_STATES)


@kernel
def begin(address: int) -> int:
    """Prepare a new machine, and return the parser state before any text."""
    machine = machine_at(address)
    _make_room_for_steps(machine)
    begin_selections(machine)
    items = machine.stacks.items
    intern_stacks(machine, items)
    for beneath in range(ENDED_BY_NAME):
        refill(items, 1, pair(BOTTOM_STATE, beneath))
        intern_stacks(machine, items)
    return state_of_frame(machine, machine.automaton.start)


@kernel
def distance_of(address: int, state: int) -> int:
    distance: int = machine_at(address).stacks.distance[state]
    return distance


@kernel
def memory_used(address: int) -> int:
    return bytes_used(machine_at(address))


@inner
def class_run_of(machine: Machine, token: int) -> int:
    starts = machine.automaton.class_run_starts
    low, high = 0, starts.size - 1
    while high - low > 1:
        middle = (low + high) >> 1
        if starts[middle] <= token:
            low = middle
        else:
            high = middle
    return low


@inner
def is_end_token(machine: Machine, token: int) -> bool:
    index = 0
    while index < machine.end_tokens.size and machine.end_tokens[index] != token:
        index += 1
    return index < machine.end_tokens.size


@inner
def read_token(machine: Machine, state: int, token: int) -> int:
    run = class_run_of(machine, token)
    symbol = machine.automaton.class_run_symbol[run]
    as_whole = DEAD if symbol == NO_CLASS else step(machine, state, symbol)
    start, end = machine.token_offsets[token], machine.token_offsets[token + 1]
    if start == end and is_end_token(machine, token):
        if as_whole != DEAD:
            return ENDED_BY_NAME
        return ENDED if is_complete(machine, state) else DEAD
    if start == end or machine.automaton.class_run_listed[run]:
        return as_whole
    load_state(machine, state)
    for offset in range(start, end):
        read_symbol(machine, machine.token_text[offset])
        if machine.stacks.items.size == 0:
            return as_whole
    return unite(machine, intern_stacks(machine, machine.stacks.items), as_whole)


@inner
def move(machine: Machine, state: int, token: int) -> int:
    """`read_token`, checked and memoized."""
    if not 0 <= token < machine.token_offsets.size - 1:
        return BAD_TOKEN
    memo = machine.memo
    known = find_key(memo.moves, pair(state, token))
    if known != ABSENT:
        return memo.move_target[known]
    if bytes_used(machine) > machine.max_bytes:
        return MEMORY_FULL
    target = read_token(machine, state, token)
    push(memo.move_target, target)
    add_key(memo.moves, pair(state, token))
    return target


@inner
def surely_fits(machine: Machine, state: int, target: int, tokens_left: int) -> bool:
    """Whether a move is known to leave room to finish, without a look at the target's ending."""
    memo = machine.memo
    if machine.stacks.distance[target] < tokens_left:
        return True
    recipe = memo.recipe_of[state] if state < memo.recipe_of.size else UNKNOWN
    return recipe != UNKNOWN and max(memo.recipes[recipe], 0) < tokens_left


@kernel
def advance(address: int, state: int, token: int) -> int:
    return move(machine_at(address), state, token)


@inner
def _only_next_byte(machine: Machine, state: int) -> int:
    """The one symbol that `state` can read, if it is a byte; else ABSENT."""
    automaton, sets = machine.automaton, machine.stacks.sets
    only = ABSENT
    for word in range((automaton.symbol_column.size + 63) >> 6):
        candidates = 0
        for index in range(sets.starts[state], sets.starts[state + 1]):
            top, _, _ = unpack_frame(machine, high_of(sets.values[index]))
            candidates |= automaton.symbol_sets[automaton.first[top] + word]
        for symbol in range(64 * word, min(64 * word + 64, automaton.symbol_column.size)):
            # First sets ignore counts, so each candidate is tried.
            if candidates >> (symbol & 63) & 1 and step(machine, state, symbol) != DEAD:
                if only != ABSENT or symbol > 255:
                    return ABSENT
                only = symbol
    return only


@kernel
def write_forced_bytes(address: int, state: int, out: Bytes) -> int:
    machine = machine_at(address)
    stop = machine.work + _MOST_FORCING_WORK
    for count in range(out.size):
        byte = (
            ABSENT if is_complete(machine, state) or machine.work > stop else _only_next_byte(machine, state)
        )
        if byte == ABSENT:
            return count
        out[count] = byte
        state = step(machine, state, byte)
    return out.size
