"""Facts about the texts that expressions derive: a guess for each rule is improved until none changes."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable
from typing import Generic, TypeVar

from grammarc.expressions import (
    Characters,
    Choice,
    Expression,
    Graph,
    Reference,
    Repeat,
    Sequence,
    Text,
    Token,
    children,
)
from grammarc.grammar import Grammar
from grammarc.syntax.dfa import ENCODABLE, common_ranges, readable_character

Fact = TypeVar("Fact")

LONGEST_EXAMPLE = 200


def distinct_parts(expression: Expression) -> list[Expression]:
    """The expression and those within it. Readers share parts, so each is given once."""
    found: dict[int, Expression] = {}
    pending = [expression]
    while pending:
        if id(part := pending.pop()) not in found:
            found[id(part)] = part
            pending.extend(reversed(children(part)))
    return list(found.values())


def used_rules(expression: Expression) -> list[str]:
    return list(
        dict.fromkeys(part.rule for part in distinct_parts(expression) if isinstance(part, Reference))
    )


class Derived(Generic[Fact]):
    """`combine` gives an expression's fact from those of its parts. It must only improve as they do."""

    def __init__(
        self,
        grammar: Grammar,
        unknown: Fact,
        combine: Callable[[Expression, Callable[[Expression], Fact]], Fact],
    ) -> None:
        self._combine = combine
        self._of_rule = dict.fromkeys(grammar.rules, unknown)
        self._known: dict[int, Fact] = {}
        users = defaultdict(list)
        for name, rule in grammar.rules.items():
            for used in used_rules(rule.body):
                users[used].append(name)
        pending = dict.fromkeys(reversed(list(grammar.rules)))
        while pending:
            batch, pending = pending, {}
            for name in batch:
                fact = self.of(grammar.rules[name].body)
                self._known.clear()
                if fact != self._of_rule[name]:
                    self._of_rule[name] = fact
                    pending.update(dict.fromkeys(users[name]))

    def of(self, expression: Expression) -> Fact:
        """The fact for an expression object of the grammar."""
        if isinstance(expression, Reference):
            return self._of_rule[expression.rule]
        if id(expression) not in self._known:
            self._known[id(expression)] = self._combine(expression, self.of)
        return self._known[id(expression)]


def shortest_texts(grammar: Grammar) -> Callable[[Expression], str | None]:
    """A shortest text of each expression, cut at LONGEST_EXAMPLE characters; None if it has no text."""
    unknown: str | None = None
    return Derived(grammar, unknown, _shortest).of


def _shortest(expression: Expression, of: Callable[[Expression], str | None]) -> str | None:
    match expression:
        case Text(literal):
            return literal[:LONGEST_EXAMPLE]
        case Characters(ranges):
            return readable_character(usable) if (usable := common_ranges(ranges, ENCODABLE)) else None
        case Token(spelling, ids, negated):
            return "?" if negated else spelling or f"<[{ids[0][0]}]>"
        case Sequence(items):
            texts = [text for item in items if (text := of(item)) is not None]
            return "".join(texts)[:LONGEST_EXAMPLE] if len(texts) == len(items) else None
        case Choice(options):
            return min(
                (text for option in options if (text := of(option)) is not None), key=_order, default=None
            )
        case Repeat(item, minimum):
            once = of(item) if minimum else ""
            return once and (once * min(minimum, LONGEST_EXAMPLE))[:LONGEST_EXAMPLE]
    assert isinstance(expression, Graph)
    return _shortest_path(expression, of)


def _order(text: str) -> tuple[int, str]:
    return len(text), text


def _shortest_path(graph: Graph, of: Callable[[Expression], str | None]) -> str | None:
    leaving = defaultdict(list)
    for source, label, target in graph.edges:
        if (text := of(label)) is not None:
            leaving[source].append((text, target))
    queue, settled = [(0, "", 0)], set()
    while queue:
        _, text, state = heapq.heappop(queue)
        if state in graph.accepting:
            return text
        if state not in settled:
            settled.add(state)
            for more, target in leaving[state]:
                heapq.heappush(queue, (*_order((text + more)[:LONGEST_EXAMPLE]), target))
    return None
