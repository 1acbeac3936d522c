"""A format as data: the fixed texts of a reply, from which come its grammar and its reader.

One record covers the three common shapes of a call:

    {"name": QUOTED_NAME, "arguments": ARGUMENTS}      all in JSON
    [TOOL_CALLS]NAME[ARGS]ARGUMENTS                    a tagged name, and JSON arguments
    <function=NAME>ARGUMENTS</function>                a tagged name, and arguments that are `Elements`
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from grammarc.grammar.expressions import Expression
from grammarc.syntax.json_schema.notations import Arguments, Elements, Members
from grammarc.tools.formats.base import Format
from grammarc.tools.formats.layout_grammar import LayoutGrammar
from grammarc.tools.formats.reading import LayoutReader
from grammarc.tools.formats.slots import SLOTS, markers_in, pieces_of
from grammarc.tools.formats.writing import written_arguments
from grammarc.tools.messages import MessageStream, Output
from grammarc.tools.parts import Expected, Parts
from grammarc_runtime.templates.adaptations import calls_as_json
from grammarc_runtime.templates.messages import Call, to_json
from grammarc_runtime.templates.template import USUAL_IDS
from grammarc_runtime.templates.thinking import THINK_TAGS, Thinking


@dataclass(frozen=True, kw_only=True)
class Layout(Format):
    """A reply is any reasoning, any content, and then any calls: `opening`, each `call`, and `closing`."""

    name: str
    call: str
    """Empty if the format has no calls."""
    arguments: Arguments = field(default_factory=Members)
    opening: str = ""
    separator: str | None = ""
    """None if a reply has at most one call."""
    closing: str = ""
    content: tuple[str, str] = ("", "")
    preamble: tuple[str, str] | None = ("", "")
    """Like `content`, for content that calls follow. None if a reply has only one or the other."""
    thinking: Thinking | None = THINK_TAGS
    endings: tuple[str, ...]
    other_markers: tuple[str, ...] = ()
    """Those that a reply must not forge, such as the start of a turn or of a tool's result."""
    ignored: tuple[str, ...] = ()
    """Markers that a model may write of its own accord, and that mean nothing."""
    signs: tuple[str, ...] = ()
    id_form: str = USUAL_IDS
    is_tolerant: bool = True
    """Whether it allows what varies within a family: line breaks by tags, a lone end of reasoning, and the
    ending of the turn."""

    @cached_property
    def markers(self) -> tuple[str, ...]:  # type: ignore[override]
        shape = self.arguments
        tags = (shape.opening, shape.before_value, shape.closing) if isinstance(shape, Elements) else ()
        texts = (
            self.opening,
            self.call,
            self.separator,
            self.closing,
            *self.content,
            *(self.preamble or ()),
            *tags,
        )
        found = markers_in(*(self.thinking or ()), *filter(None, texts), shape.notation.fence)
        return tuple(dict.fromkeys((*found, *self.other_markers, *self.ignored, *self.endings)))

    @cached_property
    def first_text(self) -> str:
        """All that comes before the first slot of the first call."""
        return self.opening + pieces_of(self.call)[0]

    @cached_property
    def unmarked_start(self) -> str:
        """If no marker tells calls from content, they are the whole reply, and begin with this."""
        is_marked = markers_in(self.first_text, self.content[0])
        return "" if is_marked else "".join(self.first_text.partition(":")[:2])

    @cached_property
    def other_openings(self) -> tuple[str, ...]:
        """The markup that begins content and reasoning."""
        return tuple(
            filter(markers_in, (each[0] for each in (self.content, self.preamble, self.thinking) if each))
        )

    def reply(self, parts: Parts) -> Expression:
        return LayoutGrammar(self, parts).reply()

    def stream(self, output: Output, expected: Expected) -> MessageStream:
        return MessageStream(LayoutReader(self, output, expected), output)

    def write_calls(self, calls: Sequence[Call]) -> str:
        if not self.call:
            return calls_as_json(calls)
        separator = "\n" if self.separator is None else self.separator
        written = separator.join(self._written(call, index) for index, call in enumerate(calls))
        return (self.opening + written + self.closing).strip()

    def _written(self, call: Call, index: int) -> str:
        name, arguments = (
            call["function"]["name"],
            written_arguments(call["function"]["arguments"], self.arguments),
        )
        values = (name, to_json(name), arguments, call["id"], str(index))
        return self.call.translate(dict(zip(map(ord, SLOTS), values, strict=True)))
