"""Following one text through a compiled grammar, token by token."""

from __future__ import annotations

from collections.abc import Sequence
from operator import index
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from grammarc_runtime.base.arguments import token_id, whole_number
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.kernels import jit, masking, matching
from grammarc_runtime.kernels.logits import mask_logits
from grammarc_runtime.kernels.machine import DEAD, ENDED, ENDED_BY_NAME
from grammarc_runtime.kernels.masking import ENTRIES_WANTED, FILLED, NO_BUDGET
from grammarc_runtime.kernels.matching import MEMORY_FULL
from grammarc_runtime.masks.buffers import Logits, checked_bitmask, checked_logits, minus_infinity
from grammarc_runtime.masks.engine import Engine
from grammarc_runtime.tokens.tables import Int32s, Int64s, mask_words

if TYPE_CHECKING:
    from grammarc_runtime.masks.compiled import CompiledGrammar

_Kind = TypeVar("_Kind", bound="Matcher")

MOST_FORCED_BYTES = 1 << 16


class Matcher:
    """The tokens taken so far, and which may come next. Get one from `CompiledGrammar.matcher`."""

    # _states[i] is the parser state after i tokens, and _max_tokens is None if there is no budget.
    # `kernels.methods` reads those, _tokens and the engine's _address, and lists the same slots.
    __slots__ = ("_address", "_compiled", "_engine", "_max_tokens", "_states", "_tokens")

    def __init__(self, compiled: CompiledGrammar) -> None:
        self._compiled = compiled
        self._tokens: list[int] = []
        self._max_tokens: int | None = None
        self._enter(compiled._current_engine())

    def fill_bitmask(self, bitmask: Int32s, row: int = 0) -> None:
        """Set `bitmask[row]`, of int32 words: token t is allowed if bit `t & 31` of word `t >> 5` is 1."""
        row = whole_number("row", row)
        array = checked_bitmask(bitmask, row + 1, len(self._engine.vocabulary))
        array[row] = self._mask(array.shape[1])

    def apply(self, logits: Any) -> None:
        """Set the logits of tokens that are not allowed to minus infinity, in place, padding included.

        `logits` is a NumPy array or a CPU tensor: one row, or a batch of rows that all get this mask.
        """
        array = checked_logits(logits, len(self._engine.vocabulary))
        words, filler = mask_words(array.shape[-1]), minus_infinity(array.dtype)
        if self._left == NO_BUDGET:
            # The native method is quicker, but cannot show the logits to a budget.
            bitmask = np.empty((1, words), np.int32)
            self.fill_bitmask(bitmask)
            mask = bitmask[0]
        else:
            mask = self._mask(words, array)
        for row in array if array.ndim == 2 else (array,):
            packed = np.ascontiguousarray(row)
            mask_logits(mask, packed.view(np.uint8), filler)
            if packed is not row:
                row[:] = packed

    def advance(self, token: int) -> bool:
        """Take a token. If it is not allowed, return False and change nothing."""
        return self._take(token, self._state_after(token))

    @property
    def is_complete(self) -> bool:
        """Whether the text so far is a sentence, so that it may end here."""
        return matching.distance_of(self._address, self._state) == 0

    @property
    def is_finished(self) -> bool:
        """Whether an end token has been taken. Only end tokens are allowed from then on."""
        return self._state in (ENDED, ENDED_BY_NAME)

    @property
    def forced(self) -> bool:
        """Whether `max_tokens` has changed the text, as far as the matcher can tell.

        That is so once `apply` has removed a row's likeliest token that the grammar allows, `advance` has
        refused one for lack of room, or a bitmask, which comes with no logits, has left any out.
        """
        return False

    @property
    def tokens(self) -> tuple[int, ...]:
        """The tokens taken so far."""
        return tuple(self._tokens)

    def forced_bytes(self) -> bytes:
        """The bytes that every continuation begins with. They may split a character.

        At most 65,536 are returned, and fewer where a very ambiguous grammar makes them slow to find.
        """
        room = 256
        while True:
            buffer = np.empty(room, np.uint8)
            count = matching.write_forced_bytes(self._address, self._state, buffer)
            if count < room or room == MOST_FORCED_BYTES:
                return buffer[:count].tobytes()
            room = MOST_FORCED_BYTES

    def fork(self) -> Self:
        """An independent matcher at the same point."""
        return self._copy_as(type(self))

    def without_budget(self) -> Matcher:
        """Internal: a matcher at the same point, whose masks are the grammar's alone."""
        twin = self._copy_as(Matcher)
        twin._max_tokens = None
        return twin

    def _copy_as(self, kind: type[_Kind]) -> _Kind:
        twin = object.__new__(kind)
        twin._compiled, twin._engine, twin._address = self._compiled, self._engine, self._address
        twin._max_tokens = self._max_tokens
        twin._states, twin._tokens = self._states.copy(), self._tokens.copy()
        return twin

    __copy__ = fork

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self.fork()

    def __reduce__(self) -> tuple[Any, ...]:
        return _replayed, (self._compiled, None, self._tokens)

    def rollback(self, n: int = 1) -> None:
        """Take back the last `n` tokens."""
        kept = len(self._tokens) - whole_number("n", n)
        if kept < 0:
            raise ArgumentError(f"cannot roll back {n} tokens: only {len(self._tokens)} have been taken")
        del self._tokens[kept:], self._states[kept + 1 :]

    def reset(self) -> None:
        """Go back to the start of the text."""
        self.rollback(len(self._tokens))

    @property
    def _state(self) -> int:
        return self._states[-1]

    @property
    def _left(self) -> int:
        """The budget that remains. End tokens are counted too, as no more is needed after one."""
        return NO_BUDGET if self._max_tokens is None else max(self._max_tokens - len(self._tokens), 0)

    def _take(self, token: int, state: int) -> bool:
        if state != DEAD:
            self._states.append(state)
            self._tokens.append(index(token))
        return state != DEAD

    def names_end_token(self, token: int) -> bool:
        """Internal: whether the grammar names this end token here, which makes it part of the text."""
        return self._state_after(token) == ENDED_BY_NAME

    def _state_after(self, token: int) -> int:
        token = token_id(token, len(self._engine.vocabulary))
        while (state := matching.advance(self._address, self._state, token)) == MEMORY_FULL:
            self._enter(self._compiled._current_engine(replacing=self._engine))
        return state

    def _enter(self, engine: Engine) -> None:
        """Move to `engine`, where the states of the tokens so far have other numbers."""
        self._engine, self._address, self._states = engine, engine.address, engine.replay(self._tokens)

    def _mask(self, words: int, logits: Logits | None = None) -> Int32s:
        bitmask = np.empty((1, words), np.int32)
        while (status := _fill_rows([self], bitmask)[0]) == ENTRIES_WANTED:
            self._engine.complete_recipe(self._state)
        if status != FILLED:
            self._fill_within_budget(bitmask[0], logits)
        return bitmask.reshape(-1)

    def _fill_within_budget(self, mask: Int32s, logits: Logits | None) -> None:
        """Narrow the grammar's own mask, in place."""
        raise NotImplementedError


