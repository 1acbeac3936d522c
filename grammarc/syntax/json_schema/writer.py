"""Writes formulas as rules: one for each shape and each union of shapes, however often it is used."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeAlias, TypeVar

from grammarc.grammar.expressions import NOTHING, Expression, Graph, choice
from grammarc.syntax.json_schema.algebra import Algebra
from grammarc.syntax.json_schema.arrays import array_text
from grammarc.syntax.json_schema.formulas import Formula, Gap
from grammarc.syntax.json_schema.members import MemberLayout, lay_out
from grammarc.syntax.json_schema.numbers import number_text
from grammarc.syntax.json_schema.objects import object_text
from grammarc.syntax.json_schema.shapes import (
    ArrayShape,
    BooleanShape,
    NullShape,
    NumberShape,
    ObjectShape,
    Shape,
    StringShape,
)
from grammarc.syntax.json_schema.sources import TypeSource
from grammarc.syntax.json_schema.spelling import RuleTable, Spelling, Style
from grammarc.syntax.json_schema.strings import quoted_strings
from grammarc_runtime.base.errors import GrammarWarning, LimitError
from grammarc_runtime.base.limits import Limits, limit_error

State = TypeVar("State", bound=Hashable)
StringWriter: TypeAlias = Callable[[StringShape], Expression | None]
"""Gives the text of a shape's strings, with their quotes, or None to leave that to the `ShapeWriter`."""
Keys: TypeAlias = str | tuple[StringShape, ...]
"""One listed key, or a set of unlisted ones."""
KeyWriter: TypeAlias = Callable[[Keys], Expression]

_STATES_PER_CASE = 25


class ShapeWriter:
    def __init__(
        self,
        table: RuleTable,
        style: Style,
        limits: Limits,
        lenient: bool,
        strings: StringWriter | None,
        keys: KeyWriter | None,
    ) -> None:
        self._strings = strings
        self.keys = keys or self._json_keys
        self.table = table
        self.spelling = Spelling(table, style)
        self.limits = limits
        self.algebra = Algebra(limits)
        self.warnings: dict[Hashable, GrammarWarning] = {}
        self._lenient = lenient
        self.strict_sources: set[str] = set()
        self._values: dict[Formula, Expression] = {}
        self._states = 0

    def value(self, formula: Formula) -> Expression:
        if formula not in self._values:
            self._values[formula] = self.union(self.algebra.cases(formula))
        return self._values[formula]

    def union(self, cases: tuple[Shape, ...]) -> Expression:
        if len(cases) <= 1:
            return self.shape(cases[0]) if cases else NOTHING
        return self.table.shared("value", cases, lambda: choice(*map(self.shape, cases)))

    def shape(self, shape: Shape) -> Expression:
        name = type(shape).__name__.removesuffix("Shape").lower()
        return self.table.shared(name, shape, lambda: self._body(shape))

    def layout(self, shape: ObjectShape, is_outermost: bool = False) -> MemberLayout:
        style = self.spelling.style
        listings = [listing.values for listing in shape.listings if listing.sets_order]
        closed = style.closed_objects and (
            is_outermost or any(listings) if style.for_tools else bool(listings)
        )
        layout = lay_out(shape, self.algebra, self.limits, closed, keys_as_shapes=self._strings is not None)
        for gap in (*shape.gaps, *layout.gaps):
            self.report(gap)
        return layout

    def report(self, gap: Gap) -> None:
        """Refuse a keyword that cannot be enforced or, when lenient, list it."""
        source = gap.node.resource.document.source
        if (self._lenient and source.name not in self.strict_sources) or isinstance(source, TypeSource):
            self.warn(gap, "is left out")
            return
        message = (
            f"{gap.keyword} cannot be enforced: {gap.reason}. With lenient=True (--lenient) it is left out"
        )
        if gap.over_limit:
            raise LimitError(gap.node.locate(gap.keyword).describe(message))
        raise gap.node.error(message, gap.keyword)

    def note(self, gap: Gap) -> None:
        self.warn(gap, "rules out some valid values")

    def warn(self, gap: Gap, outcome: str) -> None:
        place = (gap.node.resource, gap.node.place, gap.keyword, gap.reason)
        if place not in self.warnings:
            message = f"{gap.keyword} {outcome}: {gap.reason}"
            self.warnings[place] = GrammarWarning(message, gap.node.locate(gap.keyword))

    def afford(self, cases: int, what: str) -> None:
        if cases > max(1, self.limits.max_schema_cases):
            raise limit_error(self.limits, "max_schema_cases", what)

    def spend(self, states: int) -> None:
        self._states += states
        if self._states > self.limits.max_states:
            raise limit_error(self.limits, "max_states", "the schema")

    def graph(
        self,
        start: State,
        successors: Callable[[State], Iterable[tuple[Expression, State]]],
        accepts: Callable[[State], bool],
        what: str,
        allowance: int = 0,
    ) -> Graph:
        """The states reached from `start`. The first `allowance` steps are free of the limit on cases."""
        states, numbers, edges = [start], {start: 0}, []
        for source, state in enumerate(states):
            for label, target in successors(state):
                if label is not NOTHING:
                    if numbers.setdefault(target, len(states)) == len(states):
                        states.append(target)
                    edges.append((source, label, numbers[target]))
            self.afford(len(states) // _STATES_PER_CASE - allowance, what)
        self.spend(len(edges))
        return Graph(tuple(edges), frozenset(at for at, state in enumerate(states) if accepts(state)))

    def _json_keys(self, keys: Keys) -> Expression:
        return self.spelling.literal(keys) if isinstance(keys, str) else choice(*map(self.shape, keys))

    def _body(self, shape: Shape) -> Expression:
        for gap in shape.gaps:
            self.report(gap)
        match shape:
            case NullShape():
                return self.spelling.constant(None)
            case BooleanShape():
                return choice(*map(self.spelling.constant, sorted(shape.values)))
            case NumberShape():
                return number_text(shape, self.spelling.style.bare_integers, self.limits)
            case StringShape():
                own = self._strings(shape) if self._strings else None
                return quoted_strings(shape, self.spelling, self.limits) if own is None else own
            case ArrayShape():
                return array_text(shape, self)
            case ObjectShape():
                return object_text(shape, self)
