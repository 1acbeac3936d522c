"""Sampling, of many samples at once. Greedy search is the case of one sample at temperature 0."""

from __future__ import annotations

from collections.abc import Generator, Iterator

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.search.options import Settings
from grammarc_runtime.search.ranker import Mask, allowed_tokens
from grammarc_runtime.search.results import Result, ranked
from grammarc_runtime.search.tree import Hypothesis, Position, Tree

# The samples that have drawn the same tokens so far, each by its own source of randomness.
_Group = tuple[Hypothesis, list[np.random.Generator]]


def sample(tree: Tree) -> Generator[Hypothesis, None, list[Result]]:
    """Yield each hypothesis just before it is decoded, and return the results."""
    settings = tree.settings
    session = tree.open(settings.n)
    groups: list[_Group] = [(tree.root, np.random.default_rng(settings.seed).spawn(settings.n))]
    results: list[Result] = []
    while groups:
        hypotheses = [hypothesis for hypothesis, _ in groups]
        yield from hypotheses
        positions = zip(tree.evaluate(session, hypotheses), groups, strict=True)
        groups = [new for position, (_, samples) in positions for new in _walk(position, samples, results)]
    return ranked(results)


def _walk(start: Position, samples: list[np.random.Generator], results: list[Result]) -> Iterator[_Group]:
    """Draw tokens for as long as their logits are at hand. Yield the groups that need a decode."""
    tree = start.tree
    pending = [(start, samples)]
    while pending:
        position, samples = pending.pop()
        drawn = _draw(position, samples)
        if not drawn:
            results += [tree.result(position.hypothesis, None) for _ in samples]
        for token, group in drawn.items():
            if token in position.ends:
                results += filter(None, (position.ending() for _ in group))
                continue
            child = tree.extend(position.hypothesis, token, position.logprob(token))
            if tree.settled(child):
                results += filter(None, (tree.settled(child) for _ in group))
            elif child.logits is not None:
                pending.append((tree.position(child, child.logits), group))
            else:
                yield child, group


def _draw(position: Position, samples: list[np.random.Generator]) -> dict[int, list[np.random.Generator]]:
    """The samples by the token that each drew. Empty at a dead end."""
    settings = position.tree.settings
    choices = position.with_ends(position.safe_mask if settings.finish else position.fitting_mask)
    tokens, weights = _candidates(position, choices, settings)
    drawn: dict[int, list[np.random.Generator]] = {}
    if len(tokens):
        cumulative = np.cumsum(weights)
        for random in samples:
            place = np.searchsorted(cumulative[:-1], random.random() * cumulative[-1], side="right")
            drawn.setdefault(int(tokens[place]), []).append(random)
    return drawn


def _candidates(
    position: Position, mask: Mask, settings: Settings
) -> tuple[NDArray[np.integer], NDArray[np.float64]]:
    """Tokens and their weights after the mask, the temperature, top-k, top-p and min-p, in that order."""
    tokens: NDArray[np.integer]
    if top_k := 1 if settings.temperature == 0 else settings.top_k:
        tokens, logprobs, _ = position.best(mask, top_k)
    else:
        tokens = allowed_tokens(mask)
        logprobs = position.logits[tokens].astype(np.float64) - position.normalizer
    if len(tokens) <= 1 or logprobs.max() == -np.inf:
        return tokens, np.ones(len(tokens))
    with np.errstate(over="ignore", under="ignore"):
        weights = np.exp((logprobs - logprobs.max()) / settings.temperature)
    if settings.top_p < 1:
        total = weights.sum()
        # Tokens below this weight together hold less than what top-p discards, so they need no sorting.
        kept = np.flatnonzero(weights >= min(1, (1 - settings.top_p) * total / len(weights)))
        kept = kept[np.argsort(-weights[kept], kind="stable")]
        kept = kept[: np.searchsorted(np.cumsum(weights[kept]), settings.top_p * total) + 1]
        tokens, weights = tokens[kept], weights[kept]
    if settings.min_p:
        tokens, weights = tokens[weights >= settings.min_p], weights[weights >= settings.min_p]
    return tokens, weights
