"""Facts about the texts that expressions derive."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Generic, TypeVar

from grammarc.checks.sampling.shortest import Shortest
from grammarc.checks.sampling.terminals import Terminals, needs_vocabulary
from grammarc.grammar import Grammar, Rule
from grammarc.grammar.analysis import distinct_parts
from grammarc.grammar.expressions import (
    Characters,
    Choice,
    Expression,
    RuleReference,
    Text,
    Token,
)

Fact = TypeVar("Fact")

LONGEST_EXAMPLE = 200


def used_rules(expression: Expression) -> list[str]:
    return list(
        dict.fromkeys(part.rule for part in distinct_parts(expression) if isinstance(part, RuleReference))
    )


class Derived(Generic[Fact]):
    """Improves a guess for each rule until none changes.

    `combine` gives an expression's fact from those of its parts, and must only improve as they do.
    """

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
        if isinstance(expression, RuleReference):
            return self._of_rule[expression.rule]
        if id(expression) not in self._known:
            self._known[id(expression)] = self._combine(expression, self.of)
        return self._known[id(expression)]


def shortest_texts(grammar: Grammar) -> Callable[[Expression], str | None]:
    """A shortest text of each expression, reachable or not; None if it has none that is fit to show."""
    every_rule = Rule(Choice(tuple(rule.body for rule in grammar.rules.values())))
    whole = replace(grammar, rules={**grammar.rules, "": every_rule}, root="")
    shortest = Shortest(whole, _WithoutVocabulary(None))

    def text(expression: Expression) -> str | None:
        length = shortest.lengths.get(id(expression))
        return None if length is None or length > LONGEST_EXAMPLE else shortest.text(expression)

    return text


class _WithoutVocabulary(Terminals):
    def simplest(self, terminal: Text | Characters | Token) -> str | None:
        return "<token>" if needs_vocabulary(terminal) else super().simplest(terminal)
