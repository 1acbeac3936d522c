"""Reasoning before an answer: free text on a budget of its own, which then becomes part of the prompt."""

from __future__ import annotations

import codecs
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from grammarc_runtime.base.errors import RejectionError
from grammarc_runtime.search.backend import Ask, Backend, Request, Session, Steps, Tokens
from grammarc_runtime.search.options import Settings
from grammarc_runtime.search.ranker import rank, without_tokens
from grammarc_runtime.search.results import Result, ranked, with_shares
from grammarc_runtime.search.sampling import draws
from grammarc_runtime.search.steering import Steering
from grammarc_runtime.search.tree import Hypothesis
from grammarc_runtime.tokens.tables import mask_words
from grammarc_runtime.tokens.vocabulary import Vocabulary


@dataclass(frozen=True)
class OpenReasoning:
    """A prompt after which the model reasons, until it writes `stop`. `closing` then leads to the answer."""

    tokens: Tokens
    stop: str
    closing: Tokens


Start: TypeAlias = Tokens | OpenReasoning
"""Where a search starts."""


@dataclass
class Written:
    """What a search has written so far. It only grows. Only sampling has an answer before its end."""

    reasoning: str = ""
    reasoning_tokens: int = 0
    answer: Hypothesis | None = None

    @property
    def text(self) -> bytes:
        return self.answer.text if self.answer else b""


def tokens_of(start: Start) -> Tokens:
    return start.tokens if isinstance(start, OpenReasoning) else start


def trimmed(tokens: Tokens, vocabulary: Vocabulary) -> Tokens:
    """Without the whitespace at their end, as a closing has its own."""
    end = len(tokens)
    while end and vocabulary.pieces[tokens[end - 1]].isspace():
        end -= 1
    return tokens[:end]


def reason_and_answer(
    backend: Backend,
    start: OpenReasoning,
    settings: Settings,
    answer_room: int,
    answer: Callable[[Tokens, Settings], Steps[list[Result]]],
    written: Written,
) -> Steps[list[Result]]:
    """Each sample reasons for itself. The results of the other searches share one greedy reasoning."""
    is_sampling = settings.search == "sample"
    spare = backend.context_length - len(start.tokens) - len(start.closing) - answer_room
    budget = min(settings.max_reasoning_tokens or 0, spare)
    for_reasoning = settings if is_sampling else replace(settings, temperature=0)
    results: list[Result] = []
    rejection = None
    for random in np.random.default_rng(settings.seed).spawn(settings.n if is_sampling else 1):
        written.reasoning = ""
        thought = yield from _reason(backend, start, for_reasoning, budget, random, written)
        own = replace(settings, n=1, seed=int(random.integers(2**63))) if is_sampling else settings
        closed = trimmed(start.tokens + thought, backend.vocabulary) + start.closing
        try:
            found = yield from answer(closed, replace(own, reuse_prefix=True))
        except RejectionError as error:
            found, rejection = [], rejection or error
        results += [replace(result, reasoning=written.reasoning or None) for result in found]
    if rejection and not results:
        raise rejection
    if not is_sampling:
        return results
    results = ranked(results)
    lengths = (max(1, len(result.tokens)) ** settings.length_penalty for result in results)
    return with_shares(results, [each.score * length for each, length in zip(results, lengths, strict=True)])


def _reason(
    backend: Backend,
    start: OpenReasoning,
    settings: Settings,
    budget: int,
    random: np.random.Generator,
    written: Written,
) -> Steps[Tokens]:
    """The tokens before the stop. Any control token ends the reasoning too, as the model has left it."""
    pieces, steering, stop = backend.vocabulary.pieces, Steering(backend, settings), start.stop.encode()
    mask = np.full(mask_words(len(pieces)), -1, np.int32)
    mask = without_tokens(mask, [*steering.banned, *range(len(pieces), 32 * mask.size)])
    session = Session(start.tokens, width=1, max_tokens=budget, reuse_prefix=settings.reuse_prefix)
    tokens: Tokens = ()
    text = b""
    while len(tokens) < budget and stop not in text:
        [[logits]] = yield Ask(session, [Request(tokens)])
        logits = steering.steered(logits, tokens)
        [token] = draws(logits, mask, settings, [random], partial(rank, logits))
        if token is None or not pieces[token]:
            break
        tokens, text = (*tokens, token), text + pieces[token]
        written.reasoning_tokens += 1
        written.reasoning = _before(text, stop).decode(errors="ignore").strip()
    # The last tokens may hold the stop, a part of it, or a part of a character.
    kept = _before(text, stop)
    kept = kept[: len(kept) - _unfinished_bytes(kept)]
    while len(text) > len(kept):
        tokens, text = tokens[:-1], text[: -len(pieces[tokens[-1]])]
    return tokens + (
        (backend.tokenize_continuation(kept[len(text) :], text[-32:]) or ()) if kept != text else ()
    )


def _before(text: bytes, stop: bytes) -> bytes:
    """The text up to the stop, or to what may be the start of it."""
    if stop in text:
        return text.partition(stop)[0]
    return text.removesuffix(
        next(stop[:end] for end in range(len(stop), -1, -1) if text.endswith(stop[:end]))
    )


def _unfinished_bytes(text: bytes) -> int:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="ignore")
    decoder.decode(text)
    return len(decoder.getstate()[0])
