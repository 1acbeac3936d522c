"""Which terminals Lark's basic lexer is given, and under which names.

Both decide how a text is split: a terminal takes its text wherever it matches, even where no rule can use it,
and names break the ties between terminals.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import lark
from lark import load_grammar as loader

from grammarc.grammar.expressions import Expression, Repeat, RuleReference, children
from grammarc.grammar.graphs import components, cycles
from grammarc.syntax.lark.definitions import Definitions
from grammarc.syntax.lark.files import using_lark_internals
from grammarc.syntax.lark.terminals import Terminal
from grammarc_runtime.base.errors import GrammarError


class TokenTypes:
    """`terminals` has those of the lexer, by Lark's names. `name_of` gives that name for one of our own.

    A literal in a rule is the named terminal with the same pattern, if there is one. If not, Lark makes up
    a name, such as `IF` for "if" and `LPAR` for "(".
    """

    def __init__(self, definitions: Definitions, start: str, also_kept: Collection[str]) -> None:
        used = {*_used_terminals(definitions, start), *definitions.ignored, *also_kept}
        with_patterns = {
            name: terminal
            for name, terminal in definitions.terminals.items()
            if name in used and terminal.tree is not None
        }
        by_pattern = _names_by_pattern(definitions)
        self.name_of: dict[str, str] = {}
        self.terminals: dict[str, Terminal] = {}
        for own, terminal in with_patterns.items():
            pattern, is_literal = terminal.pattern, terminal.anonymous and own not in definitions.ignored
            name = self.name_of[own] = by_pattern[pattern] if is_literal else own
            named = definitions.terminals.get(name)
            self.terminals.setdefault(name, terminal if named is None or named.tree is None else named)


def _used_terminals(definitions: Definitions, start: str) -> set[str]:
    """Lark drops the rules that no other rule uses, until there are none. So it keeps unreachable cycles."""
    uses: dict[str, list[str]] = {name: [] for name in definitions.terminals}
    for name, rule in definitions.rules.items():
        uses[name] = [used for used, in_loop in _references(rule.body, False) if in_loop or used != name]
    roots = [start, *(cycle[0] for cycle in cycles(definitions.rules, uses.__getitem__))]
    reached = {name for group in components(roots, uses.__getitem__) for name in group}
    return reached.intersection(definitions.terminals)


def _references(body: Expression, in_loop: bool) -> Iterator[tuple[str, bool]]:
    """Each name, and whether it is in a repeat for which Lark makes another rule."""
    pending = [(body, in_loop)]
    while pending:
        part, in_loop = pending.pop()
        if isinstance(part, RuleReference):
            yield part.rule, in_loop
        elif not isinstance(part, Repeat):
            pending += ((child, in_loop) for child in children(part))
        elif part.maximum != 0:
            is_loop = part.maximum is None or part.maximum >= loader.REPEAT_BREAK_THRESHOLD
            pending.append((part.item, in_loop or is_loop))


@using_lark_internals()
def _names_by_pattern(definitions: Definitions) -> dict[Any, str]:
    """Lark numbers literals as it meets them, so its own code is run on copies of the rules."""
    untyped: Any = loader
    named = []
    for name, _ in definitions.files.loaded.term_defs:
        with suppress(GrammarError):  # If it is used, its fault is reported later.
            named.append(lark.lexer.TerminalDef(str(name), definitions.terminals[name].pattern))
    for terminal in definitions.terminals.values():
        if terminal.anonymous:
            _ = terminal.pattern  # A faulty literal is reported here, with its place.
    rules = [
        (name, parameters, untyped.nr_deepcopy_tree(tree), options)
        for name, parameters, tree, options in definitions.files.loaded.rule_defs
        if tree is not None
    ]
    namer = untyped.PrepareAnonTerminals(named)
    steps = untyped.PrepareLiterals() * untyped.ValidateSymbols() * namer * untyped.ApplyTemplates(rules)
    for _, parameters, tree, _ in rules:
        if not parameters:
            steps.transform(tree)
    return {pattern: str(terminal.name) for pattern, terminal in namer.term_reverse.items()}
