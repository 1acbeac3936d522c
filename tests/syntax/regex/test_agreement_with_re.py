"""Random regexes against `re` and interegular. GRAMMARC_TEST_SCALE multiplies how many are tried."""

import random
import re

import interegular
import pytest

import grammarc
from grammarc.regular.regex.language import regex_dfa
from grammarc.regular.regex.parser import parse_pattern
from grammarc.syntax.regex import structure
from support.regexes import random_regex, seeds, texts_up_to

TEXTS = texts_up_to(4, "ab-\n")
LIMITS = grammarc.Limits()


def assert_same(accepts, oracle, pattern):
    assert [text for text in TEXTS if accepts(text) != bool(oracle(text))] == [], pattern


def test_a_dfa_agrees_with_fullmatch_and_search():
    for seed in seeds(150):
        pattern = random_regex(random.Random(seed))
        compiled = re.compile(pattern)
        assert_same(regex_dfa(pattern, limits=LIMITS).matches, compiled.fullmatch, pattern)
        assert_same(regex_dfa(pattern, search=True, limits=LIMITS).matches, compiled.search, pattern)


@pytest.mark.parametrize("unrolled", [0, 256], ids=["by guards", "by a DFA"])
def test_a_grammar_agrees_with_fullmatch(monkeypatch, unrolled):
    monkeypatch.setattr(structure, "MAX_UNROLLED_COPIES", unrolled)
    for seed in seeds(100):
        pattern = random_regex(random.Random(-seed))
        assert_same(grammarc.parse(pattern, syntax="regex").accepts, re.compile(pattern).fullmatch, pattern)


def test_a_dfa_agrees_with_interegular():
    characters = ["a", "b", "-", "[ab]", "[^a]", "."]
    for seed in seeds(40):
        pattern = random_regex(random.Random(seed), assertions=False, lazy=False, characters=characters)
        theirs = interegular.parse_pattern(pattern).to_fsm()
        assert_same(regex_dfa(pattern, limits=LIMITS).matches, theirs.accepts, pattern)


@pytest.fixture(scope="module")
def every_character():
    return "".join(map(chr, range(0x110000)))


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"\w", r"\D", r"\s", r"(?a)\s", r"(?a)[^\W\d]", ".", "(?s)."),
        *("(?i)k", "(?ia)k", "(?i)[^s]", "(?i)ß", "(?i)İ", "(?i)σ", "(?i)[h-t]", "(?i)ǅ", "(?i)\U00010400"),
        *(r"(?i)[^\Wà-ÿ]", r"(?i)[\U00010400-\U00010427x]", r"(?i)[\u0100-\u2fff]", r"(?i)[\dµ]"),
    ],
)
def test_a_class_is_exactly_that_of_re(pattern, every_character):
    flags, body = re.fullmatch(r"(\(\?\w+\))?(.*)", pattern).groups("")
    runs = re.finditer(f"{flags}{body}+", every_character)
    assert parse_pattern(pattern).ranges == tuple((run.start(), run.end() - 1) for run in runs)
