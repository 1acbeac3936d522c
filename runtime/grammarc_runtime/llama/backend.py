"""The `Backend` of search/backend.py on llama.cpp: decides which sequence of the KV cache holds what.

Each session that is under way has a *seat*: one sequence for its prompt, and one for each continuation that
it may hold. The prompt of the last session to end stays, for the next to reuse. Sequence 0 holds what two
prompts shared, on a model that cannot shorten a sequence. The context is made on first use, and made again,
larger, when a batch outgrows it. A seat may be lost at any time, which costs only decoding its tokens again.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from grammarc_runtime.base.errors import ModelError
from grammarc_runtime.llama.context import MAX_SEQUENCES, CacheFull, Context, Extension
from grammarc_runtime.llama.rope import allowed_cells
from grammarc_runtime.llama.seats import HeldPrompt, Seat
from grammarc_runtime.llama.tokenizer import Tokenizer, suppressed_tokens
from grammarc_runtime.search.backend import MAX_ROWS, MAX_WIDTH, Ask, Logits, Request, Session, Tokens
from grammarc_runtime.tokens.vocabulary import Vocabulary

_SHARED_PREFIX = 0
# Beams share most of their cells, so a cache for the worst case is made only once it proves necessary.
_FIRST_SPARE_CELLS = 2048
# Searches may together take this many cells, or the length of the context if that is more.
_LEAST_SHARED_CELLS = 16_384


class LlamaBackend:
    def __init__(self, llm: Any, context_length: int) -> None:
        self.vocabulary = Vocabulary.load(llm)
        self.suppressed_tokens = suppressed_tokens(llm)
        self.context_length = context_length
        self._lock = threading.RLock()
        self.tokenizer = Tokenizer(llm, self.vocabulary)
        self._llm = llm
        self._allowed_cells = allowed_cells(llm, context_length)
        self._shared_cells = min(max(context_length, _LEAST_SHARED_CELLS), self._allowed_cells[-1])
        self._context: Context | None = None
        self._forget()
        # Llama.close unwinds this stack, so our context goes before the weights, and never during a decode.
        llm._stack.callback(_close_if_alive, weakref.ref(self))

    def _forget(self) -> None:
        self._seats: dict[Session, Seat] = {}
        self._last: HeldPrompt | None = None
        self._shared_prefix: Tokens = ()
        # Empty sequences, the lowest last.
        self._free: list[int] = []

    @property
    def sequences_in_use(self) -> int:
        return sum(1 + len(seat.sequences) for seat in list(self._seats.values()))

    def tokenize_continuation(self, text: bytes, after: bytes = b"") -> Tokens | None:
        return self.tokenizer.continuation(text, after)

    def admitted(self, asks: Sequence[Ask]) -> int:
        sequences, cells, rows = 1, 0, 0
        for count, (session, requests) in enumerate(asks):
            sequences += _sequences_for(session)
            cells += _likely_cells(session)
            rows += sum(request.rows for request in requests)
            if count and (sequences > MAX_SEQUENCES or cells > self._shared_cells or rows > MAX_ROWS):
                return count
        return len(asks)

    def decode(self, asks: Sequence[Ask]) -> list[list[Logits]]:
        with self._lock:
            self.tokenizer.check_open()
            for ask in asks:
                self._check(ask)
            try:
                return self._decode_growing(asks)
            except BaseException:
                # An interrupt can leave the cache and our record of it at odds.
                self._drop_context()
                raise

    def release(self, session: Session) -> None:
        with self._lock:
            if self._context is None or (seat := self._seats.pop(session, None)) is None:
                return
            for sequence in [*seat.sequences, *([self._last.sequence] if self._last else [])]:
                self._context.drop(sequence)
                self._free.append(sequence)
            self._free.sort(reverse=True)
            self._last = seat.prompt

    def close(self) -> None:
        with self._lock:
            self.tokenizer.close()
            self._drop_context()

    def _drop_context(self) -> None:
        self._forget()
        if self._context is not None:
            self._context.free()
            self._context = None

    def _check(self, ask: Ask) -> None:
        session, requests = ask
        if not session.prompt or len(session.prompt) + session.max_tokens > self.context_length:
            raise ModelError(
                f"a prompt of {len(session.prompt):,} tokens and {session.max_tokens:,} more do not suit "
                f"a context of 1 to {self.context_length:,} tokens"
            )
        if len(requests) >= _sequences_for(session):
            raise ModelError(f"cannot answer {len(requests)} requests at once in this session")
        for tokens, rows in requests:
            if len(tokens) > session.max_tokens or not 1 <= rows <= len(tokens) + 1:
                raise ModelError(f"cannot score {rows} positions of {len(tokens)} tokens in this session")

    def _decode_growing(self, asks: Sequence[Ask]) -> list[list[Logits]]:
        sessions = [ask.session for ask in asks]
        cells = sum(map(_likely_cells, sessions))
        enough = min(sum(map(_most_cells, sessions)), self._allowed_cells[-1])
        while True:
            was_empty = self._context is None
            context = self._context_for(sessions, cells)
            try:
                return self._decode(context, asks)
            except CacheFull:
                self._drop_context()
                if was_empty and context.cells >= enough:
                    return [[self._decode_alone(session, each) for each in many] for session, many in asks]
                cells = min(2 * context.cells, enough)

    def _decode_alone(self, session: Session, request: Request) -> Logits:
        """For a cache that may not grow. One prompt and one continuation always fit."""
        context = self._context_for([session], _likely_cells(session))
        [[answer]] = self._decode(context, [Ask(session, [request])])
        self.release(session)
        return answer

    def _context_for(self, sessions: Sequence[Session], cells: int) -> Context:
        sequences, cells = 1 + sum(map(_sequences_for, sessions)), min(cells, self._allowed_cells[-1])
        context = self._context
        if context is None or context.sequences < sequences or context.cells < cells:
            # Headroom, so that one more search or a longer prompt does not cost what has been decoded.
            cells += sum(len(session.prompt) for session in sessions) // 2 + 256
            if len(sessions) > 1:
                sequences, cells = min(sequences * 3 // 2, MAX_SEQUENCES), cells * 5 // 4
            return self._new_context(sequences, cells, is_shared=len(sessions) > 1)
        paused = self._seats.keys() - sessions
        sequences += sum(map(_sequences_for, paused))
        cells += sum(map(_likely_cells, paused))
        if context.sequences < sequences or context.cells < cells:
            for session in paused:
                self.release(session)
        return context

    def _new_context(self, sequences: int, cells: int, *, is_shared: bool) -> Context:
        self._drop_context()
        cells = min(max(cells, self._allowed_cells[0]), self._allowed_cells[-1])
        try:
            context = self._context = Context(self._llm, sequences=sequences, cells=cells)
        except ModelError:
            if is_shared:  # Memory is short, so admit fewer from now on.
                self._shared_cells = min(self._shared_cells, cells) // 2
            raise
        self._free = list(range(sequences - 1, _SHARED_PREFIX, -1))
        return context

    def _decode(self, context: Context, asks: Sequence[Ask]) -> list[list[Logits]]:
        for session, _ in asks:
            if session not in self._seats:
                prompt = self._load_prompt(context, session)
                self._seats[session] = Seat(
                    prompt, [self._free.pop() for _ in range(_sequences_for(session) - 1)]
                )
        placed = [self._seats[session].place(context, requests) for session, requests in asks]
        logits = context.extend([extension for extensions in placed for extension in extensions])
        ends = np.cumsum([sum(extension.rows for extension in extensions) for extensions in placed])
        parts = zip(asks, np.split(logits, ends[:-1]), strict=True)
        return [self._seats[session].answers(requests, rows) for (session, requests), rows in parts]

    def _load_prompt(self, context: Context, session: Session) -> HeldPrompt:
        """It takes the place of the last prompt, if that is still held."""
        known = [*([self._last] if self._last else []), *(seat.prompt for seat in self._seats.values())]
        sequence = self._last.sequence if self._last else self._free.pop()
        prompt, self._last = session.prompt, None
        for held in known:
            if held.tokens == prompt and (session.reuse_prefix or not held.was_pieced):
                context.fork(held.sequence, sequence)
                return held._replace(sequence=sequence)
        # The last token is always decoded, for its logits.
        kept = (
            self._keep_prefix(context, sequence, prompt[:-1], known) if session.reuse_prefix and known else 0
        )
        if not kept:
            context.drop(sequence)
            if not self._seats:  # So that a search alone always lies in the same cells, and rounds alike.
                context.clear()
                self._shared_prefix = ()
        return HeldPrompt(sequence, prompt, context.extend([Extension(sequence, prompt[kept:], 1)]), kept > 0)

    def _keep_prefix(self, context: Context, sequence: int, prompt: Tokens, known: list[HeldPrompt]) -> int:
        """Put a prefix of `prompt` in the sequence, and return its length."""
        nearest = max(known, key=lambda held: _common_length(prompt, held.tokens))
        common = _common_length(prompt, nearest.tokens)
        context.fork(nearest.sequence, sequence)
        if context.truncate(sequence, common):
            return common
        if not self._shared_prefix or prompt[: len(self._shared_prefix)] != self._shared_prefix:
            self._shared_prefix = prompt[:common]
            context.drop(sequence)
            context.drop(_SHARED_PREFIX)
            context.extend([Extension(_SHARED_PREFIX, self._shared_prefix, 0)])
        context.fork(_SHARED_PREFIX, sequence)
        return len(self._shared_prefix)


def _sequences_for(session: Session) -> int:
    return 1 + min(session.width, MAX_WIDTH)


def _likely_cells(session: Session) -> int:
    return len(session.prompt) + min(session.width * session.max_tokens, _FIRST_SPARE_CELLS)


def _most_cells(session: Session) -> int:
    """The prompt counts twice, as its start may also be the shared prefix."""
    return 2 * len(session.prompt) + min(session.width, MAX_WIDTH) * session.max_tokens


def _common_length(first: Tokens, second: Tokens) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(first), len(second)))


def _close_if_alive(reference: weakref.ref[LlamaBackend]) -> None:
    if (backend := reference()) is not None:
        backend.close()
