"""Working out the turns of a progress: which members may come next, and the distance after each.

`grammarc.grammar.selections` explains the method, and is the plain form of it. Other kernels call this one
through its address, so that it is compiled once, and only for grammars that have a selection.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from grammarc_runtime.kernels.containers import ABSENT, append_list, intern_list, push, refill
from grammarc_runtime.kernels.jit import callback, inner
from grammarc_runtime.kernels.machine import UNKNOWN, Machine, machine_at
from grammarc_runtime.kernels.selecting import add_turn
from grammarc_runtime.tokens import tables
from grammarc_runtime.tokens.tables import NO_CALLEE, NO_MEMBER, UNBOUNDED, UNREACHABLE

# The start of a progress, before its members.
_SELECTION, _POSITION, _LACKING, _ROOM, _HEAD = range(5)
_CALLEE, _SLOT, _REPEATS = range(3)
_CELLS_PER_WORK = 4


@inner
def _column(machine: Machine, column: int) -> int:
    """Of the selection that `selecting.key` is a progress of."""
    value: int = machine.automaton.selections[
        tables.SELECTION_COLUMNS * machine.selecting.key[_SELECTION] + column
    ]
    return value


@inner
def _of_member(machine: Machine, member: int, column: int) -> int:
    row = _column(machine, tables.FIRST_MEMBER) + member
    value: int = machine.automaton.selection_members[tables.MEMBER_COLUMNS * row + column]
    return value


@inner
def _length_of(machine: Machine, callee: int) -> int:
    length: int = machine.automaton.distance[machine.automaton.callee_state[callee]]
    return length


@inner
def _read_arc(machine: Machine, arc: int, position: int, counts_all: bool) -> tuple[int, int, int, int, int]:
    """Its source and target, the member that it adds, what that costs, and what it adds to the count."""
    arcs, start = machine.automaton.selection_arcs, tables.ARC_COLUMNS * arc
    source, slot, member, target = arcs[start], arcs[start + 1], arcs[start + 2], arcs[start + 3]
    holds = machine.selecting.held[slot]
    if member == holds:
        return source, target, NO_MEMBER, 0, 0
    if (
        member == NO_MEMBER
        or slot < position
        or (holds != NO_MEMBER and not _of_member(machine, member, _REPEATS))
    ):
        return source, target, NO_MEMBER, UNREACHABLE, 0
    return source, target, member, machine.selecting.costs[member], int(counts_all or holds == NO_MEMBER)


@inner
def _counting(machine: Machine, lacking: int, room: int) -> tuple[bool, int]:
    """Whether the room matters, and how many counts each node has."""
    is_tight = room <= lacking + _column(machine, tables.BINDING)
    return is_tight, (room if is_tight else lacking) + 1


@inner
def _pass_backwards(machine: Machine, position: int, lacking: int, room: int) -> int:
    """Set `selecting.rest` to the cost of finishing from each place, and return that from the first."""
    rest, nodes = machine.selecting.rest, _column(machine, tables.NODES)
    is_tight, width = _counting(machine, lacking, room)
    refill(rest, nodes * width, UNREACHABLE)
    for count in range(lacking, width):
        rest[(nodes - 1) * width + count] = 0
    for arc in range(_column(machine, tables.END_ARC) - 1, _column(machine, tables.FIRST_ARC) - 1, -1):
        source, target, _, cost, more = _read_arc(machine, arc, position, is_tight)
        for count in range(width - more if is_tight else width):
            onward = cost + rest[target * width + min(count + more, width - 1)]
            rest[source * width + count] = min(rest[source * width + count], onward)
    machine.work += 1 + rest.size // _CELLS_PER_WORK
    return rest[0]


@inner
def _pass_forwards(machine: Machine, position: int, lacking: int, room: int) -> None:
    """Lower `selecting.totals` to the cheapest finish that adds each member. `rest` must be for the same."""
    rest, before, totals = machine.selecting.rest, machine.selecting.before, machine.selecting.totals
    is_tight, width = _counting(machine, lacking, room)
    refill(before, rest.size, UNREACHABLE)
    before[0] = 0
    for arc in range(_column(machine, tables.FIRST_ARC), _column(machine, tables.END_ARC)):
        source, target, added, cost, more = _read_arc(machine, arc, position, is_tight)
        for count in range(width - more if is_tight else width):
            place, gone = target * width + min(count + more, width - 1), before[source * width + count] + cost
            before[place] = min(before[place], gone)
            if added != NO_MEMBER:
                totals[added] = min(totals[added], gone + rest[place])


@inner
def _counts_after(machine: Machine, slot: int) -> tuple[int, int, int]:
    """The position, the slots lacking and the room, once this slot has been given a member."""
    key, is_new = machine.selecting.key, machine.selecting.held[slot] == NO_MEMBER
    room = key[_ROOM] if key[_ROOM] == UNBOUNDED else key[_ROOM] - 1
    return min(slot + 1, _column(machine, tables.ORDERED)), max(key[_LACKING] - is_new, 0), room


@inner
def _find_totals(machine: Machine) -> int:
    """Set `totals` to the cheapest finish that begins with each member, and return the cheapest of all."""
    key, held, totals = machine.selecting.key, machine.selecting.held, machine.selecting.totals
    ordered, position, lacking, room = (
        _column(machine, tables.ORDERED),
        key[_POSITION],
        key[_LACKING],
        key[_ROOM],
    )
    refill(totals, machine.selecting.costs.size, UNREACHABLE)
    cheapest = _pass_backwards(machine, ordered, lacking, room)
    _pass_forwards(machine, ordered, lacking, room)
    # The others change more than their own slot, or may be replaced later, so each has a pass of its own.
    for member in range(totals.size if room > 0 else 0):
        slot = _of_member(machine, member, _SLOT)
        if position <= slot < ordered or _of_member(machine, member, _REPEATS):
            later_position, later_lacking, later_room = _counts_after(machine, slot)
            holds, held[slot] = held[slot], member
            rest = _pass_backwards(machine, later_position, later_lacking, later_room)
            held[slot], totals[member] = holds, min(machine.selecting.costs[member] + rest, UNREACHABLE)
            cheapest = min(cheapest, totals[member])
    return cheapest


@inner
def _add_turns(machine: Machine, progress: int) -> None:
    """A member costs its own length and the separator's."""
    selecting, separator = machine.selecting, _column(machine, tables.SEPARATOR)
    between = 0 if separator == NO_CALLEE else _length_of(machine, separator)
    selecting.costs.size = 0
    for member in range(_column(machine, tables.END_MEMBER) - _column(machine, tables.FIRST_MEMBER)):
        callee = _of_member(machine, member, _CALLEE)
        push(
            selecting.costs,
            UNREACHABLE if callee == NO_CALLEE else min(_length_of(machine, callee) + between, UNREACHABLE),
        )
    cheapest, with_a_member = _find_totals(machine), UNREACHABLE
    for member in range(selecting.totals.size):
        if selecting.totals[member] < UNREACHABLE:
            with_a_member = min(with_a_member, selecting.totals[member] - between)
    add_turn(machine, progress, NO_MEMBER, NO_CALLEE, cheapest, progress)
    add_turn(machine, progress, NO_MEMBER, separator, with_a_member, progress)
    for member in range(selecting.totals.size):
        if selecting.totals[member] < UNREACHABLE:
            rest = selecting.totals[member] - selecting.costs[member]
            add_turn(machine, progress, member, _of_member(machine, member, _CALLEE), rest, UNKNOWN)
    push(selecting.first_turn, selecting.origin.size)


