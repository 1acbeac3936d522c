r"""Translates a pattern of Rust's regex crate, which Pydantic validates with, into a schema's dialect.

Only the structure is parsed here. Which characters a class, an escape or a letter matches is asked of
Pydantic's own engine, so `\w`, `[[:alpha:]&&[^x]]` and `(?i)k` cannot disagree with it, whichever version of
Unicode it has.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from pydantic_core import SchemaError, SchemaValidator, core_schema

from grammarc.grammar.expressions import LAST_CODE_POINT, intersect_ranges, merge_ranges
from grammarc.regular.dfa import ENCODABLE
from grammarc.regular.regex.classes import every_character
from grammarc.syntax.cursor import Cursor
from grammarc.syntax.json_schema.patterns import UnsupportedPattern

_SPACING = re.compile(r"(?:\s|#.*)*")
_FLAGS = re.compile(r"\(\?([a-zA-Z]*)(?:-([a-zA-Z]*))?([:)])")
_GROUP = re.compile(r"\((?:\?P?<[^>]*>)?")
_QUANTIFIER = re.compile(r"([*+?]|\{[^}]*\})\??")
_ANCHOR = re.compile(r"[$^]|\\(?:b\{(?:start|end)(?:-half)?\}|[AzbB<>])")
_CHARACTER = re.compile(r"\\(?:[pPxuU]\{[^}]*\}|[pP].|x..|u.{4}|U.{8}|.)|[^\[]", re.DOTALL)
_LETTER_ESCAPE = re.compile(r"\\[a-zA-Z]")
_FIRST_NON_ASCII = 0x80
_WORD_ANCHORS = {
    r"\b": "(?<=W)(?!W)|(?<!W)(?=W)",
    r"\B": "(?<=W)(?=W)|(?<!W)(?!W)",
    r"\<": "(?<!W)(?=W)",
    r"\>": "(?<=W)(?!W)",
    r"\b{start}": "(?<!W)(?=W)",
    r"\b{end}": "(?<=W)(?!W)",
    r"\b{start-half}": "(?<!W)",
    r"\b{end-half}": "(?!W)",
}
_LINE_ANCHORS = {"^": r"(?<![^\n])", "$": r"(?![^\n])"}
_CRLF_ANCHORS = {"^": r"(?<![^\r\n])(?!(?<=\r)\n)", "$": r"(?![^\r\n])(?!(?<=\r)\n)"}


def translated(pattern: str) -> str:
    """The engine has already compiled `pattern`, so it is known to be well formed."""
    return _Translator(pattern).group(frozenset("u"))


class _Translator(Cursor):
    def group(self, flags: frozenset[str]) -> str:
        """All up to the end of the group that is open. A change of flags lasts that long."""
        pieces: list[str] = []
        is_repeatable = False
        while True:
            if "x" in flags:
                self.take(_SPACING)
            if self.at == len(self.text) or self.skip(")"):
                return "".join(pieces)
            if found := self.take(_QUANTIFIER):
                # Rust also repeats anchors, and what is already repeated.
                repeated = pieces.pop() if is_repeatable else f"(?:{pieces.pop()})"
                pieces.append(repeated + "".join(found[1].split()))
                is_repeatable = False
            elif found := self.take(_ANCHOR):
                pieces.append(_anchor(found[0], flags))
                is_repeatable = False
            elif found := self.take(_FLAGS):
                changed = flags.union(found[1]).difference(found[2] or "")
                if found[3] == ")":
                    flags = changed
                else:
                    pieces.append(f"(?:{self.group(changed)})")
                    is_repeatable = True
            else:
                pieces.append(self._item(flags))
                is_repeatable = True

    def _item(self, flags: frozenset[str]) -> str:
        if self.skip("|"):
            return "|"
        if self.take(_GROUP):
            return f"(?:{self.group(flags)})"
        found = self.take(_CHARACTER)
        return _characters(found[0] if found else self._class(flags), flags)

    def _class(self, flags: frozenset[str]) -> str:
        """Classes nest, and a `]` may stand for itself. One ends at the first `]` that makes it valid."""
        start = self.at
        while end := self.text.find("]", self.at) + 1:
            self.at = end
            try:
                _validator(_with_flags(self.text[start:end], flags))
            except SchemaError:
                continue
            return self.text[start:end]
        raise UnsupportedPattern("a class is not finished")


def _anchor(anchor: str, flags: frozenset[str]) -> str:
    if anchor in _WORD_ANCHORS:
        return "(?:" + _WORD_ANCHORS[anchor].replace("W", _characters(r"\w", flags - {"i"})) + ")"
    if "m" in flags and anchor in _LINE_ANCHORS:
        return (_CRLF_ANCHORS if "R" in flags else _LINE_ANCHORS)[anchor]
    return "^" if anchor in ("^", r"\A") else "$"


def _with_flags(item: str, flags: frozenset[str]) -> str:
    return f"(?{''.join(sorted(flags))}{'' if 'u' in flags else '-u'}:{item})"


def _validator(pattern: str) -> SchemaValidator:
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))


@lru_cache(maxsize=1024)
def _characters(item: str, flags: frozenset[str]) -> str:
    """A class of the characters that `item`, which matches one character, can match."""
    if len(item) == 1 and item != "." and ("i" not in flags or item.lower() == item.upper()):
        return rf"\u{{{ord(item):x}}}"
    item_with_flags = _with_flags(item, flags)
    matches_some = _validator(item_with_flags).isinstance_python
    matches_all = _validator(f"^{item_with_flags}*$").isinstance_python

    def runs(low: int, high: int) -> Iterator[tuple[int, int]]:
        if matches_all(text := every_character()[low : high + 1]):
            yield low, high
        elif matches_some(text):
            middle = (low + high) // 2
            yield from (*runs(low, middle), *runs(middle + 1, high))

    if item.isascii() and "i" not in flags and not _LETTER_ESCAPE.search(item):
        # Such an item treats all the characters past ASCII alike.
        spans = [(point, point) for point in range(_FIRST_NON_ASCII) if matches_all(chr(point))]
        spans += [(_FIRST_NON_ASCII, LAST_CODE_POINT)] * matches_all(chr(_FIRST_NON_ASCII))
    else:
        spans = [run for low, high in ENCODABLE for run in runs(low, high)]
    ranges = intersect_ranges(merge_ranges(spans), ENCODABLE)
    return "[" + "".join(rf"\u{{{low:x}}}-\u{{{high:x}}}" for low, high in ranges) + "]"
