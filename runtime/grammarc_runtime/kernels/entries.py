"""Computing mask table entries: for the compiler, which closes the table, and on demand."""

from __future__ import annotations

from grammarc_runtime.kernels.containers import (
    add_key,
    append_list,
    high_of,
    intern_list,
    low_of,
    pair,
    push,
    refill,
    sort_unique,
)
from grammarc_runtime.kernels.frames import clamp_frame, frame_distance, has_symbol, unpack_frame
from grammarc_runtime.kernels.jit import inner, kernel
from grammarc_runtime.kernels.machine import DEAD, Machine, machine_at
from grammarc_runtime.kernels.parsing import is_complete, state_of_frame, step
from grammarc_runtime.kernels.records import Int64Vector
from grammarc_runtime.kernels.token_sets import intern_tokens
from grammarc_runtime.kernels.walking import (
    DEAD_ROW,
    drop_accepted_exits,
    next_row,
    prepare_walk,
    row_of,
    walk_nodes,
)
from grammarc_runtime.tokens.tables import NO_CLASS, NO_EXITS, ROOT_EXITS

# Walks of subtrees with this many nodes are memoized. Larger ones are split, so that frames which differ
# under a few bytes, or only for long tokens, share the rest.
_SMALLEST_MEMOIZED = 48
_LARGEST_MEMOIZED = 4096
_ENTRY_WORK = 64


@inner
def _collect(machine: Machine, first: int, end: int, row: int, follow: int) -> int:
    """Add what `walk_nodes` finds to the entry, and return the greatest distance met.

    Unless it is the only node, the byte of `first` must be one that `row` allows.
    """
    walks = machine.walks
    if end - first < _SMALLEST_MEMOIZED:
        walk_nodes(machine, first, end, row, follow)
        for index in range(walks.runs.size):
            push(walks.entry_runs, walks.runs[index])
        for index in range(walks.exits.size):
            push(walks.entry_exits, walks.exits[index])
        return walks.farthest
    # Keyed by the state after the first byte, which many states before it have in common.
    state = walks.rows[next_row(machine, row, machine.trie.byte[first])]
    refill(walks.subtree_key, 2, pair(first, state))
    walks.subtree_key[1] = pair(follow, 1 if is_complete(machine, walks.rows[row]) else 0)
    subtree = intern_list(walks.subtrees, walks.subtree_key)
    if subtree == walks.subtree_runs.size:
        walk_nodes(machine, first, end, row, follow)
        push(walks.subtree_runs, intern_list(walks.lists, walks.runs))
        push(walks.subtree_exits, intern_list(walks.lists, walks.exits))
        push(walks.subtree_farthest, walks.farthest)
    append_list(walks.entry_runs, walks.lists, walks.subtree_runs[subtree])
    append_list(walks.entry_exits, walks.lists, walks.subtree_exits[subtree])
    return walks.subtree_farthest[subtree]


@inner
def _collect_below(machine: Machine, top: int, frame: int, frame_row: int) -> int:
    """Add the subtree of `top` to the entry, and return the most that its tokens add to the distance."""
    trie, walks = machine.trie, machine.walks
    state, _, _ = unpack_frame(machine, frame)
    follow, rise, node = machine.automaton.follow[state], 0, top
    while node < trie.end[top]:
        clamped = clamp_frame(machine, frame, trie.longest[node])
        row = frame_row if clamped == frame else row_of(machine, state_of_frame(machine, clamped))
        for depth in range(trie.depth[top], trie.depth[node]):
            row = next_row(machine, row, walks.path_bytes[depth])
        walks.path_bytes[trie.depth[node]] = trie.byte[node]
        end = trie.end[node]
        alive = next_row(machine, row, trie.byte[node]) != DEAD_ROW
        if alive and end - node > _LARGEST_MEMOIZED:
            end = node + 1
        if alive or is_complete(machine, walks.rows[row]):
            farthest = _collect(machine, node, end if alive else node + 1, row, follow)
            rise = max(rise, farthest - frame_distance(machine, clamped))
        node = end
    return rise


