"""A Lark grammar with the option `rules`.

A server reads one grammar again and again with other parts, such as each request's tables. Nearly all the
work is in the *host*: the grammar with a hole for each part. That never changes, so it is remembered.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import NamedTuple

from grammarc.grammar import Grammar
from grammarc.grammar.source import Source
from grammarc.grammar.supplied import Parts
from grammarc.regular.guards.holes import fill_holes
from grammarc.regular.intersection import matches_empty
from grammarc.regular.work import remembered
from grammarc.syntax.lark.definitions import Definitions
from grammarc_runtime.base.limits import Limits


class _Host(NamedTuple):
    grammar: Grammar
    # The imported files, as they were when it was read.
    imported: tuple[Source, ...]


def read_with_parts(
    source: Source, parts: Parts, limits: Limits, grammar_of: Callable[..., Grammar], *options: Hashable
) -> Grammar:
    """`grammar_of(definitions, limits, *options)` makes the host, and must depend on nothing else."""
    supplied = tuple((name, matches_empty(parts[name].rules, parts[name].root)) for name in sorted(parts))
    host = _remembered_host(source, supplied, limits, grammar_of, options)
    if not all(
        file.path and file.path.is_file() and Source.read(file.path) == file for file in host.imported
    ):
        host = _read_host(source, supplied, limits, grammar_of, options)
    return fill_holes(host.grammar, parts)


def _read_host(
    source: Source,
    supplied: tuple[tuple[str, bool], ...],
    limits: Limits,
    grammar_of: Callable[..., Grammar],
    options: tuple[Hashable, ...],
) -> _Host:
    definitions = Definitions(source, limits, with_lists=True, supplied=dict(supplied))
    files = definitions.files
    imported = tuple(file for file in files.sources if file.path in files.imports)
    return _Host(grammar_of(definitions, limits, *options), imported)


_remembered_host = remembered(8)(_read_host)
