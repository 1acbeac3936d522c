"""Short texts that expressions derive, for the examples in findings."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from grammarc.checks.sampling.shortest import Shortest
from grammarc.checks.sampling.terminals import Terminals, needs_vocabulary
from grammarc.grammar import Grammar, Rule
from grammarc.grammar.expressions import Characters, Choice, Expression, Text, Token

LONGEST_EXAMPLE = 200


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
