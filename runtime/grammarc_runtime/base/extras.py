"""Importing what only the llama extra installs."""

import importlib
from typing import Any

from grammarc_runtime.base.errors import ModelError


def import_extra(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except (ImportError, OSError, RuntimeError) as error:
        raise ModelError(
            f"running a model needs grammarc's llama extra, and {name} cannot be imported ({error}); "
            'in your clone of grammarc, run: pip install ".[llama]"'
        ) from None
