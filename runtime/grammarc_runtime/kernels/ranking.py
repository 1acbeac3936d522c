"""Log-softmax, mask and top-k over one row of logits, in one kernel.

It reads the row twice, 32 logits at a time: for the largest and the best allowed, then for the exponentials.
"""

import math
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from grammarc_runtime.kernels.jit import inner, kernel
from grammarc_runtime.kernels.lanes import (
    LANES,
    bits_above,
    block_of,
    larger,
    largest_lane,
    low_bits_as_exponent,
    spread,
    sum_of_lanes,
)

# A logit this far below the largest adds under 1e-17 to a sum of at least 1.
_NEGLIGIBLE = -40.0
_LOG_2 = math.log(2)
# A float32 this large has no fraction. So adding it rounds to a whole n, and the lowest bits hold n + 127.
_ROUNDER = 1.5 * 2**23 + 127
# The polynomial that is nearest to exp for |x| < 0.35 and exact at 0, highest power first. It errs by 1e-7.
_SERIES = (0.008290293, 0.04189812, 0.16667637, 0.49999148, 0.9999997, 1.0)
# A float32 sum loses up to 6e-8 of itself with each term, so only this many are added before float64 goes on.
_SHORT_SUM = 8
_ALL_LANES = 2**LANES - 1


@inner
def _exp(x: Any) -> Any:
    """exp(x) in each lane, for x <= 0, to about 3e-7. It is 2 ** n * exp(rest), where |rest| < 0.35."""
    x = larger(spread(_NEGLIGIBLE), x)
    rounded = x * spread(1 / _LOG_2) + spread(_ROUNDER)
    rest = x - (rounded - spread(_ROUNDER)) * spread(_LOG_2)
    series = spread(_SERIES[0])
    for coefficient in _SERIES[1:]:
        series = series * rest + spread(coefficient)
    return series * low_bits_as_exponent(rounded)


@inner
def _log_sum_exp(logits: NDArray[np.float32], largest: float) -> float:
    groups, total = len(logits) // (_SHORT_SUM * LANES), 0.0
    for group in range(groups):
        sums = spread(0.0)
        for word in range(_SHORT_SUM):
            sums = sums + _exp(block_of(logits, _SHORT_SUM * group + word) - spread(largest))
        total += sum_of_lanes(sums)
    for token in range(groups * _SHORT_SUM * LANES, len(logits)):
        total += math.exp(logits[token] - largest)
    # The largest term is exactly 1, so no log-probability comes out above zero.
    return largest + math.log(total)


@inner
def _is_worse(value: float, token: int, other_value: float, other_token: int) -> bool:
    return value < other_value or (value == other_value and token > other_token)


@inner
def _sift_down(
    tokens: NDArray[np.int32], values: NDArray[np.float64], size: int, place: int, token: int, value: float
) -> None:
    """Put (token, value) at or below `place` in the first `size` entries, a heap with its worst on top."""
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _is_worse(values[child + 1], tokens[child + 1], values[child], tokens[child]):
            child += 1
        if not _is_worse(values[child], tokens[child], value, token):
            break
        tokens[place], values[place] = tokens[child], values[child]
        place = child
    tokens[place], values[place] = token, value


@inner
def _heapify(tokens: NDArray[np.int32], values: NDArray[np.float64], size: int) -> None:
    for place in range(size // 2 - 1, -1, -1):
        _sift_down(tokens, values, size, place, tokens[place], values[place])


@inner
def _offer(
    logits: NDArray[np.float32],
    word: int,
    bits: int,
    tokens: NDArray[np.int32],
    values: NDArray[np.float64],
    count: int,
) -> int:
    """Add a word's tokens to the `count` held, and return the new count. Once full, they are a heap."""
    while bits:
        token = LANES * word + trailing_zeros(bits)
        bits &= bits - 1
        if count < len(tokens):
            tokens[count], values[count] = token, logits[token]
            count += 1
            if count == len(tokens):
                _heapify(tokens, values, count)
        elif logits[token] > values[0]:
            _sift_down(tokens, values, count, 0, token, logits[token])
    return count


@kernel
def rank_tokens(
    logits: NDArray[np.float32],
    mask: NDArray[np.int32],
    tokens: NDArray[np.int32],
    logprobs: NDArray[np.float64],
) -> tuple[int, float]:
    """Write the likeliest allowed tokens and their log-probabilities: best first, ties by lowest id.

    `logits` is (vocabulary,) and `mask` (words,); `tokens` and `logprobs` are (k,). Returns how many were
    written, and the log of the sum of all the row's exponentials. That is NaN if the row holds NaN or +inf,
    or only -inf. An allowed token at -inf is ranked like any other.
    """
    wanted, count, whole_words = len(tokens), 0, len(logits) // LANES
    masked_words = min(len(mask), whole_words) if wanted else 0
    # Until `wanted` tokens are held every lane is open. After that a logit must be above the worst of them.
    open_lanes, worst, tops = _ALL_LANES, spread(-np.inf), spread(-np.inf)
    for word in range(masked_words):
        block = block_of(logits, word)
        tops = larger(block, tops)
        bits = mask[word] & (bits_above(block, worst) | open_lanes)
        if bits:
            count = _offer(logits, word, bits, tokens, logprobs, count)
            if count == wanted:
                open_lanes, worst = 0, spread(logprobs[0])
    for word in range(masked_words, whole_words):
        tops = larger(block_of(logits, word), tops)
    if wanted and whole_words < len(mask):
        bits = mask[whole_words] & ((1 << len(logits) % LANES) - 1)
        count = _offer(logits, whole_words, bits, tokens, logprobs, count)
    largest = np.float64(largest_lane(tops))
    for token in range(LANES * whole_words, len(logits)):
        largest = max(largest, logits[token])
    normalizer = _log_sum_exp(logits, largest)
    if count < wanted:
        _heapify(tokens, logprobs, count)
    for last in range(count - 1, -1, -1):
        token, value = tokens[0], logprobs[0]
        _sift_down(tokens, logprobs, last, 0, tokens[last], logprobs[last])
        tokens[last], logprobs[last] = token, value - normalizer
    return count, normalizer
