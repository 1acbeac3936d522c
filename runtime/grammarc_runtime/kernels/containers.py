"""Vectors, a heap, linked lists and two interning tables, for kernels.

Both tables number their keys in order of arrival, so values about a key go in plain vectors beside them.
Their hash slots are derived: a table that is given only its keys builds them on first use.
"""

from __future__ import annotations

from grammarc_runtime.kernels.jit import inner
from grammarc_runtime.kernels.records import Int32Vector, Int64Vector, Vector, reallocate, view

ABSENT = -1
_SPARE_KEYS = 16
# Most lists in a step are shorter than this, and for them a vectorized loop is the slower.
_SHORT_LIST = 16
_MULTIPLIER = 0x2545F4914F6CDD1D
_STRIDE = 0x3C6EF372FE94F82B


class Keys:
    """Distinct integers."""

    keys: Int64Vector
    slots: Int32Vector


class Lists:
    """Distinct lists of integers; list i is `values[starts[i]:starts[i + 1]]`."""

    values: Int64Vector
    starts: Int64Vector
    hashes: Int64Vector
    slots: Int32Vector


class Links:
    """A list of integers for each key from 0 on, newest first. `first[key]` and `next[at]` may be ABSENT."""

    first: Int32Vector
    next: Int32Vector
    value: Int32Vector


@inner
def pair(high: int, low: int) -> int:
    return high << 32 | low


@inner
def high_of(both: int) -> int:
    return both >> 32


@inner
def low_of(both: int) -> int:
    return both & 0xFFFFFFFF


@inner
def push(vector: Vector, value: int) -> None:
    size = vector.size
    if size >= vector.capacity:
        reallocate(vector, 2 * size + 16)
    vector.size = size + 1
    vector[size] = value


@inner
def append_copies(vector: Vector, count: int, value: int) -> None:
    start = vector.size
    if start + count > vector.capacity:
        reallocate(vector, 2 * start + count + 16)
    vector.size = start + count
    for index in range(start, start + count):
        vector[index] = value


@inner
def extend(vector: Int64Vector, source: Int64Vector, start: int, end: int) -> None:
    """Add `source[start:end]`, which must be another vector's."""
    if end - start <= _SHORT_LIST:
        for index in range(start, end):
            push(vector, source[index])
    else:
        _extend_in_bulk(vector, source, start, end)


@inner
def _extend_in_bulk(vector: Int64Vector, source: Int64Vector, start: int, end: int) -> None:
    size = vector.size
    if size + end - start > vector.capacity:
        reallocate(vector, 2 * size + end - start + 16)
    vector.size = size + end - start
    added, given = view(vector, size, end - start), view(source, start, end - start)
    for index in range(end - start):
        added[index] = given[index]


@inner
def refill(vector: Vector, size: int, value: int) -> None:
    vector.size = 0
    append_copies(vector, size, value)


@inner
def reserve(vector: Vector, room: int) -> None:
    """Make room for more elements and touch it, so that adding them neither moves memory nor faults it in."""
    append_copies(vector, room, 0)
    vector.size -= room


@inner
def sort_unique(vector: Int64Vector) -> None:
    """Shell sort, which suits short and nearly sorted input, then drop repeats."""
    size = vector.size
    ordered = 1
    while ordered < size and vector[ordered - 1] < vector[ordered]:
        ordered += 1
    if ordered >= size:
        return
    gap = 1
    while gap < size // 9:
        gap = 3 * gap + 1
    while gap > 0:
        for index in range(gap, size):
            value = vector[index]
            while index >= gap and vector[index - gap] > value:
                vector[index] = vector[index - gap]
                index -= gap
            vector[index] = value
        gap //= 3
    kept = 1
    for index in range(1, size):
        if vector[index] != vector[kept - 1]:
            vector[kept] = vector[index]
            kept += 1
    vector.size = kept


@inner
def heap_push(heap: Int64Vector, value: int) -> None:
    index = heap.size
    push(heap, value)
    while index > 0 and heap[(index - 1) >> 1] > value:
        heap[index] = heap[(index - 1) >> 1]
        index = (index - 1) >> 1
    heap[index] = value


@inner
def heap_pop(heap: Int64Vector) -> int:
    smallest, last = heap[0], heap.size - 1
    value, index, child = heap[last], 0, 1
    while child < last:
        if child + 1 < last and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= value:
            break
        heap[index] = heap[child]
        index, child = child, 2 * child + 1
    heap[index] = value
    heap.size = last
    return smallest


@inner
def _home_slot(slots: Int32Vector, key: int) -> int:
    return ((key ^ key >> 29) * _MULTIPLIER >> 33) & (slots.size - 1)


