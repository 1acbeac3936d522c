"""The characters that one class or literal matches. `re` itself is asked about its own, so the two agree."""

from __future__ import annotations

import re
import sys
from array import array
from bisect import bisect_left, bisect_right
from functools import cache, lru_cache
from re import _compiler, _constants, _parser  # type: ignore[attr-defined, unused-ignore]
from typing import Any

from grammarc.grammar.expressions import (
    LAST_CODE_POINT,
    Ranges,
    complement_ranges,
    intersect_ranges,
    merge_ranges,
)

_BLOCK = 256
_SHORTHANDS = {
    members[0][1]: escape for escape, (kind, members) in _parser.CATEGORIES.items() if kind is _constants.IN
}


@cache
def shorthand_ranges(escape: str, ascii_only: bool = False) -> Ranges:
    r"""The characters of `\d`, `\w`, `\s` or their capitals."""
    if escape.isupper():
        return complement_ranges(shorthand_ranges(escape.lower(), ascii_only))
    characters = "".join(map(chr, range(128))) if ascii_only else every_character()
    runs = re.finditer(escape + "+", characters, re.ASCII if ascii_only else 0)
    return tuple((run.start(), run.end() - 1) for run in runs)


@lru_cache(maxsize=4096)
def class_ranges(kind: Any, value: Any, flags: int) -> Ranges:
    """The characters of a LITERAL, NOT_LITERAL or IN item of `re`'s parser."""
    exact = _case_sensitive_ranges(kind, value, bool(flags & re.ASCII))
    if not flags & re.IGNORECASE:
        return exact
    item = _parser.SubPattern(_parser.State(), [(kind, list(value) if kind is _constants.IN else value)])
    mode = re.IGNORECASE | (re.ASCII if flags & re.ASCII else re.UNICODE)
    cased, uncased = _cased_characters()
    folded = [(point, point) for point in map(ord, _compiler.compile(item, mode.value).findall(cased))]
    return merge_ranges([*intersect_ranges(exact, uncased), *folded])


@lru_cache(maxsize=4096)
def in_any_case(ranges: Ranges) -> Ranges:
    """With every character that Unicode folds to the same as one of these, as ECMA-262 and Rust ignore case.

    `re` differs: it also takes the Turkish İ and ı for an i.
    """
    points, alike = _case_folding()
    within = (points[bisect_left(points, low) : bisect_right(points, high)] for low, high in ranges)
    others = {other for run in within for point in run for other in alike[point]}
    return merge_ranges([*ranges, *((point, point) for point in others)])


def class_members(ranges: Ranges) -> str:
    """The ranges as `re` reads them between brackets."""
    return "".join(_escaped(low) + (f"-{_escaped(high)}" if high > low else "") for low, high in ranges)


def _escaped(point: int) -> str:
    return re.escape(chr(point)) if 0x20 <= point < 0x7F else ascii(chr(point))[1:-1]


@cache
def _case_folding() -> tuple[list[int], dict[int, list[int]]]:
    """The cased characters in order, and for each, all that fold to the same."""
    cased, _ = _cased_characters()
    by_fold: dict[str, list[int]] = {}
    for character in cased:
        by_fold.setdefault(character.casefold(), []).append(ord(character))
    return list(map(ord, cased)), {point: points for points in by_fold.values() for point in points}


def _case_sensitive_ranges(kind: Any, value: Any, ascii_only: bool) -> Ranges:
    match kind:
        case _constants.LITERAL:
            return ((value, value),)
        case _constants.NOT_LITERAL:
            return complement_ranges(((value, value),))
        case _constants.RANGE:
            return (value,)
        case _constants.CATEGORY:
            return shorthand_ranges(_SHORTHANDS[value], ascii_only)
    negated = value[0][0] is _constants.NEGATE
    members = (_case_sensitive_ranges(inner, argument, ascii_only) for inner, argument in value[negated:])
    ranges = merge_ranges(span for member in members for span in member)
    return complement_ranges(ranges) if negated else ranges


@cache
def every_character() -> str:
    encoding = "utf-32-le" if sys.byteorder == "little" else "utf-32-be"
    return array("I", range(LAST_CODE_POINT + 1)).tobytes().decode(encoding, "surrogatepass")


@cache
def _cased_characters() -> tuple[str, Ranges]:
    """Every character on either side of a case mapping, and the ranges of all the others."""
    found: set[str] = set()
    for start in range(0, LAST_CODE_POINT, _BLOCK):
        block = every_character()[start : start + _BLOCK]
        if block.lower() != block or block.upper() != block:
            for character in block:
                if len(forms := {character, *character.lower(), *character.upper()}) > 1:
                    found |= forms
    return "".join(sorted(found)), complement_ranges(merge_ranges((ord(c), ord(c)) for c in found))
