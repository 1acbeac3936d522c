"""The tree that every search walks: hypotheses, what the model and the grammar say of each, and scores.

A hypothesis has two matchers. The plain one says exactly which tokens the grammar allows. The budgeted one
allows only tokens after which the text is sure to finish within `max_tokens`, and may refuse some that
would have fitted. A hypothesis that it has followed all the way is *safe*. Searches keep their promise to
finish by preferring safe hypotheses, and stay exact by also trying the others when they have room.

So each position has three masks, each within the one before: `open_mask`, as if there were no budget;
`fitting_mask`; and `safe_mask`. A search that would have chosen otherwise from the first says so in `forced`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.search.backend import Backend, Logits, Outcome, Request, Session, Steps, Tokens, ask
from grammarc_runtime.search.fast_forward import forced_tokens
from grammarc_runtime.search.options import Settings
from grammarc_runtime.search.ranker import Mask, normalizer_of, rank, with_tokens, without_tokens
from grammarc_runtime.search.results import Result
from grammarc_runtime.search.steering import Steering
from grammarc_runtime.search.values import Validation, usual_spelling, writes_json
from grammarc_runtime.tokens.tables import mask_words

if TYPE_CHECKING:
    from grammarc_runtime.masks.compiled import CompiledGrammar
    from grammarc_runtime.masks.matcher import Matcher

# Tokens decoded ahead, at most: each costs a row of logits, and a draft may turn out to be wasted.
_MAX_IMPOSED, _MAX_DRAFTED = 64, 16


@dataclass(slots=True, eq=False)
class Hypothesis:
    """A text so far. Its matchers are never advanced, only forked."""

    tokens: Tokens
    text: bytes
    logprob: float
    merit: float
    """Its log-probability once the logits are steered, which is what searches compare."""
    matcher: Matcher
    budgeted: Matcher | None
    forced: bool = False
    """Whether the budget has changed one of its own tokens."""
    # Set when a draft has decoded these tokens already: the logits after them, and the rest of the draft.
    logits: Logits | None = None
    draft: tuple[tuple[int, Logits], ...] = ()
    left_draft: bool = False


class Candidate(NamedTuple):
    """A token, and what it adds to a hypothesis's `merit` and `logprob`."""

    token: int
    merit: float
    logprob: float


@dataclass(frozen=True, slots=True)
class Candidates:
    """Best first. Unlike a position, it does not keep a whole row of logits alive."""

    tokens: NDArray[np.int32]
    merits: NDArray[np.float64]
    logprobs: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.tokens)

    def __iter__(self) -> Iterator[Candidate]:
        return map(Candidate, self.tokens.tolist(), self.merits.tolist(), self.logprobs.tolist())

    def __getitem__(self, place: int) -> Candidate:
        return Candidate(int(self.tokens[place]), float(self.merits[place]), float(self.logprobs[place]))


