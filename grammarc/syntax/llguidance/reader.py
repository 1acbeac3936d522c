"""Reads a grammar in llguidance's dialect: first as it is written, and then as its lexer narrows it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from grammarc.grammar import Grammar, Rule
from grammarc.grammar.analysis import distinct_parts, productivity, reachable_rules
from grammarc.grammar.embedding import Embedding
from grammarc.grammar.expressions import EMPTY, RuleReference, Selection, Token, sequence
from grammarc.grammar.graphs import components, cycles
from grammarc.grammar.source import Source
from grammarc.grammar.supplied import Parts, check_names
from grammarc.syntax.llguidance import ignored, stops
from grammarc.syntax.llguidance.definitions import Definitions, Operation, is_terminal_name
from grammarc.syntax.llguidance.directives import schema_in
from grammarc.syntax.llguidance.lexer import Lexer
from grammarc.syntax.llguidance.neighbours import Neighbours
from grammarc.syntax.llguidance.parser import parse_definitions
from grammarc.syntax.llguidance.patterns import Patterns
from grammarc.syntax.llguidance.rivals import Rivals
from grammarc.syntax.llguidance.terminals import Boundary, Kinds, Terminals
from grammarc.syntax.llguidance.unfolding import callees
from grammarc_runtime.base.arguments import whole_number
from grammarc_runtime.base.errors import ArgumentError, GrammarError, GrammarWarning, Location
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.base.suggestions import did_you_mean, nearest

_ROOT, _NOTHING_YET = "%root", "%nothing yet"


class Written(NamedTuple):
    """In `grammar`, a terminal may end anywhere, and nothing is ignored."""

    grammar: Grammar
    definitions: Definitions
    patterns: Patterns


def read(
    source: Source,
    *,
    limits: Limits,
    start: str = "start",
    max_ignored: int | None = None,
    rules: Parts | None = None,
    **for_schemas: Any,
) -> Grammar:
    if not isinstance(start, str):
        raise ArgumentError(f"start must be the name of a rule, not {start!r}")
    if max_ignored is not None:
        max_ignored = whole_number("max_ignored", max_ignored)
    parts = rules or {}
    return _narrowed(as_written(source, limits, start, parts, for_schemas), parts, max_ignored, limits)


def as_written(
    source: Source, limits: Limits, start: str, parts: Parts, for_schemas: dict[str, Any] | None
) -> Written:
    """With no options `for_schemas`, they are not read, and each stands for the empty text."""
    definitions, embedding = parse_definitions(source, limits), Embedding()
    _supply(definitions, parts, embedding, source)
    _check_names(definitions, start, source)
    stops.drop_repeated_texts(definitions, start)
    own = list(definitions.patterns)
    for name, json in definitions.schemas.items():
        schema = EMPTY if for_schemas is None else embedding.add(schema_in(json, limits, for_schemas))
        definitions.patterns[name] = Rule(schema, None, json.locate(0))
    patterns = Patterns(definitions.patterns | embedding.rules, limits)
    for use in definitions.used_in_patterns:
        if use.rule in parts and not _is_regular(patterns, use.rule):
            problem = (
                f"{use.rule} is part of a terminal, so what is supplied for it must be as plain as a regex"
            )
            raise GrammarError(
                f"{problem}, with no recursion or tokens; use it in a rule instead", use.location
            )
    patterns.carry_out([name for name in own if name not in parts], definitions.operations)
    grammar = Grammar(definitions.rules | patterns.rules, start, "llguidance", source)
    return Written(embedding.within(grammar), definitions, patterns)


def _supply(definitions: Definitions, parts: Parts, embedding: Embedding, source: Source) -> None:
    """Whatever its name, a part takes the place of a terminal, so ignored text has no place within it."""
    uses = [*definitions.used_in_rules, *definitions.used_in_patterns]
    known = {*_defined(definitions), *definitions.declared, *(use.rule for use in uses)}
    check_names(parts, known, source)
    for name, part in parts.items():
        old = definitions.rules.pop(name, None) or definitions.patterns.get(name)
        definitions.operations.pop(name, None)
        definitions.stops.pop(name, None)
        definitions.patterns[name] = Rule(
            embedding.add(part), name, old.location if old else Location(source.name)
        )


def _defined(definitions: Definitions) -> list[str]:
    return [name for name in (*definitions.rules, *definitions.patterns) if not name.startswith("%")]


def _check_names(definitions: Definitions, start: str, source: Source) -> None:
    names = dict.fromkeys(_defined(definitions))
    for use in (*definitions.used_in_rules, *definitions.used_in_patterns):
        if use.rule not in names:
            advice = did_you_mean(use.rule, names, "define it, %import it, or supply it with rules=")
            raise GrammarError(f"{use.rule} is not defined{advice}", use.location)
    for use in definitions.used_in_patterns:
        if not is_terminal_name(use.rule):
            problem = f"the rule {use.rule} cannot be part of a terminal, a lazy rule or %ignore"
            raise GrammarError(f"{problem}; name it {use.rule.upper()} to make it a terminal", use.location)
    if start not in names:
        other = nearest(start, names) or next(iter(names), None)
        advice = f", or name another with the start option (--start {other})" if other else ""
        raise source.error(f"there is no rule {start!r} to start from; define it{advice}", 0)


def _is_regular(patterns: Patterns, name: str) -> bool:
    successors = partial(callees, patterns.rules)
    bodies = (patterns.rules[each].body for group in components([name], successors) for each in group)
    parts = (part for body in bodies for part in distinct_parts(body))
    return not cycles([name], successors) and not any(isinstance(part, Token | Selection) for part in parts)


def _narrowed(written: Written, parts: Parts, max_ignored: int | None, limits: Limits) -> Grammar:
    grammar, definitions, patterns = written
    reached = reachable_rules(grammar)
    rules = {name: rule for name, rule in definitions.rules.items() if name in reached}
    place = grammar.rules[grammar.root].location
    # Ignored text comes after a terminal, so for some to come first there must be an empty one.
    patterns.rules[_NOTHING_YET] = Rule(EMPTY)
    opening = [RuleReference(_NOTHING_YET)] if definitions.options.get("allow_initial_skip") else []
    rules[_ROOT] = Rule(sequence(*opening, RuleReference(grammar.root, place)), None, place)
    kinds = Kinds(
        lazy={name for name in reached if definitions.operations.get(name) is Operation.LAZY},
        embedded={*parts, *definitions.schemas},
        ignored=ignored.add_ignored_run(definitions, patterns, max_ignored, limits)
        if definitions.ignored
        else {},
    )
    everything = rules | patterns.rules
    # llguidance takes no ignored text before JSON.
    spaced = {name for name in definitions.patterns if name not in definitions.schemas}
    run = ignored.RUN if definitions.ignored else None
    neighbours = Neighbours(everything, rules, spaced, run)
    stops.check_stops_at_end(definitions, rules, neighbours)
    nullable = {name for name, rule in patterns.rules.items() if neighbours.is_nullable(rule.body)}
    rivals = Rivals(rules, _ROOT, kinds.lazy, nullable)
    terminals = Terminals(patterns, kinds, neighbours, rivals, limits)
    lexer = Lexer(everything, rules, run, neighbours, terminals)
    copies = lexer.copies(_ROOT, Boundary((), rivals.start))
    copies[_ROOT] = replace(copies[_ROOT], label=grammar.root)
    warnings = (*grammar.warnings, *_shut_out_warnings(grammar, lexer.shut_out()))
    return replace(grammar, rules=patterns.rules | copies, root=_ROOT, warnings=warnings)


def _shut_out_warnings(written: Grammar, uses: list[RuleReference]) -> Iterator[GrammarWarning]:
    if not uses:
        return
    is_productive = productivity(written)
    for use in uses:
        if is_productive(written.rules[use.rule].body):
            yield GrammarWarning(
                "this can never match, as the terminal before it or a lazy rule beside it always takes "
                "its text; keep that text out of the other, or end a rule at it with [suffix=...] or [lazy]",
                use.location,
            )
