"""Memoized steps, with which a node of the trie costs a walk one table lookup.

Each parser state met has a *row* of `row_width` integers: the state, whether it is complete, two things that
`loops` finds out about it, and then the next row for each symbol column.
"""

from __future__ import annotations

from numba.cpython.unsafe.numbers import trailing_zeros

from grammarc_runtime.kernels.containers import ABSENT, add_key, append_copies, find_key, high_of
from grammarc_runtime.kernels.frames import unpack_frame
from grammarc_runtime.kernels.jit import inner
from grammarc_runtime.kernels.machine import DEAD, UNKNOWN, Machine
from grammarc_runtime.kernels.parsing import is_complete, step

DEAD_ROW = -2
IS_COMPLETE, LOOP, OTHERS, FIRST_COLUMN = 1, 2, 3, 4
_STEP_WORK, _ROW_WORK = 12, 64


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
    walks.rows[row], walks.rows[row + IS_COMPLETE] = state, 1 if is_complete(machine, state) else 0
    walks.rows[row + LOOP] = walks.rows[row + OTHERS] = UNKNOWN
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
