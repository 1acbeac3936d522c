"""The option `rules`: grammars that take the place of a grammar's own rules, or of ones that it lacks."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

from grammarc.grammar import Grammar, Rule
from grammarc.grammar.composition import checked_part, sequence
from grammarc.grammar.embedding import Embedding
from grammarc.grammar.expressions import Text, choice
from grammarc.grammar.source import Source
from grammarc_runtime.base.errors import ArgumentError, GrammarError, GrammarWarning, Location
from grammarc_runtime.base.suggestions import did_you_mean

Parts: TypeAlias = Mapping[str, Grammar]
"""What is supplied, by the name of the rule or terminal."""

# No syntax lets an author begin a name with this.
PREFIX = "%supplied"
_MOST_LISTED = 12


def checked_parts(rules: object) -> Parts:
    if not isinstance(rules, Mapping):
        example = 'rules={"name": grammarc.one_of("a", "b")}'
        raise ArgumentError(f"rules must be a dict, as in {example}, not {type(rules).__name__}")
    parts = {}
    for name, given in rules.items():
        if not isinstance(name, str):
            raise ArgumentError(f"each key of rules must be the name of a rule or terminal, not {name!r:.60}")
        is_file = isinstance(given, os.PathLike)
        part = _choices_in(Path(given)) if is_file else checked_part(given, f"rules[{name!r}]")
        parts[str.__str__(name)] = sequence(part) if isinstance(part, str) else part
    return parts


def check_names(names: Iterable[str], known: Collection[str], source: Source) -> None:
    """`known` has all that the grammar defines or uses."""
    for name in names:
        if name not in known:
            others = sorted(known)
            listed = ", ".join(others[:_MOST_LISTED]) + ", ..." * (len(others) > _MOST_LISTED)
            advice = did_you_mean(name, others, listed and f"it has {listed}")
            problem = f"rules supplies {name}, which the grammar neither defines nor uses"
            raise GrammarError(f"{problem}{advice}", Location(source.name))


def supply(rules: dict[str, Rule], used: set[str], parts: Parts, source: Source) -> Embedding:
    """Make the rules of those names refer to the parts, which the grammar must then be put `within`."""
    embedding = Embedding(PREFIX)
    if parts:
        check_names(parts, used.union(name for name, rule in rules.items() if rule.label), source)
    for name, part in parts.items():
        location = rules[name].location if name in rules else Location(source.name)
        rules[name] = Rule(embedding.add(part), name, location)
    return embedding


def _choices_in(path: Path) -> Grammar:
    """Any one line of a file, but for the blank ones. The file counts as an import, so builds watch it."""
    source = Source.read(path)
    lines = [
        (line, Location(source.name, number, 1, line))
        for number, line in enumerate(source.text.split("\n"), 1)
        if line.strip()
    ]
    if not lines:
        raise GrammarError(
            "this file of choices is empty; write one choice on each line", Location(str(path))
        )
    problem = "this line ends in whitespace, which is a part of the choice; remove it unless that is meant"
    warnings = [GrammarWarning(problem, place) for line, place in lines if line[-1].isspace()]
    body = choice(*(Text(line, location=place) for line, place in lines))
    return Grammar({"choices": Rule(body)}, "choices", "choices", source, tuple(warnings[:1]), (path,))
