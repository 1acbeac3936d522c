"""Reads a Lark grammar. As in Lark's dynamic lexers, ignored text may stand before and after any terminal."""

from __future__ import annotations

from dataclasses import replace

from grammarc.grammar import Grammar, Rule
from grammarc.grammar.expressions import (
    NOTHING,
    Choice,
    Expression,
    Repeat,
    RuleReference,
    Sequence,
    sequence,
)
from grammarc.grammar.nesting import deeply_recursive
from grammarc.grammar.source import Source
from grammarc.grammar.supplied import Parts
from grammarc.regular.guards.lexemes import Ignored, Lexeme, Symbol, WordList
from grammarc.regular.guards.product import compile_guards
from grammarc.syntax.lark.definitions import Definitions
from grammarc.syntax.lark.long_terminals import take_apart
from grammarc.syntax.lark.supplying import read_with_parts
from grammarc.syntax.lark.terminals import Terminal
from grammarc_runtime.base.arguments import whole_number
from grammarc_runtime.base.errors import ArgumentError, GrammarWarning
from grammarc_runtime.base.limits import Limits

LEXERS = ("dynamic", "dynamic_complete")
_ROOT, _IGNORED = "%root", "%ignore"


def read(
    source: Source,
    *,
    limits: Limits,
    start: str = "start",
    lexer: str = "dynamic",
    max_ignored: int | None = None,
    rules: Parts | None = None,
) -> Grammar:
    if not isinstance(start, str):
        raise ArgumentError(f"start must be the name of a rule, not {start!r}")
    if lexer not in LEXERS:
        raise ArgumentError(f"unknown lexer {lexer!r}; use {' or '.join(LEXERS)}")
    if max_ignored is not None:
        max_ignored = whole_number("max_ignored", max_ignored)
    if rules:
        return read_with_parts(source, rules, limits, _grammar_with_holes, start, lexer, max_ignored)
    definitions = Definitions(source, limits, with_lists=True)
    return grammar_of(definitions, start, limits, lexer == "dynamic_complete", max_ignored)


def _grammar_with_holes(
    definitions: Definitions, limits: Limits, start: str, lexer: str, max_ignored: int | None
) -> Grammar:
    if lexer not in ("dynamic", "dynamic_complete"):
        raise ArgumentError(
            f"rules cannot be used with lexer={lexer!r} or with indent, as that lexer must know every "
            "terminal's pattern to tell them apart; write them into the grammar's text with %override"
        )
    return grammar_of(definitions, start, limits, lexer == "dynamic_complete", max_ignored)


def grammar_of(
    definitions: Definitions,
    start: str,
    limits: Limits,
    ends_early: bool = False,
    max_ignored: int | None = None,
) -> Grammar:
    definitions.check_start(start)
    reachable = _LexemeRules(definitions, start, ends_early, max_ignored, limits)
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


def lexeme_of(terminal: Terminal, *, ends_early: bool = False) -> Lexeme:
    node = terminal.node
    # A bare string says all there is to say about itself in a message, so it needs no rule to name it.
    label = None if terminal.anonymous and terminal.spellings else terminal.label
    return Lexeme(node, terminal.what, label, terminal.location, terminal.spellings, ends_early)


class _LexemeRules:
    """The reachable rules over *lexemes*: terminals that match as `re` would, given the text around them.

    Ignored text is put after each terminal, not before: a parser in it is then in one place, not in front
    of every terminal that may come next.
    """

    def __init__(
        self, definitions: Definitions, start: str, ends_early: bool, max_ignored: int | None, limits: Limits
    ) -> None:
        self._definitions, self._ends_early, self._limits = definitions, ends_early, limits
        self.symbols: dict[str, Symbol] = {}
        self.rules: dict[str, Rule] = {}
        self._terminals: dict[str, Expression] = {}
        self._pending: list[str] = []
        self._ignored_text = sequence()
        if definitions.ignored:
            lexemes = tuple(lexeme_of(definitions.terminals[n]) for n in dict.fromkeys(definitions.ignored))
            self.symbols[_IGNORED] = Ignored(lexemes, max_ignored, definitions.files.ignores[0])
            self._ignored_text = RuleReference(_IGNORED)
        body = sequence(self._ignored_text, self._lower(RuleReference(start)))
        self.rules[_ROOT] = Rule(body, None, definitions.rules[start].location)
        for name in self._pending:
            if name not in self.rules:
                self.rules[name] = replace(
                    definitions.rules[name], body=self._lower(definitions.rules[name].body)
                )

    @deeply_recursive
    def _lower(self, expression: Expression) -> Expression:
        match expression:
            case RuleReference(name) if name in self._definitions.holes:
                return sequence(self._refer(self._definitions.holes[name]), self._ignored_text)
            case RuleReference(name) if name in self._definitions.terminals:
                if name not in self._terminals:
                    self._terminals[name] = sequence(self._terminal(name), self._ignored_text)
                return self._terminals[name]
            case RuleReference(name):
                self._pending.append(name)
            case Sequence(items):
                return Sequence(tuple(map(self._lower, items)))
            case Choice(options):
                return Choice(tuple(map(self._lower, options)))
            case Repeat(item):
                return replace(expression, item=self._lower(item))
        return expression

    def _terminal(self, name: str) -> Expression:
        terminal = self._definitions.terminals[name]
        if terminal.words:
            # Lark tries the longer strings of one terminal first. Those in a rule are each a terminal.
            label = None if terminal.anonymous else terminal.label
            takes_longest = not (terminal.anonymous or self._ends_early)
            return self._refer(WordList(terminal.words, label, terminal.location, takes_longest))
        whole = lexeme_of(terminal, ends_early=self._ends_early)
        parts = take_apart(whole, self._refer, self.rules, self._limits)
        if parts is None:
            return self._refer(whole)
        self.rules[name] = Rule(parts, whole.label, whole.location)
        return RuleReference(name)

    def _refer(self, lexeme: Lexeme | WordList) -> Expression:
        name = f"%lexeme{len(self.symbols)}"
        self.symbols[name] = lexeme
        return RuleReference(name)
