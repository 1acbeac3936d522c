"""Scores every option of a finite choice in one batch."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from grammarc_runtime.base.errors import ArgumentError, ModelError, VocabularyError
from grammarc_runtime.search.backend import Backend, Logits, Request, Tokens
from grammarc_runtime.search.ranker import normalizer_of
from grammarc_runtime.search.running import room_after


def option_probabilities(
    backend: Backend, options: Iterable[str], prompt: Tokens, *, count_end: bool, reuse_prefix: bool
) -> dict[str, float]:
    """Each option's share of the probability that the options have together, the likeliest first."""
    spelled = {option: _tokens_of(backend, option) for option in _checked_options(options)}
    longest = max(map(len, spelled.values()))
    room_after(backend, prompt, needed=longest)
    # Without the end token, nothing depends on the logits after an option's last token.
    decoded = [tokens if count_end else tokens[:-1] for tokens in spelled.values()]
    end_tokens = list(backend.vocabulary.end_tokens)
    with backend.lock:
        session = backend.open(prompt, width=len(spelled), max_tokens=longest, reuse_prefix=reuse_prefix)
        answers = session.logits([Request(tokens, len(tokens) + 1) for tokens in decoded])
        scores = np.array(
            [
                sum(_logprob(row, [token]) for row, token in zip(rows, tokens, strict=False))
                + (_logprob(rows[-1], end_tokens) if count_end else 0.0)
                for tokens, rows in zip(spelled.values(), answers, strict=True)
            ]
        )
    if scores.max() == -np.inf:
        raise ModelError("the model gives every option a probability of zero")
    weights = np.exp(scores - scores.max())
    shares = zip(spelled, (weights / weights.sum()).tolist(), strict=True)
    return dict(sorted(shares, key=lambda share: -share[1]))


def _checked_options(options: object) -> list[str]:
    if isinstance(options, str | bytes) or not isinstance(options, Iterable):
        raise ArgumentError(f'options must be a list of strings, such as ["yes", "no"], not {options!r:.60}')
    listed = list(options)
    if not listed:
        raise ArgumentError("options is empty; give at least one")
    for option in listed:
        if not isinstance(option, str):
            raise ArgumentError(f"each option must be a str, not {option!r:.60}")
    return listed


def _tokens_of(backend: Backend, option: str) -> Tokens:
    tokens = backend.tokenize_continuation(option.encode(errors="surrogatepass"))
    if tokens is None:
        raise VocabularyError(f"the model's tokenizer cannot spell the option {option!r:.60}")
    return tokens


def _logprob(logits: Logits, any_of: list[int]) -> float:
    normalizer = normalizer_of(logits)
    return float(np.logaddexp.reduce(logits[any_of].astype(np.float64))) - normalizer
