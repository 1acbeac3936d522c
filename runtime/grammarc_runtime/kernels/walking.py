"""Walking the token trie with a parser state.

The plain way is recursive: step on a node's byte, and visit its children unless the state died. With the
nodes in depth-first order that becomes a flat loop, which keeps one row (see `rows`) for each depth and jumps
to `end[node]` to skip a subtree.
"""

from __future__ import annotations

import numpy as np

from grammarc_runtime.kernels.containers import (
    ABSENT,
    clear_keys,
    clear_lists,
    high_of,
    list_bytes,
    low_of,
    pair,
    push,
    refill,
)
from grammarc_runtime.kernels.frames import has_symbol
from grammarc_runtime.kernels.jit import Int32Rows, ReadOnlyBytes, inner, kernel
from grammarc_runtime.kernels.loops import (
    NO_LOOP,
    NOT_A_CHARACTER,
    distance_in_loop,
    find_loop,
    find_others,
    first_stop_after,
)
from grammarc_runtime.kernels.machine import UNKNOWN, Machine, stops_at
from grammarc_runtime.kernels.records import Int64Vector, view
from grammarc_runtime.kernels.rows import DEAD_ROW, FIRST_COLUMN, IS_COMPLETE, LOOP, next_row
from grammarc_runtime.tokens.tables import Bytes, Int32s

_MOST_ROW_CELLS = 1 << 20
_MOST_MEMO_BYTES = 24 << 20
# A subtree with fewer nodes is walked sooner than its stops are found.
_SMALLEST_LOOPED = 16
_FIRST_LEAD_BYTE = 0xC2


@kernel
def build_trie(
    text: ReadOnlyBytes, offsets: Int32s, ranked_tokens: Int32s, byte: Bytes, columns: Int32Rows
) -> int:
    """Fill in `byte` and `columns` (depth, end, rank, longest, scratch), and return the number of nodes."""
    depth, end, rank, longest, path = columns[0], columns[1], columns[2], columns[3], columns[4]
    count = open_depth = 0
    for index in range(ranked_tokens.size):
        start = offsets[ranked_tokens[index]]
        length = offsets[ranked_tokens[index] + 1] - start
        shared = 0
        while shared < min(open_depth, length) and byte[path[shared]] == text[start + shared]:
            shared += 1
        for level in range(shared, length):
            byte[count], depth[count], rank[count], path[level] = text[start + level], level + 1, index, count
            count += 1
        for level in range(length):
            end[path[level]] = count
            longest[path[level]] = max(longest[path[level]], length)
        open_depth = length
    rank[count] = ranked_tokens.size
    return count


@inner
def prepare_walk(machine: Machine) -> None:
    """Call this between walks: it drops the rows, or what walks have found, when they have grown large."""
    walks = machine.walks
    if walks.path_rows.size == 0:
        refill(walks.path_rows, machine.longest_token + 1, DEAD_ROW)
        refill(walks.path_bytes, machine.longest_token + 1, 0)
    if walks.rows.size > _MOST_ROW_CELLS:
        walks.rows.size = walks.loops.other_row.size = walks.loops.other_farthest.size = 0
        clear_keys(walks.row_states)
    if list_bytes(walks.lists) + list_bytes(walks.subtrees) > _MOST_MEMO_BYTES:
        clear_lists(walks.lists)
        clear_lists(walks.subtrees)
        clear_keys(walks.converted)
        walks.subtree_runs.size = walks.subtree_exits.size = walks.subtree_farthest.size = 0
        walks.converted_tokens.size = 0


@inner
def add_run(runs: Int64Vector, start: int, end: int) -> None:
    if start >= end:
        return
    if runs.size > 0 and low_of(runs[runs.size - 1]) == start:
        runs[runs.size - 1] += end - start
    else:
        push(runs, pair(start, end))


@inner
def drop_accepted_exits(machine: Machine, runs: Int64Vector, exits: Int64Vector) -> None:
    """Drop the exits whose tokens all lie in one of the runs. Both are sorted."""
    trie = machine.trie
    kept = run = 0
    for index in range(exits.size):
        node = exits[index]
        start, end = trie.rank[node], trie.rank[trie.end[node]]
        while run < runs.size and low_of(runs[run]) <= start:
            run += 1
        if run == runs.size or high_of(runs[run]) > start or low_of(runs[run]) < end:
            exits[kept] = node
            kept += 1
    exits.size = kept


@inner
def _loop_below(machine: Machine, above: int, byte: int, row: int, follow: int) -> tuple[int, int]:
    """The row after the character that `byte` begins, and `distance_in_loop` from `above` on."""
    walks, distance, may_loop = machine.walks, 0, row == above
    others = find_others(machine, above) if byte >= _FIRST_LEAD_BYTE else ABSENT
    if others >= 0:
        row, distance, may_loop = walks.loops.other_row[others], walks.loops.other_farthest[others], True
    if may_loop and walks.rows[row + LOOP] == UNKNOWN:
        find_loop(machine, row)
    in_loop = distance_in_loop(machine, row, follow)
    return row, ABSENT if in_loop == ABSENT else max(distance, in_loop)


