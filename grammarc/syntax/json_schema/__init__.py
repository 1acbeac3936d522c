"""JSON Schema, drafts 4 to 2020-12.

A schema goes through three stages. `keywords` reads it into `formulas`; `algebra` turns a formula into a
union of `shapes`, each of one JSON type; `writer` spells each shape as a rule.

A grammar that embeds JSON, such as that of a tool call, uses `JsonRules`:

    table = JsonRules(Style(closed_objects=True, key_order="any"), limits=limits)
    schema = table.add(source_from_object(parameters, name="get_weather"))   # any number of schemas
    schema.expression()                 # its JSON text
    for alternative in schema.objects():
        alternative.required
        for name, part in alternative.properties.items():   # $refs resolve against the whole schema
            part.types()                # such as {"string", "null"}
            part.expression()
            part.without_strings().expression()
            part.strings()              # shapes, which `strings.raw_strings` writes unquoted and unescaped
    schema.members(member, separator)   # its objects in another notation, such as XML
    table.rules, table.warnings, table.imports   # complete for the expressions asked for so far

`JsonRules(strings=..., keys=...)` takes over their spelling, as `framed` does to keep markers out of them.
`Style(bare_integers=True)` rules out `1.0` for an integer.
"""

from __future__ import annotations

from grammarc.grammar import Grammar, Rule
from grammarc.grammar.source import Source
from grammarc.syntax.json_schema.documents import GivenDocuments
from grammarc.syntax.json_schema.sources import locate, source_from_object
from grammarc.syntax.json_schema.spelling import Style
from grammarc.syntax.json_schema.views import JsonRules, ObjectView, SchemaView
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.limits import Limits

__all__ = ["GivenDocuments", "JsonRules", "ObjectView", "SchemaView", "Style", "read", "source_from_object"]


def read(
    source: Source,
    *,
    limits: Limits,
    lenient: bool = False,
    whitespace: str = "flexible",
    closed_objects: bool = False,
    key_order: str = "schema",
    documents: GivenDocuments | None = None,
) -> Grammar:
    for name, flag in (("lenient", lenient), ("closed_objects", closed_objects)):
        if not isinstance(flag, bool):
            raise ArgumentError(f"{name} must be True or False, not {flag!r}")
    table = JsonRules(
        Style(whitespace=whitespace, closed_objects=closed_objects, key_order=key_order),
        limits=limits,
        lenient=lenient,
    )
    root = Rule(table.add(source, documents).expression(), "schema", locate(source, ()))
    return Grammar(
        {"root": root, **table.rules}, "root", "json-schema", source, table.warnings, table.imports
    )
