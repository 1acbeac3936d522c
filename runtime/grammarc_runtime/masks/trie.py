"""Indexing a vocabulary's text tokens, once."""

import numpy as np

from grammarc_runtime.kernels.walking import build_trie
from grammarc_runtime.tokens.tables import Automaton, Trie
from grammarc_runtime.tokens.vocabulary import Vocabulary


def trie_of(vocabulary: Vocabulary, automaton: Automaton) -> Trie:
    """The trie of the tokens that match as text, which is all but those that token terminals list."""
    has_text = np.diff(vocabulary.offsets) > 0
    listed = np.repeat(automaton.class_run_listed != 0, np.diff(automaton.class_run_starts))
    key = np.flatnonzero(has_text & listed).tobytes()
    trie = vocabulary.tries.get(key)
    if trie is None:
        ranked = sorted(np.flatnonzero(has_text & ~listed).tolist(), key=vocabulary.pieces.__getitem__)
        trie = _build(vocabulary, ranked)
        if len(vocabulary.tries) > 2:
            vocabulary.tries.clear()
        vocabulary.tries[key] = trie
    return trie


def _build(vocabulary: Vocabulary, ranked: list[int]) -> Trie:
    ranked_tokens = np.array(ranked, np.int32)
    text = vocabulary.text_array
    byte, columns = np.zeros(text.size, np.uint8), np.zeros((5, text.size + 1), np.int32)
    count = build_trie(text, vocabulary.offsets.copy(), ranked_tokens, byte, columns)
    depth, end, _, longest = columns[:4, :count].copy()
    return Trie(byte[:count].copy(), depth, end, columns[2, : count + 1].copy(), longest, ranked_tokens)
