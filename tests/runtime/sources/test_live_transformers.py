import pytest
from transformers import PreTrainedTokenizerFast

from grammarc_runtime import Vocabulary
from grammarc_runtime.sources import read_chat_template
from support.model_folders import write_tokenizer_files


@pytest.mark.parametrize("style", ["gpt-2", "metaspace"])
def test_a_live_tokenizer_is_read_as_its_files_are(tmp_path, style):
    tokenizer = PreTrainedTokenizerFast.from_pretrained(write_tokenizer_files(tmp_path, style))
    assert Vocabulary.load(tokenizer) == Vocabulary.load(tmp_path)
    assert read_chat_template(tokenizer) == "{{ messages }}"


def test_what_was_changed_since_loading_counts(tmp_path):
    tokenizer = PreTrainedTokenizerFast.from_pretrained(write_tokenizer_files(tmp_path))
    tokenizer.add_tokens(["new word"])
    tokenizer.add_special_tokens({"eos_token": "[over]"})
    tokenizer.chat_template = {"default": "plain", "tool_use": "tools"}
    vocabulary, last = Vocabulary.load(tokenizer), len(tokenizer) - 1
    assert vocabulary.token_bytes(last - 1) == b"new word" and last in vocabulary.end_tokens
    assert read_chat_template(tokenizer, with_tools=True) == "tools"
