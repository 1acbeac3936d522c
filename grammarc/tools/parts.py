"""The pieces that a format lays a reply out from: free text, arguments and values.

A *format* is one family of models' way to write calls. Its *markers* are the fixed texts that frame a reply's
parts, such as `<tool_call>` and `</tool_call>`.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Literal, TypeAlias

from grammarc.grammar import Grammar, Rule
from grammarc.grammar.analysis import productive_rules
from grammarc.grammar.expressions import Expression, Repeat, RuleReference, Text, choice, sequence, walk
from grammarc.grammar.source import Source
from grammarc.regular.dfa import Dfa
from grammarc.syntax.json_schema import JsonRules, SchemaView, Style
from grammarc.syntax.json_schema.shapes import StringShape
from grammarc.syntax.json_schema.spelling import RuleTable, Spelling
from grammarc.syntax.json_schema.strings import quoted_strings, raw_strings
from grammarc.tools.definitions import Tool
from grammarc.tools.marker_free import strings_without, text_without
from grammarc_runtime.base.errors import GrammarError, GrammarWarning, LimitError, Location
from grammarc_runtime.base.limits import Limits

Reasoning: TypeAlias = Literal["auto", "none", "started"]

_SYNTAX = "tool-calls"
_STYLE = Style(closed_objects=True, key_order="any", unrolled_keys=6, bare_integers=True)


def marker(text: str) -> Text:
    """Markup, whose markers may be control tokens or spelled out. Never for a user's text."""
    return Text(text, spells_tokens=True)


@dataclass(frozen=True, kw_only=True)
class ReplyOptions:
    """What a reply may hold. With no `tools` it holds no call."""

    tools: list[Tool]
    must_call: bool
    parallel: bool
    reasoning: Reasoning
    response_schema: Source | None


