import copy
import pickle
import random
import sys
import threading

import numpy as np
import pytest
from hypothesis import given, strategies as st

import grammarc
from grammarc_fuzz import Reference, grammars
from support.masks import allowed, byte_vocabulary, compile_or_reject, feed

VOCABULARY = byte_vocabulary("ab", "((", "))", "x)", special=["<|x|>"])
CONTROL, END = 260, 261
WORDS = 9
NESTED = 'root ::= "(" root* ")" | [ab]{1,100} | "x"'


@pytest.fixture
def matcher():
    return grammarc.compile('root ::= "a" "b"?', VOCABULARY).matcher()


def test_a_refused_token_changes_nothing(matcher):
    assert not matcher.advance(ord("b")) and not matcher.advance(END) and not matcher.advance(CONTROL)
    assert matcher.tokens == ()
    assert allowed(matcher, VOCABULARY) == {ord("a"), 256}


def test_after_the_end_only_end_tokens_are_allowed(matcher):
    assert matcher.advance(np.int64(ord("a"))) and matcher.is_complete and not matcher.is_finished
    assert matcher.advance(END) and matcher.is_finished and matcher.is_complete
    assert allowed(matcher, VOCABULARY) == {END}
    assert not matcher.advance(ord("b")) and matcher.advance(END)
    matcher.rollback(2)
    assert allowed(matcher, VOCABULARY) == {ord("b"), END}