def _install_native_methods() -> bool:
    from grammarc_runtime.kernels import methods

    return methods.install(Matcher)


if jit.HAS_GIL:
    jit.works(_install_native_methods, "its native matcher methods", "each step takes about 1 µs longer")


def _replayed(compiled: CompiledGrammar, max_tokens: int | None, tokens: list[int]) -> Matcher:
    matcher = compiled.matcher(max_tokens=max_tokens)
    for token in tokens:
        matcher.advance(token)
    return matcher


def fill_bitmasks(matchers: Sequence[Matcher], bitmask: Int32s) -> None:
    """Fill row i of `bitmask` from `matchers[i]`, in one kernel call. Their grammars may differ."""
    if not isinstance(matchers, Sequence) or not all(isinstance(matcher, Matcher) for matcher in matchers):
        raise ArgumentError("matchers must be a list of Matcher objects")
    widest = max((len(matcher._engine.vocabulary) for matcher in matchers), default=0)
    array = checked_bitmask(bitmask, len(matchers), widest)
    filled = _fill_rows(matchers, array) == FILLED if array.flags.carray else np.zeros(len(matchers), bool)
    for row in np.flatnonzero(~filled).tolist():
        array[row] = matchers[row]._mask(array.shape[1])


def _fill_rows(matchers: Sequence[Matcher], bitmask: Int32s) -> Int64s:
    """Fill the rows that need only lookups, and return the status of each."""
    rows = [(matcher._address, matcher._states[-1], matcher._left) for matcher in matchers]
    requests = np.array(rows, np.int64).reshape(-1, 3)
    masking.fill_rows(requests, bitmask)
    return requests[:, 0]
