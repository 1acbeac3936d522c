"""Matchers that always finish within a number of tokens.

A token is allowed if the greedy ending after it fits (see `kernels.endings`). Where even the first greedy
ending is too long, a search looks for a shorter sentence, and the next token of that is allowed too.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from grammarc_runtime.base.errors import BudgetError
from grammarc_runtime.kernels import endings, matching
from grammarc_runtime.kernels.machine import DEAD, ENDED, ENDED_BY_NAME
from grammarc_runtime.masks.buffers import Logits, best_logits
from grammarc_runtime.masks.engine import Engine
from grammarc_runtime.masks.matcher import Matcher, _replayed
from grammarc_runtime.tokens.tables import LONE_BYTE_COST, UNBOUNDED, Int32s

if TYPE_CHECKING:
    from grammarc_runtime.masks.compiled import CompiledGrammar

# The search for a short sentence is as wide and as deep as `max_budget_work` pays for, at these prices.
_WORK_PER_STATE = 50_000
_WORK_PER_TOKEN = 24_414
_ENDING_SLICE = 16


class BudgetMatcher(Matcher):
    __slots__ = ("_forced_at", "_max_tokens", "_sentence")

    def __init__(self, compiled: CompiledGrammar, max_tokens: int) -> None:
        super().__init__(compiled)
        self._max_tokens = self._left = min(max_tokens, LONE_BYTE_COST - 1)
        self._sentence: tuple[int, ...] = ()
        # How many tokens had been taken when the budget first changed the choice of the next.
        self._forced_at: int | None = None
        if not self._fits(self._state, self._left):
            sentence = compiled._short_sentence
            if sentence is None or len(sentence) > max_tokens:
                raise self._refusal(sentence)
            self._sentence = sentence

    @property
    def forced(self) -> bool:
        return self._forced_at is not None

    def advance(self, token: int) -> bool:
        state = self._state_after(token)
        if state not in (DEAD, ENDED):
            if not self._fits(state, self._left - 1) and token != self._next_in_sentence():
                self._note_forced()
                return False
            self._left -= 1
        return self._take(token, state)

    def fork(self) -> Self:
        twin = super().fork()
        twin._max_tokens, twin._sentence, twin._forced_at = self._max_tokens, self._sentence, self._forced_at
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
        counted = len(self._tokens)
        while self._states[counted] == ENDED:
            counted -= 1
        self._left = max(self._max_tokens - counted, 0)
        # A mask made at this very point may still be in use, as it is in speculative decoding.
        if self._forced_at is not None and self._forced_at > len(self._tokens):
            self._forced_at = None

    def reset(self) -> None:
        super().reset()
        self._forced_at = None

    def _note_forced(self) -> None:
        if self._forced_at is None:
            self._forced_at = len(self._tokens)

    def _state_after(self, token: int) -> int:
        state = super()._state_after(token)
        # With no room left to count an optional named end token, it ends the text like any other.
        return ENDED if state == ENDED_BY_NAME and self._left == 0 and self.is_complete else state

    def _fits(self, state: int, tokens: int) -> bool:
        if matching.distance_of(self._address, state) <= tokens:
            return True
        self._engine.need_trie()
        return endings.ending_length(self._address, state, tokens) <= tokens

    def _next_in_sentence(self) -> int | None:
        taken = len(self._tokens)
        on_course = taken < len(self._sentence) and self._sentence[:taken] == self.tokens
        return self._sentence[taken] if on_course else None

    def _fill_within_budget(self, mask: Int32s, logits: Logits | None) -> None:
        self._engine.need_trie()
        successors = np.empty(len(self._engine.vocabulary), np.int32)
        endings.fill_within(self._address, self._state, self._left, successors, mask)
        if (token := self._next_in_sentence()) is not None:
            mask.view(np.uint32)[token >> 5] |= 1 << (token & 31)
        removed = self.without_budget()._mask(mask.size) & ~mask
        if removed.any() and (logits is None or _prefers(logits, removed, mask)):
            self._note_forced()

    def _refusal(self, sentence: tuple[int, ...] | None) -> BudgetError:
        problem = f"no sentence of the grammar was found to fit in max_tokens={self._max_tokens}"
        needed = matching.distance_of(self._address, self._state) if sentence is None else len(sentence)
        if needed >= LONE_BYTE_COST:
            return BudgetError(f"{problem}, nor in any other budget")
        return BudgetError(f"{problem}; {needed} token{' is' if needed == 1 else 's are'} enough", needed)


def _prefers(logits: Logits, removed: Int32s, kept: Int32s) -> bool:
    return bool((best_logits(logits, removed) > best_logits(logits, kept)).any())


def find_short_sentence(engine: Engine, work: int) -> tuple[int, ...] | None:
    """The shortest sentence that a bounded breadth-first search finds; the very shortest, if it is small.

    Each level keeps the states nearest to an end. The result depends only on the grammar and vocabulary.
    """
    engine.need_trie()
    longest = min(work // _WORK_PER_TOKEN, UNBOUNDED)
    best = _greedy_ending(engine, engine.start, longest, work)
    most = longest if best is None else len(best) - 1
    level: list[tuple[int, tuple[int, ...], int]] = [(0, (), engine.start)]
    seen, states_left = {engine.start}, work // _WORK_PER_STATE
    while level and states_left > 0 and (depth := len(level[0][1])) < most:
        following = []
        for _, tokens, state in sorted(level)[: max(states_left // min(most - depth, 8), 1)]:
            states_left -= 1
            for token, target in _distinct_moves(engine, state):
                if engine.work_done > work:
                    return best
                distance, room = matching.distance_of(engine.address, target), most - depth - 1
                if target in seen or room * engine.vocabulary.longest_token < distance < LONE_BYTE_COST:
                    continue
                seen.add(target)
                following.append((distance, (*tokens, token), target))
                if (ending := _greedy_ending(engine, target, room, work)) is not None:
                    best = (*tokens, token, *ending)
                    most = len(best) - 1
        level = following
    return best


def _distinct_moves(engine: Engine, state: int) -> list[tuple[int, int]]:
    """Each state that a token leads to, with the first such token."""
    successors = np.empty(len(engine.vocabulary), np.int32)
    endings.write_successors(engine.address, state, successors)
    tokens = np.flatnonzero(successors)
    firsts = np.sort(tokens[np.unique(successors[tokens], return_index=True)[1]])
    return list(zip(firsts.tolist(), successors[firsts].tolist(), strict=True))


def _greedy_ending(engine: Engine, state: int, most: int, work: int) -> tuple[int, ...] | None:
    tried = min(most, _ENDING_SLICE)
    while (length := endings.ending_length(engine.address, state, tried)) > most:
        if tried == most or engine.work_done > work:
            return None
        tried = min(most, tried + _ENDING_SLICE)
    tokens = np.empty(length, np.int32)
    endings.write_ending(engine.address, state, tokens)
    return tuple(tokens.tolist())
