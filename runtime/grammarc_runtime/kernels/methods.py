"""Native front doors for `Matcher.advance` and `Matcher.fill_bitmask`.

Two Python frames and two Numba dispatches cost more than the rest of a step. So these two kernels speak
CPython's own calling convention. Each handles only the usual call, with positional arguments that are
right and nothing left to compute, and passes every other call unchanged to the plain Python method, which
defines the behaviour and raises the errors.

Objects are held as addresses. Every reference here is borrowed, except where a function says otherwise.
"""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import types

from grammarc_runtime.kernels import masking, matching
from grammarc_runtime.kernels.containers import low_of
from grammarc_runtime.kernels.jit import inner, native_function
from grammarc_runtime.kernels.machine import DEAD, machine_at
from grammarc_runtime.kernels.records import int32_matrix, record_reader

Method = TypeVar("Method", bound=Callable[..., Any])

_WORD = types.int64
_FASTCALL = _WORD(_WORD, types.CPointer(_WORD), _WORD, _WORD)
_FASTCALL_WITH_KEYWORDS = 0x82
# NumPy's C_CONTIGUOUS, ALIGNED and WRITEABLE.
_USABLE = 0x501
_OBJECT_HEAD = object.__basicsize__

# A method's `constants` are the plain method, then these.
_CONSTANTS = (True, False, None, np.ndarray, np.dtype(np.int32), "_address", "_left", "_states", "_tokens")
_PLAIN, _TRUE, _FALSE, _NONE, _ARRAY_TYPE, _INT32, _ADDRESS, _LEFT, _STATES, _TOKENS = range(10)


def _c_api(name: str, result: Any, arguments: int) -> Any:
    return types.ExternalFunction(name, result(*[_WORD] * arguments))


_as_number = _c_api("PyLong_AsLongLong", _WORD, 1)
_call = types.ExternalFunction("PyObject_Vectorcall", _FASTCALL)
_clear_error = _c_api("PyErr_Clear", types.void, 0)
_get_attribute = _c_api("PyObject_GetAttr", _WORD, 2)
_hold = _c_api("Py_IncRef", types.void, 1)
_let_go = _c_api("Py_DecRef", types.void, 1)
_list_append = _c_api("PyList_Append", types.int32, 2)
_list_item = _c_api("PyList_GetItem", _WORD, 2)
_list_size = _c_api("PyList_Size", _WORD, 1)
_new_number = _c_api("PyLong_FromLongLong", _WORD, 1)
_tuple_item = _c_api("PyTuple_GetItem", _WORD, 2)
_type_of = _c_api("PyObject_Type", _WORD, 1)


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


_array_at, _shape_at = record_reader(_ArrayFields), record_reader(_Shape)


@inner
def _number(value: int) -> int:
    """A whole number that is not negative, or -1 for anything else."""
    number: int = _as_number(value) if value else -1
    if number < 0:
        _clear_error()
    return max(number, -1)


@inner
def _slot(matcher: int, constants: int, name: int) -> int:
    """What the matcher holds under that name, or 0."""
    value: int = _get_attribute(matcher, _tuple_item(constants, name))
    if not value:
        _clear_error()
    _let_go(value)
    return value


@inner
def _last_number(numbers: int) -> int:
    return _number(_list_item(numbers, _list_size(numbers) - 1) if numbers else 0)


@inner
def _append(numbers: int, value: int) -> bool:
    number = _new_number(value)
    appended: bool = number != 0 and _list_append(numbers, number) == 0
    _let_go(number)
    return appended


@inner
def _new_reference(constants: int, name: int) -> int:
    value: int = _tuple_item(constants, name)
    _hold(value)
    return value


@inner
def _is_bitmask(value: int, constants: int) -> bool:
    kind = _type_of(value)
    _let_go(kind)
    if kind != _tuple_item(constants, _ARRAY_TYPE):
        return False
    array: _ArrayFields = _array_at(value + _OBJECT_HEAD)
    is_int32: bool = array.dtype == _tuple_item(constants, _INT32)
    return is_int32 and low_of(array.ndim) == 2 and array.flags & _USABLE == _USABLE


def advance(constants: int, arguments: Any, count: int, keywords: int) -> int:
    # The caller's values are read first, because converting one can run any Python code.
    if count == 2 and not keywords:
        token = _number(arguments[1])
        states, tokens = _slot(arguments[0], constants, _STATES), _slot(arguments[0], constants, _TOKENS)
        address, state = _number(_slot(arguments[0], constants, _ADDRESS)), _last_number(states)
        if address > 0 and state > 0 and tokens != 0:
            target = matching.move(machine_at(address), state, token)
            if target == DEAD:
                return _new_reference(constants, _FALSE)
            if target > DEAD:
                appended = _append(states, target) and _append(tokens, token)
                return _new_reference(constants, _TRUE) if appended else 0
    return _call_plain(constants, arguments, count, keywords)


def fill_bitmask(constants: int, arguments: Any, count: int, keywords: int) -> int:
    if 2 <= count <= 3 and not keywords:
        row = _number(arguments[2]) if count == 3 else 0
        address = _number(_slot(arguments[0], constants, _ADDRESS))
        left = _number(_slot(arguments[0], constants, _LEFT))
        state = _last_number(_slot(arguments[0], constants, _STATES))
        if address > 0 and state > 0 and left >= 0 and _is_bitmask(arguments[1], constants):
            array = _array_at(arguments[1] + _OBJECT_HEAD)
            shape = _shape_at(array.shape)
            bitmask = int32_matrix(array.data, shape.rows, shape.columns)
            if masking.fill_row(machine_at(address), state, left, bitmask, row) == masking.FILLED:
                return _new_reference(constants, _NONE)
    return _call_plain(constants, arguments, count, keywords)


@inner
def _call_plain(constants: int, arguments: Any, count: int, keywords: int) -> int:
    """Returns a new reference, or 0 with an exception set."""
    result: int = _call(_tuple_item(constants, _PLAIN), arguments, count, keywords)
    return result


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _python_api(name: str, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(ctypes.py_object, *arguments)((name, ctypes.pythonapi))


def fronted_by(front: Callable[..., int]) -> Callable[[Method], Method]:
    """Decorate a method of `Matcher`, so that `front` takes its calls first."""

    def decorate(plain: Method) -> Method:
        compiled = native_function(front, _FASTCALL)
        parameters = [
            parameter.replace(annotation=parameter.empty)
            for parameter in inspect.signature(plain).parameters.values()
        ]
        doc = f"{plain.__name__}{inspect.Signature(parameters)}\n--\n\n{plain.__doc__}"
        definition = _MethodDefinition(
            plain.__name__.encode(), compiled.address, _FASTCALL_WITH_KEYWORDS, doc.encode()
        )
        # CPython reads the definition for as long as the function lives, even while freeing it.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object((definition, compiled)))
        new_function = _python_api("PyCFunction_NewEx", ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
        function = new_function(ctypes.addressof(definition), (plain, *_CONSTANTS), None)
        return cast(Method, _python_api("PyInstanceMethod_New", ctypes.py_object)(function))

    return decorate
