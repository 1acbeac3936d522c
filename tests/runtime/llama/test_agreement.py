"""A search sees the model that llama.cpp's own programs would run."""

import gguf
import llama_cpp
import numpy as np
import pytest

import grammarc
from grammarc_runtime.search.backend import Request, Session
from support.search_models import answers, logits_from_scratch, open_llama
from support.tiny_models import FIRST_BYTE_TOKEN, SHORT_CONTEXT, write_tiny_model

PROMPT = tuple(range(1, 30))


def first_logits(model):
    return answers(model.backend, Session(PROMPT, width=1, max_tokens=1), [Request(())])[0][0]


@pytest.fixture(scope="module")
def phi_path(tmp_path_factory):
    return write_tiny_model(
        tmp_path_factory.mktemp("phi") / "phi.gguf", architecture="phi3", context_length=4096
    )


@pytest.mark.parametrize("n_ctx", [SHORT_CONTEXT, 4096])
def test_long_rope_factors_follow_n_ctx_and_not_earlier_searches(phi_path, n_ctx):
    llm, other = (open_llama(phi_path, n_ctx=each) for each in (n_ctx, SHORT_CONTEXT + 4096 - n_ctx))
    expected, model = logits_from_scratch(llm, PROMPT), grammarc.Model(llm)
    assert np.abs(expected - logits_from_scratch(other, PROMPT)).max() > 0.1
    np.testing.assert_allclose(first_logits(model), expected, atol=2e-4)
    list(grammarc.generate_many(model, 'root ::= "a"{9}', [[1] + [5] * (n_ctx // 2)] * 3, beams=4))
    np.testing.assert_allclose(first_logits(model), expected, atol=2e-4)


def test_beams_that_outgrow_the_short_context_still_get_its_factors(phi_path):
    llm = open_llama(phi_path, n_ctx=SHORT_CONTEXT)
    requests = [Request((token,) * 200) for token in range(4, 8)]
    given = answers(grammarc.Model(llm).backend, Session(PROMPT, width=4, max_tokens=200), requests)
    for request, [row] in zip(requests, given, strict=True):
        np.testing.assert_allclose(row, logits_from_scratch(llm, PROMPT + request.tokens), atol=2e-4)


def test_a_loaded_model_has_the_files_yarn_values_and_the_default_attention(tmp_path):
    def add_yarn(writer):
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(4.0)
        writer.add_rope_scaling_orig_ctx_len(128)

    model = grammarc.Model.load(write_tiny_model(tmp_path / "yarn.gguf", add_metadata=add_yarn), n_threads=1)
    ours, defaults = model._llm.context_params, llama_cpp.llama_context_default_params()
    for name, _ in defaults._fields_:
        if name.startswith(("yarn_", "rope_", "flash_")):
            assert getattr(ours, name) == getattr(defaults, name)
    assert grammarc.generate(model, "root ::= [a-z]{3}", "a")[0].complete


@pytest.mark.parametrize(
    "options", [{}, {"beams": 50}, {"seed": 0, "n": 30}, {"max_nodes": 99, "n": 9}, {"particles": 30}]
)
def test_suppressed_tokens_are_never_generated(tmp_path, options):
    suppressed = [FIRST_BYTE_TOKEN + byte for byte in b"xy"]
    path = write_tiny_model(
        tmp_path / "model.gguf",
        add_metadata=lambda writer: writer.add_array("tokenizer.ggml.suppress_tokens", suppressed),
    )
    model = grammarc.Model(open_llama(path))
    assert {result.text for result in grammarc.generate(model, "root ::= [xyz]{3}", "a", **options)} == {
        "zzz"
    }
    with pytest.raises(grammarc.VocabularyError, match="the model's file bans"):
        grammarc.generate(model, 'root ::= "x"', "a", **options)
