"""Writes one sentence, leaving each decision to a `Chooser`.

Two allowances make it end whatever the chooser does. Once it has added `size` characters to the shortest
sentence, it takes only ways that add none. Once it has made `decisions`, the rest is the shortest text.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from grammarc.checks.sampling.plan import Alternative, Fork, Loop, Plan, WayThrough
from grammarc.checks.sampling.shortest import in_a_row
from grammarc.grammar.expressions import (
    Characters,
    Choice,
    Expression,
    Graph,
    Repeat,
    RuleReference,
    Selection,
    Sequence,
    Text,
    Token,
)
from grammarc.grammar.selections import Progress, after, beginning

# A way that adds more than this is taken only on purpose, to cover it.
_LONGEST_DETOUR = 10_000
# Rules can multiply without any decision or text, so steps are bounded too.
_MOST_STEPS = 200_000


class Chooser(ABC):
    """Zero, the first way and False are the simplest answers."""

    deepest_group = 0

    @abstractmethod
    def below(self, count: int) -> int: ...

    @abstractmethod
    def goes_on(self, loop: Loop, ways: list[WayThrough]) -> bool:
        """Whether to take one of `ways`, where the loop could also end."""

    def way(self, fork: Fork, ways: list[WayThrough]) -> WayThrough | None:
        """For a choice, None stands for its shortest text."""
        return ways[self.below(len(ways))]

    def group(self, write_rule: Callable[[], None]) -> None:
        """Called around the decisions of each rule, down to `deepest_group` rules."""
        write_rule()

    def took(self, alternative: Alternative) -> None:  # noqa: B027 (most choosers need not know)
        """Called for each alternative that the sentence uses, but for those inside shortest texts."""


class _Task(NamedTuple):
    """An expression that is still to be written. It is *routed* if it lies on the writer's `route`."""

    expression: Expression
    is_routed: bool = False
    # Within a loop: the iterations, edges or members so far, and a graph's state or a selection's progress.
    taken: int = 0
    state: int = 0
    progress: Progress | None = None


