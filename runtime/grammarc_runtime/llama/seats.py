"""The sequences of the KV cache that one session has: its prompt, and the continuations last asked about."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from grammarc_runtime.llama.context import Context, Extension
from grammarc_runtime.search.backend import Logits, Request, Tokens


class HeldPrompt(NamedTuple):
    sequence: int
    tokens: Tokens
    logits: Logits
    was_pieced: bool
    """A prompt decoded in pieces gives slightly different logits, which only `reuse_prefix` accepts."""


class Seat:
    def __init__(self, prompt: HeldPrompt, sequences: list[int]) -> None:
        self.prompt, self.sequences = prompt, sequences
        # Continuations by their tokens, the least recently used first.
        self._held: dict[Tokens, int] = {}
        self._unused = sequences[::-1]

    def place(self, context: Context, requests: Sequence[Request]) -> list[Extension]:
        """Give each token list a sequence that holds as much of it as can be had, and say what is left."""
        rows_by_tokens = _rows_by_tokens(requests)
        lengths = sorted(set(map(len, self._held)), reverse=True)
        bases = {
            tokens: next(
                (tokens[:n] for n in lengths if n <= len(tokens) - rows and tokens[:n] in self._held), ()
            )
            for tokens, rows in rows_by_tokens.items()
        }
        children = Counter(base for base in bases.values() if base)
        sources = {(): self.prompt.sequence} | {base: self._held.pop(base) for base in children}
        for tokens in bases.keys() & self._held.keys():
            context.drop(self._held[tokens])
            self._unused.append(self._held.pop(tokens))
        # With too few sequences to keep the parents, the last child of each takes its parent's.
        crowded = len(self._unused) + len(self._held) < len(bases)
        placed, extensions = {}, []
        for tokens, base in bases.items():
            children[base] -= 1
            if base and not children[base] and (crowded or base in bases):
                sequence = sources.pop(base)
            else:
                sequence = self._unused.pop() if self._unused else self._held.pop(next(iter(self._held)))
                context.fork(sources[base], sequence)
            placed[tokens] = sequence
            extensions.append(Extension(sequence, tokens[len(base) :], rows_by_tokens[tokens]))
        del sources[()]
        self._held |= sources | placed
        return extensions

    def answers(self, requests: Sequence[Request], logits: Logits) -> list[Logits]:
        """Cut the rows that came of `place` into one array for each request."""
        rows_by_tokens = _rows_by_tokens(requests)
        ends = {(): 0, **dict(zip(rows_by_tokens, accumulate(rows_by_tokens.values()), strict=True))}
        answers = []
        for tokens, rows in requests:
            answer = logits[ends[tokens] - min(rows, len(tokens)) : ends[tokens]]
            answers.append(np.concatenate([self.prompt.logits, answer]) if rows > len(tokens) else answer)
        return answers


def _rows_by_tokens(requests: Sequence[Request]) -> dict[Tokens, int]:
    """The rows to decode. Equal token lists share a sequence, and the row after the prompt is known."""
    rows_by_tokens: dict[Tokens, int] = {}
    for tokens, rows in requests:
        if tokens:
            rows_by_tokens[tokens] = max(min(rows, len(tokens)), rows_by_tokens.get(tokens, 0))
    return rows_by_tokens