class Position:
    """A hypothesis together with the logits for its next token. `logits` are steered."""

    def __init__(self, tree: Tree, hypothesis: Hypothesis, logits: Logits) -> None:
        self.tree, self.hypothesis = tree, hypothesis
        self._own_logits, self.logits = logits, tree.steering.steered(logits, hypothesis.tokens)
        self._normalizer: float | None = None

    @cached_property
    def grammar_mask(self) -> Mask:
        return self.tree.mask_of(self.hypothesis.matcher)

    @cached_property
    def open_ends(self) -> list[int]:
        """The allowed end tokens that stop the text without becoming part of it."""
        return [token for token in self._end_tokens if not self.hypothesis.matcher.names_end_token(token)]

    @cached_property
    def ends(self) -> list[int]:
        """`open_ends`, and once the budget is spent, also those that the grammar would let the text name."""
        return self._end_tokens if self._is_last else self.open_ends

    @cached_property
    def open_mask(self) -> Mask:
        """The tokens that could be appended if there were no budget."""
        return without_tokens(self.grammar_mask, self.open_ends)

    @cached_property
    def fitting_mask(self) -> Mask:
        """The tokens that may be appended, as far as the grammar and the bare count of tokens go."""
        return np.zeros_like(self.grammar_mask) if self._is_last else self.open_mask

    @cached_property
    def safe_mask(self) -> Mask:
        """The tokens that may be appended to give a safe hypothesis."""
        budgeted = self.hypothesis.budgeted
        if budgeted is None or self._is_last:
            return np.zeros_like(self.grammar_mask)
        return without_tokens(self.tree.mask_of(budgeted), self.open_ends)

    @property
    def usable_mask(self) -> Mask:
        """What a search that follows single texts may append, and still keep its promise."""
        return self.safe_mask if self.tree.settings.finish else self.fitting_mask

    @cached_property
    def is_narrowed(self) -> bool:
        """Whether the budget takes any token away here."""
        return self.usable_mask.tobytes() != self.open_mask.tobytes()

    def with_ends(self, mask: Mask) -> Mask:
        return with_tokens(mask, self.ends)

    def best(self, mask: Mask, count: int) -> Candidates:
        tokens, merits, self._normalizer = rank(self.logits, mask, count)
        if self.logits is self._own_logits:
            return Candidates(tokens, merits, merits)
        return Candidates(tokens, merits, self._own_logits[tokens].astype(np.float64) - self._own_normalizer)

    def candidate(self, token: int) -> Candidate:
        merit = float(self.logits[token]) - self.normalizer
        return Candidate(token, merit, float(self._own_logits[token]) - self._own_normalizer)

    @property
    def normalizer(self) -> float:
        if self._normalizer is None:
            self._normalizer = normalizer_of(self.logits)
        return self._normalizer

    @property
    def end_merit(self) -> float:
        """The log-probability of stopping here. There must be `ends`."""
        return min(0.0, float(np.logaddexp.reduce([self.candidate(token).merit for token in self.ends])))

    def ending(self) -> Result | None:
        """The result of stopping here, if the grammar allows that."""
        return self.tree.result(self.hypothesis, self.end_merit) if self.ends else None

    @cached_property
    def _own_normalizer(self) -> float:
        return self.normalizer if self.logits is self._own_logits else normalizer_of(self._own_logits)

    @property
    def _end_tokens(self) -> list[int]:
        end_tokens = self.tree.vocabulary.end_tokens if self.hypothesis.matcher.is_complete else ()
        return [token for token in end_tokens if token not in self.tree.steering.banned]

    @property
    def _is_last(self) -> bool:
        return len(self.hypothesis.tokens) >= self.tree.max_tokens


Observer: TypeAlias = Callable[[int, Position], None]
"""Is shown each position that a search looks at, with the number of batches decoded so far."""


