"""A pickle names each class and function by its module, so the modules that have moved leave stand-ins."""

import importlib
import sys
from types import ModuleType
from typing import Any


def moved(old_module: str, new_module: str, *names: str, **renamed: str) -> None:
    """Let pickle find `names` in `old_module`. `renamed` gives the new name for an old one.

    Nothing is imported until one of them is asked for. Other names are refused, because some libraries ask
    every loaded module for a name.
    """
    new_names = {name: name for name in names} | renamed

    def find(name: str) -> Any:
        if name not in new_names:
            raise AttributeError(f"module {old_module!r} is internal, and has moved to {new_module!r}")
        return getattr(importlib.import_module(new_module), new_names[name])

    sys.modules[old_module] = stand_in = ModuleType(old_module)
    vars(stand_in)["__getattr__"] = find


moved("grammarc_runtime.compiled", "grammarc_runtime.masks.compiled", "CompiledGrammar", "load", "_unpickle")
moved(
    "grammarc_runtime.errors",
    "grammarc_runtime.base.errors",
    *("ArgumentError", "ArtifactError", "BudgetError", "GrammarcError", "GrammarError", "GrammarLimitError"),
    *("GrammarWarning", "LimitError", "Location", "ModelError", "NestingError", "TokenRangeError"),
    "VocabularyError",
)
moved("grammarc_runtime.limits", "grammarc_runtime.base.limits", "Limits")
moved("grammarc_runtime.matcher", "grammarc_runtime.masks.matcher", "Matcher", "fill_bitmasks", "_replayed")
moved("grammarc_runtime.processors", "grammarc_runtime.integrations")
moved("grammarc_runtime.processors.for_llama", "grammarc_runtime", "LlamaLogitsProcessor")
moved("grammarc_runtime.processors.for_transformers", "grammarc_runtime", "TransformersLogitsProcessor")
moved("grammarc_runtime.search.entry", "grammarc_runtime", "generate", "stream")
moved("grammarc_runtime.vocabulary", "grammarc_runtime", "Vocabulary")
