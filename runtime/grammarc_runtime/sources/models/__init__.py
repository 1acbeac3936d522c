"""Turns the name of a model into a GGUF file on this machine."""

import os
from pathlib import Path

from grammarc_runtime.base.errors import ModelError
from grammarc_runtime.base.extras import import_extra
from grammarc_runtime.sources.errors import SourceError, reported_as
from grammarc_runtime.sources.folders import Folder
from grammarc_runtime.sources.names import open_source

__all__ = ["resolve_model"]


def resolve_model(source: str | os.PathLike[str]) -> Path:
    """Find, download or convert the model, and return its GGUF file (the first, if it is split)."""
    if not isinstance(source, str | os.PathLike):
        raise ModelError(
            f"a model is named by a path or a hub id, not by a value of type {type(source).__name__}"
        )
    import_extra("gguf")
    from grammarc_runtime.sources.models.cache import converted_model
    from grammarc_runtime.sources.models.gguf_check import checked_gguf

    with reported_as(ModelError), open_source(source) as place:
        if isinstance(place, Path):
            return checked_gguf(place)
        if place.quantization or (place.gguf_models() and not _has_safetensors(place)):
            parts = [place.path(name) for name in place.chosen_gguf()]
            return checked_gguf(parts[0])
        if not _has_safetensors(place):
            raise SourceError(
                f"{place.label} has neither a GGUF file nor safetensors weights with a config.json; "
                f"weights in other formats, such as pytorch_model.bin, are not read"
            )
        return converted_model(place)


def _has_safetensors(folder: Folder) -> bool:
    return "config.json" in folder.names and any(name.endswith(".safetensors") for name in folder.names)
