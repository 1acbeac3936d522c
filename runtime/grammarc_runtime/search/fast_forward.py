"""Finds the tokens of the text that a grammar forces next.

The tokenizer would split the forced text differently if it knew what follows: `":"` may be the start of the
token `":"a`. So tokens are held back from the first that such a merge could touch.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING

from grammarc_runtime.search.backend import Backend, Tokens
from grammarc_runtime.tokens.vocabulary import Vocabulary

if TYPE_CHECKING:
    from grammarc_runtime.masks.matcher import Matcher

# Longer forced text is taken in several steps.
_MAX_FORCED_BYTES = 256
# How much of the text so far the tokenizer sees.
_LEFT_CONTEXT_BYTES = 32


class _Pieces:
    """The text tokens in byte order, in which those with a common prefix are neighbours."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        pieces = vocabulary.pieces
        self._sorted = sorted(filter(None, pieces))
        self.longest = max(map(len, pieces))
        self.token_of_byte = {piece[0]: token for token, piece in enumerate(pieces) if len(piece) == 1}

    def next_bytes(self, prefix: bytes) -> Iterator[int]:
        """Each byte that follows `prefix` in some token."""
        byte = 0
        while byte < 256:
            place = bisect_left(self._sorted, prefix + bytes([byte]))
            if place == len(self._sorted) or not self._sorted[place].startswith(prefix):
                return
            byte = self._sorted[place][len(prefix)]
            yield byte
            byte += 1


_pieces_of = lru_cache(maxsize=2)(_Pieces)


def forced_tokens(backend: Backend, matcher: Matcher, text: bytes) -> Tokens:
    """Tokens that `matcher`, which has no budget and has read `text`, accepts one after the other."""
    # Half a character cannot be tokenized.
    forced = _whole_characters(matcher.forced_bytes()[:_MAX_FORCED_BYTES])
    tokens = backend.tokenize_continuation(forced, text[-_LEFT_CONTEXT_BYTES:]) if forced else None
    if not tokens:
        return ()
    after = matcher.fork()
    if not all(after.advance(token) for token in tokens):
        return ()
    safe = _unmergeable_length(_pieces_of(backend.vocabulary), forced, after)
    ends = accumulate(len(backend.vocabulary.token_bytes(token)) for token in tokens)
    return tuple(token for token, end in zip(tokens, ends, strict=True) if end <= safe)


def _whole_characters(text: bytes) -> bytes:
    try:
        text.decode()
    except UnicodeDecodeError as error:
        return text[: error.start]
    return text


def _unmergeable_length(pieces: _Pieces, forced: bytes, after: Matcher) -> int:
    """Where the first token may start that runs on past `forced`, judged by one byte beyond it."""
    for start in range(max(0, len(forced) - pieces.longest + 1), len(forced)):
        for byte in pieces.next_bytes(forced[start:]):
            token = pieces.token_of_byte.get(byte)
            if token is None or after.fork().advance(token):
                return start
    return len(forced)
