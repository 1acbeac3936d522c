"""The right-hand sides of rules, which every syntax is read into.

Expressions are immutable and compare by meaning: their `location` is only for messages. None is nested
deeper than `MAX_DEPTH`, so code may recurse over one; a reader moves anything deeper into a rule of its
own. Chains of rules have no such bound, so code must not recurse through `RuleReference`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from grammarc_runtime.base.errors import Location

MAX_DEPTH = 48
MAX_COUNT = 2**31 - 2
LAST_CODE_POINT = 0x10FFFF

Ranges: TypeAlias = tuple[tuple[int, int], ...]
"""Inclusive ranges, sorted, neither overlapping nor touching."""


@dataclass(frozen=True, slots=True)
class Text:
    """Exactly this text, which holds no surrogate.

    With `spells_tokens`, a control token whose spelling lies within the text may stand for that part.
    """

    text: str
    spells_tokens: bool = False
    location: Location | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Characters:
    """One code point from the ranges. Surrogates have no UTF-8 encoding, so they never match."""

    ranges: Ranges
    location: Location | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Token:
    """One whole token: the one with this `spelling`, or else any of `ids`.

    When `negated`, any other text or control token, but no end token. Either way, the tokens that it
    lists no longer match as text anywhere in the grammar, as in llama.cpp.
    """

    spelling: str | None = None
    ids: Ranges = ()
    negated: bool = False
    location: Location | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class RuleReference:
    rule: str
    location: Location | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Sequence:
    items: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class Choice:
    options: tuple[Expression, ...]


@dataclass(frozen=True, slots=True)
class Repeat:
    """`item`, from `minimum` to `maximum` times (None: unbounded), with both at most `MAX_COUNT`."""

    item: Expression
    minimum: int
    maximum: int | None
    location: Location | None = field(default=None, compare=False)


@dataclass(frozen=True, slots=True)
class Graph:
    """Any path from state 0 to an accepting state, reading each edge's expression in turn.

    States are numbered densely; an edge is (source, expression, target) and may be nondeterministic.
    `max_edges` bounds the length of the path, and costs no more when it is large. In a graph that sets
    it, no edge may match the empty text.
    """

    edges: tuple[tuple[int, Expression, int], ...]
    accepting: frozenset[int]
    max_edges: int | None = None


class Arc(NamedTuple):
    """A step through a selection's diagram, for a slot that holds this member, or else NO_MEMBER."""

    source: int
    slot: int
    member: int
    target: int


NO_MEMBER = -1


@dataclass(frozen=True, slots=True)
class Selection:
    """Some of `members` in any order, with `separator` between them, such as the members of a JSON object.

    Member m fills the slot `slots[m]`. A slot is filled at most once unless it is `repeatable`, when it holds
    its latest member. The first `ordered` slots may be filled only in their order, and before any other. In
    the end at least `least` slots are full, which is one or more, and at most `most` members have come.

    What the slots hold in the end must also be a path through a *diagram*, from node 0 to the last. Every
    such path has one arc for each slot. `arcs` are sorted by source, and lead to later nodes. This one says
    "a, and b only if c":

        (0) -a-> (1) -b-> (2) -c-> (4)      (1) -no b-> (3) -c, or no c-> (4)

    No member matches the empty text, holds an end token or can begin with the selection itself. Nor does the
    separator, which must match something, unless it is EMPTY. No ordered slot is repeatable. With a `most`,
    and a `least` above 1, a repeatable slot has one member.
    """

    members: tuple[Expression, ...]
    slots: tuple[int, ...]
    separator: Expression
    arcs: tuple[Arc, ...]
    ordered: int = 0
    repeatable: frozenset[int] = frozenset()
    least: int = 1
    most: int | None = None


Expression: TypeAlias = (
    Text | Characters | Token | RuleReference | Sequence | Choice | Repeat | Graph | Selection
)

EMPTY = Sequence(())
"""Matches the empty text."""
NOTHING = Choice(())
"""Matches no text at all."""
ANY_CHARACTER = Characters(((0, LAST_CODE_POINT),))


def sequence(*items: Expression) -> Expression:
    kept = tuple(item for item in items if item is not EMPTY)
    return kept[0] if len(kept) == 1 else Sequence(kept) if kept else EMPTY


def choice(*options: Expression) -> Expression:
    kept = tuple(option for option in options if option is not NOTHING)
    return kept[0] if len(kept) == 1 else Choice(kept) if kept else NOTHING


def optional(item: Expression) -> Expression:
    return Repeat(item, 0, 1)


def children(expression: Expression) -> tuple[Expression, ...]:
    # A `match` takes five times as long, and every analysis comes through here.
    if isinstance(expression, Sequence):
        return expression.items
    if isinstance(expression, Choice):
        return expression.options
    if isinstance(expression, Repeat):
        return (expression.item,)
    if isinstance(expression, Selection):
        return (*expression.members, expression.separator)
    return tuple([label for _, label, _ in expression.edges]) if isinstance(expression, Graph) else ()


def walk(expression: Expression) -> Iterator[Expression]:
    """The expression and all those within it, in source order."""
    pending = [expression]
    while pending:
        yield (current := pending.pop())
        pending.extend(reversed(children(current)))


def merge_ranges(ranges: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(merged[-1][1], high))
        else:
            merged.append((low, high))
    return tuple(merged)


def complement_ranges(ranges: Ranges, last: int = LAST_CODE_POINT) -> Ranges:
    starts = [0, *(high + 1 for _, high in ranges)]
    ends = [*(low - 1 for low, _ in ranges), last]
    return tuple((low, high) for low, high in zip(starts, ends, strict=True) if low <= high)


def intersect_ranges(first: Ranges, second: Ranges) -> Ranges:
    return complement_ranges(merge_ranges((*complement_ranges(first), *complement_ranges(second))))
