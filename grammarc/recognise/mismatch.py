"""Where and why a text is not a sentence, in words."""

from __future__ import annotations

from dataclasses import dataclass

from grammarc.grammar.expressions import Ranges, complement_ranges, merge_ranges

END_OF_TEXT = "the end of the text"
_MOST_SHOWN = 12
_LONGEST_LITERAL = 40
_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\"}


@dataclass(frozen=True, slots=True)
class Mismatch:
    offset: int
    """The first character that no sentence allows; the text's length if it only ends too soon."""
    found: str
    """That character, or "" at the end of the text."""
    expected: tuple[str, ...]
    """What could have come there: literals and a class, written as in GBNF, and `END_OF_TEXT`."""
    open_rules: tuple[str, ...]
    """The labelled rules and terminals that had begun and could go on, innermost first."""

    @property
    def message(self) -> str:
        if not self.expected:
            return "the grammar has an empty language, so nothing matches"
        problem = f"unexpected {show_literal(self.found)}" if self.found else "the text ends too soon"
        inside = f" (inside {', '.join(self.open_rules[:_MOST_SHOWN])})" if self.open_rules else ""
        *others, last = self.expected
        if len(others) > _MOST_SHOWN:
            others, last = others[:_MOST_SHOWN], f"{len(self.expected) - _MOST_SHOWN:,} more"
        return f"{problem}; expected {', '.join(others)}{' or ' if others else ''}{last}{inside}"


def show_literal(text: str) -> str:
    shown = "".join(_escape(character, '"') for character in text[:_LONGEST_LITERAL])
    return f'"{shown}"' + ("..." if len(text) > _LONGEST_LITERAL else "")


def show_class(ranges: Ranges) -> str:
    """The class or its negation, whichever is shorter."""
    excluded = complement_ranges(merge_ranges((*ranges, (0xD800, 0xDFFF))))
    if not excluded:
        return "any character"
    if len(ranges) == 1 and ranges[0][0] == ranges[0][1]:
        return show_literal(chr(ranges[0][0]))
    return min(f"[{_members(ranges)}]", f"[^{_members(excluded)}]", key=len)


def _members(ranges: Ranges) -> str:
    members = []
    for low, high in ranges[: _MOST_SHOWN * 2]:
        first, last = (_escape(chr(code), "[]-") for code in (low, high))
        members.append(first if low == high else f"{first}{'-' * (high > low + 1)}{last}")
    shown = "".join(members) + ("..." if len(ranges) > len(members) else "")
    return "\\x5E" + shown[1:] if shown.startswith("^") else shown


def _escape(character: str, special: str) -> str:
    if character in special:
        return "\\" + character
    if character in _ESCAPES or character.isprintable():
        return _ESCAPES.get(character, character)
    code = ord(character)
    return f"\\x{code:02X}" if code < 0x100 else f"\\u{code:04X}" if code < 0x10000 else f"\\U{code:08X}"
