"""Vocabularies with the same tokens share their text and their trie, for as long as one of them lives."""

import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
from hypothesis import given, strategies as st

import grammarc
from grammarc_runtime.masks import trie as tries
from grammarc_runtime.masks.compatibility import _differing_tokens
from grammarc_runtime.tokens import token_text
from support.masks import allowed, byte_vocabulary, compile_quietly, every_word_vocabulary

WORDS = 'root ::= [a-h]+ "."'
# Long common beginnings, zero bytes, repeats and unused ids.
PIECES = st.builds(
    bytes.__add__,
    st.sampled_from([b"", b"a" * 6, b"\0" * 7, b"\xff" * 8]),
    st.lists(st.sampled_from(b"\0a\xff"), max_size=3).map(bytes),
)


def trie_of(compiled):
    return tries.trie_of(compiled.vocabulary, compiled.contents.automaton)


def variant(vocabulary, padding=(), end_tokens=()):
    return grammarc.Vocabulary(
        [*vocabulary.pieces, *padding],
        end_tokens=[*vocabulary.end_tokens, *end_tokens],
        special_tokens=vocabulary.special_tokens,
    )


@pytest.mark.parametrize(("padding", "new_ends"), [([], 0), ([b""] * 70, 1), ([b"[PAD]"] * 70, 0)])
@pytest.mark.parametrize("max_table_bytes", [1 << 20, 300])
def test_a_further_load_holds_no_copy_of_the_tokens(tmp_path, padding, new_ends, max_table_bytes):
    vocabulary, path = every_word_vocabulary("abcdefgh", 5), tmp_path / "words.grc"
    original = grammarc.compile(WORDS, vocabulary, limits=grammarc.Limits(max_table_bytes=max_table_bytes))
    assert original.contents.table.complete == (max_table_bytes > 300)
    original.save(path)
    model = variant(vocabulary, padding, [len(vocabulary)] * new_ends)

    first = grammarc.load(path).for_vocabulary(model)
    tracemalloc.start()
    try:
        further = [
            each.for_vocabulary(model) for each in (grammarc.load(path), pickle.loads(pickle.dumps(original)))
        ]
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held < vocabulary.offsets.nbytes
    for compiled in (first, *further):
        assert ord("a") in allowed(compiled.matcher(max_tokens=2), model)
        assert trie_of(compiled) is trie_of(original) and compiled.vocabulary.text is first.vocabulary.text


def test_a_listed_token_and_a_control_token_leave_the_same_trie():
    vocabulary = byte_vocabulary("ab", "cd", special=["<|x|>"])
    listing = grammarc.compile('root ::= <[256]> "a"', vocabulary)
    plain = grammarc.compile('root ::= "a"', vocabulary)
    assert trie_of(listing) is not trie_of(plain)
    assert trie_of(listing) is trie_of(
        grammarc.compile('root ::= "a"', variant(vocabulary, end_tokens=[256]))
    )
    assert trie_of(plain) is trie_of(grammarc.compile('root ::= <|x|> "a"', vocabulary))


def test_what_is_shared_lives_as_long_as_a_vocabulary_that_asked():
    first = byte_vocabulary("only here")
    second = variant(first, [b""])
    trie = weakref.ref(trie_of(grammarc.compile(WORDS, first)))
    assert trie_of(grammarc.compile(WORDS, second)) is trie()
    texts = [weakref.ref(first.text), weakref.ref(second.text)]
    del first
    listing = [weakref.ref(trie_of(grammarc.compile(f"root ::= <[{n}]>", second))) for n in range(6)]
    gc.collect()
    assert trie() is not None and [each() is None for each in listing] == [True] * 4 + [False] * 2
    del second
    gc.collect()
    assert all(each() is None for each in (trie, *texts, *listing))


def test_texts_with_one_digest_are_not_confused(monkeypatch):
    monkeypatch.setattr(token_text.xxhash, "xxh3_128_digest", lambda *_, **__: b"")
    lists = [[b"a", b"bc", b""], [b"ab", b"c", b""], [b"ab", b"d", b""]]
    vocabularies = [grammarc.Vocabulary(pieces, end_tokens=[2]) for pieces in lists]
    assert [vocabulary.pieces for vocabulary in vocabularies] == lists


@given(st.lists(PIECES, max_size=40))
def test_tokens_are_ranked_by_their_bytes_and_then_by_id(pieces):
    vocabulary = grammarc.Vocabulary([*pieces, b""], end_tokens=[len(pieces)])
    expected = sorted((token for token, piece in enumerate(pieces) if piece), key=pieces.__getitem__)
    assert trie_of(compile_quietly('root ::= ""', vocabulary)).ranked_tokens.tolist() == expected


@given(st.lists(PIECES, max_size=12), st.lists(PIECES, max_size=12))
def test_the_tokens_that_differ_are_all_found(ours, theirs):
    ours, theirs = (grammarc.Vocabulary([b"", *pieces], end_tokens=[0]) for pieces in (ours, theirs))
    expected = [[piece] != theirs.pieces[token : token + 1] for token, piece in enumerate(ours.pieces)]
    np.testing.assert_array_equal(_differing_tokens(ours, theirs), expected)
