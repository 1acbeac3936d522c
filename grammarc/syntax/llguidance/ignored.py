"""A run of ignored text, as one rule over terminals."""

from __future__ import annotations

from collections.abc import Iterator

from grammarc.grammar import Rule
from grammarc.grammar.expressions import (
    EMPTY,
    Expression,
    Ranges,
    Repeat,
    RuleReference,
    choice,
    optional,
    sequence,
)
from grammarc.regular.dfa import Dfa
from grammarc.regular.guards.boundaries import blank_texts
from grammarc.regular.regex.classes import shorthand_ranges
from grammarc.syntax.llguidance.definitions import Definitions
from grammarc.syntax.llguidance.patterns import Patterns
from grammarc_runtime.base.limits import Limits

RUN = "%ignore"
_SPACING, _OTHER = "%ignored spacing", "%ignored text"


def add_ignored_run(
    definitions: Definitions, patterns: Patterns, max_ignored: int | None, limits: Limits
) -> dict[str, Dfa | None]:
    """Add the rule RUN to the patterns. Its terminals are returned, each with the texts that it is held to.

    With `max_ignored`, what can match whitespace alone is spacing, and a whole run of that is one terminal.
    """
    place = patterns.rules[definitions.ignored[0]].location
    once = definitions.options.get("ignore_once", False)
    spacing, others = list[Expression](), list[Expression]()
    for name in definitions.ignored:
        is_spacing = max_ignored is not None and not blank_texts(patterns.texts(name)).is_empty
        (spacing if is_spacing else others).append(RuleReference(name))
    patterns.rules[_SPACING] = Rule(Repeat(choice(*spacing), 1, 1 if once else None), RUN, place)
    patterns.rules[_OTHER] = Rule(choice(*others), RUN, place)
    spaces = optional(RuleReference(_SPACING)) if spacing else EMPTY
    other = RuleReference(_OTHER)
    run = choice(spaces, other) if once else sequence(spaces, Repeat(sequence(other, spaces), 0, None))
    patterns.rules[RUN] = Rule(run if others else spaces, RUN, place)
    return {_SPACING: None if max_ignored is None else _short_runs(max_ignored, limits), _OTHER: None}


def _short_runs(longest: int, limits: Limits) -> Dfa:
    """The texts with at most so many whitespace characters in a row."""

    def successors(run: int) -> Iterator[tuple[Ranges, int]]:
        yield shorthand_ranges(r"\S"), 0
        if run < longest:
            yield shorthand_ranges(r"\s"), run + 1

    return Dfa.build(
        0, successors, lambda _: True, limits=limits, what=f"%ignore with max_ignored = {longest:,}"
    )
