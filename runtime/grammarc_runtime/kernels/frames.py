"""Frames: plain, counted, and of selections (see `tables`)."""

from __future__ import annotations

from grammarc_runtime.kernels.containers import intern_list, refill
from grammarc_runtime.kernels.jit import inner
from grammarc_runtime.kernels.machine import Machine
from grammarc_runtime.tokens.tables import FIRST_SELECTION, NOT_COUNTED, UNBOUNDED, UNREACHABLE


@inner
def is_counted(machine: Machine, frame: int) -> bool:
    return frame >= machine.automaton.final.size


@inner
def unpack_frame(machine: Machine, frame: int) -> tuple[int, int, int]:
    """(state, calls required, calls allowed). A plain frame requires none and allows NOT_COUNTED."""
    if not is_counted(machine, frame):
        return frame, 0, NOT_COUNTED
    values, start = machine.stacks.counted_frames.values, 3 * (frame - machine.automaton.final.size)
    return values[start], values[start + 1], values[start + 2]


@inner
def make_frame(machine: Machine, state: int, required: int, allowed: int) -> int:
    if allowed == NOT_COUNTED:
        return state
    parts = machine.stacks.frame
    refill(parts, 3, state)
    parts[1], parts[2] = required, allowed
    return machine.automaton.final.size + intern_list(machine.stacks.counted_frames, parts)


@inner
def is_selecting(allowed: int) -> bool:
    """In a selection's frame, the place of the calls allowed is taken by a turn (see `selecting`)."""
    return allowed <= FIRST_SELECTION


@inner
def turn_of(allowed: int) -> int:
    return FIRST_SELECTION - allowed


@inner
def after_call(count: int) -> int:
    return count - 1 if 0 < count < UNBOUNDED else count


@inner
def clamp_frame(machine: Machine, frame: int, horizon: int) -> int:
    """A frame that acts alike over the next `horizon` bytes, with counts beyond that made UNBOUNDED."""
    if not is_counted(machine, frame):
        return frame
    state, required, allowed = unpack_frame(machine, frame)
    if required > horizon:
        required = UNBOUNDED
    if allowed >= horizon + machine.automaton.calls_margin[state]:
        allowed = UNBOUNDED
    return make_frame(machine, state, required, allowed)


@inner
def frame_distance(machine: Machine, frame: int) -> int:
    """The fewest symbols to the end of the frame's rule. An UNBOUNDED minimum counts as one call."""
    state, required, allowed = unpack_frame(machine, frame)
    if is_selecting(allowed):
        return machine.selecting.distance[turn_of(allowed)]
    distance: int = machine.automaton.distance[state]
    if required == UNBOUNDED:
        required = 1
    if required > 0:
        distance += required * min(machine.automaton.distance_per_call[state], UNREACHABLE // required + 1)
    return min(distance, UNREACHABLE)


@inner
def has_symbol(machine: Machine, symbol_set: int, symbol: int) -> bool:
    word: int = machine.automaton.symbol_sets[symbol_set + (symbol >> 6)]
    return word >> (symbol & 63) & 1 != 0
