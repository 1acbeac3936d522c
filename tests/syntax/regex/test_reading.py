import re

import pytest

import grammarc
from grammarc import GrammarError, LimitError, Limits
from grammarc.grammar.analysis import reachable_parts
from grammarc.regular.regex.language import regex_dfa


@pytest.mark.parametrize(
    ("pattern", "accepted", "rejected"),
    [
        ("x{0,1000000}", "x" * 300, "xy"),
        ("^x{2,1000000}$", "xx", "x"),
        (r"(^a{1,99999}$)|(\Ab{1,99999}\Z)", "bb", "ab"),
        ("((a{1,1000}b){1,1000}c){1,1000}", "aababcabc", "abab"),
        ("[ab]*a[ab]{30}", "ba" + "b" * 30, "b" * 40),
        (r"(?!0)\d{1,1000000}", "10", "01"),
        (r"(?=.*\d)\w{3,1000000}\b", "ab1", "abc"),
        (r"(?:\b\w+ ?){2,1000000}", "ab cd", "abcd"),
    ],
)
def test_large_counts_and_exponential_dfas_stay_small(pattern, accepted, rejected):
    grammar = grammarc.parse(pattern, syntax="regex")
    assert len(reachable_parts(grammar)) < 200
    assert grammar.accepts(accepted)
    assert not grammar.accepts(rejected)


def test_assertions_fall_back_on_guards_when_the_dfa_is_too_large():
    grammar = grammarc.parse(r"\b[ab]*a[ab]{30}", syntax="regex", limits=Limits(max_regex_states=100))
    assert grammar.accepts("a" + "b" * 30)
    assert not grammar.accepts("b" * 31)


@pytest.mark.parametrize(
    ("pattern", "words", "column"),
    [
        (r"(a)\\1-\1", r"backreference \1", 8),
        ("(?P<x>a)b(?P=x)", "backreference (?P=x)", 10),
        ("(a)?(?(1)b|c)", "conditional group", 5),
        ("[(?<=](?<=a)(?<!b+)", "fixed width", 13),
        ("id-[0-9", "unterminated character set", 4),
        (r"a\p{Letters}", "not a known Unicode property", 2),
        (r"\pL[\p{Lu}\p{Nope}]", "not a known Unicode property", 11),
        (r"[\p{L}-_]", "cannot be an end of a range", 2),
        (r"[\x41-\p{L}]", "cannot be an end of a range", 2),
        (r"\p{L}(\P{N})\1\pL", "backreference", 13),
        (r"\p{L", "bad escape", 1),
        ("a{2}b{4000000000}", "at most 2,147,483,646", 6),
        ("a{99999999999999999999}", "at most 2,147,483,646", 2),
        ("a(?i)b", "global flags", 2),
        ("(?a)(?u)a", "incompatible", 1),
        pytest.param("(" * 5000 + ")" * 5000, "nested too deeply", 1001, id="deep"),
    ],
)
def test_a_fault_is_refused_by_name_and_position(pattern, words, column):
    for read in (
        lambda: grammarc.parse(pattern, syntax="regex"),
        lambda: regex_dfa(pattern, limits=Limits()),
    ):
        with pytest.raises(GrammarError, match=re.escape(words)) as caught:
            read()
        assert (caught.value.line, caught.value.column) == (1, column)


@pytest.mark.parametrize("opening", ["(a|b", "(?=a|", "(?>a|b"])
def test_deep_groups_mean_what_they_do_in_re(opening):
    pattern = opening * 49 + "c" + ")?" * 1 + ")" * 48
    grammar = grammarc.parse(pattern, syntax="regex")
    for text in ("", "a", "bba", "b" * 49 + "c", "c"):
        assert grammar.accepts(text) == bool(re.fullmatch(pattern, text))


@pytest.mark.parametrize("pattern", ["x{0,1000000}", "[ab]*a[ab]{30}", "(?:a?){150}(?:b?){150}"])
def test_a_dfa_stops_at_the_limit(pattern):
    with pytest.raises(LimitError, match="max_regex_states = 200"):
        regex_dfa(pattern, limits=Limits(max_regex_states=200))


def test_flags_can_be_given():
    assert regex_dfa("a.", flags=re.I | re.S, limits=Limits()).matches("A\n")
    assert not regex_dfa(r"\d", flags=re.ASCII, limits=Limits()).matches("٤")


@pytest.mark.parametrize("ending", [b"", b"\n", b"\r\n", b"\n\n"])
def test_the_final_newline_of_a_file_is_not_in_the_pattern(tmp_path, ending):
    (path := tmp_path / "id.regex").write_bytes(b"[0-9]+" + ending)
    assert grammarc.parse(path).accepts("12")
    assert not grammarc.parse("[0-9]+\n", syntax="regex").accepts("12")


@pytest.mark.parametrize("text", ["a+ ", "a+\t\n", "a+\n \n", "a+\\\\ \n"])
def test_a_blank_that_ends_a_file_is_refused(tmp_path, text):
    (path := tmp_path / "id.regex").write_text(text)
    with pytest.raises(GrammarError, match="ends in a blank"):
        grammarc.parse(path)


@pytest.mark.parametrize(("text", "sentence"), [("a\\ \n", "a "), ("a[ ]\n", "a "), ("(?x) a \n", "a")])
def test_a_final_blank_whose_meaning_is_plain(tmp_path, text, sentence):
    (path := tmp_path / "id.regex").write_text(text)
    assert grammarc.parse(path).accepts(sentence)


def test_an_empty_file_is_refused(tmp_path):
    (path := tmp_path / "id.regex").write_text("\n")
    with pytest.raises(GrammarError, match="the file is empty"):
        grammarc.parse(path)


def test_an_error_in_a_file_names_the_file_and_line(tmp_path):
    (path := tmp_path / "pair.regex").write_text("(?x)\n (a)\n \\1\n")
    with pytest.raises(GrammarError, match=r"pair\.regex:3:2: the backreference"):
        grammarc.parse(path)
