"""`grammarc diff`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias, cast

import click

from grammarc.checks.difference import RECURSIVE_STEPS, REGULAR_STEPS, Difference, compare
from grammarc.checks.difference.history import Checkout, checked_out
from grammarc.cli.listed import listings, overridden, reading_of
from grammarc.cli.messages import show_warning, tell
from grammarc.cli.options import FILE, Reading, reading_options
from grammarc.grammar import Grammar
from grammarc.project.past import PastProject
from grammarc.project.past_types import PastType
from grammarc.project.settings import ListedGrammar, find_project
from grammarc.syntax import OPTIONS_BY_SYNTAX, SYNTAX_BY_SUFFIX, ReadOptions, read_quietly, syntax_of
from grammarc.syntax.python_types.names import MissingType, TypeName, type_or_file
from grammarc_runtime.base.display import counted, quoted
from grammarc_runtime.base.errors import ArgumentError, GrammarcError, GrammarError

_Report: TypeAlias = Callable[[Grammar, Grammar], int]
"""Prints how an old and a new grammar differ, and returns the exit status that this calls for."""


@click.command("diff")
@click.argument("paths", metavar="[OLD] [NEW]", nargs=-1, type=FILE)
@click.option(
    "--against",
    metavar="GIT_REF",
    help="OLD is the same file in this revision. With no NEW, compare all that pyproject.toml lists.",
)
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
    """Show the shortest texts that NEW has lost (-) and gained (+), and exit with 1 if there are any.

    A grammar that pyproject.toml lists is read with its options there.
    """
    if len(paths) not in ((2,) if against is None else (0, 1)):
        raise click.UsageError("give two grammars, OLD and NEW, or at most one with --against GIT_REF")

    def report(old: Grammar, new: Grammar) -> int:
        difference = compare(old, new, count=count, max_steps=max_steps)
        for sign, examples in (("-", difference.lost), ("+", difference.gained)):
            for example in examples:
                ending = "" if example.is_whole else " and a very long ending"
                click.echo(f"{sign} {quoted(example.text)}{ending}")
        for line in _verdict(difference):
            click.echo(line)
        return int(bool(difference.lost or (difference.gained and not breaking)))

    if against is None:
        status = report(*_two_files(paths[0], paths[1], reading))
    elif paths:
        status = report(*_two_versions(paths[0], against, reading))
    else:
        status = _compare_project(against, reading, report, breaking)
    if status:
        sys.exit(status)


def _two_files(old: Path, new: Path, given: Reading) -> tuple[Grammar, Grammar]:
    listed = {path: grammar for path, (_, grammar) in listings((old, new)).items()}
    readings = {}
    for path, other in ((old, new), (new, old)):
        # A copy of a listed grammar, such as `git show` writes, must be read as that one is.
        if path not in listed and other in listed and _could_be_copy(path, listed[other]):
            listed[path] = listed[other]
        readings[path] = overridden(listed[path], given) if path in listed else given
    syntaxes = {path: syntax_of(type_or_file(path), reading.syntax) for path, reading in readings.items()}

    def read(path: Path, other: Path) -> Grammar:
        """Leave out the options that are meant for the other grammar's syntax."""
        foreign = set(OPTIONS_BY_SYNTAX[syntaxes[other]]).difference(OPTIONS_BY_SYNTAX[syntaxes[path]])
        options = {name: value for name, value in readings[path].options.items() if name not in foreign}
        return replace(readings[path], options=cast(ReadOptions, options)).read(path)

    return read(old, new), read(new, old)


def _could_be_copy(path: Path, listed: ListedGrammar) -> bool:
    syntax = SYNTAX_BY_SUFFIX.get(path.suffix.lower(), listed.syntax)
    return syntax == listed.syntax or path.suffix == listed.path.suffix


def _two_versions(path: Path, revision: str, given: Reading) -> tuple[Grammar, Grammar]:
    project, listed = listings([path]).get(path, (None, None))
    new = (overridden(listed, given) if listed else given).read(path)
    with checked_out([path], revision, project.folder if project else None) as checkout:
        if project and listed:
            past = PastProject(project, checkout)
            if past.problem:
                show_warning(f"the old grammar is read with today's options: {past.problem}")
            version = past.version_of(listed)
            old = _read_past(version.path, reading_of(version, given), checkout) if version else None
        else:
            # A header speaks only for the version that has it.
            syntax = given.syntax if new.syntax == "llguidance" else new.syntax
            old = _read_past(checkout.copy_of(path), replace(given, syntax=syntax), checkout)
    if old is None:
        raise ArgumentError(f"{path} does not exist in {revision}; if it was renamed, compare two files")
    return old, new


def _compare_project(revision: str, given: Reading, report: _Report, breaking: bool) -> int:
    """A grammar that cannot be compared is reported, and the others still are."""
    project, statuses = find_project(), [0]
    with checked_out([listed.path for listed in project.grammars], revision, project.folder) as checkout:
        past = PastProject(project, checkout)
        if past.problem:
            tell(f"the old options, and which grammars were removed, are not known: {past.problem}")
            statuses.append(2)
        for listed in project.grammars:
            click.echo(f"{listed.path}:")
            try:
                new = reading_of(listed, given).read(listed.path)
                version = past.version_of(listed)
                if old := version and _read_past(version.path, reading_of(version, given), checkout):
                    statuses.append(report(old, new))
                else:
                    click.echo(f"It is not in {revision}, so all its texts were gained.")
                    statuses.append(0 if breaking else 1)
            except GrammarcError as error:
                click.echo("It could not be compared.")
                tell(str(error))
                statuses.append(2)
        for removed in past.removed():
            click.echo(checkout.with_short_paths(f"{removed.path}:"))
            click.echo("It is no longer listed, so all its texts were lost.")
            statuses.append(1)
    return max(statuses)


def _read_past(path: Path, reading: Reading, checkout: Checkout) -> Grammar | None:
    """None if the revision does not have it."""
    try:
        if isinstance(named := type_or_file(path), TypeName):
            past = PastType(named.name, named.folder, checkout)
            return read_quietly(past, syntax=reading.syntax, limits=reading.limits, **reading.options)
        return reading.read_quietly(path) if path.exists() else None
    except MissingType:
        return None
    except GrammarcError as error:
        raise GrammarError(checkout.with_short_paths(str(error))) from None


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
