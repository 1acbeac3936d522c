"""Log-softmax, mask and top-k over one row of logits, in one kernel."""

import math

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.kernels.jit import inner, kernel

# Partial results are kept side by side in this many lanes. LLVM will not reorder a floating-point sum
# or maximum without fastmath, which is unsafe near infinities, but it does vectorize a loop over lanes.
LANES = 256

# A logit this far below the largest adds under 1e-17 to a sum of at least 1.
_NEGLIGIBLE = -40.0


@inner
def _exp(x: float) -> float:
    """exp(x) for x <= 0, to about 1e-9, without the library call that would stop vectorization."""
    y = (_NEGLIGIBLE if x < _NEGLIGIBLE else x) * (1 / 128)
    high = 1 / 120 + y * (1 / 720 + y * (1 / 5040 + y * (1 / 40320)))
    power = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * high))))
    for _ in range(7):
        power *= power
    return power


@inner
def _log_sum_exp(logits: NDArray[np.float32], lanes: NDArray[np.float64]) -> float:
    for lane in range(LANES):
        lanes[lane] = -np.inf
    for start in range(0, len(logits), LANES):
        block = logits[start : start + LANES]
        for lane in range(len(block)):
            lanes[lane] = block[lane] if block[lane] > lanes[lane] else lanes[lane]
    largest = -np.inf
    for lane in range(LANES):
        largest = max(largest, lanes[lane])
        lanes[lane] = 0.0
    for start in range(0, len(logits), LANES):
        block = logits[start : start + LANES]
        for lane in range(len(block)):
            lanes[lane] += _exp(block[lane] - largest)
    total = 0.0
    for lane in range(LANES):
        total += lanes[lane]
    # The largest term is exactly 1, so no log-probability comes out above zero.
    return largest + math.log(total)


@inner
def _any_above(block: NDArray[np.float32], threshold: np.float32) -> bool:
    # No early exit, so that the loop is vectorized.
    found = False
    for place in range(len(block)):
        found |= block[place] > threshold
    return found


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


@kernel
def rank_tokens(
    logits: NDArray[np.float32],
    mask: NDArray[np.int32],
    tokens: NDArray[np.int32],
    logprobs: NDArray[np.float64],
    lanes: NDArray[np.float64],
) -> tuple[int, float]:
    """Write the likeliest allowed tokens and their log-probabilities: best first, ties by lowest id.

    `logits` is (vocabulary,) and `mask` (words,); `tokens` and `logprobs` are (k,); `lanes` is (LANES,)
    scratch. Returns how many were written, and the log of the sum of all the row's exponentials. That is
    NaN if the row holds NaN or +inf, or only -inf. An allowed token at -inf is ranked like any other.
    """
    normalizer = _log_sum_exp(logits, lanes)
    wanted = len(tokens)
    if wanted == 0:
        return 0, normalizer
    count = 0
    worst = -np.inf
    for word in range(min(len(mask), (len(logits) + 31) >> 5)):
        bits = mask[word]
        block = logits[32 * word : 32 * word + 32]
        if bits == 0 or (count == wanted and not _any_above(block, np.float32(worst))):
            continue
        for bit in range(len(block)):
            if count < wanted:
                if (bits >> bit) & 1:
                    tokens[count], logprobs[count] = 32 * word + bit, block[bit]
                    count += 1
                    if count == wanted:
                        _heapify(tokens, logprobs, count)
                        worst = logprobs[0]
            elif block[bit] > worst and (bits >> bit) & 1:
                _sift_down(tokens, logprobs, count, 0, 32 * word + bit, block[bit])
                worst = logprobs[0]
    if count < wanted:
        _heapify(tokens, logprobs, count)
    for last in range(count - 1, -1, -1):
        token, value = tokens[0], logprobs[0]
        _sift_down(tokens, logprobs, last, 0, tokens[last], logprobs[last])
        tokens[last], logprobs[last] = token, value - normalizer
    return count, normalizer
