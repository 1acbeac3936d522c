"""`generate_many`, `forced`, particles and values, on tiny llama.cpp models."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import pytest
from hypothesis import given, reject, settings, strategies as st

import grammarc
import grammarc_runtime
from support.search_cases import SEARCHES, grammars
from support.search_models import (
    distance,
    every_sequence,
    logits_from_scratch,
    open_llama,
    text_distribution,
    write_tiny_mamba,
)
from support.tiny_models import write_tiny_model

GRAMMAR = 'root ::= "abc " ([a-e]{1,3} | "yes" | "no")+ "."'
PROMPTS = [f"a shared start, and then {word}" for word in ("a", "no", "abc abc abc", "no", "é", "12 " * 9)]
PROMPTS += ["", [{"role": "user", "content": "yes"}]]


@pytest.fixture(scope="module", params=["llama", "beam", "mamba", "lfm2"])
def any_model(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("many") / "model.gguf"
    if request.param == "mamba":
        return grammarc.Model(open_llama(write_tiny_mamba(path)))
    return grammarc.Model(open_llama(write_tiny_model(path, architecture=request.param)))


def assert_same(given, expected):
    assert [[(r.tokens, r.forced, r.proved) for r in each] for each in given] == [
        [(r.tokens, r.forced, r.proved) for r in each] for each in expected
    ]
    numbers = [
        [x for each in side for r in each for x in (r.score, r.logprob, r.probability)]
        for side in (given, expected)
    ]
    assert numbers[0] == pytest.approx(numbers[1], abs=2e-3)


@pytest.mark.parametrize("options", SEARCHES)
def test_it_equals_generate_whatever_parallel_is(any_model, options):
    compiled, prompts = grammarc.compile(GRAMMAR, any_model.vocabulary), PROMPTS[:-1]
    expected = [grammarc.generate(any_model, compiled, each, max_tokens=12, **options) for each in prompts]
    for parallel in (1, 3, 100):
        many = grammarc_runtime.generate_many(
            any_model, compiled, prompts, parallel=parallel, max_tokens=12, **options
        )
        assert_same(list(many), expected)


def test_more_searches_than_llama_cpp_has_sequences(model):
    prompts, options = [f"{number}" for number in range(12)], {"beams": 40, "max_tokens": 6}
    expected = [grammarc.generate(model, GRAMMAR, prompt, **options) for prompt in prompts]
    assert_same(list(grammarc.generate_many(model, GRAMMAR, prompts, parallel=12, **options)), expected)


def test_prompts_share_each_decode_and_their_prefix(model, decodes):
    prompts = [[1, *[5] * 50, token] for token in range(10, 16)]
    list(grammarc.generate_many(model, "root ::= [d-m]{9}", prompts))
    assert decodes == [52, *[1] * 5, *[6] * 9]
    decodes.clear()
    list(grammarc.generate_many(model, "root ::= [d-m]{9}", prompts, reuse_prefix=False))
    assert decodes == [*[52] * 6, *[6] * 9]


def test_threads_share_decodes(model, decodes):
    compiled, together = grammarc.compile("root ::= [d-m]{200}", model.vocabulary), threading.Barrier(4)

    def search(prompt):
        together.wait()
        return grammarc.generate(model, compiled, prompt, max_tokens=200)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(search, PROMPTS[:4]))
    assert 4 in decodes
    assert_same(results, [grammarc.generate(model, compiled, each, max_tokens=200) for each in PROMPTS[:4]])


def test_a_bad_prompt_leaves_the_others_alone(model):
    many = grammarc.generate_many(model, GRAMMAR, [PROMPTS[0], [1] * 600, None, PROMPTS[-1]], max_tokens=9)
    first = next(many)
    with pytest.raises(grammarc.ModelError, match="too long"):
        next(many)
    with pytest.raises(grammarc.ArgumentError, match="prompt must be"):
        next(many)
    assert_same(
        [first, *many], [grammarc.generate(model, GRAMMAR, PROMPTS[at], max_tokens=9) for at in (0, -1)]
    )


def test_what_is_wrong_for_all_is_raised_at_once(model):
    with pytest.raises(grammarc.ArgumentError, match="list of prompts"):
        grammarc.generate_many(model, GRAMMAR, "one prompt")
    with pytest.raises(grammarc.ArgumentError, match="parallel must be at least 1"):
        grammarc.generate_many(model, GRAMMAR, [], parallel=0)
    with pytest.raises(grammarc.BudgetError):
        grammarc.generate_many(model, GRAMMAR, PROMPTS, max_tokens=1)


def test_a_result_that_is_not_forced_is_the_top_one_with_more_room(model):
    flags = Counter()

    @settings(max_examples=80)
    @given(grammars(), st.integers(1, 8), st.sampled_from(PROMPTS), st.integers(1, 4))
    def check(text, max_tokens, prompt, beams):
        compiled = grammarc.compile(text, model.vocabulary)
        try:
            tight = grammarc.generate(model, compiled, prompt, beams=beams, max_tokens=max_tokens)[0]
        except grammarc.BudgetError:
            reject()
        roomy = grammarc.generate(model, compiled, prompt, beams=beams, max_tokens=4 * max_tokens)[0]
        assert tight.forced or tight.tokens == roomy.tokens
        flags[tight.forced] += 1
        if not set(text) & set("*+") and text.count("root") == text.count("x") == text.count("y") == 1:
            assert not any(each.forced for each in grammarc.generate(model, compiled, prompt, beams=beams))

    check()
    assert min(flags[True], flags[False]) >= 5


def test_particles_converge_to_the_models_distribution_over_sentences(llm, model):
    compiled = grammarc.compile('root ::= "b" [d-g]{3} | [ad-m] "c"?', model.vocabulary)
    row = cache(lambda tokens: logits_from_scratch(llm, [1, *tokens]))
    exact = text_distribution(every_sequence(compiled, row, 9))
    particles = grammarc.generate(model, compiled, [1], particles=20_000, seed=0)
    samples = Counter(result.text for result in grammarc.generate(model, compiled, [1], n=2000, seed=0))
    assert distance(exact, {result.text: result.probability for result in particles}) < 0.03
    assert distance(exact, {text: count / 2000 for text, count in samples.items()}) > 0.3
