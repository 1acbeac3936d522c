import json
from contextlib import suppress

import pytest
from hypothesis import given, settings, strategies as st
from tokenizers import Tokenizer

from grammarc_runtime import Vocabulary, VocabularyError
from grammarc_runtime.sources import read_chat_template
from support.llama_vocabulary import all_bytes
from support.model_folders import edit_json, tokenizer_text, write_tokenizer_files

SMALL = {
    "model": {"type": "BPE", "vocab": {"a": 0, "Ġb": 1}, "merges": []},
    "decoder": {"type": "Sequence", "decoders": [{"type": "ByteLevel"}]},
    "added_tokens": [
        {"id": 2, "content": "<x>", "special": True},
        {"id": 4, "content": "<y>", "special": True},
    ],
}


@pytest.fixture
def small(tmp_path):
    edit_json(tmp_path / "tokenizer.json", **SMALL)
    return tmp_path


@pytest.mark.parametrize(("style", "prefix"), [("gpt-2", ""), ("no-prefix", ""), ("prepend", " ")])
def test_the_bytes_of_any_encoding_join_up_to_its_text(tmp_path, style, prefix):
    vocabulary = Vocabulary.load(write_tokenizer_files(tmp_path, style))
    tokenizer = Tokenizer.from_str(tokenizer_text(style))
    text = "".join(map(chr, range(0x900))) + " the cat's 日本語 🙂"
    tokens = tokenizer.encode(text).ids
    assert b"".join(map(vocabulary.token_bytes, tokens)) == (prefix + text).encode()
    assert vocabulary.special_tokens == {"<unk>": 0, "<s>": 1, "</s>": 2}
    assert (vocabulary.end_tokens, all_bytes(vocabulary)[-1]) == ((2,), b"<think>")


def test_unigram_with_byte_fallback_is_read(small):
    vocab = [["<unk>", 0], ["<0x0A>", 0], ["▁a▁", -1]]
    edit_json(
        small / "tokenizer.json",
        model={"vocab": vocab, "unk_id": 0, "byte_fallback": True},
        decoder=None,
        added_tokens=[],
    )
    assert all_bytes(Vocabulary.load(small, end_tokens=["<unk>"])) == [b"", b"\n", b" a "]


@pytest.mark.parametrize(
    ("files", "ends"),
    [
        ({"tokenizer_config": {"eos_token": "<x>"}}, (2,)),
        (
            {
                "special_tokens_map": {"eos_token": {"content": "<y>"}},
                "tokenizer_config": {"eos_token": None},
            },
            (4,),
        ),
        ({"config": {"eos_token_id": [2, 4]}}, (2, 4)),
        ({"config": {"text_config": {"eos_token_id": 4}}}, (4,)),
        ({"config": {"eos_token_id": 0}, "tokenizer_config": {"eos_token": "<x>"}}, (2,)),
        ({"generation_config": {"eos_token_id": [4, 99]}, "tokenizer_config": {"eos_token": "<x>"}}, (2, 4)),
        ({"tokenizer_config": {"added_tokens_decoder": {"5": {"content": "<|im_end|>"}}}}, (5,)),
    ],
)
def test_end_tokens_come_from_the_files_beside_it(small, files, ends):
    for name, content in files.items():
        edit_json(small / f"{name}.json", **content)
    assert Vocabulary.load(small / "tokenizer.json").end_tokens == ends


def test_a_missing_end_token_can_be_named(small):
    with pytest.raises(VocabularyError, match="end_tokens="):
        Vocabulary.load(small)
    assert Vocabulary.load(small, end_tokens=["<y>"]).end_tokens == (4,)


@pytest.mark.parametrize(("declared", "size"), [(8, 8), (3, 5), (None, 5)])
def test_gaps_and_padding_are_unused_ids(small, declared, size):
    edit_json(small / "config.json", vocab_size=declared, eos_token_id=2)
    vocabulary = Vocabulary.load(small)
    assert all_bytes(vocabulary) == [b"a", b" b"] + [b""] * (size - 2)
    assert vocabulary.special_tokens == {"<x>": 2, "<y>": 4}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": {"type": "WordPiece", "vocab": {"a": 0}}}, "'WordPiece'"),
        ({"model": {"type": "Unigram", "vocab": [["a", 0]]}}, "Unigram without byte fallback"),
        ({"decoder": None}, "BPE without byte fallback"),
        ({"model": SMALL["model"] | {"end_of_word_suffix": "</w>"}}, "BPE with word markers"),
        ({"model": None}, "is not a tokenizer"),
        ({"added_tokens": [{"id": 10**12, "content": "z"}]}, "the id 1000000000000"),
        ({"added_tokens": [{"id": 2, "content": "\ud800"}]}, "surrogate"),
    ],
)
def test_other_kinds_and_damaged_files_are_refused_by_name(small, changes, message):
    edit_json(small / "tokenizer.json", **changes)
    with pytest.raises(VocabularyError, match=message):
        Vocabulary.load(small, end_tokens=[0])


