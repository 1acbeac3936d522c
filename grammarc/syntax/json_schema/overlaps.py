"""Sorts the unlisted keys of an object whose patterns overlap.

A key may match any set of ten unanchored patterns, which makes 1,024 regions. But all that matters is what
its value must then be, and if the patterns ask for ten values of `maxLength`, that is one of 11 things. So
one automaton reads a key, and keeps track only of its *terms*: what the patterns so far ask of the value.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import TYPE_CHECKING, NamedTuple

from grammarc.grammar.expressions import MAX_COUNT, Expression, sequence
from grammarc.regular.classifier import Classifier, classify
from grammarc.regular.dfa import ENCODABLE, Dfa
from grammarc.regular.work import spend
from grammarc.syntax.json_schema import deep_json
from grammarc.syntax.json_schema.algebra import Algebra
from grammarc.syntax.json_schema.formulas import FALSE, TRUE, AllOf, Formula, Schema, all_of, any_of, negate
from grammarc.syntax.json_schema.shapes import ArrayShape, Members, ObjectShape, Shape, StringShape
from grammarc.syntax.json_schema.spelling import QUOTE
from grammarc_runtime.base.limits import Limits, limit_error

if TYPE_CHECKING:
    from grammarc.syntax.json_schema.writer import ShapeWriter

WHAT = "an object with overlapping patternProperties"
# What it costs to work out and to write the value of one region.
_STEPS_PER_VALUE = 2_500


class Terms(NamedTuple):
    """What a member's value must satisfy, and the formulas of which one will do to meet a clause."""

    value: Formula
    meeting: tuple[Formula, ...]
    # False while the object is closed to the key.
    is_allowed: bool


@dataclass(frozen=True, eq=False)
class SortedKeys:
    """The keys of up to `longest` characters that `automaton` has a label for."""

    automaton: Classifier[Terms]
    longest: int | None

    @property
    def terms(self) -> list[Terms]:
        return [label for label in dict.fromkeys(self.automaton.labels) if label is not None]


def sort_keys(
    rules: Sequence[Members],
    keyed: Sequence[Members],
    names: frozenset[str],
    algebra: Algebra,
    limits: Limits,
    closed: bool,
) -> SortedKeys | None:
    """The keys other than `names`, by what `rules` ask of them, and `keyed`, which is part of one clause.

    None if some condition on keys is more than a language: it lists keys, or validators differ on it.
    """
    judge, unlisted = _Judge(algebra, limits), StringShape(excluded=names)
    tests, longest = [], None
    for keys in dict.fromkeys(members.keys for members in (*rules, *keyed)):
        values = [rule.value for rule in rules if rule.keys == keys]
        # Of a forbidden condition, all that matters is which keys surely fail it.
        holds = FALSE not in values
        cases = algebra.restrict(unlisted, keys, holds)
        if any(case.gaps or case.values is not None for case in cases):
            return None
        if holds and cases != algebra.generous.restrict(unlisted, keys):
            return None
        if not holds and len(cases) == 1 and (most := cases[0].length.most) is not None:
            longest = most if longest is None else min(longest, most)
            cases = [replace(cases[0], length=replace(cases[0].length, most=None))]
        languages = [_language(case, names, limits) for case in cases] or [Dfa.nothing()]
        language = reduce(partial(Dfa.union, limits=limits, what=WHAT), languages)
        meeting = [members.value for members in keyed if members.keys == keys]
        tests.append((language, partial(judge.after, values, meeting) if holds else _only_inside))
    tests.append((Dfa.of_strings(names, limits=limits), _only_outside))
    return SortedKeys(classify(Terms(TRUE, (), not closed), tests, limits, WHAT), longest)


