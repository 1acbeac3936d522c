"""Matchers that always finish within a number of tokens.

A token is allowed if the greedy ending after it fits (see `kernels.endings`), as far as a bounded effort can
tell. So that a mask is never empty, a matcher also has a plan, an ending that is known to fit, whose next
token is always allowed. Mostly that is the greedy ending of its own state. Otherwise it is a *course*:

- a short sentence that a search has found, where even the first greedy ending is too long;
- the greedy ending of an earlier state, whose tokens have been taken since, where that is the shorter. This
  can happen once a costly state has been simplified.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from grammarc_runtime.base.errors import BudgetError
from grammarc_runtime.kernels import matching
from grammarc_runtime.kernels.endings import note_longest_ending
from grammarc_runtime.kernels.machine import DEAD, ENDED, ENDED_BY_NAME, UNKNOWN
from grammarc_runtime.kernels.successors import keep_fitting
from grammarc_runtime.masks import endings
from grammarc_runtime.masks.buffers import Logits, best_logits
from grammarc_runtime.masks.endings import Measured, Plan
from grammarc_runtime.masks.matcher import Matcher, _replayed
from grammarc_runtime.tokens.tables import LONE_BYTE_COST, Int32s

if TYPE_CHECKING:
    from grammarc_runtime.masks.compiled import CompiledGrammar


class _Course(NamedTuple):
    """Tokens that finish the text, from the point where `start` had been taken."""

    start: int
    tokens: tuple[int, ...]
    is_greedy: bool


class BudgetMatcher(Matcher):
    __slots__ = ("_courses", "_forced_at")

    def __init__(self, compiled: CompiledGrammar, max_tokens: int) -> None:
        super().__init__(compiled)
        self._max_tokens = most = min(max_tokens, LONE_BYTE_COST - 1)
        # Only the last can be in use. The others are for rolling back.
        self._courses: tuple[_Course, ...] = ()
        # How many tokens had been taken when the budget first changed the choice of the next.
        self._forced_at: int | None = None
        work = compiled._limits.max_budget_work
        if self._distance > most and endings.ending_length(self._engine, self._state, most, work) > most:
            sentence = compiled._short_sentence
            if sentence is None or len(sentence) > max_tokens:
                raise self._refusal(sentence)
            self._courses = (_Course(0, sentence, is_greedy=False),)

    @property
    def forced(self) -> bool:
        return self._forced_at is not None

    def fork(self) -> Self:
        twin = super().fork()
        twin._courses, twin._forced_at = self._courses, self._forced_at
        return twin

    __copy__ = fork

    def __reduce__(self) -> tuple[Any, ...]:
        return (
            _replayed,
            (self._compiled, self._max_tokens, self._tokens),
            (None, {"_forced_at": self._forced_at}),
        )

    def rollback(self, n: int = 1) -> None:
        super().rollback(n)
        while self._courses and self._courses[-1].is_greedy and self._courses[-1].start >= len(self._tokens):
            self._courses = self._courses[:-1]
        # A mask made at this very point may still be in use, as it is in speculative decoding.
        if self._forced_at is not None and self._forced_at > len(self._tokens):
            self._forced_at = None

    def reset(self) -> None:
        super().reset()
        self._forced_at = None

    @property
    def _distance(self) -> int:
        return matching.distance_of(self._address, self._state)

    def _note_forced(self) -> None:
        if self._forced_at is None:
            self._forced_at = len(self._tokens)

    def _state_after(self, token: int) -> int:
        state = super()._state_after(token)
        # With no room left to count an optional named end token, it ends the text like any other.
        return ENDED if state == ENDED_BY_NAME and self._left == 0 and self.is_complete else state

    def _take(self, token: int, state: int) -> bool:
        if state not in (DEAD, ENDED) and matching.distance_of(self._address, state) >= self._left:
            measured, planned = self._measure(np.array([state], np.int32))
            if measured.lengths[0] >= self._left:
                if token != planned:
                    self._note_forced()
                    return False
                if self._course() is None and measured.plan_length <= self._left:
                    ending = endings.ending_tokens(self._engine, self._state, measured.plan_length)
                    self._courses += (_Course(len(self._tokens), ending, is_greedy=True),)
        return super()._take(token, state)

    def _course(self) -> _Course | None:
        """The course that the text is on, if any of it remains."""
        for course in self._courses[-1:]:
            taken = len(self._tokens) - course.start
            if taken < len(course.tokens) and course.tokens[:taken] == tuple(self._tokens[course.start :]):
                return course
        return None

    def _measure(self, states: Int32s) -> tuple[Measured, int | None]:
        """Measure the endings of states that are one token on, and return also the plan's next token."""
        course, distance = self._course(), self._distance
        if course is None:
            # A state that fits byte by byte still does after the first token of its ending.
            plan = Plan(self._state, 1 if distance <= self._left else self._left)
        else:
            plan = Plan(self._states[course.start], len(course.tokens) if course.is_greedy else 0)
        measured = endings.measure(self._engine, plan, states, self._left - 1)
        if course is not None:
            return measured, course.tokens[len(self._tokens) - course.start]
        # Only a damaged file can leave an unfinished text with no plan.
        has_plan = distance > 0 and min(distance, measured.plan_length) <= self._left
        token = int(measured.plan_tokens[0])
        return measured, token if has_plan and token != UNKNOWN else None

    def _fill_within_budget(self, mask: Int32s, logits: Logits | None) -> None:
        unbudgeted = mask.copy()
        if self._left == 0:
            mask[:], sure = 0, self._engine.vocabulary.end_tokens
        else:
            sure = self._narrow(mask)
        for token in sure:
            mask.view(np.uint32)[token >> 5] |= 1 << (token & 31)
        removed = unbudgeted & ~mask
        if removed.any() and (logits is None or _prefers(logits, removed, mask)):
            self._note_forced()

    def _narrow(self, mask: Int32s) -> tuple[int, ...]:
        """Remove the tokens that are not found to fit, and return those that must be allowed regardless."""
        found = endings.successors_of(self._engine, self._state, mask)
        measured, planned = self._measure(found.states)
        longest = int(measured.lengths.max(initial=0))
        # Not if it took the plan's help: a matcher with another plan might not get as far.
        if measured.effort <= endings.ENDINGS_EFFORT:
            note_longest_ending(self._address, self._state, longest)
        if longest >= self._left:
            keep_fitting(found.choices, measured.lengths, self._left - 1, mask)
        return () if planned is None else (planned,)

    def _refusal(self, sentence: tuple[int, ...] | None) -> BudgetError:
        problem = f"no sentence of the grammar was found to fit in max_tokens={self._max_tokens}"
        needed = matching.distance_of(self._address, self._state) if sentence is None else len(sentence)
        if needed >= LONE_BYTE_COST:
            return BudgetError(f"{problem}, nor in any other budget")
        return BudgetError(f"{problem}; {needed} token{' is' if needed == 1 else 's are'} enough", needed)


def _prefers(logits: Logits, removed: Int32s, kept: Int32s) -> bool:
    return bool((best_logits(logits, removed) > best_logits(logits, kept)).any())