@pytest.mark.parametrize(
    "duplicate", [grammarc.Matcher.fork, copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_copies_are_independent(matcher, duplicate):
    feed(matcher, "a")
    twin = duplicate(matcher)
    feed(twin, "b")
    matcher.reset()
    assert twin.tokens == tuple(b"ab") and twin.is_complete and not matcher.is_complete
    twin.rollback(2)
    assert allowed(twin, VOCABULARY) == allowed(matcher, VOCABULARY)


@pytest.mark.parametrize("n", [2, -1, 0.5])
def test_a_bad_rollback_changes_nothing(matcher, n):
    feed(matcher, "a")
    with pytest.raises(grammarc.ArgumentError):
        matcher.rollback(n)
    assert matcher.tokens == (ord("a"),)


@pytest.mark.parametrize("token", [-1, len(VOCABULARY), 2**32 + 97, 2**64 + 97, np.uint64(2**63 + 97)])
def test_a_token_out_of_range(matcher, token):
    with pytest.raises(grammarc.VocabularyError, match="out of range"):
        matcher.advance(token)


@pytest.mark.parametrize("token", ["97", 97.0, None, [97]])
def test_a_token_of_the_wrong_type(matcher, token):
    with pytest.raises(grammarc.ArgumentError, match="whole number"):
        matcher.advance(token)


@pytest.mark.parametrize(
    ("bitmask", "row", "cause"),
    [
        (np.zeros((1, WORDS - 1), np.int32), 0, "shape"),
        (np.zeros(WORDS, np.int32), 0, "shape"),
        (np.zeros((1, 1, WORDS), np.int32), 0, "shape"),
        (np.zeros((1, WORDS), np.int64), 0, "int32"),
        (np.zeros((1, WORDS), np.uint32), 0, "int32"),
        (np.zeros((1, WORDS), np.float32), 0, "int32"),
        (np.zeros((1, WORDS), np.dtype(np.int32).newbyteorder()), 0, "int32"),
        (np.zeros((1, WORDS), object), 0, "int32"),
        (np.frombuffer(bytes(4 * WORDS), np.int32).reshape(1, -1), 0, "writable"),
        (np.zeros((2, WORDS), np.int32), 2, "row"),
        (np.zeros((2, WORDS), np.int32), -1, "row"),
        (np.zeros((2, WORDS), np.int32), 2**64, "row"),
        (np.zeros((2, WORDS), np.int32), 0.0, "row"),
        ([[0] * WORDS], 0, "NumPy"),
        ([], 0, "NumPy"),
        (None, 0, "NumPy"),
        (bytearray(4 * WORDS), 0, "NumPy"),
    ],
)
def test_a_bad_bitmask_is_refused_and_untouched(matcher, bitmask, row, cause):
    with pytest.raises(grammarc.ArgumentError, match=cause):
        matcher.fill_bitmask(bitmask, row)
    assert not np.any(bitmask)


@pytest.mark.parametrize(
    "bitmask",
    [
        np.full((3, WORDS + 5), -1, np.int32),
        np.full((3, WORDS), -1, np.int32, order="F"),
        np.full((3, 2 * WORDS), -1, np.int32)[:, ::2],
    ],
)
def test_wide_and_strided_bitmasks(matcher, bitmask):
    matcher.fill_bitmask(bitmask, 1)
    assert {word: int(bits) for word, bits in enumerate(bitmask[1]) if bits} == {3: 2, 8: 1}
    assert (bitmask[[0, 2]] == -1).all()


def test_fill_bitmasks_fills_a_row_for_each_matcher():
    on_demand = grammarc.compile(NESTED, VOCABULARY, limits=grammarc.Limits(max_table_bytes=0))
    nested = grammarc.compile(NESTED, VOCABULARY)
    matchers = [nested.matcher(), on_demand.matcher(), nested.matcher(max_tokens=2), nested.matcher()]
    feed(matchers[3], "(")
    for order in "CF":
        together, apart = np.full((2, 5, WORDS), -1, np.int32)
        together = together.copy(order)
        grammarc.fill_bitmasks(matchers, together)
        for row, each in enumerate(matchers):
            each.fill_bitmask(apart, row)
        assert (together == apart).all()
    with pytest.raises(grammarc.ArgumentError, match="row 3"):
        grammarc.fill_bitmasks(matchers, np.zeros((3, WORDS), np.int32))


@pytest.mark.parametrize(
    ("text", "fed", "forced"),
    [
        ('root ::= "{\\"name\\": " [a-z]', "{", b'"name": '),
        ('root ::= "cat" "s"?', "", b"cat"),
        ("root ::= [éè]", "", b"\xc3"),
        ('root ::= "a" <|x|> "b"', "", b"a"),
        ('root ::= "a<|x|>b"', "", b"a"),
        ('root ::= "ab"{200} "c" [01]', "a", b"b" + b"ab" * 199 + b"c"),
        ('root ::= "a"{1000000}', "", b"a" * 65536),
    ],
    ids=range(7),
)
def test_forced_bytes(text, fed, forced):
    matcher = grammarc.compile(text, VOCABULARY).matcher()
    assert feed(matcher, fed)
    assert matcher.forced_bytes() == forced
    assert matcher.tokens == tuple(fed.encode())


@given(grammars(large_counts=False), st.integers(0, 100))
def test_forced_bytes_are_the_only_way_on(text, choice):
    vocabulary = byte_vocabulary()
    matcher, reference = (
        compile_or_reject(text, vocabulary).matcher(),
        Reference(grammarc.parse(text), vocabulary),
    )
    first = sorted(reference.allowed([]))
    tokens = [first[choice % len(first)]]
    matcher.advance(tokens[0])
    while len(options := reference.allowed(tokens)) == 1 and max(options) < 256:
        tokens += options
    assert matcher.forced_bytes() == bytes(tokens[1:])


def random_walk_masks(compiled, seed):
    chooser, matcher, masks = random.Random(seed), compiled.matcher(), []
    for _ in range(300):
        masks.append(allowed(matcher, VOCABULARY))
        matcher.advance(chooser.choice(sorted(masks[-1])))
        if matcher.is_finished:
            matcher.reset()
    return masks


@pytest.mark.parametrize("limits", [None, grammarc.Limits(max_table_bytes=0, max_cache_bytes=20_000)])
def test_eight_threads_see_the_same_masks_as_one(limits):
    expected = [random_walk_masks(grammarc.compile(NESTED, VOCABULARY), seed) for seed in range(8)]
    shared, found = grammarc.compile(NESTED, VOCABULARY, limits=limits), {}
    threads = [
        threading.Thread(target=lambda seed=seed: found.update({seed: random_walk_masks(shared, seed)}))
        for seed in range(8)
    ]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert [found[seed] for seed in range(8)] == expected
