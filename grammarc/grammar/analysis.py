"""What a grammar's rules can reach and derive. Nothing here recurses through rules.

An expression is *productive* if it derives at least one text, and *barren* if it derives none, as with
`a ::= "x" a`. It is *nullable* if it derives the empty text.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from grammarc.grammar import Grammar, Rule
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
    children,
)
from grammarc.grammar.graphs import steps_to
from grammarc.grammar.selections import Finishes, beginning
from grammarc_runtime.base.errors import GrammarError, Location


def reachable_rules(grammar: Grammar) -> set[str]:
    """The root, and every rule that it refers to, directly or not."""
    return {grammar.root} | {
        part.rule for part in reachable_parts(grammar) if isinstance(part, RuleReference)
    }


def reachable_parts(grammar: Grammar) -> list[Expression]:
    """Every expression in a reachable rule, once each."""
    return _parts(grammar.rules, [grammar.root])


def direct_parts(rules: Mapping[str, Rule], expression: Expression) -> tuple[Expression, ...]:
    """The expression's children or, for a reference, its rule's body."""
    return (rules[expression.rule].body,) if isinstance(expression, RuleReference) else children(expression)


def distinct_parts(expression: Expression) -> list[Expression]:
    """The expression and those within it. Readers share parts, so each is given once."""
    found: dict[int, Expression] = {}
    pending = [expression]
    while pending:
        if id(part := pending.pop()) not in found:
            found[id(part)] = part
            pending.extend(reversed(children(part)))
    return list(found.values())


def productive_rules(grammar: Grammar) -> set[str]:
    """The rules that derive at least one text."""
    is_productive = productivity(grammar)
    return {name for name, rule in grammar.rules.items() if is_productive(rule.body)}


def productivity(grammar: Grammar) -> Callable[[Expression], bool]:
    """A test of whether an expression object of this grammar derives at least one text."""
    return derivability(grammar.rules, _matches_something)


def nullability(rules: Mapping[str, Rule]) -> Callable[[Expression], bool]:
    """A test of whether an expression object of these rules derives the empty text."""
    return derivability(rules, lambda terminal: isinstance(terminal, Text) and not terminal.text)


def derivability(
    rules: Mapping[str, Rule], passes: Callable[[Text | Characters | Token], bool]
) -> Callable[[Expression], bool]:
    """A test of whether an expression object of these rules derives a string of terminals that all pass."""
    return _Derivations(rules, passes).holds


def require_sentences(grammar: Grammar) -> None:
    """Raise a `GrammarError` that names the rule at fault if the grammar matches no text at all."""
    is_productive = productivity(grammar)
    if is_productive(grammar.rules[grammar.root].body):
        return
    # Each barren expression has a barren part to blame, so the trail ends at a dead end or in a cycle.
    trail = {grammar.root: 0}
    blamed = grammar.rules[grammar.root].body
    reason = "can match nothing"
    while True:
        if not isinstance(blamed, RuleReference):
            barren = [part for part in children(blamed) if not is_productive(part)]
            if not barren:
                break
            blamed = barren[0]
        elif blamed.rule in trail:
            reason = "can never end, as every way through it recurses; add an alternative that does not"
            trail = {name: step for name, step in trail.items() if step <= trail[blamed.rule]}
            break
        else:
            trail[blamed.rule] = len(trail)
            blamed = grammar.rules[blamed.rule].body
    if grammar.syntax == "json-schema":
        problem = "the grammar has an empty language: no finite JSON value is valid against this schema"
        raise GrammarError(
            f"{problem}; look for keywords that contradict each other", grammar.rules[grammar.root].location
        )
    rules = [grammar.rules[name] for name in reversed(trail)]
    subject = next((f"the rule {rule.label}" for rule in rules if rule.label), "it")
    location = next((rule.location for rule in rules if rule.location), Location(grammar.source.name))
    if isinstance(blamed, Characters):
        reason = "needs a character from a class that holds none"
        location = blamed.location or location
    raise GrammarError(f"the grammar has an empty language: {subject} {reason}", location)


def edges_to_accept(graph: Graph, is_usable: Callable[[Expression], bool]) -> dict[int, int]:
    """The fewest usable edges from each state to an accepting one; states with no such path are left out."""
    usable = [(source, target) for source, label, target in graph.edges if is_usable(label)]
    return steps_to(graph.accepting, usable)


def usable_members(selection: Selection, is_usable: Callable[[Expression], bool]) -> Finishes:
    """The finishes that have only usable members, at a cost of 1 each."""
    return Finishes(selection, [1 if is_usable(member) else None for member in selection.members])


def _matches_something(terminal: Text | Characters | Token) -> bool:
    if isinstance(terminal, Characters):
        return any(low < 0xD800 or high > 0xDFFF for low, high in terminal.ranges)
    return isinstance(terminal, Text) or terminal.negated or bool(terminal.spelling or terminal.ids)


def _parts(rules: Mapping[str, Rule], names: Iterable[str]) -> list[Expression]:
    # By identity: readers share subexpressions, and hashing one by value would walk all of it.
    found: dict[int, Expression] = {}
    pending = [rules[name].body for name in names]
    while pending:
        part = pending.pop()
        if id(part) not in found:
            found[id(part)] = part
            pending.extend(direct_parts(rules, part))
    return list(found.values())


@dataclass(slots=True)
class _Fact:
    """True once `missing` of the facts that it depends on are."""

    missing: int = 1
    dependents: list[_Fact] = field(default_factory=list)


class _Derivations:
    """Which expressions derive a string of the terminals that pass a test.

    Truth spreads from the terminals and crosses each dependency once, in linear time. The exception is a
    *tight* graph, one whose `max_edges` could cut off its shortest path, and a selection. Each of its
    parts has an *alarm*: a fact that, on turning true, has it searched again.
    """

    def __init__(
        self, rules: Mapping[str, Rule], passes: Callable[[Text | Characters | Token], bool]
    ) -> None:
        parts = _parts(rules, rules)
        self._rules = rules
        self._facts = {id(part): _Fact() for part in parts}
        self._given = _Fact()
        self._alarmed: dict[int, Graph | Selection] = {}
        for part in parts:
            self._connect(part, passes)
        self._spread()

    def holds(self, expression: Expression) -> bool:
        return self._facts[id(expression)].missing <= 0

    def _connect(self, part: Expression, passes: Callable[[Text | Characters | Token], bool]) -> None:
        fact = self._facts[id(part)]
        match part:
            case Sequence(()) | Repeat(minimum=0):
                self._given.dependents.append(fact)
            case Sequence() | Choice() | Repeat():
                fact.missing = len(part.items) if isinstance(part, Sequence) else 1
                for child in children(part):
                    self._facts[id(child)].dependents.append(fact)
            case RuleReference(rule):
                self._facts[id(self._rules[rule].body)].dependents.append(fact)
            case Graph():
                self._connect_graph(part)
            case Selection():
                self._set_alarms(part)
            case _ if passes(part):
                self._given.dependents.append(fact)

    def _connect_graph(self, graph: Graph) -> None:
        reached: defaultdict[int, _Fact] = defaultdict(_Fact)
        if graph.max_edges is not None and graph.max_edges < len({source for source, _, _ in graph.edges}):
            self._set_alarms(graph)
            return
        self._given.dependents.append(reached[0])
        for source, label, target in graph.edges:
            crossed = _Fact(missing=2, dependents=[reached[target]])
            reached[source].dependents.append(crossed)
            self._facts[id(label)].dependents.append(crossed)
        for state in graph.accepting:
            reached[state].dependents.append(self._facts[id(graph)])

    def _set_alarms(self, whole: Graph | Selection) -> None:
        for fact in (self._given, *(self._facts[id(part)] for part in children(whole))):
            alarm = _Fact()
            fact.dependents.append(alarm)
            self._alarmed[id(alarm)] = whole

    def _search(self, whole: Graph | Selection) -> bool:
        if isinstance(whole, Selection):
            fewest = usable_members(whole, self.holds).cost(beginning(whole))
            return fewest is not None and (fewest == 1 or self.holds(whole.separator))
        shortest = edges_to_accept(whole, self.holds).get(0)
        return shortest is not None and shortest <= (whole.max_edges or 0)

    def _spread(self) -> None:
        pending = [self._given]
        to_search: dict[int, Graph | Selection] = {}
        while pending or to_search:
            if not pending:
                _, whole = to_search.popitem()
                if not self.holds(whole) and self._search(whole):
                    pending.append(self._facts[id(whole)])
                continue
            fact = pending.pop()
            fact.missing -= 1
            if fact.missing == 0:
                pending.extend(fact.dependents)
                if alarmed := self._alarmed.get(id(fact)):
                    to_search[id(alarmed)] = alarmed
