"""Reads the start of a GGUF file: its metadata, and where its tensors lie.

The `gguf` package takes half a minute over a large vocabulary, and llama.cpp is an optional dependency.
No length in the file is trusted: memory grows only with bytes that are really there, up to a cap.
"""

import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from grammarc_runtime.sources.errors import SourceError

MAGIC = b"GGUF"
# The largest published vocabularies need 16 MB.
_MAX_HEADER_BYTES = 256 << 20
_MAX_ENTRIES = 1 << 16
_MAX_STRINGS = 1 << 22
_MAX_DIMENSIONS = 4
_CHUNK_BYTES = 1 << 20
# Most of a header's strings are merges, which only matter for encoding. They are read as an empty list.
_MERGES = "tokenizer.ggml.merges"
_STRING, _ARRAY = 8, 9
_NUMBER_FORMATS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_LENGTH = struct.Struct("<Q")


@dataclass(frozen=True, slots=True)
class TensorPlace:
    name: str
    shape: tuple[int, ...]
    type_code: int
    offset: int


@dataclass(frozen=True, slots=True)
class Header:
    """Values in `metadata` are numbers, strings, lists of strings and numpy arrays. `size` counts bytes."""

    label: str
    metadata: dict[str, Any]
    tensors: list[TensorPlace]
    size: int

    def get(self, key: str, kind: type, default: Any = None) -> Any:
        value = self.metadata.get(key, default)
        if value is not default and not isinstance(value, kind):
            raise SourceError(f"{self.label} is damaged: its {key} is not of type {kind.__name__}")
        return value


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        return parse_header(file.read, str(path))


def parse_header(read: Callable[[int], bytes], label: str) -> Header:
    """`read(n)` gives about n further bytes, and none at the end. Little is read beyond the header."""
    return _HeaderReader(read, label).header()


def describe_foreign_file(start: bytes) -> str | None:
    """What a file that was taken for a model really is, if its first bytes tell."""
    if not start:
        return "is empty; download it again"
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not the file itself; run `git lfs pull`"
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        return "is a web page; download the file itself, not the page that shows it"
    if start.startswith((b"lmgg", b"fmgg", b"tjgg")):
        return "is in the old GGML format; use a GGUF file of this model"
    return None


class _HeaderReader:
    def __init__(self, read: Callable[[int], bytes], label: str) -> None:
        self._read = read
        self._label = label
        self._data = bytearray(read(_CHUNK_BYTES))
        self._position = 0

    def header(self) -> Header:
        if not self._data or not MAGIC.startswith(self._data[:4]):
            problem = describe_foreign_file(bytes(self._data[:100])) or "is not a GGUF file"
            raise SourceError(f"{self._label} {problem}")
        self._take(len(MAGIC))
        self._check_version(self._number("I"))
        tensor_count, key_count = self._count("tensors", _MAX_ENTRIES), self._count("keys", _MAX_ENTRIES)
        metadata = {}
        for _ in range(key_count):
            key = self._string()
            if key in metadata:
                raise self._damaged(f"it holds the key {key[:80]!r} twice")
            metadata[key] = self._value(self._number("I"), wanted=key != _MERGES)
        tensors = [self._tensor() for _ in range(tensor_count)]
        return Header(self._label, metadata, tensors, self._position)

    def _check_version(self, version: int) -> None:
        if version in (2 << 24, 3 << 24):
            raise SourceError(f"{self._label} is a big-endian GGUF file; use a little-endian one")
        if version not in (2, 3):
            raise SourceError(f"{self._label} has GGUF version {version}, and only versions 2 and 3 are read")

    def _value(self, type_code: int, wanted: bool) -> Any:
        if type_code == _STRING:
            return self._string()
        if type_code != _ARRAY:
            return self._number(self._format(type_code))
        item_code = self._number("I")
        if item_code == _STRING:
            return self._strings(self._count("strings in one array", _MAX_STRINGS), wanted)
        item = np.dtype("<" + self._format(item_code))
        return np.frombuffer(self._take(self._number("Q") * item.itemsize), item)

    def _tensor(self) -> TensorPlace:
        name = self._string()
        dimensions = self._number("I")
        if dimensions > _MAX_DIMENSIONS:
            raise self._damaged(f"it claims a tensor of {dimensions:,} dimensions")
        shape = tuple(self._number("Q") for _ in range(dimensions))
        return TensorPlace(name, shape, self._number("I"), self._number("Q"))

    def _string(self) -> str:
        return self._strings(1)[0]

    def _strings(self, count: int, wanted: bool = True) -> list[str]:
        # Nearly all the time goes here, so the loop makes no method call while the bytes are at hand.
        strings = []
        data, end, loaded, length_at = self._data, self._position, len(self._data), _LENGTH.unpack_from
        for _ in range(count):
            start = end + 8
            if start > loaded:
                loaded = self._load(start)
            end = start + length_at(data, end)[0]
            if end > loaded:
                loaded = self._load(end)
            if wanted:
                strings.append(data[start:end].decode("utf-8", "surrogateescape"))
        self._position = end
        return strings

    def _format(self, type_code: int) -> str:
        if type_code not in _NUMBER_FORMATS:
            raise self._damaged(f"it holds a value of the unknown type {type_code}")
        return _NUMBER_FORMATS[type_code]

    def _count(self, what: str, most: int) -> int:
        count: int = self._number("Q")
        if count > most:
            raise self._damaged(f"it claims {count:,} {what}")
        return count

    def _number(self, number_format: str) -> Any:
        return struct.unpack("<" + number_format, self._take(struct.calcsize("<" + number_format)))[0]

    def _take(self, size: int) -> bytearray:
        start, self._position = self._position, self._position + size
        self._load(self._position)
        return self._data[start : self._position]

    def _load(self, end: int) -> int:
        if end > _MAX_HEADER_BYTES:
            raise self._damaged(f"it claims at least {end:,} bytes of metadata")
        while len(self._data) < end:
            if not (chunk := self._read(_CHUNK_BYTES)):
                raise SourceError(
                    f"{self._label} is truncated: it ends after {len(self._data):,} bytes, "
                    f"inside its metadata; download it again"
                )
            self._data += chunk
        return len(self._data)

    def _damaged(self, how: str) -> SourceError:
        return SourceError(f"{self._label} is damaged: {how}; download it again")
