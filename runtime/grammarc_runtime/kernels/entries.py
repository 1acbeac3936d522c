"""Computing mask table entries: for the compiler, which closes the table, and on demand."""

from __future__ import annotations

from grammarc_runtime.kernels.containers import (
    ABSENT,
    add_key,
    append_list,
    clear_keys,
    extend,
    high_of,
    intern_list,
    low_of,
    pair,
    push,
    refill,
    sort_unique,
)
from grammarc_runtime.kernels.frames import clamp_frame, frame_distance, has_symbol, is_counted, unpack_frame
from grammarc_runtime.kernels.jit import inner, kernel
from grammarc_runtime.kernels.machine import DEAD, UNKNOWN, Machine, machine_at
from grammarc_runtime.kernels.masking import make_recipe, store_recipe
from grammarc_runtime.kernels.parsing import is_complete, state_of_frame, step
from grammarc_runtime.kernels.records import Int64Vector, view
from grammarc_runtime.kernels.rows import DEAD_ROW, IS_COMPLETE, next_row, row_of
from grammarc_runtime.kernels.token_sets import intern_tokens
from grammarc_runtime.kernels.walking import drop_accepted_exits, prepare_walk, walk_nodes
from grammarc_runtime.tokens.tables import BOTTOM_STATE, NO_CLASS, NO_EXITS, NO_TOKENS, ROOT_EXITS

EVERY_STATE = -1

# Walks of subtrees with this many nodes are memoized. A larger one is split where a count matters to its
# longest tokens, so that the rest is shared by all counts.
_SMALLEST_MEMOIZED = 32
_LARGEST_COUNTED = 512
_ENTRY_WORK, _SUBTREE_WORK = 64, 12


@inner
def _collect(machine: Machine, first: int, end: int, row: int, follow: int) -> int:
    """Add what `walk_nodes` finds to the entry, and return the greatest distance met."""
    walks = machine.walks
    following = next_row(machine, row, machine.trie.byte[first])
    machine.work += _SUBTREE_WORK
    if following == DEAD_ROW and not walks.rows[row + IS_COMPLETE]:
        return 0
    if following == DEAD_ROW or end - first < _SMALLEST_MEMOIZED:
        walk_nodes(machine, first, end, row, follow)
        extend(walks.entry_runs, walks.runs, 0, walks.runs.size)
        extend(walks.entry_exits, walks.exits, 0, walks.exits.size)
        return walks.farthest
    # Keyed by the state after the first byte, which many states before it have in common.
    refill(walks.subtree_key, 2, pair(first, walks.rows[following]))
    walks.subtree_key[1] = pair(follow, walks.rows[row + IS_COMPLETE])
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
def _collect_counted(machine: Machine, top: int, frame: int) -> int:
    """`_collect` for the subtree of `top`, with each part's counts clamped to its own longest token."""
    trie, walks = machine.trie, machine.walks
    state, required, allowed = unpack_frame(machine, frame)
    follow, margin = machine.automaton.follow[state], machine.automaton.calls_margin[state]
    node, farthest = top, 0
    while node < trie.end[top]:
        longest, end = trie.longest[node], trie.end[node]
        # Each count is either kept or made UNBOUNDED, so the frame has four forms.
        form = 2 * (required > longest) + (allowed >= longest + margin)
        if walks.clamp_rows[form] == UNKNOWN:
            clamped = clamp_frame(machine, frame, longest)
            walks.clamp_rows[form] = row_of(machine, state_of_frame(machine, clamped))
            walks.clamp_savings[form] = frame_distance(machine, frame) - frame_distance(machine, clamped)
        row = walks.clamp_rows[form]
        for depth in range(trie.depth[top], trie.depth[node]):
            row = next_row(machine, row, walks.path_bytes[depth])
        walks.path_bytes[trie.depth[node]] = trie.byte[node]
        alive = next_row(machine, row, trie.byte[node]) != DEAD_ROW
        if (
            alive
            and end - node > _LARGEST_COUNTED
            and (0 < required <= longest or allowed < longest + margin)
        ):
            end = node + 1
        found = _collect(machine, node, end, row, follow)
        node, farthest = end, max(farthest, found + walks.clamp_savings[form])
    return farthest


@inner
def _merge_runs(runs: Int64Vector) -> None:
    sort_unique(runs)
    merged, kept = view(runs, 0, runs.size), 0
    for run in merged:
        if kept > 0 and high_of(run) <= low_of(merged[kept - 1]):
            merged[kept - 1] += max(0, low_of(run) - low_of(merged[kept - 1]))
        else:
            merged[kept] = run
            kept += 1
    runs.size = kept


@inner
def _collect_whole_tokens(machine: Machine, start: int) -> int:
    """Add the tokens that token terminals match, and return the greatest distance that they lead to."""
    symbols, farthest = machine.automaton.class_run_symbol, 0
    for run in range(symbols.size):
        target = DEAD if symbols[run] == NO_CLASS else step(machine, start, symbols[run])
        if target != DEAD:
            push(machine.walks.entry_runs, ~run)
            farthest = max(farthest, machine.stacks.distance[target])
    return farthest


