"""Reading symbols: the steps of a parser on the shared graph of stack sets.

Steps work on `stacks.items`, and only the state at the end of a token is interned. Each callee gets one
stack set beneath it at each position, and each frame one item in a state, so ambiguity stays polynomial.
"""

from __future__ import annotations

from grammarc_runtime.kernels.containers import (
    append_list,
    heap_pop,
    heap_push,
    high_of,
    intern_list,
    low_of,
    pair,
    push,
    sort_unique,
)
from grammarc_runtime.kernels.frames import (
    after_call,
    frame_distance,
    has_symbol,
    is_counted,
    is_selecting,
    make_frame,
    unpack_frame,
)
from grammarc_runtime.kernels.jit import inner
from grammarc_runtime.kernels.machine import BOTTOM, DEAD, Machine
from grammarc_runtime.kernels.records import Int64Vector
from grammarc_runtime.kernels.selecting import (
    AFTER,
    BEFORE,
    MEMBERS,
    calls_from,
    frame_of_turn,
    may_end,
    turns_of,
)
from grammarc_runtime.tokens.tables import BOTTOM_STATE, NOT_COUNTED, TAIL_CALL, UNBOUNDED, UNREACHABLE

_ITEM_WORK = 4
_SYMBOL_EFFORT = 16
_LOOKUP_EFFORT = 24


@inner
def intern_stacks(machine: Machine, items: Int64Vector) -> int:
    stacks = machine.stacks
    stacks.overhead += _LOOKUP_EFFORT
    number = intern_list(stacks.sets, items)
    if number == stacks.distance.size:
        distance = UNREACHABLE
        for index in range(items.size):
            frame, beneath = high_of(items[index]), low_of(items[index])
            if frame == BOTTOM_STATE:
                distance = 0
            else:
                distance = min(distance, frame_distance(machine, frame) + stacks.distance[beneath])
        push(stacks.distance, distance)
        push(stacks.visited, 0)
    return number


@inner
def is_complete(machine: Machine, state: int) -> bool:
    # Only the bottom frame is at no distance: a state is closed under returns, and callees read something.
    return machine.stacks.distance[state] == 0


@inner
def effort(machine: Machine) -> int:
    """A clock that follows time more closely than `machine.work` does, where steps are many."""
    return machine.work + machine.stacks.overhead


@inner
def _can_widen(machine: Machine, frame: int) -> bool:
    """Whether the frame may be allowed more calls, and still have masks.

    A complete table has only the counts that a rule's own bounds lead to. Those do for any wider frame if
    the bounds are so far apart that no token can reach both.
    """
    state, required, allowed = unpack_frame(machine, frame)
    far_apart = allowed - required >= machine.longest_token + machine.automaton.calls_margin[state]
    return far_apart or allowed == UNBOUNDED or not machine.table.complete


@inner
def _comes_after(machine: Machine, item: int, other: int) -> bool:
    """The order of counted items by the stack set beneath, then state, then counts, the widest first."""
    if low_of(item) != low_of(other):
        return low_of(item) > low_of(other)
    state, required, allowed = unpack_frame(machine, high_of(item))
    other_state, other_required, other_allowed = unpack_frame(machine, high_of(other))
    if state != other_state:
        return state > other_state
    return required > other_required or (required == other_required and allowed < other_allowed)


@inner
def _sort_by_counts(machine: Machine, items: Int64Vector, first: int) -> None:
    """Shell sort, from `first` on."""
    gap = items.size - first
    while gap > 1:
        gap = (gap + 1) // 3
        for index in range(first + gap, items.size):
            item = items[index]
            while index >= first + gap and _comes_after(machine, items[index - gap], item):
                items[index] = items[index - gap]
                index -= gap
            items[index] = item


