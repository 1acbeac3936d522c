"""Sentences that between them use every alternative, and a list of those that were not used.

An alternative is an option of a choice, the item of a repeat, an edge of a graph or a member of a selection.
But a large graph that a reader made up, such as that of "any key but these", is no list of the author's
alternatives and would take thousands of sentences: there, edges with equal labels count as one.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from grammarc.checks.sampling.plan import Alternative, Fork, Loop, Plan, WayThrough
from grammarc.checks.sampling.writer import Chooser, SentenceWriter
from grammarc.grammar import Rule
from grammarc.grammar.analysis import direct_parts, distinct_parts
from grammarc.grammar.expressions import (
    Choice,
    Expression,
    Graph,
    Repeat,
    RuleReference,
    Selection,
    Sequence,
    children,
)
from grammarc.grammar.graphs import CheapestPath, cheapest_paths
from grammarc.grammar.selections import beginning
from grammarc_runtime.base.errors import Location

_DECISIONS = 2_000
_LARGE_GRAPH = 40


class _Used:
    def __init__(self, plan: Plan) -> None:
        self._used: set[Alternative] = set()
        self._counts_as: dict[Alternative, Alternative] = {}
        first_edges: dict[Expression, Alternative] = {}
        for rule in plan.grammar.rules.values():
            for graph in () if rule.label else distinct_parts(rule.body):
                if isinstance(graph, Graph) and len(graph.edges) > _LARGE_GRAPH:
                    for number, label in enumerate(children(graph)):
                        edge = id(graph), number
                        self._counts_as[edge] = first_edges.setdefault(label, edge)
                    first_edges.clear()

    def add(self, alternative: Alternative) -> None:
        self._used.add(self._counts_as.get(alternative, alternative))

    def __contains__(self, alternative: Alternative) -> bool:
        return self._counts_as.get(alternative, alternative) in self._used

    def __len__(self) -> int:
        return len(self._used)


class _GreedyChooser(Chooser):
    """Takes what is unused, and stays in a loop for as long as that pays."""

    def __init__(self, used: _Used) -> None:
        self._used = used
        self._used_before: dict[int, int] = {}

    def below(self, count: int) -> int:
        return 0

    def goes_on(self, loop: Loop, ways: list[WayThrough]) -> bool:
        has_paid = self._used_before.get(id(loop), len(self._used)) < len(self._used)
        self._used_before[id(loop)] = len(self._used)
        return has_paid or self._unused(loop, ways) is not None

    def way(self, fork: Fork, ways: list[WayThrough]) -> WayThrough:
        return self._unused(fork, ways) or ways[0]

    def took(self, alternative: Alternative) -> None:
        self._used.add(alternative)

    def _unused(self, fork: Expression, ways: list[WayThrough]) -> WayThrough | None:
        return next((way for way in ways if (id(fork), way.number) not in self._used), None)


class Coverage:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._used = _Used(plan)
        # Those that some sentence can use, each with what it adds to the shortest sentence.
        self._usable: dict[Alternative, int] = {}
        # By identity, the cheapest path from the root into each expression.
        self._entrances = self._find_entrances()

    def sentences(self, size: int) -> Iterator[str]:
        """Each uses a new alternative. The farthest come first, as the way to them passes many others."""
        if not self._usable:
            yield self._plan.shortest.text(self._plan.root)
        for alternative in sorted(self._usable, key=self._usable.__getitem__)[::-1]:
            if alternative not in self._used:
                chooser, route = _GreedyChooser(self._used), self._route_to(alternative)
                yield SentenceWriter(
                    self._plan, chooser, size=size, decisions=_DECISIONS, route=route
                ).sentence()

    def unused(self) -> list[tuple[Location, str]]:
        """In source order, each place with an alternative that was not used, and why it was not."""
        found: dict[tuple[Location, str], None] = {}
        for rule in self._plan.grammar.rules.values():
            for fork in distinct_parts(rule.body):
                if isinstance(fork, Sequence) or id(fork) not in self._entrances:
                    continue
                # Readers leave dead ends in what they make up, and those are not the author's.
                is_authored = rule.label is not None and not isinstance(fork, Graph | Selection)
                for number, part in enumerate(children(fork)):
                    alternative = id(fork), number
                    if alternative not in self._used and (is_authored or alternative in self._usable):
                        found[self._describe(rule, fork, number, part)] = None
        return sorted(found, key=_source_order)

    def _route_to(self, alternative: Alternative) -> dict[int, int]:
        fork, _ = alternative
        return dict([*self._entrances[fork].steps(), alternative])

    def _describe(self, rule: Rule, fork: Expression, number: int, part: Expression) -> tuple[Location, str]:
        what = f"alternative {number + 1}" if isinstance(fork, Choice) else "a part"
        if id(part) not in self._plan.shortest.lengths:
            why = ": it can match nothing"
        elif (id(fork), number) not in self._usable:
            why = ": no sentence that is short enough to write uses it"
        else:
            why = ""
        while not (location := getattr(part, "location", None)) and children(part):
            part = children(part)[0]
        location = location or rule.location or Location(self._plan.grammar.source.name)
        return location, f"{what}{f' of {rule.label}' if rule.label else ''} was never covered{why}"

    def _find_entrances(self) -> dict[int, CheapestPath[int, int, Alternative]]:
        expressions = {id(expression): expression for expression in self._plan.shortest.expressions}
        room = self._plan.longest - self._plan.length(self._plan.root)

        def moves(identity: int, extra: int) -> Iterator[tuple[int, int, Alternative]]:
            for way in self._ways_into(expression := expressions[identity]):
                if extra + way.extra <= room:
                    if not isinstance(expression, Sequence | RuleReference):
                        self._usable[identity, way.number] = extra + way.extra
                    yield extra + way.extra, id(way.label), (identity, way.number)

        return {path.end: path for path in cheapest_paths([id(self._plan.root)], 0, moves)}

    def _ways_into(self, expression: Expression) -> Iterator[WayThrough]:
        plan = self._plan
        match expression:
            case Choice():
                yield from plan.options(expression)
            case Repeat(item, minimum, maximum):
                if maximum != 0 and plan.is_writable(item):
                    yield WayThrough(0 if minimum else plan.length(item), 0, item)
            case Graph(max_edges=most):
                graph = plan.map(expression)
                for state, arrival in graph.arrivals.items():
                    for way in graph.ways(state, None if most is None else most - arrival.edges):
                        yield way._replace(extra=arrival.extra + way.extra)
            case Selection(members):
                # In any order, each member that some text has can come first.
                costs = plan.shortest.finishes(replace(expression, ordered=0), plan.longest).next_members(
                    beginning(expression)
                )
                least = min(costs.values())
                yield from (
                    WayThrough(cost - least, member, members[member]) for member, cost in costs.items()
                )
            case _:
                for number, part in enumerate(direct_parts(plan.grammar.rules, expression)):
                    yield WayThrough(0, number, part)


def _source_order(entry: tuple[Location, str]) -> tuple[str, int, int]:
    location, _ = entry
    return location.path, location.line or 0, location.column or 0
