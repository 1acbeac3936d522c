"""`json.loads` and `json.dumps` for values of any depth.

The `json` module recurses in C, so it fails at about a thousand levels. Only then do the loops here take
over the arrays and objects. Strings and numbers are always left to `json`.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

_SPACE = re.compile(r"[ \t\r\n]*")
_DECODER = json.JSONDecoder()


def loads(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        return loads_in_a_loop(text)


def dumps(value: Any, default: Callable[[Any], Any] | None = None, deepest: float = math.inf) -> str:
    """`default` may make up a value without end, so past `deepest` levels the RecursionError may stand."""
    try:
        return json.dumps(value, default=default)
    except RecursionError:
        return dumps_in_a_loop(value, default, deepest)


def loads_in_a_loop(text: str) -> Any:
    cursor, top = _Cursor(text), list[Any]()
    unclosed: list[Any] = [top]
    while True:
        container = unclosed[-1]
        key = cursor.key() if isinstance(container, dict) else None
        value = [] if cursor.take("[") else {} if cursor.take("{") else cursor.scalar()
        if key is None:
            container.append(value)
        else:
            container[key] = value
        if isinstance(value, list | dict) and not cursor.take(_closing(value)):
            unclosed.append(value)
            continue
        while unclosed[-1] is not top and cursor.take(_closing(unclosed[-1])):
            unclosed.pop()
        if unclosed[-1] is top:
            cursor.expect_end()
            return top[0]
        cursor.expect(",")


def dumps_in_a_loop(value: Any, default: Callable[[Any], Any] | None, deepest: float) -> str:
    pieces: list[str] = []
    # For each array or object that is open, the values that it has yet to give.
    unclosed = [iter([value])]
    while unclosed:
        for item in unclosed[-1]:
            if default and not isinstance(item, dict | list | tuple | str | int | float | None):
                item = default(item)
            if isinstance(item, dict | list | tuple):
                if len(unclosed) > deepest:
                    raise RecursionError
                unclosed.append(_punctuated(item, pieces))
                break
            pieces.append(json.dumps(item))
        else:
            unclosed.pop()
    return "".join(pieces)


def _punctuated(container: Any, pieces: list[str]) -> Iterator[Any]:
    """Yield the values of a container, and add the text around them to `pieces`."""
    is_object = isinstance(container, dict)
    pieces.append("{" if is_object else "[")
    for index, (key, value) in enumerate(container.items() if is_object else enumerate(container)):
        if index:
            pieces.append(", ")
        if is_object:
            # `json` has rules of its own for keys that are not strings.
            pieces.append(json.dumps({key: 0}).removeprefix("{").removesuffix("0}"))
        yield value
    pieces.append(_closing(container))


def _closing(container: Any) -> str:
    return "}" if isinstance(container, dict) else "]"


class _Cursor:
    """An offset that always rests past any whitespace. Its errors are worded as those of `json`."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._move_to(0)

    def take(self, mark: str) -> bool:
        if found := self._text.startswith(mark, self._offset):
            self._move_to(self._offset + 1)
        return found

    def expect(self, mark: str) -> None:
        if not self.take(mark):
            raise self._error(f"Expecting '{mark}' delimiter")

    def expect_end(self) -> None:
        if self._offset < len(self._text):
            raise self._error("Extra data")

    def scalar(self) -> Any:
        value, end = _DECODER.raw_decode(self._text, self._offset)
        self._move_to(end)
        return value

    def key(self) -> str:
        if not self._text.startswith('"', self._offset):
            raise self._error("Expecting property name enclosed in double quotes")
        key: str = self.scalar()
        self.expect(":")
        return key

    def _move_to(self, offset: int) -> None:
        space = _SPACE.match(self._text, offset)
        self._offset = space.end() if space else offset

    def _error(self, message: str) -> json.JSONDecodeError:
        return json.JSONDecodeError(message, self._text, self._offset)
