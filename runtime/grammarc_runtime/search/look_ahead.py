"""The look-ahead search: each round grows a tree from the committed text, and commits its best path.

A level of the tree is one batch. Only safe tokens are taken, so every path can finish within `max_tokens`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from grammarc_runtime.base.errors import LimitError
from grammarc_runtime.search.backend import Logits, Request, Session, Steps, ask
from grammarc_runtime.search.ranker import allows
from grammarc_runtime.search.results import Result
from grammarc_runtime.search.running import dead_end
from grammarc_runtime.search.tree import Hypothesis, Tree


@dataclass(frozen=True, kw_only=True)
class RoundShape:
    counts: Sequence[int]
    """How many children a node keeps, for each depth that is expanded."""
    path_ending: bytes
    """Text that makes a node a leaf, unless it is empty."""
    length_cost: float
    most_committed: int | None
    """How many tokens of the best path are committed, if not all."""
    max_nodes: int


class _Path(NamedTuple):
    """`steps` begins with the round's root. A last step of None is an end token that adds no text."""

    steps: tuple[Hypothesis | None, ...]
    score: float


def look_ahead(tree: Tree, shape: RoundShape, on_commit: Callable[[bytes], None]) -> Steps[Result]:
    """`on_commit` is given the text so far after each round. The result's score leaves out the end."""
    committed, ended, forced = tree.root, False, False
    while not ended:
        round_ = _LookAheadRound(tree, shape, committed)
        best = yield from round_.best_path()
        # Where length is rewarded, any path that was lost might have overtaken.
        forced |= round_.best_lost is not None and (round_.best_lost >= best.score or shape.length_cost < 0)
        for step in best.steps[1:][: shape.most_committed]:
            committed, ended = step or committed, step is None or step.matcher.is_finished
        on_commit(committed.text)
    return replace(tree.result(committed, 0.0), forced=forced)


class _LookAheadRound:
    def __init__(self, tree: Tree, shape: RoundShape, root: Hypothesis) -> None:
        self._tree, self._shape, self._root = tree, shape, root
        self._level = [(_Path((root,), 0.0), root)]
        self._following: list[tuple[_Path, Hypothesis]] = []
        self._best: _Path | None = None
        self._decoded = 0
        # The highest score of a path that would have been tried, but for the budget.
        self.best_lost: float | None = None

    def best_path(self) -> Steps[_Path]:
        tree, shape, committed = self._tree, self._shape, self._root.tokens
        # The committed text joins the prompt, so each round decodes only what the one before it added.
        session = Session(
            tree.prompt + committed,
            width=min(math.prod(shape.counts[:-1]), shape.max_nodes),
            max_tokens=min(len(shape.counts) - 1, tree.max_tokens - len(committed)),
            reuse_prefix=bool(committed),
        )
        while self._level:
            self._decoded += len(self._level)
            requests = [Request(node.tokens[len(committed) :]) for _, node in self._level]
            yield from ask(session, requests, self._expand)
            self._level, self._following = self._following, []
            # Unless length is rewarded, a score only falls along a path.
            if self._best is not None and shape.length_cost >= 0:
                self._level = [(path, node) for path, node in self._level if path.score > self._best.score]
        if self._best is None:
            raise dead_end(tree)
        return self._best

    def _expand(self, index: int, rows: Logits) -> None:
        (path, node), shape = self._level[index], self._shape
        position, count = self._tree.position(node, rows[0]), shape.counts[len(path.steps) - 1]
        usable = position.with_ends(position.safe_mask)
        for candidate in position.best(usable, count):
            child = None if candidate.token in position.ends else self._tree.extend(node, candidate)
            longer = _Path((*path.steps, child), path.score + candidate.merit - shape.length_cost)
            if child and not _is_leaf(child, len(path.steps), shape):
                self._following.append((longer, child))
            elif self._best is None or longer.score > self._best.score:
                self._best = longer
        for candidate in position.best(position.grammar_mask, count) if position.is_narrowed else ():
            if not allows(usable, candidate.token):
                score = path.score + candidate.merit - shape.length_cost
                self.best_lost = score if self.best_lost is None else max(self.best_lost, score)
        if self._decoded + len(self._following) > shape.max_nodes:
            raise LimitError(
                f"one round of the search needs more than max_nodes = {shape.max_nodes:,}; lower "
                "max_depth, top_k or k_progress, or raise the limit with BeamSearchConfig(max_nodes=N)"
            )


def _is_leaf(node: Hypothesis, depth: int, shape: RoundShape) -> bool:
    ends_path = bool(shape.path_ending) and node.text.endswith(shape.path_ending)
    return ends_path or node.matcher.is_finished or depth == len(shape.counts)
