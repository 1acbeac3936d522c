"""Native front doors for `Matcher.advance` and `Matcher.fill_bitmask`.

Two Python frames and two Numba dispatches cost more than the rest of a step. So these two kernels speak
CPython's own calling convention. Each handles only the usual call, with positional arguments that are
right and nothing left to compute, and passes every other call unchanged to the plain Python method, which
defines the behaviour and raises the errors.
"""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np

from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.kernels import cpython, masking, matching
from grammarc_runtime.kernels.containers import low_of
from grammarc_runtime.kernels.cpython import OBJECT_HEAD
from grammarc_runtime.kernels.jit import inner
from grammarc_runtime.kernels.machine import DEAD, Machine, machine_at
from grammarc_runtime.kernels.records import int32_matrix, record_reader, release, struct_of

# NumPy's C_CONTIGUOUS, ALIGNED and WRITEABLE.
_USABLE = 0x501

_true, _false = cpython.constant("True", True), cpython.constant("False", False)
_none, _int = cpython.constant("None", None), cpython.constant("int", int)
_ndarray, _int32 = cpython.constant("ndarray", np.ndarray), cpython.constant("int32", np.dtype(np.int32))
_plain_advance, _plain_fill_bitmask = cpython.exported("advance"), cpython.exported("fill_bitmask")


class _MatcherSlots:
    """CPython lays slots out by name. One that was never set is 0."""

    _address: int
    _compiled: int
    _engine: int
    _max_tokens: int
    _states: int
    _tokens: int


class _ArrayFields:
    """NumPy's `PyArrayObject_fields` after the object's head. `ndim` and `flags` fill their low halves."""

    data: int
    ndim: int
    shape: int
    strides: int
    base: int
    dtype: int
    flags: int


class _Shape:
    rows: int
    columns: int


_matcher_at, _array_at, _shape_at = map(record_reader, (_MatcherSlots, _ArrayFields, _Shape))


@inner
def _type_of(value: int) -> int:
    kind: int = cpython.word_at(value + OBJECT_HEAD - 8).value
    return kind


@inner
def _number(value: int) -> int:
    """A whole number that is not negative, or -1 for anything else."""
    number: int = -1
    if value:
        number = cpython.as_size(value) if _type_of(value) == _int() else cpython.as_index(value)
    if number < 0:
        cpython.clear_error()
    return max(number, -1)


@inner
def _last_number(numbers: int) -> int:
    return _number(cpython.list_item(numbers, cpython.list_size(numbers) - 1) if numbers else 0)


@inner
def _tokens_left(slots: _MatcherSlots) -> int:
    """`Matcher._left`, or less than 0 if the plain method has to work it out."""
    if slots._max_tokens == _none():
        return masking.NO_BUDGET
    taken: int = cpython.list_size(slots._tokens) if slots._tokens else -1
    return _number(slots._max_tokens) - taken if taken >= 0 else -1


@inner
def _append(numbers: int, value: int) -> bool:
    number = cpython.new_number(value)
    appended: bool = number != 0 and cpython.list_append(numbers, number) == 0
    cpython.let_go(number)
    return appended


@inner
def _new_reference(value: int) -> int:
    cpython.hold(value)
    return value


@inner
def _is_bitmask(value: int) -> bool:
    if _type_of(value) != _ndarray():
        return False
    array: _ArrayFields = _array_at(value + OBJECT_HEAD)
    is_int32: bool = array.dtype == _int32()
    return is_int32 and low_of(array.ndim) == 2 and array.flags & _USABLE == _USABLE


def advance(matcher: int, arguments: Any, count: int, keywords: int) -> int:
    # The caller's values are read first, because converting one can run any Python code.
    if count == 1 and not keywords:
        token, slots = _number(arguments[0]), _matcher_at(matcher + OBJECT_HEAD)
        address, state = _number(slots._address), _last_number(slots._states)
        if address > 0 and state > 0 and slots._tokens != 0:
            machine = machine_at(address)
            target = matching.move(machine, state, token)
            if target == DEAD:
                return _new_reference(_false())
            if target > DEAD and matching.surely_fits(machine, state, target, _tokens_left(slots)):
                appended = _append(slots._states, target) and _append(slots._tokens, token)
                return _new_reference(_true()) if appended else 0
    return _call_method(_plain_advance(), matcher, arguments, count, keywords)


def fill_bitmask(matcher: int, arguments: Any, count: int, keywords: int) -> int:
    if 1 <= count <= 2 and not keywords:
        row, slots = _number(arguments[1]) if count == 2 else 0, _matcher_at(matcher + OBJECT_HEAD)
        address, left, state = _number(slots._address), _tokens_left(slots), _last_number(slots._states)
        if address > 0 and state > 0 and left >= 0 and _is_bitmask(arguments[0]):
            array = _array_at(arguments[0] + OBJECT_HEAD)
            shape = _shape_at(array.shape)
            bitmask = int32_matrix(array.data, shape.rows, shape.columns)
            if masking.fill_row(machine_at(address), state, left, bitmask, row) == masking.FILLED:
                return _new_reference(_none())
    return _call_method(_plain_fill_bitmask(), matcher, arguments, count, keywords)


@inner
def _call_method(function: int, matcher: int, arguments: Any, count: int, keywords: int) -> int:
    """Returns a new reference, or 0 with an exception set."""
    method = cpython.new_method(function, matcher)
    result: int = cpython.call(method, arguments, count, keywords) if method else 0
    cpython.let_go(method)
    return result


def install(owner: type) -> bool:
    """Give `Matcher` its native methods, unless this Python lays objects out otherwise or they misbehave."""
    if not cpython.has_slots_in_order(owner, list(_MatcherSlots.__annotations__)):
        return False
    native = {}
    for front in (advance, fill_bitmask):
        plain = getattr(owner, front.__name__)
        cpython.export(front.__name__, plain)
        native[front.__name__] = cpython.native_method(owner, front, like=plain)
    if not _pass_self_test(object.__new__(owner), **native):
        return False
    for name, method in native.items():
        setattr(owner, name, method)
    return True


def _pass_self_test(matcher: Any, advance: Any, fill_bitmask: Any) -> bool:
    """Run both on a machine that only remembers that state 1 may end with token 2, which leads to state 5."""
    machine = struct_of(Machine)()
    lent = [
        (machine.token_offsets, np.zeros(4, np.int32)),
        (machine.end_tokens, np.array([2], np.int32)),
        (machine.stacks.distance, np.zeros(6, np.int64)),
        (machine.memo.recipe_of, np.zeros(2, np.int32)),
        (machine.memo.recipes, np.zeros(2, np.int64)),
        (machine.memo.moves.keys, np.array([1 << 32 | 2], np.int64)),
        (machine.memo.move_target, np.array([5], np.int32)),
    ]
    for vector, array in lent:
        vector.borrow(array)
    matcher._address, matcher._max_tokens = ctypes.addressof(machine), 9
    matcher._states, matcher._tokens = [1], []
    bitmask = np.full((2, 2), -1, np.int32)
    try:
        outcome = [fill_bitmask(matcher, bitmask, 1), advance(matcher, 2), matcher._states, matcher._tokens]
        fill_bitmask(matcher, bitmask, -1)
    except ArgumentError:  # From the plain method, to which the bad row was passed on.
        return outcome == [None, True, [1, 5], [2]] and bitmask.tolist() == [[-1, -1], [1 << 2, 0]]
    finally:
        release(machine)
    return False
