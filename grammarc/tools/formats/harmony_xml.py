"""Harmony XML, the format of Beam: each argument is an element, and a string is written as it is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from grammarc.grammar.expressions import Expression, Text, choice, optional, sequence
from grammarc.syntax.json_schema.framed import marker
from grammarc.syntax.json_schema.notations import Elements
from grammarc.tools.formats import channels
from grammarc.tools.formats.base import Format
from grammarc.tools.formats.channels import CALL, CHANNEL, CONSTRAIN, MESSAGE, RECIPIENT
from grammarc.tools.formats.writing import written_arguments
from grammarc.tools.messages import MessageStream, Output
from grammarc.tools.parts import Expected, Parts
from grammarc.tools.typed_arguments import Signature, TypedArguments
from grammarc_runtime.templates.messages import Call

_OPEN, _NAME_END, _CLOSE = '<rfl:parameter name="', '">', "</rfl:parameter>"
_ELEMENTS = Elements(_OPEN, f"{_NAME_END}\n", f"\n{_CLOSE}\n")
_HEADER_END = f"{CHANNEL}analysis {CONSTRAIN}xml{MESSAGE}"


class HarmonyXml(Format):
    name = "harmony-xml"
    markers = (*channels.MARKERS, _OPEN, _CLOSE)
    endings = channels.ENDINGS
    thinking = channels.THINKING
    content = channels.CONTENT
    signs = (CHANNEL, f"{CONSTRAIN}xml", "rfl:parameter")

    def reply(self, parts: Parts) -> Expression:
        header_end = parts.shared("header", None, marker(_HEADER_END))
        calls = (
            sequence(Text(tool.name), header_end, parts.arguments(tool, _ELEMENTS, _markup))
            for tool in parts.request.tools
        )
        return channels.reply_of(parts, sequence(Text(RECIPIENT), choice(*calls)))

    def stream(self, output: Output, expected: Expected) -> MessageStream:
        return MessageStream(
            _Reader(output, expected.signatures, expected.in_reasoning), output, self.markers
        )

    def write_calls(self, calls: Sequence[Call]) -> str:
        return "\n".join(
            RECIPIENT
            + each["name"]
            + _HEADER_END
            + written_arguments(each["arguments"], _ELEMENTS)[:-1]
            + CALL
            for each in (call["function"] for call in calls)
        )


def _markup(text: str) -> Expression:
    """The line break after an element is optional."""
    return sequence(marker(text[:-1]), optional(Text("\n"))) if text.endswith("\n") else marker(text)


class _Reader(channels.ChannelReader):
    def __init__(self, output: Output, signatures: Mapping[str, Signature], in_reasoning: bool) -> None:
        super().__init__(output, signatures, in_reasoning)
        self._signatures = signatures

    def begin_call(self, recipient: str) -> channels.CallBody:
        self._output.begin_call(recipient)
        return _Elements(TypedArguments(self._output, self._signatures.get(recipient, Signature({}))))


class _Elements(channels.CallBody):
    """A tag counts at the start of a line. A closing tag also counts if only a tag or the end follows it."""

    def __init__(self, arguments: TypedArguments) -> None:
        self._arguments = arguments
        self._tag: list[str] | None = None
        self._in_value = self._at_line_start = False
        # What is no part of the value if the value ends here: a closing tag, a newline, or both.
        self._held = ""

    def text(self, text: str) -> None:
        if self._tag is not None:
            line, newline, text = text.partition("\n")
            self._tag.append(line)
            if newline:
                self._begin_value(newline)
        if self._in_value and text:
            if text == "\n" and self._held == _CLOSE:
                self._held += text
            else:
                self._arguments.add(self._held + text.removesuffix("\n"))
                self._held = "\n" if text.endswith("\n") else ""
            self._at_line_start = text.endswith("\n")

    def marker(self, marker: str) -> None:
        if self._tag is not None:
            self._begin_value("")
        if self._in_value and (self._at_line_start or (marker == _OPEN and self._held)):
            self._end_value()
        if not self._in_value:
            self._tag = [] if marker == _OPEN else None
        elif marker == _OPEN:
            self.text(marker)
        else:
            self._arguments.add(self._held)
            self._held = _CLOSE

    def close(self, *, finished: bool) -> None:
        if finished and self._tag is not None:
            self._begin_value("")
        if finished and self._in_value:
            self._end_value()
        self._arguments.close(finished=finished)

    def _begin_value(self, newline: str) -> None:
        tag, self._tag = "".join(self._tag or ()), None
        is_whole_line = tag.endswith(_NAME_END)
        name, _, rest = tag.rpartition(_NAME_END) if is_whole_line else tag.partition(_NAME_END)
        self._arguments.begin(name)
        self._in_value, self._at_line_start, self._held = True, True, ""
        if rest:
            self.text(rest + newline)

    def _end_value(self) -> None:
        self._arguments.end()
        self._in_value, self._held = False, ""
