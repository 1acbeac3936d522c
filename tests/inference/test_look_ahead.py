import logging
import re
from functools import cache

import llama_cpp
import pytest
from hypothesis import given, settings, strategies as st
from llama_cpp import LlamaGrammar

import grammarc
from grammarc.beamsearch import BeamSearchCompletion, BeamSearchConfig
from support.search_models import allowed_next, log_softmax, logits_from_scratch, open_llama, write_tiny_mamba
from support.tiny_models import write_tiny_model

LINES = 'root ::= ([a-c]{1,4} ("\\n" | "é")){1,4}'
NESTED = 'root ::= "(" ([ab\\n] | root)* ")"'
FREE = "root ::= [a-z\\n]*"


def plain_search(llm, compiled, prompt, config, max_tokens):
    """The documented rules by recursion, with no pruning, and every node's logits from an empty cache."""
    vocabulary, start = compiled.vocabulary, llm.tokenize(prompt.encode())

    @cache
    def likeliest(tokens):
        matcher = compiled.matcher(max_tokens=max_tokens)
        assert all(matcher.advance(token) for token in tokens)
        logprobs = log_softmax(logits_from_scratch(llm, [*start, *tokens]))
        allowed = [token for token in range(len(vocabulary)) if matcher.fork().advance(token)]
        return sorted(((logprobs[token], token) for token in allowed), reverse=True)

    def paths(tokens, score, depth):
        counts = config.k_progress or [abs(config.top_k)]
        count = counts[min(depth, len(counts) - 1)]
        following = count == -1
        for logprob, token in likeliest(tokens)[: 1 if following else count]:
            child, total = (*tokens, token), score + logprob - config.length_cost
            ended = token in vocabulary.end_tokens
            stopped = config.end_token and vocabulary.decode(child).endswith(config.end_token)
            if not ended and not stopped and (following or depth <= config.max_depth):
                yield from paths(child, total, depth + 1)
            else:
                yield total, child

    tokens = ()
    while not tokens or tokens[-1] not in vocabulary.end_tokens:
        _, best = max(paths(tokens, 0.0, 0))
        tokens = best if config.k_progress else best[: len(tokens) + config.skip_tokens]
    assert len(tokens) - 1 <= max_tokens and allowed_next(compiled, tokens[:-1])[0].is_complete
    return vocabulary.decode(tokens[:-1])


def check_against_reference(llm, grammar, prompt, config, max_tokens, model=None):
    model = model or grammarc.Model(llm)
    compiled = grammarc.compile(grammar, model.vocabulary)
    text = BeamSearchCompletion(model, compiled, config).completion_beam_search(prompt, max_tokens)
    assert text == plain_search(llm, compiled, prompt, config, max_tokens)
    assert grammarc.parse(grammar).accepts(text)


@pytest.fixture
def batch_sizes(monkeypatch):
    sizes, decode = [], llama_cpp.llama_decode
    monkeypatch.setattr(llama_cpp, "llama_decode", lambda c, b: sizes.append(b.n_tokens) or decode(c, b))
    return sizes


@pytest.mark.parametrize("logits_all", [False, True])
def test_the_package_s_own_example_works_unchanged(tiny_path, logits_all):
    grammar = LlamaGrammar(
        _grammar="""
        root ::= allowed_tokens
        start ::= allowed_tokens+
        allowed_tokens ::= "Hello" | "World" | "Test"
        """
    )
    config = BeamSearchConfig(max_depth=1, end_token=None, k_progress=[2, 3])
    completion = BeamSearchCompletion(open_llama(tiny_path, logits_all=logits_all), grammar, config)
    assert completion.completion_beam_search("Hello?", max_tokens=5) in ("Hello", "World", "Test")


def test_the_defaults_are_the_package_s():
    assert BeamSearchConfig() == BeamSearchConfig(3, 4, "\n", 1, 8129, [4, 2, -1], 0)


