"""A small vocabulary, generated grammars over it, and one set of options for each kind of search."""

import numpy as np
from hypothesis import strategies as st

import grammarc

PIECES = [b"a", b"b", b"(", b")", b" ", b"ab", b"()", b"))", b"  ", b"\xaa", b"\xc3", b"\xa9", "é".encode()]
VOCABULARY = grammarc.Vocabulary([*PIECES, b"<end>", b"<stop>"], end_tokens=[13, 14])
JSON_PIECES = [*(bytes([byte]) for byte in b'[]{}",: \n12ab'), b", ", b'":', b"1,", b"ab"]
JSON_VOCABULARY = grammarc.Vocabulary([*JSON_PIECES, b"<end>"], end_tokens=[len(JSON_PIECES)])
JSON_SCHEMAS = [
    {"type": "array", "items": {"type": "integer"}},
    {"type": "array", "items": {"enum": ["a", "ab", 1, 12]}, "minItems": 1},
    {"type": "object", "properties": {"a": {"type": "string"}, "b": {"enum": [1, 2]}}, "required": ["b"]},
]
SEARCHES = [
    {},
    {"fast_forward": True},
    {"beams": 3},
    {"beams": 2, "fast_forward": True, "length_penalty": 1.0},
    {"temperature": 1.5, "n": 3, "seed": 1},
    {"top_k": 2, "top_p": 0.5, "min_p": 0.2, "seed": 2, "fast_forward": True},
    {"max_nodes": 12, "n": 2},
    {"particles": 5, "seed": 3},
]


def compile_(text):
    return grammarc.compile(text, VOCABULARY)


@st.composite
def grammars(draw):
    """Three rules, each with an alternative that ends the recursion."""
    literal = st.sampled_from(['"a"', '"b"', '"("', '")"', '" "', '"ab"', '"é"', '"(ab)a"', "[ab]"])
    item = st.builds(
        str.__add__,
        literal | st.sampled_from(["root", "x", "y"]),
        st.sampled_from(["", "", "", "*", "?", "+"]),
    )
    return "\n".join(
        f"{name} ::= {' '.join(draw(st.lists(literal, min_size=1, max_size=3)))} | "
        + " ".join(draw(st.lists(item, min_size=1, max_size=4)))
        for name in ("root", "x", "y")
    )


def hostile(favourites, strength):
    bias = np.where([piece in favourites for piece in [*PIECES, b"<end>", b"<stop>"]], 0, -strength)
    return lambda tokens: bias
