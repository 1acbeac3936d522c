"""The bytes of a tokenizer's tokens, held once in a process however many vocabularies and files have them."""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from weakref import WeakValueDictionary

import numpy as np
import xxhash
from numpy.typing import NDArray

from grammarc_runtime.tokens.tables import Bytes, Int32s, Trie

_in_use: WeakValueDictionary[bytes, TokenText] = WeakValueDictionary()


class TokenText:
    """Token t is `data[offsets[t]:offsets[t + 1]]`. One from `shared_text` must never be changed."""

    def __init__(self, data: bytes, offsets: Int32s) -> None:
        self.data, self.array, self.offsets = data, np.frombuffer(data, np.uint8), offsets
        # Kept by `trie_of`.
        self.tries: dict[bytes, Trie] = {}

    def piece(self, token: int) -> bytes:
        """Empty for an id past the last."""
        return (
            self.data[self.offsets[token] : self.offsets[token + 1]] if token + 1 < self.offsets.size else b""
        )

    @cached_property
    def pieces(self) -> list[bytes]:
        return [self.data[start:end] for start, end in pairwise(self.offsets.tolist())]

    @cached_property
    def longest_token(self) -> int:
        return int(np.diff(self.offsets).max(initial=1))

    def only(self, kept: NDArray[np.bool_]) -> tuple[Bytes, Int32s]:
        """The text and offsets of as many tokens as there are flags, in which only those kept have bytes."""
        offsets = self.offsets[: kept.size + 1]
        lengths = np.diff(offsets)
        kept_offsets = np.zeros(kept.size + 1, np.int32)
        kept_offsets[1 : offsets.size] = lengths * kept[: lengths.size]
        text = self.array[: offsets[-1]]
        if kept_offsets.sum() < text.size:
            text = text[np.repeat(kept[: lengths.size], lengths)]
        return text, kept_offsets.cumsum(dtype=np.int32)


def shared_text(text: Bytes, offsets: Int32s) -> TokenText:
    """The equal text that is in use, or else a copy, so that it keeps no file's other bytes alive."""
    digest = xxhash.xxh3_128_digest(text.data, seed=xxhash.xxh3_64_intdigest(offsets.data))
    known = _in_use.get(digest)
    if known is None or not (np.array_equal(known.array, text) and np.array_equal(known.offsets, offsets)):
        known = _in_use[digest] = TokenText(text.tobytes(), np.frombuffer(offsets.tobytes(), np.int32))
    return known
