"""The tree that every search walks: hypotheses, what the model and the grammar say of each, and scores.

A hypothesis has two matchers. The plain one says exactly which tokens the grammar allows. The budgeted one
allows only tokens after which the text is sure to finish within `max_tokens`, and may refuse some that
would have fitted. A hypothesis that it has followed all the way is *safe*. Searches keep their promise to
finish by preferring safe hypotheses, and stay exact by also trying the others when they have room.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from grammarc_runtime.search.backend import Backend, Logits, Request, Session, Tokens
from grammarc_runtime.search.forced import forced_tokens
from grammarc_runtime.search.options import Settings
from grammarc_runtime.search.ranker import Mask, Ranking, allows, normalizer_of, rank
from grammarc_runtime.search.results import Result
from grammarc_runtime.tokens.tables import mask_words

if TYPE_CHECKING:
    from grammarc_runtime.masks.matcher import Matcher

# Tokens decoded ahead, at most: each costs a row of logits, and a draft may turn out to be wasted.
_MAX_IMPOSED, _MAX_DRAFTED = 64, 16


@dataclass(slots=True, eq=False)
class Hypothesis:
    """A text so far. Its matchers are never advanced, only forked."""

    tokens: Tokens
    text: bytes
    logprob: float
    matcher: Matcher
    budgeted: Matcher | None
    # Set when a draft has decoded these tokens already: the logits after them, and the rest of the draft.
    logits: Logits | None = None
    draft: tuple[tuple[int, Logits], ...] = ()
    left_draft: bool = False


class Position:
    """A hypothesis together with the model's logits for its next token."""

    def __init__(self, tree: Tree, hypothesis: Hypothesis, logits: Logits) -> None:
        self.tree, self.hypothesis, self.logits = tree, hypothesis, logits
        self._normalizer: float | None = None

    @cached_property
    def grammar_mask(self) -> Mask:
        return self.tree.mask_of(self.hypothesis.matcher)

    @cached_property
    def ends(self) -> list[int]:
        """The allowed end tokens that stop the text without becoming part of it."""
        matcher = self.hypothesis.matcher
        if not matcher.is_complete:
            return []
        end_tokens = self.tree.vocabulary.end_tokens
        return [token for token in end_tokens if self._is_last or not matcher.names_end_token(token)]

    @cached_property
    def fitting_mask(self) -> Mask:
        """The tokens that may be appended, as far as the grammar and the bare count of tokens go."""
        return np.zeros_like(self.grammar_mask) if self._is_last else self._without_ends(self.grammar_mask)

    @cached_property
    def safe_mask(self) -> Mask:
        """The tokens that may be appended to give a safe hypothesis."""
        budgeted = self.hypothesis.budgeted
        if budgeted is None or self._is_last:
            return np.zeros_like(self.grammar_mask)
        return self._without_ends(self.tree.mask_of(budgeted))

    def best(self, mask: Mask, count: int) -> Ranking:
        ranking = rank(self.logits, mask, count)
        self._normalizer = ranking.normalizer
        return ranking

    @property
    def normalizer(self) -> float:
        if self._normalizer is None:
            self._normalizer = normalizer_of(self.logits)
        return self._normalizer

    def logprob(self, token: int) -> float:
        return float(self.logits[token]) - self.normalizer

    def ending(self) -> Result | None:
        """The result of stopping here, if the grammar allows that."""
        if not self.ends:
            return None
        end_logprob = min(0.0, float(np.logaddexp.reduce([self.logprob(token) for token in self.ends])))
        return self.tree.result(self.hypothesis, end_logprob)

    def with_ends(self, mask: Mask) -> Mask:
        mask = mask.copy()
        for token in self.ends:
            mask.view(np.uint32)[token >> 5] |= 1 << (token & 31)
        return mask

    @property
    def _is_last(self) -> bool:
        return len(self.hypothesis.tokens) >= self.tree.max_tokens

    def _without_ends(self, mask: Mask) -> Mask:
        if self.ends:
            mask = mask.copy()
            for token in self.ends:
                if allows(mask, token):
                    mask.view(np.uint32)[token >> 5] ^= 1 << (token & 31)
        return mask


Observer: TypeAlias = Callable[[int, Position], None]
"""Is shown each position that a search looks at, with the number of batches decoded so far."""


