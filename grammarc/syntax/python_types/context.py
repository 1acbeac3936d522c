"""What is known while one type is described, and what is noted on the way."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from grammarc.syntax.json_schema.sources import Language

Core: TypeAlias = Any
"""A node of a core schema: a dict whose "type" says which other keys it has."""
Json: TypeAlias = dict[str, Any]
"""A JSON Schema. Each is a new dict, because Pydantic and its users' hooks change them in place."""

BOUNDS = ("gt", "ge", "lt", "le")


@dataclass(frozen=True)
class Scope:
    """What holds for a node because of those around it."""

    config: Mapping[str, Any] = field(default_factory=dict)
    owner: str = ""
    field_name: str = ""
    """Such as `Item.price`. It is empty outside any class."""
    is_key: bool = False
    """Whether the value is the key of a dict, and so is written as a string."""
    is_converted: bool = False
    """Whether a custom validator sees the input first, and so may make sense of what Pydantic cannot."""


class Context:
    def __init__(self) -> None:
        self.scope = Scope()
        self.definitions: dict[str, Core] = {}
        self.languages: dict[str, Language] = {}
        self.problems: dict[tuple[str, str], None] = {}

    @contextmanager
    def within(self, **changes: Any) -> Iterator[None]:
        outer, self.scope = self.scope, replace(self.scope, **changes)
        try:
            yield
        finally:
            self.scope = outer

    def setting(self, core: Core, name: str, prefix: str = "") -> Any:
        """A node's own setting, or else that of the config, in which its name may have a prefix."""
        return core.get(name, self.scope.config.get(prefix + name))

    def warn(self, problem: str) -> None:
        self.problems[self.scope.field_name, problem] = None

    def unenforced(self, what: str) -> None:
        self.warn(f"the masks cannot enforce {what}, so Pydantic may reject a result; validate each one")

    def strings_in(self, language: Language) -> Json:
        self.languages[name := repr(language)] = language
        return {"type": "string", "pattern": name}


def matching(regex: str) -> Json:
    """The strings that `regex` matches whole. It must mean the same in ECMA-262 and in Python."""
    return {"type": "string", "pattern": f"^(?:{regex})$"}


def either(*options: Json) -> Json:
    if len(options) == 1:
        return options[0]
    return {"anyOf": list(options)} if options else {"not": {}}


def also(schema: Json, *others: Json) -> Json:
    return {**schema, "allOf": [*schema.get("allOf", ()), *others]} if others else schema


def lengths(least: int | None, most: int | None) -> Json:
    return ({"minLength": least} if least else {}) | ({} if most is None else {"maxLength": most})


def bounds_of(core: Core) -> dict[str, Any]:
    return {name: core[name] for name in BOUNDS if core.get(name) is not None}
