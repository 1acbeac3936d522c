"""Walking the token trie with a parser state.

The plain way is recursive: step on a node's byte, and visit its children unless the state died. With the
nodes in depth-first order that becomes a flat loop, which keeps one state for each depth and jumps to
`end[node]` to skip a subtree. Steps are memoized in *rows*, one for each state met, so that a node costs a
table lookup. A row is `row_width` integers: its state, the kinds of character on which that loops (see
`characters`), and then the next row for each symbol column.
"""

from __future__ import annotations

from numba.cpython.unsafe.numbers import trailing_zeros

from grammarc_runtime.kernels.characters import (
    ALL_ASCII,
    KIND_OF_ASCII,
    NOT_ASCII,
    SEQUENCES,
    byte_range,
    character_at,
)
from grammarc_runtime.kernels.containers import (
    ABSENT,
    add_key,
    append_copies,
    clear_keys,
    clear_lists,
    find_key,
    high_of,
    list_bytes,
    low_of,
    pair,
    push,
    refill,
)
from grammarc_runtime.kernels.frames import has_symbol, unpack_frame
from grammarc_runtime.kernels.jit import Int32Rows, ReadOnlyBytes, inner, kernel
from grammarc_runtime.kernels.machine import DEAD, UNKNOWN, Machine
from grammarc_runtime.kernels.parsing import step
from grammarc_runtime.kernels.records import Int64Vector, view
from grammarc_runtime.tokens.tables import Bytes, Int32s

DEAD_ROW = -2
_LOOPS, FIRST_COLUMN = 1, 2
_MOST_ROW_CELLS = 1 << 20
_MOST_MEMO_BYTES = 24 << 20
_STEP_WORK, _ROW_WORK = 12, 40


@kernel
def build_trie(
    text: ReadOnlyBytes, offsets: Int32s, ranked_tokens: Int32s, byte: Bytes, columns: Int32Rows
) -> int:
    """Fill in `byte` and `columns`, and return the number of nodes.

    The columns are depth, end, rank, longest and kinds_below, and then two for scratch.
    """
    depth, end, rank, longest, kinds_below = columns[0], columns[1], columns[2], columns[3], columns[4]
    path, kinds_from = columns[5], columns[6]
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
        kinds_from[length] = 0
        for level in range(length - 1, -1, -1):
            kind, size = character_at(text, start + level, start + length)
            kinds_from[level] = kind | kinds_from[level + size]
            kinds_below[path[level]] |= kinds_from[level + 1]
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
        walks.rows.size = 0
        clear_keys(walks.row_states)
    if list_bytes(walks.lists) + list_bytes(walks.subtrees) > _MOST_MEMO_BYTES:
        clear_lists(walks.lists)
        clear_lists(walks.subtrees)
        clear_keys(walks.converted)
        walks.subtree_runs.size = walks.subtree_exits.size = walks.subtree_farthest.size = 0
        walks.converted_tokens.size = 0


@inner
def _open_columns(machine: Machine, row: int, state: int) -> None:
    """Only the bytes in a first set need a step to find out where they lead."""
    automaton, sets = machine.automaton, machine.stacks.sets
    for word in range(4):
        firsts = 0
        for index in range(sets.starts[state], sets.starts[state + 1]):
            top, _, _ = unpack_frame(machine, high_of(sets.values[index]))
            firsts |= automaton.symbol_sets[automaton.first[top] + word]
        while firsts != 0:
            byte = 64 * word + trailing_zeros(firsts)
            machine.walks.rows[row + FIRST_COLUMN + automaton.symbol_column[byte]] = UNKNOWN
            firsts &= firsts - 1
    machine.work += _ROW_WORK


@inner
def row_of(machine: Machine, state: int) -> int:
    if state == DEAD:
        return DEAD_ROW
    walks = machine.walks
    index = find_key(walks.row_states, state)
    if index != ABSENT:
        return index * walks.row_width
    row = walks.rows.size
    append_copies(walks.rows, walks.row_width, DEAD_ROW)
    walks.rows[row], walks.rows[row + _LOOPS] = state, UNKNOWN
    _open_columns(machine, row, state)
    add_key(walks.row_states, state)
    return row