class Tree:
    def __init__(
        self,
        backend: Backend,
        grammar: CompiledGrammar,
        prompt: Tokens,
        settings: Settings,
        max_tokens: int,
        observer: Observer | None = None,
    ) -> None:
        """Raises BudgetError if no sentence fits."""
        self.prompt, self.settings, self.max_tokens = prompt, settings, max_tokens
        self.vocabulary, self.steering = backend.vocabulary, Steering(backend, settings)
        self.is_json, self.validation = writes_json(grammar.contents), Validation(settings.value_of)
        budgeted = grammar.matcher(max_tokens=max_tokens) if settings.finish else None
        self.root = Hypothesis((), b"", 0.0, 0.0, grammar.matcher(), budgeted)
        self._backend, self._observer = backend, observer
        self._drafts = settings.fast_forward is None and settings.search == "sample"
        self._steps = 0
        self._best_lost: float | None = None

    def open(self, width: int) -> Session:
        # A hypothesis that leaves its draft resumes from the level above, which must thus be remembered.
        return Session(
            self.prompt,
            width=2 * width if self._drafts else width,
            max_tokens=self.max_tokens,
            reuse_prefix=self.settings.reuse_prefix,
        )

    def evaluate(
        self, session: Session, hypotheses: Sequence[Hypothesis], visit: Callable[[int, Position], Outcome]
    ) -> Steps[list[Outcome]]:
        """Decode all in one batch, and return what `visit(index, position)` makes of each.

        With `fast_forward`, a position lies beyond the forced text that follows its hypothesis.
        """
        self._steps += 1
        ahead = [self._tokens_ahead(hypothesis) for hypothesis in hypotheses]

        def read(index: int, rows: Logits) -> Outcome:
            position = self.position(hypotheses[index], rows[0])
            following = tuple(zip(ahead[index], rows[1:], strict=True))
            if self._drafts:
                position.hypothesis.draft = following
            else:
                for token, logits in following:
                    position = self.position(
                        self.extend(position.hypothesis, position.candidate(token)), logits
                    )
            return visit(index, position)

        requests = [
            Request(h.tokens + more, 1 + len(more)) for h, more in zip(hypotheses, ahead, strict=True)
        ]
        return (yield from ask(session, requests, read))

    def position(self, hypothesis: Hypothesis, logits: Logits) -> Position:
        position = Position(self, hypothesis, logits)
        if self._observer is not None:
            self._observer(self._steps, position)
        return position

    def extend(self, parent: Hypothesis, candidate: Candidate) -> Hypothesis:
        """The token must be in the parent's `open_mask`."""
        token, matcher = candidate.token, parent.matcher.fork()
        if not matcher.advance(token):
            raise AssertionError(f"the matcher refused token {token}, which its mask allows")
        budgeted = None if parent.budgeted is None else parent.budgeted.fork()
        child = Hypothesis(
            tokens=(*parent.tokens, token),
            text=self.text_after(parent, token),
            logprob=parent.logprob + candidate.logprob,
            merit=parent.merit + candidate.merit,
            matcher=matcher,
            budgeted=budgeted if budgeted is not None and budgeted.advance(token) else None,
            forced=parent.forced,
        )
        if parent.draft and parent.draft[0][0] == token:
            child.logits, child.draft = parent.draft[0][1], parent.draft[1:]
        elif parent.draft:
            child.left_draft = True
        return child

    def text_after(self, parent: Hypothesis, token: int) -> bytes:
        return parent.text + (self.vocabulary.pieces[token] or self.vocabulary.spellings.get(token, b""))

    def settled(self, hypothesis: Hypothesis) -> Result | None:
        """The result of a hypothesis that the model has no say in: it has ended, or been cut off."""
        if hypothesis.matcher.is_finished:
            return self.result(hypothesis, 0.0)
        if len(hypothesis.tokens) >= self.max_tokens and not hypothesis.matcher.is_complete:
            return self.result(hypothesis, None)
        return None

    def result(self, hypothesis: Hypothesis, end_merit: float | None) -> Result:
        """`end_merit` is None for a text that is not a sentence."""
        text, complete = hypothesis.text.decode(errors="replace"), end_merit is not None
        total = hypothesis.merit + (end_merit if end_merit and self.settings.count_end else 0.0)
        return Result(
            text=text,
            tokens=list(hypothesis.tokens),
            logprob=hypothesis.logprob,
            score=total / self._length_divisor(len(hypothesis.tokens)),
            complete=complete,
            forced=hypothesis.forced or (not complete and len(hypothesis.tokens) >= self.max_tokens),
        )

    def log_weight(self, result: Result) -> float:
        """Its score without the length penalty."""
        return result.score * self._length_divisor(len(result.tokens))

    def meaning(self, result: Result) -> str:
        """Equal for results that are one answer: the same text, or two spellings of one JSON value."""
        return usual_spelling(result.text) if self.is_json and result.complete else result.text

    def bound(self, merit: float, length: int) -> float:
        """No result that begins with `length` tokens of this merit has a higher score."""
        return merit / self._length_divisor(self.max_tokens if self.settings.length_penalty > 0 else length)

    def note_lost(self, bound: float) -> None:
        """The budget has changed what becomes of a hypothesis that might have scored this much."""
        self._best_lost = bound if self._best_lost is None else max(self._best_lost, bound)

    def might_have_lost(self, result: Result) -> bool:
        """Whether one of those could have beaten `result`, in a search that compares its hypotheses."""
        return self._best_lost is not None and self._best_lost >= result.score

    def mask_of(self, matcher: Matcher) -> Mask:
        bitmask = np.empty((1, mask_words(len(self.vocabulary))), dtype=np.int32)
        matcher.fill_bitmask(bitmask, 0)
        return without_tokens(bitmask.reshape(-1), self.steering.banned)

    def _length_divisor(self, length: int) -> float:
        return math.pow(max(1, length), self.settings.length_penalty)

    def _tokens_ahead(self, hypothesis: Hypothesis) -> Tokens:
        # Pausing after a failed draft leaves the backend a recent sequence to resume from.
        if not (self.settings.fast_forward or self._drafts) or hypothesis.left_draft:
            return ()
        tokens = forced_tokens(self._backend, hypothesis.matcher, hypothesis.text)
        tokens = tokens[: _MAX_DRAFTED if self._drafts else _MAX_IMPOSED]
        trial = (hypothesis.budgeted or hypothesis.matcher).fork()
        for taken, token in enumerate(tokens):
            if token in self.steering.banned:
                return tokens[:taken]
            if len(hypothesis.tokens) + taken >= self.max_tokens or not trial.advance(token):
                if not self._drafts:
                    hypothesis.forced = True
                    self.note_lost(self.bound(hypothesis.merit, len(hypothesis.tokens)))
                return tokens[:taken]
        return tokens