def member_text(keys: SortedKeys, writer: ShapeWriter) -> Expression:
    """Any one member: the automaton, with a way out through the value wherever a key may end."""
    spelling, rows, labels = writer.spelling, keys.automaton.rows, keys.automaton.labels
    character, end = cache(spelling.character), len(rows)

    @cache
    def ending(terms: Terms, is_settled: bool) -> Expression:
        rest = spelling.string_rest() if is_settled else QUOTE
        return sequence(rest, spelling.colon, writer.value(terms.value))

    def successors(state: int) -> Iterator[tuple[Expression, int]]:
        if state == end:
            return
        is_settled = rows[state] == ((ENCODABLE, state),) and keys.longest is None
        if not is_settled:
            yield from ((character(ranges), target) for ranges, target in rows[state])
        if (terms := labels[state]) is not None:
            yield ending(terms, is_settled), end

    def body() -> Expression:
        graph = writer.graph(0, successors, lambda state: state == end, WHAT)
        return graph if keys.longest is None else replace(graph, max_edges=min(keys.longest + 1, MAX_COUNT))

    return sequence(QUOTE, writer.table.shared("member", keys, body))


def _only_inside(terms: Terms, is_inside: bool) -> Terms | None:
    return terms if is_inside else None


def _only_outside(terms: Terms, is_inside: bool) -> Terms | None:
    return terms if terms.is_allowed and not is_inside else None


def _language(shape: StringShape, names: frozenset[str], limits: Limits) -> Dfa:
    """The shape's strings, with no regard for `names`."""
    language, most = (shape.language or Dfa.anything()).at_least(shape.length.least, WHAT), shape.length.most
    if excluded := shape.excluded - names:
        others = Dfa.of_strings(excluded, limits=limits).complement()
        language = language.intersect(others, limits=limits, what=WHAT)
    if most is None:
        return language
    short = Dfa.build(
        0, lambda count: [(ENCODABLE, count + 1)] * (count < most), lambda _: True, limits=limits, what=WHAT
    )
    return language.intersect(short, limits=limits, what=WHAT)


class _Judge:
    """Works out terms. Of those that come to the same shapes, the first stands for all."""

    def __init__(self, algebra: Algebra, limits: Limits) -> None:
        self._algebra, self._limits = algebra, limits
        self._terms: dict[Hashable, Terms] = {}
        self._texts: dict[Schema, Hashable] = {}

    def after(
        self, values: list[Formula], meeting: list[Formula], terms: Terms, is_inside: bool
    ) -> Terms | None:
        if is_inside:
            is_allowed = terms.is_allowed or bool(values)
            terms = Terms(all_of(terms.value, *values), (*terms.meeting, *meeting), is_allowed)
        if not (cases := self._algebra.cases(terms.value)):
            return None
        # A demand is also used negated, so it must be the same to strict validators and to lax ones.
        missing = negate(any_of(*terms.meeting))
        sets = (cases, self._algebra.cases(missing), self._algebra.generous.cases(missing))
        content = (terms.is_allowed, *(frozenset(map(self._of_shape, shapes)) for shapes in sets))
        spend(_STEPS_PER_VALUE * (content not in self._terms), WHAT)
        if len(self._terms) > self._limits.max_schema_cases:
            raise limit_error(self._limits, "max_schema_cases", WHAT)
        return self._terms.setdefault(content, terms)

    def _of_shape(self, shape: Shape) -> Hashable:
        """The shape with the text of each schema within it, as schemas compare by identity."""
        if isinstance(shape, ArrayShape):
            return replace(shape, prefix=(), rest=TRUE), *map(self._of_formula, (*shape.prefix, shape.rest))
        if not isinstance(shape, ObjectShape):
            return shape
        listings = _once_each(
            (each.sets_order, *each.values, *map(self._of_formula, each.values.values()))
            for each in shape.listings
        )
        rules = _once_each((rule.keys, self._of_formula(rule.value)) for rule in shape.rules)
        return replace(shape, listings=(), rules=()), listings, rules

    def _of_formula(self, formula: Formula) -> Hashable:
        parts = formula.parts if isinstance(formula, AllOf) else (formula,)
        return _once_each(self._of_schema(part) if isinstance(part, Schema) else part for part in parts)

    def _of_schema(self, schema: Schema) -> Hashable:
        if schema not in self._texts:
            node = schema.node
            self._texts[schema] = schema.read, node.resource, node.scope, deep_json.dumps(node.value)
        return self._texts[schema]


def _once_each(items: Iterable[Hashable]) -> tuple[Hashable, ...]:
    return tuple(dict.fromkeys(items))