@inner
def _at(index: int) -> np.uint64:
    """An unsigned index is not tested for wrapping around."""
    return np.uint64(index)


@inner
def _walk_plainly(machine: Machine, node: int, end: int, follow: int, finds_loops: bool) -> tuple[int, int]:
    """Walk from `node`, whose ancestors' rows are in `path_rows`, and add to the outcome in `walks`.

    Returns `end`, or with `finds_loops` a node to walk below by its stops, and then the row that loops there.
    """
    trie, walks, distances = machine.trie, machine.walks, machine.stacks.distance
    # Views save reloading their addresses at every node. Only the rows can move, when one is added.
    path, rows = view(walks.path_rows, 0, walks.path_rows.size), view(walks.rows, 0, walks.rows.size)
    node_bytes, depths = view(trie.byte, 0, trie.byte.size), view(trie.depth, 0, trie.depth.size)
    ends, ranks = view(trie.end, 0, trie.end.size), view(trie.rank, 0, trie.rank.size)
    columns = view(machine.automaton.symbol_column, 0, 256)
    run_start, farthest, visited, looping_row = ranks[node], walks.farthest, 0, DEAD_ROW
    while node < end:
        depth, byte = depths[_at(node)], node_bytes[_at(node)]
        above = path[_at(depth - 1)]
        visited += 1
        if rows[_at(above + IS_COMPLETE)] and depth > 1 and has_symbol(machine, follow, byte):
            push(walks.exits, node)
        row = rows[_at(above + FIRST_COLUMN + columns[byte])]
        if row == UNKNOWN:
            row = next_row(machine, above, byte)
            rows = view(walks.rows, 0, walks.rows.size)
        if row == DEAD_ROW:
            if run_start != ABSENT:
                add_run(walks.runs, run_start, ranks[_at(node)])
            node, run_start = ends[_at(node)], ABSENT
            continue
        if run_start == ABSENT:
            run_start = ranks[_at(node)]
        farthest, path[_at(depth)] = max(farthest, distances[rows[_at(row)]]), row
        may_loop = row == above or byte >= _FIRST_LEAD_BYTE or rows[_at(row + LOOP)] >= 0
        if (
            finds_loops
            and may_loop
            and rows[_at(row + LOOP)] != NO_LOOP
            and min(ends[node], end) - node >= _SMALLEST_LOOPED
        ):
            looping_row, distance = _loop_below(machine, above, byte, row, follow)
            rows = view(walks.rows, 0, walks.rows.size)
            if distance != ABSENT:
                farthest = max(farthest, distance)
                break
        node += 1
    if run_start != ABSENT:
        add_run(walks.runs, run_start, ranks[min(node + 1, end)])
    walks.farthest = farthest
    machine.work += visited
    return node, looping_row


@inner
def _walk_stops(machine: Machine, top: int, row: int, follow: int) -> None:
    """Walk what lies below `top`, where `row` loops: only the subtrees of its stops need visiting."""
    trie, walks = machine.trie, machine.walks
    stops, end = stops_at(walks.loops.stops_address), trie.end[top]
    stop, node, rank = first_stop_after(stops, walks.rows[row + LOOP], top), top, trie.rank[top + 1]
    while high_of(stops.nodes[stop]) < end:
        # A stop within the last one's subtree has been walked with it.
        if high_of(stops.nodes[stop]) >= node:
            add_run(walks.runs, rank, high_of(stops.ranks[stop]))
            first, node, rank = (
                high_of(stops.nodes[stop]),
                low_of(stops.nodes[stop]),
                low_of(stops.ranks[stop]),
            )
            byte = stops.byte[stop]
            if byte != NOT_A_CHARACTER and (
                walks.rows[row + IS_COMPLETE] or next_row(machine, row, byte) != DEAD_ROW
            ):
                walks.path_rows[trie.depth[first] - 1] = row
                _walk_plainly(machine, first, node, follow, False)
            machine.work += 1
        stop += 1
    add_run(walks.runs, rank, trie.rank[end])


@inner
def walk_nodes(machine: Machine, first: int, end: int, row: int, follow: int) -> None:
    """Walk the nodes from `first` to `end`, starting in `row` just above `first`.

    Leaves in `walks` the tokens that survive, the greatest distance met, and the exits: nodes below the
    first level at which the state is complete and the byte is in `follow`.
    """
    walks, node = machine.walks, first
    walks.runs.size = walks.exits.size = walks.farthest = 0
    walks.path_rows[machine.trie.depth[first] - 1] = row
    while node < end:
        node, looping_row = _walk_plainly(machine, node, end, follow, True)
        if node < end:
            _walk_stops(machine, node, looping_row, follow)
            node = machine.trie.end[node]
    drop_accepted_exits(machine, walks.runs, walks.exits)
