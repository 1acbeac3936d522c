"""Reads a Lark grammar. As in Lark, ignored text may stand before and after any terminal."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from grammarc.grammar import Grammar, Rule
from grammarc.grammar.expressions import (
    EMPTY,
    NOTHING,
    Choice,
    Expression,
    Repeat,
    RuleReference,
    Sequence,
    choice,
    sequence,
)
from grammarc.grammar.nesting import deeply_recursive
from grammarc.grammar.source import Source
from grammarc.grammar.supplied import Parts
from grammarc.regular.guards.lexemes import Ignored, Lexeme, Symbol, WordList
from grammarc.regular.guards.product import compile_guards
from grammarc.syntax.lark.basic_lexer import BasicLexer
from grammarc.syntax.lark.definitions import Definitions
from grammarc.syntax.lark.indenter import Indenter, newline_of
from grammarc.syntax.lark.long_terminals import take_apart
from grammarc.syntax.lark.supplying import read_with_parts
from grammarc.syntax.lark.terminals import lexeme_of
from grammarc_runtime.base.arguments import whole_number
from grammarc_runtime.base.errors import ArgumentError, GrammarWarning
from grammarc_runtime.base.limits import Limits

LEXERS = ("dynamic", "dynamic_complete", "basic")
_ROOT = "%root"


class Lexing(NamedTuple):
    """The options that say how a text is split into terminals."""

    lexer: str
    max_ignored: int | None
    indent: int | None


def checked_lexing(lexer: str | None, max_ignored: int | None, indent: int | None) -> Lexing:
    if lexer is None:
        lexer = "dynamic" if indent is None else "basic"
    if lexer not in LEXERS:
        advice = f"use one of {', '.join(LEXERS)}"
        if lexer in ("contextual", "standard"):
            advice += "; basic is the nearest"
        raise ArgumentError(f"unknown lexer {lexer!r}; {advice}")
    if indent is not None:
        indent = whole_number("indent", indent, minimum=1)
        if lexer != "basic":
            raise ArgumentError(
                f"indent needs the basic lexer, as it does in Lark; leave out lexer={lexer!r}"
            )
    if max_ignored is not None:
        max_ignored = whole_number("max_ignored", max_ignored)
    return Lexing(lexer, max_ignored, indent)


def read(
    source: Source,
    *,
    limits: Limits,
    start: str = "start",
    lexer: str | None = None,
    max_ignored: int | None = None,
    indent: int | None = None,
    rules: Parts | None = None,
) -> Grammar:
    if not isinstance(start, str):
        raise ArgumentError(f"start must be the name of a rule, not {start!r}")
    lexing = checked_lexing(lexer, max_ignored, indent)
    if rules and lexing.lexer == "basic":
        raise ArgumentError(
            "rules cannot be used with lexer='basic' or with indent, as that lexer must know every "
            "terminal's pattern to tell them apart; write them into the grammar's text with %override"
        )
    if rules:
        return read_with_parts(source, rules, limits, grammar_of, start, lexing)
    # To the basic lexer, each string of a list is a terminal that competes with all the others.
    return grammar_of(Definitions(source, limits, with_lists=lexing.lexer != "basic"), limits, start, lexing)


def grammar_of(definitions: Definitions, limits: Limits, start: str, lexing: Lexing) -> Grammar:
    definitions.check_start(start)
    reachable = _LexemeRules(definitions, start, limits, lexing)
    rules = compile_guards(reachable.rules, _ROOT, reachable.symbols, limits)
    warnings = []
    if rules[_ROOT].body is NOTHING:
        causes = "a rule never ends, or a terminal always takes in the text that should follow it"
        problem = f"no text matches {start}: {causes}; grammarc lint says which"
        warnings.append(GrammarWarning(problem, definitions.rules[start].location))
    rules[_ROOT] = replace(rules[_ROOT], label=start)
    return Grammar(
        rules, _ROOT, "lark", definitions.files.sources[0], tuple(warnings), tuple(definitions.files.imports)
    )


class _LexemeRules:
    """The reachable rules over *lexemes*: terminals that match as `re` would, given the text around them.

    Ignored text is put after each terminal, not before: a parser in it is then in one place, not in front
    of every terminal that may come next.
    """

    def __init__(self, definitions: Definitions, start: str, limits: Limits, lexing: Lexing) -> None:
        self._definitions, self._limits = definitions, limits
        self._ends_early = lexing.lexer == "dynamic_complete"
        self.symbols: dict[str, Symbol] = {}
        self.rules: dict[str, Rule] = {}
        self._names: dict[Symbol, str] = {}
        self._terminals: dict[str, Expression] = {}
        self._pending: list[str] = []
        newline = None if lexing.indent is None else newline_of(definitions)
        self._basic = BasicLexer(definitions, start, limits, newline) if lexing.lexer == "basic" else None
        self._ignored_text = self._ignored(lexing.max_ignored, newline)
        self._indenter = None
        if self._basic and newline and lexing.indent:
            self._indenter = Indenter(
                definitions, self._basic, newline, lexing.indent, self._refer, self._ignored_text
            )
        last_margin = self._indenter.margin if self._indenter else EMPTY
        body = sequence(self._ignored_text, self._lower(RuleReference(start), _ROOT), last_margin)
        self.rules[_ROOT] = Rule(body, None, definitions.rules[start].location)
        for name in self._pending:
            if name not in self.rules:
                rule = definitions.rules[name]
                self.rules[name] = replace(rule, body=self._lower(rule.body, name))

    def _ignored(self, max_ignored: int | None, newline: str | None) -> Expression:
        definitions = self._definitions
        if self._basic:
            lexemes = self._basic.ignored
        else:
            lexemes = tuple(lexeme_of(definitions.terminals[n]) for n in dict.fromkeys(definitions.ignored))
        in_brackets = self._basic.lexemes(newline) if self._basic and newline else ()
        if not (lexemes or in_brackets):
            return EMPTY
        place = definitions.files.ignores[0] if lexemes else in_brackets[0].location
        return self._refer(Ignored(lexemes, max_ignored, place, in_brackets))

    @deeply_recursive
    def _lower(self, expression: Expression, rule: str) -> Expression:
        match expression:
            case RuleReference(name) if name in self._definitions.holes:
                return sequence(self._refer(self._definitions.holes[name]), self._ignored_text)
            case RuleReference(name):
                if name in self._definitions.terminals:
                    expression = self._terminal_and_ignored(name)
                else:
                    self._pending.append(name)
                if self._indenter and self._indenter.needs_margin(rule, name):
                    return sequence(self._indenter.margin, expression)
            case Sequence(items):
                return Sequence(tuple([self._lower(item, rule) for item in items]))
            case Choice(options):
                return Choice(tuple([self._lower(option, rule) for option in options]))
            case Repeat(item):
                return replace(expression, item=self._lower(item, rule))
        return expression

    def _terminal_and_ignored(self, name: str) -> Expression:
        if name not in self._terminals:
            if self._indenter:
                self._terminals[name] = self._indenter.tokens(name, self._terminal)
            else:
                self._terminals[name] = sequence(self._terminal(name), self._ignored_text)
        return self._terminals[name]

    def _terminal(self, name: str) -> Expression:
        terminal = self._definitions.terminals[name]
        if terminal.words:
            # Lark tries the longer strings of one terminal first. Those in a rule are each a terminal.
            label = None if terminal.anonymous else terminal.label
            takes_longest = not (terminal.anonymous or self._ends_early)
            return self._refer(WordList(terminal.words, label, terminal.location, takes_longest))
        whole = lexeme_of(terminal, ends_early=self._ends_early)
        if self._basic is None:
            return self._taken_apart(name, whole) or self._refer(whole)
        if self._basic.is_only_itself(name) and (parts := self._taken_apart(name, whole)):
            unrivalled = self._basic.unrivalled(name)
            return sequence(self._refer(unrivalled), parts) if unrivalled else parts
        return choice(*map(self._refer, self._basic.lexemes(name)))

    def _taken_apart(self, name: str, whole: Lexeme) -> Expression | None:
        parts = take_apart(whole, self._refer, self.rules, self._limits)
        if parts is None:
            return None
        self.rules[name] = Rule(parts, whole.label, whole.location)
        return RuleReference(name)

    def _refer(self, symbol: Symbol) -> Expression:
        name = self._names.setdefault(symbol, f"%symbol{len(self.symbols)}")
        self.symbols[name] = symbol
        return RuleReference(name)
