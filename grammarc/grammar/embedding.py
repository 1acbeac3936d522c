"""Putting whole grammars inside another, whatever their rules are called.

A reader that has rules of its own uses an `Embedding`:

    embedding = Embedding()
    rules["body"] = Rule(sequence(Text("data="), embedding.add(schema)))
    grammar = embedding.within(Grammar(rules, "body", syntax, source))

`assembled` is for a grammar that is one expression over others. It copies nothing until its rules are asked
for, so one that is built up in a loop takes linear time, and has each part once, however it is reached.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain
from operator import is_
from typing import Any

from grammarc.grammar import Grammar, Rule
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
from grammarc.grammar.source import Source

# No syntax lets an author begin a name with this. The first rule that is embedded gets the number 0.
_PREFIX = "%embedded"
_FIRST = f"{_PREFIX}0"
_COMPOUND = {RuleReference, Sequence, Choice, Repeat, Graph, Selection}


class Embedding:
    """`rules` has those that the added grammars reach, under new names, with their labels and locations.

    Two embeddings within one host need a different `prefix` for those names.
    """

    def __init__(self, prefix: str = _PREFIX) -> None:
        self._prefix = prefix
        self.rules: dict[str, Rule] = {}
        # These keep every table alive, and so its id its own.
        self._added: list[Grammar] = []
        self._names: dict[tuple[int, str], str] = {}
        self._pending: list[tuple[str, Mapping[str, Rule], str]] = []

    def add(self, grammar: Grammar) -> RuleReference:
        """An expression for the grammar's sentences."""
        self._added.append(grammar)
        return RuleReference(self._copy(grammar.rules, grammar.root))

    def within(self, host: Grammar) -> Grammar:
        """`host`, with the rules, warnings and imports of all that was added."""
        return _noting(replace(host, rules={**host.rules, **self.rules}), self._added)

    def _copy(self, table: Mapping[str, Rule], root: str) -> str:
        first = self._name(table, root)
        # Readers share expressions among the rules of a table, and so must the copy.
        copies: dict[int, dict[int, Expression]] = {}
        while self._pending:
            name, table, old = self._pending.pop()
            if isinstance(table, _Assembly) and old == _FIRST:
                self.rules[name] = Rule(_renamed(table.body, self._namer_of_parts(table.parts), {}))
            else:
                rule = table[old]
                body = _renamed(rule.body, self._namer(table), copies.setdefault(id(table), {}))
                self.rules[name] = Rule(body, rule.label, rule.location)
        return first

    def _namer(self, table: Mapping[str, Rule]) -> Callable[[str], str]:
        return lambda old: self._name(table, old)

    def _namer_of_parts(self, parts: Mapping[str, Grammar]) -> Callable[[str], str]:
        return lambda old: self._name(parts[old].rules, parts[old].root)

    def _name(self, table: Mapping[str, Rule], old: str) -> str:
        if (id(table), old) not in self._names:
            self._names[id(table), old] = name = f"{self._prefix}{len(self._names)}"
            self._pending.append((name, table, old))
        return self._names[id(table), old]


def assembled(body: Expression, parts: Mapping[str, Grammar], syntax: str, source: Source) -> Grammar:
    """The grammar of `body`, each of whose references names one of `parts`."""
    return _noting(Grammar(_Assembly(body, parts), _FIRST, syntax, source), parts.values())


class _Assembly(Mapping[str, Rule]):
    def __init__(self, body: Expression, parts: Mapping[str, Grammar]) -> None:
        self.body, self.parts = body, parts

    @cached_property
    def _rules(self) -> dict[str, Rule]:
        embedding = Embedding()
        embedding._copy(self, _FIRST)
        return embedding.rules

    def __getitem__(self, name: str) -> Rule:
        return self._rules[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rules)

    def __len__(self) -> int:
        return len(self._rules)

    def __reduce__(self) -> tuple[Any, ...]:
        """Parts within parts may lie deeper than `pickle` can go."""
        return dict, (self._rules,)


def _noting(host: Grammar, parts: Iterable[Grammar]) -> Grammar:
    everything = [host, *parts]
    return replace(
        host,
        warnings=tuple(dict.fromkeys(chain.from_iterable(each.warnings for each in everything))),
        imports=tuple(dict.fromkeys(chain.from_iterable(each.imports for each in everything))),
    )


def _renamed(expression: Expression, name: Callable[[str], str], copies: dict[int, Expression]) -> Expression:
    """One that refers to no rule stays the same object, by which the compiler knows common rules."""
    if isinstance(expression, RuleReference):
        return RuleReference(name(expression.rule), expression.location)
    if id(expression) not in copies:
        old = children(expression)
        new = [_renamed(child, name, copies) if type(child) in _COMPOUND else child for child in old]
        copies[id(expression)] = expression if all(map(is_, old, new)) else with_children(expression, new)
    return copies[id(expression)]


def with_children(expression: Expression, new: list[Expression]) -> Expression:
    """The same expression over others, which are in the order of `children`."""
    match expression:
        case Sequence():
            return Sequence(tuple(new))
        case Choice():
            return Choice(tuple(new))
        case Repeat():
            return replace(expression, item=new[0])
        case Graph(edges):
            relabelled = (
                (source, label, target) for (source, _, target), label in zip(edges, new, strict=True)
            )
            return replace(expression, edges=tuple(relabelled))
        case Selection():
            return replace(expression, members=tuple(new[:-1]), separator=new[-1])
    return expression