@inner
def _collect_entry(machine: Machine, exits: int, frame: int, start: int) -> int:
    """Find the runs and exits of an entry, and return the greatest distance that its tokens lead to.

    `start` is the frame's parser state. With the bottom frame, which nothing follows, it may be any state.
    """
    trie, walks, exit_sets = machine.trie, machine.walks, machine.table.exit_sets
    prepare_walk(machine)
    walks.entry_runs.size = walks.entry_exits.size = 0
    state, _, _ = unpack_frame(machine, frame)
    first, follow = machine.automaton.first[state], machine.automaton.follow[state]
    row, farthest = row_of(machine, start), 0
    refill(walks.clamp_rows, 4, UNKNOWN)
    refill(walks.clamp_savings, 4, 0)
    at_root = exits == ROOT_EXITS
    any_byte = frame == BOTTOM_STATE or (not at_root and is_complete(machine, start))
    places = (
        range(trie.first_level.size)
        if at_root
        else range(exit_sets.starts[exits], exit_sets.starts[exits + 1])
    )
    for place in places:
        node = trie.first_level[place] if at_root else exit_sets.values[place]
        if node != ABSENT and (any_byte or has_symbol(machine, first, place if at_root else trie.byte[node])):
            if is_counted(machine, frame):
                farthest = max(farthest, _collect_counted(machine, node, frame))
            else:
                farthest = max(farthest, _collect(machine, node, trie.end[node], row, follow))
    machine.work += len(places) // 4 + walks.entry_runs.size + 3 * walks.entry_exits.size
    _merge_runs(walks.entry_runs)
    sort_unique(walks.entry_exits)
    drop_accepted_exits(machine, walks.entry_runs, walks.entry_exits)
    return max(farthest, _collect_whole_tokens(machine, start)) if at_root else farthest


@inner
def _entry_alike(machine: Machine, exits: int, frame: int) -> int:
    """An entry whose counts differ only beyond the longest token of the exit set, or else the next entry."""
    walks, exit_sets, longest = machine.walks, machine.table.exit_sets, 0
    if exits == ROOT_EXITS or not is_counted(machine, frame):
        return machine.table.entry_tokens.size
    for index in range(exit_sets.starts[exits], exit_sets.starts[exits + 1]):
        longest = max(longest, machine.trie.longest[exit_sets.values[index]])
    machine.work += (exit_sets.starts[exits + 1] - exit_sets.starts[exits]) // 2
    known = add_key(walks.clamped, pair(exits, clamp_frame(machine, frame, longest)))
    if known == walks.clamped_entry.size:
        push(walks.clamped_entry, machine.table.entry_tokens.size)
    return walks.clamped_entry[known]


@inner
def _add_entry(machine: Machine, key: int) -> int:
    """Compute and store an entry, and return its exit set."""
    walks, table, exits, frame = machine.walks, machine.table, high_of(key), low_of(key)
    alike = _entry_alike(machine, exits, frame)
    if alike < table.entry_tokens.size:
        tokens, next_exits, rise = (
            table.entry_tokens[alike],
            table.entry_exits[alike],
            table.entry_rise[alike],
        )
    else:
        farthest = _collect_entry(machine, exits, frame, state_of_frame(machine, frame))
        tokens, next_exits = (
            intern_tokens(machine, walks.entry_runs),
            intern_list(table.exit_sets, walks.entry_exits),
        )
        rise = max(farthest - frame_distance(machine, frame), 0)
    push(table.entry_tokens, tokens)
    push(table.entry_exits, next_exits)
    push(table.entry_rise, rise)
    add_key(table.entries, key)
    machine.work += _ENTRY_WORK
    return next_exits


@inner
def _want_callers(machine: Machine, exits: int, rule: int) -> None:
    sites, table = machine.call_sites, machine.table
    machine.work += _ENTRY_WORK // 4 + 4 * (sites.return_starts[rule + 1] - sites.return_starts[rule])
    machine.work += 4 * (sites.tail_starts[rule + 1] - sites.tail_starts[rule])
    for index in range(sites.return_starts[rule], sites.return_starts[rule + 1]):
        add_key(table.wanted, pair(exits, sites.return_frames[index]))
    for index in range(sites.tail_starts[rule], sites.tail_starts[rule + 1]):
        add_key(table.leaving, pair(exits, sites.tail_callers[index]))


@inner
def _close_table(machine: Machine, stop: int) -> bool:
    table = machine.table
    while machine.work < stop:
        if table.wanted_done < table.wanted.keys.size:
            key = table.wanted.keys[table.wanted_done]
            exits = _add_entry(machine, key)
            table.wanted_done += 1
            if exits != NO_EXITS:
                state, _, _ = unpack_frame(machine, low_of(key))
                add_key(table.leaving, pair(exits, machine.call_sites.rule_of_state[state]))
        elif table.leaving_done < table.leaving.keys.size:
            leaving = table.leaving.keys[table.leaving_done]
            _want_callers(machine, high_of(leaving), low_of(leaving))
            table.leaving_done += 1
        else:
            return True
    return False


@inner
def _complete_recipe(machine: Machine, state: int, stop: int) -> None:
    table, memo = machine.table, machine.memo
    while machine.work < stop:
        clear_keys(table.wanted)
        if make_recipe(machine, state) != UNKNOWN:
            return
        for index in range(table.wanted.keys.size):
            if machine.work < stop:
                _add_entry(machine, table.wanted.keys[index])
    # So many frames lack entries that one walk with the whole state is sooner.
    farthest = _collect_entry(machine, ROOT_EXITS, BOTTOM_STATE, state)
    refill(memo.token_sets, 1, intern_tokens(machine, machine.walks.entry_runs))
    store_recipe(machine, state, farthest if memo.token_sets[0] != NO_TOKENS else -1)


@kernel
def compute_entries(address: int, state: int, work: int) -> bool:
    """Spend about that much `work` on entries, and return whether the job is done.

    The job is to give `state` its recipe, which is always done. With EVERY_STATE it is to compute the wanted
    entries, shallow ones first, and those that can follow them. One kernel does both, to be compiled once.
    """
    machine = machine_at(address)
    if state == EVERY_STATE:
        return _close_table(machine, machine.work + work)
    _complete_recipe(machine, state, machine.work + work)
    return True
