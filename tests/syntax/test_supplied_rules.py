"""The option `rules`, against the same grammar with the parts written out."""

import itertools
import random
import warnings
from pathlib import Path

import pytest
from hypothesis import given, strategies as st

import grammarc
from grammarc import one_of, parse, repeat, sequence, substring
from grammarc.checks.lint import find_mistakes
from grammarc.compiling.cache import compile_cached
from grammarc.grammar import Grammar, Rule
from grammarc.regular.intersection import intersect, matches_empty
from grammarc.regular.regex.language import regex_dfa
from support.commands import run, write
from support.exactness import check_against_reference
from support.expression_grammars import SHORT_TEXTS, expression_grammars
from support.lark_grammars import ALPHABET, lark_judge, random_lark
from support.masks import allowed, byte_vocabulary, every_word_vocabulary

QUERY = """
start: "SELECT" NAME "FROM" TABLE
%declare TABLE
%import common.CNAME -> NAME
%ignore " "
"""
TEXTS = ["".join(text) for size in range(5) for text in itertools.product(ALPHABET, repeat=size)]
# Each part, and a Lark rule with the same sentences.
PARTS = [
    (one_of("a", "ab", "-b", " a"), '"a" | "ab" | "-b" | " a"'),
    (one_of("", "b-"), '"b-"?'),
    ("ab", '"ab"'),
    (parse("[ab-]", syntax="regex"), "/[ab-]/"),
    (substring("ab-"), '"a" | "b" | "-" | "ab" | "b-" | "ab-"'),
]


def quietly(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=grammarc.GrammarWarning):
        return parse(*arguments, **options)


@pytest.mark.parametrize("seed", range(40))
def test_a_part_is_like_a_rule_written_out_for_lark(seed):
    rng = random.Random(seed)
    lines = random_lark(rng).replace("start: ", "start: A? part | ", 1).splitlines()
    text = "\n".join(line.replace("C", "part") for line in lines if not line.startswith("C:"))
    part, written = rng.choice(PARTS)
    grammar = quietly(text, syntax="lark", rules={"part": part})
    parses = lark_judge(f"{text}\npart: {written}")
    sample = TEXTS[:21] + rng.sample(TEXTS[21:], 40)
    assert list(filter(grammar.accepts, sample)) == list(filter(parses, sample))


@given(
    expression_grammars(),
    st.sampled_from(["a.*", "b.+", "(?!ab).+", ".*a", "(..)*", "a*b*", "(?!.*bb).*", "ab|ba|", ".{3,4}"]),
)
def test_an_intersection_has_the_texts_that_both_accept(grammar, pattern):
    texts = regex_dfa(pattern, limits=grammarc.Limits())
    body, copies = intersect(grammar.rules, grammar.root, texts, "copy")
    both = Grammar({**grammar.rules, **copies, "both": Rule(body)}, "both", "gbnf", grammar.source)
    assert matches_empty(grammar.rules, grammar.root) == grammar.accepts("")
    short = SHORT_TEXTS[:63]
    assert list(filter(both.accepts, short)) == [t for t in short if texts.matches(t) and grammar.accepts(t)]


def test_the_masks_with_a_part(tmp_path):
    part = repeat(one_of("a", "b", " "), minimum=2, maximum=300)
    grammar = parse("start: (/a+/ part)+ /\\bb/\n%ignore / +/", syntax="lark", rules={"part": part})
    for seed in range(3):
        choices = random.Random(seed).choices(range(1000), k=6)
        check_against_reference(grammar, every_word_vocabulary("ab ", 2), choices, tmp_path)


@pytest.mark.parametrize(
    ("syntax", "text", "name"),
    [
        ("gbnf", 'root ::= "<" name ">"\nname ::= "old"', "name"),
        ("gbnf", 'root ::= "<" name ">"', "name"),
        ("lark", 'start: "<" name ">"\nname: "old"', "name"),
        ("lark", 'start: "<" name ">"', "name"),
        ("lark", 'start: "<" NAME ">"\nNAME: "old"', "NAME"),
        ("lark", 'start: "<" NAME ">"', "NAME"),
        ("lark", 'start: "<" _NAME ">"\n%declare _NAME', "_NAME"),
        ("lark", 'start: "<" NAME ">"\n%import common.WORD -> NAME', "NAME"),
        ("lark", 'start: tag{NAME}\ntag{x}: "<" x ">"', "NAME"),
    ],
)
def test_a_name_is_replaced_or_supplied(syntax, text, name):
    # The second grammar is made from what was remembered of the first.
    for first, second in (("a", 'b" | "c'), ("d", "e")):
        grammar = parse(text, syntax=syntax, rules={name: one_of(first, second)})
        texts = ["<a>", '<b" | "c>', "<c>", "<d>", "<e>", "<old>", "<>"]
        assert list(filter(grammar.accepts, texts)) == [f"<{first}>", f"<{second}>"]
    assert parse(text, syntax=syntax, rules={name: ""}).accepts("<>")
    assert find_mistakes(text, syntax=syntax, rules={name: "a"}) == []


