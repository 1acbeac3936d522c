"""From a pattern to a tree, by way of Python's own regex parser."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from re import _constants, _parser  # type: ignore[attr-defined, unused-ignore]
from typing import Any

from grammarc.grammar.expressions import ANY_CHARACTER, MAX_COUNT, complement_ranges
from grammarc.grammar.nesting import check_brackets
from grammarc.grammar.source import Source
from grammarc.regular.regex.classes import class_members, class_ranges, shorthand_ranges
from grammarc.regular.regex.properties import PROPERTY_ESCAPE, escape_name, property_ranges, unknown_property
from grammarc.regular.regex.tree import Atomic, Branch, Concat, Look, Loop, Node, Set, concat
from grammarc.regular.work import spend
from grammarc_runtime.base.errors import GrammarError, Location
from grammarc_runtime.base.limits import Limits

ANY = Set(ANY_CHARACTER.ranges)
TEXT_START = Look(ANY, behind=True, negated=True)
TEXT_END = Look(ANY, negated=True)
_NOT_NEWLINE = Set(complement_ranges(((10, 10),)))
LINE_START = Look(_NOT_NEWLINE, behind=True, negated=True)
LINE_END = Look(_NOT_NEWLINE, negated=True)
LAST_LINE_END = Look(Concat((Loop(Set(((10, 10),)), 0, 1), TEXT_END)))

# What `re` warns of: possible nested sets and set operations, and in Python 3.11 odd numbers of groups.
_ODD_CLASS = re.compile(r"\[\[|--|&&|~~|\|\||\(\?\(")
_GROUPS = r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+|\(\?#[^)]*+\)?|(?P<open>\()|(?P<close>\))"
_PLAIN_GROUPS, _VERBOSE_GROUPS = (re.compile(_GROUPS + more, re.DOTALL) for more in ("", r"|#[^\n]*"))
_PROPERTIES = rf"(?P<property>{PROPERTY_ESCAPE})|\\.|\[\^?(?P<members>\]?(?:\\.|[^\]\\])*+)|\(\?#[^)]*+"
_PLAIN_PROPERTIES, _VERBOSE_PROPERTIES = (re.compile(_PROPERTIES + more, re.S) for more in ("", r"|#[^\n]*"))
_CLASS_CHARACTER = rf"{PROPERTY_ESCAPE}|\\(?:x..|u.{{4}}|U.{{8}}|N\{{[^}}]*\}}|[0-7]{{1,3}}|.)|."
_CLASS_MEMBER = re.compile(f"(?P<low>{_CLASS_CHARACTER})(?:-(?P<high>{_CLASS_CHARACTER}))?", re.DOTALL)
_STEPS_PER_RANGE = 4
VERBOSE_FLAG = re.compile(r"\(\?[a-zA-Z]*x")
_PIECE = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\(\?#[^)]*\)|\(\?<[=!]|\{\d*,?\d*\}|.", re.DOTALL)


class PatternError(GrammarError):
    """A fault at `offset` in a pattern, which a reader may want to place in its own source."""

    offset = 0


def check_groups(pattern: str, flags: int, limits: Limits, locate: Callable[[int], Location]) -> None:
    """Hold a pattern to `max_nesting`. Do this before it is parsed."""
    groups = _VERBOSE_GROUPS if _has_comments(pattern, flags) else _PLAIN_GROUPS
    check_brackets(pattern, groups, limits, locate)


def _has_comments(pattern: str, flags: int) -> bool:
    return bool(flags & re.VERBOSE or VERBOSE_FLAG.search(pattern))


def quiet_about(*patterns: str) -> AbstractContextManager[object]:
    """Hide what `re` says of classes such as [[:alpha:]], which lint reports with their position.

    Warning filters hold for every thread, so they are changed only if `re` may warn.
    """
    may_warn = any(map(_ODD_CLASS.search, patterns))
    return warnings.catch_warnings(action="ignore") if may_warn else nullcontext()


def parse_pattern(pattern: str, flags: int = 0) -> Node:
    listed = ListedProperties(pattern, flags)
    try:
        return _parse(listed.pattern, flags)
    except PatternError as error:
        raise _fault(pattern, error.message, listed.written_offset(error.offset)) from None


class ListedProperties:
    r"""`re` has no `\p{...}`, so `pattern` lists the characters of each property in its place."""

    def __init__(self, written: str, flags: int = 0) -> None:
        self._written = self.pattern = written
        # Where each list ends in `pattern`, and how much longer that is than `written` by then.
        self._growth = [(0, 0)]
        if not re.search(PROPERTY_ESCAPE, written):
            return
        parts, copied = list[str](), 0
        for escape, in_class in self._escapes(_has_comments(written, flags)):
            listing = self._listing(escape, in_class)
            parts += written[copied : escape.start()], listing
            copied = escape.end()
            grown = self._growth[-1][1] + len(listing) - len(escape[0])
            self._growth.append((copied + grown, grown))
        self.pattern = "".join(parts) + written[copied:]

    def written_offset(self, offset: int) -> int:
        return offset - next(grown for end, grown in reversed(self._growth) if end <= offset)

    def _escapes(self, has_comments: bool) -> Iterator[tuple[re.Match[str], bool]]:
        """Each property, and whether it is in a class."""
        for piece in (_VERBOSE_PROPERTIES if has_comments else _PLAIN_PROPERTIES).finditer(self._written):
            if piece["property"]:
                yield piece, False
            elif piece["members"]:
                for member in _CLASS_MEMBER.finditer(self._written, *piece.span("members")):
                    if member["high"] and any(re.match(PROPERTY_ESCAPE, end) for end in member.groups()):
                        problem = "a property cannot be an end of a range; write \\- for a dash"
                        raise _fault(self._written, problem, member.start())
                    if re.match(PROPERTY_ESCAPE, member[0]):
                        yield member, True

    def _listing(self, escape: re.Match[str], in_class: bool) -> str:
        if (ranges := property_ranges(escape_name(escape[0]))) is None:
            raise _fault(self._written, unknown_property(escape[0]), escape.start())
        spend(len(ranges) * _STEPS_PER_RANGE)
        negated = escape[0][1] == "P"
        # No class may be empty, and a surrogate never matches.
        members = class_members(complement_ranges(ranges) if negated and in_class else ranges) or r"\ud800"
        return members if in_class else f"[{'^' * negated}{members}]"


def _parse(pattern: str, flags: int) -> Node:
    try:
        with quiet_about(pattern):
            parsed = _parser.parse(pattern, int(flags), _RefusingGroupReferences())
    except PatternError:
        raise
    except re.error as error:
        raise _fault(pattern, f"bad regex: {error.msg}", error.pos or 0) from None
    except OverflowError:
        raise _count_fault(pattern) from None
    except ValueError as error:
        raise _fault(pattern, f"bad regex: {error}", 0) from None
    return _Converter(pattern).sequence(parsed, parsed.state.flags)


def without_idle_anchors(node: Node, *, at_start: bool = True, at_end: bool = True) -> Node:
    """Drop the anchors that always hold because the whole text is matched."""
    if at_start and node in (TEXT_START, LINE_START):
        return concat()
    if at_end and node in (TEXT_END, LINE_END, LAST_LINE_END):
        return concat()
    match node:
        case Concat(items):
            reading = [index for index, item in enumerate(items) if item.max_width] or [len(items), -1]
            return concat(
                *[
                    without_idle_anchors(
                        item,
                        at_start=at_start and index <= reading[0],
                        at_end=at_end and index >= reading[-1],
                    )
                    for index, item in enumerate(items)
                ]
            )
        case Branch(items):
            return Branch(tuple([without_idle_anchors(i, at_start=at_start, at_end=at_end) for i in items]))
        case Loop(item, _, 1):
            return replace(node, item=without_idle_anchors(item, at_start=at_start, at_end=at_end))
    return node


def pieces(pattern: str) -> Iterator[re.Match[str]]:
    """Escapes, classes, counts and other characters in turn: `re`'s parser keeps no positions."""
    return _PIECE.finditer(pattern)


