"""Character classes that hold characters which their author did not mean. They are judged as written."""

from __future__ import annotations

import json
import re
import string
import unicodedata
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from grammarc.checks.lint.findings import Code, Finding
from grammarc.grammar import Grammar
from grammarc.grammar.analysis import distinct_parts
from grammarc.grammar.expressions import Characters
from grammarc.regular.regex.parser import pieces
from grammarc_runtime.base.errors import Location

_GBNF_CLASS = re.compile(r"\[(?:[^\]\\]|\\.)*\]")
_SCHEMA_PATTERN = re.compile(r'"pattern"\s*:\s*("(?:[^"\\]|\\.)*")')
_CHARACTER = r"\\x..|\\u.{4}|\\U.{8}|\\.|."
_MEMBER = re.compile(f"({_CHARACTER})(?:-({_CHARACTER}))?", re.DOTALL)
_KINDS = (string.digits, string.ascii_uppercase, string.ascii_lowercase)
_EACH_KIND = "give each kind its own range, as in A-Za-z"
_DASH_LAST = "put the - last, where it stands for itself"


class _Mistake(NamedTuple):
    cause: str
    # The characters that the class holds by mistake.
    strays: str
    fix: str


def in_grammar(grammar: Grammar) -> Iterator[Finding]:
    source = grammar.source
    if grammar.syntax == "regex":
        yield from in_pattern(source.text, source.locate)
    elif grammar.syntax == "json-schema":
        for keyword in _SCHEMA_PATTERN.finditer(source.text):
            yield from in_pattern(json.loads(keyword[1]), partial(_always, source.locate(keyword.start(1))))
    else:
        for part in (part for rule in grammar.rules.values() for part in distinct_parts(rule.body)):
            if isinstance(part, Characters) and (place := part.location) and place.line_text and place.column:
                written = _GBNF_CLASS.match(place.line_text, place.column - 1)
                yield from _judge(written[0], place) if written else ()


def in_pattern(pattern: str, locate: Callable[[int], Location]) -> Iterator[Finding]:
    for piece in pieces(pattern):
        if piece[0].startswith("[") and len(piece[0]) > 2:
            yield from _judge(piece[0], locate(piece.start()))


def _always(location: Location, _offset: int) -> Location:
    return location


def _judge(written: str, location: Location) -> Iterator[Finding]:
    negated = written.startswith("[^")
    body = written[1 + negated : -1].replace('\\"', '"')
    checks = (_string_syntax, _posix_name, _number_range, _wide_range, _separators)
    if mistake := next(filter(None, (check(body) for check in checks)), None):
        strays = " and ".join(mistake.strays) if len(mistake.strays) < 3 else " ".join(mistake.strays)
        message = f"the class {written} {'excludes' if negated else 'admits'} {strays}: {mistake.cause}"
        yield Finding(Code.SUSPICIOUS_CLASS, location, message, mistake.strays[0], mistake.fix)


def _string_syntax(body: str) -> _Mistake | None:
    if quoted := re.fullmatch(r"""([ur]{0,2})(["'])(.*-.*)\2""", body):
        prefix, quote, inner = quoted.groups()
        fix = f"leave only {inner.replace(quote, '')} between the brackets"
        return _Mistake("inside brackets, the marks around a string are characters too", prefix + quote, fix)
    return None


def _posix_name(body: str) -> _Mistake | None:
    if named := re.search(r"(?:\[|^):(alnum|alpha|blank|digit|lower|print|punct|space|upper|xdigit):$", body):
        cause = "POSIX classes are not supported, so the name is taken letter by letter"
        return _Mistake(cause, ":" + "".join(dict.fromkeys(named[1])), "list the characters, as in [a-zA-Z]")
    return None


def _number_range(body: str) -> _Mistake | None:
    numbers = re.fullmatch(r"(0|[1-9][0-9]{0,8})-([1-9][0-9]{1,8})", body)
    if not numbers or int(numbers[1]) >= int(numbers[2]):
        return None
    digits = {*numbers[1], *numbers[2], *string.digits[int(numbers[1][-1]) : int(numbers[2][0])]}
    cause = f"it is one character, not a number from {numbers[1]} to {numbers[2]}"
    return _Mistake(
        cause, "".join(sorted(digits)), "write the number digit by digit, as in [1-9] | [1-4][0-9]"
    )


def _wide_range(body: str) -> _Mistake | None:
    for low, high in _MEMBER.findall(body):
        if len(low) != 1 or len(high) != 1 or not low.isascii():
            continue
        between = "".join(map(chr, range(ord(low) + 1, min(ord(high), ord("~") + 1))))
        if not high.isascii():
            if _is_span_of_text(low, high):
                continue
            strays = "".join(each for each in between if each not in body and not each.isalnum())[:8]
            fix = _EACH_KIND if low.isalnum() else _DASH_LAST
        elif (low + high).isalnum() and not any(low in kind and high in kind for kind in _KINDS):
            strays = "".join(character for character in between if not character.isalnum())
            fix = _EACH_KIND
        elif low in "*+,." and high in string.punctuation and high != "~":
            strays = "".join(character for character in between if character not in body)[:8]
            fix = _DASH_LAST
        else:
            continue
        if strays:
            return _Mistake(f"{low}-{high} is every character from {low} to {high}", strays, fix)
    return None


def _is_span_of_text(low: str, high: str) -> bool:
    """Whether a range out of ASCII looks meant, as `!-ÿ` does, or one that ends at no letter or mark."""
    ends_latin_1 = high == "ÿ" and not low.isalnum()
    return low <= "!" or ends_latin_1 or unicodedata.category(high)[0] not in "LP"


def _separators(body: str) -> _Mistake | None:
    for separator, least in (("|", 1), (",", 2)):
        items = [item.strip() for item in body.split(separator)]
        if len(items) > least and all(re.fullmatch(r"\w+(?:-\w+)*", item) for item in items):
            fix = f"remove each {separator}, or put whole alternatives in parentheses with | between them"
            return _Mistake("inside brackets it separates nothing", separator, fix)
    return None
