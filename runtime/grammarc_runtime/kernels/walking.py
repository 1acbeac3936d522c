"""Walking the token trie with a parser state.

The plain way is recursive: step on a node's byte, and visit its children unless the state died. With the
nodes in depth-first order that becomes a flat loop, which keeps one row (see `rows`) for each depth and jumps
to `end[node]` to skip a subtree.
"""

from __future__ import annotations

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
    NOT_A_CHARACTER,
    distance_in_loop,
    find_loop,
    find_others,
    first_stop_after,
)
from grammarc_runtime.kernels.machine import UNKNOWN, Machine, stops_at
from grammarc_runtime.kernels.records import Int64Vector, view
from grammarc_runtime.kernels.rows import DEAD_ROW, LOOP, next_row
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
def walk_nodes(machine: Machine, first: int, end: int, row: int, follow: int) -> None:
    """Walk the nodes from `first` to `end`, starting in `row` just above `first`.

    Leaves in `walks` the tokens that survive, the greatest distance met, and the exits: nodes below the
    first level at which the state is complete and the byte is in `follow`.
    """
    trie, walks, distances = machine.trie, machine.walks, machine.stacks.distance
    # These never grow here, so views save reloading their addresses at every node.
    path = view(walks.path_rows, 0, walks.path_rows.size)
    node_bytes, depths = view(trie.byte, 0, trie.byte.size), view(trie.depth, 0, trie.depth.size)
    walks.runs.size = walks.exits.size = 0
    path[depths[first] - 1] = row
    node, run_start, farthest, visited = first, ABSENT, 0, 0
    # Up to `loop_end`, only the subtrees of stops are walked. The one being walked ends at `stop_end`.
    stops, looping_row, loop_end, stop, stop_end = stops_at(walks.loops.stops_address), DEAD_ROW, 0, 0, 0
    while node < end:
        visited += 1
        if stop_end <= node < loop_end:
            if run_start == ABSENT:
                run_start = trie.rank[node]
            while high_of(stops.nodes[stop]) < node:
                stop += 1
            node, stop_end = min(high_of(stops.nodes[stop]), loop_end), low_of(stops.nodes[stop])
            if node == loop_end:
                continue
            byte, may_exit = stops.byte[stop], distances[walks.rows[looping_row]] == 0
            if byte == NOT_A_CHARACTER or (next_row(machine, looping_row, byte) == DEAD_ROW and not may_exit):
                add_run(walks.runs, run_start, high_of(stops.ranks[stop]))
                node, run_start = stop_end, low_of(stops.ranks[stop])
                continue
            path[depths[node] - 1] = looping_row
        depth, byte = depths[node], node_bytes[node]
        above = path[depth - 1]
        if distances[walks.rows[above]] == 0 and depth > 1 and has_symbol(machine, follow, byte):
            push(walks.exits, node)
        row = next_row(machine, above, byte)
        if row == DEAD_ROW:
            if run_start != ABSENT:
                add_run(walks.runs, run_start, trie.rank[node])
            node, run_start = trie.end[node], ABSENT
            continue
        if run_start == ABSENT:
            run_start = trie.rank[node]
        if row != above or node == first:
            farthest = max(farthest, distances[walks.rows[row]])
        if node >= loop_end and min(trie.end[node], end) - node >= _SMALLEST_LOOPED:
            looping_row, distance = _loop_below(machine, above, byte, row, follow)
            if distance != ABSENT:
                loop_end, stop_end, farthest = trie.end[node], 0, max(farthest, distance)
                stop = first_stop_after(stops, walks.rows[looping_row + LOOP], node)
        path[depth] = row
        node += 1
    if run_start != ABSENT:
        add_run(walks.runs, run_start, trie.rank[end])
    drop_accepted_exits(machine, walks.runs, walks.exits)
    walks.farthest = farthest
    machine.work += visited
