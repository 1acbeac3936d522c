"""Rules written out as one nondeterministic automaton, with a copy of a rule for each use.

Rules that call each other share one copy, from which a call returns to all their callers. That is exact where
they all recurse at their starts, or all at their ends. Otherwise such a return is a *guess*: it may lead on
to texts that the rules do not derive.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from grammarc.grammar import Rule
from grammarc.grammar.expressions import (
    Characters,
    Choice,
    Expression,
    Graph,
    Repeat,
    RuleReference,
    Sequence,
    Text,
    children,
    walk,
)
from grammarc.grammar.graphs import components
from grammarc.regular.work import spend

START, END = 0, 1
_STEPS_PER_STATE = 6

_Copies: TypeAlias = dict[str, tuple[int, int]]
"""The first and last state of each rule of one group, within one use of that group."""


class Unfolding:
    """`edges` read one character, or the name of something that is not among the `rules`.

    `skips` and `guesses` read nothing. A count above `longest_count` becomes a loop with no maximum. If it
    has a minimum, leaving it is a guess.
    """

    def __init__(
        self, rules: Mapping[str, Rule], root: str, what: str, longest_count: float = math.inf
    ) -> None:
        self._rules, self._what, self._longest_count = rules, what, longest_count
        self.edges: list[list[tuple[Expression, int]]] = [[], []]
        self.skips: list[list[int]] = [[], []]
        self.guesses: list[list[int]] = [[], []]
        groups = [frozenset(group) for group in components([root], lambda name: callees(rules, name))]
        self._group_of = {name: group for group in groups for name in group}
        self._nests = {group: self._is_nested(group) for group in groups}
        self._pending: list[tuple[Expression, int, int, _Copies]] = [(RuleReference(root), START, END, {})]
        while self._pending:
            self._connect(*self._pending.pop())

    def closure(self, states: Iterable[int], *, guessing: bool = False) -> set[int]:
        """The states, and all that they lead to without reading."""
        reached = set(states)
        pending = list(reached)
        for state in pending:
            for target in self.skips[state] + self.guesses[state] if guessing else self.skips[state]:
                if target not in reached:
                    reached.add(target)
                    pending.append(target)
        spend(len(pending), self._what)
        return reached

    def _state(self) -> int:
        spend(_STEPS_PER_STATE, self._what)
        for table in (self.edges, self.skips, self.guesses):
            table.append([])
        return len(self.edges) - 1

    def _connect(self, expression: Expression, source: int, target: int, copies: _Copies) -> None:
        """Nothing that this adds leads back to `source`, or on from `target`."""
        match expression:
            case RuleReference(name) if name in self._rules:
                self._call(name, source, target, copies)
            case Text(text):
                letters = (Characters(((point, point),)) for point in map(ord, text))
                self.skips[self._chain(letters, source, copies)].append(target)
            case Sequence(items):
                self.skips[self._chain(items, source, copies)].append(target)
            case Choice(options):
                self._pending += ((option, source, target, copies) for option in options)
            case Repeat():
                self._repeat(expression, source, target, copies)
            case Graph():
                self._graph(expression, source, target, copies)
            case _:
                self.edges[source].append((expression, target))

    def _chain(self, items: Iterable[Expression], source: int, copies: _Copies) -> int:
        """The state after the items."""
        for item in items:
            after = self._state()
            self._pending.append((item, source, after, copies))
            source = after
        return source

    def _call(self, name: str, source: int, target: int, copies: _Copies) -> None:
        group = self._group_of[name]
        is_recursive = next(iter(copies), None) in group
        copies = copies if is_recursive else {}
        if name not in copies:
            copies[name] = self._state(), self._state()
            self._pending.append((self._rules[name].body, *copies[name], copies))
        first, last = copies[name]
        self.skips[source].append(first)
        (self.guesses if self._nests[group] else self.skips)[last].append(target)

    def _repeat(self, repeat: Repeat, source: int, target: int, copies: _Copies) -> None:
        item, minimum, maximum, ways_out = repeat.item, repeat.minimum, repeat.maximum, self.skips
        if max(minimum, maximum or 0) > self._longest_count:
            minimum, maximum, ways_out = min(minimum, 1), None, self.guesses if minimum > 1 else self.skips
        state = self._chain((item for _ in range(minimum)), source, copies)
        if maximum is None:
            self.skips[state].append(loop := self._state())
            self.skips[self._chain([item], loop, copies)].append(loop)
            state = loop
        for _ in range((maximum or 0) - minimum):
            ways_out[state].append(target)
            state = self._chain([item], state, copies)
        ways_out[state].append(target)

    def _graph(self, graph: Graph, source: int, target: int, copies: _Copies) -> None:
        leaving: dict[int, list[tuple[Expression, int]]] = {}
        for start, label, end in graph.edges:
            leaving.setdefault(start, []).append((label, end))
        # A place is a state of the graph and, if they are bounded, the number of edges so far.
        places, states = [(0, 0)], {(0, 0): self._state()}
        self.skips[source].append(states[0, 0])
        for at, taken in places:
            if at in graph.accepting:
                self.skips[states[at, taken]].append(target)
            for label, end in leaving.get(at, ()) if taken != graph.max_edges else ():
                place = (end, taken + (graph.max_edges is not None))
                if place not in states:
                    states[place] = self._state()
                    places.append(place)
                self._pending.append((label, states[at, taken], states[place], copies))

    def _is_nested(self, group: frozenset[str]) -> bool:
        bodies = [self._rules[name].body for name in group]
        return not any(all(_recurses_only_at(end, body, group) for body in bodies) for end in (0, -1))


def callees(rules: Mapping[str, Rule], name: str) -> list[str]:
    parts = walk(rules[name].body)
    return [part.rule for part in parts if isinstance(part, RuleReference) and part.rule in rules]


def _recurses_only_at(end: int, expression: Expression, group: frozenset[str]) -> bool:
    """Whether a rule of the group can only be its first item, if `end` is 0, or its last, if that is -1."""
    at_end, elsewhere = list(children(expression)), []
    if isinstance(expression, Sequence) and at_end:
        elsewhere = at_end
        at_end = [elsewhere.pop(end)]
    elif not isinstance(expression, Choice) and not (
        isinstance(expression, Repeat) and expression.maximum == 1
    ):
        at_end, elsewhere = [], at_end
    inner = (part for item in elsewhere for part in walk(item))
    if any(isinstance(part, RuleReference) and part.rule in group for part in inner):
        return False
    return all(_recurses_only_at(end, item, group) for item in at_end)
