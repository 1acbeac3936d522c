"""A tokenizer's tokens, as the bytes that each adds to the text.

Each id is one of three kinds. A *text* token has bytes. A *control* token has a spelling and no bytes;
end tokens are control tokens, though their spelling may be unknown. An id with neither is unused.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.base.arguments import token_id
from grammarc_runtime.base.errors import VocabularyError
from grammarc_runtime.tokens.tables import Bytes
from grammarc_runtime.tokens.token_text import TokenText, shared_text


class Vocabulary:
    """The bytes of every token, the tokens that end a generation, and the spellings of control tokens.

    Public: `load`, `end_tokens`, `special_tokens`, `token_bytes`, `decode` and `len`. The rest is internal.
    """

    # Token t is text_array[offsets[t]:offsets[t + 1]]. Both are those of `text`, which is shared.
    text: TokenText
    text_array: Bytes
    offsets: NDArray[np.int32]
    _end_tokens: tuple[int, ...]
    _special_tokens: dict[str, int]

    def __init__(
        self,
        tokens: Iterable[bytes],
        *,
        end_tokens: Iterable[int],
        special_tokens: Mapping[str, int] | None = None,
    ) -> None:
        """End tokens and special tokens are never text: bytes given for one become its spelling."""
        try:
            pieces, ends, named = list(tokens), list(end_tokens), dict(special_tokens or {})
        except (TypeError, ValueError) as error:
            raise VocabularyError(
                f"give tokens as a list of bytes, end_tokens as a list of ids "
                f"and special_tokens as a dict from spelling to id ({error})"
            ) from None
        for token, piece in enumerate(pieces):
            if not isinstance(piece, bytes):
                raise VocabularyError(f"token {token} must be bytes, not {type(piece).__name__}")
        if not ends:
            raise VocabularyError("the vocabulary has no end token, so no generation could end")
        self._end_tokens = tuple(sorted({token_id(token, len(pieces)) for token in ends}))
        for spelling, token in named.items():
            if not isinstance(spelling, str) or not spelling:
                raise VocabularyError(f"special token {token} must have a non-empty str as its spelling")
            named[spelling] = token_id(token, len(pieces))
        given = TokenText(b"".join(pieces), np.cumsum([0, *map(len, pieces)], dtype=np.int32))
        self._set_tokens(given, len(pieces), named)

    @classmethod
    def load(
        cls, source: str | os.PathLike[str] | Any, *, end_tokens: Iterable[int | str] | None = None
    ) -> Vocabulary:
        """Read a GGUF file, a `tokenizer.json`, a `tekken.json`, a model folder or a hub id.

        `source` may also be a live `llama_cpp.Llama` or `transformers` tokenizer.
        `end_tokens`, as ids or spellings, replaces the end tokens that the source implies.
        """
        from grammarc_runtime.sources import read_vocabulary

        return read_vocabulary(source, end_tokens)

    @classmethod
    def from_flat_unchecked(
        cls,
        text: bytes | Bytes,
        offsets: NDArray[np.int32],
        end_tokens: tuple[int, ...],
        special: dict[str, int],
    ) -> Vocabulary:
        vocabulary = cls.__new__(cls)
        vocabulary._hold(np.frombuffer(text, np.uint8), offsets)
        vocabulary._end_tokens, vocabulary._special_tokens = end_tokens, special
        return vocabulary

    # Saved pickles know it by this name.
    _from_flat_unchecked = from_flat_unchecked

    def with_controls(self, size: int, end_tokens: Iterable[int], special: Mapping[str, int]) -> Vocabulary:
        """The same text, cut or padded to `size` ids, with these end tokens and special tokens."""
        vocabulary = Vocabulary.__new__(Vocabulary)
        vocabulary._end_tokens = tuple(sorted(end_tokens))
        vocabulary._set_tokens(self.text, size, dict(special))
        return vocabulary

    def _set_tokens(self, given: TokenText, size: int, named: dict[str, int]) -> None:
        for token in sorted(set(self._end_tokens) - set(named.values())):
            if piece := given.piece(token):
                named.setdefault(piece.decode(errors="replace"), token)
        self._special_tokens = dict(sorted(named.items(), key=lambda item: (item[1], item[0])))
        is_text = np.ones(size, bool)
        is_text[[*self._end_tokens, *named.values()]] = False
        self._hold(*given.only(is_text))

    def _hold(self, text: Bytes, offsets: NDArray[np.int32]) -> None:
        self.text = shared_text(text, offsets)
        self.text_array, self.offsets = self.text.array, self.text.offsets

    @property
    def end_tokens(self) -> tuple[int, ...]:
        """The ids of the tokens that end a generation."""
        return self._end_tokens

    @property
    def special_tokens(self) -> Mapping[str, int]:
        """The id of each control token, by its spelling."""
        return MappingProxyType(self._special_tokens)

    def token_bytes(self, token: int) -> bytes:
        """The bytes that a text token adds; empty for a control token."""
        return self.text.piece(token_id(token, len(self)))

    def decode(self, tokens: Iterable[int]) -> str:
        """The text of `tokens`, with control tokens spelled out and U+FFFD for an unfinished character."""
        pieces = (self.token_bytes(token) or self.spellings.get(token, b"") for token in tokens)
        return b"".join(pieces).decode(errors="replace")

    @property
    def text_bytes(self) -> bytes:
        return self.text.data

    @property
    def pieces(self) -> list[bytes]:
        return self.text.pieces

    @property
    def longest_token(self) -> int:
        """In symbols: a control token is one."""
        return self.text.longest_token

    @cached_property
    def spellings(self) -> dict[int, bytes]:
        return {
            token: text.encode(errors="replace") for text, token in reversed(self._special_tokens.items())
        }

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vocabulary):
            return NotImplemented
        return self is other or (
            self._end_tokens == other._end_tokens
            and self._special_tokens == other._special_tokens
            and self.text_bytes == other.text_bytes
            and np.array_equal(self.offsets, other.offsets)
        )

    def __hash__(self) -> int:
        return hash((self.text_bytes, self._end_tokens))

    def __reduce__(self) -> tuple[Any, ...]:
        flat = (self.text_bytes, self.offsets, self._end_tokens, self._special_tokens)
        return Vocabulary.from_flat_unchecked, flat

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self):,} tokens, ending with {list(self._end_tokens)}>"
