"""Checking the arrays that callers hand to a matcher, and reading and writing logits of any dtype."""

from __future__ import annotations

from functools import cache
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.tokens.tables import Bytes, Int32s, mask_words

Logits: TypeAlias = NDArray[Any]
"""One row or a batch of rows, of floats or `BFLOAT16`."""

BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
"""Stands for the dtype that NumPy lacks. Its bits are the upper half of a float32's."""

_TORCH_DTYPES: dict[str, np.dtype[Any]] = {
    "torch.bfloat16": BFLOAT16,
    **{f"torch.{name}": np.dtype(name) for name in ("float16", "float32", "float64", "int32")},
}


def _writable_array(name: str, value: Any) -> NDArray[Any]:
    """`value` as an array on the same memory; a CPU tensor will do."""
    array = np.asarray(value) if isinstance(value, np.ndarray) else _tensor_as_array(name, value)
    if not array.flags.writeable:
        raise ArgumentError(f"{name} must be writable, but its memory is read-only; pass a copy")
    return array


def _tensor_as_array(name: str, tensor: Any) -> NDArray[Any]:
    if not hasattr(tensor, "__dlpack__"):
        raise ArgumentError(f"{name} must be a NumPy array or a CPU tensor, not {type(tensor).__name__}")
    if not getattr(tensor, "is_cpu", True):
        raise ArgumentError(
            f"{name} must be on the CPU, not on {tensor.device}; "
            "fill a bitmask on the CPU, and copy that to the device to apply it there"
        )
    if getattr(tensor, "requires_grad", False):
        raise ArgumentError(
            f"{name} cannot be changed in place, because the tensor requires grad; "
            "run the model under torch.no_grad(), or pass tensor.detach()"
        )
    try:
        dtype = _TORCH_DTYPES.get(str(getattr(tensor, "dtype", None)))
        return np.from_dlpack(tensor) if dtype is None else _torch_memory(tensor, dtype)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        kind = f"{type(tensor).__name__} of {getattr(tensor, 'dtype', 'unknown dtype')}"
        raise ArgumentError(
            f"{name} must be a tensor that NumPy can share, not this {kind}: {error}"
        ) from None


def _torch_memory(tensor: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """DLPack would take half as long as the masking, and `numpy()` forbids ever resizing the tensor."""
    address = tensor.data_ptr()
    if address == tensor.storage_offset() * dtype.itemsize and tensor.numel():
        raise ValueError("it has no storage")
    layout = {
        "version": 3,
        "data": (address, False),
        "shape": tensor.shape,
        "strides": None if tensor.is_contiguous() else tuple(dtype.itemsize * n for n in tensor.stride()),
        "typestr": f"V{dtype.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=layout, owner=tensor)).view(dtype)


def checked_bitmask(bitmask: Any, rows: int, vocabulary_size: int) -> Int32s:
    array, words = _writable_array("the bitmask", bitmask), mask_words(vocabulary_size)
    if array.dtype != np.int32:
        found = "bfloat16" if array.dtype == BFLOAT16 else array.dtype
        raise ArgumentError(f"the bitmask must have dtype int32, not {found}")
    if array.ndim != 2 or array.shape[1] < words:
        raise ArgumentError(
            f"the bitmask must have shape (rows, {words}) for {vocabulary_size:,} tokens, not {array.shape}"
        )
    if array.shape[0] < rows:
        raise ArgumentError(f"row {rows - 1} is out of range for a bitmask of shape {array.shape}")
    return array


def checked_logits(logits: Any, vocabulary_size: int) -> Logits:
    array = _writable_array("logits", logits)
    if array.dtype.kind != "f" and array.dtype != BFLOAT16:
        raise ArgumentError(
            f"logits must have a floating point dtype of NumPy's, or torch's bfloat16, not {array.dtype}"
        )
    if array.ndim not in (1, 2):
        advice = "; for a model's last position, pass logits[:, -1]" if array.ndim == 3 else ""
        raise ArgumentError(f"logits must be a row or a batch of rows, but have shape {array.shape}{advice}")
    if array.shape[-1] < vocabulary_size:
        raise ArgumentError(
            f"logits must have a column for each of the {vocabulary_size:,} tokens, but have shape "
            f"{array.shape}; is the grammar compiled for this model's vocabulary?"
        )
    if array.strides[-1] == 0 and array.shape[-1] > 1 and array.size:
        raise ArgumentError("the columns of logits all share one place in memory; pass a copy")
    return array


@cache
def minus_infinity(dtype: np.dtype[Any]) -> Bytes:
    """Its bytes, in logits of that dtype."""
    value = np.array([0xFF80], np.uint16) if dtype == BFLOAT16 else np.array([-np.inf], dtype)
    return value.view(np.uint8)


def best_logits(logits: Logits, mask: Int32s) -> NDArray[Any]:
    """In each row, the largest logit of the tokens in `mask`."""
    chosen = logits.compress(allowed_flags(mask, logits.shape[-1]), axis=-1)
    if chosen.dtype == BFLOAT16:
        chosen = (chosen.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.asarray(chosen.max(axis=-1, initial=-np.inf))


def allowed_flags(mask: Int32s, size: int) -> NDArray[np.bool_]:
    """One row of a bitmask as `size` booleans."""
    return np.unpackbits(mask.astype("<i4", copy=False).view(np.uint8), count=size, bitorder="little").view(
        bool
    )
