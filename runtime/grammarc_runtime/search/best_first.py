"""Exact best-first search. A token can only lower a log-probability, so once the n best results beat
everything still on the frontier, no other token sequence can beat them."""

from __future__ import annotations

import heapq
import math
from dataclasses import replace
from itertools import count

from grammarc_runtime.search.beam import beam_search
from grammarc_runtime.search.ranker import Ranking
from grammarc_runtime.search.results import Result, ranked
from grammarc_runtime.search.tree import Hypothesis, Position, Tree

_BATCH = 8
_REMEMBERED = 64
# Children kept for each node. Running out of them costs the proof, never correctness.
_MAX_CHILDREN = 1024
_FALLBACK_BEAMS = 4


def best_first_search(tree: Tree) -> list[Result]:
    search = _BestFirst(tree)
    proved = search.run()
    results = search.results
    if not proved or not results:
        # The frontier may hold no sentence yet, and beam search always finishes.
        wanted = tree.settings.n
        fallback = beam_search(tree, max(wanted, _FALLBACK_BEAMS), wanted)
        results = list({tuple(result.tokens): result for result in (*fallback, *results)}.values())
    return [replace(result, proved=proved) for result in ranked(results)[: tree.settings.n]]


class _BestFirst:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.results: list[Result] = []
        self._best_scores: list[float] = []
        # An entry stands for a node's children from the given rank on, under the bound of the first of them.
        self._frontier: list[tuple[float, int, Hypothesis, Ranking, int]] = []
        self._arrivals = count()
        self._dropped_bound: float | None = None

    def run(self) -> bool:
        """Return whether the results are proved to be the best."""
        tree = self._tree
        session = tree.open(_REMEMBERED)
        batch, nodes = [tree.root], 1
        while batch:
            for position in tree.evaluate(session, batch):
                self._expand(position)
            batch = []
            while len(batch) < _BATCH and nodes < tree.settings.max_nodes and self._is_open():
                child = self._pop()
                nodes += 1
                if result := tree.settled(child):
                    self._record(result)
                else:
                    batch.append(child)
        return not self._is_open() and (self._dropped_bound is None or not self._may_win(self._dropped_bound))

    def _expand(self, position: Position) -> None:
        self._push(position.hypothesis, position.best(position.fitting_mask, _MAX_CHILDREN), 0)
        if ending := position.ending():
            self._record(ending)

    def _push(self, parent: Hypothesis, children: Ranking, rank: int) -> None:
        if rank < len(children.tokens):
            bound = self._tree.bound(parent.logprob + children.logprobs[rank], len(parent.tokens) + 1)
            heapq.heappush(self._frontier, (-bound, next(self._arrivals), parent, children, rank))

    def _pop(self) -> Hypothesis:
        negated_bound, _, parent, children, rank = heapq.heappop(self._frontier)
        self._push(parent, children, rank + 1)
        if rank + 1 == _MAX_CHILDREN:
            known = -math.inf if self._dropped_bound is None else self._dropped_bound
            self._dropped_bound = max(known, -negated_bound)
        return self._tree.extend(parent, int(children.tokens[rank]), float(children.logprobs[rank]))

    def _record(self, result: Result) -> None:
        if result.complete:
            self.results.append(result)
            heapq.heappush(self._best_scores, result.score)
            if len(self._best_scores) > self._tree.settings.n:
                heapq.heappop(self._best_scores)

    def _is_open(self) -> bool:
        return bool(self._frontier) and self._may_win(-self._frontier[0][0])

    def _may_win(self, bound: float) -> bool:
        return len(self._best_scores) < self._tree.settings.n or bool(bound > self._best_scores[0])
