"""Indexing text tokens, once in a process for all the vocabularies that have them."""

import hashlib
from weakref import WeakValueDictionary

import numpy as np

from grammarc_runtime.kernels.walking import build_trie
from grammarc_runtime.tokens.tables import Automaton, Bytes, Int32s, Trie, mask_words
from grammarc_runtime.tokens.vocabulary import Vocabulary

# Each grammar could list other tokens, so a vocabulary keeps only this many tries that leave some out.
_MOST_PARTIAL_TRIES = 2
_NONE_LISTED = b""

_in_use: WeakValueDictionary[bytes, Trie] = WeakValueDictionary()


def trie_of(vocabulary: Vocabulary, automaton: Automaton) -> Trie:
    """The trie of the tokens that match as text, which is all but those that token terminals list.

    The same text tokens give the same object. That of all a vocabulary's text lives as long as it does.
    """
    tries, starts = vocabulary.text.tries, automaton.class_run_starts
    bounds = vocabulary.offsets[starts]
    listed_runs = (bounds[:-1] < bounds[1:]) & (automaton.class_run_listed != 0)
    key = starts[:-1][listed_runs].tobytes() + starts[1:][listed_runs].tobytes()
    trie = tries.get(key)
    if trie is None:
        text, offsets = vocabulary.text.only(np.repeat(~listed_runs, np.diff(starts)))
        trie = tries[key] = _shared_trie(text, offsets)
        for oldest in [each for each in list(tries) if each != _NONE_LISTED][:-_MOST_PARTIAL_TRIES]:
            tries.pop(oldest, None)
    return trie


def _shared_trie(text: Bytes, offsets: Int32s) -> Trie:
    # The ids after the last text token make no difference.
    offsets = offsets[: np.searchsorted(offsets, text.size) + 1]
    # Kernels trust a trie to fit the tokens, so no file may be able to forge this digest.
    digest = hashlib.sha256(b"%d " % text.size + text.tobytes() + offsets.tobytes()).digest()
    return _in_use.get(digest) or _in_use.setdefault(digest, _build(text.tobytes(), offsets))


def _build(text: bytes, offsets: Int32s) -> Trie:
    ranked_tokens = _in_byte_order(text, offsets)
    byte, columns = np.zeros(len(text), np.uint8), np.zeros((5, len(text) + 1), np.int32)
    count = build_trie(np.frombuffer(text, np.uint8), offsets, ranked_tokens, byte, columns)
    depth, end, rank, longest = columns[:4]
    tops, first_level = np.flatnonzero(depth == 1), np.full(256, -1, np.int32)
    first_level[byte[tops]] = tops
    has_text = np.zeros(32 * mask_words(offsets.size - 1), bool)
    has_text[ranked_tokens] = True
    return Trie(
        byte[:count].copy(),
        depth[:count].copy(),
        end[:count].copy(),
        rank[: count + 1].copy(),
        longest[:count].copy(),
        ranked_tokens,
        first_level,
        np.packbits(has_text, bitorder="little").view("<i4").astype(np.int32),
    )


def _in_byte_order(text: bytes, offsets: Int32s) -> Int32s:
    """The tokens that have text, sorted by it and then by id.

    NumPy sorts them by their first eight bytes, read as a number. That leaves Python only the ties.
    """
    lengths = np.diff(offsets)
    tokens = np.flatnonzero(lengths).astype(np.int32)
    eight_bytes_at = np.ndarray(len(text), ">u8", text + bytes(8), strides=(1,))
    spare_bits = (64 - 8 * np.minimum(lengths[tokens], 8)).astype(np.uint64)
    heads = eight_bytes_at[offsets[tokens]] >> spare_bits << spare_bits
    order = np.argsort(heads)
    tokens, repeats = tokens[order], np.flatnonzero(np.diff(heads[order]) == 0)
    is_tied = np.zeros(tokens.size, bool)
    is_tied[repeats] = is_tied[repeats + 1] = True
    tied = np.sort(tokens[is_tied])
    pieces = [
        text[start:end] for start, end in zip(offsets[tied].tolist(), offsets[tied + 1].tolist(), strict=True)
    ]
    tokens[is_tied] = tied[sorted(range(tied.size), key=pieces.__getitem__)]
    return tokens
