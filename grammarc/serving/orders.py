"""What a compile worker can be asked to read. Each takes only text, so that no request can name a file."""

from __future__ import annotations

from functools import partial
from typing import Any

from grammarc.grammar import Grammar
from grammarc.grammar.source import Source
from grammarc.serving.compilers import Order
from grammarc.syntax import read_quietly
from grammarc.syntax.json_schema import deep_json
from grammarc.syntax.json_schema.sources import ObjectSource
from grammarc.tools.formats.base import Format
from grammarc.tools.replies import ReplyParser, build_reply
from grammarc_runtime.base.limits import Limits


def grammar_order(text: str, syntax: str | None, **options: Any) -> Order:
    return Order(partial(_grammar, text, syntax, options))


def schema_order(text: str, **options: Any) -> Order:
    """Its faults are placed by JSON pointers alone, as the text is not the one that the client wrote."""
    return Order(partial(_schema, text, options))


def reply_order(kind: Format, tools: str, schema: str | None, **options: Any) -> Order:
    """`options` are those of `build_reply`. The order's extra is the `ReplyParser`."""
    return Order(partial(_reply, kind, tools, schema, options))


def _grammar(text: str, syntax: str | None, options: dict[str, Any], limits: Limits) -> tuple[Grammar, None]:
    return read_quietly(text, syntax=syntax, limits=limits, **options), None


def _schema(text: str, options: dict[str, Any], limits: Limits) -> tuple[Grammar, None]:
    return read_quietly(deep_json.loads(text), limits=limits, **options), None


def _reply(
    kind: Format, tools: str, schema: str | None, options: dict[str, Any], limits: Limits
) -> tuple[Grammar, ReplyParser]:
    response: Source | None = None if schema is None else ObjectSource(schema, title="<schema>")
    listed = ObjectSource(tools, title="<tools>")
    parser, grammar = build_reply(
        kind, listed, response_schema=response, lenient=True, limits=limits, **options
    )
    return grammar, parser
