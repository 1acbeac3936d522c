"""Writes arguments as a model would."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from grammarc.syntax.json_schema.notations import Arguments, Elements, Notation
from grammarc_runtime.templates.messages import to_json


def written_arguments(arguments: Mapping[str, Any], shape: Arguments) -> str:
    if isinstance(shape, Elements):
        return "".join(_element(key, value, shape) for key, value in arguments.items())
    if not shape.as_keywords:
        return _value(arguments, shape.notation)
    keys = (key if shape.notation.is_bare_key(key) else to_json(key) for key in arguments)
    members = (f"{key}={to_json(value)}" for key, value in zip(keys, arguments.values(), strict=True))
    return f"({', '.join(members)})"


def _element(key: str, value: Any, shape: Elements) -> str:
    if isinstance(value, str):
        return shape.opening + key + shape.before_value + value + shape.closing
    return shape.opening + key + (shape.before_other or shape.before_value) + to_json(value) + shape.closing


def _value(value: Any, notation: Notation) -> str:
    if notation.fence and isinstance(value, str):
        return notation.fence + value + notation.fence
    if notation.fence and isinstance(value, list):
        return f"[{','.join(_value(item, notation) for item in value)}]"
    if notation.fence and isinstance(value, Mapping):
        members = (
            f"{key if notation.is_bare_key(key) else _value(key, notation)}:{_value(item, notation)}"
            for key, item in value.items()
        )
        return f"{{{','.join(members)}}}"
    return to_json(value)
