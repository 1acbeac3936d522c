"""`grammarc test`."""

from __future__ import annotations

import importlib
import os
import secrets
import sys
import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import click

import grammarc
from grammarc.checks.sampling.coverage import Coverage
from grammarc.checks.sampling.plan import Plan
from grammarc.checks.sampling.terminals import needs_vocabulary
from grammarc.cli.junit import Case, Suite, write_junit
from grammarc.cli.listed import reading_of
from grammarc.cli.messages import tell
from grammarc.cli.options import FILE, Reading, reading_options
from grammarc.cli.texts import counted, quoted
from grammarc.grammar import Grammar
from grammarc.grammar.analysis import reachable_parts
from grammarc.project.oracle import Oracle
from grammarc.project.settings import EXAMPLES_SUFFIX, find_project
from grammarc.project.tables import Table
from grammarc.recognise.recogniser import find_mismatch
from grammarc_runtime.base.errors import ArgumentError, GrammarcError
from grammarc_runtime.base.files import cache_folder
from grammarc_runtime.tokens.vocabulary import Vocabulary

_MOST_NOTES_SHOWN = 20
_MARKS = {"passed": "ok", "failure": "FAILED", "error": "ERROR"}


@dataclass(frozen=True)
class _Settings:
    """`vocabularies` loads each, once, by its name. Oracles are sought in `folder`."""

    examples: Path | None
    vocabularies: dict[str, Callable[[], Vocabulary]]
    folder: Path
    seed: int
    count: int


class _Failure(Exception):
    pass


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
    # Without the extra, say so before anything is done.
    importlib.import_module("hypothesis")

    subjects = [(path, reading, oracle) for path in paths]
    loaders: dict[str, Callable[[], Vocabulary]] = {name: partial(Vocabulary.load, name) for name in sources}
    folder = Path()
    if not paths:
        project = find_project()
        folder = project.folder
        subjects = [
            (each.path, reading_of(each, reading), oracle or each.oracle) for each in project.grammars
        ]
        if not sources and not no_vocab:
            loaders = {listed.name: listed.load for listed in project.vocabularies}
    inputs = [examples, *(path for path, _, _ in subjects)]
    if junit and junit.exists() and any(p and p.exists() and junit.samefile(p) for p in inputs):
        raise ArgumentError(f"{junit}: this is one of the inputs; give --junit another file")
    seed = secrets.randbelow(1_000_000) if seed is None else seed
    settings = _Settings(examples, {name: cache(load) for name, load in loaders.items()}, folder, seed, count)
    suites = [_GrammarTest(path, how, settings).run(judge) for path, how, judge in subjects]
    if junit:
        write_junit(junit, suites, seed)
    statuses: list[str] = [case.status for suite in suites for case in suite.cases]
    passed, failed, broken = map(statuses.count, _MARKS)
    click.echo(f"{passed} passed, {failed} failed{f', {broken} could not run' * bool(broken)} (seed {seed})")
    sys.exit(2 if broken else 1 if failed else 0)