class Parts:
    """Makes the rules of one reply's grammar. No value, JSON or raw, holds one of `markers`."""

    def __init__(
        self, request: ReplyOptions, markers: tuple[str, ...], limits: Limits, lenient: bool
    ) -> None:
        self.request = request
        self._markers, self._limits = markers, limits
        self._table = RuleTable("reply:")
        self._spelling = Spelling(self._table, _STYLE)
        self._json = JsonRules(_STYLE, limits=limits, lenient=lenient, strings=self._quoted)
        self._schemas: dict[str, SchemaView] = {}
        self._must_be_writable: dict[str, Tool | None] = {}
        self._warnings: dict[str, GrammarWarning] = {}
        self._tool: Tool | None = None
        self._json_warnings = 0

    def shared(self, name: str, key: Hashable, body: Expression) -> RuleReference:
        """One rule for all that give this name and key, so that its masks are computed once."""
        return self._table.shared(name, key, lambda: body)

    def free_text(self, markers: tuple[str, ...], within: Dfa | None = None) -> Expression:
        language = text_without(markers).intersect(within or Dfa.anything())
        return self.shared("text", language, language.to_expression())

    def answer(self) -> Expression | None:
        """The JSON text of the final message, if it has a schema."""
        if (source := self.request.response_schema) is None:
            return None
        with self._working_on(None):
            text = self.shared("answer", None, self._json.add(source).expression())
        self._must_be_writable[text.rule] = None
        return text

    def calls(self, call: Expression, separator: Expression) -> Expression:
        """One call, or with `parallel` one or more."""
        call = self.shared("call", call, call)
        return sequence(call, Repeat(sequence(separator, call), 0, None)) if self.request.parallel else call

    def json_arguments(self, tool: Tool) -> RuleReference:
        spelling = self._spelling

        def member(name: str, value: SchemaView) -> Expression:
            return sequence(spelling.literal(name), spelling.colon, value.expression())

        members = self.arguments(tool, member, spelling.comma)
        body = sequence(Text("{"), spelling.space, members, spelling.space, Text("}"))
        return self.shared("arguments", members, body)

    def arguments(
        self, tool: Tool, member: Callable[[str, SchemaView], Expression], separator: Expression
    ) -> Expression:
        """The tool's declared arguments, each at most once and valid together, as `member` writes them."""

        def shared_member(name: str, value: SchemaView) -> Expression:
            self._refuse_markers(name)
            body = member(name, value)
            return self.shared("argument", body, body)

        with self._working_on(tool):
            members = self._schema(tool).members(shared_member, separator)
        rule = self.shared("members", members, members)
        self._must_be_writable.setdefault(rule.rule, tool)
        return rule

    def argument_types(self, tool: Tool) -> dict[str, frozenset[str]]:
        """The JSON types that each argument may have, in the declared order."""
        types: dict[str, frozenset[str]] = {}
        with self._working_on(tool):
            for alternative in self._schema(tool).objects():
                for name, value in alternative.properties.items():
                    types[name] = types.get(name, frozenset()) | value.types()
        return types

    def raw_strings(self, value: SchemaView, closing: Expression) -> Expression:
        """The valid strings, with no quotes or escapes, and then `closing`."""
        return choice(
            *(
                self.shared("raw", shape, sequence(raw_strings(self._narrowed(shape), self._limits), closing))
                for shape in value.strings()
            )
        )

    def grammar_of(self, rule: RuleReference) -> Grammar:
        """One rule as a grammar of its own, for a reader to check values with."""
        self._table.make_bodies()
        rules = ChainMap(self._table.rules, self._json.rules)
        return Grammar(rules, rule.rule, _SYNTAX, Source(""))

    def grammar(self, body: Expression, source: Source) -> Grammar:
        self._table.make_bodies()
        rules = {"reply": Rule(body, "reply"), **self._table.rules, **self._json.rules}
        grammar = Grammar(rules, "reply", _SYNTAX, source, (*self._warnings.values(),), self._json.imports)
        writable = productive_rules(grammar)
        for rule, tool in self._must_be_writable.items():
            if rule not in writable:
                raise self._impossible(tool)
        return grammar

    def _impossible(self, tool: Tool | None) -> GrammarError:
        self._tool = tool
        if tool is None:
            return GrammarError("no value is valid under the response schema", self._place())
        return GrammarError(
            f"tool {tool.name!r} cannot be called: its schema must allow some object "
            'whose keys it lists in "properties" and whose strings hold no marker',
            tool.relocate(None),
        )

    def _schema(self, tool: Tool) -> SchemaView:
        if tool.name not in self._schemas:
            self._schemas[tool.name] = self._json.add(tool.schema(self._limits))
        return self._schemas[tool.name]

    @contextmanager
    def _working_on(self, tool: Tool | None) -> Iterator[None]:
        """Faults and warnings are placed in the tool's definition, or else in the response schema."""
        self._tool, rules_before = tool, len(self._json.rules)
        try:
            yield
            for rule in islice(self._json.rules.values(), rules_before, None):
                for part in walk(rule.body):
                    if isinstance(part, Text):
                        self._refuse_markers(part.text)
        except GrammarError as error:
            if tool is None:
                raise
            raise type(error)(f"tool {tool.name!r}: {error.message}", tool.relocate(error.location)) from None
        except LimitError as error:
            raise error if tool is None else LimitError(f"tool {tool.name!r}: {error}") from None
        warnings = self._json.warnings
        for warning in warnings[self._json_warnings :]:
            self._warn(warning.message, warning.location)
        self._json_warnings = len(warnings)

    def _refuse_markers(self, key: str) -> None:
        if found := next((marker for marker in self._markers if marker in key), None):
            raise GrammarError(f"a key holds the format's marker {found}; rename it", self._place())

    def _place(self) -> Location | None:
        source = self.request.response_schema
        return Location(source.name) if source and self._tool is None else None

    def _warn(self, message: str, location: Location | None) -> None:
        if tool := self._tool:
            message, location = f"tool {tool.name!r}: {message}", tool.relocate(location)
        warning = GrammarWarning(message, location)
        self._warnings.setdefault(str(warning), warning)

    def _quoted(self, shape: StringShape) -> Expression:
        return quoted_strings(self._narrowed(shape), self._spelling, self._limits)

    def _narrowed(self, shape: StringShape) -> StringShape:
        narrowed, kept_out = strings_without(shape, self._markers, self._limits)
        if narrowed.values != shape.values:
            self._warn("a listed string holds one of the format's markers, so it is left out", self._place())
        if kept_out == ("<",):
            self._warn(
                "a string's pattern and length bounds are so large that it cannot hold <", self._place()
            )
        return narrowed
