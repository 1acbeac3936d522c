"""Reads a reply in any `Layout`. It takes any text, and makes the best of a model's slips."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from grammarc.recognise.recogniser import find_mismatch
from grammarc.tools.formats.calls import CallReader
from grammarc.tools.formats.scanner import SPACE, Scanner, Scanning
from grammarc.tools.formats.slots import markers_in
from grammarc.tools.messages import Field, Output, Reader
from grammarc.tools.parts import Expected

if TYPE_CHECKING:
    from grammarc.tools.formats.layout import Layout


class LayoutReader(Reader):
    """The line breaks next to a tag are layout, and belong to no field."""

    def __init__(self, layout: Layout, output: Output, expected: Expected) -> None:
        self._layout, self._output, self._expected = layout, output, expected
        self._scanner = Scanner()
        self._calls = CallReader(layout, self._scanner, output, expected.signatures)
        self._steps = self._reply()

    def text(self, text: str) -> None:
        self._scanner.text += text
        next(self._steps, None)

    def finish(self, rest: str) -> None:
        self._scanner.is_whole = True
        self.text(rest)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._layout, self._output, self._expected, self._scanner.text

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        """A generator cannot be saved, so the text is read again."""
        layout, output, expected, text = state
        with output.rehearsal():
            LayoutReader.__init__(self, layout, output, expected)
            self.text(text)

    def _reply(self) -> Scanning[None]:
        layout, scanner, thinking = self._layout, self._scanner, self._layout.thinking
        if self._expected.in_reasoning:
            yield from self._reasoning()
        while True:
            start = scanner.position
            if thinking and layout.is_tolerant and (yield from scanner.take(thinking.opening)):
                yield from self._reasoning()
            elif not (yield from self._takes_content_opening()) and (yield from self._is_at_calls()):
                yield from self._calls.read(layout.first_text)
            elif (stop := (yield from self._content(is_after_tag=start > 0))) is None:
                return
            elif scanner.position == start:
                yield from self._act_on(stop)

    def _takes_content_opening(self) -> Scanning[bool]:
        layout = self._layout
        for opening in filter(markers_in, (layout.content[0], layout.preamble[0] if layout.preamble else "")):
            if (yield from self._scanner.take(opening)):
                return True
        if layout.content[0].isspace():
            yield from self._scanner.take_exactly(layout.content[0])
        return False

    def _content(self, *, is_after_tag: bool) -> Scanning[str | None]:
        layout, thinking = self._layout, self._layout.thinking
        markup = (*layout.content, *(layout.preamble or ()), layout.closing, *(thinking or ()))
        stops = (*markers_in(layout.first_text, *markup), *layout.ignored, *layout.endings)
        return (yield from self._passage("content", stops, is_after_tag))

    def _act_on(self, marker: str) -> Scanning[None]:
        """A marker in the content. Most mean nothing but that a passage has ended."""
        layout, scanner, thinking = self._layout, self._scanner, self._layout.thinking
        joint = layout.preamble[1] if layout.preamble else ""
        if joint and (yield from scanner.is_at(joint + layout.first_text)):
            yield from scanner.take(joint)
        elif marker in self._calls.triggers:
            yield from self._calls.read(layout.first_text[layout.first_text.index(marker) :])
        elif thinking and marker == thinking.stop:
            yield from self._take_from(marker, thinking.closing)
        elif thinking and thinking.opening.lstrip().startswith(marker):
            yield from self._take_from(marker, thinking.opening)
            yield from self._reasoning()
        else:
            yield from self._take_from(marker, layout.content[1])

    def _reasoning(self) -> Scanning[None]:
        layout = self._layout
        assert layout.thinking is not None
        calls = self._calls.triggers[:1] if layout.is_tolerant else ()
        stops = (layout.thinking.stop, *calls, *layout.endings)
        if (stop := (yield from self._passage("reasoning_content", stops, True))) == layout.thinking.stop:
            yield from self._take_from(stop, layout.thinking.closing)

    def _take_from(self, marker: str, markup: str) -> Scanning[None]:
        """The marker, which is next, and the rest of the markup that it is in if that follows."""
        self._scanner.position += len(marker)
        yield from self._scanner.take(markup.partition(marker)[2])

    def _passage(self, field: Field, stops: tuple[str, ...], is_after_tag: bool) -> Scanning[str | None]:
        """Text up to a stop, which is returned and not taken."""
        scanner, layout = self._scanner, self._layout
        # What is layout if a tag comes next. Before any text, a tolerant format takes any whitespace so.
        held, spacing = "", SPACE if layout.is_tolerant else "\n"

        def write(text: str) -> None:
            nonlocal held, spacing
            held += text
            if held.strip(spacing):
                self._output.write(field, kept := held.rstrip("\n"))
                held, spacing = held[len(kept) :], "\n"

        if is_after_tag:
            yield from scanner.skip("\n")
        stop = yield from scanner.until(stops, write)
        if stop is None:
            write(scanner.text[scanner.position :])
        if (stop is None and spacing == "\n") or (stop in layout.endings and not layout.is_tolerant):
            self._output.write(field, held)
        self._output.end_passage()
        return stop

    def _is_at_calls(self) -> Scanning[bool]:
        """Whether calls begin here, other than with a marker that only they have."""
        layout, calls = self._layout, self._expected.calls
        if not layout.call or layout.first_text.lstrip().startswith(self._calls.triggers):
            return False
        if not layout.first_text.strip():
            return bool((yield from self._scanner.next_is(self._expected.signatures)))
        if not (yield from self._scanner.is_at(layout.unmarked_start or layout.first_text)):
            return False
        if calls is None:
            return True
        text = (yield from self._scanner.rest()).strip()
        for ending in self._layout.endings:
            text = text.removesuffix(ending)
        mismatch = find_mismatch(calls, text)
        return mismatch is None or mismatch.offset == len(text)
