"""What searches return, and in which order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np


@dataclass(frozen=True, kw_only=True, slots=True)
class Result:
    """One generated text."""

    text: str
    """What the model wrote under the grammar."""
    tokens: list[int]
    """Without the end token, unless the grammar names it."""
    logprob: float
    """The model's own log-probability of `tokens`, not renormalized by the mask."""
    score: float
    """What the search ranks by: `logprob`, and by default that of ending there, under the penalties."""
    complete: bool
    """Whether `text` is a sentence. Always true unless the search was given `finish=False`."""
    proved: bool | None = None
    """Whether best-first search proved that nothing it left out scores higher; None from other searches."""
    forced: bool = False
    """Whether the budget changed this text: with more room, the search would have gone another way."""
    value: Any = field(default=None, compare=False)
    """For a JSON Schema, the parsed JSON; for a Python type, the validated object; otherwise None."""
    probability: float = field(default=1.0, compare=False)
    """Its share of the probability of the results that were returned with it."""
    reasoning: str | None = None
    """What the model wrote before the grammar applied, under `max_reasoning_tokens`."""

    def __setstate__(self, state: list[Any]) -> None:
        """A pickle holds the fields in order, and an old one lacks the last few."""
        for number, each in enumerate(fields(self)):
            object.__setattr__(self, each.name, state[number] if number < len(state) else each.default)


def ranked(results: Iterable[Result]) -> list[Result]:
    return sorted(results, key=lambda result: (not result.complete, -result.score))


class Findings:
    """The distinct answers so far, by `Tree.meaning`: each one's best spelling, and its whole weight."""

    def __init__(self) -> None:
        self.best: dict[str, Result] = {}
        self.log_weights: dict[str, float] = {}

    def add(self, meaning: str, result: Result, log_weight: float) -> None:
        self.best[meaning] = ranked([self.best.get(meaning, result), result])[0]
        self.log_weights[meaning] = float(np.logaddexp(self.log_weights.get(meaning, -np.inf), log_weight))


def shares(log_weights: Sequence[float]) -> list[float]:
    """Each weight's share of their sum; equal shares if all are zero."""
    if (largest := max(log_weights, default=-np.inf)) == -np.inf:
        return [1 / len(log_weights) for _ in log_weights]
    weights = np.exp(np.array(log_weights) - largest)
    return list((weights / weights.sum()).tolist())


def with_shares(results: Sequence[Result], log_weights: Sequence[float]) -> list[Result]:
    return [replace(r, probability=share) for r, share in zip(results, shares(log_weights), strict=True)]
