"""One request's matcher, with the methods of vLLM's `StructuredOutputGrammar`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from grammarc_runtime.base.errors import BudgetError
from grammarc_runtime.masks.compiled import CompiledGrammar


class Room(NamedTuple):
    """For finishing within a request's limit."""

    tokens: int
    """All that it may write: reasoning, text and the end token."""
    written: Callable[[], int]


class Constraint:
    """With `ignores_end`, vLLM goes on after an end token. Only more of those are then allowed."""

    __slots__ = ("_array", "_grammar", "_ignores_end", "_is_over", "_matcher", "_room", "_start", "_tensor")

    def __init__(self, grammar: CompiledGrammar, room: Room | None = None, ignores_end: bool = False) -> None:
        self._grammar, self._room, self._ignores_end = grammar, room, ignores_end
        self._tensor: Any = None
        self._array: Any = None
        self.reset()

    def reset(self) -> None:
        self._matcher = self._grammar.matcher(max_tokens=self._room.tokens - 1 if self._room else None)
        self._is_over = False
        # How many tokens are known to have come before the text.
        self._start = 0

    def is_terminated(self) -> bool:
        return self._is_over

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        # vLLM keeps one tensor, and a view of it costs more than the mask.
        if bitmask is not self._tensor:
            self._tensor, self._array = bitmask, bitmask.numpy()
        if self._room is not None:
            self._allow_for_reasoning(self._room)
        self._matcher.fill_bitmask(self._array, batch_index)

    def accept_tokens(self, request_id: str, tokens: Sequence[int]) -> bool:
        """All or none. Any after the end are ignored."""
        taken = self._take(tokens)
        if taken == len(tokens) or self._is_over:
            return True
        self.rollback(taken)
        return False

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        taken = self._take(tokens)
        self.rollback(taken)
        return tokens[:taken]

    def rollback(self, num_tokens: int) -> None:
        self._matcher.rollback(num_tokens)
        self._note_end()

    def _take(self, tokens: Sequence[int]) -> int:
        for taken, token in enumerate(tokens):
            # A negative id pads a draft.
            if self._is_over or token < 0 or not self._matcher.advance(token):
                return taken
            self._note_end()
        return len(tokens)

    def _note_end(self) -> None:
        self._is_over = self._matcher.is_finished and not self._ignores_end

    def _allow_for_reasoning(self, room: Room) -> None:
        """The grammar is shown nothing of the reasoning, but that is what was written and not taken.

        Drafts are taken before they are written, so the figure can be too low, until the next step.
        If no ending fits any more, the text runs into vLLM's own limit, and is reported as cut off.
        """
        tokens = self._matcher.tokens
        if (start := room.written() - len(tokens)) <= self._start:
            return
        self._start = start
        for budget in (max(room.tokens - start - 1, 0), None):
            with suppress(BudgetError):
                self._matcher = self._grammar.matcher(max_tokens=budget)
                if all(map(self._matcher.advance, tokens)):
                    return
