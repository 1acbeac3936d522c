"""Sequential Monte Carlo: samples from the model's own distribution over the grammar's sentences.

Sampling under masks does not give that. After "a" the grammar may leave the model only tokens that it finds
absurd, and yet a sample that began with "a" goes on as if they were certain. So each *particle* is such a
sample, weighted by the probability that its masks left. When a few particles hold most of the weight, the
set is drawn again by weight, which forks the heavy ones and drops the light.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.search.backend import Steps
from grammarc_runtime.search.ranker import allowed_tokens
from grammarc_runtime.search.results import Findings, Result, shares, with_shares
from grammarc_runtime.search.tree import Hypothesis, Position, Tree

_State: TypeAlias = Hypothesis | Result

# The set is drawn again when its effective size falls below this share of the particles.
_LEAST_EFFECTIVE_SHARE = 0.5
# Stands for a probability of zero, so that the text is finished even if the model likes no way to do that.
_LEAST_MERIT = -1e4


class _Particle(NamedTuple):
    state: _State
    log_weight: float


def particle_search(tree: Tree) -> Steps[list[Result]]:
    """The distinct answers that the particles end with, the heaviest first."""
    search = _ParticleSearch(tree)
    session = tree.open(tree.settings.particles)
    while hypotheses := search.gather():
        yield from tree.evaluate(session, hypotheses, search.move)
        search.resample()
    return search.results()


class _ParticleSearch:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._random = np.random.default_rng(tree.settings.seed)
        self._particles = [_Particle(tree.root, 0.0)] * tree.settings.particles
        # The hypotheses being decoded, each with the weights of the particles that share it.
        self._moving: list[tuple[Hypothesis, list[float]]] = []
        # The weight that the budget has taken away, on the same scale.
        self._log_lost = -math.inf

    def gather(self) -> list[Hypothesis]:
        """Take out the particles that are under way, and return their distinct hypotheses."""
        groups: dict[Hypothesis, list[float]] = {}
        for state, log_weight in self._particles:
            if isinstance(state, Hypothesis):
                groups.setdefault(state, []).append(log_weight)
        self._particles = [each for each in self._particles if isinstance(each.state, Result)]
        self._moving = list(groups.items())
        return list(groups)

    def move(self, index: int, position: Position) -> None:
        """Put the particles of one hypothesis back, each a token further on."""
        start, log_weights = self._moving[index]
        # Tokens that were imposed rather than drawn count in full.
        imposed = position.hypothesis.merit - start.merit if start.merit > -math.inf else 0.0
        weights = np.array(log_weights) + max(imposed, _LEAST_MERIT)
        if position.is_narrowed:
            unfit = allowed_tokens(position.open_mask & ~position.usable_mask)
            self._lose(_log_sum(weights) + _log_sum(_merits(position, unfit)))
        usable = allowed_tokens(position.usable_mask)
        tokens, merits = usable.tolist(), _merits(position, usable)
        if position.ends:
            end_merit = max(position.end_merit, _LEAST_MERIT) if self._tree.settings.count_end else 0.0
            tokens, merits = [*tokens, None], np.append(merits, end_merit)
        if not tokens:
            self._add(self._tree.result(position.hypothesis, None), weights)
            return
        left = _log_sum(merits)
        drawn = self._draw(np.exp(merits - left), len(weights))
        for place in np.unique(drawn).tolist():
            self._add(self._after(position, tokens[place]), weights[drawn == place] + left)

    def resample(self) -> None:
        if not any(isinstance(each.state, Hypothesis) for each in self._particles):
            return
        count, log_weights = self._tree.settings.particles, [each.log_weight for each in self._particles]
        weights = np.array(shares(log_weights))
        if 1 / np.square(weights).sum() < _LEAST_EFFECTIVE_SHARE * count:
            mean = _log_sum(np.array(log_weights)) - math.log(count)
            self._particles = [
                _Particle(self._particles[place].state, mean) for place in self._draw(weights, count)
            ]

    def results(self) -> list[Result]:
        found = Findings()
        for result, log_weight in self._particles:
            assert isinstance(result, Result)
            found.add(self._tree.meaning(result), result, log_weight)
        best, weights = found.best, found.log_weights
        order = sorted(best, key=lambda each: (not best[each].complete, -weights[each], -best[each].score))
        kept = order[: self._tree.settings.n]
        # What the budget took away might all have gone to one answer, and made that the heavier.
        results = [
            replace(best[each], forced=best[each].forced or self._log_lost >= weights[each]) for each in kept
        ]
        return with_shares(results, [weights[each] for each in kept])

    def _draw(self, probabilities: NDArray[np.float64], count: int) -> NDArray[np.intp]:
        """Evenly spaced draws from a random start: as fair as independent ones, but with far less noise."""
        points = (self._random.random() + np.arange(count)) / count
        return np.searchsorted(np.cumsum(probabilities)[:-1], points, side="right")

    def _after(self, position: Position, token: int | None) -> _State:
        """None stands for the end of the text."""
        if token is None:
            return self._tree.result(position.hypothesis, position.end_merit)
        child = self._tree.extend(position.hypothesis, position.candidate(token))
        return self._tree.settled(child) or child

    def _add(self, state: _State, log_weights: NDArray[np.float64]) -> None:
        if isinstance(state, Result) and not state.complete:
            if state.forced:
                self._lose(_log_sum(log_weights))
            if self._tree.settings.finish:
                return
        if kept := self._tree.validation.passed(state) if isinstance(state, Result) else state:
            self._particles += [_Particle(kept, log_weight) for log_weight in log_weights.tolist()]

    def _lose(self, log_weight: float) -> None:
        self._log_lost = float(np.logaddexp(self._log_lost, log_weight))


def _merits(position: Position, tokens: NDArray[np.intp]) -> NDArray[np.float64]:
    merits = position.logits[tokens].astype(np.float64) - position.normalizer
    return np.maximum(merits, _LEAST_MERIT)


def _log_sum(logs: NDArray[np.float64]) -> float:
    """Several times quicker than `np.logaddexp.reduce` on a whole vocabulary."""
    largest = float(logs.max(initial=-math.inf))
    return largest + math.log(np.exp(logs - largest).sum()) if logs.size else largest
