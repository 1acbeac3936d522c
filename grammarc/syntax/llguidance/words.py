"""Cuts a grammar's text into *words*: names, literals and punctuation."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from grammarc.grammar.source import Source
from grammarc_runtime.base.slips import pasting_slip

_WORD = re.compile(
    r"""(?:[ \t]++|(?:\#|//)[^\r\n]*+)*+(?:
        (?P<STRING>"(?:[^"\\\r\n]++|\\.)*+"(?:i\b)?)
      | (?P<REGEX>/(?:[^/\\]++|\\[\s\S])++/[imslux]*+)
      | (?P<NAME>_*+[A-Za-z](?:\w|-(?!>))*+)
      | (?P<NUMBER>[0-9]++(?:\.[0-9]++)?)
      | (?P<TOKEN><[^<>\s]++>)
      | (?P<DIRECTIVE>%[a-z_]++)
      | (?P<BREAK>[\r\n])
      | (?P<END>\Z)
      | (?P<SIGN>->|\.\.|::|[-:|&~()\[\]{},=.*+?!@])
      | (?P<STRAY>[\s\S])
    )""",
    re.VERBOSE | re.ASCII,
)
_BEFORE_JSON = ("%json", "%regex", "%llguidance")
_JSON_START = re.compile(r"\s*+(?:(?P<boolean>true|false)\b|(?=\{))")
_JSON_BRACES = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?|(?P<open>\{)|(?P<close>\})')
_ESCAPE = re.compile(r'\\(?:x(?P<code>[0-9a-fA-F]{2})|u[0-9a-fA-F]{4}|["\\/bfnrt]|(?P<unknown>.))')
_STRAYS = {
    '"': "this string is not closed on its line",
    "/": "this regex is not closed",
    "'": "strings take double quotes",
    "<": 'this token is not closed; write it as <name> with no spaces, or "<" for the character',
    "\\": "a \\ does not join lines in this dialect; put the rule's body in parentheses",
}


class Word(NamedTuple):
    """The `kind` of punctuation, and of a directive, is its text."""

    kind: str
    text: str
    offset: int


def words_of(source: Source) -> Iterator[Word]:
    """The last is END. The JSON after a directive is one word."""
    offset = 0
    while True:
        found = _WORD.match(source.text, offset)
        assert found and found.lastgroup
        kind, text, offset = found.lastgroup, found[found.lastgroup], found.end()
        start = offset - len(text)
        if kind == "STRAY":
            problem = _STRAYS.get(text, f"unexpected character {text!r}")
            raise source.error(pasting_slip(source.text, start) or problem, start)
        yield Word(text if kind in ("SIGN", "DIRECTIVE") else kind, text, start)
        if kind == "END":
            return
        if text in _BEFORE_JSON:
            yield (value := _json_after(source, text, offset))
            offset = value.offset + len(value.text)


def text_of(string: Word, source: Source) -> str:
    """The text of a STRING, which is written as in JSON, or with `\\xHH`."""

    def as_json(escape: re.Match[str]) -> str:
        if escape["unknown"]:
            known = r"the escapes are \" \\ \/ \b \f \n \r \t \xHH and \uHHHH"
            raise source.error(f"a string cannot hold {escape[0]}; {known}", string.offset + escape.start())
        return f"\\u00{escape['code']}" if escape["code"] else escape[0]

    quoted = string.text.removesuffix("i")
    text: str = json.loads(_ESCAPE.sub(as_json, quoted), strict=False) if "\\" in quoted else quoted[1:-1]
    return encodable(text, source, string.offset)


def encodable(text: str, source: Source, offset: int) -> str:
    if lone := re.search(r"[\ud800-\udfff]", text):
        problem = f"this holds the lone surrogate U+{ord(lone[0]):X}, which UTF-8 cannot encode"
        raise source.error(f"{problem}; write the whole character", offset)
    return text


def _json_after(source: Source, directive: str, offset: int) -> Word:
    start = _JSON_START.match(source.text, offset)
    if not start:
        raise source.error(f"{directive} must be followed by a JSON object, as in {directive} {{}}", offset)
    if start["boolean"]:
        return Word("JSON", start["boolean"], start.start("boolean"))
    depth = 0
    for piece in _JSON_BRACES.finditer(source.text, start.end()):
        depth += (piece.lastgroup == "open") - (piece.lastgroup == "close")
        if not depth:
            return Word("JSON", source.text[start.end() : piece.end()], start.end())
    raise source.error(f"the JSON after {directive} is never closed; add a }}", start.end())
