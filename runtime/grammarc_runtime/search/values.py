"""What a text means, apart from how it is spelled: under a JSON Schema, `[1]` and `[ 1.0 ]` are one value."""

from __future__ import annotations

import json
import re
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from grammarc_runtime.base.errors import RejectionError
from grammarc_runtime.masks.artifact import Contents
from grammarc_runtime.search.results import Result

_FIRST_BYTES_OF_JSON = sum(1 << byte for byte in b' \t\r\n{["-0123456789tfn')
# A string, which may be unfinished, or anything else but whitespace.
_NOT_LAYOUT = re.compile(rb'"(?:[^"\\]+|\\.?)*+"?|[^\s"]+')


def writes_json(contents: Contents) -> bool:
    """Whether each sentence is JSON. A lazy grammar has its schema's syntax, but begins with free text."""
    automaton = contents.automaton
    words = automaton.symbol_sets[automaton.first[automaton.start] :][:4]
    first_bytes = int.from_bytes(words.astype("<i8").tobytes(), "little")
    return contents.origin.syntax == "json-schema" and not first_bytes & ~_FIRST_BYTES_OF_JSON


def parsed(text: str) -> Any:
    """None where Python cannot hold the value: it is nested too deeply, or has a number of 4,300 digits."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def usual_spelling(text: str) -> str:
    """The same for all the spellings of one value. Comparing values would take `true` for `1`."""
    try:
        return json.dumps(json.loads(text, parse_float=_whole_if_possible), sort_keys=True)
    except (ValueError, RecursionError):
        return text


def _whole_if_possible(written: str) -> int | float:
    number = float(written)
    return int(number) if number.is_integer() else number


class Validation:
    """Gives results their values with a type's validators, which may reject some."""

    def __init__(self, value_of: Callable[[str], Any] | None) -> None:
        self._value_of = value_of
        self._best_rejected: tuple[Result, ValueError] | None = None

    def passed(self, result: Result) -> Result | None:
        """A search asks as soon as it finds a result, so that a rejected one takes no other's place."""
        if self._value_of is None or not result.complete:
            return result
        try:
            return replace(result, value=self._value_of(result.text))
        except ValueError as error:
            if self._best_rejected is None or result.score > self._best_rejected[0].score:
                self._best_rejected = result, error
            return None

    def raise_rejection(self) -> None:
        """If any result was rejected."""
        if self._best_rejected is None:
            return
        result, error = self._best_rejected
        advice = (
            "raise max_tokens, which forced it" if result.forced else "try more beams, or a clearer prompt"
        )
        message = f"the type rejected every result; {advice}. The best was {result.text!r}, and: {error}"
        raise RejectionError(message, result.text, str(error)) from error


class Variety:
    """Counts how many different values some unfinished JSON texts are bound for.

    A text's *content* is the text without its layout. One whose content begins another's may only be lagging
    behind it, as `{\\n  "a"` is behind `{"a": 1`, so the two count once.
    """

    def __init__(self) -> None:
        # In order, and none begins another.
        self._contents: list[bytes] = []

    def __len__(self) -> int:
        return len(self._contents)

    def add(self, text: bytes, *, only_if_new: bool = False) -> bool:
        """Whether the text raises the count. With `only_if_new`, one that does not is forgotten."""
        contents, content = self._contents, b"".join(_NOT_LAYOUT.findall(text))
        place = bisect_left(contents, content)
        if place < len(contents) and contents[place].startswith(content):
            return False
        if place and content.startswith(contents[place - 1]):
            if not only_if_new:
                contents[place - 1] = content
            return False
        contents.insert(place, content)
        return True
