"""Tools as others spell them: in Gemini's schemas, and as the objects of Python programs."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from grammarc.syntax.json_schema import deep_json
from grammarc_runtime.base.errors import ArgumentError

_COUNTS = re.compile("(min|max)(Items|Length|Properties)")


def as_entry(given: Any) -> Any:
    """A function or a class becomes a tool whose parameters are its own. An SDK's object becomes its JSON."""
    if hasattr(given, "model_dump") and not isinstance(given, type):
        return given.model_dump(mode="json", by_alias=True, exclude_none=True)
    if isinstance(given, Mapping) or not callable(given):
        return given
    if not (name := getattr(given, "__name__", "")).isidentifier():
        raise ArgumentError(f"the tool {given!r:.60} has no name; define it with def, or give its __name__")
    own = vars(given).get("__doc__") if isinstance(given, type) else given.__doc__
    description = {"description": inspect.cleandoc(own)} if own else {}
    return {"name": name, **description, "parameters": given if isinstance(given, type) else _model_of(given)}


def _model_of(function: Any) -> Any:
    """A model with a field for each parameter, so that a call's arguments can be passed as keywords."""
    name = function.__name__
    try:
        import pydantic
    except ImportError:
        raise ArgumentError(
            f"the tool {name} is a function, which needs Pydantic 2; run: pip install -U pydantic"
        ) from None
    try:
        parameters = inspect.signature(function, eval_str=True).parameters.values()
        fields: dict[str, Any] = {}
        for number, each in enumerate(parameters):
            if each.kind in (each.POSITIONAL_ONLY, each.VAR_POSITIONAL) and each.default is each.empty:
                raise TypeError(f"its parameter {each.name} cannot be given by name")
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
                # An alias lets a parameter have a name that a field cannot, such as `_id` or `model_config`.
                own = Any if each.annotation is each.empty else each.annotation
                kind: Any = Annotated[own, pydantic.Field(alias=each.name)]
                fields[f"field_{number}"] = (kind, ... if each.default is each.empty else each.default)
        is_open = any(each.kind is each.VAR_KEYWORD for each in parameters)
        config = pydantic.ConfigDict(extra="allow" if is_open else "forbid")
        return pydantic.create_model(name, __config__=config, **fields)
    except (NameError, TypeError, ValueError) as error:
        raise ArgumentError(
            f"the function {name} cannot be a tool: {str(error).partition('. ')[0]}"
        ) from None


def is_gemini_schema(schema: dict[str, Any]) -> bool:
    return isinstance(kind := schema.get("type"), str) and kind.isupper()


def restate_gemini_schema(schema: dict[str, Any]) -> None:
    """Make JSON Schema, in place, of Gemini's subset of OpenAPI."""
    pending: list[Any] = [schema]
    for node in pending:
        if not isinstance(node, dict):
            continue
        restated = {_keyword(key): value for key, value in node.items()}
        node.clear()
        node.update(restated)
        if isinstance(node.get("type"), str):
            node["type"] = node["type"].lower()
        # Protocol buffers write large integers, and the values of any enum, as strings.
        with suppress(ValueError, TypeError):
            node.update(
                {key: int(node[key]) for key in node if _COUNTS.fullmatch(key) and isinstance(node[key], str)}
            )
            if node.get("type") in ("integer", "number") and "enum" in node:
                node["enum"] = [
                    deep_json.loads(each) if isinstance(each, str) else each for each in node["enum"]
                ]
        if isinstance(node.get("$ref"), str):
            node["$ref"] = node["$ref"].replace("#/defs/", "#/$defs/", 1)
        if node.pop("nullable", None) is True:
            for keyword, null in (("type", "null"), ("enum", None), ("anyOf", {"type": "null"})):
                if keyword in node:
                    node[keyword] = [
                        *(node[keyword] if isinstance(node[keyword], list) else [node[keyword]]),
                        null,
                    ]
        pending += [node.get("items"), node.get("additionalProperties")]
        for parts in map(node.get, ("properties", "$defs", "anyOf")):
            pending += parts.values() if isinstance(parts, dict) else parts if isinstance(parts, list) else ()


def _keyword(key: str) -> str:
    return (
        f"${key}"
        if key in ("ref", "defs")
        else re.sub("(?<=[a-z])_([a-z])", lambda found: found[1].upper(), key)
    )