def test_generated_configurations_agree_with_the_plain_search(llm):
    model = grammarc.Model(llm)
    configs = st.builds(
        BeamSearchConfig,
        top_k=st.sampled_from([1, 2, 3, -1]),
        max_depth=st.integers(0, 2),
        end_token=st.sampled_from(["\n", None, "a", "b\n", "é"]),
        skip_tokens=st.integers(1, 5),
        k_progress=st.none() | st.lists(st.sampled_from([2, -1, 3, 1]), min_size=1, max_size=4),
        length_cost=st.sampled_from([0, 1.5, -4, -9]),
    )

    @settings(max_examples=80)
    @given(st.sampled_from([LINES, NESTED, FREE]), st.text("abc ", max_size=4), configs, st.integers(2, 9))
    def check(grammar, prompt, config, max_tokens):
        check_against_reference(llm, grammar, prompt, config, max_tokens, model)

    check()


@pytest.mark.parametrize("prompt", ["a", "b", "c", "ab"])
def test_when_length_is_rewarded_a_path_can_overtake_one_that_has_ended(llm, prompt):
    config = BeamSearchConfig(k_progress=[3, -1], length_cost=-40)
    completion = BeamSearchCompletion(llm, 'root ::= "\\n" | "x" [d-h]{5} | "y\\n"', config)
    assert completion.completion_beam_search(prompt).startswith("x")


def test_a_level_wider_than_llama_cpp_s_sequences(llm, batch_sizes):
    config = BeamSearchConfig(max_depth=2, end_token=None, k_progress=[20, 15, 2], length_cost=-9)
    check_against_reference(llm, "root ::= [a-z]{8,12}", "wide", config, 8)
    assert max(batch_sizes) >= 254


@pytest.mark.parametrize(
    "write", [write_tiny_mamba, lambda path: write_tiny_model(path, architecture="beam")]
)
def test_recurrent_and_sliding_window_models(tmp_path, write):
    llm = open_llama(write(tmp_path / "other.gguf"))
    config = BeamSearchConfig(max_depth=1, k_progress=[3, 2], length_cost=-6)
    check_against_reference(llm, "root ::= [a-e]{14,20}", "a longer prompt", config, 16)


def test_each_level_is_one_batch_and_committed_text_is_decoded_once(llm, batch_sizes):
    config = BeamSearchConfig(max_depth=1, end_token=None, k_progress=[4, 2])
    BeamSearchCompletion(llm, "root ::= [d-z]{30}", config).completion_beam_search("x", 30)
    prompt = len(llm.tokenize(b"x"))
    assert batch_sizes[:9] == [prompt, 4, 8, 3, 4, 8, 3, 4, 8]


def test_the_end_token_ends_a_path_and_not_the_generation(llm):
    completion = BeamSearchCompletion(llm, 'root ::= ([a-c] "\\n"){3} "."')
    assert re.fullmatch(r"([a-c]\n){3}\.", completion.completion_beam_search("lines"))


def test_an_end_token_that_the_grammar_names_is_in_the_text(llm):
    assert BeamSearchCompletion(llm, 'root ::= "no" </s>').completion_beam_search("?", 2) == "no</s>"


def test_messages_go_through_the_chat_template(llm):
    config = BeamSearchConfig(length_cost=-5)
    completion = BeamSearchCompletion(llm, "root ::= [a-z]{12}", config)
    text = completion.completion_beam_search_messages([{"role": "user", "content": "hi"}], 12)
    assert text == completion.completion_beam_search("[user]hi\n[assistant]", 12)
    assert text != completion.completion_beam_search("hi", 12)


def test_a_budget_that_is_too_small_is_refused_before_decoding(llm, batch_sizes):
    with pytest.raises(grammarc.BudgetError, match="3 tokens are enough"):
        BeamSearchCompletion(llm, 'root ::= "xyz"').completion_beam_search("?", 2)
    assert not batch_sizes


