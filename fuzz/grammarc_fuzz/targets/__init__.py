"""Fuzzing targets for grammarc's own readers: `python -m grammarc_fuzz.targets NAME`.

Each takes any bytes. It may refuse them with a `GrammarcError`; any other exception is a finding.
"""

from __future__ import annotations

import importlib

from grammarc_fuzz.targets.target import Target

MODULE_BY_TARGET = {
    "gbnf": "grammar_text",
    "lark": "grammar_text",
    "lark_indent": "grammar_text",
    "llguidance": "grammar_text",
    "regex": "grammar_text",
    "schema": "schema",
    "structural_tag": "structural_tag",
    "pattern": "pydantic_pattern",
    "gguf": "gguf_file",
    "tekken": "tekken_file",
    "grc": "grc_file",
    "tools": "tool_replies",
}


def load_target(name: str) -> Target:
    """Imported only now, so that a fuzzer can instrument what it imports."""
    target: Target = getattr(importlib.import_module(f"{__name__}.{MODULE_BY_TARGET[name]}"), name.upper())
    return target
