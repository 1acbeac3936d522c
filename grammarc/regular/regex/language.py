"""The language of a whole regex, as a `Dfa`."""

from __future__ import annotations

from grammarc.grammar.source import Source
from grammarc.regular.dfa import Dfa
from grammarc.regular.regex.machine import RegexMachine
from grammarc.regular.regex.parser import ANY, TEXT_END, TEXT_START, check_groups, parse_pattern
from grammarc.regular.regex.tree import Loop, Node, concat, in_turn, shortened
from grammarc_runtime.base.limits import Limits

_QUOTED_LENGTH = 60


def regex_dfa(pattern: str, *, flags: int = 0, search: bool = False, limits: Limits) -> Dfa:
    """The texts that `re.fullmatch` accepts, or with `search`, those in which `re.search` finds a match."""
    language = search_language if search else full_language
    return language(regex_tree(pattern, flags, limits), limits, describe_pattern(pattern))


def regex_tree(pattern: str, flags: int, limits: Limits) -> Node:
    """A GrammarError's line and column are within the pattern."""
    check_groups(pattern, flags, limits, Source(pattern).locate)
    return parse_pattern(pattern, flags)


def search_language(node: Node, limits: Limits, what: str) -> Dfa:
    node = shortened(node)
    if in_turn(node)[:1] != (TEXT_START,):
        node = concat(Loop(ANY, 0, None), shortened(node, 0))
    return _prefix_language(node, limits, what)


def full_language(node: Node, limits: Limits, what: str) -> Dfa:
    return _prefix_language(concat(node, TEXT_END), limits, what)


def describe_pattern(pattern: str) -> str:
    shown = "".join(c if c.isprintable() else repr(c)[1:-1] for c in pattern[:_QUOTED_LENGTH])
    return f"the regex /{shown}{'...' if len(pattern) > _QUOTED_LENGTH else ''}/"


def _prefix_language(node: Node, limits: Limits, what: str) -> Dfa:
    machine = RegexMachine([node], limits, what)
    return machine.language(machine.begin(node, machine.text_start), machine.text_start)
