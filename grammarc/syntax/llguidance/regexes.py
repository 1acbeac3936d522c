"""Regexes in the syntax of Rust's `regex` crate, read into the same tree as Python's.

A terminal matches every text of its regex, so order of preference means nothing, and `a*?` is `a*`.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from grammarc.grammar.expressions import (
    LAST_CODE_POINT,
    MAX_COUNT,
    Ranges,
    complement_ranges,
    intersect_ranges,
    merge_ranges,
)
from grammarc.grammar.nesting import nesting_error
from grammarc.grammar.source import Source
from grammarc.regular.regex.classes import in_any_case, shorthand_ranges
from grammarc.regular.regex.parser import ANY, TEXT_END, TEXT_START, without_idle_anchors
from grammarc.regular.regex.properties import PROPERTY_ESCAPE, escape_name, property_ranges, unknown_property
from grammarc.regular.regex.tree import Branch, Loop, Node, Set, concat, is_plain
from grammarc.regular.work import spend
from grammarc.syntax.cursor import Cursor
from grammarc_runtime.base.limits import Limits

_ASCII: Ranges = ((0, 0x7F),)
_BLANKS = re.compile(r"(?:\s|#[^\n]*)*")
_QUANTIFIER = re.compile(r"[*+?]\??|\{\s*([0-9]+)\s*(,\s*([0-9]*)\s*)?\}")
_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_FLAGS = re.compile(r"\(\?(?!\))([imsxuUR]*)(?:-([imsxuUR]+))?([:)])")
_OPENING = re.compile(r"\((?:\?P?<[^\W\d][\w.\[\]]*>|(?!\?))")
_ANCHOR = re.compile(r"[$^]|\\[Az]")
_CODE = re.compile(r"\\(?:[xuU]\{([0-9a-fA-F]+)\}|x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4})|U([0-9a-fA-F]{8}))")
_PROPERTY = re.compile(PROPERTY_ESCAPE)
_CONTROLS = {"a": 7, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}
_WORD_PROPERTIES = ("Alphabetic", "Mark", "Nd", "Pc", "Join_Control")
# The two ends of each range, in turn.
_POSIX_ENDS = {
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\x00\x7f",
    "blank": "\t\t  ",
    "cntrl": "\x00\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}
_POSIX_CLASS = re.compile(rf"\[:(\^?)({'|'.join(_POSIX_ENDS)}):\]")
_SET_OPERATOR = re.compile("&&|--|~~")
_RANGE_DASH = re.compile(r"-(?![-\]])")


def _without(first: Ranges, second: Ranges) -> Ranges:
    return intersect_ranges(first, complement_ranges(second))


_SET_OPERATIONS: dict[str, Callable[[Ranges, Ranges], Ranges]] = {
    "&&": intersect_ranges,
    "--": _without,
    "~~": lambda first, second: merge_ranges(_without(first, second) + _without(second, first)),
}


def regex_node(pattern: Source, flags: str, limits: Limits) -> Node:
    """A tree of sets, sequences, choices and loops."""
    node = without_idle_anchors(_RegexParser(pattern, flags, limits).whole())
    if not is_plain(node):
        problem = "this regex has an anchor within it; ^ and $ may stand only at its ends, so remove it"
        raise pattern.error(problem, 0)
    return node


class _RegexParser(Cursor):
    def __init__(self, pattern: Source, flags: str, limits: Limits) -> None:
        super().__init__(pattern.text)
        self._pattern, self._limits, self._depth = pattern, limits, 0
        self._flags = frozenset("u" + flags)

    def whole(self) -> Node:
        node = self._options()
        if self.at < len(self.text):
            raise self._pattern.error("this ) closes nothing; write \\) for the character", self.at)
        return node

    def _options(self) -> Node:
        options = [self._sequence()]
        while self.skip("|"):
            options.append(self._sequence())
        return options[0] if len(options) == 1 else Branch(tuple(options))

    def _sequence(self) -> Node:
        items = []
        while self._peek() not in ("", "|", ")"):
            if (item := self._item()) is not None:
                items.append(self._repeated(item))
        return concat(*items)

    def _repeated(self, item: Node) -> Node:
        while self._peek() in ("*", "+", "?", "{"):
            start, found = self.at, self.take(_QUANTIFIER)
            if not found:
                advice = "write {n}, {n,} or {m,n}, or \\{ for the character"
                raise self._pattern.error(f"this is not a count; {advice}", start)
            if found[1] is None:
                item = Loop(item, *_COUNTS[found[0][0]])
            else:
                item = Loop(
                    item, *checked_count(found[1], found[3] if found[2] else found[1], self._pattern, start)
                )
                self.skip("?")
        return item

    def _item(self) -> Node | None:
        """None for `(?i)`, which holds to the end of the group that it is in."""
        start, character = self.at, self._peek()
        if character == "(":
            return self._group()
        if character in "*+?{":
            problem = f"nothing to repeat before {character}; write \\{character} for the character"
            raise self._pattern.error(problem, start)
        if anchor := self.take(_ANCHOR):
            if "m" in self._flags and anchor[0] in "^$":
                raise self._pattern.error(
                    "a terminal cannot look for the ends of lines; match \\n itself", start
                )
            return TEXT_START if anchor[0] in ("^", r"\A") else TEXT_END
        if self.skip("."):
            line_ends = ((10, 10), (13, 13)) if "R" in self._flags else ((10, 10),)
            ranges = ANY.ranges if "s" in self._flags else complement_ranges(line_ends)
        else:
            ranges = self._class() if character == "[" else self._cased(_as_ranges(self._character()))
        if "u" not in self._flags and character in ".[\\" and _without(ranges, _ASCII):
            raise self._pattern.error(
                "under (?-u) this matches bytes that are not text; remove the flag", start
            )
        spend(len(ranges) // 8)
        return Set(ranges)

    def _group(self) -> Node | None:
        start, outer_flags = self.at, self._flags
        if flags := self.take(_FLAGS):
            self._flags = self._flags.union(flags[1]).difference(flags[2] or "")
            if flags[3] == ")":
                return None
        elif not self.take(_OPENING):
            if self.text.startswith(("(?=", "(?!", "(?<=", "(?<!"), start):
                problem = "llguidance's regexes have no lookaround; use & and ~ in a terminal"
            else:
                problem = "a (? group must be (?:...), have a name, or set the flags i, m, s, x, u, U and R"
            raise self._pattern.error(problem, start)
        self._descend(start)
        node = self._options()
        if not self.skip(")"):
            raise self._pattern.error("this ( is never closed; add a )", start)
        self._depth -= 1
        self._flags = outer_flags
        return node

    def _class(self) -> Ranges:
        start = self.at
        self._descend(start)
        self.skip("[")
        negated = self.skip("^")
        # Dashes, or else a bracket, stand for themselves at the start.
        leading = []
        while self.skip("-"):
            leading.append((ord("-"), ord("-")))
        if not leading and self.skip("]"):
            leading.append((ord("]"), ord("]")))
        ranges = self._members(leading, start)
        while operator := self.take(_SET_OPERATOR):
            ranges = _SET_OPERATIONS[operator[0]](ranges, self._members([], start))
        self.skip("]")
        self._depth -= 1
        return complement_ranges(ranges) if negated else ranges

    def _members(self, spans: list[tuple[int, int]], opened_at: int) -> Ranges:
        """`spans`, and all up to an operator or the end of the class."""
        while self._peek() != "]" and not _SET_OPERATOR.match(self.text, self.at):
            if not self._peek():
                raise self._pattern.error(
                    "this class is never closed; write \\[ for the character", opened_at
                )
            if named := self.take(_POSIX_CLASS):
                ends = list(map(ord, _POSIX_ENDS[named[2]]))
                spans += self._cased(tuple(zip(ends[::2], ends[1::2], strict=True)), negated=bool(named[1]))
            else:
                spans += self._class() if self._peek() == "[" else self._range()
        spend(len(spans))
        return self._cased(merge_ranges(spans))

    def _range(self) -> Ranges:
        start, low = self.at, self._character()
        if self._peek() != "-" or not self.take(_RANGE_DASH) or not self._peek():
            return _as_ranges(low)
        high = self._character()
        if not isinstance(low, int) or not isinstance(high, int):
            raise self._pattern.error(
                "each end of a range must be one character; write \\- for a dash", start
            )
        if low > high:
            raise self._pattern.error("this range is reversed; swap its ends, or write \\- for a dash", start)
        return ((low, high),)

    def _character(self) -> int | Ranges:
        """A character, or the set that an escape stands for."""
        start = self.at
        if self.text[start] != "\\":
            self.at += 1
            return ord(self.text[start])
        if code := self.take(_CODE):
            point = int(next(filter(None, code.groups())), 16)
            if point > LAST_CODE_POINT or 0xD800 <= point <= 0xDFFF:
                raise self._pattern.error(f"{code[0]} is not a Unicode character", start)
            return point
        if escape := self.take(_PROPERTY):
            name = escape_name(escape[0]).replace(":", "=")
            if (ranges := property_ranges(name) or property_ranges(name.lower().removeprefix("is"))) is None:
                raise self._pattern.error(unknown_property(escape[0]), start)
            return self._cased(ranges, negated=escape[0][1] == "P")
        letter = self.text[start + 1]
        self.at += 2
        if letter in "dswDSW":
            ranges = (
                _shorthand(letter.lower())
                if "u" in self._flags
                else shorthand_ranges(f"\\{letter.lower()}", True)
            )
            return self._cased(ranges, negated=letter.isupper())
        if letter in _CONTROLS or (letter.isascii() and not letter.isalnum() and letter not in "<>"):
            return _CONTROLS.get(letter, ord(letter))
        if letter in "bB<>":
            problem = f"\\{letter} tests for a word's edge, which a terminal cannot; leave it out"
        elif letter.isdigit():
            problem = (
                "llguidance's regexes have no backreferences or octal escapes; write a character as \\xHH"
            )
        else:
            problem = f"\\{letter} is not a complete escape in llguidance's regexes, which have Rust's syntax"
        raise self._pattern.error(problem, start)

    def _cased(self, ranges: Ranges, *, negated: bool = False) -> Ranges:
        """Case is ignored first and the set negated after, so `(?i)[^a]` matches neither a nor A."""
        if "i" in self._flags and "u" in self._flags:
            ranges = in_any_case(ranges)
        elif "i" in self._flags:
            ranges = merge_ranges(
                ranges + intersect_ranges(in_any_case(intersect_ranges(ranges, _ASCII)), _ASCII)
            )
        return complement_ranges(ranges) if negated else ranges

    def _descend(self, offset: int) -> None:
        self._depth += 1
        if self._depth > self._limits.max_nesting:
            raise nesting_error(self._limits, self._pattern.locate(offset))

    def _peek(self) -> str:
        """The next character that counts, or "" at the end."""
        if "x" in self._flags:
            self.take(_BLANKS)
        return self.text[self.at : self.at + 1]

    def skip(self, character: str) -> bool:
        found = self._peek() == character
        self.at += found
        return found


def checked_count(least: str, most: str, source: Source, offset: int) -> tuple[int, int | None]:
    """Both are digits. With none, `most` is no bound."""
    # `int` refuses thousands of digits.
    if max(float(least), float(most or 0)) > MAX_COUNT:
        raise source.error(f"a count may be at most {MAX_COUNT:,}; use * or + for no bound", offset)
    minimum, maximum = int(float(least)), int(float(most)) if most else None
    if maximum is not None and minimum > maximum:
        raise source.error(f"this count is reversed; write {{{maximum},{minimum}}}", offset)
    return minimum, maximum


def _as_ranges(member: int | Ranges) -> Ranges:
    return ((member, member),) if isinstance(member, int) else member


def _shorthand(letter: str) -> Ranges:
    """Unicode's own definitions. Python's `\\w` has ² and lacks accents, and its `\\s` has U+001C."""
    if letter == "d":
        return shorthand_ranges(r"\d")
    names = _WORD_PROPERTIES if letter == "w" else ("White_Space",)
    return merge_ranges(span for name in names for span in property_ranges(name) or ())
