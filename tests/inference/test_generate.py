"""`generate`, `stream` and `choose` on tiny llama.cpp models, against from-scratch evaluation."""

import math
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

import grammarc
import grammarc_runtime
from grammarc import ArgumentError, BudgetError, GrammarWarning, ModelError, VocabularyError
from support.search_models import (
    best_of_each_text,
    every_sequence,
    log_softmax,
    logits_from_scratch,
    open_llama,
    write_tiny_mamba,
)
from support.tiny_models import write_tiny_model

WORDS = 'root ::= ("yes" | "no" | "abc" | "a" [bc]) "é"?'
PROMPT = "abc a b c yes no abc a b c"


def scratch_rows(llm, prompt=PROMPT):
    start = llm.tokenize(prompt.encode())
    return cache(lambda tokens: logits_from_scratch(llm, [*start, *tokens]))


@pytest.mark.parametrize("architecture", ["llama", "beam", "mamba"])
def test_wide_beams_and_best_first_equal_exhaustive_enumeration(architecture, tmp_path):
    path = tmp_path / "model.gguf"
    llm = open_llama(
        write_tiny_mamba(path)
        if architecture == "mamba"
        else write_tiny_model(path, architecture=architecture)
    )
    model = grammarc.Model(llm)
    compiled = grammarc.compile(WORDS, model.vocabulary)
    sequences = every_sequence(compiled, scratch_rows(llm), 5)

    beams = grammarc.generate(model, compiled, PROMPT, beams=200, max_tokens=5)
    exact = grammarc.generate(model, compiled, PROMPT, search="best-first", n=7, max_tokens=5)

    assert len(beams) == 10 and all(result.proved for result in exact)
    for results, expected in [(beams, best_of_each_text(sequences)), (exact, sequences[:7])]:
        assert [(r.tokens, r.text) for r in results] == [(tokens, text) for _, _, tokens, text in expected]
        np.testing.assert_allclose(
            [(r.score, r.logprob) for r in results], [s[:2] for s in expected], atol=2e-4
        )


@pytest.mark.parametrize("fast_forward", [None, True])
@pytest.mark.parametrize("options", [{}, {"beams": 3}, {"seed": 0, "n": 3}, {"max_nodes": 20}])
def test_forced_text_is_scored(llm, model, options, fast_forward):
    grammar = r'root ::= "{\"abc\":" ("yes" | "no") " abc abc\"}"'
    row = scratch_rows(llm)
    for result in grammarc.generate(model, grammar, PROMPT, fast_forward=fast_forward, **options):
        tokens = tuple(result.tokens)
        expected = sum(log_softmax(row(tokens[:at]))[token] for at, token in enumerate(tokens))
        assert result.logprob == pytest.approx(expected, abs=1e-3)
        assert result.score == pytest.approx(expected + log_softmax(row(tokens))[2], abs=1e-3)


def test_fast_forward_uses_the_tokenizers_tokens_in_one_decode(llm, model, decodes):
    [result] = grammarc.generate(model, 'root ::= "abc yes no"', [1], fast_forward=True)
    assert result.tokens == llm.tokenize(b"\nabc yes no", add_bos=False)[2:]
    assert decodes == [1, len(result.tokens)]


def test_the_users_llama_is_left_alone(llm, model):
    before = logits_from_scratch(llm, [1, 5, 6, 7])
    llm.reset()
    llm.eval([1, 5, 6])
    grammarc.generate(model, WORDS, PROMPT, beams=4)
    llm.eval([7])
    after = np.ctypeslib.as_array(llm._ctx.get_logits_ith(-1), before.shape)
    np.testing.assert_allclose(after, before, atol=1e-4)


@pytest.mark.parametrize("prompt", ["", "abc " * 100, [{"role": "user", "content": "abc"}], [1, 5]])
def test_every_kind_of_prompt_gives_a_sentence(tiny_path, prompt):
    model = grammarc.Model(open_llama(tiny_path, n_batch=8))
    results = grammarc.generate(model, WORDS, prompt, beams=12)
    assert results and all(grammarc.parse(WORDS).accepts(result.text) for result in results)


def test_the_context_bounds_the_prompt_and_the_text(tiny_path, decodes):
    model = grammarc.Model(open_llama(tiny_path, n_ctx=16))
    with pytest.raises(ModelError, match=r"too long: it has 16 tokens.*holds 16.*n_ctx"):
        grammarc.generate(model, WORDS, [1] * 16)
    with pytest.raises(ModelError, match="needs 9 more"):
        grammarc.generate(model, 'root ::= "x"{9}', [1] * 10)
    assert not decodes
    [result] = grammarc.generate(model, "root ::= [a-z]* [.]", [1] * 10, max_tokens=99)
    assert result.complete and len(result.tokens) <= 6


def test_a_budget_that_is_too_small_is_refused_before_decoding(model, decodes):
    for call in (grammarc.generate, grammarc.stream):
        with pytest.raises(BudgetError) as refusal:
            call(model, 'root ::= "x"{9}', PROMPT, max_tokens=8)
        assert refusal.value.needed == 9
    assert not decodes


