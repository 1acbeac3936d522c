"""Places where a model may write whitespace for ever.

Free text may hold any amount of whitespace too, so a loop that also takes a lone letter or digit is let be.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache

from grammarc.checks.lint.findings import Code, Finding, best_location
from grammarc.grammar import Grammar
from grammarc.grammar.analysis import (
    derivability,
    direct_parts,
    distinct_parts,
    edges_to_accept,
    nullability,
    reachable_parts,
    reachable_rules,
)
from grammarc.grammar.expressions import (
    Characters,
    Expression,
    Graph,
    Repeat,
    RuleReference,
    Selection,
    Sequence,
    Text,
)
from grammarc.grammar.graphs import Vertex, cycles, spread, steps_to
from grammarc.regular.dfa import common_ranges, readable_character
from grammarc.regular.regex.classes import shorthand_ranges

EXAMPLE_RUN = 24
_FIXES = {
    "gbnf": r"bound it, as in [ \t\n]{0,20}",
    "lark": r"bound it, as in /[ \t\n]{1,20}/ for a terminal or ~0..20 in a rule",
    "llguidance": r"bound it, as in /[ \t\n]{1,20}/, or for %ignore with --max-ignored 20",
}


class _Texts:
    """What the reachable expressions of a grammar can derive.

    `blank` gives a character from a text of whitespace alone, and `letter` a text that is one letter or
    digit. Both give "" if there is no such text. For `" "? ("x" | " ")` they give " " and "x".
    """

    def __init__(self, grammar: Grammar) -> None:
        self._rules, self._parts = grammar.rules, reachable_parts(grammar)
        self.is_nullable = nullability(grammar.rules)
        self.is_blank_or_empty = derivability(grammar.rules, _is_blank_or_empty)
        self.blank = self._inherited(_blank, self.is_blank_or_empty)
        self.letter = self._inherited(_letter, self.is_nullable)

    def _inherited(
        self, of_terminal: Callable[[Expression], str], is_padding: Callable[[Expression], bool]
    ) -> Callable[[Expression], str]:
        """Each expression gets the character of any part that can stand in it with only padding around."""
        found = {id(part): of_terminal(part) for part in self._parts}
        flows = [(id(part), id(whole)) for whole in self._parts for part in self._padded(whole, is_padding)]
        spread(found, flows, max)
        return lambda expression: found[id(expression)]

    def _padded(self, whole: Expression, is_padding: Callable[[Expression], bool]) -> Iterable[Expression]:
        match whole:
            case Sequence(items):
                others = [item for item in items if not is_padding(item)]
                return () if len(others) > 1 else others or items
            case Repeat(item, minimum, maximum) if maximum == 0 or (minimum > 1 and not is_padding(item)):
                return ()
            case Selection():
                # Only objects and arrays are selections, and their members are never mere padding.
                return ()
            case Graph(edges):
                backwards = [(target, source) for source, label, target in edges if is_padding(label)]
                reached, ending = steps_to([0], backwards), edges_to_accept(whole, is_padding)
                return [label for source, label, target in edges if source in reached and target in ending]
        return direct_parts(self._rules, whole)


def _blank(terminal: Expression) -> str:
    """A class that holds other characters besides whitespace gives none."""
    match terminal:
        case Text(text) if text.isspace():
            return text[0]
        case Characters(ranges) if ranges and common_ranges(ranges, shorthand_ranges(r"\s")) == ranges:
            return readable_character(ranges)
    return ""


def _is_blank_or_empty(terminal: Expression) -> bool:
    return bool(_blank(terminal)) or (isinstance(terminal, Text) and not terminal.text)


def _letter(terminal: Expression) -> str:
    text = terminal.text if isinstance(terminal, Text) else ""
    if isinstance(terminal, Characters) and terminal.ranges:
        text = readable_character(terminal.ranges)
    return text if len(text) == 1 and text.isalnum() else ""


def endless_loops(grammar: Grammar) -> Iterator[Finding]:
    texts = _Texts(grammar)
    reached = reachable_rules(grammar)
    # Lark's %ignore has a check of its own, with a better fix.
    rules = {
        name: rule
        for name, rule in grammar.rules.items()
        if name in reached and (rule.label, grammar.syntax) != ("%ignore", "lark")
    }
    calls = {
        name: [part.rule for part in distinct_parts(rule.body) if isinstance(part, RuleReference)]
        for name, rule in rules.items()
        if _only_blanks(rule.body, texts)
    }
    recursive = _on_cycles(calls)
    reported = set()
    for name, rule in rules.items():
        loops = [(texts.blank(rule.body), rule.location)] if name in recursive else []
        for part in distinct_parts(rule.body):
            if isinstance(part, Repeat) and part.maximum is None and not texts.letter(part.item):
                loops.append((texts.blank(part.item), part.location or rule.location))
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


def _only_blanks(body: Expression, texts: _Texts) -> bool:
    if not texts.blank(body) or texts.letter(body):
        return False
    return all(
        texts.blank(part) or (texts.is_nullable(part) and not texts.letter(part))
        for part in distinct_parts(body)
    )


def _blank_cycle(graph: Graph, texts: _Texts) -> str:
    """A whitespace character on a cycle that reads whitespace alone, or ""."""
    if not any(texts.blank(label) for _, label, _ in graph.edges):
        return ""
    quiet = defaultdict(list)
    for source, label, target in graph.edges:
        if texts.is_blank_or_empty(label):
            quiet[source].append(target)
    cycle_of = _on_cycles(quiet)
    inside = [
        (a, label, b) for a, label, b in graph.edges if a in cycle_of and cycle_of[a] == cycle_of.get(b)
    ]
    empty = [(a, b) for a, label, b in inside if texts.is_nullable(label)]
    leading_to = cache(lambda state: steps_to([state], empty))
    # A cycle is free text if one letter can take it all the way round.
    free_text = {cycle_of[a] for a, label, b in inside if texts.letter(label) and b in leading_to(a)}
    return max((texts.blank(label) for a, label, _ in inside if cycle_of[a] not in free_text), default="")


def _on_cycles(successors: Mapping[Vertex, list[Vertex]]) -> dict[Vertex, int]:
    """For each vertex on a cycle, a number for its strongly connected component."""
    groups = cycles(successors, lambda vertex: successors.get(vertex, ()))
    return {vertex: number for number, group in enumerate(groups) for vertex in group}
