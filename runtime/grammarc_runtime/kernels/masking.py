"""Assembling the mask of a parser state from the mask table.

The mask of a stack q, r1, r2, ... is the union of entry(root, q), entry(its exit set, r1), and so on until
the exit set is empty. The list of the token sets found is the state's *recipe* (`machine.Memo` has its
layout). It is kept instead of the mask: it is far smaller, and nearly as quick to apply as a mask is to copy.
"""

from __future__ import annotations

import numpy as np

from grammarc_runtime.kernels.containers import (
    ABSENT,
    add_key,
    append_copies,
    clear_keys,
    find_key,
    high_of,
    low_of,
    pair,
    push,
    refill,
    sort_unique,
)
from grammarc_runtime.kernels.frames import clamp_frame, frame_distance, is_selecting, unpack_frame
from grammarc_runtime.kernels.jit import Int32Rows, Int64Rows, inner, kernel
from grammarc_runtime.kernels.machine import UNKNOWN, Machine, machine_at
from grammarc_runtime.kernels.parsing import intern_stacks
from grammarc_runtime.kernels.records import view
from grammarc_runtime.kernels.selecting import calls_from, frame_of_turn, may_end, turns_of
from grammarc_runtime.tokens.tables import (
    BOTTOM_STATE,
    LONE_BYTE_COST,
    NO_BASE,
    NO_EXITS,
    NO_TOKENS,
    ROOT_EXITS,
    UNBOUNDED,
    Int32s,
)

# What `fill_row` returns. With BUDGET_TIGHT the row holds the grammar's own mask, still to be narrowed.
FILLED = 0
BAD_BITMASK = 1
ENTRIES_WANTED = 2
BUDGET_TIGHT = 3

NO_BUDGET = 2**62


@inner
def _rank_of(machine: Machine, tokens: int) -> int:
    """The first set is copied rather than merged, which saves most on one with a base and a long patch."""
    sets = machine.table.token_sets
    if sets.values[sets.starts[tokens]] == NO_BASE:
        return UNBOUNDED
    return UNBOUNDED - (sets.starts[tokens + 1] - sets.starts[tokens])


@inner
def _use_entry(machine: Machine, exits: int, frame: int, distance: int) -> int:
    """Add an entry's tokens to the recipe, and return its exit set. `distance` is that beneath the frame."""
    table, memo = machine.table, machine.memo
    key = pair(exits, clamp_frame(machine, frame, machine.longest_token))
    entry = find_key(table.entries, key)
    if entry == ABSENT:
        if not table.complete:
            add_key(table.wanted, key)
            memo.lacks_entries = 1
        return NO_EXITS
    tokens = table.entry_tokens[entry]
    if tokens != NO_TOKENS:
        push(memo.token_sets, pair(_rank_of(machine, tokens), tokens))
        memo.farthest = max(
            memo.farthest, frame_distance(machine, frame) + distance + table.entry_rise[entry]
        )
    return table.entry_exits[entry]


@inner
def _use_selection(machine: Machine, exits: int, frame: int, beneath: int) -> None:
    """A selection's frame has no entries. It makes each of its calls, and the callees' entries serve."""
    stacks, selecting = machine.stacks, machine.selecting
    state, _, allowed = unpack_frame(machine, frame)
    first, end = turns_of(machine, allowed)
    if exits != ROOT_EXITS and may_end(machine, state, first):
        add_key(machine.memo.pending, pair(beneath, exits))
    for turn in calls_from(machine, state, first, end):
        start = machine.automaton.callee_state[selecting.callee[turn]]
        next_exits = _use_entry(machine, exits, start, selecting.distance[turn] + stacks.distance[beneath])
        if next_exits != NO_EXITS:
            refill(stacks.gathered, 1, pair(frame_of_turn(machine, state, first, turn), beneath))
            add_key(machine.memo.pending, pair(intern_stacks(machine, stacks.gathered), next_exits))


