"""Selections: rules that call their members in any order, and keep the set of those seen in their frame.

That set, with the counts that go with it, is a *progress*. Each one met is given a run of *turns*:

    0       being after a member, with this progress
    1       calling the separator, and so being before a member
    2...    calling each member that can still lead to an end

A frame holds a turn. That of a member's call stands for the progress after it, which is worked out only if
the call returns. So a call costs the same however many members there are. For each selection n, turn n
stands for its beginning.
"""

from __future__ import annotations

from grammarc_runtime.kernels.containers import ABSENT, append_copies, push
from grammarc_runtime.kernels.frames import make_frame, turn_of
from grammarc_runtime.kernels.jit import inner
from grammarc_runtime.kernels.machine import UNKNOWN, Machine
from grammarc_runtime.kernels.records import call_with_record
from grammarc_runtime.tokens.tables import FIRST_SELECTION, NO_CALLEE, SELECTION_COLUMNS, UNREACHABLE

AFTER, BEFORE, MEMBERS = range(3)


@inner
def add_turn(machine: Machine, origin: int, member: int, callee: int, distance: int, reached: int) -> None:
    selecting = machine.selecting
    push(selecting.origin, origin)
    push(selecting.member, member)
    push(selecting.callee, callee)
    push(selecting.distance, distance)
    push(selecting.reached, reached)


@inner
def begin_selections(machine: Machine) -> None:
    count = machine.automaton.selections.size // SELECTION_COLUMNS
    for selection in range(count):
        add_turn(machine, ABSENT, selection, NO_CALLEE, UNREACHABLE, UNKNOWN)
    append_copies(machine.selecting.first_turn, 1, count)


@inner
def turns_of(machine: Machine, allowed: int) -> tuple[int, int]:
    """The first and the end of the turns of the progress that a frame stands for."""
    selecting, turn = machine.selecting, turn_of(allowed)
    if selecting.reached[turn] == UNKNOWN and not call_with_record(selecting.solver, machine, turn):
        raise MemoryError
    return selecting.first_turn[selecting.reached[turn]], selecting.first_turn[selecting.reached[turn] + 1]


@inner
def may_end(machine: Machine, state: int, first: int) -> bool:
    return bool(machine.automaton.final[state] != 0 and machine.selecting.distance[first + AFTER] == 0)


@inner
def calls_from(machine: Machine, state: int, first: int, end: int) -> range:
    """The turns that a frame of this state can take."""
    is_separated = machine.automaton.final[state] and machine.selecting.callee[first + BEFORE] != NO_CALLEE
    return (
        range(first + BEFORE, first + MEMBERS)
        if is_separated and end > first + MEMBERS
        else range(first + MEMBERS, end)
    )


@inner
def frame_of_turn(machine: Machine, state: int, first: int, turn: int) -> int:
    """`state` is either of the selection's two."""
    before = state - 1 if machine.automaton.final[state] else state
    return make_frame(machine, before if turn == first + BEFORE else before + 1, 0, FIRST_SELECTION - turn)
