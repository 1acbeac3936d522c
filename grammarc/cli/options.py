"""The options of every command that reads a grammar."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import click

from grammarc.cli.messages import show_warning
from grammarc.grammar import Grammar
from grammarc.grammar.source import Source
from grammarc.syntax import OPTIONS_BY_SYNTAX, ReadOptions, read_quietly
from grammarc.syntax.python_types.names import type_or_file
from grammarc_runtime.base.limits import Limits

FILE = click.Path(dir_okay=False, path_type=Path)


@dataclasses.dataclass(frozen=True)
class Reading:
    """How the user asked for grammars to be read. `options` holds only those that were given."""

    syntax: str | None
    limits: Limits
    options: ReadOptions
    document_paths: tuple[Path, ...] = ()

    def read_quietly(self, path: Path) -> Grammar:
        return read_quietly(type_or_file(path), syntax=self.syntax, limits=self.limits, **self.options)

    def read(self, path: Path) -> Grammar:
        """Read a grammar and print its warnings."""
        grammar = self.read_quietly(path)
        for warning in grammar.warnings:
            show_warning(warning)
        return grammar


def _limits(context: click.Context, parameter: click.Parameter, settings: tuple[str, ...]) -> Limits:
    names = [field.name for field in dataclasses.fields(Limits)]
    values = {}
    for setting in settings:
        name, _, number = setting.partition("=")
        name = name.replace("-", "_")
        if name not in names:
            raise click.BadParameter(f"there is no limit {name!r}; the limits are {', '.join(names)}")
        try:
            values[name] = int(number)
        except ValueError:
            raise click.BadParameter(f"write {name}=N with a whole number, not {setting!r}") from None
    return Limits(**values)


def _document_paths(
    context: click.Context, parameter: click.Parameter, settings: tuple[str, ...]
) -> dict[str, Path]:
    paths = {}
    for setting in settings:
        # A URI is likelier than a file name to hold an equals sign.
        uri, _, name = setting.rpartition("=")
        if not uri or not name:
            raise click.BadParameter(f"write URI=FILE, not {setting!r}")
        paths[uri] = Path(name)
    return paths


def _choice_paths(
    context: click.Context, parameter: click.Parameter, settings: tuple[str, ...]
) -> dict[str, Path] | None:
    paths = {}
    for setting in settings:
        rule, _, name = setting.partition("=")
        if not rule or not name:
            raise click.BadParameter(f"write NAME=FILE, not {setting!r}")
        if rule in paths:
            raise click.BadParameter(f"{rule} is given twice; put all its choices in one file")
        paths[rule] = Path(name)
    return paths or None


def _read_document(path: Path, limits: Limits) -> Any:
    from grammarc.syntax.json_schema.sources import load_json

    return load_json(Source.read(path), limits, "this", "is not JSON")


limit_option = click.option(
    "--limit",
    "limits",
    metavar="NAME=N",
    multiple=True,
    callback=_limits,
    help="Change a resource limit. Repeatable.",
)
_OPTIONS = (
    click.option(
        "--syntax",
        type=click.Choice(list(OPTIONS_BY_SYNTAX)),
        help="Overrides the grammar's suffix.",
    ),
    click.option("--start", metavar="RULE", help="GBNF, Lark, llguidance: the rule to start from."),
    click.option(
        "--rules",
        metavar="NAME=FILE",
        multiple=True,
        callback=_choice_paths,
        help="GBNF, Lark, llguidance: let a rule or terminal match any one line of FILE. Repeatable.",
    ),
    click.option(
        "--lexer",
        type=click.Choice(["dynamic", "dynamic_complete", "basic"]),
        help="Lark: the lexer whose language to keep to.",
    ),
    click.option(
        "--max-ignored",
        type=click.IntRange(min=0),
        metavar="N",
        help="Lark, llguidance: bound each run of ignored whitespace.",
    ),
    click.option(
        "--indent",
        type=click.IntRange(min=1),
        metavar="N",
        help="Lark: read blocks of N spaces each, as lark.indenter does. Implies --lexer basic.",
    ),
    click.option(
        "--lenient",
        is_flag=True,
        default=None,
        help="JSON Schema: repair common slips, and leave out what cannot be enforced, with warnings.",
    ),
    click.option(
        "--whitespace",
        type=click.Choice(["flexible", "compact"]),
        help="JSON Schema: the whitespace allowed between values.",
    ),
    click.option(
        "--closed-objects/--no-closed-objects",
        default=None,
        help="JSON Schema: allow only the properties that are listed. [default: only to generate a type]",
    ),
    click.option(
        "--key-order",
        type=click.Choice(["schema", "any"]),
        help="JSON Schema: whether an object's keys keep the schema's order. [default: schema]",
    ),
    click.option(
        "--document",
        "documents",
        metavar="URI=FILE",
        multiple=True,
        callback=_document_paths,
        help="JSON Schema: the file to use for a $ref to URI. Repeatable.",
    ),
    limit_option,
)


def reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add `--syntax`, `--limit` and a flag for each read option; `command` gets them as `reading`."""

    @functools.wraps(command)
    def with_reading(
        *, syntax: str | None, limits: Limits, documents: dict[str, Path], **others: Any
    ) -> None:
        others["documents"] = {uri: _read_document(path, limits) for uri, path in documents.items()} or None
        values = {name: others.pop(name) for name in ReadOptions.__annotations__}
        given = {name: value for name, value in values.items() if value is not None}
        command(reading=Reading(syntax, limits, cast(ReadOptions, given), (*documents.values(),)), **others)

    decorated: Callable[..., None] = with_reading
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