@inner
def _merge_runs(runs: Int64Vector) -> None:
    sort_unique(runs)
    kept = 0
    for index in range(runs.size):
        run = runs[index]
        if kept > 0 and high_of(run) <= low_of(runs[kept - 1]):
            runs[kept - 1] += max(0, low_of(run) - low_of(runs[kept - 1]))
        else:
            runs[kept] = run
            kept += 1
    runs.size = kept


@inner
def _collect_whole_tokens(machine: Machine, frame: int, start: int) -> int:
    """Add the tokens that token terminals match, and return the most that they add to the distance."""
    symbols, rise = machine.automaton.class_run_symbol, 0
    for run in range(symbols.size):
        target = DEAD if symbols[run] == NO_CLASS else step(machine, start, symbols[run])
        if target != DEAD:
            push(machine.walks.entry_runs, ~run)
            rise = max(rise, machine.stacks.distance[target] - frame_distance(machine, frame))
    return rise


@inner
def _add_entry(machine: Machine, key: int) -> int:
    """Compute and store an entry, and return its exit set."""
    trie, walks, table = machine.trie, machine.walks, machine.table
    exits, frame = high_of(key), low_of(key)
    prepare_walk(machine)
    walks.entry_runs.size = walks.entry_exits.size = 0
    state, _, _ = unpack_frame(machine, frame)
    start, first, rise = state_of_frame(machine, frame), machine.automaton.first[state], 0
    row = row_of(machine, start)
    if exits == ROOT_EXITS:
        node = 0
        while node < trie.end.size:
            if has_symbol(machine, first, trie.byte[node]):
                rise = max(rise, _collect_below(machine, node, frame, row))
            node = trie.end[node]
    else:
        for index in range(table.exit_sets.starts[exits], table.exit_sets.starts[exits + 1]):
            node = table.exit_sets.values[index]
            if is_complete(machine, start) or has_symbol(machine, first, trie.byte[node]):
                rise = max(rise, _collect_below(machine, node, frame, row))
    _merge_runs(walks.entry_runs)
    sort_unique(walks.entry_exits)
    drop_accepted_exits(machine, walks.entry_runs, walks.entry_exits)
    if exits == ROOT_EXITS:
        rise = max(rise, _collect_whole_tokens(machine, frame, start))
    machine.work += _ENTRY_WORK + walks.entry_runs.size
    next_exits = intern_list(table.exit_sets, walks.entry_exits)
    push(table.entry_tokens, intern_tokens(machine, walks.entry_runs))
    push(table.entry_exits, next_exits)
    push(table.entry_rise, rise)
    add_key(table.entries, key)
    return next_exits


@inner
def _want_callers(machine: Machine, exits: int, rule: int) -> None:
    sites, table = machine.call_sites, machine.table
    for index in range(sites.return_starts[rule], sites.return_starts[rule + 1]):
        add_key(table.wanted, pair(exits, sites.return_frames[index]))
    for index in range(sites.tail_starts[rule], sites.tail_starts[rule + 1]):
        add_key(table.leaving, pair(exits, sites.tail_callers[index]))


@kernel
def compute_wanted(address: int, work: int) -> bool:
    """Compute wanted entries, shallow ones first, for about that much `work`. Returns whether any remain.

    A machine that has call sites also wants each entry that can follow one, which closes the table.
    """
    machine = machine_at(address)
    table, rule_of_state = machine.table, machine.call_sites.rule_of_state
    stop = machine.work + work
    while machine.work < stop:
        if table.wanted_done < table.wanted.keys.size:
            key = table.wanted.keys[table.wanted_done]
            exits = _add_entry(machine, key)
            table.wanted_done += 1
            if exits != NO_EXITS and rule_of_state.size > 0:
                state, _, _ = unpack_frame(machine, low_of(key))
                add_key(table.leaving, pair(exits, rule_of_state[state]))
        elif table.leaving_done < table.leaving.keys.size:
            leaving = table.leaving.keys[table.leaving_done]
            _want_callers(machine, high_of(leaving), low_of(leaving))
            table.leaving_done += 1
            machine.work += _ENTRY_WORK
        else:
            return False
    return True
