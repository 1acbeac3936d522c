"""OpenAI-shaped deltas and messages, and the stream that feeds a format's reader.

A *delta* is what one chunk of a streamed reply adds to the message, such as `{"content": "Hel"}`.
A message is only ever made by adding up deltas, so parsing a whole text and streaming it cannot disagree.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import chain, count
from typing import Any, Literal, TypeAlias

from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.templates.template import USUAL_IDS

Message: TypeAlias = dict[str, Any]
Delta: TypeAlias = dict[str, Any]
Field: TypeAlias = Literal["content", "reasoning_content"]


class Output:
    """Collects what a reader finds, as deltas."""

    _id_form: str = USUAL_IDS
    _used_ids: frozenset[str] = frozenset()

    def __init__(self, id_form: str = USUAL_IDS, used_ids: frozenset[str] = frozenset()) -> None:
        self._id_form, self._used_ids = id_form, used_ids
        self._deltas: list[Delta] = []
        self._calls = 0
        self._has_begun = False
        self._written: set[Field] = set()
        self._breaks: set[Field] = set()

    def write(self, field: Field, text: str) -> None:
        if text:
            self._deltas.append({field: f"\n{text}" if field in self._breaks else text})
            self._written.add(field)
            self._breaks.discard(field)

    def end_passage(self) -> None:
        """Text that is added to a field later goes on a new line."""
        self._breaks |= self._written

    def begin_call(self, name: str, written_id: str | None = None, written_number: str = "") -> None:
        """It keeps the id that the model wrote, unless an earlier call has that."""
        first = int(written_number) if re.fullmatch("[0-9]{1,9}", written_number) else self._calls
        made = (self._id_form.format(name=name, number=number) for number in count(first))
        call_id = next(each for each in chain([written_id], made) if each and each not in self._used_ids)
        self._calls += 1
        self._used_ids |= {call_id}
        self._add_to_call(id=call_id, type="function", function={"name": name, "arguments": ""})

    def write_arguments(self, text: str) -> None:
        if text:
            self._add_to_call(function={"arguments": text})

    def leave_call_open(self) -> None:
        self._add_to_call(open=True)

    def take(self) -> list[Delta]:
        deltas, self._deltas = self._deltas, []
        if deltas and not self._has_begun:
            deltas[0], self._has_begun = {"role": "assistant", **deltas[0]}, True
        return deltas

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """What is written within is forgotten."""
        state = deepcopy(vars(self))
        yield
        vars(self).update(state)

    def _add_to_call(self, **fields: Any) -> None:
        self._deltas.append({"tool_calls": [{"index": self._calls - 1, **fields}]})


class Reader(ABC):
    """Reads one reply. Its result must not depend on where `text` is cut, and it never raises."""

    @abstractmethod
    def text(self, text: str) -> None:
        """Some non-empty text between markers."""

    def marker(self, marker: str) -> None:
        """One whole marker, of those that the stream was told to look for."""
        self.text(marker)

    @abstractmethod
    def finish(self, rest: str) -> None:
        """The reply stops, after `rest`: the start of a marker, or nothing."""


class MessageStream:
    """Parses a reply as it arrives. Get one from `ToolCalls.stream`."""

    def __init__(self, reader: Reader, output: Output, markers: Iterable[str] = ()) -> None:
        """Each of the markers has one `<`, at its start, and none begins another."""
        self._reader, self._output = reader, output
        self._markers = tuple(markers)
        self._split = re.compile(f"({'|'.join(map(re.escape, self._markers)) or '(?!)'})").split
        self._held = ""
        self._is_closed = False

    def feed(self, chunk: str) -> list[Delta]:
        """The deltas that `chunk` settles. Text that may be the start of a marker is held back."""
        if not isinstance(chunk, str):
            raise ArgumentError(f"the text to parse must be a str, not {type(chunk).__name__}")
        if self._is_closed:
            raise ArgumentError("this stream is closed; call stream() again for the next reply")
        *pieces, last = self._split(self._held + chunk)
        tail = last[last.rfind("<") :] if "<" in last else ""
        self._held = tail if any(marker.startswith(tail) for marker in self._markers) else ""
        for index, piece in enumerate([*pieces, last.removesuffix(self._held)]):
            if index % 2:
                self._reader.marker(piece)
            elif piece:
                self._reader.text(piece)
        return self._output.take()

    def reason(self, text: str) -> list[Delta]:
        """Internal: the deltas for reasoning that came before the reply."""
        self._output.write("reasoning_content", text)
        return self._output.take()

    def close(self) -> list[Delta]:
        """The last deltas. A call that was cut off gets `"open": True`."""
        if not self._is_closed:
            self._is_closed = True
            self._reader.finish(self._held)
        return self._output.take()


def add_up(deltas: Iterable[Delta]) -> Message:
    texts: dict[str, list[str]] = {"content": [], "reasoning_content": []}
    calls: list[dict[str, Any]] = []
    arguments: list[list[str]] = []
    for delta in deltas:
        for field in texts.keys() & delta.keys():
            texts[field].append(delta[field])
        for part in delta.get("tool_calls", ()):
            if "id" in part:
                calls.append({"id": part["id"], "type": part["type"], "function": dict(part["function"])})
                arguments.append([])
            elif "open" in part:
                calls[-1]["open"] = True
            else:
                arguments[-1].append(part["function"]["arguments"])
    for call, pieces in zip(calls, arguments, strict=True):
        call["function"]["arguments"] = "".join(pieces)
    joined = {field: "".join(pieces) or None for field, pieces in texts.items()}
    return {"role": "assistant", **joined, "tool_calls": calls}
