"""What a compile worker can be asked to read. Each takes only text, so that no request can name a file."""

from __future__ import annotations

from functools import partial
from typing import Any

from grammarc.grammar import Grammar
from grammarc.grammar.composition import one_of
from grammarc.grammar.source import Source
from grammarc.serving.compilers import Order
from grammarc.syntax import read_quietly
from grammarc.syntax.json_schema import deep_json
from grammarc.syntax.json_schema.sources import ObjectSource, load_json
from grammarc.tools.formats.base import Format
from grammarc.tools.replies import ReplyParser, build_reply
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.limits import Limits


def grammar_order(text: str, syntax: str | None, **options: Any) -> Order:
    return Order(partial(_grammar, text, syntax, options))


def schema_order(text: str, **options: Any) -> Order:
    """Its faults are placed by JSON pointers alone, as the text is not the one that the client wrote."""
    return Order(partial(_schema, text, options))


def choice_order(texts: str) -> Order:
    """`texts` is a JSON list."""
    return Order(partial(_choice, texts))


def reply_order(kind: Format, tools: str, schema: str | None, **options: Any) -> Order:
    """`options` are those of `build_reply`. The order's extra is the `ReplyParser`."""
    return Order(partial(_reply, kind, tools, schema, options))


def _grammar(text: str, syntax: str | None, options: dict[str, Any], limits: Limits) -> tuple[Grammar, None]:
    return read_quietly(text, syntax=syntax, limits=limits, **options), None


def _schema(text: str, options: dict[str, Any], limits: Limits) -> tuple[Grammar, None]:
    schema = ObjectSource(text, title="<schema>")
    if not isinstance(value := load_json(schema, limits), dict | bool):
        raise ArgumentError(f"a JSON Schema is an object or a boolean, not {text:.40}")
    return read_quietly(value, limits=limits, **options), None


def _choice(texts: str, limits: Limits) -> tuple[Grammar, None]:
    return one_of(*deep_json.loads(texts)), None


def _reply(
    kind: Format, tools: str, schema: str | None, options: dict[str, Any], limits: Limits
) -> tuple[Grammar, ReplyParser]:
    response: Source | None = None if schema is None else ObjectSource(schema, title="<schema>")
    listed = ObjectSource(tools, title="<tools>")
    parser, grammar = build_reply(
        kind, listed, response_schema=response, lenient=True, limits=limits, **options
    )
    return grammar, parser