class SentenceWriter:
    """`route` forces the way to one alternative. It holds, by identity, the part to enter of each expression
    from the root on."""

    def __init__(
        self,
        plan: Plan,
        chooser: Chooser,
        *,
        size: int,
        decisions: int,
        route: Mapping[int, int] | None = None,
    ) -> None:
        self._plan, self._chooser, self._route = plan, chooser, dict(route or {})
        self._spare, self._decisions, self._steps = size, decisions, _MOST_STEPS
        self._pieces: list[str] = []

    def sentence(self) -> str:
        self._write(_Task(self._plan.root, is_routed=True), 0)
        return "".join(self._pieces)

    @property
    def _is_spent(self) -> bool:
        return self._decisions <= 0 or self._steps <= 0

    def _write(self, first: _Task, depth: int) -> None:
        plan, pending = self._plan, [first]
        while pending:
            expression, is_routed, taken, state, progress = pending.pop()
            forced = self._route.pop(id(expression), None) if is_routed else None
            self._steps -= 1
            if self._is_spent and forced is None and not taken:
                self._pieces.append(plan.shortest.text(expression))
                continue
            match expression:
                case Text() | Characters() | Token():
                    self._pieces.append(plan.terminals.pick(expression, self._below) or "")
                case RuleReference(rule):
                    body = _Task(plan.grammar.rules[rule].body, is_routed)
                    if depth < self._chooser.deepest_group:
                        self._chooser.group(partial(self._write, body, depth + 1))
                    else:
                        pending.append(body)
                case Sequence(items):
                    pending += [_Task(items[index], index == forced) for index in reversed(range(len(items)))]
                case Choice():
                    pending += self._choose(expression, forced)
                case Repeat():
                    pending += self._repeat(expression, taken, forced is not None)
                case Graph() if forced is not None:
                    pending += self._enter_graph(expression, forced)
                case Graph():
                    pending += self._walk(expression, taken, state)
                case Selection() if forced is not None:
                    pending += self._enter_selection(expression, forced)
                case Selection():
                    pending += self._select(expression, taken, progress or beginning(expression))

    def _below(self, count: int) -> int:
        if count == 1:
            return 0
        self._decisions -= 1
        return self._chooser.below(count)

    def _affordable(self, ways: list[WayThrough]) -> list[WayThrough]:
        if self._is_spent:
            return ways[:1]
        most = ways[0].extra + (_LONGEST_DETOUR if self._spare > 0 else 0)
        return ways[: bisect_right(ways, most, key=lambda way: way.extra)]

    def _take(self, fork: Fork, ways: list[WayThrough]) -> WayThrough | None:
        way: WayThrough | None = ways[0]
        if len(ways) > 1:
            self._decisions -= 1
            way = self._chooser.way(fork, ways)
        if way is not None:
            # Even an empty way costs something, or `x ::= x x x | ""` could grow for free.
            is_empty_detour = way is not ways[0] and not self._plan.length(way.label)
            self._spare -= way.extra or int(is_empty_detour)
            self._chooser.took((id(fork), way.number))
        return way

    def _goes_on(self, loop: Loop, ways: list[WayThrough]) -> bool:
        if self._spare <= 0 or self._is_spent or ways[0].extra > _LONGEST_DETOUR:
            return False
        self._decisions -= 1
        return self._chooser.goes_on(loop, ways)

    def _choose(self, choice: Choice, forced: int | None) -> list[_Task]:
        if forced is not None:
            self._chooser.took((id(choice), forced))
            return [_Task(choice.options[forced], is_routed=True)]
        ways = self._plan.options(choice)
        if self._spare <= 0 and not self._plan.length(choice):
            return []
        if way := self._take(choice, self._affordable(ways)):
            return [_Task(way.label)]
        self._pieces.append(self._plan.shortest.text(choice))
        return []

    def _repeat(self, repeat: Repeat, taken: int, is_routed: bool) -> list[_Task]:
        if taken == repeat.maximum or not self._plan.is_writable(repeat.item):
            return []
        length = self._plan.length(repeat.item)
        # Empty iterations can make up any minimum.
        required = (repeat.minimum if length else min(repeat.minimum, 1)) - taken
        if not is_routed and required > 0 and self._is_spent:
            self._pieces.append(self._plan.shortest.text(repeat.item) * required)
            return []
        if not is_routed and required <= 0:
            if not self._goes_on(repeat, [WayThrough(length, 0, repeat.item)]):
                return []
            self._spare -= length or 1
        self._chooser.took((id(repeat), 0))
        return [_Task(repeat, taken=taken + 1), _Task(repeat.item, is_routed)]

    def _enter_graph(self, graph: Graph, edge: int) -> list[_Task]:
        source, label, target = graph.edges[edge]
        before = self._plan.map(graph).ways_to(source)
        for number in (edge, *(way.number for way in before)):
            self._chooser.took((id(graph), number))
        rest = _Task(graph, taken=len(before) + 1, state=target)
        return [rest, _Task(label, is_routed=True), *(_Task(way.label) for way in reversed(before))]

    def _walk(self, graph: Graph, taken: int, state: int) -> list[_Task]:
        edges_left = None if graph.max_edges is None else graph.max_edges - taken
        ways = self._plan.map(graph).ways(state, edges_left)
        if state in graph.accepting and not (ways and self._goes_on(graph, ways)):
            return []
        way = self._take(graph, self._affordable(ways))
        assert way is not None
        return [_Task(graph, taken=taken + 1, state=way.target), _Task(way.label)]

    def _enter_selection(self, selection: Selection, forced: int) -> list[_Task]:
        members, progress = self._plan.members_with(selection, forced) or [], beginning(selection)
        for member in members:
            self._chooser.took((id(selection), member))
            progress = after(selection, progress, member)
        parts = in_a_row(selection, members)[1:]
        tasks = [_Task(part, index == 2 * members.index(forced)) for index, part in enumerate(parts)]
        return [_Task(selection, taken=len(members), progress=progress), *reversed(tasks)]

    def _select(self, selection: Selection, taken: int, progress: Progress) -> list[_Task]:
        ways = self._plan.next_members(selection, progress)
        if self._plan.finishes(selection).cost(progress) == 0 and not (
            ways and self._goes_on(selection, ways)
        ):
            return []
        way = self._take(selection, self._affordable(ways))
        assert way is not None
        rest = _Task(selection, taken=taken + 1, progress=after(selection, progress, way.number))
        return [rest, _Task(way.label), *([_Task(selection.separator)] if taken else [])]
