"""A compiled grammar: saving it, loading it, and making matchers. Numba is imported only for the last."""

from __future__ import annotations

import os
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grammarc_runtime.base.arguments import whole_number
from grammarc_runtime.base.errors import ArgumentError, ArtifactError
from grammarc_runtime.base.files import replacing
from grammarc_runtime.base.limits import Limits, checked_limits
from grammarc_runtime.masks import artifact
from grammarc_runtime.masks.compatibility import adapt
from grammarc_runtime.tokens.tables import mask_words
from grammarc_runtime.tokens.vocabulary import Vocabulary

if TYPE_CHECKING:
    from grammarc_runtime.masks.engine import Engine
    from grammarc_runtime.masks.matcher import Matcher


class CompiledGrammar:
    """The masks of one grammar for one vocabulary, from `compile` or `load`.

    It pickles, and threads may share it; each needs its own matchers. `contents` is internal.
    """

    def __init__(self, contents: artifact.Contents, limits: Limits, precomputed: bool = True) -> None:
        self.contents, self._limits, self._precomputed = contents, limits, precomputed
        self._engine: Engine | None = None
        self._adapted: tuple[Vocabulary, CompiledGrammar] | None = None

    @property
    def vocabulary(self) -> Vocabulary:
        """The tokens that it was compiled for."""
        return self.contents.vocabulary

    def matcher(self, *, max_tokens: int | None = None) -> Matcher:
        """A matcher at the start of the text.

        With `max_tokens`, its masks also keep the text finishable within that many tokens; if no sentence
        is found to fit, this raises `BudgetError`.
        """
        if max_tokens is None:
            from grammarc_runtime.masks.matcher import Matcher

            return Matcher(self)
        from grammarc_runtime.masks.budget import BudgetMatcher

        return BudgetMatcher(self, whole_number("max_tokens", max_tokens))

    def for_vocabulary(self, vocabulary: Vocabulary) -> CompiledGrammar:
        """This grammar as it applies to a model's vocabulary, or `VocabularyError` if it does not.

        The model may have other padding ids and end tokens, and may treat a text token as a control token.
        """
        if not isinstance(vocabulary, Vocabulary):
            raise ArgumentError(f"expected a Vocabulary, not {type(vocabulary).__name__}")
        if vocabulary == self.vocabulary:
            return self
        adapted = self._adapted
        if adapted is None or adapted[0] != vocabulary:
            adapted = self._adapted = (
                vocabulary,
                CompiledGrammar(adapt(self.contents, vocabulary), self._limits, self._precomputed),
            )
        return adapted[1]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.grc` file. It appears whole or not at all, and the same inputs give the same bytes.

        A grammar that was compiled with `precompute=False` has its table completed first.
        """
        target = _as_path(path)
        if not self._precomputed:
            from grammarc_runtime.masks.closing import close_table

            table = close_table(self.contents.automaton, self.vocabulary, self._limits, progress=False)
            self.contents, self._precomputed = replace(self.contents, table=table), True
            self._engine = self._adapted = None
        try:
            with replacing(target) as draft:
                draft.write_bytes(artifact.encode(self.contents))
        except OSError as error:
            raise ArtifactError(f"{target}: cannot write the file: {error.strerror or error}") from None

    def describe(self) -> dict[str, Any]:
        """What `grammarc inspect --json` prints."""
        vocabulary, automaton, table = self.vocabulary, self.contents.automaton, self.contents.table
        return {
            "format_version": artifact.version_of(self.contents),
            "source": asdict(self.contents.origin),
            "vocabulary": {
                "tokens": len(vocabulary),
                "end_tokens": list(vocabulary.end_tokens),
                "special_tokens": len(vocabulary.special_tokens),
                "longest_token": vocabulary.longest_token,
            },
            "automaton": {
                "states": automaton.final.size - 1,
                "edges": automaton.edge_target.size,
                "calls": automaton.call_callee.size,
            },
            "masks": {
                "complete": table.complete,
                "entries": table.entry_keys.size,
                "token_sets": table.token_set_starts.size - 1,
                "bitsets": table.bases.size // mask_words(len(vocabulary)),
                "bytes": sum(getattr(array, "nbytes", 0) for array in vars(table).values()),
            },
        }

    def _current_engine(self, replacing: Engine | None = None) -> Engine:
        """The engine for new matchers. Passing it back as `replacing` starts a new one."""
        engine = self._engine
        if engine is None or engine is replacing:
            engine = self._engine = self._new_engine()
        return engine

    def _new_engine(self) -> Engine:
        from grammarc_runtime.masks.engine import Engine

        contents = self.contents
        return Engine(contents.automaton, contents.table, self.vocabulary, self._limits.max_cache_bytes)

    @cached_property
    def _short_sentence(self) -> tuple[int, ...] | None:
        from grammarc_runtime.masks.endings import find_short_sentence

        # A new engine, so that how far the search gets does not depend on what has been memoized.
        return find_short_sentence(self._new_engine(), self._limits.max_budget_work)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (artifact.encode(self.contents), self._limits, self._precomputed)

    def __repr__(self) -> str:
        origin = self.contents.origin
        return f"<CompiledGrammar {origin.name or origin.syntax} for {len(self.vocabulary):,} tokens>"


def load(path: str | os.PathLike[str], *, limits: Limits | None = None) -> CompiledGrammar:
    """Read a `.grc` file, or raise `ArtifactError`."""
    source = _as_path(path)
    try:
        with source.open("rb", buffering=0) as file:
            # Only a .grc is read whole: a model given by mistake may be larger than memory.
            data = file.read(artifact.HEADER.size)
            if data.startswith(artifact.MAGIC):
                file.seek(0)
                data = file.readall()
    except OSError as error:
        raise ArtifactError(f"{source}: cannot read the file: {error.strerror}") from None
    return CompiledGrammar(artifact.decode(data, str(source)), checked_limits(limits))


def _unpickle(data: bytes, limits: Limits, precomputed: bool = True) -> CompiledGrammar:
    return CompiledGrammar(artifact.decode(data, "a pickled grammar"), limits, precomputed)


def _as_path(path: str | os.PathLike[str]) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise ArgumentError(f"expected the path of a .grc file, not {path!r:.80}")
    return Path(path)
