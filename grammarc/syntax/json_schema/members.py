"""Sorts the possible members of an object into listed keys and regions of unlisted ones.

A key is *listed* if some keyword names it. A *region* is a set of the other keys that the schema treats
alike. A *slot* is one listed key or one region. This schema has three slots:

    {"properties": {"id": {"type": "integer"}}, "patternProperties": {"^x-": {"type": "string"}}}

They are the listed key `id`, the region of keys that begin with `x-`, and the region of all other keys.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from grammarc.syntax.json_schema.algebra import Algebra
from grammarc.syntax.json_schema.formulas import FALSE, TRUE, Formula, Gap, all_of, any_of
from grammarc.syntax.json_schema.overlaps import WHAT, SortedKeys, sort_keys
from grammarc.syntax.json_schema.shapes import ObjectShape, Span, StringShape
from grammarc_runtime.base.limits import Limits, limit_error

# Past this many cases, regions with the same values are merged. They then count as one key towards a minimum
# size, so more are borne where there is one.
_FEW_CASES, _FEW_COUNTED_CASES = 8, 32
_CONDITIONS_PER_CASE = 4


class _Group(NamedTuple):
    """Keys, and the conditions that hold for all of them."""

    cases: list[StringShape]
    holding: frozenset[Formula]


@dataclass(frozen=True, slots=True)
class Slot:
    """Members that the shape treats alike. No key belongs to two slots.

    `SortedKeys` stand for several regions that differ only in their values, and say which key has which.
    The slot's own `value` then adds nothing.
    """

    keys: str | tuple[StringShape, ...] | SortedKeys
    value: Formula
    # For each of the shape's clauses, by its index, what such a member's value must satisfy to meet it.
    demands: dict[int, Formula]


@dataclass(frozen=True, slots=True)
class MemberLayout:
    """`declared` are the keys in `properties`; `mentioned` are those that other keywords name."""

    declared: dict[str, Slot]
    mentioned: dict[str, Slot]
    regions: list[Slot]
    gaps: list[Gap]


def lay_out(
    shape: ObjectShape, algebra: Algebra, limits: Limits, closed: bool, keys_as_shapes: bool
) -> MemberLayout:
    """Keys that can have no value are left out. With `keys_as_shapes`, no slot has `SortedKeys`."""
    declared = _declared_order(shape)
    needed = [
        *shape.required,
        *(name for clause in shape.clauses for name, demand in clause.named.items() if demand is TRUE),
    ]
    names = dict.fromkeys(
        [
            *declared,
            *needed,
            *(name for listing in shape.listings for name in listing.values),
            *(name for clause in shape.clauses for name in (*clause.absent, *clause.named)),
        ]
    )
    gaps: list[Gap] = []
    unlisted = _UnlistedKeys(shape, frozenset(names), algebra, limits, closed)
    groups, regions = unlisted.split(keys_as_shapes)
    for cases, holding in groups:
        gaps += (gap for case in cases for gap in case.gaps)
        found = frozenset(name for case in cases for name in case.values or ())
        names.update(dict.fromkeys(sorted(found)))
        keys = tuple(replace(case, excluded=case.excluded | found) for case in cases if case.values is None)
        values = [rule.value for rule in shape.rules if rule.keys in holding]
        if keys and (values or not closed):
            demands = {}
            for index, clause in enumerate(shape.clauses):
                if meeting := [members.value for members in clause.keyed if members.keys in holding]:
                    demands[index] = any_of(*meeting)
            regions.append(Slot(keys, all_of(*values), demands))
    slots = {}
    for name in names:
        is_unlisted = closed and name not in declared and name not in needed
        if is_unlisted and not any(algebra.key_passes(name, rule.keys, True, gaps) for rule in shape.rules):
            continue
        value = algebra.value_of(shape, name, gaps)
        if algebra.cases(value):
            slots[name] = Slot(name, value, _demands(shape, name, algebra, gaps))
    return MemberLayout(
        {name: slot for name, slot in slots.items() if name in declared},
        {name: slot for name, slot in slots.items() if name not in declared},
        [region for region in regions if algebra.cases(region.value)],
        gaps,
    )


def _declared_order(shape: ObjectShape) -> dict[str, None]:
    """Keys in order of appearance. A `properties` that only refines some keys of another has no say."""
    lists = [listing.values.keys() for listing in shape.listings if listing.sets_order]
    return {name: None for names in lists if not any(names < other for other in lists) for name in names}


def _demands(shape: ObjectShape, name: str, algebra: Algebra, gaps: list[Gap]) -> dict[int, Formula]:
    demands = {}
    for index, clause in enumerate(shape.clauses):
        keyed = (
            members.value for members in clause.keyed if algebra.key_passes(name, members.keys, True, gaps)
        )
        if (demand := any_of(clause.named.get(name, FALSE), *keyed)) is not FALSE:
            demands[index] = demand
    return demands


class _UnlistedKeys:
    """The keys other than `names`."""

    def __init__(
        self, shape: ObjectShape, names: frozenset[str], algebra: Algebra, limits: Limits, closed: bool
    ) -> None:
        self._shape, self._names, self._algebra, self._limits = shape, names, algebra, limits
        self._closed = closed
        self._rules = [rule for rule in shape.rules if closed or rule.value is not TRUE]
        self._keyed = {index: clause.keyed for index, clause in enumerate(shape.clauses) if clause.keyed}
        self._counts_regions = shape.size.least - len(shape.required) > 1

    def split(self, keys_as_shapes: bool) -> tuple[list[_Group], list[Slot]]:
        """Either a group for each set of conditions that a key can pass or, if those are many, regions."""
        # Two clauses may each need a member, and a region has only one that counts.
        may_merge = len(self._keyed) <= 1
        tolerated = _FEW_COUNTED_CASES if self._counts_regions else _FEW_CASES
        for groups, excess in self._splits():
            if may_merge and excess > tolerated:
                keyed = next(iter(self._keyed.values()), ())
                keys = sort_keys(self._rules, keyed, self._names, self._algebra, self._limits, self._closed)
                if keys is not None:
                    return [], self._regions(keys, keys_as_shapes)
                may_merge = False
            if len(groups) > self._limits.max_schema_cases:
                raise limit_error(self._limits, "max_schema_cases", WHAT)
        return groups, []

    def _splits(self) -> Iterator[tuple[list[_Group], int]]:
        """The groups after each condition, and how many more cases they have than if none overlapped."""
        forbidden = [rule.keys for rule in self._rules if rule.value is FALSE]
        relevant = [*self._rules, *(members for keyed in self._keyed.values() for members in keyed)]
        conditions = dict.fromkeys([*forbidden, *(members.keys for members in relevant)])
        groups, expected = [_Group([StringShape(excluded=self._names)], frozenset())], 0
        # Even conditions that do not overlap are each met with every group.
        yield groups, len(conditions) // _CONDITIONS_PER_CASE
        for keys in conditions:
            groups = [
                _Group(part, holding | {keys} if holds else holding)
                for cases, holding in groups
                for holds in ((False,) if keys in forbidden else (False, True))
                if (part := [new for old in cases for new in self._algebra.restrict(old, keys, holds)])
            ]
            size = sum(len(group.cases) for group in groups)
            expected = size if keys in forbidden else expected + 1
            yield groups, size - expected

    def _regions(self, keys: SortedKeys, keys_as_shapes: bool) -> list[Slot]:
        if not (keys_as_shapes or self._keyed or self._counts_regions):
            return [Slot(keys, TRUE, {})] if keys.terms else []
        return [
            Slot(
                (StringShape(language=keys.automaton.language(terms), length=Span(0, keys.longest)),),
                terms.value,
                {index: any_of(*terms.meeting) for index in self._keyed if terms.meeting},
            )
            for terms in keys.terms
        ]
