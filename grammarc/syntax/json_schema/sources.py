"""The JSON text of a schema: making it from Python objects, parsing it, and finding places in it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeAlias

from grammarc.grammar.nesting import check_brackets, nesting_error
from grammarc.grammar.source import Source
from grammarc.syntax.json_schema import deep_json
from grammarc.syntax.python_types import is_type
from grammarc_runtime.base.errors import ArgumentError, GrammarError, GrammarWarning, Location
from grammarc_runtime.base.limits import Limits, checked_limits
from grammarc_runtime.base.slips import json_problem

if TYPE_CHECKING:
    from grammarc.syntax.json_schema.formulas import Formula

Steps: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead from the top of a document to a value."""

FIELD_NAME = "x-field"
"""The annotation by which the schema of a Python type says which field a subschema is for."""

_BRACKETS = re.compile(r'"(?:[^"\\]++|\\.)*+"?|(?P<open>[\[{])|(?P<close>[\]}])')
_PUNCTUATION = re.compile(r"[ \t\r\n,:]*")
_DECODER = json.JSONDecoder()


class Place:
    """A place in a document. Each is made once, so deep ones are as cheap to keep and compare as any."""

    __slots__ = ("_inner", "_outer", "_step")

    def __init__(self, outer: Place | None = None, step: str | int = "") -> None:
        self._outer, self._step = outer, step
        self._inner: dict[str | int, Place] = {}

    def then(self, *steps: str | int) -> Place:
        place = self
        for step in steps:
            if step not in place._inner:
                place._inner[step] = Place(place, step)
            place = place._inner[step]
        return place

    def steps(self, start: Place | None = None) -> Steps:
        """The way here from `start`, or from the top."""
        place, steps = self, []
        while place is not start and place._outer is not None:
            steps.append(place._step)
            place = place._outer
        return tuple(reversed(steps))


@dataclass(frozen=True)
class ObjectSource(Source):
    """Text that its author never saw, so lines and columns in it would mean nothing."""

    title: str = "<schema>"

    @property
    def name(self) -> str:
        return self.title


class Language(Protocol):
    """A set of strings that ECMA-262 cannot readily describe. Its `repr` says all that decides it."""

    def formula(self, limits: Limits) -> Formula: ...


@dataclass(frozen=True)
class TypeSource(ObjectSource):
    """The schema of a Python type. Its author cannot edit it, so what cannot be enforced is only a warning.

    A `pattern` in it may be the name of one of `languages`. A problem is a field's name and a message.
    """

    languages: Mapping[str, Language] = field(default_factory=dict, compare=False)
    problems: tuple[tuple[str, str], ...] = ()

    @property
    def warnings(self) -> list[GrammarWarning]:
        return [GrammarWarning(problem, Location(name or self.name)) for name, problem in self.problems]

    def field_at(self, steps: Steps) -> str:
        """The name of the innermost field that the steps lead into, or else that of the type."""
        name, value = self.name, deep_json.loads(self.text) if steps else None
        for step in steps:
            value = value[step]  # type: ignore[index]
            if isinstance(value, dict) and isinstance(value.get(FIELD_NAME), str):
                name = value[FIELD_NAME]
        return name


def source_from_object(schema: object, *, name: str = "<schema>", limits: Limits | None = None) -> Source:
    """The JSON text of a dict, a bool or a Python type."""
    if not is_type(schema):
        return json_source(schema, name, checked_limits(limits))
    from grammarc.syntax.python_types.adapters import source_from_type

    return source_from_type(schema, checked_limits(limits))


def json_source(schema: object, name: str, limits: Limits) -> Source:
    if not isinstance(schema, Mapping | bool):
        raise ArgumentError(
            f"{name}: a JSON Schema is a dict, a bool or a Python type, not {type(schema).__name__}"
        )
    return dump_json(schema, _plain, limits, name, "the schema is not JSON")


def dump_json(value: object, convert: Callable[[Any], Any], limits: Limits, name: str, fault: str) -> Source:
    """`convert` is given whatever `json` cannot write. `name` and `fault` are for messages."""
    try:
        return ObjectSource(deep_json.dumps(value, convert, limits.max_nesting), title=name)
    except RecursionError:
        raise nesting_error(limits, Location(name)) from None
    except (TypeError, ValueError) as error:
        raise GrammarError(f"{fault}: {error}", Location(name)) from None


def load_json(
    source: Source, limits: Limits, what: str = "the schema", fault: str = "is not valid JSON"
) -> Any:
    """The value of a JSON text, held to `max_nesting`. `what` and `fault` are for messages."""
    whole = Location(source.name)
    place = (lambda _: whole) if isinstance(source, ObjectSource) else source.locate
    check_brackets(source.text, _BRACKETS, limits, place)
    try:
        return deep_json.loads(source.text)
    except json.JSONDecodeError as error:
        raise source.error(f"{what} {fault}: {json_problem(error)}", error.pos) from None
    except ValueError:
        raise GrammarError(f"a number in {what} has too many digits", whole) from None


def pointer_to(steps: Steps) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def locate(source: Source, steps: Steps) -> Location:
    """The place of the key or item that the steps end at."""
    if isinstance(source, TypeSource):
        return Location(source.field_at(steps))
    if isinstance(source, ObjectSource):
        return Location(source.name, pointer=pointer_to(steps))
    top = _skip(source.text, 0)
    offsets = _Offsets(top, top)
    for step in steps:
        offsets = _members(source.text, offsets.value)[step]
    return replace(source.locate(offsets.start), pointer=pointer_to(steps))


class _Offsets(NamedTuple):
    """Where a member or an item starts, and where its value does."""

    start: int
    value: int


@lru_cache(maxsize=64)
def _members(text: str, offset: int) -> dict[str | int, _Offsets]:
    """Those of the object or array at `offset`, by key or index."""
    members: dict[str | int, _Offsets] = {}
    is_object = text[offset] == "{"
    start = _skip(text, offset + 1)
    while text[start] not in "]}":
        key, inside = _DECODER.raw_decode(text, start) if is_object else (len(members), start)
        inside = _skip(text, inside)
        members[key] = _Offsets(start, inside)
        start = _skip(text, _ends(text).get(inside) or _DECODER.raw_decode(text, inside)[1])
    return members


@lru_cache(maxsize=4)
def _ends(text: str) -> dict[int, int]:
    """Where each object and array ends, by where it starts. To decode each level would be quadratic."""
    ends, opened = {}, []
    for piece in _BRACKETS.finditer(text):
        if piece.lastgroup == "open":
            opened.append(piece.start())
        elif piece.lastgroup == "close":
            ends[opened.pop()] = piece.end()
    return ends


def _skip(text: str, offset: int) -> int:
    found = _PUNCTUATION.match(text, offset)
    return found.end() if found else offset


def _plain(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}; use only dicts, lists, strings, numbers and None")
