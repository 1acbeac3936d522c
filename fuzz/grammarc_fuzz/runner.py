"""Runs the checks of `grammarc test` on one grammar. It prints nothing."""

from __future__ import annotations

import textwrap
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

import grammarc
from grammarc.checks.sampling.coverage import Coverage
from grammarc.checks.sampling.plan import Plan
from grammarc.checks.sampling.terminals import needs_vocabulary
from grammarc.grammar import Grammar
from grammarc.grammar.analysis import reachable_parts
from grammarc.project.oracle import Oracle
from grammarc.project.settings import EXAMPLES_SUFFIX
from grammarc.project.tables import TomlTable
from grammarc.recognise.recogniser import find_mismatch
from grammarc.syntax.python_types.names import beside
from grammarc_fuzz.checks import check_masks, check_sentences, covering_sentences
from grammarc_runtime.base.display import counted, quoted
from grammarc_runtime.base.errors import GrammarcError
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.tokens.vocabulary import Vocabulary


@dataclass(frozen=True)
class Subject:
    """A grammar to test. `oracle` names the user's own parser, as `module:function`."""

    path: Path
    read: Callable[[], Grammar]
    limits: Limits
    oracle: str | None


@dataclass(frozen=True)
class Trial:
    """What all subjects share. `vocabularies` loads each by its name. Oracles are sought in `folder`."""

    examples: Path | None
    vocabularies: dict[str, Callable[[], Vocabulary]]
    folder: Path
    seed: int
    count: int


@dataclass(frozen=True)
class Case:
    """An "error" is a check that could not run."""

    name: str
    status: Literal["passed", "failure", "error"]
    message: str
    seconds: float


@dataclass
class Suite:
    name: str
    cases: list[Case] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class _Failure(Exception):
    pass


class GrammarTest:
    """Each check returns what it has shown, or raises `_Failure`."""

    # Each is set by one check, for those that follow it.
    _grammar: Grammar
    _plan: Plan
    _covering: list[str]

    def __init__(self, subject: Subject, trial: Trial) -> None:
        self._subject, self._trial = subject, trial
        self.suite = Suite(str(subject.path))

    def run(self) -> Iterator[Case]:
        """Yield each case as it ends. `suite` keeps them all, with the notes."""
        yield (reading := self._check("grammar", self._read))
        if reading.status != "passed":
            return
        examples = self._trial.examples or beside(self._subject.path, EXAMPLES_SUFFIX)
        if self._trial.examples or examples.exists():
            yield self._check("examples", partial(self._examples, examples))
        yield (sentences := self._check("sentences", self._sentences))
        if sentences.status == "passed" and (oracle := self._subject.oracle):
            yield self._check(f"oracle {oracle}", partial(self._ask, oracle))
        for name, load in self._trial.vocabularies.items():
            yield self._check(f"masks for {name}", partial(self._masks, load))

    def _check(self, name: str, check: Callable[[], str]) -> Case:
        began = time.monotonic()
        try:
            case = Case(name, "passed", check(), time.monotonic() - began)
        except _Failure as failure:
            case = Case(name, "failure", str(failure), time.monotonic() - began)
        except GrammarcError as error:
            case = Case(name, "error", str(error), time.monotonic() - began)
        self.suite.cases.append(case)
        return case

    def _read(self) -> str:
        self._grammar = self._subject.read()
        return f"read as {self._grammar.syntax}"

    def _examples(self, path: Path) -> str:
        table, wrong = TomlTable.read(path), []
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
        load = next(iter(self._trial.vocabularies.values()), None)
        needs_one = any(map(needs_vocabulary, reachable_parts(self._grammar)))
        self._plan = Plan(self._grammar, load() if load and needs_one else None, self._subject.limits)
        coverage = Coverage(self._plan)
        self._covering = list(covering_sentences(coverage))
        unused = [location.describe(f"note: {problem}") for location, problem in coverage.unused()]
        self.suite.notes += unused
        covered = f"all but {counted(len(unused), 'alternative')}" if unused else "every alternative"
        return f"{covered} covered by {counted(len(self._covering), 'sentence')}"

    def _ask(self, name: str) -> str:
        trial, oracle = self._trial, Oracle(name, self._trial.folder)
        verdict = check_sentences(
            self._plan, self._covering, oracle.objection, seed=trial.seed, count=trial.count
        )
        if verdict.counterexample is not None:
            raise self._failure(f"it refuses the sentence {quoted(verdict.counterexample)}", verdict.problem)
        if oracle.seems_a_predicate:
            self.suite.notes.append(
                f"{self.suite.name}: note: {name} returned False, which is no refusal; an oracle must raise"
            )
        return f"it takes {counted(verdict.tried, 'sentence')}"

    def _masks(self, load: Callable[[], Vocabulary]) -> str:
        compiled = grammarc.compile(self._grammar, load(), limits=self._subject.limits, progress=True)
        verdict = check_masks(self._grammar, compiled, seed=self._trial.seed, count=self._trial.count)
        if (tokens := verdict.counterexample) is not None:
            text = quoted(compiled.vocabulary.decode(tokens))
            raise self._failure(f"after the tokens {list(tokens)}, which spell {text}", verdict.problem)
        return f"{counted(verdict.tried, 'mask')} equal to the reference"

    def _failure(self, counterexample: str, problem: str | None) -> _Failure:
        replay = f"to replay it, run the same command with --seed {self._trial.seed}"
        return _Failure(f"{counterexample}\n  {textwrap.indent(problem or '', '  ').strip()}\n  {replay}")
