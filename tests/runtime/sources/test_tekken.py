import json
from base64 import b64encode

import pytest

from grammarc_runtime import Vocabulary, VocabularyError

# One is spelled like an end token, and the last is past the vocabulary's size.
PIECES = [b"a", b" b", b"\xe2\x82", b"<|endoftext|>", b"unused"]


def tekken(count=24, **changes):
    vocab = [{"rank": rank, "token_bytes": b64encode(piece).decode()} for rank, piece in enumerate(PIECES)]
    config = {"default_vocab_size": count + 4, "default_num_special_tokens": count}
    return {"config": config, "vocab": vocab} | changes


def saved(folder, content, name="tekken.json", encoding="utf-8"):
    (folder / name).write_text(json.dumps(content), encoding=encoding)
    return folder / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_early_file_has_the_usual_special_tokens(tmp_path, encoding):
    vocabulary = Vocabulary.load(saved(tmp_path, tekken(), "renamed.json", encoding))
    assert list(vocabulary.pieces) == [b""] * 24 + PIECES[:4] and vocabulary.end_tokens == (2,)
    named = vocabulary.special_tokens
    assert (len(named), named["[TOOL_CALLS]"], named["<SPECIAL_20>"]) == (24, 9, 20)


def test_a_later_file_lists_its_own_and_is_found_in_a_folder(tmp_path):
    special = [{"rank": rank, "token_str": text} for rank, text in enumerate(["[ARGS]", "</s>"])]
    saved(tmp_path, tekken(3, special_tokens=special))
    vocabulary = Vocabulary.load(tmp_path)
    assert dict(vocabulary.special_tokens) == {"[ARGS]": 0, "</s>": 1, "<SPECIAL_2>": 2}
    assert vocabulary.end_tokens == (1,) and vocabulary.token_bytes(3) == b"a"


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (tekken(config={}), "lacks the field 'default_vocab_size'"),
        (tekken(2**40), "cannot have"),
        (tekken(5), "lengths"),
        (tekken(vocab=tekken()["vocab"][:2]), "lengths"),
        (tekken(vocab=tekken()["vocab"][::-1]), "not a token of rank 0"),
        (tekken(vocab=[{"rank": rank, "token_bytes": "a*"} for rank in range(4)]), "base64"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, content, problem):
    with pytest.raises(VocabularyError, match=f"tekken.json is damaged: .*{problem}"):
        Vocabulary.load(saved(tmp_path, content))
