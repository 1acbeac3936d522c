"""Every error and warning that grammarc raises, and the source locations they carry."""

from __future__ import annotations

import unicodedata
from dataclasses import dataclass

_EXCERPT_WIDTH = 120


@dataclass(frozen=True, slots=True)
class Location:
    """A place in a text. Lines and columns count characters from 1; `pointer` is a JSON pointer."""

    path: str
    line: int | None = None
    column: int | None = None
    line_text: str | None = None
    pointer: str | None = None

    def describe(self, message: str) -> str:
        """Return `path:line:column: message`, followed by the line and a caret when they are known."""
        place = ":".join(str(part) for part in (self.path, self.line, self.column) if part is not None)
        if self.pointer is not None:
            place += f": #{self.pointer}"
        return f"{place}: {message}{self._excerpt()}"

    def _excerpt(self) -> str:
        if self.line_text is None or self.column is None:
            return ""
        start = max(0, self.column - 1 - _EXCERPT_WIDTH * 2 // 3)
        # Control characters are blanked so that a grammar cannot send escape codes to a terminal.
        shown = "".join(c if c.isprintable() else " " for c in self.line_text[start : start + _EXCERPT_WIDTH])
        indent = sum(map(_cells, shown[: self.column - 1 - start]))
        return f"\n  {shown.rstrip()}\n  {' ' * indent}^"


def _cells(character: str) -> int:
    if unicodedata.combining(character):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


class GrammarcError(Exception):
    """The root of all errors that grammarc raises."""


class _Located(Exception):
    def __init__(self, message: str, location: Location | None = None) -> None:
        super().__init__(message, location)
        self.message = message
        self.location = location
        self.line = location.line if location else None
        self.column = location.column if location else None
        self.pointer = location.pointer if location else None

    def __str__(self) -> str:
        return self.location.describe(self.message) if self.location else self.message


class GrammarError(_Located, GrammarcError):
    """A grammar is faulty. `line` and `column`, or the JSON `pointer`, say where."""


class GrammarWarning(_Located, UserWarning):
    """A grammar compiles, but probably not to what its author meant."""


class LimitError(GrammarcError):
    """A job is larger than one of the `Limits` allows."""


class GrammarLimitError(GrammarError, LimitError):
    """A grammar passes one of the `Limits` at a place in its text."""


class NestingError(GrammarLimitError):
    """A grammar is nested more deeply than `max_nesting`."""


class ArtifactError(GrammarcError):
    """A `.grc` file cannot be read or written."""


class VocabularyError(GrammarcError):
    """A vocabulary is unreadable, lacks a token, or is not the one that a grammar was compiled for."""


class BudgetError(GrammarcError):
    """No sentence was found within `max_tokens`. `needed` is a budget that is enough, if one is known."""

    def __init__(self, message: str, needed: int | None = None) -> None:
        super().__init__(message)
        self.needed = needed


class RejectionError(GrammarcError):
    """A type's own validators rejected every result. `text` is the best of those, and `reason` says why."""

    def __init__(self, message: str, text: str = "", reason: str = "") -> None:
        super().__init__(message)
        self.text, self.reason = text, reason


class ModelError(GrammarcError):
    """A model cannot be loaded, or cannot run what was asked of it."""


class ArgumentError(GrammarcError, ValueError, TypeError):
    """An argument has the wrong type, shape or value."""


class TokenRangeError(VocabularyError, ArgumentError, IndexError):
    """A token id lies outside the vocabulary."""
