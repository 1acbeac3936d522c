"""What a search needs from a model. `grammarc_runtime.llama` implements it, and tests fake it.

A search is a generator. It never sees sequence ids, positions or the KV cache: it yields what it wants to
know, and is sent the logits. So a `Scheduler` can put the requests of many searches into one batch.

    session = Session(prompt, width=4, max_tokens=64)
    [first] = yield Ask(session, [Request(())])                          # after the prompt
    a, b = yield Ask(session, [Request((5,)), Request((9, 2), rows=2)])  # b[0] follows (9,)

Any request gets the right answer at any time, so there is nothing to fork, free or misuse. Only the cost
varies. The backend remembers the last `width` token lists that a session asked about, and decodes only what
a request adds to the longest of them that it begins with. So ask about a whole level of a tree at once,
after the level above it, and make `width` at least the size of the widest level. With a `width` above twice
that, the level above is remembered too.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.tokens.vocabulary import Vocabulary

Tokens: TypeAlias = tuple[int, ...]
Logits: TypeAlias = NDArray[np.float32]
Outcome = TypeVar("Outcome")

MAX_WIDTH = 254
"""The most token lists remembered for a session: llama.cpp has 256 sequences, and prompts need two."""
MAX_ROWS = 512
"""Bounds the memory of one batch's logits: 512 MB with the largest vocabularies."""


@dataclass(frozen=True, eq=False)
class Session:
    """A prompt, and how much will be asked about it. `reuse_prefix` keeps what it shares with others."""

    prompt: Tokens
    _: KW_ONLY
    width: int
    max_tokens: int
    reuse_prefix: bool = False


class Request(NamedTuple):
    """`tokens` follow the prompt. `rows`, from 1 to len(tokens) + 1, is how many last positions to score."""

    tokens: Tokens
    rows: int = 1


class Ask(NamedTuple):
    """One step of one search. Each request is answered with a read-only (rows, vocabulary) array."""

    session: Session
    requests: Sequence[Request]


Steps: TypeAlias = Generator[Ask, list[Logits], Outcome]
"""A search, or a part of one, that ends with an `Outcome`."""


def ask(
    session: Session, requests: Sequence[Request], read: Callable[[int, Logits], Outcome]
) -> Steps[list[Outcome]]:
    """What `read(index, logits)` makes of each answer. Too many for one batch are never in memory at once."""
    outcomes: list[Outcome] = []
    while (start := len(outcomes)) < len(requests):
        batch = list(requests[start : start + min(session.width, MAX_WIDTH)])
        while len(batch) > 1 and sum(request.rows for request in batch) > MAX_ROWS:
            batch.pop()
        answers = yield Ask(session, batch)
        outcomes += [read(index, logits) for index, logits in enumerate(answers, start)]
    return outcomes


class Backend(Protocol):
    """Only a model's `Scheduler` calls `admitted`, `decode` and `release`, from one thread at a time."""

    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def suppressed_tokens(self) -> Tokens:
        """The tokens that the model's file says are never to be generated."""

    @property
    def context_length(self) -> int:
        """The most tokens that a prompt and one continuation may have together."""

    def tokenize_continuation(self, text: bytes, after: bytes = b"") -> Tokens | None:
        """Text tokens that spell exactly `text`, split as the tokenizer would split it behind `after`.

        None if the tokenizer cannot spell it.
        """

    def admitted(self, asks: Sequence[Ask]) -> int:
        """How many of these, from the first, fit in one batch: at least one."""

    def decode(self, asks: Sequence[Ask]) -> list[list[Logits]]:
        """The answers to all, from one batch. Each is of another session."""

    def release(self, session: Session) -> None:
        """The session will ask no more."""
