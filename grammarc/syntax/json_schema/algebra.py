"""Turns formulas into unions of shapes, by exact intersection and complement.

A shape is pushed through a formula, so each branch is met with all that is already known, and the branches
that this rules out never multiply. Tests for emptiness only save work: they look a few levels down and answer
"not known to be empty" otherwise, and the grammar's own trimming removes whatever they miss.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import combinations, product
from typing import Any, TypeVar, cast

from grammarc.grammar.nesting import deeply_recursive, nesting_error
from grammarc.syntax.json_schema.clauses import as_one_object
from grammarc.syntax.json_schema.formulas import (
    FALSE,
    TRUE,
    AllOf,
    AnyOf,
    Disputed,
    Formula,
    Gap,
    InShape,
    Kinds,
    Not,
    OneOf,
    Schema,
    Unenforced,
    all_of,
)
from grammarc.syntax.json_schema.shapes import (
    EVERY_KIND,
    ArrayShape,
    Clause,
    ObjectShape,
    Shape,
    StringShape,
    listed_values,
)
from grammarc_runtime.base.errors import LimitError
from grammarc_runtime.base.limits import Limits, limit_error

Kind = TypeVar("Kind", bound=Shape)

_EMPTINESS_DEPTH = 4
_MAX_NESTED_TESTS = 8
# Unions that stay under max_schema_cases can still be met with each other very many times.
# What any schema takes to be read is free, so that size alone is never refused.
_STEPS_PER_CASE, _STEPS_PER_SCHEMA = 125, 40
_MANY_OPTIONS = 24
_FEW_OBJECTS = 32


class Algebra:
    """Its shapes hold only values that surely satisfy a formula or, when `generous`, all that might.

    The two differ only on `Disputed` formulas, such as `{"format": "email"}`, on whose odd cases validators
    disagree. Emptiness is always judged generously.
    """

    def __init__(self, limits: Limits, *, generous: bool = False) -> None:
        self._limits = limits
        self._is_generous = generous
        self._cases: dict[Formula, tuple[Shape, ...]] = {}
        self._restricted: dict[tuple[Shape, Schema, bool], list[Shape]] = {}
        self._complements: dict[Shape, tuple[Shape, ...]] = {}
        self._empty: dict[tuple[Formula, int], bool] = {}
        self._being_tested: set[Formula] = set()
        # The schemas being applied to the value at hand, outermost first.
        self._active: dict[Schema, None] = {}
        self._applied: set[Schema] = set()
        self._steps = 0

    def cases(self, formula: Formula) -> tuple[Shape, ...]:
        """The shapes whose union is `formula`."""
        cases = self._cases.get(formula)
        if cases is None:
            cases = self._cases[formula] = tuple(
                case for shape in _kinds_to_try(formula) for case in self.restrict(shape, formula)
            )
        return cases

    def restrict(self, shape: Kind, formula: Formula, holds: bool = True) -> list[Kind]:
        """The part of `shape` in which `formula` holds, or fails."""
        outer, self._active = self._active, {}
        try:
            return cast(list[Kind], self._restrict(shape, formula, holds))
        finally:
            self._active = outer

    def is_empty(self, formula: Formula) -> bool:
        """True only if no value satisfies `formula`."""
        return self.generous._is_empty(formula, _EMPTINESS_DEPTH)

    def key_passes(self, name: str, keys: Formula, holds: bool, gaps: list[Gap]) -> bool:
        """Whether `keys` holds, or fails, for `name`. The keywords that this ignored are added to `gaps`."""
        if isinstance(keys, InShape) and isinstance(keys.shape, StringShape):
            return keys.shape.admits(name) == holds
        cases = self.restrict(StringShape(frozenset({name})), keys, holds)
        gaps.extend(gap for case in cases for gap in case.gaps)
        return bool(cases)

    def value_of(self, shape: ObjectShape, name: str, gaps: list[Gap]) -> Formula:
        """What the value of the member `name` must satisfy."""
        return all_of(
            *(listing.values[name] for listing in shape.listings if name in listing.values),
            *(rule.value for rule in shape.rules if not self.key_passes(name, rule.keys, False, gaps)),
        )

    @cached_property
    def generous(self) -> Algebra:
        return self if self._is_generous else Algebra(self._limits, generous=True)

    def _restrict(self, shape: Shape, formula: Formula, holds: bool) -> list[Shape]:
        match formula:
            case Kinds(kinds):
                return [shape] if (type(shape) in kinds) == holds else []
            case InShape(other) if type(other) is type(shape):
                return self._meet_each(shape, (other,) if holds else self._complement(other))
            case Unenforced(kind, gap) if kind is type(shape):
                return [shape if gap in shape.gaps else replace(shape, gaps=(*shape.gaps, gap))]
            case InShape() | Unenforced():
                return [shape] if holds else []
            case Schema():
                return self._apply(shape, formula, holds)
            case AllOf(parts):
                return (self._every if holds else self._some)(shape, parts, holds)
            case AnyOf(parts):
                return (self._some if holds else self._every)(shape, parts, holds)
            case Not(part):
                return self._restrict(shape, part, not holds)
            case Disputed(narrow, wide):
                return self._restrict(shape, wide if holds == self._is_generous else narrow, holds)
            case OneOf((only,)) if holds:
                return self._union(shape, self._restrict(shape, only, holds))
            case OneOf(parts):
                return self._union(shape, (self._one if holds else self._none_or_two)(shape, parts))

    @deeply_recursive
    def _apply(self, shape: Shape, schema: Schema, holds: bool) -> list[Shape]:
        key = (shape, schema, holds)
        if (known := self._restricted.get(key)) is not None:
            return known
        if schema in self._active:
            raise schema.node.error(
                "this schema refers to itself before it has read anything; "
                "a recursive $ref must lie within properties or items"
            )
        if len(self._active) >= self._limits.max_nesting:
            raise nesting_error(self._limits, schema.node.locate())
        self._active[schema] = None
        self._applied.add(schema)
        self._spend(1)
        if not holds and not self._possible(shape, schema.formula):
            cases = [shape]
        else:
            cases = self._restrict(shape, schema.formula, holds)
        del self._active[schema]
        self._restricted[key] = cases
        return cases

    def _meet_each(self, shape: Shape, others: Sequence[Shape]) -> list[Shape]:
        self._spend(len(others))
        # The caller has checked that the kinds agree.
        pairs: list[tuple[Any, Any]] = [(shape, other) for other in others]
        if isinstance(shape, StringShape):
            pairs = [pair for a, b in pairs for pair in product(a.forms_to_meet(b), b.forms_to_meet(a))]
        return [case for first, second in pairs if (case := first.meet(second, self._limits)) is not None]

    def _spend(self, steps: int) -> None:
        self._steps += steps
        allowed = (self._limits.max_schema_cases + 1) * _STEPS_PER_CASE + len(
            self._applied
        ) * _STEPS_PER_SCHEMA
        if self._steps > allowed:
            raise self._too_many()

    def _complement(self, shape: Shape) -> tuple[Shape, ...]:
        # Clauses and listings compare by identity, so each must be made only once.
        if shape not in self._complements:
            self._complements[shape] = tuple(shape.complement())
        return self._complements[shape]

    def _every(
        self, shape: Shape, parts: Sequence[Formula], holds: bool, merges: bool = False
    ) -> list[Shape]:
        """Where an object's alternatives multiply, this starts again and `merges` those of each part."""
        cases = [shape]
        for part in parts:
            before = len(cases)
            if merges and (merged := self._as_one_object(part, holds)):
                cases = [new for old in cases for new in self._meet_each(old, (merged,))]
            elif before == 1:
                cases = self._restrict(cases[0], part, holds)
            else:
                cases = self._union(shape, (new for old in cases for new in self._restrict(old, part, holds)))
            if not cases:
                break
            if not merges and isinstance(shape, ObjectShape) and 1 < before < len(cases) > _FEW_OBJECTS:
                return self._every(shape, _conjuncts(parts) if holds else parts, holds, merges=True)
        return cases

    def _as_one_object(self, formula: Formula, holds: bool) -> ObjectShape | None:
        branches = cast(list[ObjectShape], self._restrict(ObjectShape(), formula, holds))
        return as_one_object(branches) if len(branches) > 1 else None

    def _some(self, shape: Shape, parts: Iterable[Formula], holds: bool) -> list[Shape]:
        return self._union(shape, (case for part in parts for case in self._restrict(shape, part, holds)))

    def _one(self, shape: Shape, parts: Sequence[Formula]) -> Iterator[Shape]:
        # Options that list their values are indexed by them, so a long list of constants is not quadratic.
        unlisted: list[int] = []
        by_value: dict[object, list[int]] = defaultdict(list)
        possible = [self._possible(shape, part) for part in parts]
        tag = cache(lambda index, name: self.generous._tag(possible[index], name))
        for index, cases in enumerate(possible):
            listed = [listed_values(case) for case in cases]
            if None in listed:
                unlisted.append(index)
            else:
                for value in frozenset().union(*filter(None, listed)):
                    by_value[value].append(index)
        for index, part in enumerate(parts):
            for case in self._restrict(shape, part, True):
                sharing = (
                    rival for value in listed_values(case) or by_value for rival in by_value.get(value, ())
                )
                rivals = sorted({*unlisted, *sharing} - {index})
                # Nor is a long list of objects that some member tells apart.
                for name in case.required if isinstance(case, ObjectShape) else ():
                    if len(rivals) > _MANY_OPTIONS and (own := tag(index, name)):
                        rivals = [at for at in rivals if (other := tag(at, name)) is None or own & other]
                yield from self._every(case, [parts[rival] for rival in rivals], False)

    def _tag(self, shapes: list[Shape], name: str) -> frozenset[object] | None:
        """The values that a member can have in any of some objects, if they are listed."""
        values: set[object] = set()
        for shape in shapes:
            assert isinstance(shape, ObjectShape)
            formula = self.value_of(shape, name, [])
            if formula in self._being_tested or len(self._being_tested) >= _MAX_NESTED_TESTS:
                return None
            self._being_tested.add(formula)
            cases = self.cases(formula)
            self._being_tested.remove(formula)
            for case in cases:
                if (listed := listed_values(case)) is None:
                    return None
                values |= listed
        return frozenset(values)

    def _none_or_two(self, shape: Shape, parts: Sequence[Formula]) -> Iterator[Shape]:
        yield from self._every(shape, parts, False)
        for pair in combinations([part for part in parts if self._possible(shape, part)], 2):
            yield from self._every(shape, pair, True)

    def _union(self, whole: Shape, cases: Iterable[Shape]) -> list[Shape]:
        """The cases, all parts of `whole`, with lists of values joined and without empty ones or repeats."""
        kept: dict[Shape, None] = {}
        values: dict[Shape, set[object]] = {}
        for case in cases:
            if case == whole:
                return [whole]
            if listed := listed_values(case):
                values.setdefault(_with_values(case, ()), set()).update(listed)
            elif case not in kept and not self.generous._is_void(case, 1):
                kept[case] = None
                if len(kept) > self._limits.max_schema_cases:
                    raise self._too_many()
        return [*(_with_values(case, found) for case, found in values.items()), *kept]

    def _too_many(self) -> LimitError:
        error = limit_error(self._limits, "max_schema_cases", "this schema")
        schema = next(reversed(self._active), None)
        return LimitError(schema.node.locate().describe(str(error))) if schema else error

    def _possible(self, shape: Shape, formula: Formula) -> list[Shape]:
        """Shapes that cover all of `shape` in which `formula` may hold."""
        generous = self.generous
        outer, generous._active = generous._active, self._active
        try:
            cases = generous._restrict(shape, formula, True)
        finally:
            generous._active = outer
        # A shallow look finds most differences, such as a tag, before a deep one is paid for.
        for depth in (1, _EMPTINESS_DEPTH):
            cases = [case for case in cases if not generous._is_void(case, depth)]
        return cases

    def _is_empty(self, formula: Formula, depth: int) -> bool:
        if formula is TRUE or formula is FALSE:
            return formula is FALSE
        if not depth or formula in self._being_tested or len(self._being_tested) >= _MAX_NESTED_TESTS:
            return False
        if (formula, depth) not in self._empty:
            self._being_tested.add(formula)
            self._empty[formula, depth] = all(self._is_void(case, depth - 1) for case in self.cases(formula))
            self._being_tested.remove(formula)
        return self._empty[formula, depth]

    def _is_void(self, shape: Shape, depth: int) -> bool:
        """Whether some part that the shape must have can have no value."""
        if isinstance(shape, ObjectShape):
            return any(
                self._is_empty(self.value_of(shape, name, []), depth) for name in shape.required
            ) or any(self._is_hopeless(shape, clause, depth) for clause in shape.clauses)
        if isinstance(shape, ArrayShape):
            items = (*shape.prefix, shape.rest)
            return any(self._is_empty(item, depth) for item in items[: shape.length.least]) or any(
                all(self._is_empty(all_of(item, tally.formula), depth) for item in items)
                for tally in shape.tallies
                if tally.count.least
            )
        return False

    def _is_hopeless(self, shape: ObjectShape, clause: Clause, depth: int) -> bool:
        """Whether no object of the shape can meet the clause."""
        return (
            not clause.keyed
            and set(shape.required).issuperset(clause.absent)
            and all(
                self._is_empty(all_of(self.value_of(shape, name, []), demand), depth)
                for name, demand in clause.named.items()
            )
        )


def _conjuncts(parts: Sequence[Formula]) -> list[Formula]:
    """The parts, with each subschema that is only an "and" replaced by its own."""
    pending, found, opened = list(reversed(parts)), [], set()
    while pending:
        part = pending.pop()
        if isinstance(part, Schema) and part not in opened and isinstance(part.formula, AllOf):
            opened.add(part)
            pending += reversed(part.formula.parts)
        else:
            found.append(part)
    return found


def _kinds_to_try(formula: Formula) -> Iterable[Shape]:
    """Most schemas begin with a `type`, which rules out five of the six kinds at a glance."""
    inner = formula.formula if isinstance(formula, Schema) else formula
    first = inner.parts[0] if isinstance(inner, AllOf) and inner.parts else inner
    return (
        [shape for shape in EVERY_KIND if type(shape) in first.kinds]
        if isinstance(first, Kinds)
        else EVERY_KIND
    )


def _with_values(shape: Any, values: Iterable[object]) -> Shape:
    return cast(Shape, replace(shape, values=frozenset(values)))
