"""The native `advance` and `fill_bitmask` against the plain methods, which keyword arguments reach."""

import inspect
import sys

import numpy as np
import pytest
from hypothesis import given, reject, strategies as st

import grammarc
from grammarc_fuzz import grammars, vocabularies
from grammarc_runtime.kernels import methods
from support.masks import byte_vocabulary, compile_or_reject

VOCABULARY = byte_vocabulary()


@given(grammars(tokens=True), vocabularies(), st.lists(st.integers(0, 32), max_size=40))
def test_both_ways_in_agree(text, vocabulary, tokens):
    compiled = compile_or_reject(text, vocabulary)
    native, plain = compiled.matcher(), compiled.matcher()
    for token in tokens:
        first, second = np.full((2, 2, 3), -1, np.int32)
        assert native.fill_bitmask(first, 1) is plain.fill_bitmask(bitmask=second, row=1) is None
        assert (first == second).all()
        token %= len(vocabulary)
        assert native.advance(token) is plain.advance(token=token)
    assert native.tokens == plain.tokens


@given(grammars(tokens=True), vocabularies(), st.lists(st.integers(0, 32), max_size=40), st.integers(0, 8))
def test_both_ways_in_agree_under_a_budget(text, vocabulary, tokens, budget):
    compiled = compile_or_reject(text, vocabulary, limits=grammarc.Limits(max_budget_work=10**6))
    try:
        native, plain = compiled.matcher(max_tokens=budget), compiled.matcher(max_tokens=budget)
    except grammarc.BudgetError:
        reject()
    for token in tokens:
        first, second = np.full((2, 1, 3), -1, np.int32)
        assert native.fill_bitmask(first) is plain.fill_bitmask(bitmask=second) is None
        assert (first == second).all()
        token %= len(vocabulary)
        assert native.advance(token) is plain.advance(token=token)
    assert (native.tokens, native.forced) == (plain.tokens, plain.forced)


@pytest.mark.parametrize("budget", [None, 5])
def test_usual_calls_run_no_python_and_others_do(budget):
    matcher = grammarc.compile('root ::= "a"*', VOCABULARY).matcher(max_tokens=budget)
    bitmask = np.zeros((1, 9), np.int32)
    token, called = np.int64(97), []
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    try:
        results = [matcher.fill_bitmask(bitmask), matcher.advance(token), matcher.advance(0)]
        usual = list(called)
        matcher.advance(token=97)
    finally:
        sys.setprofile(None)
    assert results == [None, True, False] and usual == [] and "advance" in called
    assert [type(token) for token in matcher.tokens] == [int, int]


def test_no_reference_is_leaked_or_lost():
    matcher, bitmask = grammarc.compile('root ::= "a"*', VOCABULARY).matcher(), np.zeros((1, 9), np.int32)
    watched = [
        matcher,
        bitmask,
        np.ndarray,
        matcher._states,
        matcher._tokens,
        matcher._address,
        True,
        None,
        97,
    ]
    before = [sys.getrefcount(value) for value in watched]
    for _ in range(5000):
        matcher.fill_bitmask(bitmask, 0)
        matcher.advance(97)
        matcher.advance(98)
        matcher.rollback(1)
    changes = [sys.getrefcount(value) - count for value, count in zip(watched, before, strict=True)]
    assert max(map(abs, changes)) < 100


@pytest.mark.parametrize("arguments", [(), (97, 97)])
def test_the_wrong_number_of_arguments(arguments):
    with pytest.raises(TypeError, match="advance"):
        grammarc.compile('root ::= "a"', VOCABULARY).matcher().advance(*arguments)


@pytest.mark.parametrize(("kind", "error"), [(object, TypeError), (grammarc.Matcher, AttributeError)])
def test_something_other_than_a_working_matcher(kind, error):
    with pytest.raises(error):
        grammarc.Matcher.advance(object.__new__(kind), 97)
    with pytest.raises(error):
        grammarc.Matcher.fill_bitmask(object.__new__(kind), np.zeros((1, 9), np.int32))


@pytest.mark.parametrize(
    "slots", [("_added", *grammarc.Matcher.__slots__), (*grammarc.Matcher.__slots__, "z")]
)
def test_a_class_with_another_layout_keeps_its_plain_methods(slots):
    def advance(self, token):
        return token

    other = type("Other", (), {"__slots__": slots, "advance": advance})
    assert not methods.install(other) and other.advance is advance


def test_the_methods_keep_their_signatures_and_docs():
    assert str(inspect.signature(grammarc.Matcher.fill_bitmask)) == "(self, /, bitmask, row=0)"
    assert grammarc.Matcher.advance.__doc__.startswith("Take a token.")
