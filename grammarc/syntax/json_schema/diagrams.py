"""Makes a `Selection` of an object's members or an array's items, with a diagram for its clauses.

The diagram takes the slots one at a time, and a node is the set of clauses that are still unmet. Slots that
share a clause are taken together, so that it is soon settled. Twelve conditions on twelve pairs of keys then
need two nodes abreast, where listing the sets of keys would need 4,096.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from grammarc.grammar.expressions import NO_MEMBER, NOTHING, Arc, Expression, Selection
from grammarc.syntax.json_schema.shapes import Span

if TYPE_CHECKING:
    from grammarc.syntax.json_schema.writer import ShapeWriter


class Filling(NamedTuple):
    """A text that can fill a slot, and the clauses that it meets."""

    text: Expression
    meets: frozenset[int] = frozenset()


class SlotFillings(NamedTuple):
    fillings: list[Filling]
    # The clauses that it meets by staying empty; None if it may not.
    if_empty: frozenset[int] | None = frozenset()
    is_repeatable: bool = False

    def clauses(self) -> frozenset[int]:
        return frozenset(self.if_empty or ()).union(*(filling.meets for filling in self.fillings))


def may_be_empty(slots: Sequence[SlotFillings], clauses: frozenset[int], size: Span) -> bool:
    met = [slot.if_empty for slot in slots if slot.if_empty is not None]
    return 0 in size and len(met) == len(slots) and not clauses.difference(*met)


def selection_of(
    slots: Sequence[SlotFillings],
    clauses: frozenset[int],
    size: Span,
    separator: Expression,
    writer: ShapeWriter,
    ordered: int = 0,
) -> Expression:
    """One or more of the fillings, which between them meet all the clauses."""
    size = size.meet(Span(1))
    numbered = [(number, filling) for number, slot in enumerate(slots) for filling in slot.fillings]
    if size.is_empty or size.least > len({number for number, _ in numbered}):
        return NOTHING
    arcs = _diagram(slots, clauses, writer)
    if not arcs:
        return NOTHING
    repeatable = frozenset(number for number, slot in enumerate(slots) if slot.is_repeatable)
    return Selection(
        members=tuple(filling.text for _, filling in numbered),
        slots=tuple(number for number, _ in numbered),
        separator=separator,
        arcs=arcs,
        ordered=ordered,
        repeatable=repeatable,
        least=size.least,
        most=size.most if repeatable or (size.most or 0) < len(slots) else None,
    )


def _diagram(slots: Sequence[SlotFillings], clauses: frozenset[int], writer: ShapeWriter) -> tuple[Arc, ...]:
    """Empty if the clauses cannot all be met."""
    first_members = [0]
    for slot in slots:
        first_members.append(first_members[-1] + len(slot.fillings))
    order = list(_related_together(slots))
    last_chance = {clause: number for number in order for clause in slots[number].clauses()}
    if not clauses <= last_chance.keys():
        return ()
    layer, nodes, arcs = {clauses: 0}, 1, []
    for number in order:
        slot = slots[number]
        due = {clause for clause in slot.clauses() if last_chance[clause] == number}
        ways = [] if slot.if_empty is None else [(NO_MEMBER, slot.if_empty)]
        ways += enumerate((filling.meets for filling in slot.fillings), first_members[number])
        following: dict[frozenset[int], int] = {}
        for unmet, source in layer.items():
            for member, meets in ways:
                if due.isdisjoint(left := unmet - meets if meets else unmet):
                    arcs.append(
                        Arc(source, number, member, following.setdefault(left, nodes + len(following)))
                    )
        layer, nodes = following, nodes + len(following)
        writer.afford(len(layer), "an object whose conditions are entangled")
    writer.spend(len(arcs))
    return tuple(arcs) if layer else ()


def _related_together(slots: Sequence[SlotFillings]) -> Iterator[int]:
    """Depth first, from each slot to those that share a clause with it."""
    sharing = defaultdict(list)
    for number, slot in enumerate(slots):
        for clause in slot.clauses():
            sharing[clause].append(number)
    pending, seen = list(reversed(range(len(slots)))), set()
    while pending:
        if (number := pending.pop()) not in seen:
            seen.add(number)
            yield number
            for clause in sorted(slots[number].clauses(), reverse=True):
                pending += reversed(sharing.pop(clause, []))
