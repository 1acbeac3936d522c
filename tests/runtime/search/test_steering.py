"""Penalties and biases change what is chosen, and leave `logprob` alone."""

import math

import pytest
from hypothesis import given, settings, strategies as st

import grammarc
from support.search_cases import SEARCHES, VOCABULARY, compile_, hostile
from support.search_models import FakeBackend, best_of_each_text, every_sequence, log_softmax, search

STEERINGS = st.fixed_dictionaries(
    {},
    optional={
        "repetition_penalty": st.sampled_from([0.5, 1.3, 4]),
        "presence_penalty": st.sampled_from([-1, 2]),
        "frequency_penalty": st.sampled_from([-0.5, 1.5]),
        "logit_bias": st.dictionaries(st.integers(0, len(VOCABULARY) - 1), st.sampled_from([-100, -1, 3])),
    },
)


def plainly_steered(
    row, tokens, repetition_penalty=1, presence_penalty=0, frequency_penalty=0, logit_bias=()
):
    logits = [float(logit) + dict(logit_bias).get(token, 0) for token, logit in enumerate(row)]
    for token in set(tokens):
        logits[token] *= 1 / repetition_penalty if logits[token] > 0 else repetition_penalty
        logits[token] -= presence_penalty + tokens.count(token) * frequency_penalty
    return logits


@settings(max_examples=30)
@given(STEERINGS, st.integers(0, 99))
def test_a_search_runs_on_the_steered_logits_and_reports_the_models_own(steering, seed):
    compiled, backend = compile_("root ::= [ab(]{3}"), FakeBackend(VOCABULARY, seed)
    expected = every_sequence(compiled, lambda t: plainly_steered(backend.row(t), t, **steering), 3)
    results = search(backend, compiled, beams=99, n=5, **steering)
    assert [r.score for r in results] == pytest.approx(
        [s[0] for s in best_of_each_text(expected)[:5]], abs=1e-3
    )
    for options in SEARCHES:
        for result in search(backend, compiled, **options, **steering):
            tokens = result.tokens
            own = sum(log_softmax(backend.row(tokens[:at]))[token] for at, token in enumerate(tokens))
            assert result.logprob == pytest.approx(own)


@pytest.mark.parametrize("options", [{}, {"top_k": 2, "temperature": 0.1, "seed": 0}])
def test_a_penalty_ends_a_loop(options):
    backend, compiled = (
        FakeBackend(VOCABULARY, bias=hostile([b"a"], 5), noise=0),
        compile_('root ::= "a"* ")"'),
    )
    [loop], [ended] = (
        search(backend, compiled, max_tokens=20, frequency_penalty=each, **options) for each in (0, 2)
    )
    assert loop.forced and (ended.text, ended.forced) == ("aaa)", False)


@pytest.mark.parametrize("options", SEARCHES)
def test_minus_infinity_bans_a_token_even_in_forced_text(options):
    backend = FakeBackend(VOCABULARY, bias=hostile([b"ab"], 30))
    results = search(backend, compile_('root ::= "abab"'), logit_bias={"5": -math.inf}, **options)
    assert {tuple(result.tokens) for result in results} == {(0, 1, 0, 1)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"logit_bias": [1]}, "must be a dict"),
        ({"logit_bias": {"yes": 1}}, "each key of logit_bias"),
        ({"logit_bias": {99: 1}}, "out of range"),
        ({"logit_bias": {1: math.inf}}, r"logit_bias\[1\] must be a finite"),
        ({"repetition_penalty": 0}, "repetition_penalty must be between"),
        ({"presence_penalty": "1"}, "finite number"),
        ({"particles": 4, "temperature": 1}, "leave one of them out"),
        ({"particles": 4, "n": 5}, "at least as many particles"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(grammarc.ArgumentError, match=message):
        search(FakeBackend(VOCABULARY), compile_('root ::= "a"'), **options)
