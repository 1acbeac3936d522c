"""Applying a mask to a row of logits."""

from grammarc_runtime.kernels.jit import kernel
from grammarc_runtime.kernels.lanes import BLENDED_SIZES, LANES, blend
from grammarc_runtime.tokens.tables import Bytes, Int32s


@kernel
def mask_logits(mask: Int32s, row: Bytes, minus_infinity: Bytes) -> None:
    """The logits and minus infinity come as their bytes, so one kernel serves every kind of float.

    `mask` has a word for every 32 logits, rounded up.
    """
    size = minus_infinity.size
    tokens = row.size // size
    blended_words = tokens // LANES if size in BLENDED_SIZES else 0
    for word in range(blended_words):
        if mask[word] != -1:
            blend(row, word, mask[word], minus_infinity)
    for token in range(LANES * blended_words, tokens):
        if not mask[token >> 5] >> (token & 31) & 1:
            for byte in range(size):
                row[size * token + byte] = minus_infinity[byte]