@inner
def _join_counts(machine: Machine, items: Int64Vector, first: int) -> None:
    """Join the items from `first` on, which are counted, where only their counts differ and those touch.

    A frame's counts are a range: how many more calls it may make. So 3 to 9 and 4 to 10 are 3 to 10, and
    `(word " "?){300,500}` keeps one item where it would have one for each number of words.
    """
    machine.work += 2 * _ITEM_WORK * (items.size - first)
    _sort_by_counts(machine, items, first)
    last = first
    for index in range(first + 1, items.size):
        item, beneath = items[index], low_of(items[last])
        state, required, allowed = unpack_frame(machine, high_of(items[last]))
        next_state, next_required, next_allowed = unpack_frame(machine, high_of(item))
        alike = low_of(item) == beneath and next_state == state and not is_selecting(allowed)
        if alike and next_allowed <= allowed:
            continue
        if alike and next_required <= allowed + 1 and _can_widen(machine, high_of(items[last])):
            items[last] = pair(make_frame(machine, state, required, next_allowed), beneath)
        else:
            last += 1
            items[last] = item
    items.size = last + 1
    sort_unique(items)


@inner
def _normalize(machine: Machine, items: Int64Vector) -> None:
    """Sort, drop repeats and join counts, so that equal sets of stacks are mostly equal lists."""
    machine.work += _ITEM_WORK * items.size
    sort_unique(items)
    first_counted = items.size
    while first_counted > 0 and is_counted(machine, high_of(items[first_counted - 1])):
        first_counted -= 1
    if items.size - first_counted < 2:
        return
    for index in range(first_counted, items.size):
        _, required, allowed = unpack_frame(machine, high_of(items[index]))
        if not is_selecting(allowed) and (required == 0 or _can_widen(machine, high_of(items[index]))):
            _join_counts(machine, items, first_counted)
            return


@inner
def _merge_equal_frames(machine: Machine) -> None:
    stacks, items = machine.stacks, machine.stacks.items
    kept = start = 0
    while start < items.size:
        item, end = items[start], start + 1
        while end < items.size and high_of(items[end]) == high_of(item):
            end += 1
        if end > start + 1:
            stacks.gathered.size = 0
            for index in range(start, end):
                append_list(stacks.gathered, stacks.sets, low_of(items[index]))
            _normalize(machine, stacks.gathered)
            item = pair(high_of(item), intern_stacks(machine, stacks.gathered))
        items[kept] = item
        kept, start = kept + 1, end
    items.size = kept


@inner
def _settle(machine: Machine) -> None:
    """Close `stacks.moved` under returns, and leave in `stacks.items` those that can read on."""
    automaton, stacks = machine.automaton, machine.stacks
    stacks.items.size = 0
    stacks.closures += 1
    index = 0
    while index < stacks.moved.size:
        item = stacks.moved[index]
        index += 1
        state, required, allowed = unpack_frame(machine, high_of(item))
        ends, reads_on = required == 0 and automaton.final[state] != 0, True
        if is_selecting(allowed):
            first, end = turns_of(machine, allowed)
            ends, reads_on = may_end(machine, state, first), end > first + MEMBERS
            # Whatever order its members came in, one progress has one frame.
            turn = first + (AFTER if automaton.final[state] else BEFORE)
            item = pair(frame_of_turn(machine, state, first, turn), low_of(item))
        elif ends:
            has_edges = automaton.edge_starts[state] < automaton.edge_starts[state + 1]
            reads_on = allowed != 0 and (
                has_edges or automaton.call_starts[state] < automaton.call_starts[state + 1]
            )
        if ends and stacks.visited[low_of(item)] != stacks.closures:
            stacks.visited[low_of(item)] = stacks.closures
            append_list(stacks.moved, stacks.sets, low_of(item))
        if reads_on:
            push(stacks.items, item)
    machine.work += _ITEM_WORK * stacks.moved.size
    if stacks.items.size > 1:
        _normalize(machine, stacks.items)
        _merge_equal_frames(machine)


@inner
def _queue_call(machine: Machine, callee: int, back: int, beneath: int) -> None:
    heap_push(machine.stacks.call_queue, pair(callee, machine.stacks.callers.size))
    push(machine.stacks.callers, pair(back, beneath))


@inner
def _can_begin(machine: Machine, callee: int, symbol: int) -> bool:
    return has_symbol(machine, machine.automaton.first[machine.automaton.callee_state[callee]], symbol)


@inner
def _expand_selection(machine: Machine, state: int, allowed: int, beneath: int, symbol: int) -> None:
    first, end = turns_of(machine, allowed)
    for turn in calls_from(machine, state, first, end):
        callee = machine.selecting.callee[turn]
        if _can_begin(machine, callee, symbol):
            _queue_call(machine, callee, frame_of_turn(machine, state, first, turn), beneath)


