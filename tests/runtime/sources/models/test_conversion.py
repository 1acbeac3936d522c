import json
from concurrent.futures import ThreadPoolExecutor

import llama_cpp
import numpy as np
import pytest
from tokenizers import Tokenizer

from grammarc_runtime import ModelError, Vocabulary
from grammarc_runtime.sources import read_chat_template
from grammarc_runtime.sources.models import resolve_model
from grammarc_runtime.sources.models.conversion import Conversion
from support.llama_vocabulary import open_llama
from support.model_folders import (
    BYTE_LEVEL_STYLES,
    SENTENCEPIECE_STYLES,
    TEXTS,
    edit_json,
    reference_logits,
    tokenizer_text,
    write_model_folder,
    write_safetensors,
)

SCALED = {"factor": 4.0, "original_max_position_embeddings": 64}
VARIANTS = {
    "plain": {},
    "tied": {"tie_word_embeddings": True},
    "sharded": {"shards": 3},
    "float16": {"number_type": "F16"},
    "bfloat16": {"number_type": "BF16"},
    "biases": {"attention_bias": True, "mlp_bias": True},
    "wide heads": {"head_dim": 16, "num_key_value_heads": 4},
    "linear": {"rope_scaling": {"type": "linear", "factor": 4.0}},
    "dynamic": {"rope_scaling": {"type": "dynamic", "factor": 4.0}},
    "yarn": {"rope_scaling": {"rope_type": "yarn", **SCALED}},
    "llama3": {
        "rope_scaling": {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **SCALED}
    },
    "rope_parameters": {"rope_parameters": {"rope_type": "default", "rope_theta": 20.0}},
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAMMARC_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache/models"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "my model"


@pytest.mark.parametrize("changes", VARIANTS.values(), ids=VARIANTS)
def test_the_converted_model_computes_the_same_logits(folder, changes):
    config, weights = write_model_folder(folder, **changes)
    tokens = list(range(3, 400, 10))
    exact_cache = {"type_k": llama_cpp.GGML_TYPE_F32, "type_v": llama_cpp.GGML_TYPE_F32}
    with open_llama(resolve_model(folder), logits_all=True, n_ctx=256, **exact_cache) as llm:
        llm.eval(tokens)
        gap = np.abs(llm.scores[: len(tokens)] - reference_logits(config, weights, tokens)).max()
    assert gap < (1e-2 if "number_type" in changes else 1e-4)


@pytest.mark.parametrize("style", [*BYTE_LEVEL_STYLES, *SENTENCEPIECE_STYLES])
def test_the_converted_tokenizer_is_the_same_tokenizer(folder, style):
    write_model_folder(folder, style)
    reference = Tokenizer.from_str(tokenizer_text(style))
    path = resolve_model(folder)
    with open_llama(path, n_ctx=256) as llm:
        for text in (*TEXTS, "unseen: Ωμέγα\x00 then 20241234"):
            assert llm.tokenize(text.encode()) == reference.encode(text).ids
        assert Vocabulary.load(llm) == Vocabulary.load(path) == Vocabulary.load(folder)
        assert llm.n_vocab() == 400
    assert read_chat_template(path) == "{{ messages }}"


def test_end_tokens_with_unknown_spellings_survive(folder):
    write_model_folder(folder)
    edit_json(folder / "generation_config.json", eos_token_id=[0, 1])
    with open_llama(resolve_model(folder), n_ctx=256) as llm:
        assert Vocabulary.load(llm).end_tokens == Vocabulary.load(folder).end_tokens == (0, 1, 2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architectures": ["MistralForCausalLM"]}, "MistralForCausalLM"),
        ({"architectures": None, "model_type": "gpt2"}, "'gpt2'"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"hidden_act": "gelu"}, "gelu"),
        ({"rope_scaling": {"type": "longrope"}}, "longrope"),
        ({"rope_scaling": {"type": "yarn", "factor": 2, "beta_fast": 8}}, "beta_fast"),
        ({"rope_scaling": {"type": "linear"}}, "factor must be a positive number"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"num_key_value_heads": 3}, "must divide"),
        ({"hidden_size": "32"}, "hidden_size must be a whole number"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ({"num_hidden_layers": 3}, "lacks the tensor model.layers.2"),
        ({"num_hidden_layers": 1}, "has the tensor 'model.layers.1"),
        ({"intermediate_size": 64}, r"shape \(48, 32\)"),
        ({"vocab_size": 300}, "weights for 300"),
    ],
)
def test_a_config_that_would_convert_wrongly_is_refused_by_name(folder, changes, message):
    write_model_folder(folder)
    edit_json(folder / "config.json", **changes)
    with pytest.raises(ModelError, match=message):
        resolve_model(folder)


