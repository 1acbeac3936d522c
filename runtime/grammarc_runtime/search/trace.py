"""Records what a search looked at, and how much of the model's probability the grammar took away there."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from grammarc_runtime.search.backend import Tokens
from grammarc_runtime.search.ranker import Mask, allowed_tokens, allows
from grammarc_runtime.search.tree import Position


@dataclass(frozen=True, kw_only=True, slots=True)
class Visit:
    """One text so far. The shares and `favourite` are about the token that follows it."""

    step: int
    """Which batch decoded it, from 1."""
    tokens: Tokens
    logprob: float
    removed_by_grammar: float
    removed_by_budget: float
    """Of tokens that the grammar allows, but after which the text might not finish in time."""
    favourite: int
    favourite_probability: float
    favourite_allowed: bool


class Trace:
    """An `Observer` that keeps a `Visit` for each position."""

    def __init__(self) -> None:
        self.visits: list[Visit] = []

    def __call__(self, step: int, position: Position) -> None:
        probabilities = np.exp(position.logits.astype(np.float64) - position.normalizer)

        def share(mask: Mask) -> float:
            return float(probabilities[allowed_tokens(mask)].sum())

        in_grammar = share(position.grammar_mask)
        usable = position.safe_mask if position.hypothesis.budgeted else position.fitting_mask
        in_budget = share(usable) + float(probabilities[position.ends].sum())
        favourite = int(probabilities.argmax())
        self.visits.append(
            Visit(
                step=step,
                tokens=position.hypothesis.tokens,
                logprob=position.hypothesis.logprob,
                removed_by_grammar=max(0.0, 1 - in_grammar),
                removed_by_budget=max(0.0, in_grammar - in_budget),
                favourite=favourite,
                favourite_probability=float(probabilities[favourite]),
                favourite_allowed=allows(position.grammar_mask, favourite),
            )
        )
