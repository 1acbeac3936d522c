"""`matcher(max_tokens=N)`: whatever is chosen from its masks ends in time."""

import pickle

import numpy as np
import pytest
from hypothesis import given, reject, settings, strategies as st

import grammarc
from grammarc_fuzz import grammars, vocabularies
from support.masks import allowed, byte_vocabulary, compile_or_reject, feed, taken_by_advance


@pytest.mark.slow
@settings(max_examples=2 * settings().max_examples)
@given(grammars(tokens=True), vocabularies(), st.integers(0, 12), st.randoms(use_true_random=False))
def test_every_walk_ends_within_the_budget(text, vocabulary, budget, random):
    compiled = compile_or_reject(text, vocabulary)
    try:
        matcher = compiled.matcher(max_tokens=budget)
    except grammarc.BudgetError as error:
        if error.needed is None or error.needed > 100:
            reject()
        assert error.needed > budget
        budget = error.needed
        matcher = compiled.matcher(max_tokens=budget)
    free, spent = compiled.matcher(), 0
    while not matcher.is_finished:
        mask = allowed(matcher, vocabulary)
        assert mask == allowed(matcher, vocabulary) == taken_by_advance(matcher, vocabulary)
        assert mask and mask <= allowed(free, vocabulary)
        # The hostile choice: never stop while anything else is allowed.
        token = random.choice(sorted(mask - set(vocabulary.end_tokens) or mask))
        spent += token not in vocabulary.end_tokens or matcher.names_end_token(token)
        assert matcher.advance(token) and free.advance(token)
    assert spent <= budget


@given(grammars(large_counts=False), vocabularies(), st.integers(0, 2))
def test_a_small_budget_is_refused_only_if_no_sentence_fits(text, vocabulary, budget):
    compiled = compile_or_reject(text, vocabulary)

    def fits(matcher, tokens):
        if matcher.is_complete or tokens == 0:
            return matcher.is_complete
        forks = ((matcher.fork(), token) for token in allowed(matcher, vocabulary))
        return any(fork.advance(token) and fits(fork, tokens - 1) for fork, token in forks)

    if fits(compiled.matcher(), budget):
        assert allowed(compiled.matcher(max_tokens=budget), vocabulary)
    else:
        with pytest.raises(grammarc.BudgetError):
            compiled.matcher(max_tokens=budget)


def test_a_long_token_beats_the_shortest_text():
    vocabulary = byte_vocabulary("international")
    compiled = grammarc.compile('root ::= "zqxj" | "international"', vocabulary)
    assert allowed(compiled.matcher(max_tokens=1), vocabulary) == {256}
    assert allowed(compiled.matcher(max_tokens=4), vocabulary) == {256, ord("z")}
    with pytest.raises(grammarc.BudgetError, match="1 token is enough"):
        compiled.matcher(max_tokens=0)


def test_endings_use_tokens_that_cross_rules():
    vocabulary = byte_vocabulary("))))", "))")
    matcher = grammarc.compile('root ::= "((" root "))" | "x"', vocabulary).matcher(max_tokens=6)
    assert feed(matcher, "((((x")
    assert allowed(matcher, vocabulary) == {256}


def test_an_optional_named_end_token_needs_no_room():
    vocabulary = byte_vocabulary()
    matcher = grammarc.compile('root ::= "a" <end>?', vocabulary).matcher(max_tokens=1)
    assert feed(matcher, "a") and allowed(matcher, vocabulary) == {256}
    assert not matcher.names_end_token(256) and matcher.advance(256) and matcher.is_finished


def test_a_huge_minimum_says_what_is_enough():
    with pytest.raises(grammarc.BudgetError) as refusal:
        grammarc.compile('root ::= "a"{1000000}', byte_vocabulary()).matcher(max_tokens=10)
    assert refusal.value.needed == 1_000_000


def test_rollback_fork_and_pickle_keep_the_count():
    vocabulary = byte_vocabulary()
    end = vocabulary.end_tokens[0]
    matcher = grammarc.compile('root ::= "a"*', vocabulary).matcher(max_tokens=2)
    assert feed(matcher, "aa")
    for copy in matcher.fork(), pickle.loads(pickle.dumps(matcher)):
        assert allowed(copy, vocabulary) == {end}
    assert matcher.advance(end) and matcher.advance(end)
    matcher.rollback(1)
    assert allowed(matcher, vocabulary) == {end}
    matcher.rollback(2)
    assert feed(matcher, "a") and not feed(matcher, "a")


@pytest.mark.parametrize("budget", [-1, 1.5, "3"])
def test_a_bad_budget(budget):
    with pytest.raises(grammarc.ArgumentError, match="max_tokens"):
        grammarc.compile('root ::= "a"', byte_vocabulary()).matcher(max_tokens=budget)


def test_forced_follows_the_likeliest_token_in_apply():
    vocabulary = byte_vocabulary()
    matcher = grammarc.compile('root ::= "a"* "."', vocabulary).matcher(max_tokens=2)
    assert feed(matcher, "a")
    outcomes = {}
    for favourite in "a.z":
        twin, logits = matcher.fork(), np.zeros(len(vocabulary), np.float32)
        logits[ord(favourite)] = 1
        twin.apply(logits)
        outcomes[favourite] = twin.forced
    assert outcomes == {"a": True, ".": False, "z": False} and not matcher.forced


def test_forced_without_logits_and_through_copies_and_rollback():
    vocabulary = byte_vocabulary()
    compiled = grammarc.compile('root ::= "a"* "."', vocabulary)
    matcher, refusing = compiled.matcher(max_tokens=2), compiled.matcher(max_tokens=2)
    assert allowed(matcher, vocabulary) == set(b"a.") and feed(matcher, "a") and not matcher.forced
    assert allowed(matcher, vocabulary) == set(b".") and feed(matcher, ".")
    assert matcher.forced and matcher.fork().forced and pickle.loads(pickle.dumps(matcher)).forced
    matcher.rollback(1)
    assert matcher.forced
    matcher.rollback(1)
    assert not matcher.forced and not compiled.matcher().forced
    assert not feed(refusing, "az") and not refusing.forced
    assert not feed(refusing, "a") and refusing.forced
    refusing.reset()
    assert not refusing.forced
