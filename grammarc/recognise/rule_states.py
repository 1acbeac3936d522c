"""The recogniser's view of a grammar: one automaton over characters for each rule, built as it is visited.

Only moves that can lead to the end of their rule are made, so a text that reaches any state can be finished.
A counted repeat and a graph with `max_edges` are not unrolled: whoever walks them carries a count. Each of
their edges is one read or one call, so that one count is enough however deeply they nest.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import NamedTuple, TypeAlias
from weakref import WeakValueDictionary

from grammarc.grammar import Grammar
from grammarc.grammar.analysis import edges_to_accept, nullability, productivity, usable_members
from grammarc.grammar.expressions import (
    EMPTY,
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
from grammarc.grammar.selections import Finishes, Progress, after, beginning

_MOVES_KEPT = 256


class Letter(NamedTuple):
    """One character of a literal, which is kept whole for messages."""

    literal: str
    position: int


Readable: TypeAlias = Letter | Characters


@dataclass(slots=True)
class Moves:
    """A jump reads nothing and clears the count; a read or a call adds one to it."""

    jumps: list[RuleState] = field(default_factory=list)
    reads: list[tuple[Readable, RuleState]] = field(default_factory=list)
    calls: list[tuple[Routine, RuleState]] = field(default_factory=list)
    # The calls are listed so that the first leads to an end as soon as any, and the rest to very many states.
    first_is_surest: bool = False


@dataclass(eq=False)
class RuleState:
    """Jumps need a count of at least `minimum`. Past `maximum`, the count could no longer be kept to.

    `x{2,5}` is one state with those bounds, a call of `x` that leads back to it, and a jump to what follows.
    """

    routine: Routine
    make_moves: Callable[[], Moves] = Moves
    minimum: int = 0
    maximum: int | None = None

    @cached_property
    def moves(self) -> Moves:
        return self.make_moves()

    def count_on_arrival(self, count: int) -> int | None:
        """The count after a read or a call that leads here; None if there is no room for it."""
        if self.maximum is None:
            return min(count + 1, self.minimum)
        return count + 1 if count < self.maximum else None


class Routine:
    """What can be called: a rule, or the item of a counted repeat."""

    def __init__(self, label: str | None, body: Expression) -> None:
        self.label, self.body = label, body
        self.end = RuleState(self)
        self.start = self.end


class _SelectionState(RuleState):
    """A selection has a state for every set of members. So only recent moves are kept, by `make_moves`."""

    @property
    def moves(self) -> Moves:
        return self.make_moves()


class _SelectionStates:
    """The states of one use of a selection: for each progress, one before a member and one after."""

    def __init__(
        self,
        selection: Selection,
        finishes: Finishes,
        routine_of: Callable[[Expression], Routine],
        then: RuleState,
    ) -> None:
        self._selection, self._finishes, self._routine_of, self._then = selection, finishes, routine_of, then
        self._states: WeakValueDictionary[tuple[Progress, bool], RuleState] = WeakValueDictionary()
        self._moves = lru_cache(_MOVES_KEPT)(self._find_moves)

    def state(self, progress: Progress, is_before: bool) -> RuleState:
        state = _SelectionState(self._then.routine, partial(self._moves, progress, is_before))
        return self._states.setdefault((progress, is_before), state)

    def _find_moves(self, progress: Progress, is_before: bool) -> Moves:
        selection = self._selection
        if is_before:
            costs = self._finishes.next_members(progress)
            calls = [
                (
                    self._routine_of(selection.members[member]),
                    self.state(after(selection, progress, member), False),
                )
                for member in sorted(costs, key=costs.__getitem__)
            ]
            return Moves(calls=calls, first_is_surest=True)
        moves = Moves([self._then] if self._finishes.cost(progress) == 0 else [])
        if (before := self.state(progress, True)).moves.calls:
            if selection.separator == EMPTY:
                moves.jumps.append(before)
            else:
                moves.calls.append((self._routine_of(selection.separator), before))
        return moves


class RuleStates:
    def __init__(self, grammar: Grammar) -> None:
        # Not the grammar itself, which is the weak key of the cache that holds this object.
        self._rules = grammar.rules
        self._is_productive = productivity(grammar)
        self._is_nullable = nullability(grammar.rules)
        self._routines: dict[str | int, Routine] = {}
        outside = Routine(None, RuleReference(grammar.root))
        self.accept = RuleState(outside)
        self.start = RuleState(outside)
        if self._is_productive(grammar.rules[grammar.root].body):
            self.start = self._enter(RuleReference(grammar.root), self.accept)

    def _routine(self, key: str | int, body: Expression, label: str | None = None) -> Routine:
        if key not in self._routines:
            routine = Routine(label, body)
            routine.start = self._enter(body, routine.end)
            self._routines.setdefault(key, routine)
        return self._routines[key]

    def _enter(self, expression: Expression, then: RuleState) -> RuleState:
        """The state that matches a productive `expression` and goes on to `then`."""
        match expression:
            case Sequence(items):
                for item in reversed(items):
                    then = self._enter(item, then)
                return then
            case Text("") | Repeat(maximum=0):
                return then
            case Repeat(item) if not self._is_productive(item):
                return then
            case Repeat(item, 1, 1):
                return self._enter(item, then)
        return RuleState(then.routine, partial(self._moves, expression, then))

    def _moves(self, expression: Expression, then: RuleState) -> Moves:
        match expression:
            case Text(text) | Token(str(text)):
                return self._spell(text, 0, then)
            case Characters():
                return Moves(reads=[(expression, then)])
            case RuleReference(name):
                rule = self._rules[name]
                skip = [then] if self._is_nullable(rule.body) else []
                return Moves(skip, calls=[(self._routine(name, rule.body, rule.label), then)])
            case Choice(options):
                return Moves([self._enter(option, then) for option in options if self._is_productive(option)])
            case Repeat():
                return self._repeat(expression, then)
            case Graph():
                return self._graph(expression, then)
            case Selection():
                finishes = usable_members(expression, self._is_productive)
                states = _SelectionStates(
                    expression, finishes, lambda part: self._routine(id(part), part), then
                )
                return Moves([states.state(beginning(expression), True)])
        raise AssertionError(f"{expression} has no moves of its own")

    def _spell(self, text: str, position: int, then: RuleState) -> Moves:
        if position + 1 < len(text):
            then = RuleState(then.routine, partial(self._spell, text, position + 1, then))
        return Moves(reads=[(Letter(text, position), then)])

    def _repeat(self, repeat: Repeat, then: RuleState) -> Moves:
        if repeat.maximum == 1:
            return Moves([self._enter(repeat.item, then), then])
        # Empty iterations can make up any minimum, so they are never counted.
        minimum = 0 if self._is_nullable(repeat.item) else repeat.minimum
        if repeat.maximum is None and minimum <= 1:
            again = RuleState(then.routine, lambda: Moves([first, then]))
            first = self._enter(repeat.item, again)
            return Moves([first if minimum else again])
        moves = Moves([then])
        loop = RuleState(then.routine, lambda: moves, minimum, repeat.maximum)
        self._add_counted_edge(moves, repeat.item, loop)
        return Moves([loop])

    def _graph(self, graph: Graph, then: RuleState) -> Moves:
        distances = edges_to_accept(graph, self._is_productive)
        edges = defaultdict(list)
        for source, label, target in graph.edges:
            if target in distances and self._is_productive(label):
                edges[source].append((label, target))

        def moves_from(number: int) -> Moves:
            moves = Moves([then] if number in graph.accepting else [])
            for label, target in edges[number]:
                if graph.max_edges is not None:
                    self._add_counted_edge(moves, label, states[target])
                else:
                    # Going straight to `then` lets a call on a last edge be seen as a tail call.
                    moves.jumps.append(self._enter(label, states[target] if edges[target] else then))
            return moves

        states = {
            number: RuleState(
                then.routine,
                partial(moves_from, number),
                maximum=None if graph.max_edges is None else graph.max_edges - distance,
            )
            for number, distance in distances.items()
        }
        return Moves([states[0]])

    def _add_counted_edge(self, moves: Moves, label: Expression, target: RuleState) -> None:
        if isinstance(label, Characters):
            moves.reads.append((label, target))
        else:
            moves.calls.append((self._routine(id(label), label), target))
