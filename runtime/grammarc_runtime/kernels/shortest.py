"""Cutting a costly parser state down to one of its shortest stacks, from which to look for an ending.

An ending needs only one way to finish. A state's *shortest stack* is a stack of the state's own distance,
without the frames that can end at once, and with no more calls allowed than are needed. Whatever finishes it
finishes the state. The thousands of states of `(word " "?){300,500}` have 300 shortest stacks between them.
"""

from __future__ import annotations

from grammarc_runtime.kernels.containers import ABSENT, add_key, find_key, high_of, low_of, pair, push, refill
from grammarc_runtime.kernels.frames import frame_distance, make_frame, unpack_frame
from grammarc_runtime.kernels.jit import inner, kernel
from grammarc_runtime.kernels.machine import BOTTOM, Machine, machine_at
from grammarc_runtime.kernels.parsing import intern_stacks, load_state
from grammarc_runtime.kernels.records import Int64Vector
from grammarc_runtime.tokens.tables import BOTTOM_STATE, LONE_BYTE_COST

# A state is costly if it has more items than this, or if its shortest stack requires more calls than that.
_MOST_ITEMS = 32
_MOST_REQUIRED = 8
# Endings pause after this many bytes of required calls. Most lengths of token divide it.
_BYTES_BETWEEN_PAUSES = 384
_MIXER = 0x5851F42D4C957F2D


@inner
def _stacked(machine: Machine, frame: int, beneath: int) -> int:
    refill(machine.stacks.gathered, 1, pair(frame, beneath))
    return intern_stacks(machine, machine.stacks.gathered)


@inner
def _choose(machine: Machine, stack_set: int) -> None:
    """Record the set's shortest stack, or else add to `waiting` the sets beneath that have none yet."""
    shortest, sets, distances = machine.memo.shortest, machine.stacks.sets, machine.stacks.distance
    waiting, top, below, lowest = shortest.waiting.size, 0, ABSENT, 0
    for index in range(sets.starts[stack_set], sets.starts[stack_set + 1]):
        frame, beneath = high_of(sets.values[index]), low_of(sets.values[index])
        own = frame_distance(machine, frame)
        if distances[stack_set] == 0 or own + distances[beneath] != distances[stack_set]:
            continue
        known = find_key(shortest.sets, beneath)
        if known == ABSENT:
            push(shortest.waiting, beneath)
            continue
        state, required, _ = unpack_frame(machine, frame)
        fingerprint = shortest.fingerprint[known]
        if own > 0:
            fingerprint = (fingerprint ^ fingerprint >> 29 ^ pair(required, state)) * _MIXER
        if below == ABSENT or fingerprint < lowest:
            top, below, lowest = frame, known, fingerprint
    if shortest.waiting.size > waiting:
        return
    stack, most_required = BOTTOM, 0
    if below != ABSENT:
        stack, most_required = shortest.stack[below], shortest.most_required[below]
        if frame_distance(machine, top) > 0:
            state, required, allowed = unpack_frame(machine, top)
            needed = min(allowed, required + machine.automaton.calls_needed[state])
            stack = _stacked(machine, make_frame(machine, state, required, needed), stack)
            most_required = max(most_required, required)
    add_key(shortest.sets, stack_set)
    push(shortest.stack, stack)
    push(shortest.fingerprint, lowest)
    push(shortest.most_required, most_required)


@inner
def _find_shortest(machine: Machine, state: int) -> int:
    """The state's index in `memo.shortest`."""
    shortest, waiting = machine.memo.shortest, machine.memo.shortest.waiting
    refill(waiting, 1, state)
    while waiting.size > 0:
        if find_key(shortest.sets, waiting[waiting.size - 1]) == ABSENT:
            _choose(machine, waiting[waiting.size - 1])
        else:
            waiting.size -= 1
    return find_key(shortest.sets, state)


@inner
def _requires_many(machine: Machine, state: int) -> bool:
    # Where a lone byte is needed, only some other stack may have a token that leads on.
    if machine.stacks.distance[state] >= LONE_BYTE_COST:
        return False
    known = _find_shortest(machine, state)
    return machine.memo.shortest.most_required[known] > _MOST_REQUIRED


@kernel
def requires_many(address: int, state: int) -> bool:
    return _requires_many(machine_at(address), state)


