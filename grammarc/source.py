"""A grammar's text, and the translation of offsets in it to locations."""

from __future__ import annotations

import codecs
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from grammarc_runtime.errors import GrammarError, Location

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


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
        return cls(text.removeprefix("\ufeff"), path)

    @classmethod
    def read(cls, path: Path) -> Source:
        """Read a file in UTF-8, or in UTF-16 or UTF-32 with a byte-order mark."""
        try:
            data = path.read_bytes()
        except OSError as error:
            raise GrammarError(f"cannot read the file: {error.strerror}", Location(str(path))) from None
        encoding = next((name for marks, name in _MARKS if data.startswith(marks)), "utf-8")
        advice = "save the file as UTF-8, or as UTF-16 with a byte-order mark"
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError as error:
            before = cls.from_text(data[: error.start].decode(encoding, errors="replace"), path)
            problem = f"byte 0x{data[error.start]:02x} is not valid {encoding.upper()}; {advice}"
            raise before.error(problem, len(before.text)) from None
        if "\0" in text[:2]:
            raise GrammarError(
                f"this looks like UTF-16 with no byte-order mark; {advice}", Location(str(path))
            )
        return cls.from_text(text.replace("\r\n", "\n").replace("\r", "\n"), path)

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
