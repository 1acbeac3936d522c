"""Which members of a `Selection` may come next, and the cheapest way to finish it.

What has been written so far fixes some slots, which leaves some paths through the diagram. One pass backwards
finds the cheapest way on from each node, and one forwards the cheapest way to it. Together they give the
cheapest finish that uses each arc, and so each member. A *place* is a node and the number of members added
on the way to it. `grammarc_runtime.kernels.selecting` does the same for matchers.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from grammarc.grammar.expressions import NO_MEMBER, Arc, Selection

Place: TypeAlias = tuple[int, int]


class Progress(NamedTuple):
    """How far a selection has got. The ordered slots before `position` are settled."""

    members: frozenset[int]
    position: int
    # How many more slots must be filled, and how many more members may come.
    lacking: int
    room: int | None


class Step(NamedTuple):
    """Along an arc. `added` is the member that must still be written for it, or NO_MEMBER."""

    source: Place
    added: int
    target: Place


def beginning(selection: Selection) -> Progress:
    return Progress(frozenset(), 0, selection.least, selection.most)


def after(selection: Selection, progress: Progress, member: int) -> Progress:
    slot, (members, _, lacking, room) = selection.slots[member], progress
    replaced = (
        {old for old in members if selection.slots[old] == slot} if slot in selection.repeatable else set()
    )
    return Progress(
        members - replaced | {member},
        min(slot + 1, selection.ordered),
        lacking if replaced else max(lacking - 1, 0),
        None if room is None else room - 1,
    )


def binding_slots(selection: Selection) -> int:
    """How many slots the diagram does not leave free. No cheapest finish needs more members for its sake."""
    targets: defaultdict[tuple[int, int], list[int]] = defaultdict(list)
    for arc in selection.arcs:
        targets[arc.source, arc.slot].append(arc.target)
    choices: defaultdict[int, int] = defaultdict(lambda: 1)
    for slot in selection.slots:
        choices[slot] += 1
    return len(
        {slot for (_, slot), ends in targets.items() if len(ends) < choices[slot] or len(set(ends)) > 1}
    )


class Finishes:
    """`costs` has that of each member, or None for one that cannot be written."""

    def __init__(self, selection: Selection, costs: Sequence[int | None]) -> None:
        self._selection, self._costs = selection, costs
        self._binding = 0 if selection.most is None else binding_slots(selection)
        self._last_node = max((arc.target for arc in selection.arcs), default=0)

    def steps(self, progress: Progress) -> tuple[list[Step], list[Place]]:
        """Those that can be reached, in order of their sources, and the places at which they may end."""
        selection, lacking, room = self._selection, progress.lacking, progress.room
        held = {selection.slots[member]: member for member in progress.members}
        # Where there is room for any cheapest finish, members are counted only as far as they are lacking.
        most = room if room is not None and room <= lacking + self._binding else None
        counts: defaultdict[int, dict[int, None]] = defaultdict(dict, {0: {0: None}})
        steps = []
        for arc in selection.arcs:
            holds = held.get(arc.slot, NO_MEMBER)
            if arc.member != holds and not self._may_add(arc, holds, progress):
                continue
            added = NO_MEMBER if arc.member == holds else arc.member
            more = added != NO_MEMBER and (most is not None or holds == NO_MEMBER)
            for count in counts[arc.source]:
                following = min(count + more, lacking) if most is None else count + more
                if most is None or following <= most:
                    counts[arc.target][following] = None
                    steps.append(Step((arc.source, count), added, (arc.target, following)))
        return steps, [(self._last_node, count) for count in counts[self._last_node] if count >= lacking]

    def cheapest(self, progress: Progress) -> list[int] | None:
        """The members of a cheapest finish, in an order in which they may come; None if there is none."""
        steps, ends = self.steps(progress)
        rest = self._rest(steps, ends)
        place, members = (0, 0), []
        if place not in rest:
            return None
        for step in steps:
            if (
                step.source == place
                and step.target in rest
                and self._cost(step) + rest[step.target] == rest[place]
            ):
                place = step.target
                members += [step.added] if step.added != NO_MEMBER else []
        return sorted(members, key=self._selection.slots.__getitem__)

    def cost(self, progress: Progress) -> int | None:
        return self._rest(*self.steps(progress)).get((0, 0))

    def next_members(self, progress: Progress) -> dict[int, int]:
        """Those that may come next, each with the cost of the cheapest finish that begins with it."""
        if progress.room == 0:
            return {}
        selection, found = self._selection, dict[int, int]()
        for member, slot in enumerate(selection.slots):
            own = self._costs[member]
            if own is not None and (
                progress.position <= slot < selection.ordered or slot in selection.repeatable
            ):
                rest = self.cost(after(selection, progress, member))
                found |= {} if rest is None else {member: own + rest}
        for member, cost in self._through_each(progress._replace(position=selection.ordered)):
            if selection.slots[member] not in selection.repeatable:
                found[member] = min(found.get(member, cost), cost)
        return dict(sorted(found.items()))

    def _through_each(self, progress: Progress) -> Iterator[tuple[int, int]]:
        """For each step that adds a member: that, and the cost of the cheapest finish that takes the step."""
        steps, ends = self.steps(progress)
        rest, before = self._rest(steps, ends), {(0, 0): 0}
        for step in steps:
            cost = before[step.source] + self._cost(step)
            before[step.target] = min(before.get(step.target, cost), cost)
            if step.added != NO_MEMBER and step.target in rest:
                yield step.added, cost + rest[step.target]

    def _rest(self, steps: list[Step], ends: list[Place]) -> dict[Place, int]:
        rest = dict.fromkeys(ends, 0)
        for step in reversed(steps):
            if step.target in rest:
                cost = self._cost(step) + rest[step.target]
                rest[step.source] = min(rest.get(step.source, cost), cost)
        return rest

    def _cost(self, step: Step) -> int:
        return 0 if step.added == NO_MEMBER else self._costs[step.added] or 0

    def _may_add(self, arc: Arc, holds: int, progress: Progress) -> bool:
        is_open = arc.slot >= progress.position and (
            holds == NO_MEMBER or arc.slot in self._selection.repeatable
        )
        return is_open and arc.member != NO_MEMBER and self._costs[arc.member] is not None
