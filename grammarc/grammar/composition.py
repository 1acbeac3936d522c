"""`sequence`, `one_of`, `repeat` and `substring`: grammars made of other grammars and of plain text."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from grammarc.grammar import Grammar, expressions
from grammarc.grammar.embedding import assembled
from grammarc.grammar.expressions import EMPTY, MAX_COUNT, Expression, Repeat, RuleReference, Text
from grammarc.grammar.source import Source
from grammarc.grammar.substrings import runs_of, whole_words
from grammarc_runtime.base.arguments import checked_switch, whole_number
from grammarc_runtime.base.errors import ArgumentError

Part: TypeAlias = Grammar | str

_SYNTAX = "composed"
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def sequence(*parts: Part) -> Grammar:
    """The parts one after another, with nothing between them. A `str` stands for exactly that text."""
    composition = _Composition("sequence")
    return composition.grammar(expressions.sequence(*composition.each_of(parts)))


def one_of(*parts: Part) -> Grammar:
    """Any one of the parts. A `str` stands for exactly that text."""
    if not parts:
        raise ArgumentError("one_of has no parts, so no text would match it; give at least one")
    composition = _Composition("one_of")
    return composition.grammar(expressions.choice(*composition.each_of(parts)))


def repeat(part: Part, *, minimum: int = 0, maximum: int | None = None, separator: Part = "") -> Grammar:
    """`part`, from `minimum` to `maximum` times (None: no bound), with `separator` between each two."""
    minimum = _checked_count("minimum", minimum)
    maximum = None if maximum is None else _checked_count("maximum", maximum)
    if maximum is not None and minimum > maximum:
        raise ArgumentError(f"minimum is {minimum}, which is more than maximum, {maximum}; swap them")
    composition = _Composition(f"repeat {minimum} {maximum}")
    item = composition.expression(checked_part(part, "the part to repeat"))
    between = composition.expression(checked_part(separator, "separator"))
    return composition.grammar(separated(item, between, minimum, maximum))


def separated(item: Expression, between: Expression, minimum: int, maximum: int | None) -> Expression:
    if between is EMPTY or maximum in (0, 1):
        return Repeat(item, minimum, maximum)
    rest = Repeat(expressions.sequence(between, item), max(minimum - 1, 0), maximum and maximum - 1)
    some = expressions.sequence(item, rest)
    return some if minimum else expressions.optional(some)


def substring(document: str, *, words: bool = False) -> Grammar:
    """Any non-empty run of the document's characters. With `words`, none that cuts a word in two."""
    if not isinstance(document, str):
        raise ArgumentError(f"the document must be a str, not {type(document).__name__}")
    if not document:
        raise ArgumentError("the document is empty, so there is nothing to quote from it")
    composition = _Composition(f"substring {checked_switch('words', words)}")
    composition.expression(checked_part(document, "the document"))
    return composition.grammar(runs_of(whole_words(document) if words else document))


def checked_part(part: object, what: str) -> Part:
    if isinstance(part, Grammar):
        return part
    if isinstance(part, str):
        if found := _SURROGATE.search(part):
            problem = f"{what} has the lone surrogate U+{ord(found[0]):X} at index {found.start()}"
            raise ArgumentError(f"{problem}, which no token can write; remove or replace it")
        # The text alone, as a member of a `str` enum may print as its name.
        return str.__str__(part)
    if isinstance(part, Mapping | type | os.PathLike):
        advice = "; read it with grammarc.parse first"
    elif isinstance(part, Iterable) and not isinstance(part, bytes):
        advice = "; for a choice among its items, write grammarc.one_of(*items)"
    else:
        advice = ""
    raise ArgumentError(f"{what} must be a Grammar or a str, not {type(part).__name__}{advice}")


def _checked_count(name: str, count: int) -> int:
    if (count := whole_number(name, count)) > MAX_COUNT:
        raise ArgumentError(f"{name} must be at most {MAX_COUNT:,}; for no bound, leave maximum out")
    return count


class _Composition:
    """A composed grammar has no text of its own. So its source is a digest of how it was made."""

    def __init__(self, operation: str) -> None:
        self._operation = operation
        self._parts: dict[str, Grammar] = {}
        self._origins: list[str] = []

    def each_of(self, parts: Iterable[object]) -> list[Expression]:
        what = f"each part of {self._operation}"
        return [self.expression(checked_part(part, what)) for part in parts]

    def expression(self, part: Part) -> Expression:
        if isinstance(part, str):
            self._origins += "text", part
            return Text(part) if part else EMPTY
        self._origins += part.syntax, part.source.text
        self._parts[name := str(len(self._parts))] = part
        return RuleReference(name)

    def grammar(self, body: Expression) -> Grammar:
        digest = hashlib.sha256("\0".join(self._origins).encode(errors="surrogatepass")).hexdigest()
        return assembled(body, self._parts, _SYNTAX, Source(f"{self._operation} {digest}"))
