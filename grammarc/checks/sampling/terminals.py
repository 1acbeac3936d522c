"""The texts that a class or a token terminal may stand for, simplest first."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice

from grammarc.grammar.expressions import (
    LAST_CODE_POINT,
    Characters,
    Expression,
    Ranges,
    Text,
    Token,
    intersect_ranges,
)
from grammarc_runtime.base.arguments import token_id
from grammarc_runtime.base.errors import VocabularyError
from grammarc_runtime.tokens.vocabulary import Vocabulary

# Drawing evenly from `[^"]` would give little but unassigned code points. So a *band*, a kind of character,
# is drawn first. These are (weight, band).
_BANDS: tuple[tuple[int, Ranges], ...] = (
    (10, ((0x61, 0x7A),)),
    (4, ((0x30, 0x39),)),
    (3, ((0x41, 0x5A),)),
    (3, ((0x20, 0x20),)),
    (3, ((0x21, 0x2F), (0x3A, 0x40), (0x5B, 0x60), (0x7B, 0x7E))),
    (1, ((0x0A, 0x0A),)),
    (1, ((0x00, 0x09), (0x0B, 0x1F), (0x7F, 0x9F))),
    (1, ((0xA0, 0x7FF),)),
    (1, ((0x800, 0xD7FF), (0xE000, 0xFFFF))),
    (1, ((0x10000, LAST_CODE_POINT),)),
)
_TOKENS_KEPT = 256


def needs_vocabulary(expression: Expression) -> bool:
    return isinstance(expression, Token) and (expression.negated or expression.spelling is None)


class Terminals:
    """A named token is written as its spelling. Other token terminals need the vocabulary."""

    def __init__(self, vocabulary: Vocabulary | None) -> None:
        self._vocabulary = vocabulary
        self._spellings: dict[Token, list[str]] = {}
        self._bands: dict[int, list[tuple[int, Ranges]]] = {}

    def simplest(self, terminal: Text | Characters | Token) -> str | None:
        """None if the terminal matches nothing."""
        return self.pick(terminal, lambda _: 0)

    def pick(self, terminal: Text | Characters | Token, below: Callable[[int], int]) -> str | None:
        if isinstance(terminal, Text):
            return terminal.text
        if isinstance(terminal, Token):
            if terminal not in self._spellings:
                self._spellings[terminal] = sorted(islice(self._spell(terminal), _TOKENS_KEPT), key=len)
            spellings = self._spellings[terminal]
            return spellings[below(len(spellings))] if spellings else None
        if id(terminal) not in self._bands:
            self._bands[id(terminal)] = _weighted_bands(terminal.ranges)
        if not (bands := self._bands[id(terminal)]):
            return None
        size, ranges = bands[below(len(bands))]
        offset = below(size)
        for low, high in ranges:
            if offset <= high - low:
                break
            offset -= high - low + 1
        return chr(low + offset)

    def _spell(self, terminal: Token) -> Iterator[str]:
        vocabulary = self._vocabulary
        if terminal.spelling and not needs_vocabulary(terminal):
            yield terminal.spelling
            return
        if vocabulary is None:
            kind = "negated" if terminal.negated else "numeric"
            message = f"a {kind} token terminal has no text without a vocabulary; give one (--vocab)"
            raise VocabularyError(terminal.location.describe(message) if terminal.location else message)
        size = len(vocabulary)
        listed = {token for low, high in terminal.ids for token in range(low, token_id(high, size) + 1)}
        tokens = sorted(
            set(range(size)) - listed - set(vocabulary.end_tokens) if terminal.negated else listed
        )
        stride = len(tokens) // _TOKENS_KEPT + 1
        for token in (token for start in range(stride) for token in tokens[start::stride]):
            text = vocabulary.decode([token])
            # Part of a character cannot be written alone.
            if text and text != terminal.spelling and "\ufffd" not in text:
                yield text


@lru_cache(maxsize=1024)
def _weighted_bands(ranges: Ranges) -> list[tuple[int, Ranges]]:
    """The class within each band, with its size, as many times as the band weighs."""
    found = [(weight, shared) for weight, band in _BANDS if (shared := intersect_ranges(ranges, band))]
    return [
        (sum(high - low + 1 for low, high in shared), shared)
        for weight, shared in found
        for _ in range(weight if len(found) > 1 else 1)
    ]
