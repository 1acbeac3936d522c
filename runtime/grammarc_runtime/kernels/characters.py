"""Kinds of character, by which a walk can accept a whole subtree of the trie without visiting it.

Inside a JSON string, nearly every character leads back to the same parser state. Each node of the trie knows
the kinds of character that its tokens go on with. If the state *loops* on every character of those kinds, it
allows all those tokens. A set of kinds is a bitset of 31 bits.
"""

from __future__ import annotations

import string

import numpy as np

from grammarc_runtime.kernels.jit import ReadOnlyBytes, inner

# Any grouping is exact. This one keeps apart what grammars usually tell apart.
_ASCII_KINDS = (
    *(string.ascii_lowercase, string.ascii_uppercase, string.digits),
    *("\n\r", "<>", "()", "[]", "{}", "=+", "#$", "!%&?^~"),
    *" \t\"\\'_-./,:;*`@|",
)
_OTHER_ASCII, NOT_ASCII, BROKEN = (1 << len(_ASCII_KINDS) + extra for extra in range(3))
ALL_ASCII = NOT_ASCII - 1
KIND_OF_ASCII = np.array(
    [
        next((1 << bit for bit, members in enumerate(_ASCII_KINDS) if chr(byte) in members), _OTHER_ASCII)
        for byte in range(128)
    ],
    np.int64,
)

# Unicode's well-formed sequences: the length, and the ranges of the first two bytes. The rest are 80 to BF.
SEQUENCES = np.array(
    [
        (2, 0xC2, 0xDF, 0x80, 0xBF),
        (3, 0xE0, 0xE0, 0xA0, 0xBF),
        (3, 0xE1, 0xEC, 0x80, 0xBF),
        (3, 0xED, 0xED, 0x80, 0x9F),
        (3, 0xEE, 0xEF, 0x80, 0xBF),
        (4, 0xF0, 0xF0, 0x90, 0xBF),
        (4, 0xF1, 0xF3, 0x80, 0xBF),
        (4, 0xF4, 0xF4, 0x80, 0x8F),
    ],
    np.int64,
)


@inner
def byte_range(sequence: int, place: int) -> tuple[int, int]:
    if place > 1:
        return 0x80, 0xBF
    return SEQUENCES[sequence, 1 + 2 * place], SEQUENCES[sequence, 2 + 2 * place]


@inner
def character_at(text: ReadOnlyBytes, start: int, end: int) -> tuple[int, int]:
    """The kind and the length of the character at `start`: BROKEN, if no whole one lies before `end`."""
    if text[start] < 0x80:
        return KIND_OF_ASCII[text[start]], 1
    for sequence in range(len(SEQUENCES)):
        length, place = SEQUENCES[sequence, 0], 0
        while place < length and start + place < end:
            low, high = byte_range(sequence, place)
            if not low <= text[start + place] <= high:
                break
            place += 1
        if place == length:
            return NOT_ASCII, length
    return BROKEN, 1
