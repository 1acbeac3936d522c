"""The pieces that a format lays a reply out from: free text, arguments and the answer.

A *format* is one family of models' way to write calls. Its *markers* are the fixed texts that frame a reply's
parts, such as `<tool_call>` and `</tool_call>`.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from grammarc.grammar import Grammar, Rule
from grammarc.grammar.analysis import productive_rules
from grammarc.grammar.expressions import Expression, Repeat, RuleReference, sequence
from grammarc.grammar.source import Source
from grammarc.regular.dfa import Dfa
from grammarc.syntax.json_schema import SchemaView, Style
from grammarc.syntax.json_schema.framed import FramedValues
from grammarc.syntax.json_schema.marker_free import text_without
from grammarc.syntax.json_schema.notations import JSON, Arguments, Elements, Members, Notation
from grammarc.syntax.json_schema.spelling import RuleTable
from grammarc.tools.definitions import Tool
from grammarc.tools.typed_arguments import Signature, is_ambiguous
from grammarc_runtime.base.errors import GrammarError, GrammarWarning, LimitError, Location
from grammarc_runtime.base.limits import Limits

Reasoning: TypeAlias = Literal["auto", "none", "started"]

_SYNTAX = "tool-calls"
_STYLE = Style(closed_objects=True, for_tools=True, key_order="any", unrolled_keys=3, bare_integers=True)


@dataclass(frozen=True, kw_only=True)
class ReplyOptions:
    """What a reply may hold. With no `tools` it holds no call."""

    tools: list[Tool]
    must_call: bool
    parallel: bool
    reasoning: Reasoning
    response_schema: Source | None
    strict: tuple[str | None, ...] = ()
    """The tools that are never read leniently. None stands for the response."""


@dataclass
class Expected:
    """What a reader needs to know of the request. `signatures` has an entry for each tool."""

    in_reasoning: bool
    signatures: dict[str, Signature] = field(default_factory=dict)
    calls: Grammar | None = None
    """The valid calls, if nothing else tells them from an answer."""


class Parts:
    """Makes the rules of one reply's grammar. No value, JSON or raw, holds one of `markers`."""

    def __init__(
        self, request: ReplyOptions, markers: tuple[str, ...], limits: Limits, lenient: bool
    ) -> None:
        self.request = request
        self.expected = Expected(request.reasoning == "started")
        self._markers, self._limits, self._lenient = markers, limits, lenient
        self._table = RuleTable("reply:")
        self._values: dict[Notation, FramedValues] = {}
        self._schemas: dict[tuple[str, Notation], SchemaView] = {}
        self._must_be_writable: dict[str, Tool | None] = {}
        self._warnings: dict[str, GrammarWarning] = {}
        self._tool: Tool | None = None
        self._warnings_taken: dict[Notation, int] = {}

    def shared(self, name: str, key: Hashable, body: Expression) -> RuleReference:
        """One rule for all that give this name and key, so that its masks are computed once."""
        return self._table.shared(name, key, lambda: body)

    def free_text(self, markers: tuple[str, ...], within: Dfa | None = None) -> Expression:
        language = text_without(markers, markers).intersect(within or Dfa.anything())
        return self.shared("text", language, language.to_expression())

    def answer(self) -> Expression | None:
        """The JSON text of the final message, if it has a schema."""
        if (source := self.request.response_schema) is None:
            return None
        with self._working_on(None):
            schema = self._values_in(JSON).json.add(source, strict=None in self.request.strict)
            text = self.shared("answer", None, schema.expression())
        self._must_be_writable[text.rule] = None
        return text

    def calls(self, call: Expression, separator: Expression | None) -> Expression:
        """One call, or one or more if both the request and the format allow that."""
        call = self.shared("call", call, call)
        if separator is None or not self.request.parallel:
            return call
        return sequence(call, Repeat(sequence(separator, call), 0, None))

    def arguments(self, tool: Tool, shape: Arguments, markup: Callable[[str], Expression]) -> RuleReference:
        """The tool's arguments, each at most once and valid together. `markup` spells the tags."""
        values, signature = self._values_in(shape.notation), Signature({})
        with self._working_on(tool):
            schema = self._schema(tool, shape.notation)
            if isinstance(shape, Elements):
                rule, signature = values.elements(schema, shape, markup), self._signature(tool, shape)
            else:
                rule = values.members(schema, shape)
        self.expected.signatures[tool.name] = signature
        self._must_be_writable.setdefault(rule.rule, tool)
        return rule

    def grammar_of(self, rule: RuleReference) -> Grammar:
        """One rule as a grammar of its own, for a reader to check a text with."""
        return Grammar(self._rules(), rule.rule, _SYNTAX, Source(""))

    def grammar(self, body: Expression, source: Source) -> Grammar:
        rules = {"reply": Rule(body, "reply"), **self._rules()}
        imports = tuple(dict.fromkeys(path for each in self._values.values() for path in each.json.imports))
        grammar = Grammar(rules, "reply", _SYNTAX, source, (*self._warnings.values(),), imports)
        writable = productive_rules(grammar)
        for rule, tool in self._must_be_writable.items():
            if rule not in writable:
                raise self._impossible(tool)
        return grammar

    def _rules(self) -> ChainMap[str, Rule]:
        self._table.make_bodies()
        return ChainMap(*(each.json.rules for each in self._values.values()), self._table.rules)

    def _signature(self, tool: Tool, shape: Elements) -> Signature:
        schema = self._schema(tool, shape.notation)
        types: dict[str, frozenset[str]] = {}
        others: frozenset[str] = frozenset()
        for alternative in schema.objects():
            others = others.union(*(value.types() for value in alternative.others))
            for name, value in alternative.properties.items():
                types[name] = types.get(name, frozenset()) | value.types()
        # What one alternative lists, another may take as any other key.
        types = {
            name: kinds | others if len(schema.objects()) > 1 else kinds for name, kinds in types.items()
        }
        if shape.before_other or not any(map(is_ambiguous, (*types.values(), others))):
            return Signature(types, others=others)
        as_json = self._values_in(shape.notation).members(schema, Members(shape.notation))
        return Signature(types, self.grammar_of(as_json), others)

    def _impossible(self, tool: Tool | None) -> GrammarError:
        self._tool = tool
        if tool is None:
            return GrammarError("no value is valid under the response schema", self._place())
        return GrammarError(
            f"tool {tool.name!r} cannot be called: its schema must allow some object "
            'whose keys it lists in "properties" and whose strings hold no marker',
            tool.relocate(None),
        )

    def _values_in(self, notation: Notation) -> FramedValues:
        if notation not in self._values:
            self._values[notation] = FramedValues(
                _STYLE,
                notation,
                self._markers,
                limits=self._limits,
                lenient=self._lenient,
                warn=lambda message: self._warn(message, self._place()),
                prefix="json:" if notation == JSON else "value:",
            )
        return self._values[notation]

    def _schema(self, tool: Tool, notation: Notation) -> SchemaView:
        if (tool.name, notation) not in self._schemas:
            table, strict = self._values_in(notation).json, tool.name in self.request.strict
            self._schemas[tool.name, notation] = table.add(tool.schema(self._limits), strict=strict)
        return self._schemas[tool.name, notation]

    @contextmanager
    def _working_on(self, tool: Tool | None) -> Iterator[None]:
        """Faults and warnings are placed in the tool's definition, or else in the response schema."""
        self._tool = tool
        try:
            yield
        except GrammarError as error:
            if tool is None:
                raise type(error)(error.message, error.location or self._place()) from None
            raise type(error)(f"tool {tool.name!r}: {error.message}", tool.relocate(error.location)) from None
        except LimitError as error:
            raise error if tool is None else LimitError(f"tool {tool.name!r}: {error}") from None
        for notation, values in self._values.items():
            warnings = values.json.warnings
            for warning in warnings[self._warnings_taken.get(notation, 0) :]:
                self._warn(warning.message, warning.location)
            self._warnings_taken[notation] = len(warnings)

    def _place(self) -> Location | None:
        source = self.request.response_schema
        return Location(source.name) if source and self._tool is None else None

    def _warn(self, message: str, location: Location | None) -> None:
        if tool := self._tool:
            message, location = f"tool {tool.name!r}: {message}", tool.relocate(location)
        warning = GrammarWarning(message, location)
        self._warnings.setdefault(str(warning), warning)
