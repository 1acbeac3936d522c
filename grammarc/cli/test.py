"""`grammarc test`."""

from __future__ import annotations

import os
import secrets
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from grammarc.cli.listed import reading_of
from grammarc.cli.messages import tell
from grammarc.cli.options import FILE, Reading, reading_options
from grammarc.project.settings import EXAMPLES_SUFFIX, find_project
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.files import cache_folder
from grammarc_runtime.tokens.vocabulary import Vocabulary

if TYPE_CHECKING:
    from grammarc_fuzz.runner import GrammarTest, Suite

_MOST_NOTES_SHOWN = 20
_MARKS = {"passed": "ok", "failure": "FAILED", "error": "ERROR"}


@click.command("test")
@click.argument("paths", metavar="[GRAMMAR]...", nargs=-1, type=FILE)
@click.option(
    "--examples",
    type=FILE,
    help=f"TOML that lists texts to `accept` and `reject`. [default: NAME{EXAMPLES_SUFFIX} beside GRAMMAR]",
)
@click.option(
    "--oracle", metavar="MODULE:FUNCTION", help="A parser that must take every sentence without raising."
)
@click.option(
    "--vocab",
    "sources",
    metavar="SOURCE",
    multiple=True,
    help="Check the masks for this vocabulary against the reference recogniser. Repeatable.",
)
@click.option("--no-vocab", is_flag=True, help="Leave out the project's vocabularies.")
@click.option(
    "-n",
    "--count",
    type=click.IntRange(min=1),
    default=300,
    show_default=True,
    metavar="N",
    help="How many random examples each check tries.",
)
@click.option("--seed", type=int, help="Replays an earlier run. [default: a new one]")
@click.option("--junit", type=FILE, help="Also write a report in JUnit's XML.")
@reading_options
def command(
    paths: tuple[Path, ...],
    examples: Path | None,
    oracle: str | None,
    sources: tuple[str, ...],
    no_vocab: bool,
    count: int,
    seed: int | None,
    junit: Path | None,
    reading: Reading,
) -> None:
    """Run the examples and property checks of each GRAMMAR, or of those that pyproject.toml lists."""
    # Otherwise Hypothesis would leave a folder of its own in the user's.
    os.environ.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(cache_folder("hypothesis")))
    # These import Hypothesis, which `--help` must not need.
    from grammarc_fuzz.junit import write_junit
    from grammarc_fuzz.runner import GrammarTest, Subject, Trial

    def subject(path: Path, how: Reading, own_oracle: str | None = None) -> Subject:
        return Subject(path, partial(how.read, path), how.limits, oracle or own_oracle)

    subjects = [subject(path, reading) for path in paths]
    loaders: dict[str, Callable[[], Vocabulary]] = {name: partial(Vocabulary.load, name) for name in sources}
    folder = Path()
    if not paths:
        project = find_project()
        folder = project.folder
        subjects = [subject(each.path, reading_of(each, reading), each.oracle) for each in project.grammars]
        if not sources and not no_vocab:
            loaders = {listed.name: listed.load for listed in project.vocabularies}
    inputs = [examples, *(each.path for each in subjects)]
    if junit and junit.exists() and any(p and p.exists() and junit.samefile(p) for p in inputs):
        raise ArgumentError(f"{junit}: this is one of the inputs; give --junit another file")
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    trial = Trial(examples, {name: cache(load) for name, load in loaders.items()}, folder, seed, count)
    suites = [_run_and_print(GrammarTest(each, trial)) for each in subjects]
    if junit:
        write_junit(junit, suites, seed)
    statuses: list[str] = [case.status for suite in suites for case in suite.cases]
    passed, failed, broken = map(statuses.count, _MARKS)
    click.echo(f"{passed} passed, {failed} failed{f', {broken} could not run' * bool(broken)} (seed {seed})")
    sys.exit(2 if broken else 1 if failed else 0)


def _run_and_print(test: GrammarTest) -> Suite:
    suite = test.suite
    for case in test.run():
        heading = f"{suite.name}: {case.name}: {_MARKS[case.status]}"
        if case.status == "error":
            click.echo(heading)
            tell(case.message)
        else:
            click.echo(f"{heading}, {case.message}")
    for note in suite.notes[:_MOST_NOTES_SHOWN]:
        click.echo(note)
    if (hidden := len(suite.notes) - _MOST_NOTES_SHOWN) > 0:
        click.echo(f"{suite.name}: and {hidden:,} more notes, which --junit lists")
    return suite