@inner
def trim_items(machine: Machine, distance: int) -> None:
    """Drop the items that are farther than this. A text that lowers the distance at every byte needs none."""
    stacks, items = machine.stacks, machine.stacks.items
    kept = 0
    for index in range(items.size):
        frame, beneath = high_of(items[index]), low_of(items[index])
        if frame == BOTTOM_STATE or frame_distance(machine, frame) + stacks.distance[beneath] <= distance:
            items[kept] = items[index]
            kept += 1
    items.size = kept


@inner
def _trimmed(machine: Machine, state: int) -> int:
    """The state with only its nearest items."""
    stacks = machine.stacks
    count = stacks.sets.starts[state + 1] - stacks.sets.starts[state]
    if count == 1 or stacks.distance[state] >= LONE_BYTE_COST:
        return state
    load_state(machine, state)
    trim_items(machine, stacks.distance[state])
    return state if stacks.items.size == count else intern_stacks(machine, stacks.items)


@inner
def simplified(machine: Machine, state: int) -> int:
    """The state's shortest stack if the state is costly, and otherwise its nearest items."""
    shortest, stacks = machine.memo.shortest, machine.stacks
    is_ambiguous = stacks.sets.starts[state + 1] - stacks.sets.starts[state] > _MOST_ITEMS
    if _requires_many(machine, state) or (is_ambiguous and stacks.distance[state] < LONE_BYTE_COST):
        return shortest.stack[find_key(shortest.sets, state)]
    return _trimmed(machine, state)


@inner
def _top_of(machine: Machine, stack: int) -> tuple[int, int]:
    """The frame of a set that has only one item, and what lies beneath it."""
    item = machine.stacks.sets.values[machine.stacks.sets.starts[stack]]
    return high_of(item), low_of(item)


@inner
def _pile_up(machine: Machine, frames: Int64Vector, stack: int) -> int:
    """Move the frames onto the stack, the last first."""
    while frames.size > 0:
        stack = _stacked(machine, frames[frames.size - 1], stack)
        frames.size -= 1
    return stack


@inner
def split_stack(machine: Machine, state: int) -> tuple[int, int]:
    """Split a `simplified` state into a *stretch*, from which to choose the next token, and the rest.

    Mostly the stretch is the whole state. Where many calls are required it is only the top of the stack: as
    far as one token can reach, so that most counts share one choice, and no further than the next *pause*.
    Pauses are evenly spaced counts. Endings that begin a few calls apart would otherwise run side by side to
    the very end; this way they soon join.
    """
    shortest = machine.memo.shortest
    if not _requires_many(machine, state):
        return state, BOTTOM
    frames, reach = shortest.waiting, machine.longest_token + 1
    rest = shortest.stack[find_key(shortest.sets, state)]
    while rest != BOTTOM and reach > 0:
        frame, rest = _top_of(machine, rest)
        top, required, _ = unpack_frame(machine, frame)
        per_call = max(machine.automaton.distance_per_call[top], 1)
        spacing = max(_BYTES_BETWEEN_PAUSES // per_call, 1)
        # A stack that is already at a pause heads for the next.
        calls = required % spacing if frames.size > 0 else (required - 1) % spacing + 1
        calls = min(calls, reach // per_call + 1)
        if calls < required:
            if calls > 0:
                push(frames, make_frame(machine, top, calls, calls))
            rest = _stacked(machine, make_frame(machine, top, required - calls, required - calls), rest)
            break
        push(frames, frame)
        reach -= frame_distance(machine, frame)
    return _pile_up(machine, frames, BOTTOM), rest


@inner
def rejoin_stack(machine: Machine, stretch: int, rest: int) -> int:
    """Undo `split_stack`, once the stretch has moved on."""
    shortest = machine.memo.shortest
    if rest == BOTTOM or machine.stacks.distance[stretch] >= LONE_BYTE_COST:
        return stretch
    known = _find_shortest(machine, stretch)
    frames, stack = shortest.waiting, shortest.stack[known]
    while stack != BOTTOM:
        frame, stack = _top_of(machine, stack)
        push(frames, frame)
    if frames.size > 0:
        frame, beneath = _top_of(machine, rest)
        top, required, _ = unpack_frame(machine, frame)
        above, calls, _ = unpack_frame(machine, frames[frames.size - 1])
        if above == top and calls > 0 and required > 0:
            frames[frames.size - 1] = make_frame(machine, top, required + calls, required + calls)
            rest = beneath
    return _pile_up(machine, frames, rest)
