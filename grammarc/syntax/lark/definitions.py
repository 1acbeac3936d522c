"""A Lark grammar as its author wrote it, with templates applied and nothing else expanded.

Lark's own next step writes out every combination of optional parts, so it is not used.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import lark

from grammarc.grammar import Rule
from grammarc.grammar.expressions import (
    MAX_COUNT,
    Expression,
    Repeat,
    RuleReference,
    choice,
    optional,
    sequence,
)
from grammarc.grammar.source import Source
from grammarc.regular.guards.holes import hole, hole_name
from grammarc.regular.guards.lexemes import Lexeme
from grammarc.syntax.lark.files import GrammarFiles, unprefixed, using_lark_internals
from grammarc.syntax.lark.terminals import Terminal
from grammarc_runtime.base.errors import GrammarError, GrammarLimitError, Location
from grammarc_runtime.base.limits import Limits, past_limit
from grammarc_runtime.base.suggestions import nearest

_COUNTS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
# A template may pass itself ever longer arguments, so past this length a number stands for them.
_LONGEST_ARGUMENTS = 2_000


class _Template(NamedTuple):
    parameters: tuple[str, ...]
    tree: Any


class _Unconverted(NamedTuple):
    """A rule, or an *instance*: a template with `arguments` for its parameters, such as `pair{NAME}`."""

    name: str
    written_name: str
    tree: Any
    arguments: Mapping[str, str]


class Definitions:
    """Rule bodies hold only references, to `rules` and to `terminals`.

    With `with_lists`, a long run of strings in a rule is one terminal, which matches any of them.
    The rule for a name in `supplied` refers to one of `holes`, or is also empty if the name maps to True.
    """

    @using_lark_internals()
    def __init__(
        self,
        source: Source,
        limits: Limits,
        *,
        with_lists: bool = False,
        supplied: Mapping[str, bool] | None = None,
    ) -> None:
        self.files = files = GrammarFiles(source, limits, with_lists, supplied or ())
        self.rules: dict[str, Rule] = {}
        self.ignored: list[str] = list(files.loaded.ignore)
        self.terminals: dict[str, Terminal] = {}
        for name, (tree, priority) in files.loaded.term_defs:
            if name.startswith("__IGNORE_"):
                place = files.ignores[self.ignored.index(name)]
                self.terminals[name] = Terminal(_written(tree) or "%ignore", place, tree, files, True)
            else:
                place = files.definition(name)
                words = None if name in self.ignored else files.lists.only_strings(tree)
                places = dict.fromkeys(words, place) if words else None
                label = unprefixed(str(name))
                self.terminals[str(name)] = Terminal(
                    label, place, tree, files, priority=priority, words=places
                )
        self.templates: dict[str, _Template] = {}
        self._pending: list[_Unconverted] = []
        self._instances: dict[tuple[str, ...], str] = {}
        for name, parameters, tree, _ in files.loaded.rule_defs:
            if parameters:
                self.templates[str(name)] = _Template(parameters, tree)
            elif tree is None:
                self.terminals[str(name)] = Terminal(str(name), files.definition(name), None, files)
            else:
                self._pending.append(_Unconverted(str(name), str(name), tree, {}))
        for name, written_name, tree, arguments in self._pending:
            place = files.definition(written_name)
            self.rules[name] = Rule(self._convert(tree, arguments, place), unprefixed(written_name), place)
        self.holes: dict[str, Lexeme] = {}
        for name, may_be_empty in (supplied or {}).items():
            self._leave_open(name, may_be_empty)

    def _leave_open(self, name: str, may_be_empty: bool) -> None:
        place = self.files.definition(name)
        if name in self.templates:
            raise GrammarError(f"rules cannot supply the template {name}; supply a rule that uses it", place)
        if name in self.ignored or self.files.is_part_of_ignored(name):
            problem = f"rules cannot supply {name}, as %ignore needs its pattern"
            raise GrammarError(f"{problem}; change it in the grammar's text", place)
        self.terminals.pop(name, None)
        self.holes[hole_name(name)] = hole(name, place)
        body = RuleReference(hole_name(name), place)
        self.rules[name] = Rule(optional(body) if may_be_empty else body, name, place)

    def check_start(self, start: str) -> None:
        if start not in self.rules:
            other = nearest(start, self.rules) or next(iter(self.rules), None)
            advice = f", or name another with the start option (--start {other})" if other else ""
            raise self.files.sources[0].error(
                f"there is no rule {start!r} to start from; define it{advice}", 0
            )

    def _convert(self, tree: Any, arguments: Mapping[str, str], place: Location) -> Expression:
        if tree.data == "value":
            name = self._symbol(tree, arguments, place)
            if name in self.templates:
                raise GrammarError(
                    f"the template {name} is used without arguments; write {name}{{...}}", place
                )
            return RuleReference(name, place)
        subtrees = [child for child in tree.children if isinstance(child, lark.Tree)]
        parts = [self._convert(child, arguments, place) for child in subtrees]
        if tree.data == "expansions":
            return choice(*parts)
        if tree.data == "maybe":
            return optional(parts[0])
        if tree.data == "expr":
            return self._repeat(parts[0], *tree.children[1:])
        return sequence(*parts)

    def _repeat(self, item: Expression, operator: lark.Token, *counts: lark.Token) -> Expression:
        place = self.files.locate(operator)
        if not counts:
            return Repeat(item, *_COUNTS[operator], place)
        if not 0 <= float(counts[0]) <= float(counts[-1]) <= MAX_COUNT:
            problem = f"bad count: write ~n or ~n..m, with n at most m and both from 0 to {MAX_COUNT:,}"
            raise GrammarError(problem, place)
        return Repeat(item, int(float(counts[0])), int(float(counts[-1])), place)

    def _symbol(self, value: Any, arguments: Mapping[str, str], place: Location) -> str:
        """The name of the rule, template or terminal that a `value` tree stands for."""
        (inner,) = value.children
        if not hasattr(inner, "children"):
            return arguments.get(inner.name, str(inner.name))
        if inner.data != "template_usage":
            name = "..".join(inner.children)
            if run := self.files.lists.find(inner.children[0]):
                # No string has a blank after it, so this name is free.
                name, start = f"{name} ", run.source.locate(run.offsets[0])
                if name not in self.terminals:
                    self.terminals[name] = Terminal(name, start, None, self.files, True, words=run.places())
            elif name not in self.terminals:
                self.terminals[name] = Terminal(
                    name, self.files.locate(inner.children[0]), value, self.files, True
                )
            return name
        template = arguments.get(inner.children[0].name, str(inner.children[0].name))
        given = [self._symbol(child, arguments, place) for child in inner.children[1:]]
        return self._instance(template, given, place)

    def _instance(self, template: str, given: list[str], place: Location) -> str:
        if known := self._instances.get((template, *given)):
            return known
        parameters, tree = self.templates.get(template, _Template((), None))
        if len(parameters) != len(given):
            raise GrammarError(f"{template} is not a template with {len(given)} parameters", place)
        if len(self._instances) >= self.files.limits.max_template_instances:
            problem = past_limit(self.files.limits, "max_template_instances", f"the template {template}")
            advice = "If its arguments grow at each use it expands without end, and needs a recursive rule"
            raise GrammarLimitError(f"{problem}. {advice}", place)
        listed = ",".join(given)
        name = f"{template}{{{listed if len(listed) <= _LONGEST_ARGUMENTS else len(self._instances)}}}"
        self._instances[template, *given] = name
        self._pending.append(_Unconverted(name, template, tree, dict(zip(parameters, given, strict=True))))
        return name


def _written(tree: Any) -> str | None:
    """The literal that is all there is to a tree."""
    while isinstance(tree, lark.Tree) and len(tree.children) == 1:
        tree = tree.children[0]
    return str(tree) if isinstance(tree, lark.Token) else None
