"""Finds the faults in a GGUF model that llama.cpp reports without a cause, or dies of."""

import math
from collections import Counter
from pathlib import Path

import gguf
import numpy as np

from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.folders import gguf_parts
from grammarc_runtime.sources.gguf_header import Header, TensorPlace, read_header
from grammarc_runtime.sources.gguf_tokens import gguf_token_table

_BLOCK_SIZES = {int(kind): size for kind, size in gguf.GGML_QUANT_SIZES.items()}


def checked_gguf(path: Path) -> Path:
    """Return the file that llama.cpp must be given: the first part, whichever part `path` is."""
    if path.suffix in (".safetensors", ".json"):
        raise SourceError(f"{path} is not a GGUF file; to convert a safetensors model, give its folder")
    given = read_header(path)
    parts = _parts(path) if given.get("split.count", int, 0) > 1 else [path]
    headers = [given if part == path else read_header(part) for part in parts]
    _check_tokens(headers[0])
    _check_experts(headers[0])
    if not any(header.tensors for header in headers):
        raise SourceError(f"{path} holds a vocabulary but no weights; give a complete model")
    for part, header in zip(parts, headers, strict=True):
        _check_length(part, header)
    return parts[0]


def _parts(path: Path) -> list[Path]:
    parts = [path.with_name(name) for name in gguf_parts(path.name)]
    if len(parts) == 1:
        raise SourceError(f"{path} is one part of a split model; keep its name as NAME-00001-of-0000N.gguf")
    for part in parts:
        if not part.is_file():
            raise SourceError(f"{part} is missing; it is one of the {len(parts)} parts of this model")
    return parts


def _check_tokens(header: Header) -> None:
    texts = gguf_token_table(header).texts
    if len(set(texts)) == len(texts):
        return
    # llama.cpp aborts the process on these.
    for text, count in Counter(texts).items():
        if text and count > 1:
            raise SourceError(f"{header.label} lists the token {text[:40]!r} twice; convert the model again")


def _check_experts(header: Header) -> None:
    """llama.cpp aborts the process on loading a file whose two counts of experts disagree."""
    prefix = header.get("general.architecture", str, "")
    experts = header.get(f"{prefix}.expert_count", int, 0)
    # One number, or one for each layer.
    counts = np.asarray(header.metadata.get(f"{prefix}.expert_used_count", 0))
    used = counts.max(initial=0) if counts.dtype.kind in "iu" else 0
    # llama.cpp itself resets the stray counts of Hunyuan's dense models.
    if (used > experts or (experts and not used)) and not (prefix.startswith("hunyuan") and experts <= 1):
        raise SourceError(
            f"{header.label} is damaged: {prefix}.expert_used_count ({used}) must be between 1 and "
            f"{prefix}.expert_count ({experts}); convert the model again"
        )


def _check_length(path: Path, header: Header) -> None:
    if not header.tensors:
        return
    alignment = header.get("general.alignment", int, gguf.GGUF_DEFAULT_ALIGNMENT) or 1
    start = header.size + -header.size % alignment
    needed = start + max(tensor.offset + _least_bytes(tensor) for tensor in header.tensors)
    if (size := path.stat().st_size) < needed:
        raise SourceError(f"{path} is truncated: it has {size:,} of {needed:,} bytes; download it again")


def _least_bytes(tensor: TensorPlace) -> int:
    # llama.cpp may know types that the gguf package does not yet.
    block_values, block_bytes = _BLOCK_SIZES.get(tensor.type_code, (1, 0))
    return math.prod(tensor.shape) // block_values * block_bytes
