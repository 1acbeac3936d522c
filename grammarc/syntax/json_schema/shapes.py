"""Shapes: sets of JSON values of one kind, described with no choice left at their top level.

A *kind* is a JSON type, with integers among the numbers. Every formula is a finite union of shapes, its
*cases*: `{"type": ["string", "null"], "minLength": 1}` has a `StringShape` of length 1 or more, and the
`NullShape`. The parts of arrays and objects stay formulas.

`meet` intersects two shapes of one kind, and gives None for a set that is plainly empty. `complement` is
within the kind, and is needed only for the shapes that keywords are read into: those have no gaps, clauses or
non-multiples.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import zip_longest
from typing import TypeAlias, TypeVar

from grammarc.regular.dfa import Dfa
from grammarc.regular.work import remembered
from grammarc.syntax.json_schema.formulas import FALSE, TRUE, Formula, Gap, all_of, negate
from grammarc_runtime.base.limits import Limits

Item = TypeVar("Item")
Number: TypeAlias = int | float

_LARGEST_PRODUCT = 10_000


@dataclass(frozen=True, slots=True)
class Span:
    """The counts from `least` to `most` (None: unbounded)."""

    least: int = 0
    most: int | None = None

    def __contains__(self, count: int) -> bool:
        return self.least <= count and (self.most is None or count <= self.most)

    @property
    def is_empty(self) -> bool:
        return self.most is not None and self.most < self.least

    def meet(self, other: Span) -> Span:
        if self is ANY_COUNT or other is ANY_COUNT:
            return other if self is ANY_COUNT else self
        ends = [most for most in (self.most, other.most) if most is not None]
        return Span(max(self.least, other.least), min(ends, default=None))

    def complement(self) -> Iterator[Span]:
        if self.least:
            yield Span(0, self.least - 1)
        if self.most is not None:
            yield Span(self.most + 1)


ANY_COUNT = Span()


@dataclass(frozen=True, slots=True)
class NullShape:
    gaps: tuple[Gap, ...] = ()

    def meet(self, other: NullShape, limits: Limits) -> NullShape | None:
        return self

    def complement(self) -> Iterator[NullShape]:
        return iter(())


@dataclass(frozen=True, slots=True)
class BooleanShape:
    values: frozenset[bool] = frozenset({False, True})
    gaps: tuple[Gap, ...] = ()

    def meet(self, other: BooleanShape, limits: Limits) -> BooleanShape | None:
        return BooleanShape(values) if (values := self.values & other.values) else None

    def complement(self) -> Iterator[BooleanShape]:
        yield from (BooleanShape(frozenset({value})) for value in (False, True) if value not in self.values)


@dataclass(frozen=True, slots=True)
class NumberShape:
    """With `values`, the set is exactly those, and of the other conditions only `bare` is kept."""

    values: frozenset[Number] | None = None
    low: Number = -math.inf
    high: Number = math.inf
    # A bound is exclusive when it is in `excluded`.
    excluded: frozenset[Number] = frozenset()
    multiple: Fraction | None = None
    non_multiples: frozenset[Fraction] = frozenset()
    # Whether the number is written with neither fraction nor exponent, which is draft 4's "integer".
    bare: bool | None = None
    gaps: tuple[Gap, ...] = ()

    def admits(self, value: Number) -> bool:
        if self.values is not None:
            return value in self.values
        return (
            self.low <= value <= self.high
            and value not in self.excluded
            and (self.multiple is None or as_written(value) % self.multiple == 0)
            and all(as_written(value) % divisor for divisor in self.non_multiples)
        )

    def meet(self, other: NumberShape, limits: Limits) -> NumberShape | None:
        if {self.bare, other.bare} == {False, True}:
            return None
        bare = other.bare if self.bare is None else self.bare
        gaps = _joined(self.gaps, other.gaps)
        for listed, rest in ((self, other), (other, self)):
            if listed.values is not None:
                values = frozenset(filter(rest.admits, listed.values))
                return NumberShape(values, bare=bare, gaps=gaps) if values else None
        low, high = max(self.low, other.low), min(self.high, other.high)
        excluded = frozenset(value for value in self.excluded | other.excluded if low <= value <= high)
        multiple = _least_multiple(self.multiple, other.multiple)
        non_multiples = self.non_multiples | other.non_multiples
        if low > high or (multiple and any(multiple % divisor == 0 for divisor in non_multiples)):
            return None
        shape = NumberShape(None, low, high, excluded, multiple, non_multiples, bare, gaps)
        return shape.meet(NumberShape(frozenset({low})), limits) if low == high else shape

    def complement(self) -> Iterator[NumberShape]:
        if self.values is not None:
            yield NumberShape(excluded=self.values)
        if self.low > -math.inf:
            yield NumberShape(high=self.low, excluded=frozenset({self.low}))
        if self.high < math.inf:
            yield NumberShape(low=self.high, excluded=frozenset({self.high}))
        if self.excluded:
            yield NumberShape(self.excluded)
        if self.bare is not None:
            yield NumberShape(bare=not self.bare)
        elif self.multiple:
            yield NumberShape(non_multiples=frozenset({self.multiple}))


@dataclass(frozen=True, slots=True)
class StringShape:
    """With `values`, the set is exactly those, and no other condition is kept."""

    values: frozenset[str] | None = None
    excluded: frozenset[str] = frozenset()
    language: Dfa | None = None
    length: Span = ANY_COUNT
    gaps: tuple[Gap, ...] = ()
    # Where a pattern has a count, `language` once more, as a union of smaller automata with lengths.
    counted: tuple[StringShape, ...] = field(default=(), compare=False)

    def admits(self, value: str) -> bool:
        if self.values is not None:
            return value in self.values
        return (
            value not in self.excluded
            and len(value) in self.length
            and (self.language is None or self.language.matches(value))
        )

    def meet(self, other: StringShape, limits: Limits) -> StringShape | None:
        gaps = _joined(self.gaps, other.gaps)
        for listed, rest in ((self, other), (other, self)):
            if listed.values is not None:
                is_free = rest == _ANY_STRING
                values = listed.values if is_free else frozenset(filter(rest.admits, listed.values))
                return StringShape(values, gaps=gaps) if values else None
        language, counted = self.language or other.language, self.counted or other.counted
        if self.language and other.language:
            language, counted = _intersection(self.language, other.language, limits), ()
        length = self.length.meet(other.length)
        if length.is_empty or (language and language.is_empty):
            return None
        return StringShape(None, self.excluded | other.excluded, language, length, gaps, counted)

    def forms_to_meet(self, other: StringShape) -> list[StringShape]:
        """Shapes whose union is this one. Its count is kept apart if `other` would multiply it."""
        size = math.prod(len(each.language.transitions) if each.language else 0 for each in (self, other))
        if not self.counted or size <= _LARGEST_PRODUCT:
            return [self]
        return [
            replace(self, language=form.language, length=self.length.meet(form.length), counted=())
            for form in self.counted
        ]

    def complement(self) -> Iterator[StringShape]:
        if self.values is not None:
            yield StringShape(excluded=self.values)
        if self.excluded:
            yield StringShape(self.excluded)
        if self.language:
            yield StringShape(language=_complement(self.language))
        yield from (StringShape(length=span) for span in self.length.complement())


_ANY_STRING = StringShape()


@dataclass(frozen=True, slots=True)
class Tally:
    """Of the items from index `start` on, the number that satisfy `formula` is in `count`.

    `{"contains": {"type": "null"}, "maxContains": 2}` is a tally of 1 to 2 nulls.
    """

    formula: Formula
    count: Span
    start: int = 0


@dataclass(frozen=True, slots=True)
class Uniqueness:
    """The items all differ, or else two are equal. `gap` is reported if that cannot be enforced."""

    must_differ: bool
    gap: Gap


@dataclass(frozen=True, slots=True)
class ArrayShape:
    prefix: tuple[Formula, ...] = ()
    rest: Formula = TRUE
    length: Span = ANY_COUNT
    tallies: tuple[Tally, ...] = ()
    unique: Uniqueness | None = None
    gaps: tuple[Gap, ...] = ()

    def item(self, index: int) -> Formula:
        return self.prefix[index] if index < len(self.prefix) else self.rest

    def meet(self, other: ArrayShape, limits: Limits) -> ArrayShape | None:
        length = self.length.meet(other.length)
        disagree = self.unique and other.unique and self.unique.must_differ != other.unique.must_differ
        if length.is_empty or disagree:
            return None
        pairs = zip_longest(self.prefix, other.prefix)
        return ArrayShape(
            tuple(all_of(mine or self.rest, theirs or other.rest) for mine, theirs in pairs),
            all_of(self.rest, other.rest),
            length,
            _joined(self.tallies, other.tallies),
            self.unique or other.unique,
            _joined(self.gaps, other.gaps),
        )

    def complement(self) -> Iterator[ArrayShape]:
        yield from (ArrayShape(length=span) for span in self.length.complement())
        for index, formula in enumerate(self.prefix):
            if formula is not TRUE:
                yield ArrayShape((*[TRUE] * index, negate(formula)), length=Span(index + 1))
        if self.rest is not TRUE:
            yield ArrayShape(tallies=(Tally(negate(self.rest), Span(1), len(self.prefix)),))
        for tally in self.tallies:
            for span in tally.count.complement():
                yield ArrayShape(tallies=(Tally(tally.formula, span, tally.start),))
        if self.unique:
            yield ArrayShape(length=Span(2), unique=Uniqueness(not self.unique.must_differ, self.unique.gap))


@dataclass(frozen=True, eq=False, slots=True)
class Listing:
    """What the values of these keys satisfy if they are present. Only `properties` sets an order."""

    values: Mapping[str, Formula]
    sets_order: bool = True


@dataclass(frozen=True, slots=True)
class Members:
    """The members whose key satisfies `keys`, and a formula about their values.

    A *member* is one key of an object with its value. Each entry of `patternProperties` is one of these.
    """

    keys: Formula
    value: Formula


@dataclass(frozen=True, eq=False, slots=True)
class Clause:
    """An "or" over an object's members, which is what negating an object's schema gives.

    An object *meets* it if a key in `absent` is missing, or some member satisfies its formula in `named`, or
    one of `keyed`. `{"not": {"required": ["a"], "properties": {"b": {"type": "null"}}}}` is the clause
    "a is absent, or b is there and is not null".
    """

    absent: tuple[str, ...]
    named: Mapping[str, Formula]
    keyed: tuple[Members, ...]


@dataclass(frozen=True, slots=True)
class ObjectShape:
    """Conditions that relate several members are clauses, so they need not multiply the shapes."""

    listings: tuple[Listing, ...] = ()
    # Each holds for all the members that it is about, listed or not.
    rules: tuple[Members, ...] = ()
    required: tuple[str, ...] = ()
    size: Span = ANY_COUNT
    clauses: tuple[Clause, ...] = ()
    # The first schema that set a minimum size, for messages.
    sized_by: Gap | None = None
    gaps: tuple[Gap, ...] = ()

    def meet(self, other: ObjectShape, limits: Limits) -> ObjectShape | None:
        size = self.size.meet(other.size)
        required = _joined(self.required, other.required)
        if size.meet(Span(len(required))).is_empty:
            return None
        return ObjectShape(
            _joined(self.listings, other.listings),
            _joined(self.rules, other.rules),
            required,
            size,
            _joined(self.clauses, other.clauses),
            self.sized_by or other.sized_by,
            _joined(self.gaps, other.gaps),
        )

    def complement(self) -> Iterator[ObjectShape]:
        yield from (ObjectShape(size=span, sized_by=self.sized_by) for span in self.size.complement())
        named = {name: negate(value) for listing in self.listings for name, value in listing.values.items()}
        clause = Clause(
            self.required,
            {name: value for name, value in named.items() if value is not FALSE},
            tuple(Members(rule.keys, negate(rule.value)) for rule in self.rules if rule.value is not TRUE),
        )
        if clause.keyed or len(clause.absent) + len(clause.named) > 1:
            yield ObjectShape(clauses=(clause,))
        elif clause.absent:
            yield ObjectShape((Listing({clause.absent[0]: FALSE}, sets_order=False),))
        elif clause.named:
            yield ObjectShape((Listing(clause.named, sets_order=False),), required=tuple(clause.named))


Shape: TypeAlias = NullShape | BooleanShape | NumberShape | StringShape | ArrayShape | ObjectShape

EVERY_KIND: tuple[Shape, ...] = (
    ObjectShape(),
    ArrayShape(),
    StringShape(),
    NumberShape(),
    BooleanShape(),
    NullShape(),
)


def listed_values(shape: Shape) -> frozenset[object] | None:
    return shape.values if isinstance(shape, StringShape | NumberShape | BooleanShape) else None


def as_written(value: Number) -> Fraction:
    """The decimal that a number was written as: 0.1 is one tenth, which no float is."""
    return Fraction(value if isinstance(value, int) else repr(value))


def _least_multiple(first: Fraction | None, second: Fraction | None) -> Fraction | None:
    if first is None or second is None:
        return first or second
    numerator = math.lcm(first.numerator, second.numerator)
    return Fraction(numerator, math.gcd(first.denominator, second.denominator))


def _joined(first: tuple[Item, ...], second: tuple[Item, ...]) -> tuple[Item, ...]:
    return tuple(dict.fromkeys(first + second)) if first and second else first or second


@remembered(256)
def _intersection(first: Dfa, second: Dfa, limits: Limits) -> Dfa:
    return first.intersect(second, limits=limits, what="a string with several patterns or formats")


_complement = remembered(256)(Dfa.complement)
