"""The ranking kernel, with its buffers and checks."""

from __future__ import annotations

import math
from collections.abc import Collection
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.base.errors import ModelError
from grammarc_runtime.masks.buffers import allowed_flags
from grammarc_runtime.search.backend import Logits

Mask: TypeAlias = NDArray[np.int32]

_NO_TOKENS = np.zeros(0, dtype=np.int32)


class Ranking(NamedTuple):
    """Best first. A token's log-probability is its logit less `normalizer`."""

    tokens: NDArray[np.int32]
    logprobs: NDArray[np.float64]
    normalizer: float


def rank(logits: Logits, mask: Mask, count: int) -> Ranking:
    """The `count` likeliest tokens that `mask` allows, or all of them if it allows fewer."""
    from grammarc_runtime.kernels.ranking import rank_tokens

    count = min(count, len(logits))
    tokens, logprobs = np.empty(count, dtype=np.int32), np.empty(count)
    found, normalizer = rank_tokens(logits, mask, tokens, logprobs)
    if math.isnan(normalizer):
        raise ModelError(
            "the model gave NaN or infinite logits; its file may be damaged, "
            "or its quantization or cache type too coarse"
        )
    return Ranking(tokens[:found], logprobs[:found], normalizer)


def normalizer_of(logits: Logits) -> float:
    return rank(logits, _NO_TOKENS, 0).normalizer


def allowed_tokens(mask: Mask) -> NDArray[np.intp]:
    return np.flatnonzero(allowed_flags(mask, 32 * mask.size))


def allows(mask: Mask, token: int) -> bool:
    return bool(int(mask[token >> 5]) >> (token & 31) & 1)


def with_tokens(mask: Mask, tokens: Collection[int]) -> Mask:
    return mask | _mask_of(tokens, mask.size) if tokens else mask


def without_tokens(mask: Mask, tokens: Collection[int]) -> Mask:
    return mask & ~_mask_of(tokens, mask.size) if tokens else mask


def _mask_of(tokens: Collection[int], words: int) -> Mask:
    ids, mask = np.fromiter(tokens, np.uint32), np.zeros(words, np.uint32)
    np.bitwise_or.at(mask, ids >> 5, 1 << (ids & 31))
    return mask.view(np.int32)
