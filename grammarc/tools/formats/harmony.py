"""Harmony, the format of gpt-oss: a call's arguments are one JSON object."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from grammarc.grammar.expressions import Text, choice, optional, sequence
from grammarc.tools.formats import channels
from grammarc.tools.formats.base import Format
from grammarc.tools.formats.channels import CALL, CHANNEL, CONSTRAIN, MESSAGE, RECIPIENT
from grammarc.tools.messages import Output, Reader
from grammarc.tools.parts import Parts, marker
from grammarc.tools.typed_arguments import to_json

_NAMESPACE = "functions."
_COMMENTARY = f"{CHANNEL}commentary"


class Harmony(Format):
    name = "harmony"
    markers = channels.MARKERS
    reasoning_opening = channels.REASONING

    def __init__(self, parts: Parts) -> None:
        self._recipients = {_NAMESPACE + tool.name for tool in parts.request.tools}
        self._in_reasoning = parts.request.reasoning == "started"
        commentary = marker(_COMMENTARY)
        body_type = sequence(Text(" "), optional(marker(CONSTRAIN)), marker(f"json{MESSAGE}"))
        # The recipient comes before the channel or after it. Shared ends keep each tool's part small.
        channel_first = parts.shared("header", 0, body_type)
        channel_last = parts.shared("header", 1, sequence(commentary, body_type))
        arguments = {tool.name: parts.json_arguments(tool) for tool in parts.request.tools}
        calls = (
            sequence(
                before,
                Text(RECIPIENT + _NAMESPACE),
                choice(*(sequence(Text(name), after, text) for name, text in arguments.items())),
            )
            for before, after in ((Text(""), channel_last), (commentary, channel_first))
        )
        self.reply = channels.reply_of(parts, choice(*calls), marker(_COMMENTARY + MESSAGE))

    @staticmethod
    def is_used_by(chat_template: str) -> bool:
        return CHANNEL in chat_template

    @staticmethod
    def write_call(name: str, arguments: Mapping[str, Any]) -> str:
        return f"{RECIPIENT}{_NAMESPACE}{name}{_COMMENTARY} json{MESSAGE}{to_json(arguments)}{CALL}"

    def reader(self, output: Output) -> Reader:
        return _Reader(output, self._recipients, self._in_reasoning)


class _Reader(channels.ChannelReader):
    def begin_call(self, recipient: str) -> channels.CallBody:
        self._output.begin_call(recipient.removeprefix(_NAMESPACE))
        return _JsonBody(self._output)


class _JsonBody(channels.CallBody):
    def __init__(self, output: Output) -> None:
        self._output, self._is_empty = output, True

    def text(self, text: str) -> None:
        text = text.lstrip() if self._is_empty else text
        self._is_empty &= not text
        self._output.write_arguments(text)

    def close(self, *, finished: bool) -> None:
        if finished and self._is_empty:
            self._output.write_arguments("{}")
