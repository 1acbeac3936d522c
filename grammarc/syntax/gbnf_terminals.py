"""The insides of GBNF's strings, character classes, token terminals and counts."""

from __future__ import annotations

import re
from dataclasses import dataclass

from grammarc.grammar.expressions import (
    EMPTY,
    LAST_CODE_POINT,
    MAX_COUNT,
    Characters,
    Expression,
    Text,
    Token,
    complement_ranges,
    merge_ranges,
)
from grammarc.grammar.source import Source
from grammarc_runtime.base.errors import GrammarWarning

_SURROGATES = range(0xD800, 0xE000)
_LAST_TOKEN_ID = 2**32 - 1
_NEEDS_DECODING = re.compile(r"[\\\ud800-\udfff]")
_ESCAPES = {
    **dict(zip("0abtnvfre", "\0\a\b\t\n\v\f\r\x1b", strict=True)),
    **{sign: sign for sign in "\\\"'/[]-^$.*+?(){}|"},
}
_HEX_DIGITS_BY_ESCAPE = {"x": 2, "u": 4, "U": 8}
_CLASS_BY_SHORTHAND = {"d": "0-9", "w": "a-zA-Z0-9_", "s": r" \t\r\n"}
_BOUNDS_BY_OPERATOR = {"*": (0, None), "+": (1, None), "?": (0, 1)}


