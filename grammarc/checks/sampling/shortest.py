"""A shortest text of every expression, by Knuth's generalization of Dijkstra's algorithm to grammars.

Expressions are settled in order of length, each from parts that were settled before it. So following
`parts` always ends, even where rules form cycles that read nothing.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import NamedTuple

from grammarc.checks.sampling.terminals import Terminals
from grammarc.grammar import Grammar
from grammarc.grammar.analysis import direct_parts, reachable_parts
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
from grammarc.grammar.graphs import cheapest_paths
from grammarc.grammar.selections import Finishes, beginning

# Lengths can double with each rule, so they stop here.
ENDLESS = 1 << 62


class Distance(NamedTuple):
    """Along a path through a graph: the length of its text and, to break ties, its number of edges."""

    length: int
    edges: int


class _OfferedText(NamedTuple):
    """A text of `expression`, made of the shortest texts of `parts`. Of equal lengths, the earliest wins."""

    length: int
    arrival: int
    expression: Expression
    parts: tuple[Expression, ...]


class Shortest:
    def __init__(self, grammar: Grammar, terminals: Terminals) -> None:
        self._rules, self._terminals = grammar.rules, terminals
        self.expressions = reachable_parts(grammar)
        # By identity. An expression that derives nothing is in neither.
        self.lengths: dict[int, int] = {}
        self.parts: dict[int, tuple[Expression, ...]] = {}
        self._queue: list[_OfferedText] = []
        self._arrivals = count()
        self._settle()

    def text(self, expression: Expression) -> str:
        """The caller has checked that its length is bearable."""
        pieces: list[str] = []
        written: dict[int, slice] = {}
        # With a number, the expression's parts have been written, from that piece on.
        pending: list[tuple[Expression, int | None]] = [(expression, None)]
        while pending:
            part, start = pending.pop()
            if start is not None:
                if isinstance(part, Repeat):
                    pieces.append("".join(pieces[start:]) * (part.minimum - 1))
                written[id(part)] = slice(start, len(pieces))
            elif isinstance(part, Text | Characters | Token):
                pieces.append(self._terminals.simplest(part) or "")
            elif id(part) in written:
                pieces.append("".join(pieces[written[id(part)]]))
            elif self.lengths[id(part)]:
                pending.append((part, len(pieces)))
                pending += [(inner, None) for inner in reversed(self.parts[id(part)])]
        return "".join(pieces)

    def finishes(self, selection: Selection, longest: int = ENDLESS) -> Finishes:
        """A member costs its length and the separator's. One that is longer than `longest` is left out."""
        between, lengths = (
            self.lengths[id(selection.separator)],
            map(self.lengths.get, map(id, selection.members)),
        )
        return Finishes(
            selection, [None if own is None or own > longest else own + between for own in lengths]
        )

    def _search(self, whole: Graph | Selection) -> tuple[int, list[Expression]] | None:
        if isinstance(whole, Graph):
            return _shortest_path(whole, self.lengths.get)
        if id(whole.separator) not in self.lengths:
            return None
        parts = in_a_row(whole, self.finishes(whole).cheapest(beginning(whole)) or [])[1:]
        return (sum(self.lengths[id(part)] for part in parts), parts) if parts else None

    def _offer(self, expression: Expression, length: int, parts: Iterable[Expression] = ()) -> None:
        offer = _OfferedText(min(length, ENDLESS), next(self._arrivals), expression, tuple(parts))
        heapq.heappush(self._queue, offer)

    def _settle(self) -> None:
        users: defaultdict[int, list[Expression]] = defaultdict(list)
        missing: dict[int, int] = {}
        to_search: dict[int, Graph | Selection] = {}
        for expression in self.expressions:
            inside = direct_parts(self._rules, expression)
            missing[id(expression)] = len(inside)
            for part in inside:
                users[id(part)].append(expression)
            match expression:
                case Text() | Characters() | Token():
                    if (text := self._terminals.simplest(expression)) is not None:
                        self._offer(expression, len(text))
                case Sequence(()) | Repeat(minimum=0):
                    self._offer(expression, 0)
                case Graph() | Selection():
                    to_search[id(expression)] = expression
        length = 0
        while self._queue or to_search:
            # A graph is searched once for all its labels of one length, and before anything longer settles.
            if to_search and (not self._queue or self._queue[0].length > length):
                _, whole = to_search.popitem()
                if id(whole) not in self.lengths and (found := self._search(whole)):
                    self._offer(whole, *found)
                continue
            length, _, settled, parts = heapq.heappop(self._queue)
            if id(settled) in self.lengths:
                continue
            self.lengths[id(settled)], self.parts[id(settled)] = length, parts
            for user in users[id(settled)]:
                missing[id(user)] -= 1
                match user:
                    case RuleReference() | Choice():
                        self._offer(user, length, [settled])
                    case Repeat(minimum=minimum) if minimum:
                        self._offer(user, length * minimum, [settled])
                    case Sequence(items) if not missing[id(user)]:
                        self._offer(user, sum(self.lengths[id(item)] for item in items), items)
                    case Graph() | Selection():
                        to_search[id(user)] = user


def in_a_row(selection: Selection, members: list[int]) -> list[Expression]:
    """Each of the members after a separator."""
    return [part for member in members for part in (selection.separator, selection.members[member])]


def _shortest_path(
    graph: Graph, length_of: Callable[[int], int | None]
) -> tuple[int, list[Expression]] | None:
    """The length and the labels of a shortest path, among the labels whose length is known."""
    leaving = defaultdict(list)
    for source, label, target in graph.edges:
        if (length := length_of(id(label))) is not None:
            leaving[source].append((length, label, target))
    fewest_edges: dict[int, int] = {}

    # A place is (state, edges taken). Edges are counted only under `max_edges`, where a longer text is worth
    # following too if it reaches a state in fewer of them.
    def moves(
        place: tuple[int, int], gone: Distance
    ) -> Iterator[tuple[Distance, tuple[int, int], Expression]]:
        state, edges = place
        if edges < fewest_edges.get(state, ENDLESS) and edges != graph.max_edges:
            fewest_edges[state] = edges
            edges = 0 if graph.max_edges is None else edges + 1
            for more, label, target in leaving[state]:
                yield Distance(gone.length + more, edges), (target, edges), label

    for path in cheapest_paths([(0, 0)], Distance(0, 0), moves):
        state, _ = path.end
        if state in graph.accepting:
            return path.cost.length, path.steps()
    return None
