"""Properties of every search, on a fake model, against plain enumeration."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, reject, settings, strategies as st

import grammarc
import grammarc_fuzz
from grammarc import BudgetError, GrammarError, ModelError
from grammarc_runtime.search import best_first
from grammarc_runtime.search.options import checked_settings
from grammarc_runtime.search.running import Stream
from grammarc_runtime.search.scheduler import Scheduler
from support.search_cases import PIECES, SEARCHES, VOCABULARY, compile_, grammars, hostile
from support.search_models import (
    FakeBackend,
    allowed_next,
    best_of_each_text,
    every_sequence,
    log_softmax,
    search,
)


@settings(max_examples=40)
@given(
    text=grammars(),
    max_tokens=st.integers(0, 14),
    favourites=st.sampled_from([[b" ", b"  "], [b"("], [b"\xc3"], [b"<end>"]]),
    strength=st.sampled_from([30, np.inf]),
)
def test_every_result_is_complete_and_within_budget(text, max_tokens, favourites, strength):
    compiled, grammar = compile_(text), grammarc.parse(text)
    for options in SEARCHES:
        backend = FakeBackend(VOCABULARY, bias=hostile(favourites, strength))
        try:
            results = search(backend, compiled, max_tokens=max_tokens, **options)
        except BudgetError as error:
            assert not backend.batches
            assert error.needed > max_tokens
            results = search(backend, compiled, max_tokens=error.needed, **options)
            max_tokens = error.needed
        assert results
        for result in results:
            assert result.complete and len(result.tokens) <= max_tokens
            assert grammar.accepts(result.text) and result.text == VOCABULARY.decode(result.tokens)
            rows = [log_softmax(backend.row(result.tokens[:at])) for at in range(len(result.tokens))]
            assert result.logprob == pytest.approx(
                sum(row[t] for row, t in zip(rows, result.tokens, strict=True))
            )
        ranks = [result.probability if "particles" in options else result.score for result in results]
        assert ranks == sorted(ranks, reverse=True)
        assert sum(result.probability for result in results) == pytest.approx(1) and not backend.sessions


def assert_same(results, expected):
    assert [result.tokens for result in results] == [sequence[2] for sequence in expected]
    assert [result.score for result in results] == pytest.approx([sequence[0] for sequence in expected])


@settings(max_examples=50)
@given(
    text=grammars(),
    max_tokens=st.integers(1, 3),
    n=st.sampled_from([1, 3, 3000]),
    scoring=st.fixed_dictionaries(
        {"count_end": st.booleans(), "length_penalty": st.sampled_from([0, 0, 1, -0.5])}
    ),
)
def test_wide_beams_and_best_first_equal_enumeration(text, max_tokens, n, scoring):
    compiled, backend = compile_(text), FakeBackend(VOCABULARY)
    expected = every_sequence(compiled, backend.row, max_tokens, **scoring)
    if not expected:
        with pytest.raises(BudgetError):
            search(backend, compiled, max_tokens=max_tokens)
        return
    beams = search(backend, compiled, beams=3000, n=n, max_tokens=max_tokens, **scoring)
    assert_same(beams, best_of_each_text(expected)[:n])
    exact = search(backend, compiled, max_nodes=3000, n=n, max_tokens=max_tokens, **scoring)
    assert_same(exact, expected[:n])
    assert all(result.proved for result in exact) and all(result.proved is None for result in beams)


@pytest.mark.filterwarnings("ignore:.*only inside longer tokens")
@settings(max_examples=20)
@given(
    text=grammarc_fuzz.grammars(tokens=True),
    vocabulary=grammarc_fuzz.vocabularies(),
    max_tokens=st.sampled_from([1, 2, 2, 9]),
)
def test_token_terminals_and_missing_bytes_break_no_promise(text, vocabulary, max_tokens):
    try:
        compiled = grammarc.compile(text, vocabulary)
        compiled.matcher(max_tokens=max_tokens)
    except (GrammarError, BudgetError):
        reject()
    backend = FakeBackend(vocabulary)
    for options in SEARCHES:
        for result in search(backend, compiled, max_tokens=max_tokens, **options):
            matcher = allowed_next(compiled, result.tokens)[0]
            assert result.complete and len(result.tokens) <= max_tokens
            assert matcher.is_complete or matcher.is_finished
    if max_tokens <= 2:
        expected = every_sequence(compiled, backend.row, max_tokens)
        assert_same(search(backend, compiled, beams=4000, max_tokens=max_tokens), best_of_each_text(expected))
        assert_same(search(backend, compiled, max_nodes=4000, n=5, max_tokens=max_tokens), expected[:5])


def test_best_first_claims_a_proof_only_when_it_has_one(monkeypatch):
    compiled, backend = compile_("root ::= [ab() ]{4}"), FakeBackend(VOCABULARY)
    expected = every_sequence(compiled, backend.row, 4)[:3]
    proofs = []
    for max_nodes in (1, 2, 5, 20, 60, 200, 2000):
        results = search(backend, compiled, max_nodes=max_nodes, n=3, max_tokens=4)
        proofs.append(results[0].proved)
        if results[0].proved:
            assert_same(results, expected)
    assert proofs == sorted(proofs) and not proofs[0] and proofs[-1]
    monkeypatch.setattr(best_first, "_MAX_CHILDREN", 1)
    assert not search(backend, compiled, max_nodes=2000, n=3, max_tokens=4)[0].proved


@settings(max_examples=25)
@given(text=grammars(), seed=st.integers(0, 9))
def test_one_beam_takes_the_likeliest_allowed_token(text, seed):
    compiled, backend, tokens = compile_(text), FakeBackend(VOCABULARY, seed), []
    matcher = compiled.matcher(max_tokens=20)
    while True:
        allowed = [token for token in range(len(VOCABULARY)) if matcher.fork().advance(token)]
        token = max(allowed, key=backend.row(tokens).__getitem__)
        if token in VOCABULARY.end_tokens:
            break
        matcher.advance(token)
        tokens.append(token)
    assert [result.tokens for result in search(backend, compiled, beams=1, max_tokens=20)] == [tokens]


def test_beam_search_decodes_one_batch_a_step():
    backend = FakeBackend(VOCABULARY)
    results = search(backend, compile_("root ::= [ab]{6}"), beams=4)
    assert len({result.text for result in results}) == 4
    for depth, batch in enumerate(backend.batches):
        assert 1 <= len(batch) <= 4 and {len(request.tokens) for request in batch} == {depth}


def test_tokenizations_of_one_word_do_not_crowd_out_the_next():
    backend = FakeBackend(VOCABULARY, bias=lambda tokens: np.array([20, 20, 0, 0, 0, 40, *[0] * 9]))
    results = search(backend, compile_('root ::= "abab" | "()"'), beams=2)
    assert [result.text for result in results] == ["abab", "()"]


@pytest.mark.parametrize("options", SEARCHES)
def test_opting_out_of_finishing_gives_cut_off_text(options):
    backend = FakeBackend(VOCABULARY, bias=hostile([b"("], 30))
    results = search(
        backend, compile_('root ::= "(" root ")" | "aaaaaaaaa"'), max_tokens=5, finish=False, **options
    )
    assert not any(result.complete for result in results)
    assert results[0].text == "((((("


def test_complete_results_come_before_likelier_cut_off_ones():
    backend = FakeBackend(VOCABULARY, bias=hostile([b"("], 30))
    results = search(backend, compile_('root ::= "(" root ")" | "a"'), max_tokens=2, finish=False, beams=9)
    flags = [result.complete for result in results]
    assert flags == sorted(flags, reverse=True) and flags[0] and not flags[-1]
    assert max(result.score for result in results) > results[0].score


@pytest.mark.parametrize("options", SEARCHES)
def test_a_named_end_token_is_part_of_the_text_and_the_budget(options):
    compiled, backend = compile_('root ::= "a" <stop>'), FakeBackend(VOCABULARY)
    result = search(backend, compiled, max_tokens=2, **options | {"length_penalty": 0})[0]
    assert (result.text, result.tokens, result.complete) == ("a<stop>", [0, 14], True)
    assert result.score == result.logprob
    with pytest.raises(BudgetError):
        search(backend, compiled, max_tokens=1, **options)


@pytest.mark.parametrize("options", SEARCHES)
def test_nan_logits_stop_the_search(options):
    backend = FakeBackend(VOCABULARY, bias=lambda tokens: np.nan if tokens else 0)
    with pytest.raises(ModelError, match="NaN"):
        search(backend, compile_("root ::= [ab]{4}"), **options)


def plain_distribution(logits, temperature=1.0, top_k=99, top_p=1.0, min_p=0.0):
    order = sorted(logits, key=logits.get, reverse=True)[:top_k]
    weights = {token: math.exp((logits[token] - logits[order[0]]) / temperature) for token in order}
    kept, total = {}, sum(weights.values())
    for token in order:
        if not kept or sum(kept.values()) < top_p * total:
            kept[token] = weights[token]
    kept = {token: weight for token, weight in kept.items() if weight >= min_p}
    return {token: weight / sum(kept.values()) for token, weight in kept.items()}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 3.0},
        {"top_k": 3},
        {"top_p": 0.8},
        {"top_p": 0.0},
        {"min_p": 0.3, "temperature": 2.0},
    ],
)
def test_samples_follow_the_filtered_distribution(options):
    compiled, backend = compile_("root ::= [ab() é]"), FakeBackend(VOCABULARY, seed=3)
    logits = {token: float(backend.row(())[token]) for token in allowed_next(compiled, ())[1]}
    expected = plain_distribution(logits, **options)
    counts = Counter(result.tokens[0] for result in search(backend, compiled, seed=0, n=2000, **options))
    assert counts.keys() <= expected.keys()
    for token, probability in expected.items():
        assert counts[token] / 2000 == pytest.approx(probability, abs=0.035)


def test_a_seed_fixes_each_sample_whatever_their_number():
    compiled, backend = compile_("root ::= [ab() ]{8}"), FakeBackend(VOCABULARY)
    few, many = (search(backend, compiled, seed=5, n=n) for n in (2, 6))
    assert all(result in many for result in few) and len({result.text for result in many}) > 1
    assert search(backend, compiled, seed=6, n=2) != few


@settings(max_examples=25)
@given(text=grammars(), seed=st.integers(0, 9), fast_forward=st.sampled_from([None, True, False]))
def test_a_stream_spells_the_generated_text(text, seed, fast_forward):
    compiled, backend = compile_(text), FakeBackend(VOCABULARY, bias=hostile([b"\xc3"], 2))
    options = {"seed": seed, "max_tokens": 20, "fast_forward": fast_forward}
    stream = Stream(Scheduler(backend), compiled, (0,), checked_settings(options))
    assert not backend.batches
    pieces = list(stream)
    assert [stream.result] == search(backend, compiled, **options)
    assert "".join(pieces) == stream.result.text and all(pieces)


@settings(max_examples=25)
@given(text=grammars(), seed=st.integers(0, 9))
def test_the_default_fast_forward_changes_no_result(text, seed):
    compiled, backend = compile_(text), FakeBackend(VOCABULARY, seed)
    for options in ({}, {"seed": seed, "n": 4}):
        plain = search(backend, compiled, max_tokens=20, fast_forward=False, **options)
        assert search(backend, compiled, max_tokens=20, **options) == plain


def test_the_default_fast_forward_saves_steps_when_the_model_agrees():
    backend = FakeBackend(VOCABULARY, bias=hostile([b"ab"], 30))
    assert search(backend, compile_('root ::= "abababab"'))[0].tokens == [5] * 4
    assert len(backend.batches) == 1


@pytest.mark.parametrize(
    ("text", "first_batch"),
    [
        ('root ::= "(ab(ab"', [b"(", b"ab", b"(", b"ab"]),
        ('root ::= "(ab(a" [b(]', [b"(", b"ab", b"("]),  # "a" could become "ab"
        ('root ::= "(ab(a" [a(]', [b"(", b"ab", b"(", b"a"]),  # but not here
        ('root ::= "ab" [é-ê]', [b"ab"]),  # half a character is forced too
    ],
)
def test_forced_text_is_one_decode_without_the_tail_that_could_merge(text, first_batch):
    backend = FakeBackend(VOCABULARY, bias=hostile([b"a"], 30))
    result = search(backend, compile_(text), beams=2, fast_forward=True)[0]
    [request] = backend.batches[0]
    assert [PIECES[token] for token in request.tokens] == first_batch
    assert tuple(result.tokens[: len(first_batch)]) == request.tokens


def test_fast_forward_gives_way_to_the_budget():
    backend = FakeBackend(VOCABULARY)
    backend.tokenize_continuation = lambda text, after: tuple(PIECES.index(bytes([byte])) for byte in text)
    [result] = search(backend, compile_('root ::= "ababab"'), max_tokens=3, fast_forward=True)
    assert result.tokens == [5, 5, 5]
