"""Unicode properties, against the `regex` package, which reads them itself."""

import random

import lark
import pytest
import regex

import grammarc
from support.regexes import random_regex, seeds, texts_up_to

CHARACTERS = [
    r"\p{Lu}",
    r"\pL",
    r"\P{Ll}",
    r"[\p{Greek}1]",
    r"[^\P{L}a]",
    r"[-\p{N}]",
    r"[\p{Lu}-]",
    "a",
    "1",
]
TEXTS = texts_up_to(3, "aÉβ1-")


@pytest.mark.parametrize("seed", seeds(25))
def test_random_regexes(seed):
    rng = random.Random(seed)
    shape = random_regex(rng, 2, assertions=False, characters=["x"])
    pattern = regex.sub("x", lambda _: rng.choice(CHARACTERS), shape)
    grammar = grammarc.parse(pattern, syntax="regex")
    assert [t for t in TEXTS if grammar.accepts(t) != bool(regex.fullmatch(pattern, t))] == [], pattern


def test_lark_terminals_agree_with_lark_on_the_regex_package():
    text = "start: (WORD | /\\p{N}/ /\\P{L}/)+\nWORD: /\\p{Lu}/ | /\\p{Lu}\\p{Script=Greek}+/ | /[\\p{Ll}-]/"
    grammar, parser = grammarc.parse(text, syntax="lark"), lark.Lark(text, regex=True)

    def parses(text):
        try:
            return bool(parser.parse(text))
        except lark.UnexpectedInput:
            return False

    assert [text for text in TEXTS if grammar.accepts(text) != parses(text)] == []


@pytest.mark.parametrize(
    ("pattern", "accepted", "rejected"),
    [
        (r"\\p{2}", r"\pp", "a"),
        (r"[\\p{L}]", "{", "a"),
        (r"a(?#\p{Nope}[)\pN", "a1", "aa"),
        ("(?x) \\pL # \\p{Nope} [\n \\pN", "a1", "aa"),
        (r"[]\pN]", "]", "a"),
        (r"[\P{Any}a]|\P{Any}", "a", "b"),
        (r"(?i)\p{Lu}\P{Lu}", "a1", "aa"),
        (r"(?<!\pL)1(?=\p{Greek}).", "1β", "1b"),
    ],
)
def test_only_real_properties_are_replaced(pattern, accepted, rejected):
    grammar = grammarc.parse(pattern, syntax="regex")
    assert grammar.accepts(accepted)
    assert not grammar.accepts(rejected)