@inner
def _learn_row(machine: Machine, row: int, byte: int) -> int:
    machine.work += _STEP_WORK
    target = row_of(machine, step(machine, machine.walks.rows[row], byte))
    machine.walks.rows[row + FIRST_COLUMN + machine.automaton.symbol_column[byte]] = target
    return target


@inner
def next_row(machine: Machine, row: int, byte: int) -> int:
    target = machine.walks.rows[row + FIRST_COLUMN + machine.automaton.symbol_column[byte]]
    return _learn_row(machine, row, byte) if target == UNKNOWN else target


@inner
def _row_after_any(machine: Machine, row: int, low: int, high: int) -> int:
    """The row that every byte from `low` to `high` leads to, or else DEAD_ROW."""
    target = next_row(machine, row, low)
    for byte in range(low + 1, high + 1):
        if target == DEAD_ROW or next_row(machine, row, byte) != target:
            return DEAD_ROW
    return target


@inner
def _find_loops(machine: Machine, row: int) -> None:
    loops = ALL_ASCII | NOT_ASCII
    for byte in range(len(KIND_OF_ASCII)):
        if loops & KIND_OF_ASCII[byte] and next_row(machine, row, byte) != row:
            loops &= ~KIND_OF_ASCII[byte]
    for sequence in range(len(SEQUENCES)):
        reached = row
        for place in range(SEQUENCES[sequence, 0]):
            if reached != DEAD_ROW:
                low, high = byte_range(sequence, place)
                reached = _row_after_any(machine, reached, low, high)
        if reached != row:
            loops &= ~NOT_ASCII
            break
    machine.walks.rows[row + _LOOPS] = loops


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
def walk_nodes(machine: Machine, first: int, end: int, row: int, follow: int) -> None:
    """Walk the nodes from `first` to `end`, starting in `row` just above `first`.

    Leaves in `walks` the tokens that survive, the greatest distance met, and the exits: nodes below the
    first level at which the state is complete and the byte is in `follow`.
    """
    trie, walks, distances = machine.trie, machine.walks, machine.stacks.distance
    # These never grow here, so views save reloading their addresses at every node.
    path = view(walks.path_rows, 0, walks.path_rows.size)
    node_bytes, depths = view(trie.byte, 0, trie.byte.size), view(trie.depth, 0, trie.depth.size)
    ends, kinds_below = view(trie.end, 0, trie.end.size), view(trie.kinds_below, 0, trie.end.size)
    walks.runs.size = walks.exits.size = 0
    path[depths[first] - 1] = row
    node, run_start, farthest, visited = first, ABSENT, 0, 0
    while node < end:
        depth, byte = depths[node], node_bytes[node]
        above = path[depth - 1]
        visited += 1
        if distances[walks.rows[above]] == 0 and depth > 1 and has_symbol(machine, follow, byte):
            push(walks.exits, node)
        row = next_row(machine, above, byte)
        if row == DEAD_ROW:
            if run_start != ABSENT:
                add_run(walks.runs, run_start, trie.rank[node])
            node, run_start = ends[node], ABSENT
            continue
        if run_start == ABSENT:
            run_start = trie.rank[node]
        if row != above or node == first:
            farthest = max(farthest, distances[walks.rows[row]])
        elif walks.rows[row + _LOOPS] == UNKNOWN and ends[node] - node > 1:
            _find_loops(machine, row)
        path[depth] = row
        allows_all = kinds_below[node] & ~max(walks.rows[row + _LOOPS], 0) == 0
        node = ends[node] if allows_all else node + 1
    if run_start != ABSENT:
        add_run(walks.runs, run_start, trie.rank[end])
    drop_accepted_exits(machine, walks.runs, walks.exits)
    walks.farthest = farthest
    machine.work += visited
