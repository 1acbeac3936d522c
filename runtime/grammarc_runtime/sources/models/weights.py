"""Reads safetensors weights one tensor at a time.

The `safetensors` package cannot hand bfloat16, which most models use, to numpy.
"""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.folders import Folder
from grammarc_runtime.sources.gguf_header import describe_foreign_file

_SINGLE_FILE, _INDEX_FILE = "model.safetensors", "model.safetensors.index.json"
_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_MAX_HEADER_BYTES = 100_000_000  # the format's own limit


@dataclass(frozen=True, slots=True)
class StoredTensor:
    path: Path
    offset: int
    number_type: str
    shape: tuple[int, ...]

    def read(self) -> NDArray[np.float32]:
        stored = np.fromfile(
            self.path, _STORED_AS[self.number_type], math.prod(self.shape), offset=self.offset
        )
        if self.number_type != "BF16":
            return stored.astype(np.float32, copy=False).reshape(self.shape)
        # A bfloat16 is the upper half of a float32.
        widened: NDArray[np.uint32] = np.left_shift(stored, 16, dtype=np.uint32)
        return widened.view(np.float32).reshape(self.shape)


def stored_tensors(folder: Folder) -> dict[str, StoredTensor]:
    """Every tensor of the model, by name. For a repository on the hub, this downloads the weights."""
    tensors: dict[str, StoredTensor] = {}
    for name in _weight_files(folder):
        tensors |= _tensors_in(folder.path(name))
    return tensors


def _weight_files(folder: Folder) -> list[str]:
    if _SINGLE_FILE in folder.names:
        return [_SINGLE_FILE]
    shards = folder.json(_INDEX_FILE).get("weight_map")
    if not isinstance(shards, dict) or not shards:
        raise SourceError(
            f"{folder.label} has neither {_SINGLE_FILE} nor a {_INDEX_FILE} that lists its shards"
        )
    for name in shards.values():
        if name not in folder.names:
            raise SourceError(f"{folder.label} lacks {name!r}, which {_INDEX_FILE} lists; download it")
    return sorted(set(shards.values()))


def _tensors_in(path: Path) -> dict[str, StoredTensor]:
    size = path.stat().st_size
    with path.open("rb") as file:
        if problem := describe_foreign_file(start := file.read(100)):
            raise SourceError(f"{path} {problem}")
        header_size = int.from_bytes(start[:8], "little")
        file.seek(8)
        try:
            header = (
                json.loads(file.read(header_size)) if header_size <= min(size, _MAX_HEADER_BYTES) else None
            )
        except (ValueError, RecursionError):
            header = None
    if not isinstance(header, dict):
        raise SourceError(f"{path} is damaged, or is not a safetensors file; download it again")
    header.pop("__metadata__", None)
    return {name: _tensor(path, name, entry, 8 + header_size, size) for name, entry in header.items()}


def _tensor(path: Path, name: str, entry: Any, data_start: int, file_size: int) -> StoredTensor:
    match entry:
        case {"dtype": str(kind)} if kind not in _STORED_AS:
            raise SourceError(
                f"{path} stores {name!r} as {kind!r}, and only F32, F16 and BF16 weights are converted; "
                f"use the unquantized model, or a GGUF file of it"
            )
        case {"dtype": str(kind), "shape": list(shape), "data_offsets": [int(start), int(end)]} if (
            all(isinstance(length, int) and length >= 0 for length in (*shape, start))
            and end - start == math.prod(shape) * np.dtype(_STORED_AS[kind]).itemsize
        ):
            if data_start + end > file_size:
                raise SourceError(f"{path} is truncated: it ends inside {name!r}; download it again")
            return StoredTensor(path, data_start + start, kind, tuple(shape))
    raise SourceError(f"{path} is damaged: its entry for {name!r} does not add up; download it again")
