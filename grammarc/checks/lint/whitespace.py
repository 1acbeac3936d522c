"""Places where a model may write whitespace for ever.

Free text may hold any amount of whitespace too, so a loop that also takes a lone letter or digit is let be.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from grammarc.checks.lint.derivations import Derived, used_rules
from grammarc.checks.lint.findings import Code, Finding, best_location
from grammarc.grammar import Grammar
from grammarc.grammar.analysis import distinct_parts, reachable_rules
from grammarc.grammar.expressions import Characters, Choice, Expression, Graph, Repeat, Sequence, Text
from grammarc.grammar.graphs import components
from grammarc.regular.dfa import common_ranges, readable_character
from grammarc.regular.regex.classes import shorthand_ranges

Vertex = TypeVar("Vertex")

EXAMPLE_RUN = 24
_FIXES = {
    "gbnf": r"bound it, as in [ \t\n]{0,20}",
    "lark": r"bound it, as in /[ \t\n]{1,20}/ for a terminal or ~0..20 in a rule",
}


class _Texts(NamedTuple):
    """Whether an expression has the empty text, a lone letter or digit, and text of whitespace alone.

    `blank` is a character of that whitespace, or "". Classes that hold other characters too give none.
    """

    empty: bool = False
    letter: bool = False
    blank: str = ""

    def then(self, other: _Texts) -> _Texts:
        letter = (self.letter and other.empty) or (self.empty and other.letter)
        both_blank = (self.empty or self.blank) and (other.empty or other.blank)
        return _Texts(self.empty and other.empty, letter, max(self.blank, other.blank) if both_blank else "")

    def either(self, other: _Texts) -> _Texts:
        return _Texts(self.empty or other.empty, self.letter or other.letter, max(self.blank, other.blank))


def endless_loops(grammar: Grammar) -> Iterator[Finding]:
    texts = Derived(grammar, _Texts(), _combine).of
    reached = reachable_rules(grammar)
    # Lark's %ignore has a check of its own, with a better fix.
    rules = {
        name: rule for name, rule in grammar.rules.items() if name in reached and rule.label != "%ignore"
    }
    blank_rules = {
        name for name, rule in rules.items() if texts(rule.body).blank and not texts(rule.body).letter
    }
    calls = {
        name: used_rules(rules[name].body) for name in blank_rules if _only_blanks(rules[name].body, texts)
    }
    recursive = _on_cycles(calls)
    reported = set()
    for name, rule in rules.items():
        loops = [(texts(rule.body).blank, rule.location)] if name in recursive else []
        for part in distinct_parts(rule.body):
            if isinstance(part, Repeat) and part.maximum is None and not texts(part.item).letter:
                loops.append((texts(part.item).blank, part.location or rule.location))
            elif isinstance(part, Graph) and part.max_edges is None:
                loops.append((_blank_cycle(part, texts), rule.location))
        for blank, place in loops:
            if blank and place not in reported:
                reported.add(place)
                subject = rule.label if rule.label and grammar.syntax in _FIXES else "this grammar"
                yield Finding(
                    Code.UNBOUNDED_WHITESPACE,
                    best_location(grammar, place),
                    f"{subject} allows whitespace without end, so a model may never get past it",
                    blank * EXAMPLE_RUN,
                    _FIXES.get(grammar.syntax, r"bound it, as in \s{0,20}"),
                )


def _combine(expression: Expression, of: Callable[[Expression], _Texts]) -> _Texts:
    result = _Texts()
    match expression:
        case Text(text):
            return _Texts(not text, len(text) == 1 and text.isalnum(), text[0] if text.isspace() else "")
        case Characters(ranges) if ranges:
            is_blank = common_ranges(ranges, shorthand_ranges(r"\s")) == ranges
            character = readable_character(ranges)
            return _Texts(False, character.isalnum(), character if is_blank else "")
        case Sequence(items):
            result = _Texts(empty=True)
            for item in items:
                result = result.then(of(item))
        case Choice(options):
            for option in options:
                result = result.either(of(option))
        case Repeat(item, minimum, maximum):
            once = _Texts() if maximum == 0 else of(item)
            return once.then(once) if minimum > 1 else once.either(_Texts(empty=minimum == 0))
        case Graph(_, accepting):
            for state, texts in _paths(expression, of).items():
                result = result.either(texts) if state in accepting else result
    return result


def _paths(graph: Graph, of: Callable[[Expression], _Texts]) -> dict[int, _Texts]:
    leaving = defaultdict(list)
    for source, label, target in graph.edges:
        leaving[source].append((label, target))
    reached = defaultdict(_Texts, {0: _Texts(empty=True)})
    pending = [0]
    for source in pending:
        for label, target in leaving[source]:
            merged = reached[target].either(reached[source].then(of(label)))
            if merged != reached[target]:
                reached[target] = merged
                pending.append(target)
    return reached


def _only_blanks(body: Expression, texts: Callable[[Expression], _Texts]) -> bool:
    return all(texts(part).blank or texts(part) == _Texts(empty=True) for part in distinct_parts(body))


def _blank_cycle(graph: Graph, texts: Callable[[Expression], _Texts]) -> str:
    """A whitespace character on a cycle that reads whitespace alone, or ""."""
    edges = [(source, texts(label), target) for source, label, target in graph.edges]
    if not any(read.blank for _, read, _ in edges):
        return ""
    quiet, empty = defaultdict(list), defaultdict(list)
    for source, read, target in edges:
        if read.empty or read.blank:
            quiet[source].append(target)
        if read.empty:
            empty[source].append(target)
    cycle_of = _on_cycles(quiet)
    inside = [(a, read, b) for a, read, b in edges if a in cycle_of and cycle_of[a] == cycle_of.get(b)]
    free_text = {cycle_of[a] for a, read, b in inside if read.letter and a in _reached(empty, b)}
    return max((read.blank for a, read, _ in inside if cycle_of[a] not in free_text), default="")


def _reached(successors: Mapping[int, list[int]], start: int) -> set[int]:
    reached, pending = {start}, [start]
    while pending:
        new = set(successors.get(pending.pop(), ())) - reached
        reached |= new
        pending += new
    return reached


def _on_cycles(successors: Mapping[Vertex, list[Vertex]]) -> dict[Vertex, int]:
    """For each vertex on a cycle, a number for its strongly connected component."""
    vertices = list(successors)
    numbers = {vertex: number for number, vertex in enumerate(vertices)}
    targets = [[numbers[target] for target in successors[vertex] if target in numbers] for vertex in vertices]
    return {
        vertices[member]: group[0]
        for group in components(range(len(vertices)), targets.__getitem__)
        for member in group
        if len(group) > 1 or member in targets[member]
    }
