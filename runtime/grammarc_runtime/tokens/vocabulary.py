"""A tokenizer's tokens, as the bytes that each adds to the text.

Each id is one of three kinds. A *text* token has bytes. A *control* token has a spelling and no bytes;
end tokens are control tokens, though their spelling may be unknown. An id with neither is unused.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import pairwise
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.base.arguments import token_id
from grammarc_runtime.base.errors import VocabularyError
from grammarc_runtime.tokens.tables import Bytes, Trie


class Vocabulary:
    """The bytes of every token, the tokens that end a generation, and the spellings of control tokens.

    Public: `load`, `end_tokens`, `special_tokens`, `token_bytes`, `decode` and `len`. The rest is internal.
    """

    # Token t is text_array[offsets[t]:offsets[t + 1]]. Flat, so that loading a .grc copies nothing.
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
        for token in sorted(set(self._end_tokens) - set(named.values())):
            if pieces[token]:
                named.setdefault(pieces[token].decode(errors="replace"), token)
        for token in (*self._end_tokens, *named.values()):
            pieces[token] = b""
        self._special_tokens = dict(sorted(named.items(), key=lambda item: (item[1], item[0])))
        self.text_bytes = b"".join(pieces)
        self.text_array = np.frombuffer(self.text_bytes, np.uint8)
        self.offsets = np.cumsum([0, *map(len, pieces)], dtype=np.int32)

    @classmethod
    def load(
        cls, source: str | os.PathLike[str] | Any, *, end_tokens: Iterable[int | str] | None = None
    ) -> Vocabulary:
        """Read a GGUF file, a `tokenizer.json`, a model folder, a hub id or a live `llama_cpp.Llama`.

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
        vocabulary.text_array, vocabulary.offsets = np.frombuffer(text, np.uint8), offsets
        vocabulary._end_tokens, vocabulary._special_tokens = end_tokens, special
        return vocabulary

    # Saved pickles know it by this name.
    _from_flat_unchecked = from_flat_unchecked

    @property
    def end_tokens(self) -> tuple[int, ...]:
        return self._end_tokens

    @property
    def special_tokens(self) -> Mapping[str, int]:
        """The id of each control token, by its spelling."""
        return MappingProxyType(self._special_tokens)

    def token_bytes(self, token: int) -> bytes:
        """The bytes that a text token adds; empty for a control token."""
        token = token_id(token, len(self))
        return self.text_bytes[self.offsets[token] : self.offsets[token + 1]]

    def decode(self, tokens: Iterable[int]) -> str:
        """The text of `tokens`, with control tokens spelled out and U+FFFD for an unfinished character."""
        pieces = (self.token_bytes(token) or self.spellings.get(token, b"") for token in tokens)
        return b"".join(pieces).decode(errors="replace")

    @cached_property
    def tries(self) -> dict[bytes, Trie]:
        """Kept by `trie_of`."""
        return {}

    @cached_property
    def text_bytes(self) -> bytes:
        return self.text_array.tobytes()

    @cached_property
    def pieces(self) -> list[bytes]:
        return [self.text_bytes[start:end] for start, end in pairwise(self.offsets.tolist())]

    @cached_property
    def longest_token(self) -> int:
        """In symbols: a control token is one."""
        return int(np.diff(self.offsets).max(initial=1))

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
