"""The look-ahead search: each round grows a tree from the committed text, and commits its best path.

A level of the tree is one batch. Only safe tokens are taken, so every path can finish within `max_tokens`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from grammarc_runtime.base.errors import LimitError
from grammarc_runtime.search.backend import Backend, Request, Tokens
from grammarc_runtime.search.tree import Hypothesis, Position, Tree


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


def look_ahead(backend: Backend, prompt: Tokens, tree: Tree, shape: RoundShape) -> Iterator[Hypothesis]:
    """Yield the text that is committed after each round. The last is a sentence."""
    committed, ended = tree.root, False
    while not ended:
        steps = _best_path(backend, prompt, tree, shape, committed).steps
        for step in steps[1:][: shape.most_committed]:
            committed, ended = step or committed, step is None or step.matcher.is_finished
        yield committed


def _best_path(backend: Backend, prompt: Tokens, tree: Tree, shape: RoundShape, root: Hypothesis) -> _Path:
    # The committed text joins the prompt, so each round decodes only what the one before it added.
    session = backend.open(
        prompt + root.tokens,
        width=min(math.prod(shape.counts[:-1]), shape.max_nodes),
        max_tokens=min(len(shape.counts) - 1, tree.max_tokens - len(root.tokens)),
        reuse_prefix=bool(root.tokens),
    )
    level: list[tuple[_Path, Hypothesis]] = [(_Path((root,), 0.0), root)]
    best, decoded = None, 0
    while level:
        decoded += len(level)
        following = []
        requests = [Request(node.tokens[len(root.tokens) :]) for _, node in level]
        for (path, node), rows in zip(level, session.logits(requests), strict=True):
            for longer in _extensions(path, tree.position(node, rows[0]), shape):
                if (child := longer.steps[-1]) and not _is_leaf(child, len(path.steps), shape):
                    following.append((longer, child))
                elif best is None or longer.score > best.score:
                    best = longer
            if decoded + len(following) > shape.max_nodes:
                raise LimitError(
                    f"one round of the search needs more than max_nodes = {shape.max_nodes:,}; lower "
                    "max_depth, top_k or k_progress, or raise the limit with BeamSearchConfig(max_nodes=N)"
                )
        level = following
        # Unless length is rewarded, a score only falls along a path.
        if best is not None and shape.length_cost >= 0:
            level = [(path, node) for path, node in level if path.score > best.score]
    assert best is not None, "a mask with a budget is never empty"
    return best


def _extensions(path: _Path, position: Position, shape: RoundShape) -> Iterator[_Path]:
    ranking = position.best(position.with_ends(position.safe_mask), shape.counts[len(path.steps) - 1])
    for token, logprob in zip(ranking.tokens.tolist(), ranking.logprobs.tolist(), strict=True):
        child = None if token in position.ends else position.tree.extend(position.hypothesis, token, logprob)
        yield _Path((*path.steps, child), path.score + logprob - shape.length_cost)


def _is_leaf(node: Hypothesis, depth: int, shape: RoundShape) -> bool:
    ends_path = bool(shape.path_ending) and node.text.endswith(shape.path_ending)
    return ends_path or node.matcher.is_finished or depth == len(shape.counts)
