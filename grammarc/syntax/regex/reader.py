"""Reads a regex as a grammar of the texts that `re.fullmatch` accepts."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from grammarc.grammar import Grammar, Rule
from grammarc.grammar.expressions import Expression, RuleReference
from grammarc.grammar.source import Source
from grammarc.regular.guards.lexemes import Lexeme
from grammarc.regular.guards.product import compile_guards
from grammarc.regular.regex.language import describe_pattern, full_language
from grammarc.regular.regex.lengths import length_apart
from grammarc.regular.regex.parser import (
    TEXT_END,
    VERBOSE_FLAG,
    PatternError,
    check_groups,
    parse_pattern,
    without_idle_anchors,
)
from grammarc.regular.regex.tree import (
    Node,
    concat,
    is_plain,
    most_copies,
)
from grammarc.syntax.regex import structure
from grammarc_runtime.base.errors import GrammarWarning, LimitError
from grammarc_runtime.base.limits import Limits

_ROOT = "regex"
# A DFA for a regex with assertions is given up at this size, as guards then do the job for less.
_MAX_DFA_STATES = 5_000


def read(source: Source, *, limits: Limits) -> Grammar:
    pattern = _pattern_of(source)
    check_groups(pattern, 0, limits, source.locate)
    try:
        node = without_idle_anchors(parse_pattern(pattern))
    except PatternError as error:
        raise source.error(error.message, error.offset) from None
    rules = _rules(node, limits, describe_pattern(pattern))
    rules[_ROOT] = Rule(rules[_ROOT].body, _ROOT, source.locate(0))
    return Grammar(rules, _ROOT, "regex", source, _opening_blank(source))


def _opening_blank(source: Source) -> tuple[GrammarWarning, ...]:
    if source.path is None or not source.text.startswith((" ", "\t", "\n")):
        return ()
    problem = "the pattern begins with a blank or a line break, which it will match"
    return (GrammarWarning(f"{problem}; remove it, or write [ ], \\t or \\n", source.locate(0)),)


def _pattern_of(source: Source) -> str:
    """Line breaks that end a file are no part of the pattern. Blanks there could be, so they are refused."""
    if source.path is None:
        return source.text
    pattern = source.text.rstrip("\n")
    if not pattern:
        raise source.error("the file is empty; write (?:) for a pattern that matches only the empty text", 0)
    visible = pattern.rstrip(" \t\n")
    escaped = (len(visible) - len(visible.rstrip("\\"))) % 2
    if len(visible) + escaped < len(pattern) and not VERBOSE_FLAG.match(pattern):
        problem = (
            "the pattern ends in a blank that is easy to miss; remove it, or write [ ] or \\t to match it"
        )
        raise source.error(problem, len(visible) + escaped)
    return pattern


def _rules(node: Node, limits: Limits, what: str) -> dict[str, Rule]:
    rules: dict[str, Rule] = {}
    if is_plain(node):
        rules[_ROOT] = Rule(structure.as_plain_expression(node, rules))
        return rules
    modest = replace(limits, max_regex_states=min(limits.max_regex_states, _MAX_DFA_STATES))
    is_short = most_copies(node) <= structure.MAX_UNROLLED_COPIES
    # Guards keep a long loop as a count already, but not a count in a lookahead.
    whole = concat(node, TEXT_END)
    if (is_short or length_apart(whole, in_loop=False)) and (bounded := length_apart(whole)):
        with suppress(LimitError):
            language = full_language(bounded.node, modest, what)
            if not is_short or bounded.is_worth_counting(language):
                return {_ROOT: Rule(language.at_least(bounded.least, what).to_expression(most=bounded.most))}
    if is_short:
        with suppress(LimitError):
            return {_ROOT: Rule(full_language(node, modest, what).to_expression())}
    lexemes: dict[str, Lexeme] = {}

    def lexeme(leaf: Node) -> Expression:
        name = f"%part{len(lexemes)}"
        lexemes[name] = Lexeme(leaf, what)
        return RuleReference(name)

    rules[_ROOT] = Rule(structure.as_expression(node, lexeme, rules))
    return compile_guards(rules, _ROOT, lexemes, limits)
