"""The values of a structural tag's JSON, which know their places, and the checks of their types."""

from __future__ import annotations

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, TypeVar

from grammarc.grammar.expressions import MAX_COUNT
from grammarc.grammar.source import Source
from grammarc.regular.dfa import Dfa
from grammarc.syntax.json_schema.sources import Place, locate
from grammarc_runtime.base.errors import GrammarError, Location
from grammarc_runtime.base.suggestions import did_you_mean

Value = TypeVar("Value")

_KINDS = {str: "a string", int: "a whole number", bool: "true or false", list: "a list", dict: "an object"}


@dataclass(frozen=True)
class Field:
    """`name` is what messages call it."""

    value: Any
    source: Source
    name: str = "the structural tag"
    place: Place = field(default_factory=Place)

    def locate(self, *steps: str | int) -> Location:
        return locate(self.source, (*self.place.steps(), *steps))

    def error(self, message: str) -> GrammarError:
        return GrammarError(message, self.locate())

    def of_kind(self, kind: type[Value]) -> Value:
        if type(self.value) is not kind:
            found = (
                _KINDS[type(self.value)] if isinstance(self.value, list | dict) else json.dumps(self.value)
            )
            raise self.error(f"{self.name} must be {_KINDS[kind]}, not {found:.60}")
        return self.value

    def check_keys(self, what: str, known: Collection[str]) -> None:
        for key in self.of_kind(dict):
            if key not in known:
                advice = did_you_mean(key, known, f"its fields are {', '.join(known)}")
                raise GrammarError(f"{what} has no field {key!r}{advice}", self.locate(key))

    def __getitem__(self, key: str) -> Field:
        if key not in self.of_kind(dict):
            raise self.error(f"{self.name} lacks the field {key!r}; add it")
        return self.get(key, None)

    def get(self, key: str, default: object) -> Field:
        return Field(self.of_kind(dict).get(key, default), self.source, key, self.place.then(key))

    def items(self, *, may_be_empty: bool = False) -> list[Field]:
        if not self.of_kind(list) and not may_be_empty:
            raise self.error(f"{self.name} is empty; give at least one")
        name = f"each item of {self.name}"
        return [Field(item, self.source, name, self.place.then(at)) for at, item in enumerate(self.value)]

    def text(self, *, may_be_empty: bool = True) -> str:
        text = self.of_kind(str)
        if not text and not may_be_empty:
            raise self.error(f"{self.name} must not be empty, as the empty text is found everywhere")
        if not text.isascii() and not Dfa.anything().matches(text):
            raise self.error(f"{self.name} has a lone surrogate, which no token can write; remove it")
        return text

    def count(self, least: int = 0) -> int:
        """One past `MAX_COUNT` is XGrammar's largest, and is as far beyond any generation."""
        if not least <= self.of_kind(int) <= MAX_COUNT + 1:
            raise self.error(f"{self.name} must be from {least:,} to {MAX_COUNT + 1:,}")
        return min(self.of_kind(int), MAX_COUNT)
