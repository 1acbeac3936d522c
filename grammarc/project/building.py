"""Finds which of a project's outputs are not current, and brings them up to date.

Every file is replaced atomically, each output before its record. So a build that is killed leaves whole
files, and at worst one that is rebuilt needlessly.
"""

from __future__ import annotations

import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from grammarc.project.manifest import Manifest, vocabulary_digest
from grammarc.project.settings import MANIFEST, ListedGrammar, Project
from grammarc_runtime.base.errors import ArgumentError, GrammarcError
from grammarc_runtime.base.files import replacing
from grammarc_runtime.base.progress import progress_bar
from grammarc_runtime.tokens.vocabulary import Vocabulary

if TYPE_CHECKING:
    from grammarc.project.workers import Outcome

_SECONDS_BETWEEN_RECORDS = 1.0
_DRAFT = re.compile(rf"\.(.*\.grc|.{{100}}|{re.escape(MANIFEST)})\.[0-9a-f]{{8}}\.tmp")


class Build:
    """Making one only reads. Outputs go by their paths within the output folder."""

    def __init__(self, project: Project) -> None:
        _check_buildable(project)
        self._project, self._manifest = project, Manifest(project)
        self._vocabularies: dict[str, Vocabulary] = {}
        self._digests: dict[str, str] = {}
        self._wanted: defaultdict[Path, list[str]] = defaultdict(list)
        self.errors: list[str] = []
        self.warnings: list[Warning | str] = []
        self.current: list[str] = []
        self.stale: dict[str, str] = {}
        for listed in project.vocabularies:
            try:
                self._survey(listed.name, listed.load())
            except GrammarcError as error:
                self.errors.append(f"the vocabulary {listed.name}: {error}")
        names = {
            _output(listed.name, grammar) for listed in project.vocabularies for grammar in project.grammars
        }
        self._unlisted = sorted(self._manifest.entries.keys() - names)
        self.leftovers = [name for name in self._unlisted if self._manifest.is_intact(name)]

    def _survey(self, name: str, vocabulary: Vocabulary) -> None:
        # Two names for the same tokens share one index.
        self._vocabularies[name] = next(
            (v for v in self._vocabularies.values() if v == vocabulary), vocabulary
        )
        self._digests[name] = vocabulary_digest(vocabulary)
        for grammar in self._project.grammars:
            output = _output(name, grammar)
            if reason := self._manifest.why_stale(output, grammar, self._digests[name]):
                self.stale[output] = reason
                self._wanted[grammar.path].append(name)
            else:
                self.current.append(output)

    def run(self, workers: int | None) -> list[str]:
        """Return the outputs that were written. One that fails is left as it was, and noted in `errors`."""
        self._tidy()
        written: list[str] = []
        errors, warnings = {}, {}
        try:
            for outcome in self._compile(workers or _processors()) if self._wanted else ():
                written += self._write(outcome)
                path = outcome.job.grammar.path
                errors[path], warnings[path] = outcome.errors, outcome.warnings
        finally:
            self._manifest.save()
        for path in sorted(errors):
            self.errors += errors[path]
            self.warnings += {str(warning): warning for warning in warnings[path]}.values()
        return sorted(written)

    def _compile(self, workers: int) -> Iterator[Outcome]:
        from grammarc.project.workers import BuildJob, compiling

        jobs = [
            BuildJob(each, self._wanted[each.path])
            for each in self._project.grammars
            if each.path in self._wanted
        ]
        recorded = time.monotonic()
        with (
            compiling(jobs, self._vocabularies, workers) as outcomes,
            progress_bar("Building", len(jobs), "grammars") as bar,
        ):
            for outcome in outcomes:
                yield outcome
                bar.update()
                if time.monotonic() - recorded > _SECONDS_BETWEEN_RECORDS:
                    self._manifest.save()
                    recorded = time.monotonic()

    def _write(self, outcome: Outcome) -> Iterator[str]:
        grammar = outcome.job.grammar
        for vocabulary, data in outcome.outputs.items():
            path = self._project.output / (name := _output(vocabulary, grammar))
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as draft:
                    draft.write_bytes(data)
            except OSError as error:
                outcome.errors.append(f"{path}: cannot write the file: {error.strerror or error}")
            else:
                self._manifest.record(name, grammar, self._digests[vocabulary], outcome.files, data)
                yield name

    def _tidy(self) -> None:
        """Remove only what a build wrote: outputs that are no longer listed, and a killed build's drafts."""
        output = self._project.output
        for name in self.leftovers:
            (output / name).unlink(missing_ok=True)
        for name in self._unlisted:
            del self._manifest.entries[name]
        for folder in {output, *((output / name).parent for name in (*self.stale, *self.current))}:
            for draft in folder.glob(".*.tmp"):
                if _DRAFT.fullmatch(draft.name):
                    draft.unlink(missing_ok=True)


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _output(vocabulary: str, grammar: ListedGrammar) -> str:
    return f"{vocabulary}/{grammar.name}.grc"


def _check_buildable(project: Project) -> None:
    settings = project.folder / "pyproject.toml"
    if not project.vocabularies:
        raise ArgumentError(
            f'{settings}: tool.grammarc lists no vocabularies; add vocabularies = {{ NAME = "SOURCE" }}, '
            "with a GGUF file, a tokenizer.json, a model folder or a hub id"
        )
    # Some file systems ignore case, and a project should build on all of them.
    owners: dict[str, ListedGrammar] = {}
    for grammar in project.grammars:
        if (owner := owners.setdefault(grammar.name.casefold(), grammar)) is not grammar:
            raise ArgumentError(
                f"{settings}: {owner.path} and {grammar.path} would both be built as {grammar.name}.grc; "
                'give one another name in grammars: { files = "FILE", name = "NAME" }'
            )
