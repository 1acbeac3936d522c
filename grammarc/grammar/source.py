"""A grammar's text, and the translation of offsets in it to locations."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from grammarc_runtime.base.errors import GrammarError, Location
from grammarc_runtime.base.text import BYTE_ORDER_MARK, EncodingError, decode, with_lf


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
        try:
            text = decode(path.read_bytes(), str(path))
        except OSError as error:
            raise GrammarError(f"cannot read the file: {error.strerror}", Location(str(path))) from None
        except EncodingError as error:
            raise GrammarError(error.message, error.location) from None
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
