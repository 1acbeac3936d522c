"""Sampling, of many samples at once. Greedy search is the case of one sample at temperature 0."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.search.backend import Logits, Steps
from grammarc_runtime.search.options import Settings
from grammarc_runtime.search.ranker import Mask, Ranking, allowed_tokens, allows
from grammarc_runtime.search.results import Result, ranked, with_shares
from grammarc_runtime.search.tree import Candidates, Hypothesis, Position, Tree


class _Group(NamedTuple):
    """The samples that have drawn the same tokens so far, each by its own source of randomness."""

    hypothesis: Hypothesis
    samples: list[np.random.Generator]


class _Sampler:
    def __init__(self, tree: Tree) -> None:
        settings = tree.settings
        self._tree = tree
        self.groups = [_Group(tree.root, np.random.default_rng(settings.seed).spawn(settings.n))]
        self.results: list[Result] = []
        self._forced: set[np.random.Generator] = set()

    def walk(self, index: int, start: Position) -> list[_Group]:
        """Draw tokens for as long as their logits are at hand. Return the groups that need a decode."""
        tree, waiting = self._tree, []
        pending = [(start, self.groups[index].samples)]
        while pending:
            position, samples = pending.pop()
            for token, group in self._draw(position, samples).items():
                if token is None or token in position.ends:
                    self._finish(position.ending() or tree.result(position.hypothesis, None), group)
                    continue
                child = tree.extend(position.hypothesis, position.candidate(token))
                if result := tree.settled(child):
                    self._finish(result, group)
                elif child.logits is not None:
                    pending.append((tree.position(child, child.logits), group))
                else:
                    waiting.append(_Group(child, group))
        return waiting

    def _draw(
        self, position: Position, samples: list[np.random.Generator]
    ) -> dict[int | None, list[np.random.Generator]]:
        """The samples by the token that each drew, or by None at a dead end.

        Each draws as if there were no budget. Only one whose token does not fit draws again, and is forced.
        """
        tokens = dict(_draws(position, position.with_ends(position.open_mask), samples))
        if position.is_narrowed:
            usable = position.usable_mask
            unfit = [
                sample
                for sample, token in tokens.items()
                if token is not None and token not in position.open_ends and not allows(usable, token)
            ]
            self._forced.update(unfit)
            tokens.update(_draws(position, position.with_ends(usable), unfit) if unfit else ())
        drawn: dict[int | None, list[np.random.Generator]] = {}
        for sample, token in tokens.items():
            drawn.setdefault(token, []).append(sample)
        return drawn

    def _finish(self, result: Result, samples: list[np.random.Generator]) -> None:
        self.results += [
            replace(result, tokens=list(result.tokens), forced=result.forced or sample in self._forced)
            for sample in samples
        ]


def sample(tree: Tree, on_step: Callable[[Hypothesis], None]) -> Steps[list[Result]]:
    """`on_step` is given the first sample so far, before each decode."""
    sampler, session = _Sampler(tree), tree.open(tree.settings.n)
    while sampler.groups:
        hypotheses = [group.hypothesis for group in sampler.groups]
        on_step(hypotheses[0])
        following = yield from tree.evaluate(session, hypotheses, sampler.walk)
        sampler.groups = [group for groups in following for group in groups]
    results = ranked(filter(None, map(tree.validation.passed, sampler.results)))
    return with_shares(results, [tree.log_weight(result) for result in results])


def _draws(
    position: Position, mask: Mask, samples: list[np.random.Generator]
) -> Iterator[tuple[np.random.Generator, int | None]]:
    tokens = draws(position.logits, mask, position.tree.settings, samples, position.best)
    return zip(samples, tokens, strict=True)


def draws(
    logits: Logits,
    mask: Mask,
    settings: Settings,
    samples: list[np.random.Generator],
    best: Callable[[Mask, int], Candidates | Ranking],
) -> Iterator[int | None]:
    """A token for each sample, or None if the mask is empty. `best` ranks the logits."""
    top_k = 1 if settings.temperature == 0 else settings.top_k
    # Ranking also refuses logits that are not finite.
    tokens: NDArray[np.integer] = best(mask, top_k).tokens
    tokens = tokens if top_k else allowed_tokens(mask)
    tokens, weights = _weighed(tokens, logits[tokens].astype(np.float64), settings)
    cumulative = np.cumsum(weights)
    for random in samples:
        if len(tokens):
            yield int(tokens[np.searchsorted(cumulative[:-1], random.random() * cumulative[-1], "right")])
        else:
            yield None


def _weighed(
    tokens: NDArray[np.integer], logprobs: NDArray[np.float64], settings: Settings
) -> tuple[NDArray[np.integer], NDArray[np.float64]]:
    """Tokens and their weights after the temperature, top-p and min-p, in that order."""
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