@inner
def make_recipe(machine: Machine, state: int) -> int:
    """Return the recipe's offset, or UNKNOWN after listing the entries that the table still lacks."""
    memo, sets, visited = machine.memo, machine.stacks.sets, 0
    memo.token_sets.size, memo.farthest, memo.lacks_entries = 0, -1, 0
    clear_keys(memo.pending)
    add_key(memo.pending, pair(state, ROOT_EXITS))
    while visited < memo.pending.keys.size:
        stack_set, exits = high_of(memo.pending.keys[visited]), low_of(memo.pending.keys[visited])
        visited += 1
        for index in range(sets.starts[stack_set], sets.starts[stack_set + 1]):
            frame, beneath = high_of(sets.values[index]), low_of(sets.values[index])
            _, _, allowed = unpack_frame(machine, frame)
            if is_selecting(allowed):
                _use_selection(machine, exits, frame, beneath)
            elif frame != BOTTOM_STATE:
                next_exits = _use_entry(machine, exits, frame, machine.stacks.distance[beneath])
                if next_exits != NO_EXITS:
                    add_key(memo.pending, pair(beneath, next_exits))
    return UNKNOWN if memo.lacks_entries else store_recipe(machine, state, memo.farthest)


@inner
def store_recipe(machine: Machine, state: int, farthest: int) -> int:
    """Keep `memo.token_sets` as the state's recipe, and return its offset."""
    memo = machine.memo
    sort_unique(memo.token_sets)
    recipe = memo.recipes.size
    push(memo.recipes, farthest if farthest < LONE_BYTE_COST else NO_BUDGET - 1)
    push(memo.recipes, memo.token_sets.size)
    for index in range(memo.token_sets.size):
        push(memo.recipes, low_of(memo.token_sets[index]))
    memo.recipe_of[state] = recipe
    return recipe


@inner
def _word_of(change: int) -> np.uint64:
    """Unsigned, or each use as an index would be tested for wrapping around, which doubles its cost."""
    return np.uint64(change) >> np.uint64(32)


@inner
def _add_token_set(machine: Machine, tokens: int, mask: Int32s, overwrite: bool) -> None:
    sets, words = machine.table.token_sets, machine.mask_words
    base, first = sets.values[sets.starts[tokens]], sets.starts[tokens] + 1
    patch = view(sets.values, first, sets.starts[tokens + 1] - first)
    if base == NO_BASE:
        if overwrite:
            for word in range(words):
                mask[word] = 0
        for change in patch:
            mask[_word_of(change)] |= change
        return
    bits = view(machine.table.bases, base * words, words)
    if overwrite:
        for word in range(words):
            mask[word] = bits[word]
        for change in patch:
            mask[_word_of(change)] = change
        return
    # The patch may clear bits of the base, so the words under it are saved from the merge.
    refill(machine.memo.patched_words, patch.size, 0)
    saved = view(machine.memo.patched_words, 0, patch.size)
    for index in range(patch.size):
        saved[index] = mask[_word_of(patch[index])] | patch[index]
    for word in range(words):
        mask[word] |= bits[word]
    for index in range(patch.size):
        mask[_word_of(patch[index])] = saved[index]


@inner
def _allow_ending(machine: Machine, state: int, mask: Int32s) -> None:
    if machine.stacks.distance[state] == 0:
        for index in range(machine.end_tokens.size):
            token = machine.end_tokens[index]
            mask[token >> 5] |= 1 << (token & 31)


@inner
def fill_row(machine: Machine, state: int, tokens_left: int, bitmask: Int32Rows, row: int) -> int:
    if not 0 <= row < bitmask.shape[0] or bitmask.shape[1] < machine.mask_words:
        return BAD_BITMASK
    memo, mask = machine.memo, bitmask[row]
    if state >= memo.recipe_of.size:
        append_copies(memo.recipe_of, state + 1 - memo.recipe_of.size, UNKNOWN)
    recipe = memo.recipe_of[state]
    if recipe == UNKNOWN:
        recipe = make_recipe(machine, state)
        if recipe == UNKNOWN:
            return ENTRIES_WANTED
    count = memo.recipes[recipe + 1]
    for index in range(count):
        _add_token_set(machine, memo.recipes[recipe + 2 + index], mask, index == 0)
    for word in range(machine.mask_words if count > 0 else 0, mask.size):
        mask[word] = 0
    _allow_ending(machine, state, mask)
    return FILLED if memo.recipes[recipe] < tokens_left else BUDGET_TIGHT


@kernel
def fill_rows(requests: Int64Rows, bitmask: Int32Rows) -> None:
    """Fill row i for `requests[i]`, which is (address, state, tokens left).

    Each row's status takes the place of its address.
    """
    for row in range(requests.shape[0]):
        machine = machine_at(requests[row, 0])
        requests[row, 0] = fill_row(machine, requests[row, 1], requests[row, 2], bitmask, row)
