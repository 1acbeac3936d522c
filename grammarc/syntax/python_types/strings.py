"""Strings and bytes."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from grammarc.grammar.expressions import LAST_CODE_POINT, Ranges
from grammarc.regular.dfa import Dfa
from grammarc.syntax.json_schema.formulas import Formula, InShape
from grammarc.syntax.json_schema.patterns import pattern_formula, python_pattern_formula
from grammarc.syntax.json_schema.shapes import StringShape
from grammarc.syntax.json_schema.spelling import ranges_of
from grammarc.syntax.python_types.context import Context, Core, Json, also, either, lengths, matching
from grammarc.syntax.python_types.rust_patterns import translated
from grammarc_runtime.base.limits import Limits

_NOT_SPACE = r"[^\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"
_STRIPPED = rf"(?:{_NOT_SPACE}(?:[\s\S]*{_NOT_SPACE})?)?"
_ASCII = r"[\x00-\x7f]*"
# By the number of bytes in UTF-8.
_CHARACTERS: dict[int, Ranges] = {
    1: ((0, 0x7F),),
    2: ((0x80, 0x7FF),),
    3: ((0x800, 0xFFFF),),
    4: ((0x10000, LAST_CODE_POINT),),
}
# Each byte that is counted takes a state.
_MOST_BYTES_COUNTED = 256
_BASE64_DIGITS = string.ascii_uppercase + string.ascii_lowercase + string.digits
STANDARD_DIGITS, URL_SAFE_DIGITS = "+/", "-_"


def text_schema(core: Core, context: Context) -> Json:
    least, most = (context.setting(core, name, "str_") for name in ("min_length", "max_length"))
    patterns = [core["pattern"]] if core.get("pattern") is not None else []
    patterns += core.get("later_patterns", ())
    parts = [context.strings_in(_language_of(pattern, core, context)) for pattern in patterns]
    # Pydantic checks what is left after stripping, which is the string itself if there is nothing to strip.
    if context.setting(core, "strip_whitespace", "str_") and (least or patterns):
        parts.append(matching(_STRIPPED))
    if core.get("ascii_only"):
        parts.append(matching(_ASCII))
    return also(*parts or [{"type": "string"}]) | lengths(least, most)


def _language_of(pattern: str | re.Pattern[str], core: Core, context: Context) -> RustRegex | PythonRegex:
    if isinstance(pattern, re.Pattern):
        return PythonRegex(pattern.pattern, pattern.flags)
    return (
        PythonRegex(pattern) if context.setting(core, "regex_engine") == "python-re" else RustRegex(pattern)
    )


def bytes_schema(core: Core, context: Context) -> Json:
    least, most = core.get("min_length", 0), core.get("max_length")
    encoding = context.scope.config.get("val_json_bytes", "utf8")
    if encoding == "base64":
        return either(
            *(
                base64_schema(digits, least, most, padded=False)
                for digits in (STANDARD_DIGITS, URL_SAFE_DIGITS)
            )
        )
    if encoding == "hex":
        return matching("(?:[0-9A-Fa-f]{2})*") | lengths(2 * least, most and 2 * most)
    if most is None and least <= 1:
        return {"type": "string"} | lengths(least, None)
    if max(least, most or 0) <= _MOST_BYTES_COUNTED:
        return context.strings_in(Utf8Length(least, most))
    return either(
        matching(_ASCII) | lengths(least, most), {"type": "string"} | lengths(least, most and most // 4)
    )


def base64_schema(last_digits: str, least: int, most: int | None, *, padded: bool) -> Json:
    """The encodings of `least` to `most` bytes. Unless `padded`, the `=` may be left out."""
    digit = f"[A-Za-z0-9{re.escape(last_digits)}]"
    # By the number of bytes that are left over from groups of three. The unused bits must be zero.
    endings = [("", 0, 0), (f"{digit}[AQgw]==", 1, 4), (f"{digit}{{2}}[AEIMQUYcgkosw048]=", 2, 4)]
    if not padded:
        endings += [(ending.rstrip("="), spare, spare + 1) for ending, spare, _ in endings[1:]]
    if not least and most is None:
        return matching(f"(?:{digit}{{4}})*(?:{'|'.join(ending for ending, _, _ in endings)})")
    options = []
    for ending, spare, width in endings:
        fewest_groups = max(0, -((spare - least) // 3))
        longest = None if most is None else (most - spare) // 3 * 4 + width
        if longest is None or longest >= fewest_groups * 4 + width:
            options.append(
                matching(f"(?:{digit}{{4}})*{ending}") | lengths(fewest_groups * 4 + width, longest)
            )
    return either(*options)


def in_language(language: Dfa) -> Formula:
    return InShape(StringShape(language=language))


@dataclass(frozen=True)
class RustRegex:
    pattern: str

    def formula(self, limits: Limits) -> Formula:
        return pattern_formula(translated(self.pattern), limits)


@dataclass(frozen=True)
class PythonRegex:
    pattern: str
    flags: int = 0

    def formula(self, limits: Limits) -> Formula:
        return python_pattern_formula(self.pattern, self.flags, limits)


@dataclass(frozen=True)
class Utf8Length:
    least: int
    most: int | None

    def formula(self, limits: Limits) -> Formula:
        def successors(count: int) -> Iterator[tuple[Ranges, int]]:
            for width, ranges in _CHARACTERS.items():
                if self.most is None:
                    yield ranges, min(count + width, self.least)
                elif count + width <= self.most:
                    yield ranges, count + width

        return in_language(Dfa.build(0, successors, lambda count: count >= self.least, limits=limits))


class _Decoding(NamedTuple):
    """The bits that are not yet part of a byte, and the range of each byte that the character still needs."""

    bits: str = ""
    needed: tuple[range, ...] = ()


@dataclass(frozen=True)
class Base64Text:
    """Padded Base64 whose bytes are UTF-8."""

    last_digits: str

    def formula(self, limits: Limits) -> Formula:
        def successors(state: _Decoding | int) -> Iterator[tuple[Ranges, _Decoding | int]]:
            """A number is how much padding is left to write."""
            if isinstance(state, int):
                yield from [(ranges_of("="), state - 1)] * (state > 0)
                return
            if state.bits and "1" not in state.bits and not state.needed and len(state.bits) < 6:
                yield ranges_of("="), len(state.bits) // 2 - 1
            for value, digit in enumerate(_BASE64_DIGITS + self.last_digits):
                bits = f"{state.bits}{value:06b}"
                if len(bits) < 8:
                    yield ranges_of(digit), _Decoding(bits, state.needed)
                elif (needed := _after_byte(state.needed, int(bits[:8], 2))) is not None:
                    yield ranges_of(digit), _Decoding(bits[8:], needed)

        start: _Decoding | int = _Decoding()
        return in_language(Dfa.build(start, successors, lambda state: state in (0, start), limits=limits))


def _after_byte(needed: tuple[range, ...], byte: int) -> tuple[range, ...] | None:
    """None if UTF-8 has no such byte here."""
    if needed:
        return needed[1:] if byte in needed[0] else None
    if byte < 0x80:
        return ()
    if not 0xC2 <= byte <= 0xF4:
        return None
    # These rule out overlong forms, surrogates, and what lies past the last code point.
    second = range({0xE0: 0xA0, 0xF0: 0x90}.get(byte, 0x80), {0xED: 0xA0, 0xF4: 0x90}.get(byte, 0xC0))
    return (second, *[range(0x80, 0xC0)] * ((byte >= 0xE0) + (byte >= 0xF0)))
