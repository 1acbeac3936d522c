"""Exact best-first search. A token can only lower a log-probability, so once the n best results beat
everything still on the frontier, no other token sequence can beat them."""

from __future__ import annotations

import heapq
import math
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from grammarc_runtime.search.backend import Steps
from grammarc_runtime.search.beam import beam_search
from grammarc_runtime.search.results import Result, ranked, with_shares
from grammarc_runtime.search.tree import Candidates, Hypothesis, Position, Tree

_BATCH = 8
_REMEMBERED = 64
# Children kept for each node. Running out of them costs the proof, never correctness.
_MAX_CHILDREN = 1024
_FALLBACK_BEAMS = 4


class _Siblings(NamedTuple):
    """An entry of the frontier: a node's children from `rank` on, under the bound of the first of them."""

    negated_bound: float
    arrival: int
    parent: Hypothesis
    children: Candidates
    rank: int


def best_first_search(tree: Tree) -> Steps[list[Result]]:
    search = _BestFirst(tree)
    proved = yield from search.run()
    results, wanted = search.results, tree.settings.n
    if not proved or not results:
        # The frontier may hold no sentence yet, and beam search always finishes.
        fallback = yield from beam_search(tree, max(wanted, _FALLBACK_BEAMS), wanted)
        results = list({tuple(result.tokens): result for result in (*fallback, *results)}.values())
    best = [
        replace(r, proved=proved, forced=r.forced or tree.might_have_lost(r))
        for r in ranked(results)[:wanted]
    ]
    return with_shares(best, [tree.log_weight(result) for result in best])


class _BestFirst:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self.results: list[Result] = []
        self._best_scores: list[float] = []
        self._frontier: list[_Siblings] = []
        self._arrivals = count()
        self._dropped_bound: float | None = None

    def run(self) -> Steps[bool]:
        """Return whether the results are proved to be the best."""
        tree = self._tree
        session = tree.open(_REMEMBERED)
        batch, nodes = [tree.root], 1
        while batch:
            yield from tree.evaluate(session, batch, self._expand)
            batch = []
            while len(batch) < _BATCH and nodes < tree.settings.max_nodes and self._is_open():
                child = self._pop()
                nodes += 1
                if result := tree.settled(child):
                    self._record(result)
                else:
                    batch.append(child)
        return not self._is_open() and (self._dropped_bound is None or not self._may_win(self._dropped_bound))

    def _expand(self, _: int, position: Position) -> None:
        tree, hypothesis = self._tree, position.hypothesis
        self._push(hypothesis, position.best(position.fitting_mask, _MAX_CHILDREN), 0)
        if len(hypothesis.tokens) >= tree.max_tokens and (unfit := position.best(position.open_mask, 1)):
            tree.note_lost(tree.bound(hypothesis.merit + unfit[0].merit, len(hypothesis.tokens) + 1))
        if ending := position.ending():
            self._record(ending)

    def _push(self, parent: Hypothesis, children: Candidates, rank: int) -> None:
        if rank < len(children):
            bound = self._tree.bound(parent.merit + children[rank].merit, len(parent.tokens) + 1)
            heapq.heappush(self._frontier, _Siblings(-bound, next(self._arrivals), parent, children, rank))

    def _pop(self) -> Hypothesis:
        first = heapq.heappop(self._frontier)
        self._push(first.parent, first.children, first.rank + 1)
        if first.rank + 1 == _MAX_CHILDREN:
            known = -math.inf if self._dropped_bound is None else self._dropped_bound
            self._dropped_bound = max(known, -first.negated_bound)
        return self._tree.extend(first.parent, first.children[first.rank])

    def _record(self, result: Result) -> None:
        if not result.complete:
            self._tree.note_lost(result.score)
        elif valid := self._tree.validation.passed(result):
            self.results.append(valid)
            heapq.heappush(self._best_scores, result.score)
            if len(self._best_scores) > self._tree.settings.n:
                heapq.heappop(self._best_scores)

    def _is_open(self) -> bool:
        return bool(self._frontier) and self._may_win(-self._frontier[0].negated_bound)

    def _may_win(self, bound: float) -> bool:
        return len(self._best_scores) < self._tree.settings.n or bool(bound > self._best_scores[0])
