"""Rules that are never used, and rules that match no text."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile

from grammarc.checks.lint.derivations import LONGEST_EXAMPLE, shortest_texts
from grammarc.checks.lint.findings import Code, Finding, best_location
from grammarc.grammar import Grammar
from grammarc.grammar.analysis import productivity, reachable_rules
from grammarc.grammar.expressions import Expression, RuleReference, Sequence, children
from grammarc_runtime.base.errors import Location

# In the other syntaxes the rules are the reader's own, and `false` is a fine schema for a part.
_SYNTAXES_WITH_RULES = ("gbnf", "lark", "llguidance")


def unreachable(grammar: Grammar) -> Iterator[Finding]:
    if grammar.syntax not in _SYNTAXES_WITH_RULES:
        return
    reached = reachable_rules(grammar)
    shortest = shortest_texts(grammar)
    if grammar.root == "root" and "start" in grammar.rules and "start" not in reached:
        start = grammar.rules["start"]
        yield Finding(
            Code.UNUSED_START,
            best_location(grammar, start.location),
            "GBNF begins at root, which never reaches start, so start constrains nothing",
            shortest(start.body),
            "write root ::= start, or begin there with --start start",
        )
        reached |= reachable_rules(replace(grammar, root="start"))
    for name, rule in grammar.rules.items():
        if rule.label and name not in reached:
            yield never_used(
                rule.label, grammar.root, best_location(grammar, rule.location), shortest(rule.body)
            )


def never_used(label: str, root: str, location: Location, example: str | None) -> Finding:
    message = f"the rule {label} is never reached from {root}, so it adds nothing to the language"
    return Finding(Code.UNREACHABLE_RULE, location, message, example, "use it in another rule, or remove it")


def unproductive(grammar: Grammar) -> Iterator[Finding]:
    """The rules at fault, and not all those that fail because they use one."""
    is_productive = productivity(grammar)
    suspects = grammar.rules if grammar.syntax in _SYNTAXES_WITH_RULES else [grammar.root]
    barren = [name for name in suspects if not is_productive(grammar.rules[name].body)]
    shortest = shortest_texts(grammar) if barren else None
    explained: set[str] = set()
    for first in barren:
        assert shortest is not None
        # Each rule on the trail, with the text that leads from its start to the next one.
        trail: dict[str, str] = {}
        name: str | None = first
        while name is not None and name not in explained:
            explained.add(name)
            trail[name], name = _first_obstacle(grammar.rules[name].body, is_productive, shortest)
        if name is None or name in trail:
            yield _blame(grammar, trail, name)


def _first_obstacle(
    part: Expression,
    is_productive: Callable[[Expression], bool],
    shortest: Callable[[Expression], str | None],
) -> tuple[str, str | None]:
    """The text before the first part that matches nothing, and that part's name if it is a rule."""
    before = ""
    while not isinstance(part, RuleReference):
        if isinstance(part, Sequence):
            before += "".join(shortest(item) or "" for item in takewhile(is_productive, part.items))
        barren = next((child for child in children(part) if not is_productive(child)), None)
        if barren is None:
            return before, None
        part = barren
    return before, part.rule


def _blame(grammar: Grammar, trail: dict[str, str], recurring: str | None) -> Finding:
    names = list(trail)
    suspects = names[names.index(recurring) :] + names if recurring else names[::-1]
    rule = next(
        (grammar.rules[name] for name in suspects if grammar.rules[name].label), grammar.rules[names[0]]
    )
    subject = f"the rule {rule.label}" if grammar.syntax in _SYNTAXES_WITH_RULES else "this grammar"
    if recurring:
        message = f"{subject} can never end, as every way through it recurses"
        example = "".join(trail[name] for name in names[names.index(recurring) :]) * 3
        fix = "add an alternative that does not recurse"
    else:
        message = f"{subject} matches no text, as it needs a part that nothing can match"
        example, fix = trail[names[-1]], "look for an empty character class, or conditions that contradict"
    location = best_location(grammar, rule.location)
    return Finding(Code.UNPRODUCTIVE_RULE, location, message, example[:LONGEST_EXAMPLE], fix)
