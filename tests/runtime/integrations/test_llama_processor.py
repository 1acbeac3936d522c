import re
import subprocess
import sys

import numpy as np
import pytest
from llama_cpp import LogitsProcessorList
from llama_cpp.llama_speculative import LlamaPromptLookupDecoding

import grammarc
from grammarc import LlamaLogitsProcessor
from support.search_models import open_llama
from support.tiny_models import FIRST_BYTE_TOKEN, write_tiny_model

NESTED = 'root ::= "(" ([abé] | root){2,} ")"'
TAGGED = 'root ::= "<" [d-z]{4} ">"'
TAG = re.compile("<[d-z]{4}>")


def complete(llm, processor, prompt="Hello", **options):
    options = {"max_tokens": None, "temperature": 0, **options}
    return llm.create_completion(prompt, logits_processor=processor, **options)["choices"][0]


@pytest.fixture
def tagged(llm, vocabulary):
    return LlamaLogitsProcessor(grammarc.compile(TAGGED, vocabulary), llm)


def test_importing_the_processors_imports_neither_library():
    code = (
        "import sys, grammarc_runtime.integrations\n"
        "assert not {'llama_cpp', 'torch', 'transformers', 'numba', 'grammarc'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("max_tokens", [4, 5, 12])
def test_every_sample_is_a_sentence_within_the_budget(llm, vocabulary, max_tokens):
    processor = LlamaLogitsProcessor(grammarc.compile(NESTED, vocabulary), llm, max_tokens=max_tokens)
    texts = set()
    for seed in range(12):
        with processor:
            choice = complete(llm, processor, temperature=3, min_p=0, seed=seed, max_tokens=max_tokens + 1)
        assert choice["finish_reason"] == "stop" and grammarc.parse(NESTED).accepts(choice["text"])
        texts.add(choice["text"])
    assert len(texts) > 1


def test_greedy_completion_equals_our_own_greedy_search(llm, vocabulary, tagged):
    [result] = grammarc.generate(grammarc.Model(llm), grammarc.compile(TAGGED, vocabulary), "Hello")
    with tagged:
        assert complete(llm, LogitsProcessorList([tagged]))["text"] == result.text


def test_chat_and_streams(llm, tagged):
    messages = [{"role": "user", "content": "Hello"}]
    with tagged:
        reply = llm.create_chat_completion(messages, logits_processor=tagged)
        chunks = list(llm.create_chat_completion(messages, logits_processor=tagged, stream=True))
    assert TAG.fullmatch(reply["choices"][0]["message"]["content"])
    assert TAG.fullmatch("".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks))


@pytest.mark.parametrize("cut", [1, 3, 6, None])
@pytest.mark.parametrize("more", ["", "x", "and then"])
def test_reuse_starts_afresh_even_on_a_prompt_that_continues_the_last(llm, tagged, cut, more):
    prompt = llm.tokenize(b"Hello")
    first = complete(llm, tagged, prompt, max_tokens=cut)["text"]
    again = [*prompt, *(FIRST_BYTE_TOKEN + byte for byte in (first + more).encode())]
    assert TAG.fullmatch(complete(llm, tagged, again)["text"])
    assert TAG.fullmatch(complete(llm, tagged, prompt)["text"])
    tagged.raise_if_failed()


def test_a_loop_over_llama_sample(llm, vocabulary, tagged):
    for prompt in (b"Hello", b"Another"):
        llm.reset()
        llm.eval(llm.tokenize(prompt))
        tokens = []
        while (token := llm.sample(logits_processor=tagged)) not in vocabulary.end_tokens:
            tokens.append(token)
            llm.eval([token])
        assert TAG.fullmatch(vocabulary.decode(tokens))


def test_logit_bias_applies_under_the_grammar(llm, tagged):
    bias = {FIRST_BYTE_TOKEN + ord("q"): 90, FIRST_BYTE_TOKEN + ord("!"): 200}
    with tagged:
        assert complete(llm, tagged, logit_bias=bias)["text"] == "<qqqq>"


def test_a_processor_that_the_library_dropped_is_reported(llm, tagged):
    with pytest.raises(grammarc.ArgumentError, match="never called"), tagged:
        complete(llm, LogitsProcessorList([tagged]), logit_bias={5: 1}, max_tokens=3)


@pytest.mark.parametrize("fault", [RuntimeError("broken"), KeyboardInterrupt()])
@pytest.mark.parametrize("temperature", [0, 1.5])
def test_a_fault_ends_the_text_and_is_raised(llm, tagged, monkeypatch, fault, temperature):
    apply = grammarc.Matcher.apply

    def failing(matcher, logits):
        if len(matcher.tokens) == 2:
            raise fault
        apply(matcher, logits)

    with monkeypatch.context() as patches:
        patches.setattr(grammarc.Matcher, "apply", failing)
        with pytest.raises(type(fault)), tagged:
            choice = complete(llm, tagged, temperature=temperature)
    assert re.fullmatch("<[d-z]", choice["text"]) and choice["finish_reason"] == "stop"
    with tagged:
        assert TAG.fullmatch(complete(llm, tagged)["text"])


def ban_all(input_ids, scores):
    return np.full_like(scores, -np.inf)


