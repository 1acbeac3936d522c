"""Shortest, random and covering sentences, against the recogniser."""

import json
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import assume, given, settings

import grammarc
from grammarc.checks.sampling.coverage import Coverage
from grammarc.checks.sampling.plan import Plan
from grammarc.checks.sampling.random_sentences import random_sentences
from grammarc.checks.sampling.trimming import trimmed
from grammarc.grammar.analysis import productive_rules
from grammarc.grammar.expressions import Graph, RuleReference, Sequence, Text
from grammarc.syntax import read_quietly
from support.commands import run, write, write_tokenizer
from support.expression_grammars import JSON, SHORT_TEXTS, chain, expression_grammars, grammar_of

FIELD = [json.loads(line) for line in (Path(__file__).parents[2] / "data/field.jsonl").open(encoding="utf-8")]


def sample(grammar, count=10, size=20):
    return list(islice(random_sentences(Plan(grammar), 0, size), count))


def cover(grammar):
    coverage = Coverage(Plan(grammar))
    return list(coverage.sentences(20)), [problem for _, problem in coverage.unused()]


@settings(max_examples=250)
@given(expression_grammars())
def test_every_kind_of_sentence_is_accepted_and_the_shortest_is_shortest(grammar):
    assume("root" in productive_rules(grammar))
    plan = Plan(grammar)
    shortest = plan.shortest.text(plan.root)
    covering, unused = cover(grammar)
    for sentence in [shortest, *covering, *sample(grammar, 3, size=8)]:
        assert grammar.accepts(sentence)
    assert len(shortest) == plan.length(plan.root)
    assert not any(grammar.accepts(text) for text in SHORT_TEXTS if len(text) < len(shortest))
    assert not [problem for problem in unused if problem.endswith("never covered")]


def test_sentences_of_every_syntax_are_accepted():
    cases = [c for c in FIELD if c.get("accept") and len(str(c["grammar"])) + len(c["accept"][0]) < 400]
    assert {case["syntax"] for case in cases} >= {"gbnf", "lark", "regex", "json-schema"}
    for case in cases:
        grammar = read_quietly(case["grammar"], syntax=case["syntax"])
        for sentence in [*sample(grammar, 4), *islice(Coverage(Plan(grammar)).sentences(20), 10)]:
            assert grammar.accepts(sentence), case["id"]


def test_max_edges_rules_out_the_shortest_path():
    nested = Sequence((Text("("), RuleReference("root")))
    edges = ((0, Text("a"), 1), (1, Text("b"), 2), (2, Text("c"), 3), (0, nested, 3), (0, Text("longer"), 2))
    grammar = grammar_of(root=Graph(edges, frozenset([3]), max_edges=2))
    assert sample(grammar, 1, size=0) == ["longerc"]
    assert all(map(grammar.accepts, sample(grammar)))


def test_a_chain_of_ten_thousand_rules():
    grammar = grammarc.parse(chain(10_000))
    expected = {"x" * 10_000 + last for last in "ab"}
    assert set(cover(grammar)[0]) == set(sample(grammar, 2)) == expected


@pytest.mark.parametrize(
    ("text", "shortest"),
    [
        ('root ::= "a"{1000000}', 1_000_000),
        ('root ::= ("" | "a"){2000000000} "b"', 1),
        ('root ::= root root root | ""', 0),
        ('root ::= "a" | "b"{2000000000}', 1),
        ("root ::= r0\n" + "".join(f"r{n} ::= r{n + 1} r{n + 1}\n" for n in range(80)) + 'r80 ::= ""', 0),
    ],
    ids=["long", "nullable", "multiplying", "unwritable option", "doubling"],
)
def test_huge_counts_end(text, shortest):
    [sentence] = sample(grammarc.parse(text), 1)
    assert shortest <= len(sentence) <= shortest + 20


def test_a_shortest_sentence_that_is_too_long_is_refused():
    with pytest.raises(grammarc.LimitError, match="shortest sentence needs more than max_sentence_length"):
        Plan(grammarc.parse('root ::= ("a"{2000000000}){2000000000}'))


def test_cover_is_small_and_uses_every_alternative():
    sentences, unused = cover(grammarc.parse(JSON))
    assert not unused
    assert len(sentences) <= 10
    for piece in ("{", "[", "true", "false", "null", "\\u", "-", ".", ",", " "):
        assert piece in "".join(sentences)


def test_the_cover_of_a_schema_has_each_property_and_value_but_not_each_state_of_its_keys():
    values = [first + second for first in "abcdefg" for second in "abcdefg"]
    properties = {f"property_{name}": {"type": "null"} for name in values} | {"kind": {"enum": values}}
    sentences, unused = cover(grammarc.parse({"type": "object", "properties": properties}))
    objects = [json.loads(sentence) for sentence in sentences]
    assert not unused
    assert {key for each in objects for key in each} > set(properties)
    assert {each["kind"] for each in objects if "kind" in each} == set(values)
    assert len(sentences) < 200


def test_trimming_cuts_from_the_middle_and_from_both_ends():
    assert trimmed("((a, b, c))", lambda text: "a" in text and "c" in text) == "ac"
    assert trimmed("[[x]]", lambda text: "x" in text and text.count("[") == text.count("]")) == "x"


class TestCommand:
    @pytest.fixture(autouse=True)
    def folder(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        write("json.gbnf", JSON)

    def test_samples_are_seeded_and_varied(self):
        first, again, other = (run("sample", "json.gbnf", "-n", 60, "--seed", n, "--json") for n in (1, 1, 2))
        assert first.stdout == again.stdout != other.stdout
        sentences = [json.loads(line) for line in first.stdout.splitlines()]
        assert len(set(sentences)) == 60
        assert {type(json.loads(text)) for text in sentences} == {
            dict,
            list,
            str,
            int,
            float,
            bool,
            type(None),
        }

    def test_an_unseeded_run_names_its_seed(self):
        result = run("sample", "json.gbnf")
        assert run("sample", "json.gbnf", "--seed", result.stderr.split()[1]).stdout == result.stdout

    def test_a_small_language_is_repeated(self):
        write("g.regex", "yes|no")
        lines = run("sample", "g.regex", "-n", 7, "--seed", 0).stdout.split()
        assert (len(lines), set(lines[:2])) == (7, {"yes", "no"})

    def test_cover_names_what_it_cannot_reach(self):
        write("g.gbnf", 'root ::= "a" | "b" | loop\nloop ::= "c" loop')
        result = run("sample", "g.gbnf", "--cover")
        assert sorted(result.stdout.split()) == ["a", "b"]
        assert (
            "g.gbnf:1:22: note: alternative 3 of root was never covered: it can match nothing"
            in result.stderr
        )

    def test_token_terminals(self):
        write("g.gbnf", "root ::= <think> <[0-1]> !<[1-93]>")
        refused = run("sample", "g.gbnf")
        assert (refused.exit_code, "--vocab" in refused.stderr) == (2, True)
        result = run("sample", "g.gbnf", "--vocab", write_tokenizer(), "--seed", 0)
        assert set(result.stdout.split()) == {"<think>!!", '<think>"!'}

    def test_an_empty_language_is_explained(self):
        result = run("sample", write("g.gbnf", 'root ::= "a" root'))
        assert (result.exit_code, "can never end" in result.stderr) == (2, True)