class _GrammarTest:
    """Each check returns what it has shown, or raises `_Failure`."""

    # Each is set by one check, for those that follow it.
    _grammar: Grammar
    _plan: Plan
    _covering: list[str]

    def __init__(self, path: Path, reading: Reading, settings: _Settings) -> None:
        self._path, self._reading, self._settings = path, reading, settings
        self._suite = Suite(str(path))

    def run(self, oracle: str | None) -> Suite:
        if self._check("grammar", self._read):
            examples = self._settings.examples or self._path.with_suffix(EXAMPLES_SUFFIX)
            if self._settings.examples or examples.exists():
                self._check("examples", partial(self._examples, examples))
            if self._check("sentences", self._sentences) and oracle:
                self._check(f"oracle {oracle}", partial(self._ask, oracle))
            for name, load in self._settings.vocabularies.items():
                self._check(f"masks for {name}", partial(self._masks, load))
        notes = self._suite.notes
        for note in notes[:_MOST_NOTES_SHOWN]:
            click.echo(note)
        if len(notes) > _MOST_NOTES_SHOWN:
            click.echo(
                f"{self._path}: and {len(notes) - _MOST_NOTES_SHOWN:,} more notes, which --junit lists"
            )
        return self._suite

    def _check(self, name: str, check: Callable[[], str]) -> bool:
        began = time.monotonic()
        try:
            case = Case(name, "passed", check(), time.monotonic() - began)
        except _Failure as failure:
            case = Case(name, "failure", str(failure), time.monotonic() - began)
        except GrammarcError as error:
            case = Case(name, "error", str(error), time.monotonic() - began)
        self._suite.cases.append(case)
        if case.status == "error":
            click.echo(f"{self._path}: {name}: ERROR")
            tell(case.message)
        else:
            click.echo(f"{self._path}: {name}: {_MARKS[case.status]}, {case.message}")
        return case.status == "passed"

    def _read(self) -> str:
        self._grammar = self._reading.read(self._path)
        return f"read as {self._grammar.syntax}"

    def _examples(self, path: Path) -> str:
        table, wrong = Table.read(path), []
        table.checked({"accept": list | str, "reject": list | str})
        accepted, rejected = table.strings("accept"), table.strings("reject")
        if not accepted and not rejected:
            raise table.error('there are no examples; write accept = ["TEXT"] and reject = ["TEXT"]')
        for text in accepted:
            if mismatch := find_mismatch(self._grammar, text):
                place = f"at character {mismatch.offset + 1}"
                wrong.append(f"should accept {quoted(text)}, but {place}: {mismatch.message}")
        wrong += [f"should reject {quoted(text)}" for text in rejected if self._grammar.accepts(text)]
        if wrong:
            raise _Failure(
                "\n  ".join([f"{len(wrong)} of {len(accepted) + len(rejected)} in {path}", *wrong])
            )
        return f"{len(accepted):,} accepted and {len(rejected):,} rejected"

    def _sentences(self) -> str:
        from grammarc_fuzz.checks import covering_sentences

        load = next(iter(self._settings.vocabularies.values()), None)
        needs_one = any(map(needs_vocabulary, reachable_parts(self._grammar)))
        self._plan = Plan(self._grammar, load() if load and needs_one else None, self._reading.limits)
        coverage = Coverage(self._plan)
        self._covering = list(covering_sentences(coverage))
        unused = [location.describe(f"note: {problem}") for location, problem in coverage.unused()]
        self._suite.notes += unused
        covered = f"all but {counted(len(unused), 'alternative')}" if unused else "every alternative"
        return f"{covered} covered by {counted(len(self._covering), 'sentence')}"

    def _ask(self, name: str) -> str:
        from grammarc_fuzz.checks import check_sentences

        settings, oracle = self._settings, Oracle(name, self._settings.folder)
        result = check_sentences(
            self._plan, self._covering, oracle.objection, seed=settings.seed, count=settings.count
        )
        if result.counterexample is not None:
            raise self._failure(f"it refuses the sentence {quoted(result.counterexample)}", result.problem)
        if oracle.seems_a_predicate:
            self._suite.notes.append(
                f"{self._path}: note: {name} returned False, which is no refusal; an oracle must raise"
            )
        return f"it takes {counted(result.tried, 'sentence')}"

    def _masks(self, load: Callable[[], Vocabulary]) -> str:
        from grammarc_fuzz.checks import check_masks

        compiled = grammarc.compile(self._grammar, load(), limits=self._reading.limits, progress=True)
        result = check_masks(self._grammar, compiled, seed=self._settings.seed, count=self._settings.count)
        if (tokens := result.counterexample) is not None:
            text = quoted(compiled.vocabulary.decode(tokens))
            raise self._failure(f"after the tokens {list(tokens)}, which spell {text}", result.problem)
        return f"{counted(result.tried, 'mask')} equal to the reference"

    def _failure(self, counterexample: str, problem: str | None) -> _Failure:
        replay = f"to replay it, run the same command with --seed {self._settings.seed}"
        return _Failure(f"{counterexample}\n  {textwrap.indent(problem or '', '  ').strip()}\n  {replay}")
