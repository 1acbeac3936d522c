"""Scores every option of a finite choice in one batch."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from grammarc_runtime.base.errors import ArgumentError, ModelError, VocabularyError
from grammarc_runtime.search.backend import Backend, Logits, Request, Session, Steps, Tokens, ask
from grammarc_runtime.search.ranker import normalizer_of
from grammarc_runtime.search.results import shares
from grammarc_runtime.search.running import room_after


def option_probabilities(
    backend: Backend, options: list[str], prompt: Tokens, *, count_end: bool, reuse_prefix: bool
) -> Steps[dict[str, float]]:
    """Each option's share of the probability that the options have together, the likeliest first."""
    spelled = {option: _tokens_of(backend, option) for option in options}
    longest = max(map(len, spelled.values()))
    room_after(backend, prompt, needed=longest)
    # Without the end token, nothing depends on the logits after an option's last token.
    decoded = [tokens if count_end else tokens[:-1] for tokens in spelled.values()]
    end_tokens = list(backend.vocabulary.end_tokens)
    candidates = list(spelled.values())

    def score(index: int, rows: Logits) -> float:
        pairs = zip(rows, candidates[index], strict=False)
        ending = _logprob(rows[-1], end_tokens) if count_end else 0.0
        return sum(_logprob(row, [token]) for row, token in pairs) + ending

    session = Session(prompt, width=len(spelled), max_tokens=longest, reuse_prefix=reuse_prefix)
    scores = yield from ask(session, [Request(tokens, len(tokens) + 1) for tokens in decoded], score)
    if max(scores) == -np.inf:
        raise ModelError("the model gives every option a probability of zero")
    return dict(sorted(zip(spelled, shares(scores), strict=True), key=lambda share: -share[1]))


def checked_options(options: object) -> list[str]:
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
