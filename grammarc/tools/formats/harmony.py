"""Harmony, the format of gpt-oss: a call's arguments are one JSON object."""

from __future__ import annotations

from collections.abc import Sequence

from grammarc.grammar.expressions import EMPTY, Expression, Text, choice, optional, sequence
from grammarc.syntax.json_schema.framed import marker
from grammarc.syntax.json_schema.notations import Members
from grammarc.tools.formats import channels
from grammarc.tools.formats.base import Format
from grammarc.tools.formats.channels import CALL, CHANNEL, CONSTRAIN, MESSAGE, RECIPIENT
from grammarc.tools.messages import MessageStream, Output
from grammarc.tools.parts import Expected, Parts
from grammarc_runtime.templates.messages import Call, to_json

_NAMESPACE = "functions."
_COMMENTARY = f"{CHANNEL}commentary"


class Harmony(Format):
    name = "harmony"
    markers = channels.MARKERS
    endings = channels.ENDINGS
    thinking = channels.THINKING
    content = channels.CONTENT
    signs = (CHANNEL,)

    def reply(self, parts: Parts) -> Expression:
        channel = choice(marker(_COMMENTARY), marker(f"{CHANNEL}analysis"))
        body_type = choice(Text(" json"), sequence(optional(Text(" ")), marker(f"{CONSTRAIN}json")))
        # The recipient comes before the channel or after it. Shared ends keep each tool's part small.
        channel_first = parts.shared("header", 0, sequence(optional(body_type), marker(MESSAGE)))
        channel_last = parts.shared("header", 1, sequence(channel, channel_first))
        # Without a type after it, the end of such a name would be taken for one.
        typed = sequence(body_type, marker(MESSAGE))
        arguments = {tool.name: parts.arguments(tool, Members(), marker) for tool in parts.request.tools}

        def calls(before: Expression, after: Expression) -> Expression:
            named = (
                sequence(Text(name), typed if before is channel and name.endswith(" json") else after, text)
                for name, text in arguments.items()
            )
            return sequence(before, Text(RECIPIENT + _NAMESPACE), choice(*named))

        call = choice(calls(EMPTY, channel_last), calls(channel, channel_first))
        return channels.reply_of(parts, call, marker(_COMMENTARY + MESSAGE))

    def stream(self, output: Output, expected: Expected) -> MessageStream:
        recipients = {_NAMESPACE + name for name in expected.signatures}
        return MessageStream(_Reader(output, recipients, expected.in_reasoning), output, self.markers)

    def write_calls(self, calls: Sequence[Call]) -> str:
        return "\n".join(
            f"{RECIPIENT}{_NAMESPACE}{each['name']}{_COMMENTARY} json"
            f"{MESSAGE}{to_json(each['arguments'])}{CALL}"
            for each in (call["function"] for call in calls)
        )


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
