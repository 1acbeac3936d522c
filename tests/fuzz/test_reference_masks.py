"""The reference itself, against masks worked out from the definition and against Python's UTF-8."""

import pytest
from hypothesis import given, settings, strategies as st

import grammarc
from grammarc_fuzz import Reference

NAMES = ["a", "b", "ab", "<", ">", "t", "<w>", "<t>", "<end>", "<stop>", "unused"]
VOCABULARY = grammarc.Vocabulary(
    [*(name.encode() for name in NAMES[:-1]), b""], end_tokens=[8, 9], special_tokens={"<t>": 7}
)


@pytest.mark.parametrize(
    ("body", "prefix", "allowed"),
    [
        ('"a" "b"?', "", "a ab"),
        ('"a" "b"?', "a", "b <end> <stop>"),
        ('"a" "b"?', "a <stop>", "<end> <stop>"),
        ('"a" "b"?', "b", ""),
        ('"ac" | "b"', "", "b"),
        (".", "", "a b < > t"),
        ('"<t>"', "", "< <t>"),
        ('"a<t>b"', "a <t>", "b"),
        ("<w> | .{3}", "<w>", "<end> <stop>"),
        ('<w> "a" | "w"', "", "<w>"),
        ("<[0]> [ab]", "a", "b"),
        ("!<[0-5]>", "", "<w> <t>"),
        ('!<t> "a" | "ab" "b"', "ab", "a b"),
        ('"a" <end>', "a", "<end>"),
        ('"a" <end> "b"?', "a <end>", "<end> <stop>"),
        ('"a" <end> "b" | "b"', "", "b"),
        ('("a" | <end>){2}', "", "a"),
        ('("a" | <end>){2}', "a", "a <end>"),
        ('"a" <end>{2} | "b"', "", "b"),
        ('("a"?){5,1000000}', "a", "a <end> <stop>"),
    ],
)
def test_masks(body, prefix, allowed):
    reference = Reference(grammarc.parse(f"root ::= {body}"), VOCABULARY)
    assert reference.allowed(map(NAMES.index, prefix.split())) == set(map(NAMES.index, allowed.split()))


def test_a_named_end_token_completes_the_text():
    reference = Reference(grammarc.parse('root ::= "a" <end>'), VOCABULARY)
    assert [reference.is_complete(tokens) for tokens in ([0], [0, 8], [0, 9])] == [False, True, False]
    assert [reference.is_finished(tokens) for tokens in ([0], [0, 8], [0, 9])] == [False, True, False]


@settings(max_examples=30)
@given(
    st.sampled_from([0x40, 0x7F0, 0xD7C0, 0xDFF0, 0xFFD0, 0x10FF00]), st.integers(0, 63), st.integers(65, 190)
)
def test_classes_allow_exactly_their_utf8(base, start, length):
    codes = range(base + start, base + start + length)
    vocabulary = grammarc.Vocabulary([*(bytes([byte]) for byte in range(256)), b""], end_tokens=[256])
    reference = Reference(grammarc.parse(f"root ::= [\\U{codes[0]:08X}-\\U{codes[-1]:08X}]"), vocabulary)
    sentences = {(*chr(code).encode(), 256) for code in codes if not 0xD800 <= code <= 0xDFFF}
    for prefix in {sentence[:cut] for sentence in sentences for cut in range(len(sentence) - 1)}:
        following = {sentence[len(prefix)] for sentence in sentences if sentence[: len(prefix)] == prefix}
        assert reference.allowed(prefix) == following
