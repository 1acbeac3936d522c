"""ECMA-262 patterns, read by code point as with the `u` flag, and translated to Python's syntax.

The forms that browsers also take without that flag, such as `\\-` or a lone `{`, stand for themselves. What
people bring from other dialects is read where those agree: `(?i)`, `(?s)`, `\\A`, `\\z` and `\\p{Greek}`.
"""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from grammarc.grammar.expressions import LAST_CODE_POINT, Ranges, complement_ranges, merge_ranges
from grammarc.regular.dfa import Dfa
from grammarc.regular.regex import lengths
from grammarc.regular.regex.classes import class_members, in_any_case
from grammarc.regular.regex.language import describe_pattern, full_language, regex_tree, search_language
from grammarc.regular.regex.parser import ANY, TEXT_END, TEXT_START
from grammarc.regular.regex.properties import property_ranges, unknown_property
from grammarc.regular.regex.tree import Branch, Look, Loop, Node, concat, in_turn, most_copies
from grammarc.regular.work import remembered
from grammarc.syntax.cursor import Cursor
from grammarc.syntax.json_schema.formulas import Formula, InShape, any_of
from grammarc.syntax.json_schema.shapes import Span, StringShape
from grammarc_runtime.base.errors import GrammarError, LimitError, NestingError
from grammarc_runtime.base.limits import Limits

_MAX_VARIANTS = 8
_LINE_ENDS = merge_ranges((point, point) for point in map(ord, "\n\r\u2028\u2029"))
_SPACES = "\t\v\f \xa0\u1680\u202f\u205f\u3000\ufeff"
_CLASSES: dict[str, Ranges] = {
    "d": ((0x30, 0x39),),
    "w": ((0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)),
    "s": merge_ranges([*_LINE_ENDS, (0x2000, 0x200A), *((point, point) for point in map(ord, _SPACES))]),
}
_CONTROLS = {"t": 9, "n": 10, "v": 11, "f": 12, "r": 13, "b": 8}
_QUANTIFIER = re.compile(r"(?:[*+?]|\{([0-9]+)(,([0-9]*))?\})\??")
_GROUP = re.compile(r"\((?:\?(?:<?[=!])|(\?:|\?P?<[\w$]+>|(?!\?)))")
_CODE = re.compile(
    r"u([dD][89abAB][0-9a-fA-F]{2})\\u([dD][c-fC-F][0-9a-fA-F]{2})"
    r"|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|u\{([0-9a-fA-F]+)\}|(0)(?![0-9])"
)
_PROPERTY = re.compile(r"[pP](?:\{([^}]*)\}|([A-Z]))")
_FLAGS = re.compile(r"\(\?(?=[is-])([is]*)(?:-([is]+))?([:)])")
_ANCHOR = re.compile(r"[$^]|\\[AzbB]")


class UnsupportedPattern(Exception):
    """The message is the reason, worded to follow a comma."""


@remembered(512)
def pattern_formula(pattern: str, limits: Limits) -> Formula:
    """The strings in which the pattern matches somewhere."""
    pieces = _Scanner(pattern).pieces()
    match pieces:
        # One repeated class is a length, which costs nothing however large it is.
        case ["^", tuple() as ranges, Span() as length, "\\Z"] if not length.is_empty:
            language = Dfa.build(0, lambda _: [(ranges, 0)], lambda _: True)
            return InShape(StringShape(language=language, length=length))
    return python_pattern_formula("".join(map(_python, pieces)), re.ASCII, limits)


def python_pattern_formula(pattern: str, flags: int, limits: Limits) -> Formula:
    """The strings in which `re.search` finds a match."""
    try:
        node = regex_tree(pattern, flags, limits)
    except NestingError as error:
        raise LimitError(error.message) from None
    except GrammarError as error:
        raise UnsupportedPattern(error.message) from None
    return any_of(*map(InShape, _shapes(node, limits, describe_pattern(pattern))))


