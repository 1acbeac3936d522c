"""A grammar's text, and the translation of offsets in it to locations."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from grammarc.grammar.saved_text import BYTE_ORDER_MARK, encoding_of, looks_like_unmarked_utf16, with_lf
from grammarc_runtime.base.errors import GrammarError, Location


@dataclass(frozen=True)
class Source:
    """Text with no byte-order mark. `path` is None when it came as a string.

    A file's line ends all become `\\n`, so it means the same however it was saved. A string keeps its own,
    because a carriage return inside a literal, a class or a regex was put there on purpose.
    """

    text: str
    path: Path | None = None

    @classmethod
    def from_text(cls, text: str, path: Path | None = None) -> Source:
        return cls(text.removeprefix(BYTE_ORDER_MARK), path)

    @classmethod
    def read(cls, path: Path) -> Source:
        """Read a file in UTF-8, or in UTF-16 or UTF-32 with a byte-order mark."""
        try:
            data = path.read_bytes()
        except OSError as error:
            raise GrammarError(f"cannot read the file: {error.strerror}", Location(str(path))) from None
        advice = "save the file as UTF-8, or as UTF-16 with a byte-order mark"
        if looks_like_unmarked_utf16(data):
            raise GrammarError(
                f"this looks like UTF-16 with no byte-order mark; {advice}", Location(str(path))
            )
        encoding = encoding_of(data)
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError as error:
            before = cls.from_text(with_lf(data[: error.start].decode(encoding)), path)
            problem = f"byte 0x{data[error.start]:02x} is not valid {encoding.upper()}; {advice}"
            raise before.error(problem, len(before.text)) from None
        # A tool that takes the mark for text saves the file with two.
        return cls(with_lf(text).lstrip(BYTE_ORDER_MARK), path)

    @property
    def name(self) -> str:
        return "<grammar>" if self.path is None else str(self.path)

    def locate(self, offset: int) -> Location:
        line = bisect_right(self._line_starts, offset) - 1
        return Location(self.name, line + 1, offset - self._line_starts[line] + 1, self._lines[line])

    def error(self, message: str, offset: int) -> GrammarError:
        return GrammarError(message, self.locate(offset))

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *accumulate(len(line) + 1 for line in self._lines[:-1])]
