"""Small vocabularies, and masks as sets."""

import itertools
import warnings

import numpy as np
from hypothesis import reject

import grammarc


def byte_vocabulary(*longer, special=()):
    """Token b is the byte b; then come `longer`, the control tokens `special`, and the end token `<end>`."""
    pieces = [*(bytes([byte]) for byte in range(256)), *(piece.encode() for piece in longer)]
    names = {name: len(pieces) + index for index, name in enumerate([*special, "<end>"])}
    return grammarc.Vocabulary(
        [*pieces, *[b""] * len(names)], end_tokens=[names["<end>"]], special_tokens=names
    )


def every_word_vocabulary(letters, longest):
    words = (
        "".join(word) for size in range(2, longest + 1) for word in itertools.product(letters, repeat=size)
    )
    return byte_vocabulary(*words)


def allowed(matcher, vocabulary):
    # Filled with ones, so that any word that the matcher fails to write shows up.
    bitmask = np.full((1, (len(vocabulary) + 31) // 32), -1, np.int32)
    matcher.fill_bitmask(bitmask, 0)
    return set(np.flatnonzero(np.unpackbits(bitmask.view(np.uint8), bitorder="little")).tolist())


def taken_by_advance(matcher, vocabulary):
    return {token for token in range(len(vocabulary)) if matcher.fork().advance(token)}


def feed(matcher, text):
    """Advance over the text byte by byte, in a `byte_vocabulary`, and return whether all was allowed."""
    return all(matcher.advance(byte) for byte in text.encode())


def compile_quietly(grammar, vocabulary, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", grammarc.GrammarWarning)
        return grammarc.compile(grammar, vocabulary, **options)


def compile_or_reject(grammar, vocabulary, **options):
    try:
        return compile_quietly(grammar, vocabulary, **options)
    except grammarc.GrammarError:
        reject()
