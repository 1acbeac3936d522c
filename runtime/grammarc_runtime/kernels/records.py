"""Records and growable vectors that kernels reach through one address.

Each array passed to a kernel costs over 0.1 µs, and a parser needs dozens. So they all hang off one C
struct, laid out from annotated classes, and this module teaches Numba to follow its fields. A field is an
`int`, another annotated class, or a vector. Every access reloads the vector's address, so a vector may
grow at any time; only a `view` goes stale. Indices never wrap around, and are checked against the
vector's size when NUMBA_BOUNDSCHECK=1.
"""

from __future__ import annotations

import ctypes
import operator
import weakref
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, get_type_hints

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.core.typing import templates
from numba.extending import (
    intrinsic,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)
from numpy.typing import NDArray

from grammarc_runtime.tokens.tables import DTYPES

_INT64 = ir.IntType(64)
_ZERO = ctypes.c_int64(0)
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


class Vector(ctypes.Structure):
    """`size` integers at `address`. A capacity of 0 means that the memory is borrowed."""

    _fields_ = (("address", ctypes.c_int64), ("size", ctypes.c_int64), ("capacity", ctypes.c_int64))
    dtype: np.dtype[Any]
    address: int
    size: int
    capacity: int

    if TYPE_CHECKING:  # Only kernels index a vector.

        def __getitem__(self, index: int) -> int: ...
        def __setitem__(self, index: int, value: int) -> None: ...

    def borrow(self, array: NDArray[Any]) -> None:
        """Point at `array`, which the caller keeps alive. Growing the vector copies it first."""
        assert array.dtype == self.dtype and array.flags.c_contiguous and not self.capacity
        self.address, self.size = array.ctypes.data, array.size

    def start_at_zero(self) -> None:
        """Hold the one value 0, as a list of starts does before anything is added."""
        self.address, self.size = ctypes.addressof(_ZERO), 1

    def copy(self, start: int = 0, count: int | None = None) -> NDArray[Any]:
        size, count = self.dtype.itemsize, self.size - start if count is None else count
        return np.frombuffer(ctypes.string_at(self.address + start * size, count * size), self.dtype)


class ByteVector(Vector):
    dtype = np.dtype(np.uint8)


class Int32Vector(Vector):
    dtype = np.dtype(np.int32)


class Int64Vector(Vector):
    dtype = np.dtype(np.int64)


@cache
def struct_of(annotation: Any) -> Any:
    """The ctypes type that holds a value so annotated."""
    if annotation is int:
        return ctypes.c_int64
    if annotation in DTYPES:
        return next(vector for vector in Vector.__subclasses__() if vector.dtype == DTYPES[annotation])
    if issubclass(annotation, Vector):
        return annotation
    fields = [(name, struct_of(hint)) for name, hint in _fields(annotation).items()]
    return type(annotation.__name__, (ctypes.Structure,), {"_fields_": fields})


@cache
def _fields(record: type) -> dict[str, Any]:
    if issubclass(record, Vector):
        return dict.fromkeys((name for name, *_ in Vector._fields_), int)
    return get_type_hints(record)


@cache
def _vector_offsets(struct: Any) -> tuple[int, ...]:
    def offsets() -> Iterator[int]:
        for name, member in getattr(struct, "_fields_", ()):
            yield from (getattr(struct, name).offset + offset for offset in _vector_offsets(member))

    return (0,) if issubclass(struct, Vector) else tuple(offsets())