@pytest.mark.parametrize(("syntax", "text"), [("gbnf", 'root ::= "a"'), ("lark", 'root: "a"')])
def test_the_first_rule_is_replaced(syntax, text):
    grammar = parse(text, syntax=syntax, start="root", rules={"root": "b"})
    assert grammar.accepts("b") and not grammar.accepts("a")


def test_text_is_ignored_around_a_part_but_not_within_it():
    grammar = parse(QUERY, syntax="lark", rules={"TABLE": sequence("a", ".", "b")}, max_ignored=2)
    assert grammar.accepts("SELECT x FROM  a.b ")
    assert not grammar.accepts("SELECT x FROM a . b") and not grammar.accepts("SELECT x FROM   a.b")


def test_a_schema_with_keys_in_any_order_is_a_part():
    schema = {"type": "object", "properties": {key: {"type": "integer"} for key in "abcdefgh"}}
    rules = {"json": parse(schema, key_order="any")}
    grammar = parse("start: /\\w+/ json /\\b\\w/\n%ignore / +/", syntax="lark", rules=rules)
    assert grammar.accepts('x {"h":1,"a":2}y') and not grammar.accepts('x {"h":1,"h":2}y')
    with pytest.raises(grammarc.GrammarError, match="order of an object's keys"):
        parse('start: /x(?!\\{"a)/ json', syntax="lark", rules=rules)


def test_a_changed_import_is_read_again(tmp_path):
    (tmp_path / "a.lark").write_text("start: x part\n%import .lib.x")
    for letter in "xy":
        (tmp_path / "lib.lark").write_text(f'x: "{letter}"')
        assert parse(tmp_path / "a.lark", rules={"part": "!"}).accepts(f"{letter}!")
    (tmp_path / "lib.lark").unlink()
    with pytest.raises(grammarc.GrammarError, match="cannot import"):
        parse(tmp_path / "a.lark", rules={"part": "!"})


@pytest.mark.parametrize(
    ("syntax", "text", "rules", "message"),
    [
        ("lark", QUERY, {"TABEL": "a"}, "supplies TABEL, .*did you mean TABLE"),
        ("lark", QUERY, {"table": "a"}, "did you mean TABLE"),
        ("lark", 'start: t{"a"}\nt{x}: x', {"x": "a"}, "neither defines nor uses; it has start, t$"),
        ("gbnf", "root ::= table", {"tabel": "a"}, "did you mean table"),
        ("gbnf", "root ::= a b", {"a": "a"}, "b is not defined"),
        ("lark", 'start: B\nB: A "."\nA: "a"', {"A": "a"}, "2:1: .*part of the terminal B"),
        ("lark", 'start: "b"\nA: "a"\n%ignore A', {"A": "a"}, "%ignore needs its pattern"),
        ("lark", 'start: "b"\nA: "a"\n%ignore A "c"', {"A": "a"}, "%ignore needs its pattern"),
        ("lark", 'start: t{"a"}\nt{x}: x', {"t": "a"}, "the template t"),
        ("lark", QUERY, {"TABLE": ["a"]}, r"rules\['TABLE'\] must be .*one_of\(\*items\)"),
        ("lark", QUERY, {1: "a"}, "each key of rules"),
        ("lark", QUERY, ["TABLE"], "rules must be a dict"),
        ("regex", "a", {"a": "a"}, "rules is for gbnf, lark and llguidance"),
    ],
)
def test_what_cannot_be_supplied_is_named(syntax, text, rules, message):
    with pytest.raises(grammarc.GrammarcError, match=message):
        parse(text, syntax=syntax, rules=rules)


def test_the_cache_tells_parts_apart(tmp_path):
    vocabulary, path = byte_vocabulary(), tmp_path / "choices.txt"
    found = []
    for letter in "aba":
        path.write_text(letter)
        for part in (letter, one_of(letter), path):
            found.append(compile_cached("root ::= x", vocabulary, rules={"x": part}))
            assert allowed(found[-1].matcher(), vocabulary) == {ord(letter)}
    assert compile_cached("root ::= x", vocabulary, rules={"x": path}) is found[-1]


@pytest.mark.parametrize("saved", [b"users\norder items", b"\xef\xbb\xbfusers\r\n\r\norder items\r\n \r\n"])
def test_the_flag_takes_a_file_of_choices(tmp_path, monkeypatch, saved):
    monkeypatch.chdir(tmp_path)
    write("q.lark", QUERY)
    Path("a=b.txt").write_bytes(saved)
    for table, status in (("users", 0), ("order items", 0), ("order", 1), ("", 1)):
        text = f"SELECT x FROM {table}".encode()
        assert run("match", "q.lark", "--rules", "TABLE=a=b.txt", stdin=text).exit_code == status


def test_slips_in_a_file_of_choices(tmp_path):
    rules = {"x": (path := tmp_path / "choices.txt")}
    with pytest.raises(grammarc.GrammarError, match="cannot read the file"):
        parse("root ::= x", rules=rules)
    path.write_text("\n \n")
    with pytest.raises(grammarc.GrammarError, match="file of choices is empty"):
        parse("root ::= x", rules=rules)
    path.write_text("a\nb \n")
    with pytest.warns(grammarc.GrammarWarning, match=r"choices\.txt:2:1: this line ends in whitespace"):
        assert parse("root ::= x", rules=rules).accepts("b ")