def _fault(pattern: str, message: str, offset: int) -> PatternError:
    error = PatternError(message, Source(pattern).locate(offset))
    error.offset = offset
    return error


def _count_fault(pattern: str) -> PatternError:
    offsets = (
        piece.start()
        for piece in pieces(pattern)
        if piece[0][0] == "{" and any(float(count) > MAX_COUNT for count in re.findall(r"\d+", piece[0]))
    )
    return _fault(pattern, f"a count may be at most {MAX_COUNT:,}; use * or + for no bound", next(offsets, 0))


class _RefusingGroupReferences(_parser.State):  # type: ignore[misc]
    def checklookbehindgroup(self, group: int, source: Any) -> None:
        """The parser calls this just after each reference to a group, which is how we learn where it is."""
        read = source.string[: source.tell()]
        offset = read.rfind("(?" if read.endswith(")") else "\\")
        name = "conditional group" if read.startswith("(?(", offset) else "backreference"
        problem = f"the {name} {read[offset:]} cannot be enforced, as it depends on what a group matched"
        raise _fault(source.string, f"{problem}; write out the alternatives instead", offset)


class _Converter:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._lookbehinds_met = 0

    def sequence(self, items: Any, flags: int) -> Node:
        return concat(*[self._item(kind, value, flags) for kind, value in items])

    def _item(self, kind: Any, value: Any, flags: int) -> Node:
        match kind:
            case _constants.LITERAL | _constants.NOT_LITERAL:
                return Set(class_ranges(kind, value, flags))
            case _constants.IN:
                return Set(class_ranges(kind, tuple(value), flags))
            case _constants.ANY:
                return ANY if flags & re.DOTALL else _NOT_NEWLINE
            case _constants.FAILURE:
                return Look(Concat(()), negated=True)
            case _constants.AT:
                return _anchor(value, flags)
            case _constants.BRANCH:
                return Branch(tuple([self.sequence(option, flags) for option in value[1]]))
            case _constants.SUBPATTERN:
                _, added, removed, items = value
                kept = flags & ~_parser.TYPE_FLAGS if added & _parser.TYPE_FLAGS else flags
                return self.sequence(items, (kept | added) & ~removed)
            case _constants.ATOMIC_GROUP:
                return Atomic(self.sequence(value, flags))
            case _constants.MAX_REPEAT | _constants.MIN_REPEAT | _constants.POSSESSIVE_REPEAT:
                return self._loop(kind, value[0], value[1], self.sequence(value[2], flags))
            case _constants.ASSERT | _constants.ASSERT_NOT:
                behind = value[0] < 0
                if behind:
                    self._check_lookbehind(value[1])
                return Look(self.sequence(value[1], flags), behind, kind is _constants.ASSERT_NOT)
        raise _fault(self._pattern, f"the regex construct {kind} is not supported", 0)

    def _loop(self, kind: Any, minimum: int, bound: int, item: Node) -> Node:
        maximum = None if bound == _constants.MAXREPEAT else bound
        if max(minimum, maximum or 0) > MAX_COUNT:
            raise _count_fault(self._pattern)
        if kind is _constants.POSSESSIVE_REPEAT:
            # `re` never goes back into an earlier round, not even to reach the minimum.
            return Atomic(Loop(item if isinstance(item, Set) else Atomic(item), minimum, maximum))
        return Loop(item, minimum, maximum, lazy=kind is _constants.MIN_REPEAT)

    def _check_lookbehind(self, items: Any) -> None:
        shortest, longest = items.getwidth()
        if shortest != longest:
            openings = [piece.start() for piece in pieces(self._pattern) if piece[0].startswith("(?<")]
            offset = next(iter(openings[self._lookbehinds_met :]), 0)
            problem = "a lookbehind must have a fixed width; write one lookbehind for each width"
            raise _fault(self._pattern, problem, offset)
        self._lookbehinds_met += 1


def _anchor(kind: Any, flags: int) -> Node:
    match kind:
        case _constants.AT_BEGINNING:
            return LINE_START if flags & re.MULTILINE else TEXT_START
        case _constants.AT_END:
            return LINE_END if flags & re.MULTILINE else LAST_LINE_END
        case _constants.AT_BEGINNING_STRING:
            return TEXT_START
        case _constants.AT_END_STRING:
            return TEXT_END
    word = Set(shorthand_ranges(r"\w", bool(flags & re.ASCII)))
    after_word, after_other = Look(word, behind=True), Look(word, behind=True, negated=True)
    before_word, before_other = Look(word), Look(word, negated=True)
    if kind is _constants.AT_BOUNDARY:
        return Look(Branch((concat(after_word, before_other), concat(after_other, before_word))))
    inside = Look(Branch((concat(after_word, before_word), concat(after_other, before_other))))
    # Before Python 3.14, \B does not match in an empty text.
    return inside if re.match(r"\B", "") else concat(inside, Look(concat(TEXT_START, TEXT_END), negated=True))
