"""The checks that need a Lark grammar as it was written, before its lexer is compiled in."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from grammarc.checks.lint import classes, rules
from grammarc.checks.lint.derivations import shortest_texts
from grammarc.checks.lint.findings import Code, Finding
from grammarc.checks.lint.terminals import TerminalChecks
from grammarc.checks.lint.whitespace import EXAMPLE_RUN
from grammarc.grammar import Grammar, Rule
from grammarc.grammar.analysis import reachable_rules
from grammarc.grammar.expressions import NOTHING, Text
from grammarc.grammar.nesting import with_deep_stack
from grammarc.grammar.source import Source
from grammarc.syntax import ReadOptions
from grammarc.syntax.lark.basic_lexer import BasicLexer
from grammarc.syntax.lark.definitions import Definitions
from grammarc.syntax.lark.indenter import newline_of
from grammarc.syntax.lark.reader import checked_lexing, grammar_of
from grammarc_runtime.base.errors import GrammarError, LimitError
from grammarc_runtime.base.limits import Limits


def check_lark(grammar: Grammar, options: ReadOptions, limits: Limits) -> tuple[list[Finding], list[Source]]:
    """The findings, and the files that were read."""
    return with_deep_stack(partial(_check, grammar, options, limits), limits, grammar.source.name)


def _check(grammar: Grammar, options: ReadOptions, limits: Limits) -> tuple[list[Finding], list[Source]]:
    checks = _Checks(grammar, options, limits)
    return list(checks.findings()), checks.sources


class _Checks:
    def __init__(self, grammar: Grammar, options: ReadOptions, limits: Limits) -> None:
        self._grammar, self._limits = grammar, limits
        self._start = options.get("start") or "start"
        self._lexing = checked_lexing(options.get("lexer"), options.get("max_ignored"), options.get("indent"))
        supplied = dict.fromkeys(options.get("rules") or (), False)
        self._definitions = Definitions(grammar.source, limits, supplied=supplied)
        # What is supplied is no part of this text, so it only has to match something.
        for name in supplied:
            self._definitions.rules[name] = replace(self._definitions.rules[name], body=Text(""))
        self._terminals = TerminalChecks(self._definitions, self._start, limits)
        self.sources = self._definitions.files.sources

    def findings(self) -> Iterator[Finding]:
        written = self._as_written()
        yield from self._unreachable(written)
        yield from rules.unproductive(written)
        yield from self._classes()
        if self._lexing.lexer == "basic":
            newline = newline_of(self._definitions) if self._lexing.indent else None
            yield from self._terminals.outranked(
                BasicLexer(self._definitions, self._start, self._limits, newline)
            )
        else:
            yield from self._terminals.overlapping()
        if self._lexing.lexer != "dynamic_complete":
            yield from self._terminals.swallowing(may_change_lexer=self._lexing.lexer == "dynamic")
        if self._lexing.max_ignored is None:
            yield from self._ignored_whitespace()

    def _as_written(self) -> Grammar:
        """The author's rules, with one text standing for each terminal."""
        terminals = {}
        for name, terminal in self._definitions.terminals.items():
            texts = self._terminals.texts(name)
            example = "" if texts is None else texts.shortest()
            body = NOTHING if example is None else Text(example)
            terminals[name] = Rule(body, terminal.label, terminal.location)
        return replace(self._grammar, rules={**self._definitions.rules, **terminals}, root=self._start)

    def _unreachable(self, written: Grammar) -> Iterator[Finding]:
        definitions = self._definitions
        # An instance of a template is named by the template, and then its arguments in braces.
        reached = {name.partition("{")[0] for name in reachable_rules(written)}
        for name in (*definitions.rules, *definitions.templates):
            place = definitions.files.definition(name)
            if name not in reached and "{" not in name and place.path == written.source.name:
                yield rules.never_used(name, self._start, place, self._sentence_of(name))

    def _sentence_of(self, rule: str) -> str | None:
        with suppress(GrammarError, LimitError):
            grammar = grammar_of(self._definitions, self._limits, rule, self._lexing)
            return shortest_texts(grammar)(grammar.rules[grammar.root].body)
        return None

    def _classes(self) -> Iterator[Finding]:
        for terminal in self._definitions.terminals.values():
            with suppress(GrammarError):  # Only a terminal that is never used can still be faulty.
                for literal in terminal.regex_literals():
                    yield from classes.in_pattern(str(literal.token), literal.locate_written)

    def _ignored_whitespace(self) -> Iterator[Finding]:
        for name, place in zip(self._definitions.ignored, self._definitions.files.ignores, strict=True):
            if blank := self._terminals.blank_text(name):
                yield Finding(
                    Code.UNBOUNDED_WHITESPACE,
                    place,
                    f"%ignore {self._definitions.terminals[name].label} is unbounded: it allows whitespace "
                    "without end around every terminal, so a model may never get past it",
                    blank * EXAMPLE_RUN,
                    "bound each run with --max-ignored 20 (max_ignored=20 in Python)",
                )
