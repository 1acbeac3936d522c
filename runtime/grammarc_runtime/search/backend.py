"""What a search needs from a model. `grammarc_runtime.llama` implements it, and tests fake it.

A search never sees sequence ids, positions or the KV cache. It opens a `Session` on a prompt, and asks for
the logits that follow lists of tokens:

    session = backend.open(prompt, width=4, max_tokens=64)
    [first] = session.logits([Request(())])                      # after the prompt
    a, b = session.logits([Request((5,)), Request((9, 2), rows=2)])   # one batch; b[0] follows (9,)

Any request gets the right answer at any time, so there is nothing to fork, free or misuse. Only the cost
varies. The session remembers the last `width` token lists that it was asked about, and decodes only what
a request adds to the longest of them that it begins with. So ask about a whole level of a tree in one
call, after the level above it, and make `width` at least the size of the widest level. With a `width`
above twice that, the level above is remembered too.

Sessions on one backend may interleave, even across threads, at the price of decoding again what the other
displaced. Hold `Backend.lock` for a whole search to avoid that, but never while yielding to a caller.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.tokens.vocabulary import Vocabulary

Tokens: TypeAlias = tuple[int, ...]
Logits: TypeAlias = NDArray[np.float32]


class Request(NamedTuple):
    """`tokens` follow the prompt. `rows`, from 1 to len(tokens) + 1, is how many last positions to score."""

    tokens: Tokens
    rows: int = 1


class Session(Protocol):
    def logits(self, requests: Sequence[Request]) -> Iterator[Logits]:
        """Yield a (rows, vocabulary) array for each request, in order. Its last row follows all the tokens.

        The arrays stay valid, and must not be written to.
        """


class Backend(Protocol):
    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def context_length(self) -> int:
        """The most tokens that a prompt and one continuation may have together."""

    @property
    def lock(self) -> AbstractContextManager[object]:
        """Re-entrant. While one thread holds it, no other decodes."""

    def open(self, prompt: Tokens, *, width: int, max_tokens: int, reuse_prefix: bool = False) -> Session:
        """Decodes nothing yet. `reuse_prefix` keeps what `prompt` shares with the prompt before it."""

    def tokenize_continuation(self, text: bytes, after: bytes = b"") -> Tokens | None:
        """Text tokens that spell exactly `text`, split as the tokenizer would split it behind `after`.

        None if the tokenizer cannot spell it.
        """
