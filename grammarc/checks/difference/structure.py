"""What the shape of grammars tells, before any text is tried."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from grammarc.checks.sampling.terminals import needs_vocabulary
from grammarc.grammar import Grammar, Rule
from grammarc.grammar.analysis import direct_parts, productivity, reachable_parts
from grammarc.grammar.expressions import (
    EMPTY,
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
from grammarc.grammar.graphs import components

_PARTS_COMPARED = 6


def have_same_rules(old: Grammar, new: Grammar) -> bool:
    """Whether they differ in no more than the names and order of rules, and the order of options."""
    pending = [(old.rules[old.root].body, new.rules[new.root].body)]
    paired: set[tuple[int, int]] = set()
    while pending:
        first, second = pending.pop()
        if (id(first), id(second)) in paired:
            continue
        paired.add((id(first), id(second)))
        if _outline(first) != _outline(second):
            return False
        pending += zip(_ordered_parts(old, first), _ordered_parts(new, second), strict=True)
    return True


def _outline(expression: Expression) -> Any:
    """All of an expression but its parts."""
    match expression:
        case Text(text):
            return "text", text
        case RuleReference():
            return "reference"
        case Sequence(parts) | Choice(parts):
            return type(expression).__name__, len(parts)
        case Repeat(_, minimum, maximum):
            return "repeat", minimum, maximum
        case Graph(edges, accepting, max_edges):
            return "graph", [(source, target) for source, _, target in edges], sorted(accepting), max_edges
        case Selection():
            return replace(expression, members=(), separator=EMPTY)
    return replace(expression, location=None)


def _ordered_parts(grammar: Grammar, expression: Expression) -> list[Expression]:
    """Any pairing of options is sound. Sorting them by how they begin finds the right one more often."""

    def beginning(option: Expression) -> list[str]:
        visited = [option]
        for part in islice(visited, _PARTS_COMPARED):
            # The order inside a choice is what may differ.
            visited += [] if isinstance(part, Choice) else direct_parts(grammar.rules, part)[:_PARTS_COMPARED]
        return ["graph" if isinstance(part, Graph | Selection) else repr(_outline(part)) for part in visited]

    parts = direct_parts(grammar.rules, expression)
    return sorted(parts, key=beginning) if isinstance(expression, Choice) else list(parts)


def is_regular(grammar: Grammar) -> bool:
    """Whether each recursion is only at the left or only at the right, which makes a language regular."""
    parts, is_productive = {id(part): part for part in reachable_parts(grammar)}, productivity(grammar)

    def inside(identity: int) -> list[int]:
        return [id(part) for part in direct_parts(grammar.rules, parts[identity]) if is_productive(part)]

    for component in map(set, components([id(grammar.rules[grammar.root].body)], inside)):
        flanks = [
            flank
            for whole in map(parts.__getitem__, component)
            for part, flank in zip(children(whole), _flanks(whole), strict=True)
            if id(part) in component
        ]
        if any(flank.before for flank in flanks) and any(flank.after for flank in flanks):
            return False
    return True


class _Flanks(NamedTuple):
    """Whether anything may come before a part within its expression, and whether anything may come after."""

    before: bool
    after: bool


def _flanks(expression: Expression) -> list[_Flanks]:
    match expression:
        case Sequence(items):
            return [_Flanks(index > 0, index < len(items) - 1) for index in range(len(items))]
        case Repeat(maximum=maximum) if maximum not in (0, 1):
            return [_Flanks(before=True, after=True)]
        case Selection():
            return [_Flanks(before=True, after=True)] * len(children(expression))
        case Graph(edges):
            sources, targets = {source for source, _, _ in edges}, {target for _, _, target in edges}
            return [_Flanks(source in targets, target in sources) for source, _, target in edges]
    return [_Flanks(before=False, after=False)] * len(children(expression))


def as_plain_text(grammar: Grammar) -> Grammar:
    """With token terminals as they are written, and no labels, which would set equal configurations apart."""
    made: dict[int, Expression] = {}

    def plain(expression: Expression) -> Expression:
        if id(expression) not in made:
            made[id(expression)] = rebuilt(expression)
        return made[id(expression)]

    def rebuilt(expression: Expression) -> Expression:
        match expression:
            case Token(spelling, ids, negated) if needs_vocabulary(expression):
                listed = ",".join(f"{low}-{high}" if high > low else str(low) for low, high in ids)
                return Text("!" * negated + (spelling or f"<[{listed}]>"))
            case Sequence(parts) | Choice(parts):
                return type(expression)(tuple(map(plain, parts)))
            case Repeat(item):
                return replace(expression, item=plain(item))
            case Selection(members):
                return replace(
                    expression, members=tuple(map(plain, members)), separator=plain(expression.separator)
                )
            case Graph(edges):
                return replace(
                    expression, edges=tuple((start, plain(label), end) for start, label, end in edges)
                )
        return expression

    return replace(grammar, rules={name: Rule(plain(rule.body)) for name, rule in grammar.rules.items()})
