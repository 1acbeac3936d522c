"""Running a search on a backend: all the checks, then the search that the options ask for."""

from __future__ import annotations

import codecs
import weakref
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from grammarc_runtime.base.errors import ArgumentError, BudgetError, ModelError, VocabularyError
from grammarc_runtime.search.backend import Backend, Steps, Tokens
from grammarc_runtime.search.beam import beam_search
from grammarc_runtime.search.best_first import best_first_search
from grammarc_runtime.search.options import DEFAULT_MAX_TOKENS, Settings
from grammarc_runtime.search.particles import particle_search
from grammarc_runtime.search.reasoning import OpenReasoning, Start, Written, reason_and_answer
from grammarc_runtime.search.results import Result
from grammarc_runtime.search.sampling import sample
from grammarc_runtime.search.scheduler import Job, Scheduler
from grammarc_runtime.search.tree import Observer, Tree
from grammarc_runtime.search.values import parsed

if TYPE_CHECKING:
    from grammarc_runtime.masks.compiled import CompiledGrammar


def start_search(
    backend: Backend,
    grammar: CompiledGrammar,
    prompt: Start,
    settings: Settings,
    observer: Observer | None = None,
    written: Written | None = None,
) -> Steps[list[Result]]:
    """The search, for a `Scheduler` to run. What is wrong with the arguments is raised at once.

    A sampling search keeps `written` up to date.
    """
    written = written or Written()
    if isinstance(prompt, OpenReasoning):
        room = plant_tree(backend, grammar, prompt.tokens + prompt.closing, settings).max_tokens

        def answer(closed: Tokens, own: Settings) -> Steps[list[Result]]:
            return start_search(backend, grammar, closed, own, observer, written)

        return reason_and_answer(backend, prompt, settings, room, answer, written)
    tree = plant_tree(backend, grammar, prompt, settings, observer)
    match settings.search:
        case "beam":
            steps = beam_search(tree, settings.beams, settings.n)
        case "best-first":
            steps = best_first_search(tree)
        case "particles":
            steps = particle_search(tree)
        case "sample":
            steps = sample(tree, partial(setattr, written, "answer"))
    return _finished(steps, tree)


def run_search(
    scheduler: Scheduler,
    grammar: CompiledGrammar,
    prompt: Start,
    settings: Settings,
    observer: Observer | None = None,
) -> list[Result]:
    return scheduler.run(start_search(scheduler.backend, grammar, prompt, settings, observer))


class Stream(Iterator[str]):
    """Pieces of text, each of whole characters. Once they run out, `result` is set."""

    def __init__(
        self,
        scheduler: Scheduler,
        grammar: CompiledGrammar,
        prompt: Start,
        settings: Settings,
    ) -> None:
        check_streamable(settings)
        self.result: Result | None = None
        # The search must not refer to the stream, so that it is cancelled when the stream is dropped.
        self._written = Written()
        self._scheduler = scheduler
        self._job = Job(start_search(scheduler.backend, grammar, prompt, settings, written=self._written))
        weakref.finalize(self, self._job.cancel)
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._reasoning_sent = self._bytes_read = self._characters_sent = 0
        self._is_over = False

    def __next__(self) -> str:
        while True:
            if piece := self._next_pieces()[1]:
                return piece

    def close(self) -> None:
        """Stop before the next step. Any thread may call it. Dropping the stream does the same."""
        self._is_over = True
        self._scheduler.cancel([self._job])

    def with_reasoning(self) -> Iterator[tuple[str, str]]:
        """Internal: what is new of the reasoning and of the text. Either may be empty."""
        return iter(self._next_pieces, None)

    def _next_pieces(self) -> tuple[str, str]:
        if not self._is_over:
            self._scheduler.wait([self._job], self._has_news)
        if self._is_over:
            raise StopIteration
        # The reasoning is read last, as it is whole once there is any answer.
        piece = self._last_piece() if self._job.done else self._next_piece()
        thought = self._written.reasoning[self._reasoning_sent :]
        self._reasoning_sent += len(thought)
        return thought, piece

    def _has_news(self) -> bool:
        reasoning, answer = self._written.reasoning, self._written.text
        return self._job.done or len(reasoning) > self._reasoning_sent or len(answer) > self._bytes_read

    def _next_piece(self) -> str:
        text = self._written.text
        piece, self._bytes_read = self._decoder.decode(text[self._bytes_read :]), len(text)
        self._characters_sent += len(piece)
        return piece

    def _last_piece(self) -> str:
        self._is_over = True
        [self.result] = self._job.outcome()
        return self.result.text[self._characters_sent :]


def check_streamable(settings: Settings) -> None:
    if settings.search != "sample" or settings.n != 1:
        raise ArgumentError(
            "only one greedy or sampled text can be streamed, because other searches revise theirs; "
            "leave out beams, n, particles and max_nodes, or do not stream"
        )


def plant_tree(
    backend: Backend,
    grammar: CompiledGrammar,
    prompt: Tokens,
    settings: Settings,
    observer: Observer | None = None,
) -> Tree:
    """Raises whatever is wrong with the grammar, the prompt or the budget. Decodes nothing."""
    grammar = fitted_grammar(backend, grammar)
    asked = DEFAULT_MAX_TOKENS if settings.max_tokens is None else settings.max_tokens
    max_tokens = min(asked, room_after(backend, prompt, needed=min(1, asked)))
    try:
        return Tree(backend, grammar, prompt, settings, max_tokens, observer)
    except BudgetError as error:
        if max_tokens < asked and error.needed is not None:
            room_after(backend, prompt, needed=error.needed)
        raise


def fitted_grammar(backend: Backend, grammar: CompiledGrammar) -> CompiledGrammar:
    from grammarc_runtime.masks.compiled import CompiledGrammar

    if not isinstance(grammar, CompiledGrammar):
        raise ArgumentError(
            f"grammar must be a compiled grammar, not a {type(grammar).__name__}; "
            "use grammarc_runtime.load(path), or grammarc.generate, which compiles"
        )
    return grammar.for_vocabulary(backend.vocabulary)


def room_after(backend: Backend, prompt: Tokens, *, needed: int) -> int:
    """How many tokens fit in the context behind `prompt`, which must be at least `needed`."""
    room = backend.context_length - len(prompt)
    if room < needed:
        raise ModelError(
            f"the prompt is too long: it has {len(prompt):,} tokens and the answer needs {needed:,} more, "
            f"but the context holds {backend.context_length:,}; shorten it, or raise n_ctx (--n-ctx)"
        )
    return room


def dead_end(tree: Tree) -> VocabularyError:
    bans = ", or a token that logit_bias or the model's file bans" if tree.steering.banned else ""
    return VocabularyError(
        f"the search reached a dead end, where the grammar needs a byte that no token supplies{bans}; "
        "try more beams or a larger max_tokens, or leave that text out of the grammar"
    )


def _finished(steps: Steps[list[Result]], tree: Tree) -> Steps[list[Result]]:
    """The results with their values, if they keep the promise to finish."""
    results = yield from steps
    if not results:
        tree.validation.raise_rejection()
    if not results or (tree.settings.finish and not all(result.complete for result in results)):
        raise dead_end(tree)
    if tree.is_json and tree.settings.value_of is None:
        return [replace(each, value=parsed(each.text)) if each.complete else each for each in results]
    return results
