"""The schemas, regexes and grammars within a structural tag, with their faults placed in its JSON."""

from __future__ import annotations

from dataclasses import replace

from grammarc.grammar import Grammar, Rule
from grammarc.grammar.embedding import Embedding
from grammarc.grammar.expressions import Expression
from grammarc.grammar.source import Source
from grammarc.syntax import gbnf, regex
from grammarc.syntax.json_schema import GivenDocuments, Style, source_from_object
from grammarc.syntax.json_schema.notations import (
    Arguments,
)
from grammarc.syntax.json_schema.sources import load_json
from grammarc.syntax.json_schema.spelling import MAX_INDENT
from grammarc.syntax.structural_tag.fields import Field
from grammarc.syntax.structural_tag.schemas import ARGUMENTS_BY_STYLE, Schemas
from grammarc_runtime.base.errors import GrammarError, GrammarWarning, Location
from grammarc_runtime.base.limits import Limits

# As in XGrammar, an object has only the keys that it lists, and an integer has no fraction.
_STYLE = Style(closed_objects=True, bare_integers=True, unrolled_keys=6)
# As in XGrammar, \d, \w and \s are ASCII, and a dot matches a line feed.
_REGEX_FLAGS = "(?as)"
_SCHEMA_NAME = "<a tag's schema>"


class Contents:
    def __init__(self, limits: Limits, lenient: bool, documents: GivenDocuments | None) -> None:
        self._limits, self._lenient, self._documents = limits, lenient, documents
        self._embedding = Embedding()
        self._by_style: dict[tuple[Style, Arguments | None, tuple[str, ...]], Schemas] = {}

    def within(self, host: Grammar) -> Grammar:
        """`host`, with the rules of all that was read."""
        return self._embedding.within(host)

    def json_schema(self, format: Field, excludes: tuple[str, ...]) -> Expression:
        if (style := format.get("style", "json")).text() not in ARGUMENTS_BY_STYLE:
            known = ", ".join(ARGUMENTS_BY_STYLE)
            raise style.error(f"the style {style.value!r} is not supported; the styles are {known}")
        key_order = "any" if format.get("any_order", False).of_kind(bool) else "schema"
        spaces = format.get("max_whitespace_cnt", None)
        # The line feed counts too.
        max_indent = MAX_INDENT if spaces.value is None else min(spaces.count(least=1) - 1, MAX_INDENT)
        layout = replace(_STYLE, key_order=key_order, max_indent=max_indent)
        return self.schema(
            format["json_schema"], layout, arguments=ARGUMENTS_BY_STYLE[style.value], excludes=excludes
        )

    def qwen_xml_parameter(self, format: Field) -> Expression:
        return self.schema(format["json_schema"], _STYLE, arguments=ARGUMENTS_BY_STYLE["qwen_xml"])

    def schema_or_its_text(self, field: Field) -> Expression:
        if not isinstance(field.value, str):
            return self.schema(field, _STYLE)
        try:
            value = load_json(Source(field.value), self._limits)
        except GrammarError as error:
            raise type(error)(*_in_text(error, field)) from None
        return self.schema(replace(field, value=value), _STYLE, is_text=True)

    def schema(
        self,
        field: Field,
        style: Style,
        *,
        is_text: bool = False,
        arguments: Arguments | None = None,
        excludes: tuple[str, ...] = (),
    ) -> Expression:
        if not isinstance(field.value, bool):
            field.of_kind(dict)
        if (key := (style, arguments, excludes)) not in self._by_style:
            self._by_style[key] = Schemas(*key, self._limits, self._lenient)
        schemas = self._by_style[key]
        try:
            source = source_from_object(field.value, name=_SCHEMA_NAME, limits=self._limits)
            body = schemas.written(schemas.table.add(source, self._documents))
        except GrammarError as error:
            raise type(error)(*_in_schema(error, field, is_text)) from None
        schemas.rules[root := f"schema {len(schemas.rules.maps[0])}"] = Rule(body, "schema")
        warnings = tuple(GrammarWarning(*_in_schema(each, field, is_text)) for each in schemas.new_warnings())
        grammar = Grammar(schemas.rules, root, "json-schema", source, warnings, schemas.table.imports)
        return self._embedding.add(grammar)

    def regex(self, format: Field) -> Expression:
        source = Source(_REGEX_FLAGS + (field := format["pattern"]).text())
        try:
            return self._add(regex.read(source, limits=self._limits), field)
        except GrammarError as error:
            raise type(error)(*_in_text(error, field, len(_REGEX_FLAGS))) from None

    def grammar(self, format: Field) -> Expression:
        if (syntax := format.get("syntax", "ebnf")).text() != "ebnf":
            raise syntax.error(f'the syntax {syntax.value!r} is not supported in a tag; only "ebnf" is')
        source = Source.from_text((field := format["grammar"]).text())
        try:
            return self._add(gbnf.read(source, limits=self._limits), field)
        except GrammarError as error:
            raise type(error)(*_in_text(error, field)) from None

    def _add(self, grammar: Grammar, field: Field) -> Expression:
        warnings = tuple(GrammarWarning(*_in_text(warning, field)) for warning in grammar.warnings)
        return self._embedding.add(replace(grammar, warnings=warnings))


def _in_text(fault: GrammarError | GrammarWarning, field: Field, added: int = 0) -> tuple[str, Location]:
    """The message and place of a fault in a string, before which so many characters were `added`."""
    if fault.line is None or fault.column is None:
        return fault.message, field.locate()
    column = max(fault.column - added, 1) if fault.line == 1 else fault.column
    return f"in line {fault.line}, column {column} of {field.name}: {fault.message}", field.locate()


def _in_schema(fault: GrammarError | GrammarWarning, field: Field, is_text: bool) -> tuple[str, Location]:
    if fault.location and fault.location.path != _SCHEMA_NAME:
        return fault.message, fault.location
    if is_text:
        return f"at #{fault.pointer or ''} in {field.name}: {fault.message}", field.locate()
    value, steps = field.value, []
    for part in (fault.pointer or "").split("/")[1:]:
        steps.append(int(part) if isinstance(value, list) else part.replace("~1", "/").replace("~0", "~"))
        value = value[steps[-1]]
    return fault.message, field.locate(*steps)
