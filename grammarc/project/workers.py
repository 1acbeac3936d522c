"""Compiles grammars, in this process or in several. Workers write nothing: they send back the bytes."""

from __future__ import annotations

import multiprocessing
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import Future, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from grammarc.compiling.compiler import compile
from grammarc.compiling.processes import follow_parent
from grammarc.grammar.analysis import require_sentences
from grammarc.grammar.source import Source
from grammarc.project.manifest import text_digest
from grammarc.project.settings import ListedGrammar
from grammarc.syntax import read_quietly
from grammarc.syntax.python_types.names import type_or_file
from grammarc_runtime.base.errors import GrammarcError, GrammarWarning
from grammarc_runtime.masks import artifact
from grammarc_runtime.tokens.tables import Trie
from grammarc_runtime.tokens.vocabulary import Vocabulary

# Forked workers inherit the loaded kernels too. Elsewhere forking is unsafe or impossible.
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"


class _Indexed(NamedTuple):
    """A vocabulary with its tries, which pickling a Vocabulary leaves behind."""

    vocabulary: Vocabulary
    tries: dict[bytes, Trie]


_worker_vocabularies: dict[str, _Indexed] = {}


class BuildJob(NamedTuple):
    grammar: ListedGrammar
    vocabularies: list[str]


@dataclass
class Outcome:
    """`files` has a digest of each file that was read, and `outputs` the bytes for each vocabulary."""

    job: BuildJob
    files: dict[Path, str] = field(default_factory=dict)
    outputs: dict[str, bytes] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    warnings: list[Warning | str] = field(default_factory=list)


@contextmanager
def compiling(
    jobs: list[BuildJob], vocabularies: dict[str, Vocabulary], workers: int
) -> Iterator[Iterator[Outcome]]:
    """Yield the outcomes as they come. Any workers have started by then, so the caller may start threads."""
    wanted = {name for job in jobs for name in job.vocabularies}
    indexed = {name: _index(vocabularies[name]) for name in sorted(wanted)}
    if min(workers, len(jobs)) == 1:
        yield (_run(job, indexed) for job in jobs)
        return
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context(_START_METHOD)
    with ProcessPoolExecutor(min(workers, len(jobs)), context, _start_worker, (indexed,)) as pool:
        futures = {pool.submit(_run, job): job for job in jobs}
        try:
            yield (_outcome(future, futures.pop(future)) for future in as_completed(futures))
        finally:
            # After an interrupt, leaving the pool would otherwise wait for every job.
            for worker in set(multiprocessing.active_children()) - others if futures else ():
                worker.kill()


def _index(vocabulary: Vocabulary) -> _Indexed:
    """The first compile builds the trie, and loads or compiles the kernels."""
    with warnings.catch_warnings(action="ignore", category=GrammarWarning):
        compile("root ::= .?", vocabulary)
    return _Indexed(vocabulary, dict(vocabulary.text.tries))


def _outcome(future: Future[Outcome], job: BuildJob) -> Outcome:
    try:
        return future.result()
    except BrokenProcessPool:
        problem = "not built, because a worker was killed; if it ran out of memory, lower --jobs"
        return Outcome(job, errors=[f"{job.grammar.path}: {problem}"])


def _start_worker(indexed: dict[str, _Indexed]) -> None:
    _worker_vocabularies.update(indexed)
    follow_parent()


def _run(job: BuildJob, indexed: dict[str, _Indexed] = _worker_vocabularies) -> Outcome:
    listed, outcome = job.grammar, Outcome(job)
    with _noting_problems(outcome):
        grammar = read_quietly(
            type_or_file(listed.path), syntax=listed.syntax, limits=listed.limits, **listed.options
        )
        outcome.warnings += grammar.warnings
        outcome.files = {path: text_digest(Source.read(path)) for path in grammar.imports}
        outcome.files[listed.path] = text_digest(grammar.source)
        require_sentences(grammar)
        for name in job.vocabularies:
            vocabulary, tries = indexed[name]
            vocabulary.text.tries.update(tries)
            with _noting_problems(outcome, f"\n  (for the vocabulary {name})"):
                outcome.outputs[name] = artifact.encode(
                    compile(grammar, vocabulary, limits=listed.limits).contents
                )
    return outcome


@contextmanager
def _noting_problems(outcome: Outcome, context: str = "") -> Iterator[None]:
    path = outcome.job.grammar.path
    with warnings.catch_warnings(record=True, action="always", category=GrammarWarning) as caught:
        try:
            yield
        except GrammarcError as error:
            is_placed = getattr(error, "location", None) or str(error).startswith(f"{path}:")
            outcome.errors.append(f"{'' if is_placed else f'{path}: '}{error}{context}")
        except MemoryError:
            outcome.errors.append(f"{path}: out of memory; lower --jobs, or the grammar's limits{context}")
        except Exception as error:
            # Even a fault of ours should cost only this grammar, and name it.
            advice = "to see where, run `grammarc compile` on it with GRAMMARC_TRACEBACK=1"
            outcome.errors.append(f"{path}: internal error: {error!r}; {advice}{context}")
    outcome.warnings += [warning.message for warning in caught or ()]
