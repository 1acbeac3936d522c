"""Harmony XML, the format of Beam: each argument is an element, and a string is written as it is."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from grammarc.grammar.expressions import EMPTY, Expression, Text, choice, optional, sequence
from grammarc.syntax.json_schema import SchemaView
from grammarc.tools.definitions import is_one_line
from grammarc.tools.formats import channels
from grammarc.tools.formats.base import Format
from grammarc.tools.formats.channels import CALL, CHANNEL, CONSTRAIN, MESSAGE, RECIPIENT
from grammarc.tools.messages import Output, Reader
from grammarc.tools.parts import Parts, marker
from grammarc.tools.typed_arguments import Signature, TypedArguments, is_ambiguous, to_json
from grammarc_runtime.base.errors import GrammarError

_OPEN, _NAME_END, _CLOSE = '<rfl:parameter name="', '">', "</rfl:parameter>"
_HEADER_END = f"{CHANNEL}analysis {CONSTRAIN}xml{MESSAGE}"


class HarmonyXml(Format):
    name = "harmony-xml"
    markers = (*channels.MARKERS, _OPEN, _CLOSE)
    reasoning_opening = channels.REASONING

    def __init__(self, parts: Parts) -> None:
        closing = sequence(marker(f"\n{_CLOSE}"), optional(Text("\n")))
        shared_closing = parts.shared("closing", None, closing)

        def element(name: str, value: SchemaView) -> Expression:
            if not is_one_line(name):
                raise GrammarError(f"the argument {name!r} cannot be named in a tag; rename it")
            other_types = sequence(value.without_strings().expression(), shared_closing)
            values = choice(parts.raw_strings(value, closing), other_types)
            return sequence(marker(_OPEN), Text(f"{name}{_NAME_END}\n"), values)

        header_end = parts.shared("header", None, marker(_HEADER_END))
        calls, self._signatures = [], {}
        for tool in parts.request.tools:
            calls.append(sequence(Text(tool.name), header_end, parts.arguments(tool, element, EMPTY)))
            signature = Signature(parts.argument_types(tool))
            if any(map(is_ambiguous, signature.types.values())):
                signature = replace(signature, as_json=parts.grammar_of(parts.json_arguments(tool)))
            self._signatures[tool.name] = signature
        self._in_reasoning = parts.request.reasoning == "started"
        self.reply = channels.reply_of(parts, sequence(Text(RECIPIENT), choice(*calls)))

    @classmethod
    def kept_out_of_values(cls) -> tuple[str, ...]:
        # The quote that ends a JSON string would complete the opening tag.
        return (*channels.MARKERS, _OPEN.removesuffix('"'), _CLOSE)

    @staticmethod
    def is_used_by(chat_template: str) -> bool:
        return all(part in chat_template for part in (CHANNEL, f"{CONSTRAIN}xml", "rfl:parameter"))

    @staticmethod
    def write_call(name: str, arguments: Mapping[str, Any]) -> str:
        elements = (
            f"{_OPEN}{key}{_NAME_END}\n{value if isinstance(value, str) else to_json(value)}\n{_CLOSE}"
            for key, value in arguments.items()
        )
        return RECIPIENT + name + _HEADER_END + "\n".join(elements) + CALL

    def reader(self, output: Output) -> Reader:
        return _Reader(output, self._signatures, self._in_reasoning)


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
