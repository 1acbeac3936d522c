"""Keeps a LongRoPE model, such as Phi-3.5, on one set of position factors.

Such a model has one set for short contexts and one for long, and llama.cpp chooses by the size of the KV
cache. Ours grows with the searches, so it is held to the side of that threshold where `n_ctx` lies.
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.folders import gguf_parts
from grammarc_runtime.sources.gguf_header import read_header

# llama.cpp rounds the size of a cache up to a multiple of this.
_PADDING = 256


def allowed_cells(llm: Any, context_length: int) -> range:
    """The sizes of cache that give the logits which llama.cpp gives with `n_ctx = context_length`."""
    prefix = llm.metadata.get("general.architecture")
    trained = llm.metadata.get(f"{prefix}.context_length", 0)
    threshold = int(llm.metadata.get(f"{prefix}.rope.scaling.original_context_length", trained))
    if not _has_long_factors(Path(llm.model_path), if_unknown=threshold != int(trained)):
        return range(1, sys.maxsize)
    longest_short = threshold - threshold % _PADDING
    return (
        range(1, longest_short + 1)
        if context_length <= longest_short
        else range(longest_short + 1, sys.maxsize)
    )


def _has_long_factors(path: Path, *, if_unknown: bool) -> bool:
    try:
        headers = [read_header(path.with_name(name)) for name in gguf_parts(path.name)]
    except (OSError, SourceError):  # The file has gone or changed since it was loaded.
        return if_unknown
    return any("rope_factors_long" in tensor.name for header in headers for tensor in header.tensors)