def test_the_text_is_finished_within_what_the_context_leaves(llm):
    completion = BeamSearchCompletion(llm, NESTED, BeamSearchConfig(length_cost=-20))
    text = completion.completion_beam_search("x" * 504)
    assert grammarc.parse(NESTED).accepts(text) and len(text) > 2
    with pytest.raises(grammarc.ModelError, match="prompt is too long"):
        completion.completion_beam_search("x" * 600)


def test_source_is_compiled_through_the_cache(llm, tmp_path, monkeypatch):
    monkeypatch.setattr("grammarc.compiling.cache.cache_folder", lambda name: tmp_path / name)
    BeamSearchCompletion(llm, LlamaGrammar.from_string(LINES))
    assert len(list(tmp_path.glob("grammars/*.grc"))) == 1


def test_a_tree_that_would_not_end_is_refused(llm):
    config = BeamSearchConfig(top_k=9, max_depth=30, k_progress=None, max_nodes=200)
    with pytest.raises(grammarc.LimitError, match="max_nodes = 200"):
        BeamSearchCompletion(llm, "root ::= [a-z]{40}", config).completion_beam_search("?")


@pytest.mark.parametrize(("level", "messages"), [(logging.WARNING, 0), (logging.INFO, 1), ("DEBUG", 2)])
def test_loglevel(llm, caplog, level, messages):
    BeamSearchCompletion(llm, 'root ::= "x"', loglevel=level).completion_beam_search("?")
    assert len([record for record in caplog.records if record.name == "grammarc.beamsearch"]) == messages


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("k_progress", value) for value in ([], [0], [-2], [1.5], 3, "42")),
        ("top_k", 0),
        ("max_depth", -1),
        ("skip_tokens", 0),
        ("end_token", 13),
        ("length_cost", float("nan")),
        ("length_cost", "1"),
    ],
)
def test_a_bad_setting_is_named_even_if_set_later(llm, name, value):
    with pytest.raises(grammarc.ArgumentError, match=name):
        BeamSearchConfig(**{name: value})
    completion = BeamSearchCompletion(llm, FREE)
    setattr(completion.config, name, value)
    with pytest.raises(grammarc.ArgumentError, match=name):
        completion.completion_beam_search("?")


def test_bad_arguments(llm):
    completion = BeamSearchCompletion(llm, FREE)
    for call, cause in [
        (lambda: BeamSearchCompletion("model.gguf", FREE), "Model.load"),
        (lambda: BeamSearchCompletion(llm, FREE, {"top_k": 2}), "config"),
        (lambda: BeamSearchCompletion(llm, FREE, loglevel="loud"), "loglevel"),
        (lambda: completion.completion_beam_search([{"role": "user"}]), "completion_beam_search_messages"),
        (lambda: completion.completion_beam_search_messages("hello"), "raw text"),
        (lambda: completion.completion_beam_search("?", -1), "max_tokens"),
    ]:
        with pytest.raises(grammarc.ArgumentError, match=cause):
            call()
    with pytest.raises(grammarc.GrammarError, match="missing"):
        BeamSearchCompletion(llm, LlamaGrammar.from_string("root ::= missing"))
    with pytest.raises(grammarc.VocabularyError, match="another tokenizer"):
        BeamSearchCompletion(llm, grammarc.compile(FREE, grammarc.Vocabulary([b"a", b""], end_tokens=[1])))


def test_it_says_when_the_budget_forced_the_ending(llm, caplog):
    completion = BeamSearchCompletion(
        llm, 'root ::= "x"{3} | "y"{40}', BeamSearchConfig(length_cost=-50, end_token=None)
    )
    assert completion.completion_beam_search("a", 40) == "y" * 40 and not completion.forced
    assert "forced" not in caplog.text
    assert (
        completion.completion_beam_search("a", 3) == "xxx" and completion.forced and "forced" in caplog.text
    )
