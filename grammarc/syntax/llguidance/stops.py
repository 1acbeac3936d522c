"""The uses of `stop=` that need no backtracking.

llguidance reads a rule up to its stop text, and then takes that text back. Where the same text comes next in
the grammar, nothing has changed: the two together are a lazy terminal. An empty stop text is the end token,
which is taken back if anything comes after the rule.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from grammarc.grammar import Rule
from grammarc.grammar.embedding import with_children
from grammarc.grammar.expressions import Expression, RuleReference, Sequence, Text, children, sequence, walk
from grammarc.syntax.llguidance.definitions import Definitions, Stop
from grammarc.syntax.llguidance.neighbours import Neighbours, Upcoming
from grammarc_runtime.base.errors import GrammarError


def drop_repeated_texts(definitions: Definitions, start: str) -> None:
    """The pattern of such a rule has its stop text already, so the text after each use goes."""
    stops = {name: stop for name, stop in definitions.stops.items() if stop.text}
    if not stops:
        return

    def repeats(rule: str, following: Expression | None) -> bool:
        """Whether it is the rule's stop text, or the name of a terminal that is."""
        for _ in ("name", "literal"):
            if isinstance(following, RuleReference) and following.rule in definitions.patterns:
                following = definitions.patterns[following.rule].body
        return following == Text(stops[rule].text)

    def without(expression: Expression) -> Expression:
        if isinstance(expression, RuleReference) and expression.rule in stops:
            raise _needs_backtracking(expression.rule, stops[expression.rule])
        if not isinstance(expression, Sequence):
            return with_children(expression, [without(child) for child in children(expression)])
        kept, items = [], iter(expression.items)
        for item in items:
            is_whole = (
                isinstance(item, RuleReference)
                and item.rule in stops
                and repeats(item.rule, next(items, None))
            )
            kept.append(item if is_whole else without(item))
        return sequence(*kept)

    without(RuleReference(start))
    for name, rule in definitions.rules.items():
        definitions.rules[name] = replace(rule, body=without(rule.body))


def check_stops_at_end(definitions: Definitions, rules: Mapping[str, Rule], neighbours: Neighbours) -> None:
    """Nothing may come after a rule whose stop text is empty."""
    stops = {name: stop for name, stop in definitions.stops.items() if not stop.text}
    for use in (part for rule in rules.values() for part in walk(rule.body)) if stops else ():
        if isinstance(use, RuleReference) and use.rule in stops and neighbours.after(use) != Upcoming():
            raise _needs_backtracking(use.rule, stops[use.rule])


def _needs_backtracking(rule: str, stop: Stop) -> GrammarError:
    cure = f"write its text straight after each use of {rule}" if stop.text else f"let nothing follow {rule}"
    problem = "this stop= needs backtracking, which is not supported"
    return GrammarError(f"{problem}; use suffix=, which keeps the text, or {cure}", stop.location)