@pytest.mark.parametrize(
    ("style", "old", "new", "message"),
    [
        ("gpt-2", '"add_prefix_space": false', '"add_prefix_space": true', "add_prefix_space"),
        ("gpt-2", '"normalizer": null', '"normalizer": {"type": "Lowercase"}', "Lowercase"),
        ("gpt-2", '"ignore_merges": false', '"ignore_merges": true', "ignore_merges"),
        ("gpt-2", '"merges": [', '"merges": [3, ', "not a pair"),
        ("gpt-2", '"merges": [', '"merges": ["no such", ', "not a pair"),
        ("gpt-2", "<think>", "a", "two ids"),
        ("gpt-2", "<think>", r"\u0000", "NUL"),
        ("llama-bpe", "{1,3}", "{1,4}", "splits by"),
        ("prepend", '"Prepend"', '"NFKC"', "NFKC"),
        ("prepend", '"<0x00>"', '"zero"', "only some of the 256 bytes"),
    ],
)
def test_a_tokenizer_that_llama_cpp_would_run_differently_is_refused(folder, style, old, new, message):
    write_model_folder(folder, style)
    (folder / "tokenizer.json").write_text(tokenizer_text(style).replace(old, new), encoding="utf-8")
    with pytest.raises(ModelError, match=message):
        resolve_model(folder)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:50], "damaged"),
        (lambda data: b"\xff" * 8 + data[8:], "damaged"),
        (lambda data: data.replace(b'"F32"', b'"I32"', 1), "'I32'"),
        (lambda data: data.replace(b"[400, 32]", b"[401, 32]", 1), "does not add up"),
        (lambda _: b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_damaged_weights_are_refused(folder, damage, message):
    write_model_folder(folder)
    weights = folder / "model.safetensors"
    weights.write_bytes(damage(weights.read_bytes()))
    with pytest.raises(ModelError, match=message):
        resolve_model(folder)


@pytest.mark.parametrize(
    "name", ["model-1.safetensors", "model.safetensors.index.json", "tokenizer.json", "config.json"]
)
def test_a_missing_file_is_named(folder, name):
    write_model_folder(folder, shards=2)
    (folder / name).unlink()
    with pytest.raises(ModelError, match=name):
        resolve_model(folder)


def test_a_conversion_that_fails_midway_leaves_the_cache_as_it_was(folder, cache):
    _, weights = write_model_folder(folder)
    resolve_model(folder)
    before = {path: path.read_bytes() for path in cache.rglob("*.*")}
    weights["model.layers.1.mlp.up_proj.weight"][0, 0] = 1e6
    write_safetensors(folder / "model.safetensors", weights, "BF16")
    with pytest.raises(ModelError, match="not finite as float16"):
        resolve_model(folder)
    assert {path: path.read_bytes() for path in cache.rglob("*.*")} == before


def test_concurrent_callers_share_one_conversion(folder, monkeypatch):
    write_model_folder(folder)
    drafts, write = [], Conversion.write
    monkeypatch.setattr(Conversion, "write", lambda self, path: (drafts.append(path), write(self, path)))
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(resolve_model, [folder] * 4))
    assert paths == {resolve_model(folder)}
    assert len(drafts) == 1


def test_a_changed_model_or_a_damaged_copy_is_converted_again(folder, cache):
    write_model_folder(folder)
    path = resolve_model(folder)
    whole = path.read_bytes()
    path.write_bytes(whole[:-100])
    assert resolve_model(folder).read_bytes() == whole
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "</s>", "chat_template": "new"}))
    assert read_chat_template(resolve_model(folder)) == "new"
    assert len(list(cache.rglob("*.gguf"))) == 1


def test_what_the_first_converter_wrote_is_replaced_by_a_file_of_the_same_name(folder, cache):
    write_model_folder(folder)
    path = resolve_model(folder)
    stale = path.rename(cache / path.name)
    assert resolve_model(folder) == path
    assert (path.exists(), stale.exists()) == (True, False)


def test_an_unwritable_cache_names_the_way_out(folder, cache):
    write_model_folder(folder)
    cache.parent.write_text("a file in the way")
    with pytest.raises(ModelError, match="GRAMMARC_CACHE"):
        resolve_model(folder)
