"""Rows of memoized steps, as in `walking`, that last for only one walk.

The walks for a budget stop at a set effort. With rows left over from other walks, how far one got would
depend on those. A row is its state, then a *cell* for each symbol column, which the walk fills as it likes.
"""

from __future__ import annotations

from grammarc_runtime.kernels.containers import ABSENT, add_key, append_copies, clear_keys, find_key, refill
from grammarc_runtime.kernels.jit import inner
from grammarc_runtime.kernels.machine import DEAD, UNKNOWN, Machine

NO_ROW = -2
FIRST_ROW = 0


@inner
def row_for(machine: Machine, state: int) -> int:
    if state == DEAD:
        return NO_ROW
    rows, width = machine.memo.rows, machine.walks.row_width
    index = find_key(rows.states, state)
    if index == ABSENT:
        index = rows.states.keys.size
        add_key(rows.states, state)
        append_copies(rows.cells, width, UNKNOWN)
        rows.cells[index * width] = state
    return index * width


@inner
def begin_walk(machine: Machine, state: int) -> None:
    """Leave only FIRST_ROW, for this state, which must not be DEAD."""
    rows = machine.memo.rows
    rows.cells.size = 0
    clear_keys(rows.states)
    refill(rows.path, machine.longest_token + 1, row_for(machine, state))


@inner
def cell_of(machine: Machine, row: int, byte: int) -> int:
    column: int = machine.automaton.symbol_column[byte]
    return row + 1 + column