@pytest.mark.parametrize("text", ['{"model": ', "[]", "[" * 100_000], ids=["cut", "list", "deep"])
@pytest.mark.parametrize("name", ["tokenizer.json", "config.json", "tokenizer_config.json"])
def test_broken_json_is_reported_with_its_file(small, name, text):
    (small / name).write_text(text)
    with pytest.raises(VocabularyError, match=f"{name} (is not valid JSON|must hold)"):
        Vocabulary.load(small)


def places(value):
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(child, dict | list):
            yield from places(child)


@settings(max_examples=300)
@given(
    st.integers(0, 999), st.sampled_from([None, True, -1, 2**70, 1.5, "", "x", [], [[]], [1], {}, {"1": 1}])
)
def test_a_wrong_value_anywhere_is_a_vocabulary_error_at_worst(tmp_path_factory, index, value):
    settings = {"eos_token": {"content": "<x>"}, "added_tokens_decoder": {"3": {"content": "z"}}}
    settings["chat_template"] = [{"name": "default", "template": "t"}]
    files = {
        "tokenizer": SMALL,
        "tokenizer_config": settings,
        "config": {"vocab_size": 6, "eos_token_id": [2]},
    }
    files = json.loads(json.dumps(files))
    spots = list(places(files))
    holder, key = spots[index % len(spots)]
    holder[key] = value
    folder = tmp_path_factory.getbasetemp() / "wrong-values"
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    with suppress(VocabularyError):
        assert Vocabulary.load(folder).end_tokens
    with suppress(VocabularyError):
        assert isinstance(read_chat_template(folder), str | None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_files_are_read_as_editors_save_them(tmp_path, encoding):
    expected = Vocabulary.load(write_tokenizer_files(tmp_path))
    (tmp_path / "renamed").write_text(tokenizer_text("gpt-2"), encoding=encoding)
    (tmp_path / "chat_template.jinja").write_text("é\nb", encoding=encoding, newline="\r\n")
    assert Vocabulary.load(tmp_path / "renamed") == expected
    assert read_chat_template(tmp_path) == "é\nb"


def test_a_chat_template_is_not_read_in_the_wrong_encoding(small):
    (small / "chat_template.jinja").write_text("é {{ messages }}", encoding="cp1252")
    with pytest.raises(VocabularyError, match=r"chat_template\.jinja:1:1: byte 0xe9 is not valid UTF-8"):
        read_chat_template(small)


def test_the_chat_template_is_found_in_each_of_its_places(small):
    assert read_chat_template(small) is None
    edit_json(small / "chat_template.json", chat_template="own file")
    assert read_chat_template(small) == "own file"
    named = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "listed"}]
    edit_json(small / "tokenizer_config.json", chat_template=named)
    assert read_chat_template(small / "tokenizer.json") == "listed"


def test_what_holds_no_vocabulary_is_refused(tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(b"\n\x0e\n\x05<unk>")
    for source, message in [
        (tmp_path, "neither a tokenizer.json nor a GGUF"),
        (tmp_path / "tokenizer.model", "neither a GGUF file nor a tokenizer.json"),
        (None, "NoneType"),
        ("", "not a path"),
        ("x" * 5000, "x"),
    ]:
        with pytest.raises(VocabularyError, match=message):
            Vocabulary.load(source)


def test_an_added_token_that_looks_like_a_control_token_is_one(tmp_path):
    texts = ["<think>", "<｜Assistant｜>", "<|tool|>", "<|endoftext|>"]
    added = [{"id": token, "content": text, "special": False} for token, text in enumerate(texts, 1)]
    tokenizer = {
        "model": {"type": "BPE", "vocab": {"a": 0}},
        "decoder": {"type": "ByteLevel"},
        "added_tokens": added,
    }
    (path := tmp_path / "tokenizer.json").write_text(json.dumps(tokenizer))
    assert list(Vocabulary.load(path).special_tokens) == texts[1:]
