"""Hermes, the format of Qwen 2.5 and 3: each call is a JSON object between tags."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from grammarc.grammar.expressions import EMPTY, NOTHING, Repeat, Text, choice, optional, sequence
from grammarc.tools.formats.base import Format
from grammarc.tools.messages import Field, Output, Reader
from grammarc.tools.parts import Parts, marker
from grammarc.tools.typed_arguments import is_json, to_json

_THINK, _THINK_END, _CALL, _CALL_END = "<think>", "</think>", "<tool_call>", "</tool_call>"
_ENDINGS = ("<|im_end|>", "<|endoftext|>")
_STRING = r'"(?:[^"\\]|\\.)*+"'
_NAME = re.compile(rf'\s*\{{\s*"name"\s*:\s*({_STRING})')
_USUAL_START = re.compile(rf'{_NAME.pattern}\s*,\s*"arguments"\s*:\s*\{{')


class Hermes(Format):
    name = "hermes"
    markers = (
        _THINK,
        _THINK_END,
        _CALL,
        _CALL_END,
        "<tool_response>",
        "</tool_response>",
        "<|im_start|>",
        *_ENDINGS,
    )
    reasoning_opening = _THINK

    def __init__(self, parts: Parts) -> None:
        request, text = parts.request, parts.free_text(self.markers)
        self._in_reasoning = request.reasoning == "started"
        named = (
            sequence(Text(f'{to_json(tool.name)}, "arguments": '), parts.json_arguments(tool))
            for tool in request.tools
        )
        call = sequence(marker(f'{_CALL}\n{{"name": '), choice(*named), marker(f"}}\n{_CALL_END}"))
        calls = parts.calls(call, Text("\n")) if request.tools else NOTHING
        answer = NOTHING if request.must_call else parts.answer()
        rest = sequence(text, optional(calls)) if answer is None else choice(answer, calls)
        thought = sequence(text, marker(_THINK_END), EMPTY if answer is None else Repeat(Text("\n"), 0, 2))
        reasoning = {"auto": optional(sequence(marker(_THINK), thought)), "none": EMPTY, "started": thought}
        self.reply = sequence(reasoning[request.reasoning], rest)

    @staticmethod
    def is_used_by(chat_template: str) -> bool:
        # Other formats put XML between the same tags.
        has_xml_bodies = "<function=" in chat_template or "<arg_key>" in chat_template
        return _CALL in chat_template and not has_xml_bodies

    @staticmethod
    def write_call(name: str, arguments: Mapping[str, Any]) -> str:
        return f"{_CALL}\n{to_json({'name': name, 'arguments': arguments})}\n{_CALL_END}"

    def reader(self, output: Output) -> Reader:
        return _Reader(output, self._in_reasoning)


class _Reader(Reader):
    """The newlines next to a tag are layout, and belong to no field."""

    def __init__(self, output: Output, in_reasoning: bool) -> None:
        self._output = output
        self._field: Field = "reasoning_content" if in_reasoning else "content"
        self._call: _Call | None = None
        self._after_tag = in_reasoning
        self._held_newlines = 0

    def text(self, text: str) -> None:
        if self._call:
            self._call.text(text)
            return
        text = text.lstrip("\n") if self._after_tag else text
        if kept := text.rstrip("\n"):
            self._output.write(self._field, "\n" * self._held_newlines + kept)
            self._after_tag, self._held_newlines = False, 0
        self._held_newlines += len(text) - len(kept)

    def marker(self, marker: str) -> None:
        if marker in _ENDINGS:
            self._end(at_end_token=True)
        elif self._call:
            if marker not in (_CALL, _CALL_END) or self._call.in_string:
                self._call.text(marker)
            else:
                self._call.close(closing=_CALL_END if marker == _CALL_END else "", finished=True)
                self._call = _Call(self._output) if marker == _CALL else None
        elif marker == _THINK_END or (marker in (_THINK, _CALL) and self._field == "content"):
            self._begin("reasoning_content" if marker == _THINK else "content")
            self._call = _Call(self._output) if marker == _CALL else None
        else:
            self.text(marker)

    def finish(self, rest: str) -> None:
        if rest and self._call is None:
            self.text(rest)
        self._end(at_end_token=False)

    def _end(self, *, at_end_token: bool) -> None:
        if self._call:
            self._call.close(closing="", finished=at_end_token and self._call.is_balanced)
        self._output.write(self._field, "\n" * self._held_newlines)
        self._call = None
        self._begin("content")

    def _begin(self, field: Field) -> None:
        self._output.end_passage()
        self._field, self._after_tag, self._held_newlines = field, True, 0


class _Call:
    """Streams the arguments if the name comes first. A call written in any other way is read at its end."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._unread: list[str] = []
        self._depth = 0
        self._has_nested = self._has_begun = self._is_streaming = self._is_escaped = False
        self.in_string = False

    @property
    def is_balanced(self) -> bool:
        return self._depth <= 0

    def text(self, text: str) -> None:
        start = 0
        for index, character in enumerate(text):
            self._scan(character)
            if self._depth == 2 and not self._has_nested:
                self._has_nested = True
                if found := _USUAL_START.fullmatch("".join(self._unread) + text[: index + 1]):
                    self._output.begin_call(_decoded(found[1]))
                    self._has_begun, self._is_streaming, start = True, True, index
            elif self._depth == 1 and self._is_streaming:
                self._output.write_arguments(text[start : index + 1])
                self._is_streaming = False
        if self._is_streaming:
            self._output.write_arguments(text[start:])
        elif not self._has_begun:
            self._unread.append(text)

    def close(self, *, closing: str, finished: bool) -> None:
        body = "".join(self._unread)
        if not self._has_begun and not self._write_whole(body):
            if finished:
                self._output.write("content", _CALL + body + closing)
                self._output.end_passage()
                return
            found = _NAME.match(body)
            self._output.begin_call(_decoded(found[1]) if found else "")
        if not finished or self._is_streaming:
            self._output.leave_call_open()

    def _scan(self, character: str) -> None:
        if self._is_escaped:
            self._is_escaped = False
        elif self.in_string:
            self._is_escaped = character == "\\"
            # No JSON string holds a newline, so one that lost its quote cannot swallow the closing tag.
            self.in_string = character not in '"\n'
        else:
            self.in_string = character == '"'
            self._depth += (character in "{[") - (character in "}]")

    def _write_whole(self, body: str) -> bool:
        try:
            call = json.loads(body)
            name, arguments = call["name"], call.get("arguments", call.get("parameters"))
            arguments = arguments if isinstance(arguments, str) else to_json(arguments or {})
        except (ValueError, RecursionError, TypeError, KeyError):
            return False
        if isinstance(name, str):
            self._output.begin_call(name)
            self._output.write_arguments(arguments)
        return isinstance(name, str)


def _decoded(quoted: str) -> str:
    return str(json.loads(quoted)) if is_json(quoted) else quoted[1:-1]