@dataclass(frozen=True)
class TerminalReader:
    """Each method takes a whole lexeme, delimiters included, and its offset in the source."""

    source: Source
    warnings: list[GrammarWarning]

    def literal(self, lexeme: str, offset: int) -> Expression:
        text = lexeme[1:-1]
        if _NEEDS_DECODING.search(text):
            pieces, position, end = [], offset + 1, offset + len(lexeme) - 1
            while found := _NEEDS_DECODING.search(self.source.text, position, end):
                code, after = self._character(found.start())
                self._require_encodable(code, found.start(), after)
                pieces += [self.source.text[position : found.start()], chr(code)]
                position = after
            text = "".join(pieces) + self.source.text[position:end]
        return Text(text, spells_tokens=True, location=self.source.locate(offset)) if text else EMPTY

    def characters(self, lexeme: str, offset: int) -> Expression:
        negated = lexeme.startswith("[^")
        position, end = offset + 1 + negated, offset + len(lexeme) - 1
        location = self.source.locate(offset)
        if position == end:
            advice = 'write "" for that, . for any character, or \\] for a bracket in a class'
            self.warnings.append(GrammarWarning(f"{lexeme} matches the empty text; {advice}", location))
            return EMPTY
        listed = []
        while position < end:
            low, after = high, _ = self._character(position)
            if self.source.text[after] == "-" and after + 1 < end:
                high, after = self._character(after + 1)
            if low > high:
                problem = f"the range {self.source.text[position:after]!r} is reversed"
                raise self.source.error(f"{problem}; swap its ends, or write \\- for a dash", position)
            # Surrogates may be excluded, or lie within a wider range; asking for them alone is a mistake.
            if low > LAST_CODE_POINT or (not negated and low in _SURROGATES and high in _SURROGATES):
                self._require_encodable(low, position, after)
            listed.append((low, min(high, LAST_CODE_POINT)))
            position = after
        ranges = merge_ranges(listed)
        return Characters(complement_ranges(ranges) if negated else ranges, location)

    def token(self, lexeme: str, offset: int) -> Token:
        spelling, negated = lexeme.removeprefix("!"), lexeme.startswith("!")
        location = self.source.locate(offset)
        if not spelling.startswith("<["):
            for position, character in enumerate(lexeme, offset):
                self._require_encodable(ord(character), position, position + 1)
            return Token(spelling, negated=negated, location=location)
        if not re.fullmatch(r"<\[[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*\]>", spelling):
            raise self.source.error("write token ids as <[7]> or <[1,5-9]>, with no spaces", offset)
        ids = []
        for found in re.finditer(r"([0-9]+)(?:-([0-9]+))?", lexeme):
            position = offset + found.start()
            low = self._number("token id", found[1], _LAST_TOKEN_ID, position)
            high = self._number("token id", found[2] or found[1], _LAST_TOKEN_ID, position)
            if low > high:
                raise self.source.error(f"the range {low}-{high} is reversed; write {high}-{low}", position)
            ids.append((low, high))
        return Token(ids=merge_ranges(ids), negated=negated, location=location)

    def bounds(self, lexeme: str, offset: int) -> tuple[int, int | None]:
        if lexeme in _BOUNDS_BY_OPERATOR:
            return _BOUNDS_BY_OPERATOR[lexeme]
        # XGrammar writes -1 for no bound.
        found = re.fullmatch(r"\{\s*+([0-9]+)\s*+(,\s*+(?:-1|([0-9]*))\s*+)?\}", re.sub("#.*", "", lexeme))
        if not found:
            advice = "write {n} for exactly n, {n,} for at least n, {0,n} for at most n, or {m,n}"
            raise self.source.error(f"this is not a count; {advice}", offset)
        minimum = self._number("count", found[1], MAX_COUNT, offset)
        if found[2] and not found[3]:
            return minimum, None
        maximum = self._number("count", found[3] or found[1], MAX_COUNT, offset)
        if minimum > maximum:
            problem = f"the count {{{minimum},{maximum}}} is reversed"
            raise self.source.error(f"{problem}; write {{{maximum},{minimum}}}", offset)
        return minimum, maximum

    def _number(self, what: str, digits: str, largest: int, offset: int) -> int:
        digits = digits.lstrip("0") or "0"
        # The length is checked first because `int` refuses thousands of digits.
        if len(digits) > len(str(largest)) or int(digits) > largest:
            advice = "; for no upper bound write {n,}" if what == "count" else ""
            raise self.source.error(f"this {what} is too large: the most is {largest:,}{advice}", offset)
        return int(digits)

    def _character(self, position: int) -> tuple[int, int]:
        """The code point written at `position`, and the position after it."""
        text = self.source.text
        if text[position] != "\\":
            return ord(text[position]), position + 1
        letter = text[position + 1]
        if letter in _ESCAPES:
            return ord(_ESCAPES[letter]), position + 2
        if letter not in _HEX_DIGITS_BY_ESCAPE:
            raise self.source.error(_explain_unknown_escape(letter), position)
        length = _HEX_DIGITS_BY_ESCAPE[letter]
        digits = text[position + 2 : position + 2 + length]
        if not re.fullmatch(f"[0-9a-fA-F]{{{length}}}", digits):
            example = f"\\{letter}{0xE9:0{length}X}"
            raise self.source.error(
                f"\\{letter} takes exactly {length} hex digits, as in {example}", position
            )
        return int(digits, 16), position + 2 + length

    def _require_encodable(self, code: int, position: int, after: int) -> None:
        if code > LAST_CODE_POINT:
            raise self.source.error(f"U+{code:X} is beyond the last character, \\U0010FFFF", position)
        if code not in _SURROGATES:
            return
        advice = "write the whole character as \\UHHHHHHHH"
        if code < 0xDC00 and (pair := re.match(r"\\u([dD][c-fC-F][0-9a-fA-F]{2})", self.source.text[after:])):
            whole = 0x10000 + ((code - 0xD800) << 10) + int(pair[1], 16) - 0xDC00
            advice = f"write this pair as \\U{whole:08X}"
        raise self.source.error(f"U+{code:X} is a surrogate, which UTF-8 cannot encode; {advice}", position)


def _explain_unknown_escape(letter: str) -> str:
    if not letter.isprintable():
        return f"a backslash cannot escape {letter!r}; write \\\\ for a backslash"
    if members := _CLASS_BY_SHORTHAND.get(letter.lower()):
        advice = f"write the class [{'^' * letter.isupper()}{members}]"
    elif letter in "pP":
        advice = "list the ranges, as in [a-z\\u00E0-\\u00FF]"
    else:
        advice = f"write {letter} alone, or \\\\{letter} for a backslash followed by it"
    return f"GBNF has no escape \\{letter}; {advice}"
