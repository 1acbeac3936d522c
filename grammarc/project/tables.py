"""Reading TOML that people write, with errors that name the key and its line."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Any, TypeAlias, get_args

from grammarc.grammar.source import Source
from grammarc_runtime.base.errors import ArgumentError, Location
from grammarc_runtime.base.slips import pasting_slip
from grammarc_runtime.base.suggestions import did_you_mean

Kind: TypeAlias = type | UnionType
_KIND_NAMES = {str: "a string", int: "a whole number", bool: "true or false", list: "a list", dict: "a table"}


@dataclass(frozen=True)
class TomlTable:
    """`name` is dotted, and empty for the whole file. `offset` is about where the table starts."""

    source: Source
    name: str
    values: dict[str, Any]
    offset: int = 0

    @classmethod
    def read(cls, path: Path) -> TomlTable:
        source = Source.read(path)
        try:
            return cls(source, "", tomllib.loads(source.text))
        except RecursionError:
            raise ArgumentError(f"{path}: this TOML is nested too deeply") from None
        except ValueError as error:
            problem, location = str(error), source.locate(len(source.text))
            if place := re.search(r" \(at line (\d+), column (\d+)\)$", problem):
                line, column = int(place[1]), int(place[2])
                text = source.text.split("\n")[line - 1]
                problem = pasting_slip(text, column - 1) or problem[: place.start()]
                location = Location(source.name, line, column, text)
            raise ArgumentError(location.describe(f"this is not valid TOML: {problem}")) from None

    def checked(self, kinds: Mapping[str, Kind]) -> dict[str, Any]:
        """The values by the keys of `kinds`, whose underscores may be written as hyphens."""
        values = {}
        for written, value in self.values.items():
            key = written.replace("-", "_")
            if key not in kinds:
                known = [name.replace("_", "-") for name in kinds]
                advice = did_you_mean(written, known, f"the keys are {', '.join(known)}", likeness=0.5)
                inside = f" in {self.name}" if self.name else ""
                raise self.error(f"unknown key {written!r}{inside}{advice}", written)
            if key in values:
                raise self.error(f"{written} is given twice, in two spellings; remove one", written)
            allowed = get_args(kinds[key]) or (kinds[key],)
            if type(value) not in allowed:
                wanted = " or ".join(_KIND_NAMES[kind] for kind in allowed)
                raise self.error(f"{written} must be {wanted}, not {value!r:.60}", written)
            values[key] = value
        return values

    def strings(self, key: str) -> list[str]:
        """A list of strings, for which one string may stand."""
        value = self.values.get(key, [])
        items = value if isinstance(value, list) else [value]
        for item in items:
            if not isinstance(item, str):
                raise self.error(f"{key} must hold only strings, not {item!r:.60}", key)
        return items

    def inner(self, key: str, values: dict[str, Any] | None = None) -> TomlTable:
        """The table under `key`, or one of those in the list under it."""
        values = self.values.get(key, {}) if values is None else values
        return TomlTable(self.source, f"{self.name}.{key}".lstrip("."), values, self._find(key))

    def error(self, message: str, word: str = "") -> ArgumentError:
        return ArgumentError(self.locate(word).describe(message))

    def locate(self, word: str) -> Location:
        return self.source.locate(self._find(word))

    def _find(self, word: str) -> int:
        """tomllib keeps no positions, so this is the word's first mention outside a comment."""
        mentions = re.compile(rf"(?<![\w-])({re.escape(word)})(?![\w-])|#.*").finditer(
            self.source.text, self.offset
        )
        return next((mention.start() for mention in mentions if mention[1]), self.offset)
