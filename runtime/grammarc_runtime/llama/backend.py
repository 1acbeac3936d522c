"""The `Backend` of search/backend.py on llama.cpp: decides which sequence of the KV cache holds what.

Sequence 0 holds the prompt. Sequence 1 holds what the last two prompts shared, on a model that cannot
shorten a sequence. Each of the others holds the prompt and one continuation, for the session that decoded
last. The context is made on first use, and made again, larger, when a search outgrows it.
"""

from __future__ import annotations

import threading
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from grammarc_runtime.base.errors import ModelError
from grammarc_runtime.llama.context import MAX_SEQUENCES, CacheFull, Context, Extension, check_open
from grammarc_runtime.llama.tokenizer import Tokenizer
from grammarc_runtime.search.backend import Logits, Request, Tokens
from grammarc_runtime.tokens.vocabulary import Vocabulary

_PROMPT, _SHARED_PREFIX, _FIRST_CONTINUATION = 0, 1, 2
# Bounds the memory of one batch's logits: 512 MB with the largest vocabularies.
_MAX_ROWS = 512
# Beams share most of their cells, so a cache for the worst case is made only once it proves necessary.
_FIRST_SPARE_CELLS = 2048


class LlamaBackend:
    def __init__(self, llm: Any, context_length: int) -> None:
        self.vocabulary = Vocabulary.load(llm)
        self.context_length = context_length
        self.lock = threading.RLock()
        self.tokenizer = Tokenizer(llm, self.vocabulary, self.lock)
        self._llm = llm
        self._context: Context | None = None
        self._forget()
        # Llama.close unwinds this stack, so our context goes before the weights, and never during a decode.
        llm._stack.callback(_close_if_alive, weakref.ref(self))

    def open(
        self, prompt: Tokens, *, width: int, max_tokens: int, reuse_prefix: bool = False
    ) -> _LlamaSession:
        check_open(self._llm)
        if not prompt or len(prompt) + max_tokens > self.context_length:
            raise ModelError(
                f"a prompt of {len(prompt):,} tokens and {max_tokens:,} more do not suit "
                f"a context of 1 to {self.context_length:,} tokens"
            )
        width = min(width, MAX_SEQUENCES - _FIRST_CONTINUATION)
        return _LlamaSession(self, prompt, width, max_tokens, reuse_prefix)

    def tokenize_continuation(self, text: bytes, after: bytes = b"") -> Tokens | None:
        return self.tokenizer.continuation(text, after)

    def close(self) -> None:
        with self.lock:
            self.tokenizer.closed = True
            self._drop_context()

    def _forget(self) -> None:
        # Weak, so that no cycle keeps a dropped model in memory.
        self._session: weakref.ref[_LlamaSession] | None = None
        self._prompt: Tokens = ()
        # A prompt decoded in pieces gives slightly different logits, which only `reuse_prefix` accepts.
        self._prompt_was_pieced = False
        self._shared_prefix: Tokens = ()
        self._prompt_logits: Logits = np.empty((0, 0), dtype=np.float32)
        # Continuations by their tokens, the least recently used first.
        self._held: dict[Tokens, int] = {}
        self._unused: list[int] = []

    def _drop_context(self) -> None:
        self._forget()
        if self._context is not None:
            self._context.free()
            self._context = None

    def _evaluate(self, session: _LlamaSession, requests: Sequence[Request]) -> list[Logits]:
        with self.lock:
            self.tokenizer.check_open()
            for tokens, rows in requests:
                if len(tokens) > session.max_tokens or not 1 <= rows <= len(tokens) + 1:
                    raise ModelError(f"cannot score {rows} positions of {len(tokens)} tokens in this session")
            while True:
                try:
                    return self._decode(self._context_for(session), requests)
                except CacheFull:
                    self._drop_context()
                    if session.cells > 2 * session.most_cells:
                        raise
                    session.cells *= 2
                except BaseException:
                    # An interrupt can leave the cache and our record of it at odds.
                    self._drop_context()
                    raise

    def _context_for(self, session: _LlamaSession) -> Context:
        sequences = _FIRST_CONTINUATION + session.width
        context = self._context
        if context is None or context.sequences < sequences or context.cells < session.cells:
            self._drop_context()
            # Headroom, so that a slightly longer prompt does not cost the shared prefix.
            cells = session.cells + len(session.prompt) // 2 + 256
            context = self._context = Context(self._llm, sequences=sequences, cells=cells)
        session.cells = context.cells
        if self._session is None or self._session() is not session:
            for sequence in self._held.values():
                context.drop(sequence)
            self._held, self._unused = {}, list(range(sequences - 1, _FIRST_CONTINUATION - 1, -1))
            if session.prompt != self._prompt or (self._prompt_was_pieced and not session.reuse_prefix):
                self._load_prompt(context, session)
            self._session = weakref.ref(session)
        return context

    def _load_prompt(self, context: Context, session: _LlamaSession) -> None:
        prompt = session.prompt
        # The last token is always decoded, for its logits.
        kept = self._keep_prefix(context, prompt[:-1]) if session.reuse_prefix else 0
        if not kept:
            context.clear()
            self._shared_prefix = ()
        self._prompt_logits = context.extend([Extension(_PROMPT, prompt[kept:], 1)])
        self._prompt, self._prompt_was_pieced = prompt, kept > 0

    def _keep_prefix(self, context: Context, prompt: Tokens) -> int:
        """Leave a prefix of `prompt` in the prompt's sequence, and return its length."""
        pairs = enumerate(zip(prompt, self._prompt, strict=False))
        common = next((at for at, (new, old) in pairs if new != old), min(len(prompt), len(self._prompt)))
        if context.truncate(_PROMPT, common):
            return common
        if not self._shared_prefix or prompt[: len(self._shared_prefix)] != self._shared_prefix:
            context.clear()
            self._shared_prefix = prompt[:common]
            context.extend([Extension(_SHARED_PREFIX, self._shared_prefix, 0)])
        context.fork(_SHARED_PREFIX, _PROMPT)
        return len(self._shared_prefix)

    def _decode(self, context: Context, requests: Sequence[Request]) -> list[Logits]:
        """At most `width` requests. Equal token lists share a sequence, and () needs none."""
        rows_by_tokens: dict[Tokens, int] = {}
        for tokens, rows in requests:
            if tokens:
                rows_by_tokens[tokens] = max(min(rows, len(tokens)), rows_by_tokens.get(tokens, 0))
        extensions = self._place(context, rows_by_tokens)
        logits = context.extend(extensions)
        ends = np.cumsum([0, *rows_by_tokens.values()]).tolist()
        end_by_tokens = {(): 0, **dict(zip(rows_by_tokens, ends[1:], strict=True))}
        answers = []
        for tokens, rows in requests:
            end = end_by_tokens[tokens]
            answer = logits[end - min(rows, len(tokens)) : end]
            answers.append(np.concatenate([self._prompt_logits, answer]) if rows > len(tokens) else answer)
        return answers

    def _place(self, context: Context, rows_by_tokens: dict[Tokens, int]) -> list[Extension]:
        """Give each token list a sequence that holds as much of it as can be had."""
        lengths = sorted(set(map(len, self._held)), reverse=True)
        bases = {
            tokens: next(
                (tokens[:n] for n in lengths if n <= len(tokens) - rows and tokens[:n] in self._held), ()
            )
            for tokens, rows in rows_by_tokens.items()
        }
        children = Counter(base for base in bases.values() if base)
        sources = {(): _PROMPT} | {base: self._held.pop(base) for base in children}
        for tokens in bases.keys() & self._held.keys():
            context.drop(self._held[tokens])
            self._unused.append(self._held.pop(tokens))
        # With too few sequences to keep the parents, the last child of each takes its parent's.
        crowded = len(self._unused) + len(self._held) < len(bases)
        placed, extensions = {}, []
        for tokens, base in bases.items():
            children[base] -= 1
            if base and not children[base] and (crowded or base in bases):
                sequence = sources.pop(base)
            else:
                sequence = self._unused.pop() if self._unused else self._held.pop(next(iter(self._held)))
                context.fork(sources[base], sequence)
            placed[tokens] = sequence
            extensions.append(Extension(sequence, tokens[len(base) :], rows_by_tokens[tokens]))
        del sources[()]
        self._held |= sources | placed
        return extensions


def _close_if_alive(reference: weakref.ref[LlamaBackend]) -> None:
    if (backend := reference()) is not None:
        backend.close()


class _LlamaSession:
    def __init__(
        self, backend: LlamaBackend, prompt: Tokens, width: int, max_tokens: int, reuse_prefix: bool
    ) -> None:
        self._backend = backend
        self.prompt, self.width, self.max_tokens, self.reuse_prefix = prompt, width, max_tokens, reuse_prefix
        self.most_cells = 2 * len(prompt) + width * max_tokens
        self.cells = len(prompt) + min(width * max_tokens, _FIRST_SPARE_CELLS)

    def logits(self, requests: Sequence[Request]) -> Iterator[Logits]:
        batch: list[Request] = []
        rows = 0
        for request in requests:
            if batch and (len(batch) == self.width or rows + request.rows > _MAX_ROWS):
                yield from self._backend._evaluate(self, batch)
                batch, rows = [], 0
            batch.append(request)
            rows += request.rows
        if batch:
            yield from self._backend._evaluate(self, batch)
