r"""The characters of a Unicode property, as in `\p{Lu}`, `\p{Emoji}` or `\p{Script=Greek}`.

The `regex` package knows the names, and has the data of scripts and other properties. Which general
category a character is in is left to `unicodedata`, so that `\p{Nd}` is always what `re` means by `\d`.
"""

from __future__ import annotations

import re
import unicodedata
from functools import cache
from itertools import groupby
from typing import Any

from grammarc.grammar.expressions import Ranges, merge_ranges
from grammarc.regular.regex.classes import every_character
from grammarc.regular.work import remembered, spend

PROPERTY_ESCAPE = r"\\[pP](?:\{[^}]*\}|[A-Za-z])"
_STEPS_PER_SCAN = 10_000
_IGNORED_IN_NAMES = re.compile("[ _-]")
_NAME = re.compile("(?:([a-z]+)=)?([a-z0-9]+)")
# `regex` has these, but Unicode does not, and in Java they hold only ASCII.
_FROM_POSIX = {"alnum", "blank", "graph", "print", "word", "xdigit"}


def escape_name(escape: str) -> str:
    r"""The name in a match of PROPERTY_ESCAPE: `L` for both `\pL` and `\P{L}`."""
    return escape[2:].removeprefix("{").removesuffix("}")


def unknown_property(escape: str) -> str:
    examples = "such as Lu, Script=Greek or Emoji; correct it, or list its ranges"
    return f"{escape} is not a known Unicode property, {examples}"


def property_ranges(name: str) -> Ranges | None:
    """The characters of `\\p{name}`, or None if it names nothing. Case, spaces, `_` and `-` do not matter.

    A name with no `=` is a general category, or else a binary property, or else a script.
    """
    found = _NAME.fullmatch(_IGNORED_IN_NAMES.sub("", name.lower()))
    if not found or found[0] in _FROM_POSIX:
        return None
    key, value = found.groups()
    if key in (None, "gc", "generalcategory") and _compiled(f"gc={value}"):
        return _category(value)
    if value == "ascii" and not key:
        return ((0, 0x7F),)
    meanings = [found[0]] if key else [f"{value}=true", f"script={value}"]
    return next((_scanned(meaning) for meaning in meanings if _compiled(meaning)), None)


def _compiled(name: str) -> Any:
    """A pattern for a run of the property's characters, or None."""
    import regex

    try:
        return regex.compile(rf"\p{{{name}}}+")
    # It tries each name as a number first, which overflows for "inf".
    except (regex.error, OverflowError):
        return None


@remembered(256)
def _scanned(name: str) -> Ranges:
    spend(_STEPS_PER_SCAN)
    return tuple((run.start(), run.end() - 1) for run in _compiled(name).finditer(every_character()))


@cache
def _category(name: str) -> Ranges:
    """A name such as `Letter` covers several categories. The first character of each shows which."""
    covers = _compiled(f"gc={name}").match
    return merge_ranges(span for runs in _category_runs() if covers(chr(runs[0][0])) for span in runs)


@cache
def _category_runs() -> list[list[tuple[int, int]]]:
    runs: dict[str, list[tuple[int, int]]] = {}
    start = 0
    for category, run in groupby(map(unicodedata.category, every_character())):
        end = start + len(list(run))
        runs.setdefault(category, []).append((start, end - 1))
        start = end
    return list(runs.values())
