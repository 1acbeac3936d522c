"""The one grammar type that every syntax ends in."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from grammarc.grammar.expressions import Expression
from grammarc.grammar.source import Source
from grammarc_runtime.base.errors import ArgumentError, GrammarWarning, Location


@dataclass(frozen=True, slots=True)
class Rule:
    """`label` is the name that the author knows the rule by; a rule made up by a reader has none."""

    body: Expression
    label: str | None = None
    location: Location | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Grammar:
    """A context-free language, from `parse` or composed. Public: `accepts`, `syntax`, `warnings`."""

    # Every Reference names a key of `rules`. Rules may be unreachable or derive nothing.
    rules: Mapping[str, Rule]
    root: str
    syntax: str
    """The name of the syntax that it was read from."""
    source: Source
    warnings: tuple[GrammarWarning, ...] = ()
    """What reading it warned of."""
    # The other files that were read, which a build must watch.
    imports: tuple[Path, ...] = ()

    def accepts(self, text: str) -> bool:
        """Whether `text` is a sentence. Tokens that the grammar names are read by their spelling."""
        from grammarc.recognise.recogniser import find_mismatch

        if not isinstance(text, str):
            raise ArgumentError(f"accepts takes a str, not {type(text).__name__}")
        return find_mismatch(self, text) is None

    def __repr__(self) -> str:
        return f"<Grammar {self.source.name} ({self.syntax})>"
