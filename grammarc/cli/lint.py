"""`grammarc lint`. A grammar that cannot be read is reported, and the others are still checked."""

from __future__ import annotations

import sys
from itertools import pairwise
from pathlib import Path

import click

import grammarc
from grammarc.checks.lint import Code, Finding, find_mistakes
from grammarc.checks.lint.formats import FORMATS
from grammarc.cli.listed import listings, options_for, overridden, project_grammars
from grammarc.cli.messages import annotate_messages, tell
from grammarc.cli.options import FILE, Reading, reading_options
from grammarc.syntax import syntax_of
from grammarc.syntax.python_types.names import type_or_file
from grammarc_runtime.base.errors import ArgumentError, GrammarcError, Location


class _LintCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The format is looked for first, because click's own errors quote file names too."""
        if "--format=github" not in args and ("--format", "github") not in pairwise(args):
            return super().parse_args(ctx, args)
        annotate_messages(ctx)
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            raise ArgumentError(error.format_message()) from None


@click.command("lint", cls=_LintCommand)
@click.argument("paths", metavar="[GRAMMAR]...", nargs=-1, type=FILE)
@click.option("--format", "style", type=click.Choice(list(FORMATS)), default="text", show_default=True)
@click.option(
    "--ignore",
    metavar="CODE",
    multiple=True,
    type=click.Choice([code.value for code in Code]),
    help="Leave out the findings with this code. Repeatable.",
)
@click.option("--vocab", metavar="SOURCE", help="Also find text that this vocabulary cannot spell.")
@reading_options
def command(
    paths: tuple[Path, ...], style: str, ignore: tuple[str, ...], vocab: str | None, reading: Reading
) -> None:
    """Find likely mistakes in each GRAMMAR, and exit with 1 if there are any.

    With no GRAMMAR, check those that pyproject.toml lists. A listed grammar is read with its options there.
    A comment that holds `grammarc: ignore[CODE]` silences a finding on its line or the next.
    """
    readings = {path: overridden(listed, reading) for path, (_, listed) in listings(paths).items()}
    grammars = [(path, readings.get(path, reading)) for path in paths] or project_grammars(reading)
    vocabulary = None if vocab is None else grammarc.Vocabulary.load(vocab)
    findings: list[Finding] = []
    unreadable = False
    for path, its in grammars:
        try:
            # Among grammars of several syntaxes, each takes the options that are for it.
            source = type_or_file(path)
            options = (
                its.options if len(paths) == 1 else options_for(syntax_of(source, its.syntax), its.options)
            )
            findings += find_mistakes(
                source,
                syntax=its.syntax,
                limits=its.limits,
                vocabulary=vocabulary,
                ignore=ignore,
                **options,
            )
        except GrammarcError as error:
            place = getattr(error, "location", None)
            message = str(error) if place or str(path) in str(error) else f"{path}: {error}"
            tell(message, place or Location(str(path)))
            unreadable = True
    # Grammars that import the same file share its findings.
    click.echo(FORMATS[style](list(dict.fromkeys(findings))), nl=False)
    if unreadable or findings:
        sys.exit(2 if unreadable else 1)
