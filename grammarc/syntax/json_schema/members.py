"""Sorts the possible members of an object into listed keys and regions of unlisted ones.

A key is *listed* if some keyword names it. A *region* is a set of the other keys that the schema treats
alike. A *slot* is one listed key or one region. This schema has three slots:

    {"properties": {"id": {"type": "integer"}}, "patternProperties": {"^x-": {"type": "string"}}}

They are the listed key `id`, the region of keys that begin with `x-`, and the region of all other keys.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from grammarc.syntax.json_schema.algebra import Algebra
from grammarc.syntax.json_schema.formulas import FALSE, TRUE, Formula, Gap, all_of, any_of
from grammarc.syntax.json_schema.shapes import Members, ObjectShape, StringShape
from grammarc_runtime.base.limits import Limits, limit_error


@dataclass(frozen=True, slots=True)
class Slot:
    """Members that the shape treats alike. No key belongs to two slots."""

    keys: str | tuple[StringShape, ...]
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


def lay_out(shape: ObjectShape, algebra: Algebra, limits: Limits, closed_objects: bool) -> MemberLayout:
    """Keys that can have no value are left out."""
    declared = _declared_order(shape)
    closed = closed_objects and any(listing.sets_order for listing in shape.listings)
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
    regions = []
    for cases, holding in _split_keys(shape, frozenset(names), algebra, limits, closed):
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


def _split_keys(
    shape: ObjectShape, names: frozenset[str], algebra: Algebra, limits: Limits, closed: bool
) -> list[tuple[list[StringShape], frozenset[Formula]]]:
    """The keys other than `names`, in groups, each with the conditions on keys that hold throughout it."""
    forbidden = [rule.keys for rule in shape.rules if rule.value is FALSE]
    relevant: list[Members] = [rule for rule in shape.rules if closed or rule.value is not TRUE]
    relevant += (members for clause in shape.clauses for members in clause.keyed)
    groups = [([StringShape(excluded=names)], frozenset[Formula]())]
    for keys in dict.fromkeys([*forbidden, *(members.keys for members in relevant)]):
        groups = [
            (part, holding | {keys} if holds else holding)
            for cases, holding in groups
            for holds in ((False,) if keys in forbidden else (False, True))
            if (part := [new for old in cases for new in algebra.restrict(old, keys, holds)])
        ]
        if len(groups) > limits.max_schema_cases:
            raise limit_error(limits, "max_schema_cases", "an object with overlapping patternProperties")
    return groups
