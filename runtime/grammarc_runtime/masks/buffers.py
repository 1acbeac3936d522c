"""Checking the arrays that callers hand to a matcher."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.tokens.tables import Int32s, mask_words

Logits: TypeAlias = NDArray[np.floating[Any]]


def _writable_array(name: str, value: Any) -> NDArray[Any]:
    """`value` as an array on the same memory; a CPU tensor will do."""
    if not isinstance(value, np.ndarray):
        try:
            value = np.from_dlpack(value)
        except (AttributeError, BufferError, RuntimeError, TypeError, ValueError):
            kind = type(value).__name__
            raise ArgumentError(
                f"{name} must be a NumPy array, or a CPU tensor that can be one, not {kind}"
            ) from None
    if not value.flags.writeable:
        raise ArgumentError(f"{name} must be writable, as it is changed in place")
    return np.asarray(value)


def checked_bitmask(bitmask: Any, rows: int, vocabulary_size: int) -> Int32s:
    array, words = _writable_array("the bitmask", bitmask), mask_words(vocabulary_size)
    if array.dtype != np.int32:
        raise ArgumentError(f"the bitmask must have dtype int32, not {array.dtype}")
    if array.ndim != 2 or array.shape[1] < words:
        raise ArgumentError(
            f"the bitmask must have shape (rows, {words}) for {vocabulary_size:,} tokens, not {array.shape}"
        )
    if array.shape[0] < rows:
        raise ArgumentError(f"row {rows - 1} is out of range for a bitmask of shape {array.shape}")
    return array


def checked_logits(logits: Any, vocabulary_size: int) -> Logits:
    array = _writable_array("logits", logits)
    if array.dtype.kind != "f":
        raise ArgumentError(f"logits must be floating point, not {array.dtype}")
    if array.shape[:-1] not in ((), (1,)) or array.size < vocabulary_size or array.ndim == 0:
        raise ArgumentError(
            f"logits must be one row of at least {vocabulary_size:,} values, but have shape {array.shape}"
        )
    return array if array.ndim == 1 else array[0]


def allowed_flags(mask: Int32s, size: int) -> NDArray[np.bool_]:
    """One row of a bitmask as `size` booleans."""
    return np.unpackbits(mask.astype("<i4", copy=False).view(np.uint8), count=size, bitorder="little").view(
        bool
    )
