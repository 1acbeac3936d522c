"""Turns arguments written as bare text into a JSON object, typed by the tool's schema.

A *reading* is a JSON text that a bare value may stand for. Under `{"type": ["integer", "string"]}`, the text
`12` has the readings `12` and `"12"`.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NoReturn

from grammarc.grammar import Grammar
from grammarc.recognise.recogniser import find_mismatch
from grammarc.tools.messages import Output
from grammarc_runtime.templates.messages import to_json

_TYPE_BY_START = {"{": "object", "[": "array", '"': "string", "t": "boolean", "f": "boolean", "n": "null"}
_ANY_TYPE = frozenset({*_TYPE_BY_START.values(), "number"})
_JSON_SPACE = " \t\r\n"
# Only readings that depend on one another need more than one try each.
_SPARE_TRIES = 256


@dataclass(frozen=True)
class Signature:
    """`types` is in the declared order. `as_json` is the valid arguments, if a text can have two readings."""

    types: Mapping[str, frozenset[str]]
    as_json: Grammar | None = None
    others: frozenset[str] = frozenset()
    """The types of the arguments that are not listed."""


def is_ambiguous(types: frozenset[str]) -> bool:
    return "string" in types and len(types) > 1


class TypedArguments:
    """Writes one call's arguments. A plain string goes out as it arrives, and other values once they end."""

    # Whether the value is a string, if its tag says so.
    _is_string: bool | None = None

    def __init__(self, output: Output, signature: Signature) -> None:
        self._output, self._signature = output, signature
        self._name = ""
        self._pieces: list[str] | None = None
        self._written: list[tuple[str, list[str]]] = []
        # From the first value with several readings on, nothing goes out until the call ends.
        self._waiting: list[tuple[str, list[str]]] = []
        self._is_streaming = False
        output.write_arguments("{")

    @property
    def names(self) -> Iterable[str]:
        return self._signature.types

    def begin(self, name: str, *, is_string: bool | None = None) -> None:
        self._name, self._pieces, self._is_string = name, [], is_string
        self._is_streaming = self._types() == {"string"} and not self._waiting
        if self._is_streaming:
            self._output.write_arguments(self._key(name) + '"')

    def add(self, text: str) -> None:
        assert self._pieces is not None
        self._pieces.append(text)
        if self._is_streaming:
            self._output.write_arguments(to_json(text)[1:-1])

    def end(self, translate: Callable[[str], str | None] | None = None) -> None:
        """`translate` gives the JSON of a value in another notation."""
        assert self._pieces is not None
        readings, self._pieces = _readings("".join(self._pieces), self._types(), translate), None
        if self._is_streaming:
            self._output.write_arguments('"')
            self._written.append((self._name, readings))
        elif self._waiting or len(readings) > 1:
            self._waiting.append((self._name, readings))
        else:
            self._write(self._name, readings[0])

    def close(self, *, finished: bool) -> None:
        """An unfinished call is left without its last brace, and without a value that is not settled."""
        chosen = self._valid_readings() if finished and self._waiting else None
        for index, (name, readings) in enumerate(self._waiting, len(self._written)):
            self._write(name, chosen[index] if chosen else readings[0])
        if finished:
            self._output.write_arguments("}")

    def _types(self) -> frozenset[str]:
        if self._is_string is not None:
            return frozenset({"string"}) if self._is_string else _ANY_TYPE - {"string"}
        return self._signature.types.get(self._name, self._signature.others or _ANY_TYPE)

    def _key(self, name: str) -> str:
        return f"{', ' if self._written else ''}{to_json(name)}: "

    def _write(self, name: str, value: str) -> None:
        self._output.write_arguments(self._key(name) + value)
        self._written.append((name, [value]))

    def _valid_readings(self) -> dict[int, str] | None:
        """The first choice of readings that makes the call valid, by each argument's place in it."""
        if self._signature.as_json is None:
            return None
        rank = {name: index for index, name in enumerate(self._signature.types)}
        given = [*self._written, *self._waiting]
        ranks = [rank.get(name, -1) for name, _ in given]
        order = sorted(range(len(given)), key=lambda index: ranks[index])
        # A search in depth: the JSON text so far, and the readings chosen for it.
        pending: list[tuple[str, list[str]]] = [("{", [])]
        for _ in range(_SPARE_TRIES + len(given)):
            if not pending:
                break
            before, values = pending.pop()
            if len(values) == len(given):
                return dict(zip(order, values, strict=True))
            name, readings = given[order[len(values)]]
            for reading in reversed(readings):
                text = f"{before}{to_json(name)}:{reading}{'}' if len(values) + 1 == len(given) else ','}"
                mismatch = find_mismatch(self._signature.as_json, text)
                if mismatch is None or mismatch.offset == len(text):
                    pending.append((text, [*values, reading]))
        return None


def _readings(text: str, types: frozenset[str], translate: Callable[[str], str | None] | None) -> list[str]:
    """The JSON texts that a value may stand for, the preferred one first."""
    written = text.strip(_JSON_SPACE)
    if translate and types != {"string"} and not is_json(written):
        written = translate(written) or written
    if types == {"string"} or not is_json(written):
        return [to_json(text)]
    if "string" not in types:
        return [written]
    kind = _TYPE_BY_START.get(written[0], "number")
    if kind == "string" or not (kind in types or (kind == "number" and "integer" in types)):
        return [to_json(text)]
    try:
        value = json.loads(written)
        if kind == "number" and kind not in types:
            if value % 1 != 0:
                return [to_json(text)]
            value = int(value)
        # The schema is checked through a grammar, which allows only some spellings of a valid value.
        usual = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (ValueError, RecursionError):
        usual = written
    return list(dict.fromkeys([written, usual, to_json(text)]))


def is_json(text: str) -> bool:
    try:
        json.loads(text, parse_int=str, parse_float=str, parse_constant=_refuse)
    except (ValueError, RecursionError):
        return False
    return True


def _refuse(constant: str) -> NoReturn:
    raise ValueError(constant)
