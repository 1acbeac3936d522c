"""Text to tokens, by llama.cpp's tokenizer."""

from __future__ import annotations

import ctypes
import threading
from functools import cached_property
from typing import Any

from grammarc_runtime.base.errors import ArgumentError, ModelError
from grammarc_runtime.base.extras import import_extra
from grammarc_runtime.llama.context import check_open
from grammarc_runtime.llama.log import quiet_log
from grammarc_runtime.search.backend import Tokens
from grammarc_runtime.sources.token_table import looks_like_control
from grammarc_runtime.tokens.vocabulary import Vocabulary

# Put before a continuation, to take the space that SentencePiece adds at the start of a text. The first
# that does not merge with the continuation is used.
_SEPARATORS = (b"\n", b"0", b"a", b"")


def utf8(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise ArgumentError(
            f"{what} is not valid Unicode: character {error.start + 1} is {text[error.start]!a}; "
            "check the encoding that it was read in"
        ) from None


def suppressed_tokens(llm: Any) -> Tokens:
    """The file's `tokenizer.ggml.suppress_tokens`, which llama.cpp's own programs never generate."""
    library, count = import_extra("llama_cpp"), ctypes.c_int32()
    tokens = library.llama_vocab_get_suppress_tokens(
        library.llama_model_get_vocab(llm.model), ctypes.byref(count)
    )
    return tuple(tokens[: count.value]) if count.value else ()


class Tokenizer:
    def __init__(self, llm: Any, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        # A lock of its own, so that a new prompt need not wait for a decode.
        self._llm, self._lock, self._is_closed = llm, threading.RLock(), False
        self._library = library = import_extra("llama_cpp")
        self._vocab = library.llama_model_get_vocab(llm.model)
        self.start_token: int | None = self._known(library.llama_vocab_bos(self._vocab))
        self.end_token: int | None = self._known(library.llama_vocab_eos(self._vocab))
        self._adds_start = bool(library.llama_vocab_get_add_bos(self._vocab))
        self._is_sentencepiece = library.llama_vocab_type(self._vocab) == library.LLAMA_VOCAB_TYPE_SPM

    def close(self) -> None:
        """Call it before the weights are freed."""
        with self._lock:
            self._is_closed = True

    def check_open(self) -> None:
        if self._is_closed:
            raise ModelError("the model has been closed; load it again")
        check_open(self._llm)

    def raw_prompt(self, text: str) -> Tokens:
        """Control tokens may be spelled in `text`."""
        return self.with_start(self._tokenize(utf8(text, "the prompt"), special=True))

    def with_start(self, tokens: Tokens) -> Tokens:
        """Begin with the start token, once, if the model expects it or there would be nothing to decode."""
        if self._adds_start and self.start_token is not None and tokens[:1] != (self.start_token,):
            return (self.start_token, *tokens)
        return tokens or (self.vocabulary.end_tokens[0] if self.start_token is None else self.start_token,)

    @cached_property
    def markup_tokens(self) -> dict[str, int]:
        """What a message must not be able to write: control tokens, and added ones that look like them."""
        texts = (
            (piece.decode(errors="replace"), token)
            for token, piece in enumerate(self.vocabulary.pieces)
            if piece.startswith((b"<", b"["))
        )
        added = self._library.LLAMA_TOKEN_ATTR_USER_DEFINED
        alike = {
            text: token for text, token in texts if looks_like_control(text) and self._flags(token) & added
        }
        return alike | dict(self.vocabulary.special_tokens)

    def plain(self, text: bytes) -> Tokens:
        """Never gives a control token, even one that llama.cpp takes for text."""
        tokens: list[int] = []
        for token in self._tokenize(text, special=False):
            spelling = self._markup_spellings.get(token)
            if spelling is not None and len(spelling) > 1 and spelling in text:
                characters = spelling.decode(errors="replace")
                for half in (characters[0], characters[1:]):
                    tokens += self.continuation(half.encode()) or ()
            else:
                tokens.append(token)
        return tuple(tokens)

    def continuation(self, text: bytes, after: bytes = b"") -> Tokens | None:
        """See `Backend.tokenize_continuation`."""
        pieces = self.vocabulary.pieces
        for before in (after, *_SEPARATORS) if after else _SEPARATORS:
            # `after` may begin inside a character, and `text` may finish one that `after` began.
            whole = (before + text).decode(errors="ignore")
            if not whole.encode().endswith(text) or self._unspellable(whole):
                continue
            tokens = self.plain(whole.encode())
            start, length = len(tokens), 0
            while start and length < len(text):
                start -= 1
                length += len(pieces[tokens[start]])
            tail = [pieces[token] for token in tokens[start:]]
            if all(tail) and b"".join(tail) == text:
                return tokens[start:]
        return None

    def strips_whitespace(self, token: int) -> tuple[bool, bool]:
        """Whether a control token swallows the whitespace before it, and after it."""
        flags, library = self._flags(token), self._library
        return bool(flags & library.LLAMA_TOKEN_ATTR_LSTRIP), bool(flags & library.LLAMA_TOKEN_ATTR_RSTRIP)

    def _flags(self, token: int) -> int:
        with self._lock:
            self.check_open()
            return int(self._library.llama_vocab_get_attr(self._vocab, token))

    @cached_property
    def _markup_spellings(self) -> dict[int, bytes]:
        return {
            token: text.encode() for text, token in self.markup_tokens.items()
        } | self.vocabulary.spellings

    def _tokenize(self, text: bytes, *, special: bool) -> Tokens:
        if (character := self._unspellable(text.decode())) is not None:
            raise ModelError(f"the model's tokenizer has no token for {character!r}; leave it out")
        room = len(text) + 8
        with self._lock, quiet_log():
            self.check_open()
            while True:
                buffer = (ctypes.c_int32 * room)()
                count = self._library.llama_tokenize(
                    self._vocab, text, len(text), buffer, room, False, special
                )
                if count >= 0:
                    return tuple(buffer[:count])
                room = -count

    def _unspellable(self, text: str) -> str | None:
        """A character on which llama.cpp's SentencePiece would abort, for want of a byte token."""
        if not self._is_sentencepiece or not self._missing_bytes:
            return None
        risky = (c for c in sorted(set(text)) if not self._missing_bytes.isdisjoint(c.encode()))
        return next((c for c in risky if c.encode() not in self._piece_set), None)

    @cached_property
    def _piece_set(self) -> frozenset[bytes]:
        return frozenset(piece for piece in self.vocabulary.pieces if len(piece) <= 4)

    @cached_property
    def _missing_bytes(self) -> frozenset[int]:
        return frozenset(byte for byte in range(256) if bytes([byte]) not in self._piece_set)

    def _known(self, token: int) -> int | None:
        return token if 0 <= token < len(self.vocabulary) else None
