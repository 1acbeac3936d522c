"""The JSON text of a schema: making it from Python objects, parsing it, and finding places in it."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, TypeAlias

from grammarc.source import Source
from grammarc_runtime.errors import ArgumentError, GrammarError, Location, NestingError

Steps: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead from the top of a document to a value."""

_TOO_DEEP = "the schema is nested too deeply; move its inner parts into $defs and refer to them with $ref"
_PUNCTUATION = re.compile(r"[ \t\r\n,:]*")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True)
class _ObjectSource(Source):
    """Text that its author never saw, so lines and columns in it would mean nothing."""

    title: str = "<schema>"

    @property
    def name(self) -> str:
        return self.title


def source_from_object(schema: object, *, name: str = "<schema>") -> Source:
    """The JSON text of a dict, a bool or a Pydantic model class."""
    if isinstance(schema, type):
        schema = _model_schema(schema)
    if not isinstance(schema, Mapping | bool):
        raise ArgumentError(
            f"{name}: a JSON Schema is a dict, a bool or a Pydantic model class, not {type(schema).__name__}"
        )
    try:
        return _ObjectSource(json.dumps(schema, default=_plain), title=name)
    except (TypeError, ValueError) as error:
        raise GrammarError(f"the schema is not JSON: {error}", Location(name)) from None
    except RecursionError:
        raise NestingError(_TOO_DEEP, Location(name)) from None


def load_json(source: Source) -> Any:
    try:
        return json.loads(source.text)
    except json.JSONDecodeError as error:
        raise source.error(f"the schema is not valid JSON: {error.msg}", error.pos) from None
    except ValueError:
        raise GrammarError("a number in the schema has too many digits", Location(source.name)) from None
    except RecursionError:
        raise NestingError(_TOO_DEEP, Location(source.name)) from None


def pointer_to(steps: Steps) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def locate(source: Source, steps: Steps) -> Location:
    """The place of the key or item that the steps end at."""
    if isinstance(source, _ObjectSource):
        return Location(source.name, pointer=pointer_to(steps))
    start = inside = _skip(source.text, 0)
    for step in steps:
        start, inside = _members(source.text, inside)[step]
    return replace(source.locate(start), pointer=pointer_to(steps))


@lru_cache(maxsize=64)
def _members(text: str, offset: int) -> dict[str | int, tuple[int, int]]:
    """For the object or array at `offset`, where each member starts and where its value does."""
    members: dict[str | int, tuple[int, int]] = {}
    is_object = text[offset] == "{"
    start = _skip(text, offset + 1)
    while text[start] not in "]}":
        key, inside = _DECODER.raw_decode(text, start) if is_object else (len(members), start)
        inside = _skip(text, inside)
        members[key] = (start, inside)
        start = _skip(text, _DECODER.raw_decode(text, inside)[1])
    return members


def _skip(text: str, offset: int) -> int:
    found = _PUNCTUATION.match(text, offset)
    return found.end() if found else offset


def _model_schema(model: type) -> object:
    describe = getattr(model, "model_json_schema", None)
    if describe is None:
        raise ArgumentError(
            f"the class {model.__name__} is not a Pydantic 2 model; "
            f"pass pydantic.TypeAdapter({model.__name__}).json_schema() instead"
        )
    try:
        return describe()
    except Exception as error:  # Pydantic's own errors, and whatever the model's hooks raise.
        raise GrammarError(f"the model has no JSON Schema: {error}", Location(model.__name__)) from error


def _plain(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}; use only dicts, lists, strings, numbers and None")