def test_a_model_with_nan_weights_is_a_model_error(tmp_path):
    path = write_tiny_model(tmp_path / "nan.gguf", logit_spread=math.nan)
    with pytest.raises(ModelError, match="NaN"):
        grammarc.generate(grammarc.Model(open_llama(path)), WORDS, PROMPT)


def test_a_grammar_for_another_tokenizer_is_refused(model):
    other = grammarc.Vocabulary([b"a", b""], end_tokens=[1])
    with pytest.raises(VocabularyError):
        grammarc.generate(model, grammarc.compile('root ::= "a"', other), PROMPT)


def test_threads_and_streams_share_a_model(model):
    grammar = grammarc.compile("root ::= [a-z]{12}", model.vocabulary)

    def texts(job):
        if job % 2:
            return ["".join(grammarc.stream(model, grammar, "ab" * job))]
        return [result.text for result in grammarc.generate(model, grammar, "ab" * job, beams=3)]

    alone = [texts(job) for job in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(texts, range(8))) == alone
    stream = grammarc.stream(model, grammar, "ab")
    first = next(stream)
    assert texts(2) == alone[2]
    assert [first + "".join(stream)] == alone[1] == [stream.result.text]


@pytest.mark.parametrize("count_end", [True, False])
def test_choose_scores_every_option_in_one_batch(llm, model, decodes, count_end):
    options = ["yes", "no", "abc abc", "", " a\n", "</s>"]
    shares = grammarc.choose(model, options, PROMPT, count_end=count_end)
    assert len(decodes) == 2

    row, scores = scratch_rows(llm), []
    for option in options:
        tokens = (*model.backend.tokenize_continuation(option.encode()), *[2] * count_end)
        scores.append(sum(log_softmax(row(tokens[:at]))[token] for at, token in enumerate(tokens)))
    np.testing.assert_allclose(
        [math.log(shares[option]) for option in options], log_softmax(scores), atol=1e-3
    )
    assert list(shares.values()) == sorted(shares.values(), reverse=True)


@pytest.mark.parametrize("options", ["yes", [], ["a", 1], None])
def test_choose_refuses_what_is_not_a_list_of_strings(model, options):
    with pytest.raises(ArgumentError, match="option"):
        grammarc.choose(model, options, PROMPT)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"beams": 0}, "beams must be at least 1"),
        ({"beams": 2.5}, "whole number"),
        ({"beam": 2}, "did you mean beams"),
        ({"beams": 2, "n": 3}, "at least as many beams"),
        ({"beams": 2, "temperature": 1}, "temperature is an option of the search 'sample', but beams"),
        ({"search": "best-first", "seed": 1}, "seed is an option"),
        ({"search": "greedy"}, "unknown search"),
        ({"max_tokens": -1}, "max_tokens"),
        ({"temperature": -1}, "at least 0"),
        ({"temperature": math.nan}, "finite"),
        ({"top_p": 2}, "between 0 and 1"),
        ({"length_penalty": "1"}, "finite number"),
        ({"finish": "no"}, "True or False"),
    ],
)
def test_bad_options_are_named(model, options, message):
    with pytest.raises(ArgumentError, match=message):
        grammarc.generate(model, WORDS, PROMPT, **options)


def test_misplaced_arguments_are_explained(llm, model):
    compiled = grammarc.compile(WORDS, model.vocabulary)
    with pytest.raises(ArgumentError, match=r"Model\(llm\)"):
        grammarc.generate(llm, WORDS, PROMPT)
    with pytest.raises(ArgumentError, match="start has no effect"):
        grammarc.generate(model, compiled, PROMPT, start="other")
    with pytest.raises(ArgumentError, match="compiled grammar"):
        grammarc_runtime.generate(model, WORDS, PROMPT)
    for stream in (grammarc.stream, grammarc_runtime.stream):
        with pytest.raises(ArgumentError, match="streamed"):
            stream(model, compiled, PROMPT, beams=2)


def test_every_form_of_grammar_gives_the_same_results(model, tmp_path):
    compiled = grammarc.compile(WORDS, model.vocabulary)
    compiled.save(tmp_path / "words.grc")
    (tmp_path / "words.gbnf").write_text(WORDS, encoding="utf-8")
    expected = grammarc_runtime.generate(model, compiled, PROMPT, beams=3)
    for form in (WORDS, grammarc.parse(WORDS), compiled, tmp_path / "words.grc", tmp_path / "words.gbnf"):
        assert grammarc.generate(model, form, PROMPT, beams=3) == expected


def test_lark_source_gets_a_bound_on_whitespace_and_says_so(model):
    source = 'start: "a" "b"\n%ignore " "'

    def takes_spaces(count, **options):
        matcher = grammarc.inference.compiled_for(
            source, model.vocabulary, syntax="lark", **options
        ).matcher()
        return all(matcher.advance(3 + byte) for byte in b"a" + b" " * count)

    with pytest.warns(GrammarWarning, match="bounded to 20 characters.*max_ignored"):
        grammarc.generate(model, source, PROMPT, syntax="lark")
        assert takes_spaces(20) and not takes_spaces(21)
    with warnings.catch_warnings(action="error"):
        assert takes_spaces(30, max_ignored=30)
        grammarc.generate(model, 'start: "a"', PROMPT, syntax="lark")
