"""`forced`: whether the budget changed a result."""

import numpy as np
import pytest
from hypothesis import given, reject, settings, strategies as st

import grammarc
from support.search_cases import (
    JSON_SCHEMAS,
    JSON_VOCABULARY,
    SEARCHES,
    VOCABULARY,
    compile_,
    grammars,
    hostile,
)
from support.search_models import FakeBackend, search

EXACT_SEARCHES = [
    *({}, {"fast_forward": True}, {"finish": False}, {"seed": 4}, {"top_k": 3, "seed": 5}),
    *({"beams": 2}, {"beams": 4}, {"beams": 4, "n": 1}, {"beams": 3, "fast_forward": True}),
    *({"beams": 3, "finish": False}, {"beams": 3, "count_end": False, "length_penalty": -0.5}),
    {"beams": 2, "frequency_penalty": 1.0},
]


def check_unforced_results_stand(backend, compiled, max_tokens, options):
    try:
        tight = search(backend, compiled, max_tokens=max_tokens, **options)
    except grammarc.BudgetError:
        reject()
    roomy = search(backend, compiled, max_tokens=4 * max_tokens, **options)
    assert tight[0].forced or tight[0].tokens == roomy[0].tokens


@settings(max_examples=120)
@given(grammars(), st.integers(1, 9), st.integers(0, 999), st.sampled_from(EXACT_SEARCHES))
def test_a_result_that_is_not_forced_is_the_top_one_with_more_room(text, max_tokens, seed, options):
    check_unforced_results_stand(FakeBackend(VOCABULARY, seed), compile_(text), max_tokens, options)


@settings(max_examples=60)
@given(st.sampled_from(JSON_SCHEMAS), st.integers(3, 12), st.integers(0, 999), st.integers(1, 4))
def test_so_is_a_json_value(schema, max_tokens, seed, beams):
    compiled = grammarc.compile(schema, JSON_VOCABULARY)
    check_unforced_results_stand(FakeBackend(JSON_VOCABULARY, seed), compiled, max_tokens, {"beams": beams})


@pytest.mark.parametrize("options", SEARCHES)
@pytest.mark.parametrize("seed", range(3))
def test_nothing_is_forced_where_every_sentence_just_fits(options, seed):
    compiled = compile_('root ::= [ab(]{1,3} ")"? "é"')
    assert not any(r.forced for r in search(FakeBackend(VOCABULARY, seed), compiled, max_tokens=6, **options))


@pytest.mark.parametrize("options", SEARCHES)
@pytest.mark.parametrize("finish", [True, False])
def test_a_model_that_would_go_on_is_forced(options, finish):
    backend, compiled = FakeBackend(VOCABULARY, bias=hostile([b"a"], 30)), compile_('root ::= "a"* ")"')
    assert all(result.forced for result in search(backend, compiled, max_tokens=5, finish=finish, **options))


@pytest.mark.parametrize("options", [each for each in SEARCHES if "length_penalty" not in each])
def test_a_model_that_ends_in_time_is_not_although_the_masks_were_narrowed(options):
    def liking(tokens):
        return hostile([[b"a"], [b")"], [b"<end>"]][min(len(tokens), 2)], 30)(tokens)

    top = search(
        FakeBackend(VOCABULARY, bias=liking), compile_('root ::= "a"* ")"'), max_tokens=2, **options
    )[0]
    assert (top.text, top.forced) == ("a)", False)


@pytest.mark.parametrize("options", [{"beams": 2}, {"max_nodes": 99}, {"particles": 200, "seed": 0}])
def test_a_short_result_is_forced_if_a_likelier_one_ran_out_of_room(options):
    def liking(tokens):
        if not tokens:
            return np.array([33, 30, *[0] * (len(VOCABULARY) - 2)])
        return hostile([b"<end>"] if tokens[-1] else [b"a"] if len(tokens) < 8 else [b")"], 30)(tokens)

    backend, compiled = FakeBackend(VOCABULARY, bias=liking, noise=0), compile_('root ::= "b" | "a"+ ")"')
    tight, roomy = (search(backend, compiled, max_tokens=room, **options)[0] for room in (5, 12))
    assert (tight.text, tight.forced, roomy.text, roomy.forced) == ("b", True, "aaaaaaaa)", False)


def test_only_the_samples_that_ran_out_of_room_are_forced():
    backend, compiled = FakeBackend(VOCABULARY, noise=0), compile_('root ::= "("* ")"')
    tight, roomy = (search(backend, compiled, seed=0, n=60, max_tokens=room) for room in (2, 99))
    fitting = [result.tokens for result in roomy if len(result.tokens) <= 2]
    assert [result.tokens for result in tight if not result.forced] == fitting and 0 < len(fitting) < 60