def _shapes(node: Node, limits: Limits, what: str) -> tuple[StringShape, ...]:
    copies = most_copies(node)
    found = {node: _with_length(node, limits, what)} if copies >= lengths.SHORTEST_COUNT else {}
    # `^https?://.{1,2048}$` bounds the length once it is known whether the s is there.
    if copies > lengths.MAX_UNCOUNTED_STATES // _MAX_VARIANTS and not found[node]:
        found = {variant: _with_length(variant, limits, what) for variant in _variants(node)}
    if not any(found.values()):
        return (_whole(node, limits, what),)
    counted = tuple(each.shape if each else _whole(variant, limits, what) for variant, each in found.items())
    if any(each and each.saves_much for each in found.values()):
        return counted
    whole = _whole(node, limits, what)
    return (replace(whole, counted=counted) if whole.language else whole,)


def _whole(node: Node, limits: Limits, what: str) -> StringShape:
    language = search_language(node, limits, what)
    return StringShape(language=None if language == Dfa.anything() else language)


class _Counted(NamedTuple):
    shape: StringShape
    saves_much: bool


def _with_length(node: Node, limits: Limits, what: str) -> _Counted | None:
    """The shape with its length apart, if the regex has one."""
    items = in_turn(node)
    opening = list(takewhile(lambda item: isinstance(item, Look), items))
    ahead = [look.item for look in opening if isinstance(look, Look) and not (look.negated or look.behind)]
    if TEXT_START not in opening and not any(in_turn(item)[:1] == (TEXT_START,) for item in ahead):
        return None
    to_the_end = node if items[-1] is TEXT_END else concat(node, Loop(ANY, 0, None), TEXT_END)
    if not (bounded := lengths.length_apart(to_the_end)):
        return None
    language = full_language(bounded.node, limits, what)
    shape = StringShape(language=language, length=Span(bounded.least, bounded.most))
    return _Counted(shape, bounded.is_worth_counting(language))


def _variants(node: Node) -> list[Node]:
    """The regex with each way through those of its choices that differ in width, if the ways are few."""
    variants = [concat()]
    for item in in_turn(node):
        options: tuple[Node, ...] = (item,)
        if isinstance(item, Branch) and item.min_width != item.max_width:
            options = item.items
        elif isinstance(item, Loop) and (item.minimum, item.maximum) == (0, 1):
            options = (concat(), item.item)
        if len(variants) * len(options) > _MAX_VARIANTS:
            return [node]
        variants = [concat(start, option) for start in variants for option in options]
    return variants


def _python(piece: str | Ranges | Span) -> str:
    if isinstance(piece, str):
        return piece
    if isinstance(piece, Span):
        return f"{{{piece.least},{'' if piece.most is None else piece.most}}}"
    return f"[{class_members(piece)}]" if piece else r"[^\s\S]"


