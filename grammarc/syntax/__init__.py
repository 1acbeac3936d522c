"""Readers from each syntax to `Grammar`. Each is imported only when its syntax is used."""

from __future__ import annotations

import importlib
import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from grammarc.grammar import Grammar
from grammarc.grammar.nesting import with_deep_stack
from grammarc.grammar.source import Source
from grammarc.grammar.supplied import checked_parts
from grammarc.regular.work import metered
from grammarc.syntax.python_types import is_type
from grammarc.syntax.python_types.names import TypeName
from grammarc.syntax.recognition import advised, with_header
from grammarc_runtime.base.errors import ArgumentError, GrammarError
from grammarc_runtime.base.limits import Limits, checked_limits
from grammarc_runtime.base.suggestions import did_you_mean

GrammarInput: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | type[Any] | bool | Any
"""The last stands for the forms of types, such as `list[int]`, which Python has no type for."""


class ReadOptions(TypedDict, total=False):
    """What `parse` takes besides the syntax. An option left out, or None, has its default."""

    start: str | None
    lexer: Literal["dynamic", "dynamic_complete", "basic"] | None
    max_ignored: int | None
    indent: int | None
    rules: Mapping[str, Grammar | str | os.PathLike[str]] | None
    lenient: bool | None
    whitespace: Literal["flexible", "compact"] | None
    closed_objects: bool | None
    key_order: Literal["schema", "any"] | None
    documents: Mapping[str, Any] | None


SYNTAX_BY_SUFFIX = {".gbnf": "gbnf", ".lark": "lark", ".regex": "regex", ".json": "json-schema"}
_SCHEMA_OPTIONS = ("lenient", "whitespace", "closed_objects", "key_order", "documents")
OPTIONS_BY_SYNTAX = {
    "gbnf": ("start", "rules"),
    "lark": ("start", "rules", "lexer", "max_ignored", "indent"),
    "llguidance": ("start", "rules", "max_ignored", *_SCHEMA_OPTIONS),
    "regex": (),
    "json-schema": _SCHEMA_OPTIONS,
    "structural-tag": ("lenient", "documents"),
}


def parse(
    source: GrammarInput,
    *,
    syntax: str | None = None,
    limits: Limits | None = None,
    **options: Unpack[ReadOptions],
) -> Grammar:
    """Read a grammar from its text, a `Path`, a JSON Schema as a dict, or a Python type.

    Text is GBNF unless `syntax` says otherwise; a file's suffix gives its syntax. GBNF or Lark that begins
    with `%llguidance` is in that dialect.
    """
    grammar = read_quietly(source, syntax=syntax, limits=limits, **options)
    for warning in grammar.warnings:
        warnings.warn(warning, stacklevel=2)
    return grammar


def read_quietly(
    source: GrammarInput,
    *,
    syntax: str | None = None,
    limits: Limits | None = None,
    **options: Unpack[ReadOptions],
) -> Grammar:
    """`parse`, leaving it to the caller to show `Grammar.warnings`."""
    syntax, limits = _assumed_syntax(source, syntax), checked_limits(limits)
    text = source_of(source, limits)
    syntax = with_header(text.text, syntax)
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        _check_option(name, syntax)
    reader = importlib.import_module(f"{__name__}.{syntax.replace('-', '_')}")
    if "documents" in given:
        given["documents"] = reader.GivenDocuments(given["documents"], limits)
    if "rules" in given:
        given["rules"] = checked_parts(given["rules"])
    read = partial(reader.read, text, limits=limits, **given)
    try:
        grammar: Grammar = with_deep_stack(partial(metered, read, limits, len(text.text)), limits, text.name)
    except GrammarError as error:
        if message := advised(error, text.text, syntax):
            raise type(error)(message, error.location) from None
        raise
    return grammar


def source_of(source: GrammarInput, limits: Limits | None = None) -> Source:
    if isinstance(source, str):
        return Source.from_text(source)
    if isinstance(source, os.PathLike):
        return Source.read(Path(source))
    if isinstance(source, TypeName):
        return source.source(checked_limits(limits))
    from grammarc.syntax.json_schema import source_from_object

    return source_from_object(source, limits=limits)


def syntax_of(source: GrammarInput, syntax: str | None) -> str:
    """The syntax that `source` will be read in."""
    syntax = _assumed_syntax(source, syntax)
    # A pipe can be read only once. A file that cannot be read is reported when it is.
    with suppress(GrammarError, OSError):
        if isinstance(source, str) or (isinstance(source, os.PathLike) and Path(source).is_file()):
            return with_header(source_of(source).text, syntax)
    return syntax


def _assumed_syntax(source: GrammarInput, syntax: str | None) -> str:
    """Without a look at the text."""
    known = ", ".join(OPTIONS_BY_SYNTAX)
    if syntax is not None and syntax not in list(OPTIONS_BY_SYNTAX):
        raise ArgumentError(f"unknown syntax {syntax!r}; use one of {known}")
    if isinstance(source, str):
        return syntax or "gbnf"
    if isinstance(source, Mapping) and syntax == "structural-tag":
        return syntax
    if isinstance(source, os.PathLike):
        if syntax := syntax or SYNTAX_BY_SUFFIX.get(Path(source).suffix.lower()):
            return syntax
        raise ArgumentError(
            f"{source}: its suffix is none of {', '.join(SYNTAX_BY_SUFFIX)}, "
            f"so give its syntax (--syntax): one of {known}"
        )
    is_python_type = is_type(source) or isinstance(source, TypeName)
    if is_python_type and syntax not in (None, "json-schema"):
        raise ArgumentError(f"a Python type is read as a JSON Schema, not as {syntax}; leave the syntax out")
    if not (is_python_type or isinstance(source, Mapping | bool)) or syntax not in (None, "json-schema"):
        raise ArgumentError(
            f"a {syntax + ' ' if syntax else ''}grammar cannot be a {type(source).__name__}: "
            "give a str or a Path, or for JSON Schema also a dict or a Python type"
        )
    return "json-schema"


def _check_option(name: str, syntax: str) -> None:
    if name in OPTIONS_BY_SYNTAX[syntax]:
        return
    if owners := [owner for owner, names in OPTIONS_BY_SYNTAX.items() if name in names]:
        listed = " and ".join(filter(None, [", ".join(owners[:-1]), owners[-1]]))
        raise ArgumentError(f"the option {name} is for {listed} grammars, not {syntax}")
    raise ArgumentError(f"unknown option {name}{did_you_mean(name, ReadOptions.__annotations__)}")
