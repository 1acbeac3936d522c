"""The grammar of a reply in any `Layout`."""

from __future__ import annotations

import re
from string import ascii_letters, digits
from typing import TYPE_CHECKING

from grammarc.grammar.expressions import (
    EMPTY,
    NOTHING,
    Characters,
    Expression,
    Repeat,
    Text,
    choice,
    optional,
    sequence,
)
from grammarc.syntax.json_schema.framed import marker
from grammarc.syntax.json_schema.marker_free import not_starting_with
from grammarc.syntax.json_schema.notations import Members
from grammarc.syntax.json_schema.spelling import ranges_of
from grammarc.tools.definitions import Tool
from grammarc.tools.formats.scanner import SPACE
from grammarc.tools.formats.slots import ARGUMENTS, ID, INDEX, NAME, QUOTED_NAME, pieces_of
from grammarc.tools.parts import Parts
from grammarc_runtime.base.errors import GrammarError
from grammarc_runtime.templates.messages import to_json
from grammarc_runtime.templates.template import MISTRAL_IDS

if TYPE_CHECKING:
    from grammarc.tools.formats.layout import Layout

_NUMBER = Repeat(Characters(ranges_of(digits)), 1, 4)
_MISTRAL_ID = Repeat(Characters(ranges_of(ascii_letters + digits)), 9, 9)
_ANY_ID = Repeat(Characters(ranges_of(ascii_letters + digits + "_-")), 1, 40)
_LINE_BREAKS = Repeat(Text("\n"), 0, 2)
# Whitespace that is all of a text, ends it, or is a line break beside a tag.
_SPARE_SPACE = re.compile(r"(\A\s+\Z|\n\s*\Z|(?<=[>\]])\n\s*|\n\s*(?=[<\]]))")


class LayoutGrammar:
    def __init__(self, layout: Layout, parts: Parts) -> None:
        self._layout, self._parts, self._request = layout, parts, parts.request
        self._text = parts.free_text(layout.markers)
        self._spare_lines = _LINE_BREAKS if layout.is_tolerant else EMPTY

    def reply(self) -> Expression:
        layout, calls = self._layout, self._calls()
        answer = NOTHING if self._request.must_call else self._parts.answer()
        if answer is None and not (layout.unmarked_start or layout.content[0].strip()):
            joint = optional(marker(layout.preamble[1])) if layout.preamble and layout.preamble[1] else EMPTY
            # Free text takes any line breaks itself.
            rest = sequence(self._reasoning(EMPTY), self._text, optional(sequence(joint, calls)))
        else:
            body = choice(self._content(answer, calls), sequence(self._spare_lines, calls))
            rest = sequence(self._reasoning(_LINE_BREAKS), body)
        return sequence(rest, optional(choice(*map(marker, layout.endings)))) if layout.is_tolerant else rest

    def _content(self, answer: Expression | None, calls: Expression) -> Expression:
        """Content that is not simply free text: it is a response, stands in tags, or must not be a call."""
        layout, parts = self._layout, self._parts
        if answer is NOTHING:
            return NOTHING
        before, after = self._markup(layout.content[0]), optional(self._markup(layout.content[1]))
        if answer is not None:
            if layout.unmarked_start:
                parts.expected.calls = parts.grammar_of(parts.shared("calls", None, calls))
            return sequence(before, answer, after)
        if layout.unmarked_start:
            no_call = not_starting_with("".join(layout.unmarked_start.split()), SPACE)
            return optional(parts.free_text(layout.markers, no_call))
        opening, joint = map(self._markup, layout.preamble) if layout.preamble else (NOTHING, NOTHING)
        return choice(sequence(before, self._text, after), sequence(opening, self._text, joint, calls))

    def _reasoning(self, padding: Expression) -> Expression:
        layout, wanted = self._layout, self._request.reasoning
        if layout.thinking is None or wanted == "none":
            return EMPTY
        opening, closing = (self._markup(each.strip("\n")) for each in layout.thinking)
        if wanted == "started":
            return sequence(self._text, closing, padding)
        thought = sequence(opening, self._text)
        return optional(
            sequence(
                self._spare_lines, optional(thought) if layout.is_tolerant else thought, closing, padding
            )
        )

    def _calls(self) -> Expression:
        layout, parts = self._layout, self._parts
        if not self._request.tools:
            return NOTHING
        # What all tools share stays outside the choice among them, which keeps each one's part small.
        start = layout.call.replace(QUOTED_NAME, NAME).index(NAME)
        before, (header, _, after) = layout.call[:start], layout.call[start:].partition(ARGUMENTS)
        named = (
            sequence(self._header(header, tool), parts.arguments(tool, layout.arguments, self._markup))
            for tool in self._request.tools
        )
        call = sequence(self._filled(before), choice(*named), self._filled(after))
        separator = None if layout.separator is None else self._markup(layout.separator)
        if layout.is_tolerant and layout.separator in ("", "\n", "\n\n"):
            separator = _LINE_BREAKS
        opening, closing = self._markup(layout.opening.lstrip("\n")), self._markup(layout.closing)
        return sequence(opening, parts.calls(call, separator), closing, self._spare_lines)

    def _header(self, header: str, tool: Tool) -> Expression:
        """From the tool's name up to its arguments."""
        layout = self._layout
        if (layout.first_text + header.replace(NAME, tool.name)).startswith(layout.other_openings):
            problem = f"in this format no tool can be named {tool.name!r}; rename it"
            raise GrammarError(problem, tool.locate("name"))
        if header.removeprefix(NAME).isspace() and isinstance(layout.arguments, Members):
            # Nothing else shows where the name ends.
            return Text(header.replace(NAME, tool.name))
        names = {NAME: Text(tool.name), QUOTED_NAME: Text(to_json(tool.name))}
        pieces = filter(None, pieces_of(header, NAME + QUOTED_NAME))
        return sequence(
            *(names.get(each) or self._parts.shared("header", each, self._filled(each)) for each in pieces)
        )

    def _filled(self, text: str) -> Expression:
        slots = {ID: _MISTRAL_ID if self._layout.id_form == MISTRAL_IDS else _ANY_ID, INDEX: _NUMBER}
        return sequence(*(slots.get(piece) or self._markup(piece) for piece in pieces_of(text)))

    def _markup(self, text: str) -> Expression:
        parts = _SPARE_SPACE.split(text) if self._layout.is_tolerant else [text]
        return sequence(
            *(optional(Text(part)) if place % 2 else marker(part) for place, part in enumerate(parts))
        )
