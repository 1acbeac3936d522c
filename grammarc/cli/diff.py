"""`grammarc diff`."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import cast

import click

from grammarc.checks.difference import RECURSIVE_STEPS, REGULAR_STEPS, Difference, compare
from grammarc.checks.difference.history import checked_out
from grammarc.cli.options import FILE, Reading, reading_options
from grammarc.grammar import Grammar
from grammarc.syntax import OPTIONS_BY_SYNTAX, ReadOptions, syntax_of
from grammarc_runtime.base.display import counted, quoted
from grammarc_runtime.base.errors import GrammarError


@click.command("diff")
@click.argument("paths", metavar="OLD NEW", nargs=-1, type=FILE)
@click.option("--against", metavar="GIT_REF", help="Give only NEW: OLD is the same file in this revision.")
@click.option("--breaking", is_flag=True, help="Exit with 1 only if a text was lost.")
@click.option(
    "-n",
    "--count",
    type=click.IntRange(min=1),
    default=5,
    show_default=True,
    metavar="N",
    help="The most texts to show each way.",
)
@click.option(
    "--max-steps",
    type=click.IntRange(min=1),
    metavar="N",
    help=f"How far to search. [default: {REGULAR_STEPS} if both are regular, else {RECURSIVE_STEPS}]",
)
@reading_options
def command(
    paths: tuple[Path, ...],
    against: str | None,
    breaking: bool,
    count: int,
    max_steps: int | None,
    reading: Reading,
) -> None:
    """Show the shortest texts that NEW has lost (-) and gained (+), and exit with 1 if there are any."""
    if len(paths) != (2 if against is None else 1):
        raise click.UsageError("give two grammars, OLD and NEW, or one with --against GIT_REF")
    new = _suited(reading, paths[-1], paths).read(paths[-1])
    if against is None:
        old = _suited(reading, paths[0], paths).read(paths[0])
    else:
        old = _read_revision(paths[0], against, replace(reading, syntax=new.syntax))
    difference = compare(old, new, count=count, max_steps=max_steps)
    for sign, examples in (("-", difference.lost), ("+", difference.gained)):
        for example in examples:
            click.echo(
                f"{sign} {quoted(example.text)}{'' if example.is_whole else ' and a very long ending'}"
            )
    for line in _verdict(difference):
        click.echo(line)
    if difference.lost or (difference.gained and not breaking):
        sys.exit(1)


def _suited(reading: Reading, path: Path, paths: tuple[Path, ...]) -> Reading:
    """Leave out the options that are meant for the other grammar's syntax."""
    known = {name for each in paths for name in OPTIONS_BY_SYNTAX[syntax_of(each, reading.syntax)]}
    foreign = known.difference(OPTIONS_BY_SYNTAX[syntax_of(path, reading.syntax)])
    options = {name: value for name, value in reading.options.items() if name not in foreign}
    return replace(reading, options=cast(ReadOptions, options))


def _read_revision(path: Path, revision: str, reading: Reading) -> Grammar:
    with checked_out(path, revision) as (folder, old):
        try:
            return reading.read_quietly(old)
        except GrammarError as error:
            raise GrammarError(str(error).replace(f"{folder}{os.sep}", f"{revision}:")) from None


def _verdict(difference: Difference) -> Iterator[str]:
    is_exact = difference.depth is None and not difference.has_opaque_tokens
    if is_exact and not difference.lost and not difference.gained:
        yield "The grammars accept exactly the same texts."
        return
    for verb, examples in (("lost", difference.lost), ("gained", difference.gained)):
        if not examples:
            yield f"No text was {verb}." if is_exact else f"No {verb} text was found, which is not a proof."
        elif not difference.is_shortest(examples[0]):
            yield f"Shorter texts may have been {verb}."
    if difference.depth is not None:
        yield (
            f"Searched all texts of up to {counted(difference.depth, 'character')}, and along "
            f"{counted(difference.sentences, 'sentence')}; a larger --max-steps "
            + ("would make it exact." if difference.is_regular else "searches further.")
        )
    if difference.has_opaque_tokens:
        yield "Numeric and negated token terminals were compared as they are written, not by their tokens."
