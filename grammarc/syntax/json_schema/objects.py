"""The text of the objects in a shape, as one graph whose edges are members.

`members` sorts the keys into listed ones and regions, which are sets of unlisted keys. A listed key is either
*ordered*, with a fixed place, or *floating*, with none. The ordered keys come first. The floating keys,
each at most once, and the unlisted ones follow in any order. In

    {"properties": {"a": {}, "b": {}}, "required": ["c"], "not": {"required": ["a", "b"]}}

`a` and `b` are ordered, `c` floats, and all other keys are one region. The `not` is a clause, an "or" that
the object must meet before it closes: `a` is absent, or `b` is.

A grammar cannot tell whether two unlisted keys are the same, and a parser keeps only the last of equal keys.
So a region counts once towards a minimum size, and only its last member can meet a clause.

A state for each set of floating keys, unmet clauses and counts can be far too many. Then, and for more than a
few keys in any order, the object is a selection instead (see `diagrams`), which keeps those in its frame.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from grammarc.grammar.expressions import EMPTY, NOTHING, Expression, Text, choice, sequence
from grammarc.syntax.json_schema.diagrams import Filling, SlotFillings, may_be_empty, selection_of
from grammarc.syntax.json_schema.formulas import Formula, all_of, negate
from grammarc.syntax.json_schema.members import MemberLayout, Slot
from grammarc.syntax.json_schema.overlaps import SortedKeys, member_text
from grammarc.syntax.json_schema.shapes import ArrayShape, ObjectShape, Span, listed_values
from grammarc.syntax.json_schema.spelling import repeated

if TYPE_CHECKING:
    from grammarc.syntax.json_schema.writer import Keys, ShapeWriter

# Each floating key doubles the states that follow the ordered keys.
_MAX_FLOATING = 4
# Any later key may follow an optional one, which is quadratic once determinized. So a run of optional keys
# is cut into rules of this many, each ending in a call of the next.
_LONGEST_RUN = 32
_SPARE_STATES, _STATES_PER_KEY = 1_000, 4
_OPEN, _BEFORE_KEY, _AFTER_VALUE, _CLOSED = range(4)


class _TooManyStates(Exception):
    pass


class _Held(NamedTuple):
    """The region's latest member meets the clause. Its next one may have the same key, and undo that."""

    region: int
    clause: int


class _ObjectState(NamedTuple):
    """Clauses and regions are known by their indexes."""

    place: int
    # The ordered keys before this index have been written or passed over.
    position: int = 0
    # The clauses still to be met, and the floating keys written so far.
    unmet: frozenset[int] = frozenset()
    seen: frozenset[str] = frozenset()
    # How many more different keys are needed, and how many more members are allowed.
    lacking: int = 0
    room: int | None = None
    counted_regions: frozenset[int] = frozenset()
    held: frozenset[_Held] = frozenset()


class _MemberText(NamedTuple):
    """A member, the clauses that any member of its slot meets, and those that its value is chosen to meet."""

    text: Expression
    implied: frozenset[int]
    chosen: frozenset[int]


class _Notation(NamedTuple):
    member: Callable[[Slot, Formula], Expression]
    separator: Expression
    # What ends an object that has no members, and one that has some.
    empty_ending: Expression = EMPTY
    ending: Expression = EMPTY


def object_text(shape: ObjectShape, writer: ShapeWriter) -> Expression:
    spelling = writer.spelling

    def member(slot: Slot, formula: Formula) -> Expression:
        if isinstance(slot.keys, SortedKeys):
            return member_text(slot.keys, writer)
        if (value := writer.value(formula)) is NOTHING:
            return NOTHING
        return sequence(writer.keys(slot.keys), spelling.colon, value)

    notation = _Notation(member, spelling.comma, Text("}"), sequence(spelling.space, Text("}")))
    members = _ObjectGraph(shape, writer.layout(shape), notation, writer).text()
    return sequence(Text("{"), spelling.space, members)


def outermost_members(
    shape: ObjectShape,
    writer: ShapeWriter,
    member: Callable[[Keys, Formula], Expression],
    separator: Expression,
) -> Expression:
    """The members of the objects, in the caller's notation."""

    def written(slot: Slot, formula: Formula) -> Expression:
        assert not isinstance(slot.keys, SortedKeys), "only a writer with JSON's own strings makes those"
        return member(slot.keys, formula)

    return _ObjectGraph(
        shape, writer.layout(shape, is_outermost=True), _Notation(written, separator), writer
    ).text()


