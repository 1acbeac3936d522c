"""`Matcher.apply` against NumPy, for each dtype and layout, and what it refuses."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import grammarc
from support.masks import byte_vocabulary, feed

VOCABULARY = byte_vocabulary("ab", "((", "))", "x)", special=["<|x|>"])
SIZE = len(VOCABULARY)
# Of an array of shape (3, 2, 900).
CUTS = [
    np.s_[0, 0, :SIZE],
    np.s_[0, 0],
    np.s_[0, 0, 1:289],
    np.s_[0, 0, ::3],
    np.s_[0, :1, :300],
    np.s_[0],
    np.s_[:, -1, :],
    np.s_[:, 0, 5:600:2],
    np.s_[:0, 0],
]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def matcher():
    return grammarc.compile('root ::= "a" "b"?', VOCABULARY).matcher()


def masked_plainly(values, cut, tokens):
    expected = values.copy()
    expected[cut][..., np.setdiff1d(np.arange(expected[cut].shape[-1]), tokens)] = -np.inf
    return expected


@given(
    dtype=st.sampled_from([np.float16, np.float32, np.float64, np.longdouble, ">f4"]),
    cut=st.sampled_from([*CUTS, np.s_[::-1, 0, ::-1]]),
    order=st.sampled_from("CF"),
    density=st.sampled_from([0, 0.02, 0.5, 0.98, 1]),
    seed=st.integers(0, 2**32),
)
def test_only_the_logits_of_other_tokens_and_of_padding_change(dtype, cut, order, density, seed):
    random = np.random.default_rng(seed)
    tokens = np.union1d(np.flatnonzero(random.random(SIZE - 1) < density), [random.integers(SIZE - 1)])
    choices = " | ".join(f"<[{token}]>" for token in tokens)
    values = random.choice([-np.inf, np.inf, np.nan, *range(50)], (3, 2, 900)).astype(dtype, order=order)
    expected = masked_plainly(values, cut, tokens)
    grammarc.compile(f"root ::= {choices}", VOCABULARY).matcher().apply(values[cut])
    np.testing.assert_array_equal(values, expected)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
def test_tensors(torch, matcher, dtype):
    values = np.random.default_rng(0).integers(-99, 99, (3, 2, 900)).astype(float)
    for cut in CUTS:
        with torch.inference_mode():
            tensor = torch.tensor(values, dtype=getattr(torch, dtype))
        matcher.apply(tensor[cut])
        np.testing.assert_array_equal(tensor.double().numpy(), masked_plainly(values, cut, [ord("a"), 256]))


def test_a_tensor_can_still_be_resized(torch, matcher):
    tensor = torch.zeros(SIZE)
    matcher.apply(tensor)
    assert tensor.resize_(2, SIZE).shape == (2, SIZE)


def test_logits_need_not_be_aligned(matcher):
    logits = np.zeros(4 * SIZE + 1, np.uint8)[1:].view(np.float32)
    matcher.apply(logits)
    assert np.flatnonzero(logits != -np.inf).tolist() == [ord("a"), 256]


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize(("favourites", "forced"), [("a", True), (".", False), (".z", False), (".a.", True)])
def test_forced_follows_the_likeliest_token_of_any_row(torch, dtype, favourites, forced):
    matcher = grammarc.compile('root ::= "a"* "."', VOCABULARY).matcher(max_tokens=2)
    assert feed(matcher, "a")
    # Below zero, where the order of the bits is the reverse of that of the numbers.
    logits = torch.full((len(favourites), SIZE + 40), -9, dtype=getattr(torch, dtype))
    for row, favourite in enumerate(favourites):
        logits[row, ord(favourite)] = -1 - row
    matcher.apply(logits)
    assert matcher.forced == forced
    assert logits.isfinite().nonzero()[:, 1].tolist() == [ord(".")] * len(favourites)


@pytest.mark.parametrize(
    ("logits", "cause"),
    [
        (np.zeros(SIZE - 1), r"each of the 262 tokens, but have shape \(261,\)"),
        (np.zeros((300, 2)), "each of the 262 tokens"),
        (np.zeros((1, 2, 300)), r"logits\[:, -1\]"),
        (np.array(0.0), "a row or a batch"),
        (np.zeros(300, np.int32), "floating point.*not int32"),
        (np.zeros(300, np.uint16), "floating point.*not uint16"),
        (np.zeros(300, np.complex64), "not complex64"),
        (np.frombuffer(bytes(2400)), "read-only"),
        ([0.0] * 300, "not list"),
    ],
)
def test_bad_logits_are_refused_and_untouched(matcher, logits, cause):
    with pytest.raises(grammarc.ArgumentError, match=cause):
        matcher.apply(logits)
    assert not np.any(logits)


def test_bad_tensors_are_refused(torch, matcher):
    freed = torch.zeros(305)[5:]
    freed.untyped_storage().resize_(0)
    causes = [
        (torch.zeros(300, device="meta"), "on the CPU, not on meta"),
        (torch.zeros(300, requires_grad=True), "requires grad"),
        (torch.zeros(300, dtype=torch.bfloat16, requires_grad=True), "requires grad"),
        (torch.zeros(300, dtype=torch.int16), "floating point.*not int16"),
        (torch.zeros(300, dtype=torch.float8_e5m2), "float8_e5m2"),
        (torch.zeros(300).to_sparse(), "storage"),
        (freed, "no storage"),
        (torch.zeros(1).expand(300), "share one place"),
    ]
    for tensor, cause in causes:
        with pytest.raises(grammarc.ArgumentError, match=cause):
            matcher.apply(tensor)
    with pytest.raises(grammarc.ArgumentError, match="int32, not bfloat16"):
        matcher.fill_bitmask(torch.zeros((1, 9), dtype=torch.bfloat16))
