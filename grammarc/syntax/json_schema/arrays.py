"""The text of the arrays in a shape."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from grammarc.grammar.expressions import MAX_COUNT, NOTHING, Expression, Graph, Text, choice, sequence
from grammarc.syntax.json_schema.diagrams import Filling, SlotFillings, selection_of
from grammarc.syntax.json_schema.finite import finite_values
from grammarc.syntax.json_schema.formulas import TRUE, Formula, all_of, negate
from grammarc.syntax.json_schema.shapes import (
    ArrayShape,
    Span,
)
from grammarc.syntax.json_schema.spelling import repeated

if TYPE_CHECKING:
    from grammarc.syntax.json_schema.writer import ShapeWriter


class _ArrayState(NamedTuple):
    """After `length` items. There is a count for each tally, which stops once more would change nothing."""

    length: int
    counts: tuple[int, ...]
    # The values used so far, as bits, or `_REPEATED`.
    used: int = 0


_REPEATED = -1


def array_text(shape: ArrayShape, writer: ShapeWriter) -> Expression:
    if writer.algebra.is_empty(shape.rest):
        shape = replace(shape, length=shape.length.meet(Span(0, len(shape.prefix))))
    if shape.length.is_empty:
        return NOTHING
    items = _items(shape, writer)
    may_be_empty = not shape.length.least and not any(tally.count.least for tally in shape.tallies)
    space = writer.spelling.space
    filled = NOTHING if items is NOTHING else sequence(items, space, Text("]"))
    return sequence(Text("["), space, choice(Text("]") if may_be_empty else NOTHING, filled))


def _items(shape: ArrayShape, writer: ShapeWriter) -> Expression:
    """One item or more."""
    if shape.unique and (shape.length.most is None or shape.length.most > 1):
        formulas = (*shape.prefix, shape.rest)[: shape.length.most]
        values = finite_values(formulas, writer.algebra, writer.limits.max_schema_cases)
        if values is not None and len(values) < writer.limits.max_schema_cases.bit_length():
            return _tracked(shape, values, writer)
        is_a_set = all(
            tally.count.least <= 1 and tally.count.most is None and not tally.start for tally in shape.tallies
        )
        if values is not None and shape.unique.must_differ and is_a_set and not shape.prefix:
            return _distinct(shape, values, writer)
        reason = "there are many values, and also a prefixItems, a count of contains or a not"
        writer.report(shape.unique.gap if values is None else replace(shape.unique.gap, reason=reason))
    return _tracked(shape, None, writer) if shape.tallies else _plain(shape, writer)


def _distinct(shape: ArrayShape, values: list[Formula], writer: ShapeWriter) -> Expression:
    """A selection with a slot for each value, and a clause for each `contains`."""
    wanted = {index: tally.formula for index, tally in enumerate(shape.tallies) if tally.count.least}
    slots = []
    for value in values:
        meets = [
            index for index, formula in wanted.items() if writer.value(all_of(value, formula)) is not NOTHING
        ]
        text = writer.value(all_of(value, shape.rest, *(wanted[index] for index in meets)))
        slots.append(SlotFillings([] if text is NOTHING else [Filling(text, frozenset(meets))]))
    return selection_of(slots, frozenset(wanted), shape.length, writer.spelling.comma, writer)


def _item(formula: Formula, index: int, writer: ShapeWriter) -> Expression:
    value = writer.value(formula)
    return sequence(writer.spelling.comma, value) if index and value is not NOTHING else value


def _plain(shape: ArrayShape, writer: ShapeWriter) -> Expression:
    """One item or more."""
    least, most = shape.length.least, shape.length.most
    if most == 0:
        return NOTHING
    first = (shape.prefix or (shape.rest,))[:most]
    edges = [(index, _item(formula, index, writer), index + 1) for index, formula in enumerate(first)]
    accepting = set(range(max(least, 1), len(first) + 1))
    if most is None or most > len(first):
        more = Span(max(0, least - len(first)), None if most is None else most - len(first))
        later = repeated(_item(shape.rest, 1, writer), more)
        if len(first) == 1:
            return sequence(edges[0][1], later)
        edges.append((len(first), later, len(first) + 1))
        accepting.add(len(first) + 1)
    return Graph(tuple(edges), frozenset(accepting))


def _tracked(shape: ArrayShape, values: list[Formula] | None, writer: ShapeWriter) -> Expression:
    """One item or more, an edge each, in states that remember what `contains` and uniqueness need."""
    last_length = max(1, shape.length.least, len(shape.prefix), *(tally.start for tally in shape.tallies))
    must_differ = bool(shape.unique and shape.unique.must_differ)

    def successors(state: _ArrayState) -> Iterator[tuple[Expression, _ArrayState]]:
        ways = [_tally_ways(shape, state, index) for index in range(len(shape.tallies))]
        for chosen in product(*ways):
            formula = all_of(shape.item(state.length), *(part for part, _ in chosen))
            after = _ArrayState(
                min(state.length + 1, last_length), tuple(count for _, count in chosen), state.used
            )
            if values is None:
                yield _item(formula, state.length, writer), after
            for bit, value in enumerate(values or ()):
                used = _REPEATED if state.used >> bit & 1 else state.used | 1 << bit
                if used != _REPEATED or not must_differ:
                    yield _item(all_of(value, formula), state.length, writer), after._replace(used=used)

    def accepts(state: _ArrayState) -> bool:
        return (
            state.length >= max(1, shape.length.least)
            and all(count in tally.count for count, tally in zip(state.counts, shape.tallies, strict=True))
            and (values is None or must_differ or state.used == _REPEATED)
        )

    graph = writer.graph(
        _ArrayState(0, (0,) * len(shape.tallies)), successors, accepts, "an array with contains"
    )
    if (most := shape.length.most) is None:
        return graph
    return replace(graph, max_edges=min(most, MAX_COUNT)) if most else NOTHING


def _tally_ways(shape: ArrayShape, state: _ArrayState, index: int) -> list[tuple[Formula, int]]:
    """What the next item may be required to satisfy, each with the count that it leads to."""
    tally, count = shape.tallies[index], state.counts[index]
    if state.length < tally.start or (tally.count.most is None and count >= tally.count.least):
        return [(TRUE, count)]
    # With no maximum, a match may go uncounted, which spares the complement.
    if tally.count.most is None:
        return [(TRUE, count), (tally.formula, count + 1)]
    miss, match = (negate(tally.formula), count), (tally.formula, count + 1)
    return [miss, match] if count < tally.count.most else [miss]
