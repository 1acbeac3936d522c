"""The ranking kernel against NumPy."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from grammarc import ModelError
from grammarc_runtime.search.ranker import allowed_tokens, rank
from support.search_models import log_softmax


@given(
    size=st.integers(1, 700),
    count=st.integers(0, 40) | st.just(10**6),
    spread=st.sampled_from([0, 1, 8, 1e3, 1e30]),
    density=st.sampled_from([0, 0.02, 0.5, 1]),
    seed=st.integers(0, 2**32),
)
def test_ranking_equals_a_stable_sort_of_the_log_softmax(size, count, spread, density, seed):
    random = np.random.default_rng(seed)
    logits = (random.standard_normal(size) * spread).round().astype(np.float32)
    logits[1:][random.random(size - 1) < 0.1] = -np.inf
    bits = random.random(-(-size // 32) * 32) < density
    mask = np.packbits(bits, bitorder="little").view(np.int32)
    allowed = np.flatnonzero(bits[:size])
    expected = allowed[np.argsort(-logits[allowed], kind="stable")][:count]

    ranking = rank(logits, mask, count)

    assert ranking.tokens.tolist() == expected.tolist()
    np.testing.assert_allclose(ranking.logprobs, log_softmax(logits)[expected], atol=1e-8)
    assert allowed_tokens(mask).tolist() == np.flatnonzero(bits).tolist()


@pytest.mark.parametrize("row", [[0, np.nan, 1], [np.nan] * 300, [0, np.inf, 1], [-np.inf] * 3])
def test_logits_that_are_no_distribution_are_refused(row):
    with pytest.raises(ModelError, match="NaN or infinite"):
        rank(np.array(row, dtype=np.float32), np.ones(10, dtype=np.int32), 1)
