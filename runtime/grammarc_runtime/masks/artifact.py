"""The `.grc` file; docs/format.md describes it."""

from __future__ import annotations

import json
import struct
from dataclasses import asdict, dataclass, fields
from typing import Any, get_type_hints

import numpy as np
import xxhash
from numpy.typing import NDArray

from grammarc_runtime.base.errors import ArtifactError
from grammarc_runtime.masks.validation import Invalid, validate_tables, validate_vocabulary
from grammarc_runtime.tokens.tables import DTYPES, Automaton, MaskTable
from grammarc_runtime.tokens.vocabulary import Vocabulary

FORMAT_VERSION = 2
_SINCE_VERSION_2 = ("selections", "selection_members", "selection_arcs")
MAGIC = b"\x89GRC\r\n\x1a\n"
# Magic, format version, length of the description, length of the file, checksum of what follows.
HEADER = struct.Struct("<8sIIQ16s")
ALIGNMENT = 64
_REMEDY = "compile the grammar again"


@dataclass(frozen=True)
class Origin:
    """The grammar that a file was compiled from."""

    name: str | None
    syntax: str
    sha256: str


@dataclass(frozen=True)
class Contents:
    origin: Origin
    vocabulary: Vocabulary
    automaton: Automaton
    table: MaskTable


def _array_types(record: type) -> dict[str, np.dtype[Any]]:
    return {name: DTYPES[hint] for name, hint in get_type_hints(record).items() if hint in DTYPES}


_AUTOMATON_ARRAYS, _TABLE_ARRAYS = _array_types(Automaton), _array_types(MaskTable)
_TOKEN_ARRAYS: dict[str, np.dtype[Any]] = {
    "token_text": np.dtype(np.uint8),
    "token_offsets": np.dtype(np.int32),
}
_ARRAYS = {**_TOKEN_ARRAYS, **_AUTOMATON_ARRAYS, **_TABLE_ARRAYS}


def version_of(contents: Contents) -> int:
    """The oldest that can hold them, so that older runtimes still read what they can."""
    return FORMAT_VERSION if contents.automaton.selections.size else 1


def encode(contents: Contents) -> bytes:
    vocabulary, version = contents.vocabulary, version_of(contents)
    arrays = {
        "token_text": vocabulary.text_array,
        "token_offsets": vocabulary.offsets,
        **{name: getattr(contents.automaton, name) for name in _AUTOMATON_ARRAYS},
        **{name: getattr(contents.table, name) for name in _TABLE_ARRAYS},
    }
    description = {
        "origin": asdict(contents.origin),
        "end_tokens": vocabulary.end_tokens,
        "special_tokens": dict(vocabulary.special_tokens),
        "start": contents.automaton.start,
        "complete": contents.table.complete,
        "lengths": {
            name: array.size for name, array in arrays.items() if version > 1 or name not in _SINCE_VERSION_2
        },
    }
    text = json.dumps(description, separators=(",", ":")).encode()
    body = bytearray(text)
    for name, dtype in _ARRAYS.items():
        body += bytes(-(HEADER.size + len(body)) % ALIGNMENT)
        body += arrays[name].astype(dtype.newbyteorder("<"), copy=False).tobytes()
    return seal(body, len(text), version)


def seal(body: bytes | bytearray, description_length: int, version: int = FORMAT_VERSION) -> bytes:
    """The body behind its header."""
    checksum = xxhash.xxh3_128_digest(body, seed=description_length)
    return HEADER.pack(MAGIC, version, description_length, HEADER.size + len(body), checksum) + body


def decode(data: bytes, name: str) -> Contents:
    """The contents of the file called `name`, checked so thoroughly that kernels can trust them."""
    description_length = _check_header(data, name)
    try:
        return _decode_body(data, description_length)
    except Invalid as problem:
        raise ArtifactError(f"{name}: the file is damaged ({problem}); {_REMEDY}") from None


def _check_header(data: bytes, name: str) -> int:
    if not MAGIC.startswith(data[: len(MAGIC)]):
        if data.startswith(MAGIC[:4]):
            raise ArtifactError(
                f"{name}: the file is damaged, perhaps by a change of line ends "
                f"(mark *.grc as binary); {_REMEDY}"
            )
        raise ArtifactError(f"{name}: not a .grc file (wrong magic number); `grammarc compile` makes one")
    if len(data) < HEADER.size:
        raise ArtifactError(f"{name}: the file is truncated, at {len(data)} bytes; {_REMEDY}")
    _, version, description_length, length, checksum = HEADER.unpack_from(data)
    if version > FORMAT_VERSION:
        raise ArtifactError(
            f"{name}: the file has format version {version}, newer than the version {FORMAT_VERSION} "
            f"that this grammarc reads; upgrade grammarc, or {_REMEDY}"
        )
    if len(data) < length:
        raise ArtifactError(f"{name}: the file is truncated, at {len(data):,} of {length:,} bytes; {_REMEDY}")
    found = xxhash.xxh3_128_digest(memoryview(data)[HEADER.size :], seed=description_length)
    if version < 1 or len(data) != length or found != checksum:
        raise ArtifactError(f"{name}: the file is damaged (its checksum or header is wrong); {_REMEDY}")
    return int(description_length)


def _field(description: Any, key: str, kind: Any) -> Any:
    if not isinstance(description, dict) or not isinstance(description.get(key), kind):
        raise Invalid(f"its description lacks {key}")
    return description.get(key)


def _decode_body(data: bytes, description_length: int) -> Contents:
    offset = HEADER.size + description_length
    try:
        description = json.loads(data[HEADER.size : offset])
    except (ValueError, RecursionError):
        raise Invalid("its description is not JSON") from None
    arrays: dict[str, NDArray[Any]] = {}
    lengths = dict.fromkeys(_SINCE_VERSION_2, 0) | _field(description, "lengths", dict)
    for name, dtype in _ARRAYS.items():
        length = _field(lengths, name, int)
        offset += -offset % ALIGNMENT
        if length < 0 or offset + length * dtype.itemsize > len(data):
            raise Invalid(f"{name} does not fit")
        # A view would keep the whole file alive, with its copy of the tokens. Those are shared instead.
        stored = np.frombuffer(data, dtype.newbyteorder("<"), length, offset)
        arrays[name] = stored.astype(dtype, copy=name not in _TOKEN_ARRAYS)
        offset += length * dtype.itemsize
    source = _field(description, "origin", dict)
    kinds = {"name": str | None, "syntax": str, "sha256": str}
    origin = Origin(**{field.name: _field(source, field.name, kinds[field.name]) for field in fields(Origin)})
    vocabulary = Vocabulary.from_flat_unchecked(
        arrays["token_text"],
        arrays["token_offsets"],
        tuple(_field(description, "end_tokens", list)),
        _field(description, "special_tokens", dict),
    )
    validate_vocabulary(vocabulary)
    automaton = Automaton(
        _field(description, "start", int), **{name: arrays[name] for name in _AUTOMATON_ARRAYS}
    )
    table = MaskTable(_field(description, "complete", bool), **{name: arrays[name] for name in _TABLE_ARRAYS})
    validate_tables(automaton, table, vocabulary)
    return Contents(origin, vocabulary, automaton, table)
