"""Converts a published model. The first run downloads 270 MB."""

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from grammarc_runtime import Vocabulary
from grammarc_runtime.sources import read_chat_template
from grammarc_runtime.sources.models import resolve_model
from support.llama_vocabulary import all_bytes, bytes_and_end_tokens, open_llama
from support.model_folders import TEXTS

pytestmark = pytest.mark.download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def llm():
    with open_llama(resolve_model(MODEL)) as llm:
        yield llm


def test_it_tokenizes_like_the_original(llm):
    reference = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    for text in (*TEXTS, "<|im_start|>user\nHi<|im_end|>\n"):
        assert llm.tokenize(text.encode(), special=True) == reference.encode(text).ids


def test_the_hub_id_and_the_converted_file_have_one_vocabulary(llm):
    vocabulary = Vocabulary.load(MODEL)
    assert vocabulary == Vocabulary.load(llm.model_path) == Vocabulary.load(llm)
    assert (all_bytes(vocabulary), vocabulary.end_tokens) == bytes_and_end_tokens(llm)
    assert b"\x04" not in all_bytes(vocabulary)
    assert "<|im_start|>" in read_chat_template(MODEL) == read_chat_template(llm)


def test_it_answers_sensibly(llm):
    question = [{"role": "user", "content": "What is the capital of France?"}]
    reply = llm.create_chat_completion(question, max_tokens=12, temperature=0)
    assert reply["choices"][0]["message"]["content"] == "The capital of France is Paris."