class Tree:
    def __init__(
        self,
        backend: Backend,
        prompt: Tokens,
        root: Hypothesis,
        settings: Settings,
        max_tokens: int,
        observer: Observer | None = None,
    ) -> None:
        self.root, self.settings, self.max_tokens = root, settings, max_tokens
        self.vocabulary = backend.vocabulary
        self._backend, self._prompt, self._observer = backend, prompt, observer
        self._drafts = settings.fast_forward is None and settings.search == "sample"
        self._steps = 0

    def open(self, width: int) -> Session:
        # A hypothesis that leaves its draft resumes from the level above, which must thus be remembered.
        return self._backend.open(
            self._prompt,
            width=2 * width if self._drafts else width,
            max_tokens=self.max_tokens,
            reuse_prefix=self.settings.reuse_prefix,
        )

    def evaluate(self, session: Session, hypotheses: Sequence[Hypothesis]) -> Iterator[Position]:
        """Decode all in one batch, and yield their positions in order.

        With `fast_forward`, a position lies beyond the forced text that follows its hypothesis.
        """
        self._steps += 1
        forced = [self._forced(hypothesis) for hypothesis in hypotheses]
        requests = [
            Request(h.tokens + more, 1 + len(more)) for h, more in zip(hypotheses, forced, strict=True)
        ]
        for hypothesis, tokens, rows in zip(hypotheses, forced, session.logits(requests), strict=True):
            position = self.position(hypothesis, rows[0])
            if self._drafts:
                hypothesis.draft = tuple(zip(tokens, rows[1:], strict=True))
            else:
                for token, logits in zip(tokens, rows[1:], strict=True):
                    child = self.extend(position.hypothesis, token, position.logprob(token))
                    position = self.position(child, logits)
            yield position

    def position(self, hypothesis: Hypothesis, logits: Logits) -> Position:
        position = Position(self, hypothesis, logits)
        if self._observer is not None:
            self._observer(self._steps, position)
        return position

    def extend(self, parent: Hypothesis, token: int, logprob: float) -> Hypothesis:
        """`token` must be in the parent's `fitting_mask`."""
        matcher = parent.matcher.fork()
        if not matcher.advance(token):
            raise AssertionError(f"the matcher refused token {token}, which its mask allows")
        budgeted = None if parent.budgeted is None else parent.budgeted.fork()
        piece = self.vocabulary.pieces[token] or self.vocabulary.spellings.get(token, b"")
        child = Hypothesis(
            (*parent.tokens, token),
            parent.text + piece,
            parent.logprob + logprob,
            matcher,
            budgeted if budgeted is not None and budgeted.advance(token) else None,
        )
        if parent.draft and parent.draft[0][0] == token:
            child.logits, child.draft = parent.draft[0][1], parent.draft[1:]
        elif parent.draft:
            child.left_draft = True
        return child

    def settled(self, hypothesis: Hypothesis) -> Result | None:
        """The result of a hypothesis that the model has no say in: it has ended, or been cut off."""
        if hypothesis.matcher.is_finished:
            return self.result(hypothesis, 0.0)
        if len(hypothesis.tokens) >= self.max_tokens and not hypothesis.matcher.is_complete:
            return self.result(hypothesis, None)
        return None

    def result(self, hypothesis: Hypothesis, end_logprob: float | None) -> Result:
        """`end_logprob` is None for a text that is not a sentence."""
        total = hypothesis.logprob + (end_logprob if end_logprob and self.settings.count_end else 0.0)
        return Result(
            text=hypothesis.text.decode(errors="replace"),
            tokens=list(hypothesis.tokens),
            logprob=hypothesis.logprob,
            score=self._penalized(total, len(hypothesis.tokens)),
            complete=end_logprob is not None,
        )

    def bound(self, logprob: float, length: int) -> float:
        """No result that begins with `length` tokens of this log-probability has a higher score."""
        return self._penalized(logprob, self.max_tokens if self.settings.length_penalty > 0 else length)

    def mask_of(self, matcher: Matcher) -> Mask:
        bitmask = np.empty((1, mask_words(len(self.vocabulary))), dtype=np.int32)
        matcher.fill_bitmask(bitmask, 0)
        return bitmask.reshape(-1)

    def _penalized(self, logprob: float, length: int) -> float:
        return logprob / math.pow(max(1, length), self.settings.length_penalty)

    def _forced(self, hypothesis: Hypothesis) -> Tokens:
        # Pausing after a failed draft leaves the backend a recent sequence to resume from.
        if not (self.settings.fast_forward or self._drafts) or hypothesis.left_draft:
            return ()
        room = min(self.max_tokens - len(hypothesis.tokens), _MAX_DRAFTED if self._drafts else _MAX_IMPOSED)
        tokens = forced_tokens(self._backend, hypothesis.matcher, hypothesis.text)[:room]
        if tokens and hypothesis.budgeted is not None:
            trial = hypothesis.budgeted.fork()
            return tokens[: next((at for at, token in enumerate(tokens) if not trial.advance(token)), None)]
        return tokens