class _ObjectGraph:
    def __init__(
        self, shape: ObjectShape, layout: MemberLayout, notation: _Notation, writer: ShapeWriter
    ) -> None:
        self._shape = shape
        self._notation = notation
        self._writer = writer
        self._slots = layout.declared | layout.mentioned
        self._regions = layout.regions
        self._required = frozenset(shape.required)
        self._floating = list(layout.mentioned) if len(layout.mentioned) <= _MAX_FLOATING else []
        if writer.spelling.style.key_order == "any":
            self._floating = list(self._slots)
        floating = set(self._floating)
        self._ordered = [name for name in self._slots if name not in floating]
        self._ways: dict[tuple[str | int, frozenset[int]], list[_MemberText]] = {}
        self._regions_count_once = True
        self._cuts = set(_cuts(self._ordered, self._required))

        positions = dict.fromkeys(self._floating, len(self._ordered))
        positions.update((name, index) for index, name in enumerate(self._ordered))
        self._last_required = max(
            (at for at, name in enumerate(self._ordered) if name in self._required), default=-1
        )
        self._met_by_absence: dict[str, set[int]] = {}
        self._unmet = set(range(len(shape.clauses)))
        # For each clause, the last ordered key whose absence meets it, and the last position that can.
        self._last_absence = [-1] * len(shape.clauses)
        self._last_chance = [-1] * len(shape.clauses)
        for index, clause in enumerate(shape.clauses):
            for name in clause.absent:
                if name not in self._slots:
                    self._unmet.discard(index)
                elif name not in self._required:
                    self._met_by_absence.setdefault(name, set()).add(index)
                    self._last_chance[index] = max(self._last_chance[index], positions[name])
                    if name not in floating:
                        self._last_absence[index] = max(self._last_absence[index], positions[name])
        for slot in (*self._slots.values(), *self._regions):
            position = positions[slot.keys] if isinstance(slot.keys, str) else len(self._ordered)
            for index in slot.demands:
                self._last_chance[index] = max(self._last_chance[index], position)

    def text(self) -> Expression:
        if not self._required <= self._slots.keys():
            return NOTHING
        least, most = self._shape.size.least, self._shape.size.most
        if most is not None and not self._regions and most >= len(self._slots):
            most = None
        lacking = max(0, least - len(self._required))
        if lacking > 1 and self._regions and (gap := self._shape.sized_by):
            if least > len(self._slots) + len(self._regions):
                self._writer.report(gap)
                self._regions_count_once = False
            else:
                self._writer.note(replace(gap, reason=f"{gap.reason}, so they count as one"))
        room = None if most is None else most - len(self._required)
        style = self._writer.spelling.style
        if style.key_order == "schema" or len(self._slots) <= style.unrolled_keys:
            with suppress(_TooManyStates):
                return self._graph(
                    _ObjectState(_OPEN, unmet=frozenset(self._unmet), lacking=lacking, room=room)
                )
        slot_count = len(self._slots) + len(self._regions)
        return self._selection(Span(least if self._regions_count_once else min(least, slot_count), most))

    def _selection(self, size: Span) -> Expression:
        unmet, notation = frozenset(self._unmet), self._notation

        def fillings(slot: Slot) -> list[Filling]:
            ways = self._find_ways(slot, sorted(unmet.intersection(slot.demands)), apart=True)
            return [Filling(way.text, way.implied | way.chosen) for way in ways]

        slots = [
            SlotFillings(
                fillings(self._slots[name]),
                None if name in self._required else frozenset(self._met_by_absence.get(name, ())),
            )
            for name in (*self._ordered, *self._floating)
        ]
        for region in map(fillings, self._regions):
            # A selection cannot count both keys and members while a region's last member may yet change.
            is_once = len(region) > 1 and size.least > 1 and size.most is not None
            if is_once and (gap := self._shape.sized_by):
                self._writer.note(replace(gap, reason=f"{gap.reason}, so some may come only once"))
            slots.append(SlotFillings(region, is_repeatable=not is_once))
        members = selection_of(slots, unmet, size, notation.separator, self._writer, len(self._ordered))
        return choice(
            notation.empty_ending if may_be_empty(slots, unmet, size) else NOTHING,
            NOTHING if members is NOTHING else sequence(members, notation.ending),
        )

    def _graph(self, start: _ObjectState) -> Expression:
        visited = count()

        def successors(state: _ObjectState) -> Iterable[tuple[Expression, _ObjectState]]:
            if start.place == _OPEN and next(visited) > _SPARE_STATES + _STATES_PER_KEY * len(self._slots):
                raise _TooManyStates
            if (
                state.position in self._cuts
                and state != start
                and state == _ObjectState(_BEFORE_KEY, state.position)
            ):
                rest = self._writer.table.shared("members", (self, state), lambda: self._graph(state))
                return [(rest, _ObjectState(_CLOSED))]
            return self._successors(state)

        return self._writer.graph(
            start,
            successors,
            lambda state: state.place == _CLOSED,
            "an object",
            allowance=len(self._slots),
        )

    def _successors(self, state: _ObjectState) -> Iterator[tuple[Expression, _ObjectState]]:
        notation = self._notation
        if state.place == _BEFORE_KEY:
            yield from self._members(state)
        elif state.place != _CLOSED:
            is_first = state.place == _OPEN
            if self._may_close(state):
                yield notation.empty_ending if is_first else notation.ending, _ObjectState(_CLOSED)
            if state.position < len(self._ordered) or self._regions or len(state.seen) < len(self._floating):
                yield EMPTY if is_first else notation.separator, state._replace(place=_BEFORE_KEY)

    def _may_close(self, state: _ObjectState) -> bool:
        if state.position <= self._last_required or state.lacking:
            return False
        missing = [name for name in self._floating if name not in state.seen]
        met = {held.clause for held in state.held}.union(
            *(self._met_by_absence.get(name, ()) for name in missing)
        )
        return self._required.isdisjoint(missing) and all(
            clause in met or self._last_absence[clause] >= state.position for clause in state.unmet
        )

    def _members(self, state: _ObjectState) -> Iterator[tuple[Expression, _ObjectState]]:
        if state.position < len(self._ordered):
            name = self._ordered[state.position]
            moved = state._replace(position=state.position + 1)
            steps = list(self._listed(name, moved))
            if name not in self._required:
                steps.append(
                    (EMPTY, moved._replace(unmet=state.unmet.difference(self._met_by_absence.get(name, ()))))
                )
            for text, after in steps:
                if all(
                    self._last_chance[clause] >= min(after.position, len(self._ordered))
                    for clause in after.unmet
                ):
                    yield text, after
            return
        for name in self._floating:
            if name not in state.seen:
                yield from self._listed(name, state._replace(seen=state.seen | {name}))
        if state.room != 0:
            yield from self._unlisted(state)

    def _listed(self, name: str, state: _ObjectState) -> Iterator[tuple[Expression, _ObjectState]]:
        if name not in self._required:
            if state.room == 0:
                return
            state = _counted(state, is_new=True)
        for way in self._ways_of(name, self._slots[name], state.unmet):
            yield way.text, state._replace(place=_AFTER_VALUE, unmet=state.unmet - way.implied - way.chosen)

    def _unlisted(self, state: _ObjectState) -> Iterator[tuple[Expression, _ObjectState]]:
        state = state._replace(place=_AFTER_VALUE)
        if state.room and self._regions and not (self._floating or state.unmet or state.lacking > 1):
            # Nothing is left to remember but the count, which a Repeat keeps at no cost.
            member = choice(
                *(self._ways_of(*entry, state.unmet)[0].text for entry in enumerate(self._regions))
            )
            more = repeated(sequence(self._notation.separator, member), Span(0, state.room - 1))
            yield sequence(member, more), _ObjectState(_AFTER_VALUE, state.position, room=0)
            return
        for index, region in enumerate(self._regions):
            after = _counted(state, is_new=index not in state.counted_regions)
            counted = (
                state.counted_regions | {index} if after.lacking and self._regions_count_once else frozenset()
            )
            for way in self._ways_of(index, region, state.unmet):
                held = {other for other in state.held if other.region != index}
                held.update(_Held(index, clause) for clause in way.chosen)
                yield (
                    way.text,
                    after._replace(
                        unmet=state.unmet - way.implied, counted_regions=counted, held=frozenset(held)
                    ),
                )

    def _ways_of(self, key: str | int, slot: Slot, unmet: frozenset[int]) -> list[_MemberText]:
        clauses = unmet.intersection(slot.demands)
        if (key, clauses) not in self._ways:
            self._ways[key, clauses] = list(self._find_ways(slot, sorted(clauses)))
        return self._ways[key, clauses]

    def _find_ways(self, slot: Slot, clauses: list[int], apart: bool = False) -> Iterator[_MemberText]:
        """With `apart`, as few texts as may be have two ways, as a selection would follow both."""
        writer, algebra = self._writer, self._writer.algebra
        implied = frozenset(
            c for c in clauses if algebra.is_empty(all_of(slot.value, negate(slot.demands[c])))
        )
        # The values are split into cells, each a formula for those that meet exactly the clauses beside it.
        cells: list[tuple[Formula, tuple[int, ...]]] = [(slot.value, ())]
        for clause in clauses:
            demand = slot.demands[clause]
            if clause not in implied and not algebra.is_empty(all_of(slot.value, demand)):
                cells = [
                    (part, chosen + more)
                    for cell, chosen in cells
                    for condition, more in ((negate(demand), ()), (demand, (clause,)))
                    if not algebra.is_empty(part := all_of(cell, condition))
                ]
                writer.afford(len(cells), "a property that many alternatives constrain")
        cases = algebra.cases(slot.value)
        is_exact = all(map(listed_values, cases)) or (
            apart and not any(isinstance(case, ObjectShape | ArrayShape) for case in cases)
        )
        for cell, chosen in cells:
            # Meeting further clauses is harmless, and ruling it out would add keys to inner objects.
            formula = cell if is_exact else all_of(slot.value, *(slot.demands[clause] for clause in chosen))
            if (text := self._notation.member(slot, formula)) is not NOTHING:
                yield _MemberText(text, implied, frozenset(chosen))


def _cuts(ordered: list[str], required: frozenset[str]) -> Iterator[int]:
    run = 0
    for position, name in enumerate(ordered):
        if run == _LONGEST_RUN:
            yield position
            run = 0
        run = 0 if name in required else run + 1


def _counted(state: _ObjectState, is_new: bool) -> _ObjectState:
    """Required keys are counted from the start, so this is for the others."""
    if not state.lacking and state.room is None:
        return state
    lacking = max(0, state.lacking - 1) if is_new else state.lacking
    return state._replace(lacking=lacking, room=state.room - 1 if state.room else state.room)
