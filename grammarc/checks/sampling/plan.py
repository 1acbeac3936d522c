"""The ways through each fork of a grammar, with what each adds to the length of a sentence.

A *fork* is a choice, a graph or a selection, and a *way* through it is one option, edge or member. In
`"no" | "maybe"`, the first way has an `extra` of 0 and the second of 3. An expression is *writable* if its
shortest text is within `max_sentence_length`.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple, TypeAlias

from grammarc.checks.sampling.shortest import Distance, Shortest
from grammarc.checks.sampling.terminals import Terminals
from grammarc.grammar import Grammar
from grammarc.grammar.analysis import edges_to_accept, require_sentences
from grammarc.grammar.expressions import Choice, Expression, Graph, Repeat, Selection
from grammarc.grammar.graphs import cheapest_paths
from grammarc.grammar.selections import Finishes, Progress, after, beginning
from grammarc_runtime.base.errors import VocabularyError
from grammarc_runtime.base.limits import Limits, checked_limits, limit_error
from grammarc_runtime.tokens.vocabulary import Vocabulary

Alternative: TypeAlias = tuple[int, int]
"""The identity of an expression, and an index: of a choice's option, of a graph's edge, of a
selection's member, or 0 for the item of a repeat."""
Fork: TypeAlias = Choice | Graph | Selection
Loop: TypeAlias = Repeat | Graph | Selection


class WayThrough(NamedTuple):
    extra: int
    """How much longer it makes the sentence than the shortest way does."""
    number: int
    """The index of the option or the edge."""
    label: Expression
    target: int = 0
    """In a graph, the state that it leads to."""


class Arrival(NamedTuple):
    """How a state of a graph is reached in the fewest `edges`, the last being `way` from `source`."""

    edges: int
    extra: int
    source: int = 0
    way: WayThrough | None = None


class Plan:
    def __init__(
        self, grammar: Grammar, vocabulary: Vocabulary | None = None, limits: Limits | None = None
    ) -> None:
        limits = checked_limits(limits)
        self.longest = limits.max_sentence_length
        self.grammar = grammar
        self.terminals = Terminals(vocabulary)
        self.shortest = Shortest(grammar, self.terminals)
        self.root = grammar.rules[grammar.root].body
        self._options: dict[int, list[WayThrough]] = {}
        self._finishes: dict[int, Finishes] = {}
        self._maps: dict[int, GraphMap] = {}
        if id(self.root) not in self.shortest.lengths:
            require_sentences(grammar)
            raise VocabularyError(f"{grammar.source.name}: each sentence needs a token that has no text")
        if not self.is_writable(self.root):
            raise limit_error(limits, "max_sentence_length", f"{grammar.source.name}: its shortest sentence")

    def length(self, expression: Expression) -> int:
        return self.shortest.lengths[id(expression)]

    def is_writable(self, expression: Expression) -> bool:
        return self.shortest.lengths.get(id(expression), self.longest + 1) <= self.longest

    def options(self, choice: Choice) -> list[WayThrough]:
        """Shortest first. Always taking the first cannot recurse for ever."""
        if id(choice) not in self._options:
            least = self.length(choice)
            [surest] = self.shortest.parts[id(choice)]
            ways = [
                WayThrough(self.length(option) - least, number, option)
                for number, option in enumerate(choice.options)
                if self.is_writable(option)
            ]
            self._options[id(choice)] = sorted(ways, key=lambda way: (way.extra, way.label is not surest))
        return self._options[id(choice)]

    def finishes(self, selection: Selection) -> Finishes:
        if id(selection) not in self._finishes:
            self._finishes[id(selection)] = self.shortest.finishes(selection, self.longest)
        return self._finishes[id(selection)]

    def next_members(self, selection: Selection, progress: Progress) -> list[WayThrough]:
        """Shortest first."""
        finishes = self.finishes(selection)
        least = finishes.cost(progress) or 0
        costs = finishes.next_members(progress)
        ways = [WayThrough(cost - least, member, selection.members[member]) for member, cost in costs.items()]
        return sorted(ways, key=lambda way: way.extra)

    def members_with(self, selection: Selection, member: int) -> list[int] | None:
        """Those of a shortest text of the selection that has this one, in order."""
        # Where the member comes is left open, so no slot is settled.
        progress = after(selection, beginning(selection), member)._replace(position=0)
        rest = self.finishes(selection).cheapest(progress)
        return None if rest is None else sorted([member, *rest], key=selection.slots.__getitem__)

    def map(self, graph: Graph) -> GraphMap:
        if id(graph) not in self._maps:
            self._maps[id(graph)] = GraphMap(graph, self)
        return self._maps[id(graph)]


class GraphMap:
    """The routes from the start of a graph to each state, and on to its end."""

    def __init__(self, graph: Graph, plan: Plan) -> None:
        self._fewest_edges = edges_to_accept(graph, plan.is_writable)
        usable = [
            (source, WayThrough(plan.length(label), number, label, target))
            for number, (source, label, target) in enumerate(graph.edges)
            if plan.is_writable(label) and target in self._fewest_edges
        ]
        # How far each state is from the end, by its shortest ending.
        self._endings = _endings(graph, usable)
        self._ways: defaultdict[int, list[WayThrough]] = defaultdict(list)
        for source, way in usable:
            extra = way.extra + self._endings[way.target].length - self._endings[source].length
            self._ways[source].append(way._replace(extra=extra))
        for ways in self._ways.values():
            ways.sort(key=lambda way: (way.extra, self._endings[way.target].edges))
        self.arrivals = {0: Arrival(edges=0, extra=0)}
        reached = [0]
        for state in reached:
            before = self.arrivals[state]
            for way in self._ways[state]:
                if way.target not in self.arrivals:
                    self.arrivals[way.target] = Arrival(
                        before.edges + 1, before.extra + way.extra, state, way
                    )
                    reached.append(way.target)

    def ways(self, state: int, edges_left: int | None) -> list[WayThrough]:
        """Those that can still end in time. Always taking the first reaches an accepting state."""
        ways = self._ways[state]
        if edges_left is None:
            return ways
        return [way for way in ways if self._fewest_edges[way.target] < edges_left]

    def ways_to(self, state: int) -> list[WayThrough]:
        ways = []
        arrival = self.arrivals[state]
        while arrival.way:
            ways.append(arrival.way)
            arrival = self.arrivals[arrival.source]
        return ways[::-1]


def _endings(graph: Graph, usable: list[tuple[int, WayThrough]]) -> dict[int, Distance]:
    entering = defaultdict(list)
    for source, way in usable:
        entering[way.target].append((way.extra, source))

    def back(state: int, rest: Distance) -> list[tuple[Distance, int, int]]:
        return [
            (Distance(rest.length + more, rest.edges + 1), source, state) for more, source in entering[state]
        ]

    return {path.end: path.cost for path in cheapest_paths(graph.accepting, Distance(0, 0), back)}