class _Scanner(Cursor):
    def __init__(self, pattern: str) -> None:
        super().__init__(pattern)
        # The letters of the flags in force, and of those outside each group that is open.
        self._flags: set[str] = set()
        self._outer_flags: list[set[str]] = []

    def pieces(self) -> list[str | Ranges | Span]:
        """Sets of characters, quantifiers, and the rest as Python writes it."""
        pieces: list[str | Ranges | Span] = []
        while self.at < len(self.text):
            if (piece := self._piece()) is None:
                continue
            if isinstance(piece, Span) and pieces and isinstance(pieces[-1], Span):
                raise UnsupportedPattern("one quantifier follows another; put the first in a group")
            pieces.append(piece)
        return pieces

    def _piece(self) -> str | Ranges | Span | None:
        if found := self.take(_QUANTIFIER):
            return _repeats(found)
        if found := self.take(_GROUP):
            self._outer_flags.append(self._flags)
            return found[0] if found[1] is None else "(?:"
        if found := self.take(_FLAGS):
            return self._set_flags(found)
        if found := self.take(_ANCHOR):
            return self._anchor(found[0][-1])
        character = self._next()
        if character == "(":
            raise UnsupportedPattern("a (? group must be lookaround, have a name, or set the flags i and s")
        if character == ")" and self._outer_flags:
            self._flags = self._outer_flags.pop()
        if character in "|)":
            return character
        if character == ".":
            return ANY.ranges if "s" in self._flags else complement_ranges(_LINE_ENDS)
        if character == "[":
            return self._class()
        return self._matching(_as_ranges(self._escape() if character == "\\" else ord(character)))

    def _set_flags(self, found: re.Match[str]) -> str | None:
        """`(?i:` opens a group of its own. `(?i)` holds to the end of the group that it is in."""
        turned_on, turned_off, ending = found.groups("")
        if ending == ":":
            self._outer_flags.append(self._flags)
        elif _QUANTIFIER.match(self.text, self.at):
            raise UnsupportedPattern(f"a quantifier follows {found[0]}, which is nothing to repeat")
        self._flags = self._flags.union(turned_on).difference(turned_off)
        return "(?:" if ending == ":" else None

    def _anchor(self, letter: str) -> str:
        if letter in "^A":
            return "^"
        if letter in "$z":
            return "\\Z"
        boundary = r"\b"
        if "i" in self._flags:
            # The long s and the Kelvin sign are then letters of words too.
            word = _python(in_any_case(_CLASSES["w"]))
            boundary = f"(?=(?<={word})(?!{word})|(?<!{word}){word})"
        # Before 3.14, Python's \B never matches in the empty string.
        return boundary if letter == "b" else f"(?!{boundary})"

    def _matching(self, ranges: Ranges, *, negated: bool = False) -> Ranges:
        """Case is ignored first and the set negated after, so `(?i)[^a]` matches neither a nor A."""
        ranges = in_any_case(ranges) if "i" in self._flags else ranges
        return complement_ranges(ranges) if negated else ranges

    def _class(self) -> Ranges:
        negated = self.skip("^")
        spans: list[tuple[int, int]] = []
        while not self.skip("]"):
            low = self._class_member()
            if self.text.startswith("-]", self.at) or not self.skip("-"):
                spans += _as_ranges(low)
            elif isinstance(high := self._class_member(), int) and isinstance(low, int):
                if low > high:
                    raise UnsupportedPattern(f"the range {chr(low)!r} to {chr(high)!r} runs backwards")
                spans.append((low, high))
            else:
                spans += (*_as_ranges(low), *_as_ranges(ord("-")), *_as_ranges(high))
        return self._matching(merge_ranges(spans), negated=negated)

    def _class_member(self) -> int | Ranges:
        character = self._next()
        return self._escape() if character == "\\" else ord(character)

    def _escape(self) -> int | Ranges:
        if found := self.take(_CODE):
            if found[1]:
                return 0x10000 + (int(found[1], 16) - 0xD800 << 10) + int(found[2], 16) - 0xDC00
            if (point := int(next(filter(None, found.groups())), 16)) > LAST_CODE_POINT:
                raise UnsupportedPattern(f"\\{found[0]} is past the last code point")
            return point
        if found := self.take(_PROPERTY):
            if (ranges := property_ranges(found[1] or found[2] or "")) is None:
                raise UnsupportedPattern(unknown_property(f"\\{found[0]}"))
            return self._matching(ranges, negated=found[0][0] == "P")
        letter = self._next()
        if letter in "dwsDWS":
            return self._matching(_CLASSES[letter.lower()], negated=letter.isupper())
        if letter in _CONTROLS:
            return _CONTROLS[letter]
        if letter == "c" and (control := self._next()).isascii() and control.isalpha():
            return ord(control) % 32
        if letter in "123456789k":
            raise UnsupportedPattern("a backreference is not regular; write the alternatives out")
        if letter == "Z":
            raise UnsupportedPattern("dialects differ on whether \\Z allows a last line feed; write $ or \\z")
        # Other dialects give these meanings, such as \h and \Q, so reading them as letters would mislead.
        if letter.isascii() and letter.isalnum():
            raise UnsupportedPattern(f"\\{letter} is not a complete escape of ECMA-262")
        return ord(letter)

    def _next(self) -> str:
        if self.at == len(self.text):
            raise UnsupportedPattern("a class or an escape is not finished")
        self.at += 1
        return self.text[self.at - 1]


def _repeats(found: re.Match[str]) -> Span:
    if found[1] is None:
        return {"*": Span(0), "+": Span(1), "?": Span(0, 1)}[found[0][0]]
    if len(found[0]) > 40:
        raise UnsupportedPattern("a count is too large")
    return Span(int(found[1]), int(found[3] or found[1]) if found[2] != "," else None)


def _as_ranges(member: int | Ranges) -> Ranges:
    return ((member, member),) if isinstance(member, int) else member
