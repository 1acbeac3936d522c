"""Finds the likely mistakes in a grammar of any syntax. Each module holds one family of checks."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Unpack

from grammarc.checks.lint import classes, rules, spelling, whitespace
from grammarc.checks.lint.findings import Code, Finding, is_silenced
from grammarc.grammar import Grammar
from grammarc.syntax import GrammarInput, ReadOptions, read_quietly
from grammarc_runtime.base.errors import Location
from grammarc_runtime.base.limits import Limits, checked_limits
from grammarc_runtime.tokens.vocabulary import Vocabulary

__all__ = ["Code", "Finding", "find_mistakes"]


def find_mistakes(
    source: GrammarInput,
    *,
    syntax: str | None = None,
    limits: Limits | None = None,
    vocabulary: Vocabulary | None = None,
    ignore: Collection[str] = (),
    **options: Unpack[ReadOptions],
) -> list[Finding]:
    """The findings in source order, but for the codes in `ignore` and those that a comment silences."""
    grammar = read_quietly(source, syntax=syntax, limits=limits, **options)
    sources = [grammar.source]
    found = [*_reader_warnings(grammar), *whitespace.endless_loops(grammar)]
    if grammar.syntax == "lark":
        from grammarc.checks.lint.lark_grammar import check_lark

        findings, sources = check_lark(grammar, options, checked_limits(limits))
        found += findings
    elif grammar.syntax == "llguidance":
        from grammarc.checks.lint.llguidance_grammar import check_llguidance

        found += check_llguidance(grammar, options, checked_limits(limits))
    else:
        found += [*rules.unreachable(grammar), *rules.unproductive(grammar), *classes.in_grammar(grammar)]
    if vocabulary is not None:
        found += spelling.unspellable(grammar, vocabulary)
    kept = (f for f in dict.fromkeys(found) if f.code not in ignore and not is_silenced(f, sources))
    return sorted(kept, key=lambda f: (f.location.path, f.location.line or 0, f.location.column or 0))


def _reader_warnings(grammar: Grammar) -> Iterator[Finding]:
    for warning in grammar.warnings:
        problem, separator, advice = warning.message.rpartition("; ")
        location = warning.location or Location(grammar.source.name)
        yield Finding(Code.READER_WARNING, location, problem or advice, None, advice if separator else None)