@inner
def _write_progress(machine: Machine, turn: int) -> None:
    """Set `selecting.key` to the progress that a turn leads to, and `held` to what its slots hold."""
    selecting, key, held = machine.selecting, machine.selecting.key, machine.selecting.held
    origin, member = selecting.origin[turn], selecting.member[turn]
    key.size = 0
    if origin == ABSENT:
        refill(key, _HEAD, member)
        key[_POSITION], key[_LACKING], key[_ROOM] = (
            0,
            _column(machine, tables.LEAST),
            _column(machine, tables.MOST),
        )
    else:
        append_list(key, selecting.progress, origin)
    # There are no more slots than nodes.
    refill(held, _column(machine, tables.NODES), NO_MEMBER)
    for index in range(_HEAD, key.size):
        held[_of_member(machine, key[index], _SLOT)] = key[index]
    if origin != ABSENT:
        slot = _of_member(machine, member, _SLOT)
        key[_POSITION], key[_LACKING], key[_ROOM] = _counts_after(machine, slot)
        held[slot], key.size = member, _HEAD
        for slot in range(held.size):
            if held[slot] != NO_MEMBER:
                push(key, held[slot])


def take_turn(address: int, turn: int) -> int:
    """Find the progress that a turn leads to, and give it its turns. Returns 0 only if memory runs out."""
    machine = machine_at(address)
    selecting = machine.selecting
    _write_progress(machine, turn)
    progress = intern_list(selecting.progress, selecting.key)
    if progress == selecting.first_turn.size - 1:
        _add_turns(machine, progress)
    selecting.reached[turn] = progress
    return 1


@cache
def solver() -> Any:
    """`take_turn` as machine code, at its `address`."""
    return callback(take_turn, "int64(int64, int64)")
