"""What lint reports, and how a comment silences it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from grammarc.grammar import Grammar
from grammarc.grammar.source import Source
from grammarc_runtime.base.errors import Location

_SILENCER = re.compile(r"grammarc: *ignore\[([^\]]*)\]")


class Code(StrEnum):
    """Users keep these in their grammars and scripts, so none may be renamed."""

    UNREACHABLE_RULE = "unreachable-rule"
    UNPRODUCTIVE_RULE = "unproductive-rule"
    UNUSED_START = "unused-start"
    UNBOUNDED_WHITESPACE = "unbounded-whitespace"
    SWALLOWED_KEYWORD = "swallowed-keyword"
    OVERLAPPING_TERMINALS = "overlapping-terminals"
    SUSPICIOUS_CLASS = "suspicious-class"
    UNSPELLABLE_TEXT = "unspellable-text"
    READER_WARNING = "reader-warning"


@dataclass(frozen=True, slots=True)
class Finding:
    """`example` is a text that shows the problem, where there is such a text."""

    code: Code
    location: Location
    message: str
    example: str | None
    fix: str | None


def best_location(grammar: Grammar, *candidates: Location | None) -> Location:
    return next((place for place in candidates if place), Location(grammar.source.name))


def is_silenced(finding: Finding, sources: Iterable[Source]) -> bool:
    """Whether `grammarc: ignore[code]` stands on the finding's line, or in a comment line just above it."""
    line = finding.location.line
    source = next((source for source in sources if source.name == finding.location.path), None)
    if line is None or source is None:
        return False
    *earlier, own = source.text.split("\n", line)[:line]
    above = earlier[-1] if earlier and earlier[-1].lstrip().startswith(("#", "//", '"$comment"')) else ""
    return any(finding.code in re.split(r"[\s,]+", codes) for codes in _SILENCER.findall(f"{above}\n{own}"))