@inner
def _expand(machine: Machine, frame: int, beneath: int, symbol: int) -> None:
    """Take the frame's edges on `symbol`, and queue its calls that can begin with it."""
    automaton, stacks = machine.automaton, machine.stacks
    state, required, allowed = unpack_frame(machine, frame)
    if not has_symbol(machine, automaton.first[state], symbol):
        return
    if is_selecting(allowed):
        _expand_selection(machine, state, allowed, beneath, symbol)
        return
    for edge in range(automaton.edge_starts[state], automaton.edge_starts[state + 1]):
        if automaton.edge_low[edge] > symbol:
            break
        if automaton.edge_high[edge] >= symbol:
            push(stacks.moved, pair(automaton.edge_target[edge], beneath))
    for call in range(automaton.call_starts[state], automaton.call_starts[state + 1]):
        callee, back = automaton.call_callee[call], automaton.call_return[call]
        if not _can_begin(machine, callee, symbol):
            continue
        if allowed != NOT_COUNTED and back != TAIL_CALL:
            if allowed <= automaton.calls_needed[back]:
                continue
            back = make_frame(machine, back, after_call(required), after_call(allowed))
        _queue_call(machine, callee, back, beneath)


@inner
def _take_callers(machine: Machine) -> int:
    """Pop every queued call of the first callee, and return the stack set that lies beneath it."""
    stacks, queue = machine.stacks, machine.stacks.call_queue
    callee = high_of(queue[0])
    stacks.gathered.size = 0
    while queue.size > 0 and high_of(queue[0]) == callee:
        caller = stacks.callers[low_of(heap_pop(queue))]
        if high_of(caller) != TAIL_CALL:
            push(stacks.gathered, caller)
        elif stacks.gathered.size == 0 and (queue.size == 0 or high_of(queue[0]) != callee):
            return low_of(caller)
        else:
            append_list(stacks.gathered, stacks.sets, low_of(caller))
    _normalize(machine, stacks.gathered)
    return intern_stacks(machine, stacks.gathered)


@inner
def read_symbol(machine: Machine, symbol: int) -> None:
    automaton, stacks = machine.automaton, machine.stacks
    stacks.moved.size = stacks.callers.size = stacks.call_queue.size = 0
    for index in range(stacks.items.size):
        _expand(machine, high_of(stacks.items[index]), low_of(stacks.items[index]), symbol)
    # Callees call only later ones, so each has all its callers by the time that it comes first.
    while stacks.call_queue.size > 0:
        callee = high_of(stacks.call_queue[0])
        beneath = _take_callers(machine)
        required, allowed = automaton.callee_minimum[callee], automaton.callee_maximum[callee]
        _expand(
            machine, make_frame(machine, automaton.callee_state[callee], required, allowed), beneath, symbol
        )
    stacks.overhead += _SYMBOL_EFFORT + _ITEM_WORK * (stacks.items.size + stacks.callers.size)
    _settle(machine)


@inner
def load_state(machine: Machine, state: int) -> None:
    machine.stacks.items.size = 0
    append_list(machine.stacks.items, machine.stacks.sets, state)


@inner
def step(machine: Machine, state: int, symbol: int) -> int:
    load_state(machine, state)
    read_symbol(machine, symbol)
    return DEAD if machine.stacks.items.size == 0 else intern_stacks(machine, machine.stacks.items)


@inner
def state_of_frame(machine: Machine, frame: int) -> int:
    """The parser state with just this frame on its stack. It is complete where the frame's rule may end."""
    machine.stacks.moved.size = 0
    push(machine.stacks.moved, pair(frame, BOTTOM))
    _settle(machine)
    return intern_stacks(machine, machine.stacks.items)


@inner
def unite(machine: Machine, first: int, second: int) -> int:
    if first == DEAD or second == DEAD:
        return max(first, second)
    load_state(machine, first)
    append_list(machine.stacks.items, machine.stacks.sets, second)
    _normalize(machine, machine.stacks.items)
    _merge_equal_frames(machine)
    return intern_stacks(machine, machine.stacks.items)
