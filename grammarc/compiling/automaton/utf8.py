"""Sets of code points as small graphs over their UTF-8 bytes."""

from __future__ import annotations

from functools import lru_cache
from typing import TypeAlias

from grammarc.grammar.expressions import Ranges, intersect_ranges

Tree: TypeAlias = tuple[tuple[int, "Tree"], ...]
"""Branches (bitset of bytes, what follows them). The empty tree is the end of the character.

`[aé]` has two branches: 0x61 and then the end, and 0xC3 and then the tree for 0xA9.
"""

# For each length: the code points that have it, and the first lead byte. Surrogates have no encoding.
_LENGTHS: tuple[tuple[Ranges, int], ...] = (
    (((0, 0x7F),), 0x00),
    (((0x80, 0x7FF),), 0xC0),
    (((0x800, 0xD7FF), (0xE000, 0xFFFF)), 0xE0),
    (((0x10000, 0x10FFFF),), 0xF0),
)


@lru_cache(maxsize=4096)
def encode_ranges(ranges: Ranges) -> Tree:
    """The branches for the characters' first bytes; none, if no character has an encoding."""
    branches: list[tuple[int, Tree]] = []
    highest = max((high for _, high in ranges), default=0)
    for continuations, (span, first_byte) in enumerate(_LENGTHS):
        if any(low <= highest for low, _ in span):
            branches += _branch(intersect_ranges(ranges, span), continuations, first_byte)
    return tuple(branches)


@lru_cache(maxsize=4096)
def _branch(values: Ranges, continuations: int, first_byte: int) -> Tree:
    """Values are written in base 64: a first digit, added to `first_byte`, and `continuations` more."""
    if continuations == 0:
        byte_set = sum((2 << high) - (1 << low) for low, high in values) << first_byte
        return ((byte_set, ()),) if byte_set else ()
    size = 64**continuations
    rests: dict[int, list[tuple[int, int]]] = {}
    for low, high in values:
        for digit in range(low // size, high // size + 1):
            rests.setdefault(digit, []).append(
                (max(low - digit * size, 0), min(high - digit * size, size - 1))
            )
    bytes_before: dict[Ranges, int] = {}
    for digit, rest in rests.items():
        bytes_before[tuple(rest)] = bytes_before.get(tuple(rest), 0) | 1 << first_byte + digit
    return tuple(
        (byte_set, _branch(rest, continuations - 1, 0x80)) for rest, byte_set in bytes_before.items()
    )
