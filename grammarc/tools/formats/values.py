"""Reads a value in any notation, and writes it as JSON while it arrives."""

from __future__ import annotations

import json
from contextlib import suppress

from grammarc.syntax.json_schema.notations import JSON, Notation
from grammarc.tools.formats.scanner import SPACE, Scanner, Scanning, Sink
from grammarc.tools.typed_arguments import is_json
from grammarc_runtime.templates.messages import to_json

_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
_AS_JSON = {"(": "{", ")": "}", ":": ": ", "=": ": "}
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "\\": "\\", "'": "'", '"': '"', "/": "/"}
_HEX_DIGITS = "0123456789abcdefABCDEF"


class ValueReader:
    """An ending cuts a value short anywhere, and one of `breaks` does so outside its strings."""

    def __init__(
        self,
        scanner: Scanner,
        notation: Notation,
        endings: tuple[str, ...] = (),
        breaks: tuple[str, ...] = (),
    ) -> None:
        self._scanner, self._notation = scanner, notation
        self._endings, self._breaks = endings, (*endings, *breaks)
        self.depth = 0
        self.has_guessed = False
        """Whether it has taken a bare word for a string."""

    def read(self, write: Sink) -> Scanning[bool]:
        """One value. Returns whether it was whole. JSON is passed on as it is."""
        if self._notation != JSON:
            return (yield from self._translate(write))
        return (yield from self.pass_on(write, stops_at_end=True))

    def pass_on(self, write: Sink, *, stops_at_end: bool) -> Scanning[bool]:
        """Text that may hold JSON, up to a break or, with `stops_at_end`, the end of its first value."""
        scanner = self._scanner
        stops = (*'"{}[]', *self._breaks)
        while (stop := (yield from scanner.until(stops, write))) and stop not in self._breaks:
            write(stop)
            scanner.position += 1
            self.depth += (stop in ("{", "[")) - (stop in ("}", "]"))
            if stop == '"':
                yield from self._json_string(write)
            elif stops_at_end and self.depth <= 0:
                return True
        return False

    def json_string(self) -> Scanning[str | None]:
        """The value of the JSON string that is next, if it is one."""
        pieces = ['"']
        yield from self._scanner.skip()
        if (yield from self._scanner.take_exactly('"')):
            yield from self._json_string(pieces.append)
        with suppress(ValueError):
            return str(json.loads("".join(pieces)))
        return None

    def _json_string(self, write: Sink) -> Scanning[None]:
        """No JSON string holds a line break, so one that has lost its quote cannot swallow a closing tag."""
        scanner = self._scanner
        while (
            stop := (yield from scanner.until(('\\"', "\\\\", '"', "\n", *self._endings), write))
        ) is not None:
            if stop in self._endings:
                return
            write(stop)
            scanner.position += len(stop)
            if stop in ('"', "\n"):
                return

    def _translate(self, write: Sink) -> Scanning[bool]:
        scanner, notation = self._scanner, self._notation
        stops, comma = (*notation.punctuation, *notation.quotes, *self._breaks), ""
        while True:
            pieces: list[str] = []
            stop = yield from scanner.until(stops, pieces.append)
            word = "".join(pieces).strip(SPACE)
            is_cut = stop is None or stop in self._breaks
            if is_cut and self.depth:
                return False
            if word or stop not in (None, *")]},"):
                write(comma)
            comma = ", " if stop == "," else ""
            if stop in (":", "="):
                write(to_json(word) if word else "")
            elif word:
                write(self._bare_value(word))
            if stop is None or is_cut:
                return bool(word)
            scanner.position += len(stop)
            if stop in notation.quotes:
                if not (yield from self._string(stop, write)):
                    return False
            elif stop != ",":
                write(_AS_JSON.get(stop, stop))
                self.depth += (stop in "([{") - (stop in ")]}")
            if self.depth <= 0:
                return True

    def _bare_value(self, word: str) -> str:
        word = _CONSTANTS.get(word, word)
        self.has_guessed |= not is_json(word)
        return word if is_json(word) else to_json(word)

    def _string(self, quote: str, write: Sink) -> Scanning[bool]:
        scanner, escapes = self._scanner, () if self._notation.fence else ("\\",)

        def add(text: str) -> None:
            write(to_json(text)[1:-1])

        write('"')
        stops = (quote, *escapes, *self._endings)
        while (stop := (yield from scanner.until(stops, add))) and stop not in self._endings:
            scanner.position += len(stop)
            if stop != quote:
                write((yield from self._escape()))
            elif self._notation.fence or (yield from self._is_at_end_of_value()):
                write('"')
                return True
            else:
                add(quote)
        return False

    def _is_at_end_of_value(self) -> Scanning[bool]:
        """Some templates escape no quote within a string, so their models may not either."""
        scanner = self._scanner
        start = scanner.position
        yield from scanner.skip()
        is_end = (yield from scanner.next_is((*",:=)]}", *self._breaks))) or scanner.position == len(
            scanner.text
        )
        scanner.position = start
        return bool(is_end)

    def _escape(self) -> Scanning[str]:
        """As JSON spells it. A backslash that begins no escape stands for itself."""
        scanner = self._scanner
        start, letter = scanner.position, (yield from scanner.next_is((*_ESCAPES, "x", "u")))
        scanner.position += bool(letter)
        if letter in _ESCAPES:
            return to_json(_ESCAPES[letter])[1:-1]
        count = {"x": 2, "u": 4}.get(letter or "", 0)
        for _ in range(count):
            scanner.position += bool((yield from scanner.next_is(_HEX_DIGITS)))
        if count and len(digits := scanner.text[start + 1 : scanner.position]) == count:
            return f"\\u{digits:0>4}"
        scanner.position = start
        return "\\\\"


def as_json(text: str, notation: Notation) -> str | None:
    """The JSON of a whole value that is written in the notation, or None."""
    scanner, pieces = Scanner(text, is_whole=True), list[str]()
    reader = ValueReader(scanner, notation)
    # All the text is there, so it never pauses.
    next(reader.read(pieces.append), None)
    written = "".join(pieces)
    is_all = not reader.has_guessed and not text[scanner.position :].strip(SPACE)
    return written if is_all and is_json(written) else None
