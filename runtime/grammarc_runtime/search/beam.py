"""Beam search: each step decodes every beam in one batch, and keeps the likeliest extensions."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from grammarc_runtime.search.ranker import Ranking
from grammarc_runtime.search.results import Result, ranked
from grammarc_runtime.search.tree import Hypothesis, Tree

_OFFERS_PER_PLACE = 16


class _Offer(NamedTuple):
    parent: Hypothesis
    ranking: Ranking


def beam_search(tree: Tree, width: int, wanted: int) -> list[Result]:
    """The `wanted` best distinct texts. With a width that holds every prefix, nothing is missed."""
    search = _BeamSearch(tree, wanted)
    session = tree.open(width)
    beams = [tree.root]
    while beams:
        safe, risky = [], []
        for position in tree.evaluate(session, beams):
            hypothesis = position.hypothesis
            # Twice the width leaves enough after the tokenizations of one text have been set aside.
            if hypothesis.budgeted is not None:
                safe.append(_Offer(hypothesis, position.best(position.safe_mask, 2 * width)))
            if (rest := position.fitting_mask & ~position.safe_mask).any():
                risky.append(_Offer(hypothesis, position.best(rest, 2 * width)))
            if ending := position.ending():
                search.record(ending)
            elif not position.fitting_mask.any():
                search.record(tree.result(hypothesis, None))
        beams = search.select(safe, width)
        beams += search.select(risky, width - len(beams))
    return ranked(search.results.values())[:wanted]


class _BeamSearch:
    def __init__(self, tree: Tree, wanted: int) -> None:
        self._tree, self._wanted = tree, wanted
        self.results: dict[str, Result] = {}
        # The length and log-probability of the beams so far, by the text that the grammar commits them to.
        self._rivals: dict[bytes, list[tuple[int, float]]] = {}

    def record(self, result: Result) -> None:
        if not result.complete and self._tree.settings.finish:
            return
        known = self.results.get(result.text)
        if known is None or (result.complete, result.score) > (known.complete, known.score):
            self.results[result.text] = result

    def select(self, offers: list[_Offer], room: int) -> list[Hypothesis]:
        """The next beams. One that has a better rival gets only a spare place."""
        if not room:
            return []
        floor = self._score_to_beat()
        chosen: list[Hypothesis] = []
        spare: list[Hypothesis] = []
        # Offers that end the text or repeat one take no place, so cap how many are looked at.
        for parent, token, logprob in islice(_likeliest_first(offers), room * _OFFERS_PER_PLACE):
            bound = self._tree.bound(parent.logprob + logprob, len(parent.tokens) + 1)
            if floor is not None and bound <= floor:
                continue
            child = self._tree.extend(parent, token, logprob)
            if result := self._tree.settled(child):
                self.record(result)
            elif not self._enters(child):
                spare.append(child)
            else:
                chosen.append(child)
                if len(chosen) == room:
                    break
        return (chosen + spare)[:room]

    def _enters(self, beam: Hypothesis) -> bool:
        """Note `beam`, unless another that is bound for the same text has got as far with likelier tokens.

        Otherwise "L", "Lo" and "Lon" would crowd out every word but "London".
        """
        rivals = self._rivals.setdefault(beam.text + beam.matcher.forced_bytes(), [])
        if any(length >= len(beam.text) and logprob >= beam.logprob for length, logprob in rivals):
            return False
        rivals.append((len(beam.text), beam.logprob))
        return True

    def _score_to_beat(self) -> float | None:
        scores = [result.score for result in self.results.values() if result.complete]
        return heapq.nlargest(self._wanted, scores)[-1] if len(scores) >= self._wanted else None


def _likeliest_first(offers: list[_Offer]) -> Iterator[tuple[Hypothesis, int, float]]:
    if not offers:
        return
    owners = np.repeat(np.arange(len(offers)), [len(offer.ranking.tokens) for offer in offers])
    tokens = np.concatenate([offer.ranking.tokens for offer in offers])
    logprobs = np.concatenate([offer.ranking.logprobs for offer in offers])
    totals = logprobs + np.array([offer.parent.logprob for offer in offers])[owners]
    for place in np.argsort(-totals, kind="stable"):
        yield offers[owners[place]].parent, int(tokens[place]), float(logprobs[place])