def release(struct: Any) -> None:
    """Free the memory that the vectors within `struct` have grown into."""
    words = (ctypes.c_int64 * (ctypes.sizeof(struct) // 8)).from_buffer(struct)
    values = words[:]
    for offset in _vector_offsets(struct.__class__):
        address, _, capacity = values[offset // 8 : offset // 8 + 3]
        if capacity:
            _free(address)
    ctypes.memset(words, 0, ctypes.sizeof(struct))


class Owned:
    """A new record, all zeros, whose vectors are freed along with this object."""

    def __init__(self, record: type) -> None:
        self.struct = struct_of(record)()
        self.address = ctypes.addressof(self.struct)
        # Not at exit: a daemon thread may still be using it then.
        weakref.finalize(self, release, self.struct).atexit = False


class _Pointer(types.Type):  # type: ignore[misc]
    """Numba's type for the address of a record or a vector."""

    def __init__(self, record: type) -> None:
        self.record = record
        super().__init__(f"{record.__name__}Pointer")


register_model(_Pointer)(models.OpaqueModel)


def _field_type(pointer: _Pointer, name: str) -> Any:
    hint = _fields(pointer.record)[name]
    if hint is int:
        return types.int64
    return _Pointer(struct_of(hint) if issubclass(struct_of(hint), Vector) else hint)


def _field_address(builder: Any, pointer: _Pointer, value: Any, name: str) -> Any:
    return builder.gep(value, [_INT64(getattr(struct_of(pointer.record), name).offset)])


def _integer_field(builder: Any, pointer: _Pointer, value: Any, name: str) -> Any:
    return builder.bitcast(_field_address(builder, pointer, value, name), _INT64.as_pointer())


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = _Pointer

    def generic_resolve(self, pointer: _Pointer, name: str) -> Any:
        return _field_type(pointer, name) if name in _fields(pointer.record) else None


@lower_getattr_generic(_Pointer)  # type: ignore[untyped-decorator]
def _get_field(context: Any, builder: Any, pointer: _Pointer, value: Any, name: str) -> Any:
    if _field_type(pointer, name) is types.int64:
        return builder.load(_integer_field(builder, pointer, value, name))
    return _field_address(builder, pointer, value, name)


@lower_setattr_generic(_Pointer)  # type: ignore[untyped-decorator]
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    number = context.cast(builder, values[1], signature.args[1], types.int64)
    builder.store(number, _integer_field(builder, signature.args[0], values[0], name))


def _element_type(vector: Any) -> Any:
    return from_dtype(vector.record.dtype)


def _element(context: Any, builder: Any, vector: _Pointer, value: Any, index: Any, slack: Any = None) -> Any:
    """The address of element `index`, which may lie `slack` past the last one."""
    if context.enable_boundscheck:
        size = builder.load(_integer_field(builder, vector, value, "size"))
        size = size if slack is None else builder.add(size, slack)
        cgutils.do_boundscheck(context, builder, index, size)
    address = builder.load(_integer_field(builder, vector, value, "address"))
    first = builder.inttoptr(address, context.get_data_type(_element_type(vector)).as_pointer())
    return builder.gep(first, [index])


@type_callable(operator.getitem)  # type: ignore[untyped-decorator]
def _type_get_item(context: Any) -> Any:
    return lambda vector, index: types.int64 if isinstance(vector, _Pointer) else None


@type_callable(operator.setitem)  # type: ignore[untyped-decorator]
def _type_set_item(context: Any) -> Any:
    return lambda vector, index, number: types.none if isinstance(vector, _Pointer) else None


@lower_builtin(operator.getitem, _Pointer, types.Integer)  # type: ignore[untyped-decorator]
def _get_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = signature.args[0]
    index = context.cast(builder, values[1], signature.args[1], types.int64)
    number = builder.load(_element(context, builder, vector, values[0], index))
    return context.cast(builder, number, _element_type(vector), types.int64)


@lower_builtin(operator.setitem, _Pointer, types.Integer, types.Integer)  # type: ignore[untyped-decorator]
def _set_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    vector = signature.args[0]
    index = context.cast(builder, values[1], signature.args[1], types.int64)
    number = context.cast(builder, values[2], signature.args[2], _element_type(vector))
    builder.store(number, _element(context, builder, vector, values[0], index))
    return context.get_dummy_value()


def record_reader(record: type) -> Any:
    """A kernel function from an address to the `record` there."""

    def at(typing_context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], cgutils.voidptr_t)

        return _Pointer(record)(types.int64), generate

    return intrinsic(at)


def _view(typing_context: Any, vector: Any, start: Any, count: Any) -> Any:
    array_type = types.Array(_element_type(vector), 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer, offset, length = values
        first = _element(context, builder, vector, pointer, offset, builder.sub(_INT64(1), length))
        return _array(context, builder, array_type, first, [length])

    return array_type(vector, types.int64, types.int64), generate


def _int32_matrix(typing_context: Any, address: Any, rows: Any, columns: Any) -> Any:
    array_type = types.Array(types.int32, 2, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.inttoptr(values[0], ir.IntType(32).as_pointer())
        return _array(context, builder, array_type, first, values[1:])

    return array_type(types.int64, types.int64, types.int64), generate


def _array(context: Any, builder: Any, array_type: Any, first: Any, shape: Any) -> Any:
    """A contiguous array of one or two dimensions, which does not own its memory."""
    array, item_size = (
        context.make_array(array_type)(context, builder),
        _INT64(array_type.dtype.bitwidth // 8),
    )
    strides = [*(builder.mul(length, item_size) for length in shape[1:]), item_size]
    context.populate_array(
        array, data=first, shape=list(shape), strides=strides, itemsize=item_size, meminfo=None
    )
    return array._getvalue()


def _reallocate(typing_context: Any, vector: Any, capacity: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, size, held = (
            _integer_field(builder, vector, values[0], name) for name, *_ in Vector._fields_
        )
        item_size = _INT64(vector.record.dtype.itemsize)
        old = builder.inttoptr(builder.load(address), cgutils.voidptr_t)
        borrowed = builder.icmp_signed("==", builder.load(held), _INT64(0))
        function_type = ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t, _INT64])
        realloc = cgutils.get_or_insert_function(builder.module, function_type, "PyMem_RawRealloc")
        owned = builder.select(borrowed, cgutils.voidptr_t(None), old)
        new = builder.call(realloc, [owned, builder.mul(values[1], item_size)])
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, new)):
            context.call_conv.return_user_exc(builder, MemoryError, ())
        with builder.if_then(borrowed):
            cgutils.raw_memcpy(builder, new, old, builder.load(size), item_size)
        builder.store(builder.ptrtoint(new, _INT64), address)
        builder.store(values[1], held)
        return context.get_dummy_value()

    return types.none(vector, types.int64), generate


def _call_with_record(typing_context: Any, address: Any, record: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = builder.inttoptr(values[0], ir.FunctionType(_INT64, [_INT64, _INT64]).as_pointer())
        return builder.call(function, [builder.ptrtoint(values[1], _INT64), values[2]])

    return types.int64(types.int64, record, types.int64), generate


call_with_record = intrinsic(_call_with_record)
"""`call_with_record(address, record, number)`: call the C function there, with the record's address."""
int32_matrix = intrinsic(_int32_matrix)
"""`int32_matrix(address, rows, columns)`: the contiguous array that lies there."""
view = intrinsic(_view)
"""`view(vector, start, count)`: those elements as an array, which loops can be vectorized over."""
reallocate = intrinsic(_reallocate)
"""`reallocate(vector, capacity)`: own room for that many elements, at least the vector's size."""
