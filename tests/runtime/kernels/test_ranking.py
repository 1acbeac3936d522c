"""The ranking kernel against NumPy."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from grammarc import ModelError
from grammarc_runtime.search.ranker import allowed_tokens, normalizer_of, rank
from support.search_models import log_softmax


@given(
    size=st.integers(1, 1100),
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
    np.testing.assert_allclose(ranking.logprobs, log_softmax(logits)[expected], atol=1e-6)
    assert allowed_tokens(mask).tolist() == np.flatnonzero(bits).tolist()


def test_the_normalizer_of_a_long_row_is_accurate():
    random = np.random.default_rng(0)
    rows = [random.standard_normal(128_300) * spread + 20 for spread in (0.1, 1, 3, 10)]
    # Equal terms all round the same way, so their errors add up.
    rows += [np.r_[0.3, np.full(128_299, 0.3 - gap)] for gap in np.linspace(0, 45, 100)]
    for row in (row.astype(np.float32) for row in rows):
        assert normalizer_of(row) == pytest.approx(np.log(np.exp(row.astype(float)).sum()), rel=0, abs=1e-6)


@pytest.mark.parametrize("value", [-3e38, -7.3, 0, 3e38])
def test_a_certain_token_has_a_log_probability_of_zero(value):
    logits = np.full(600, -np.inf, np.float32)
    logits[77] = value
    first, second = rank(logits, np.full(19, -1, np.int32), 2).logprobs
    assert -1e-12 < first <= 0 and second == -np.inf


def test_the_rows_alignment_makes_no_difference():
    row, space = np.random.default_rng(0).standard_normal(5000), np.empty(5016, np.float32)
    outcomes = set()
    for start in range(16):
        space[:] = np.nan
        space[start : start + 5000] = row
        ranking = rank(space[start : start + 5000], np.full(157, -1, np.int32), 8)
        outcomes.add((ranking.tokens.tobytes(), ranking.logprobs.tobytes(), ranking.normalizer))
    assert len(outcomes) == 1


@pytest.mark.parametrize("words", [0, 1, 3, 4, 9])
def test_a_mask_may_be_shorter_or_longer_than_the_row(words):
    logits = np.arange(100, dtype=np.float32)
    ranking = rank(logits, np.full(words, -1, np.int32), 200)
    assert ranking.tokens.tolist() == list(reversed(range(min(32 * words, 100))))
    assert ranking.normalizer == normalizer_of(logits)


@pytest.mark.parametrize(
    "row", [[0, np.nan, 1], [np.nan] * 300, [0, np.inf, 1], [-np.inf] * 3, [-np.inf] * 512]
)
def test_logits_that_are_no_distribution_are_refused(row):
    with pytest.raises(ModelError, match="NaN or infinite"):
        rank(np.array(row, dtype=np.float32), np.ones(10, dtype=np.int32), 1)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_one_bad_logit_is_found_anywhere_though_it_is_not_allowed(value):
    for token in range(300):
        logits = np.zeros(300, np.float32)
        logits[token] = value
        with pytest.raises(ModelError, match="NaN or infinite"):
            rank(logits, np.zeros(10, np.int32), 1)