@inner
def _rebuild_slots(slots: Int32Vector, keys: Int64Vector, room: int) -> None:
    size = 16
    while size < 3 * (keys.size + room):
        size *= 2
    refill(slots, size, ABSENT)
    for index in range(keys.size):
        slot = _home_slot(slots, keys[index])
        while slots[slot] != ABSENT:
            slot = (slot + 1) & (size - 1)
        slots[slot] = index


@inner
def _slot_of(table: Keys, key: int) -> int:
    slots = table.slots
    if 2 * table.keys.size >= slots.size:
        _rebuild_slots(slots, table.keys, _SPARE_KEYS)
    slot = _home_slot(slots, key)
    while slots[slot] != ABSENT and table.keys[slots[slot]] != key:
        slot = (slot + 1) & (slots.size - 1)
    return slot


@inner
def find_key(table: Keys, key: int) -> int:
    return table.slots[_slot_of(table, key)]


@inner
def add_key(table: Keys, key: int) -> int:
    """The number of the key, which is added if it is new."""
    slot = _slot_of(table, key)
    if table.slots[slot] == ABSENT:
        push(table.keys, key)
        table.slots[slot] = table.keys.size - 1
    return table.slots[slot]


@inner
def reserve_keys(table: Keys, room: int) -> None:
    reserve(table.keys, room)
    _rebuild_slots(table.slots, table.keys, room)


@inner
def clear_keys(table: Keys) -> None:
    """Scratch tables are often cleared with just one key, and then keep their slots."""
    if table.keys.size == 1 and table.slots.size > 0:
        table.slots[_home_slot(table.slots, table.keys[0])] = ABSENT
    elif table.keys.size > 0:
        table.slots.size = 0
    table.keys.size = 0


@inner
def clear_links(links: Links, keys: int) -> None:
    refill(links.first, keys, ABSENT)
    links.next.size = links.value.size = 0


@inner
def link(links: Links, key: int, value: int) -> None:
    push(links.next, links.first[key])
    push(links.value, value)
    links.first[key] = links.value.size - 1


@inner
def _hash(values: Int64Vector, start: int, end: int) -> int:
    mixed = end - start
    if end - start <= _SHORT_LIST:
        for index in range(start, end):
            mixed = (mixed ^ mixed >> 31 ^ values[index]) * _MULTIPLIER
        return mixed
    # A sum, so that no term has to wait for the one before it.
    for index in range(start, end):
        value = values[index]
        term = ((value ^ value >> 31) + (index - start + 1) * _STRIDE) * _MULTIPLIER
        mixed += term ^ term >> 29
    return mixed


@inner
def _holds(lists: Lists, index: int, values: Int64Vector) -> bool:
    start = lists.starts[index]
    if lists.starts[index + 1] - start != values.size:
        return False
    offset = 0
    while offset < values.size and lists.values[start + offset] == values[offset]:
        offset += 1
    return offset == values.size


@inner
def _index_lists(lists: Lists, room: int) -> None:
    if lists.starts.size == 0:
        push(lists.starts, 0)
    for index in range(lists.hashes.size, lists.starts.size - 1):
        push(lists.hashes, _hash(lists.values, lists.starts[index], lists.starts[index + 1]))
    _rebuild_slots(lists.slots, lists.hashes, room)


@inner
def reserve_lists(lists: Lists, room: int) -> None:
    reserve(lists.values, 3 * room)
    reserve(lists.starts, room)
    reserve(lists.hashes, room)
    _index_lists(lists, room)


@inner
def intern_list(lists: Lists, values: Int64Vector) -> int:
    """The number of the list that equals `values`, which is added if there is none."""
    slots, hashes = lists.slots, lists.hashes
    if 2 * hashes.size >= slots.size:
        _index_lists(lists, _SPARE_KEYS)
    mixed = _hash(values, 0, values.size)
    slot = _home_slot(slots, mixed)
    while slots[slot] != ABSENT:
        if hashes[slots[slot]] == mixed and _holds(lists, slots[slot], values):
            return slots[slot]
        slot = (slot + 1) & (slots.size - 1)
    extend(lists.values, values, 0, values.size)
    push(lists.starts, lists.values.size)
    push(hashes, mixed)
    slots[slot] = hashes.size - 1
    return hashes.size - 1


@inner
def append_list(vector: Int64Vector, lists: Lists, index: int) -> None:
    extend(vector, lists.values, lists.starts[index], lists.starts[index + 1])


@inner
def clear_lists(lists: Lists) -> None:
    lists.values.size = lists.starts.size = lists.hashes.size = lists.slots.size = 0


@inner
def list_bytes(lists: Lists) -> int:
    return 8 * (lists.values.size + 2 * lists.starts.size) + 4 * lists.slots.size
