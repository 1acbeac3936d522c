"""What searches return, and in which order."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True, slots=True)
class Result:
    """One generated text."""

    text: str
    tokens: list[int]
    """Without the end token, unless the grammar names it."""
    logprob: float
    """The model's own log-probability of `tokens`, not renormalized by the mask."""
    score: float
    """`logprob`, plus by default the log-probability of ending there, under the length penalty."""
    complete: bool
    """Whether `text` is a sentence. Always true unless the search was given `finish=False`."""
    proved: bool | None = None
    """Whether best-first search proved that nothing it left out scores higher; None from other searches."""


def ranked(results: Iterable[Result]) -> list[Result]:
    return sorted(results, key=lambda result: (not result.complete, -result.score))
