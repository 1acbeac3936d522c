"""Running a search on a backend: all the checks, then the search that the options ask for."""

from __future__ import annotations

import codecs
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

from grammarc_runtime.base.errors import ArgumentError, BudgetError, ModelError, VocabularyError
from grammarc_runtime.search.backend import Backend, Tokens
from grammarc_runtime.search.beam import beam_search
from grammarc_runtime.search.best_first import best_first_search
from grammarc_runtime.search.options import DEFAULT_MAX_TOKENS, Settings
from grammarc_runtime.search.results import Result
from grammarc_runtime.search.sampling import sample
from grammarc_runtime.search.tree import Hypothesis, Observer, Tree

if TYPE_CHECKING:
    from grammarc_runtime.masks.compiled import CompiledGrammar


def run_search(
    backend: Backend,
    grammar: CompiledGrammar,
    prompt: Tokens,
    settings: Settings,
    observer: Observer | None = None,
) -> list[Result]:
    tree = plant_tree(backend, grammar, prompt, settings, observer)
    with backend.lock:
        if settings.search == "beam":
            results = beam_search(tree, settings.beams, settings.n)
        elif settings.search == "best-first":
            results = best_first_search(tree)
        else:
            results = _outcome(sample(tree))
    return _kept_promise(results, settings)


class Stream(Iterator[str]):
    """Pieces of text, each of whole characters. Once they run out, `result` is set."""

    def __init__(
        self, backend: Backend, grammar: CompiledGrammar, prompt: Tokens, settings: Settings
    ) -> None:
        check_streamable(settings)
        self.result: Result | None = None
        self._pieces = self._produce(plant_tree(backend, grammar, prompt, settings))

    def __next__(self) -> str:
        return next(self._pieces)

    def close(self) -> None:
        """Stop early. An abandoned stream holds nothing of the model's, so this is optional."""
        self._pieces.close()

    def _produce(self, tree: Tree) -> Generator[str, None, None]:
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        steps = sample(tree)
        bytes_read = characters_sent = 0
        while True:
            try:
                text = next(steps).text
            except StopIteration as stop:
                [result] = _kept_promise(stop.value, tree.settings)
                break
            piece, bytes_read = decoder.decode(text[bytes_read:]), len(text)
            characters_sent += len(piece)
            if piece:
                yield piece
        self.result = result
        if rest := result.text[characters_sent:]:
            yield rest


def check_streamable(settings: Settings) -> None:
    if settings.search != "sample" or settings.n != 1:
        raise ArgumentError(
            "only one greedy or sampled text can be streamed, because other searches revise theirs; "
            "leave out beams, n and max_nodes, or do not stream"
        )


def plant_tree(
    backend: Backend,
    grammar: CompiledGrammar,
    prompt: Tokens,
    settings: Settings,
    observer: Observer | None = None,
) -> Tree:
    """Raises whatever is wrong with the grammar, the prompt or the budget. Decodes nothing."""
    from grammarc_runtime.masks.compiled import CompiledGrammar

    if not isinstance(grammar, CompiledGrammar):
        raise ArgumentError(
            f"grammar must be a compiled grammar, not a {type(grammar).__name__}; "
            "use grammarc_runtime.load(path), or grammarc.generate, which compiles"
        )
    grammar = grammar.for_vocabulary(backend.vocabulary)
    asked = DEFAULT_MAX_TOKENS if settings.max_tokens is None else settings.max_tokens
    max_tokens = min(asked, room_after(backend, prompt, needed=min(1, asked)))
    try:
        budgeted = grammar.matcher(max_tokens=max_tokens) if settings.finish else None
    except BudgetError as error:
        if max_tokens < asked and error.needed is not None:
            room_after(backend, prompt, needed=error.needed)
        raise
    root = Hypothesis((), b"", 0.0, grammar.matcher(), budgeted)
    return Tree(backend, prompt, root, settings, max_tokens, observer)


def room_after(backend: Backend, prompt: Tokens, *, needed: int) -> int:
    """How many tokens fit in the context behind `prompt`, which must be at least `needed`."""
    room = backend.context_length - len(prompt)
    if room < needed:
        raise ModelError(
            f"the prompt is too long: it has {len(prompt):,} tokens and the answer needs {needed:,} more, "
            f"but the context holds {backend.context_length:,}; shorten it, or raise n_ctx (--n-ctx)"
        )
    return room


def _outcome(steps: Generator[Hypothesis, None, list[Result]]) -> list[Result]:
    while True:
        try:
            next(steps)
        except StopIteration as stop:
            results: list[Result] = stop.value
            return results


def _kept_promise(results: list[Result], settings: Settings) -> list[Result]:
    if not results or (settings.finish and not all(result.complete for result in results)):
        raise VocabularyError(
            "the search reached a dead end, where the grammar needs a byte that no token supplies; "
            "try more beams, or leave that text out of the grammar"
        )
    return results
