"""The automata of terminals, and with them `&`, `~` and lazy rules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce

from grammarc.grammar import Rule
from grammarc.grammar.expressions import Characters, Expression, Ranges, children
from grammarc.grammar.graphs import components
from grammarc.regular.dfa import CharacterClasses, Dfa
from grammarc.syntax.llguidance.definitions import Operation
from grammarc.syntax.llguidance.unfolding import END, START, Unfolding, callees
from grammarc_runtime.base.errors import GrammarError
from grammarc_runtime.base.limits import Limits

_OPERAND = "%operand"


class Patterns:
    """`rules` has all that terminals are made of. An automaton is built only when it is asked for."""

    def __init__(self, rules: dict[str, Rule], limits: Limits) -> None:
        self.rules, self._limits = rules, limits
        self._known: dict[str, Dfa] = {}

    def carry_out(self, names: Iterable[str], operations: Mapping[str, Operation]) -> None:
        """Check that none of these patterns recurses, and put the result of each operation in its place."""
        for group in list(components(names, partial(callees, self.rules))):
            name = group[0]
            if len(group) > 1 or name in callees(self.rules, name):
                rule = next(self.rules[each] for each in reversed(group) if self.rules[each].label)
                problem = f"the terminal {rule.label} refers to itself, which only a rule may"
                raise GrammarError(f"{problem}; use * or +, or name it in lower case", rule.location)
            if name in operations:
                self._known[name] = texts = self._result(name, operations[name])
                self.rules[name] = replace(self.rules[name], body=texts.to_expression())

    def texts(self, name: str) -> Dfa:
        if name not in self._known:
            self._known[name] = self._dfa(name, self.what(name))
        return self._known[name]

    def what(self, name: str) -> str:
        """For messages."""
        rule = self.rules[name]
        line = f"a terminal on line {rule.location.line}" if rule.location else "a terminal"
        return f"the terminal {rule.label[:60]}" if rule.label else line

    def _result(self, name: str, operation: Operation) -> Dfa:
        what = self.what(name)
        if operation is Operation.INTERSECTION:
            operands = (self._texts_of(each, what) for each in children(self.rules[name].body))
            return reduce(partial(Dfa.intersect, limits=self._limits, what=what), operands)
        texts = self._dfa(name, what, lazy=operation is Operation.LAZY)
        return texts.complement() if operation is Operation.COMPLEMENT else texts

    def _texts_of(self, expression: Expression, what: str) -> Dfa:
        self.rules[_OPERAND] = Rule(expression)
        texts = self._dfa(_OPERAND, what)
        del self.rules[_OPERAND]
        return texts

    def _dfa(self, name: str, what: str, *, lazy: bool = False) -> Dfa:
        """If `lazy`, a match ends as soon as it can, once it has read something."""
        automaton = Unfolding(self.rules, name, what)
        rows = [[(_ranges(label), target) for label, target in row] for row in automaton.edges]
        classes = CharacterClasses(ranges for row in rows for ranges, _ in row)
        masked = [[(classes.masks[ranges], target) for ranges, target in row] for row in rows]

        def reached(states: Iterable[int]) -> frozenset[int]:
            return frozenset(state for state in automaton.closure(states) if masked[state] or state == END)

        def successors(states: frozenset[int]) -> Iterator[tuple[Ranges, frozenset[int]]]:
            edges = [edge for state in states for edge in masked[state]]
            for part in classes.split(sorted({mask for mask, _ in edges})):
                if targets := reached(target for mask, target in edges if mask & part):
                    yield classes.ranges(part), frozenset({END}) if lazy and END in targets else targets

        return Dfa.build(
            reached([START]), successors, lambda states: END in states, limits=self._limits, what=what
        )


def _ranges(label: Expression) -> Ranges:
    assert isinstance(label, Characters)
    return label.ranges