def test_without_a_with_block_it_stays_failed_and_logs_until_the_error_is_raised(llm, tagged, caplog):
    assert complete(llm, [ban_all, tagged], temperature=1)["text"] == ""
    assert complete(llm, tagged)["text"] == ""
    assert caplog.text.count("cannot be enforced") == 2
    with pytest.raises(grammarc.ModelError, match="bans them all"), tagged:
        pytest.fail("the block must not be entered")
    assert TAG.fullmatch(complete(llm, tagged)["text"])


def test_nan_logits_are_a_fault(llm, tagged):
    with pytest.raises(grammarc.ModelError, match="NaN"), tagged:
        complete(llm, [lambda ids, scores: scores * np.nan, tagged])


def test_a_token_forced_past_the_mask_is_a_fault(llm, tagged):
    def force_once(input_ids, scores):
        if len(input_ids) == 1:
            scores[FIRST_BYTE_TOKEN + ord("!")] = 99
        return scores

    with pytest.raises(grammarc.ModelError, match="forbids"), tagged:
        choice = complete(llm, [tagged, force_once], [1])
    assert choice["text"] == "!"


def test_use_with_another_llama_is_a_fault(tiny_path, tagged):
    with pytest.raises(grammarc.ArgumentError, match="another Llama"), tagged:
        choice = complete(open_llama(tiny_path), tagged)
    assert choice["text"] == ""


def test_tokens_that_the_library_would_drop_from_the_text_are_avoided(llm, vocabulary):
    kept, dropped = len(vocabulary) - 2, len(vocabulary) - 1
    assert (llm.detokenize([kept]), llm.detokenize([dropped])) == (b"-" * 32, b"")
    dashes = grammarc.compile('root ::= "-"{33}', vocabulary)
    with LlamaLogitsProcessor(dashes, llm) as processor:
        assert complete(llm, processor, logit_bias={dropped: 99, kept: 50})["text"] == "-" * 33
    processor = LlamaLogitsProcessor(dashes, llm, max_tokens=1)
    with pytest.raises(grammarc.ModelError, match="over 32 bytes"), processor:
        complete(llm, processor)


def test_the_budget_shrinks_to_what_the_context_leaves(llm, vocabulary):
    processor = LlamaLogitsProcessor(grammarc.compile(NESTED, vocabulary), llm, max_tokens=100)
    deeper = {FIRST_BYTE_TOKEN + ord("("): 50}
    with processor:
        choice = complete(llm, processor, [70] * (llm.n_ctx() - 12), logit_bias=deeper)
    assert choice["finish_reason"] == "stop" and grammarc.parse(NESTED).accepts(choice["text"])
    with pytest.raises(grammarc.ModelError, match="prompt is too long"), processor:
        complete(llm, processor, [70] * (llm.n_ctx() - 2))


def test_what_cannot_work_is_refused_at_once(tiny_path, llm, vocabulary):
    compiled = grammarc.compile(TAGGED, vocabulary)
    foreign = grammarc.compile('root ::= "a"', grammarc.Vocabulary([b"a", b""], end_tokens=[1]))
    with pytest.raises(grammarc.VocabularyError, match="another tokenizer"):
        LlamaLogitsProcessor(foreign, llm)
    with pytest.raises(grammarc.BudgetError, match="4 tokens are enough"):
        LlamaLogitsProcessor(compiled, llm, max_tokens=3)
    with pytest.raises(grammarc.ArgumentError, match="compiled grammar"):
        LlamaLogitsProcessor(TAGGED, llm)
    with pytest.raises(grammarc.ArgumentError, match="Llama"):
        LlamaLogitsProcessor(compiled, tiny_path)
    with pytest.raises(grammarc.ModelError, match="draft_model"):
        LlamaLogitsProcessor(compiled, open_llama(tiny_path, draft_model=LlamaPromptLookupDecoding()))
    other_end = grammarc.Vocabulary.load(tiny_path, end_tokens=["<s>"])
    with pytest.raises(grammarc.VocabularyError, match="ends a completion there"):
        LlamaLogitsProcessor(grammarc.compile('root ::= "a" </s> "b"', other_end), llm)


def test_it_says_whether_the_last_completion_was_forced(llm, vocabulary):
    processor = LlamaLogitsProcessor(grammarc.compile('root ::= "x"* "."', vocabulary), llm, max_tokens=4)
    for favourite, outcome in (("x", ("xxx.", True)), (".", (".", False))):
        with processor:
            choice = complete(llm, processor, logit_bias={FIRST_BYTE_TOKEN + ord(favourite): 100})
        assert (choice["text"], processor.forced) == outcome


def test_it_bans_the_tokens_that_the_file_suppresses(tmp_path):
    suppressed = [FIRST_BYTE_TOKEN + byte for byte in b"xy"]
    path = write_tiny_model(
        tmp_path / "model.gguf",
        add_metadata=lambda writer: writer.add_array("tokenizer.ggml.suppress_tokens", suppressed),
    )
    llm = open_llama(path)
    with LlamaLogitsProcessor(
        grammarc.compile("root ::= [xyz]{9}", grammarc.Vocabulary.load(llm)), llm
    ) as processor:
        assert complete(llm, processor, logit_bias=dict.fromkeys(suppressed, 100))["text"] == "z" * 9
