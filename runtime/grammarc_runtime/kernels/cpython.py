"""What kernels need to work on Python's own objects, and to stand in for methods.

Objects are held as addresses. Every reference is borrowed, except where a function says otherwise.
"""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

from grammarc_runtime.kernels import jit
from grammarc_runtime.kernels.records import record_reader

_WORD = types.int64
_FASTCALL = _WORD(_WORD, types.CPointer(_WORD), _WORD, _WORD)
_FASTCALL_WITH_KEYWORDS = 0x82

OBJECT_HEAD = object.__basicsize__
"""An object's own fields begin this far into it, just after its type."""


def _c_api(name: str, result: Any, arguments: int) -> Any:
    return types.ExternalFunction(name, result(*[_WORD] * arguments))


as_index = _c_api("PyLong_AsLongLong", _WORD, 1)
as_size = _c_api("PyLong_AsSsize_t", _WORD, 1)
call = types.ExternalFunction("PyObject_Vectorcall", _FASTCALL)
clear_error = _c_api("PyErr_Clear", types.void, 0)
hold = _c_api("Py_IncRef", types.void, 1)
let_go = _c_api("Py_DecRef", types.void, 1)
list_append = _c_api("PyList_Append", types.int32, 2)
list_item = _c_api("PyList_GetItem", _WORD, 2)
list_size = _c_api("PyList_Size", _WORD, 1)
new_method = _c_api("PyMethod_New", _WORD, 2)
new_number = _c_api("PyLong_FromLongLong", _WORD, 1)


class Word:
    value: int


word_at = record_reader(Word)


def _keep_forever(value: object) -> None:
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


def export(name: str, value: object) -> None:
    """Let the linker find `value` by name: its address differs in each process that loads a kernel."""
    _keep_forever(value)
    binding.add_symbol(f"grammarc.{name}", id(value))


def exported(name: str) -> Any:
    """A kernel function that returns the object of that name. Export it before the kernel is loaded."""

    def address(typing_context: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            module, symbol = builder.module, f"grammarc.{name}"
            found = module.globals.get(symbol) or ir.GlobalVariable(module, ir.IntType(8), symbol)
            return builder.ptrtoint(found, ir.IntType(64))

        return _WORD(), generate

    return intrinsic(address)


def constant(name: str, value: object) -> Any:
    export(name, value)
    return exported(name)


def has_slots_in_order(owner: type, names: list[str]) -> bool:
    """Whether the objects of `owner` hold these slots one after another, right after their head."""
    probe: Any = object.__new__(owner)
    for name in names:
        setattr(probe, name, name)
    words = (ctypes.c_int64 * ((owner.__basicsize__ - OBJECT_HEAD) // 8)).from_address(
        id(probe) + OBJECT_HEAD
    )
    return list(words) == [id(name) for name in names]


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def native_method(owner: type, front: Callable[..., int], like: Callable[..., Any]) -> Any:
    """A method of `owner` with the name, signature and docstring of `like`, which CPython calls directly.

    `front(self, arguments, count, keyword names)` returns a new reference, or 0 with an exception set.
    CPython has checked that `self` is an `owner`.
    """
    compiled = jit.callback(front, _FASTCALL)
    parameters = [each.replace(annotation=each.empty) for each in inspect.signature(like).parameters.values()]
    doc = f"{like.__name__}(${str(inspect.Signature(parameters))[1:]}\n--\n\n{like.__doc__}"
    definition = _MethodDefinition(
        like.__name__.encode(), compiled.address, _FASTCALL_WITH_KEYWORDS, doc.encode()
    )
    # CPython reads the definition for as long as the method lives, even while freeing it.
    _keep_forever((definition, compiled))
    describe = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)
    return describe(("PyDescr_NewMethod", ctypes.pythonapi))(owner, ctypes.addressof(definition))
