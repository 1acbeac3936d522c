"""Listing the values of a schema that has only so many, which is what `uniqueItems` needs."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from grammarc.regular.dfa import Dfa
from grammarc.syntax.json_schema.algebra import Algebra
from grammarc.syntax.json_schema.formulas import FALSE, Formula, InShape, Kinds, all_of, any_of
from grammarc.syntax.json_schema.numbers import few_numbers
from grammarc.syntax.json_schema.shapes import (
    ArrayShape,
    BooleanShape,
    NullShape,
    NumberShape,
    ObjectShape,
    Shape,
    Span,
    StringShape,
)

# A schema may be recursive, and a constant is seldom deeper.
_DEEPEST_CONSTANT = 16


def finite_values(formulas: Iterable[Formula], algebra: Algebra, most: int) -> list[Formula] | None:
    """A formula for each of their values. None unless each case lists them, or has at most `most`."""
    found = _values(formulas, algebra, most, _DEEPEST_CONSTANT)
    return None if found is None else [any_of(*map(_exactly, shapes)) for shapes in found.values()]


def _exactly(shape: Shape) -> Formula:
    return all_of(Kinds(frozenset({type(shape)})), InShape(shape))


def _values(
    formulas: Iterable[Formula], algebra: Algebra, most: int, depth: int
) -> dict[Hashable, dict[Shape, None]] | None:
    """The shapes that have just one value, by something that only equal values share."""
    found: dict[Hashable, dict[Shape, None]] = {}
    singles: dict[Hashable, Shape] | None
    for case in (case for formula in formulas for case in algebra.cases(formula)):
        if isinstance(case, ArrayShape | ObjectShape):
            constant = _constant(case, algebra, depth) if depth else None
            singles = None if constant is None else {constant: case}
        else:
            singles = _scalars(case, most)
        if singles is None:
            return None
        for value, single in singles.items():
            found.setdefault(value, {})[single] = None
    return found


def _scalars(shape: Shape, most: int) -> dict[Hashable, Shape] | None:
    singles: list[Shape] | None = [NullShape()]
    if isinstance(shape, BooleanShape):
        singles = [BooleanShape(frozenset({value})) for value in sorted(shape.values)]
    elif isinstance(shape, StringShape):
        strings = _few_strings(shape, most) if shape.values is None else sorted(shape.values)
        singles = None if strings is None else [StringShape(frozenset({value})) for value in strings]
    elif isinstance(shape, NumberShape):
        numbers = few_numbers(shape, most)
        singles = None if numbers is None else [NumberShape(frozenset({value})) for value in numbers]
    return None if singles is None else {single: single for single in singles}


def _few_strings(shape: StringShape, most: int) -> list[str] | None:
    language, strings, length = shape.language or Dfa.anything(), [], 0
    beginnings = [("", 0)]
    while beginnings:
        strings += [text for text, state in beginnings if state in language.accepting and shape.admits(text)]
        if length == shape.length.most:
            break
        spans = [
            (text, low, high, target)
            for text, state in beginnings
            for ranges, target in language.transitions[state]
            for low, high in ranges
        ]
        length += 1
        if length > most or len(strings) + sum(high - low + 1 for _, low, high, _ in spans) > most:
            return None
        beginnings = [
            (text + chr(point), target) for text, low, high, target in spans for point in range(low, high + 1)
        ]
    return strings


def _constant(shape: ArrayShape | ObjectShape, algebra: Algebra, depth: int) -> Hashable | None:
    """None unless it can have no more than one value, as that of a `const` or an `enum` can."""
    parts: dict[str | int, Formula]
    if isinstance(shape, ArrayShape):
        if shape.length != Span(len(shape.prefix), len(shape.prefix)):
            return None
        parts = dict(enumerate(shape.prefix))
    else:
        others = InShape(StringShape(excluded=frozenset(shape.required)))
        if not any(rule.value is FALSE and rule.keys == others for rule in shape.rules):
            return None
        parts = {name: algebra.value_of(shape, name, []) for name in shape.required}
    values = []
    for place, formula in parts.items():
        inner = _values([formula], algebra, 1, depth - 1)
        if inner is None or len(inner) > 1:
            return None
        values.append((place, *inner))
    return isinstance(shape, ArrayShape), frozenset(values)
