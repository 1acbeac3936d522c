"""Comparing grammars, against trying every short text."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

import grammarc
from grammarc.checks.difference import compare
from grammarc.checks.difference.structure import is_regular
from support.commands import run, write
from support.expression_grammars import JSON, SHORT_TEXTS, chain, expression_grammars

SAME = "The grammars accept exactly the same texts.\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def diff(old, new, *options):
    return run("diff", write("old.gbnf", old), write("new.gbnf", new), *options)


def check_against_brute_force(old, new, difference):
    for examples, first, second in ((difference.lost, old, new), (difference.gained, new, old)):
        for example in examples:
            assert first.accepts(example.text)
            assert not second.accepts(example.text)
        shortest = next((t for t in SHORT_TEXTS if first.accepts(t) and not second.accepts(t)), None)
        if shortest is not None and (difference.depth is None or len(shortest) <= difference.depth):
            assert len(examples[0].text) == len(shortest)


@st.composite
def pairs(draw, recursive):
    """The second is the first with one rule replaced, so that they often agree on much."""
    old, other = draw(expression_grammars(recursive)), draw(expression_grammars(recursive))
    name = draw(st.sampled_from(["x", "root"]))
    return old, replace(old, rules={**old.rules, name: other.rules[name]})


@settings(max_examples=100)
@given(pairs(recursive=False))
def test_regular_grammars_are_compared_exactly(pair):
    difference = compare(*pair, count=2)
    assert difference.depth is None
    check_against_brute_force(*pair, difference)


@settings(max_examples=100)
@given(pairs(recursive=True))
def test_recursive_grammars_are_compared_as_far_as_is_claimed(pair):
    check_against_brute_force(*pair, compare(*pair, count=2, max_steps=40))


@pytest.mark.parametrize(
    "text",
    [
        'root ::= root "ab" | "a"',
        'root ::= "a" rest\nrest ::= "a" "b" rest | ""',
        'root ::= "a" ("ab" | "abab")*',
        'root ::= "a" | x "b"\nx ::= root "a"',
    ],
)
def test_equal_regular_languages_are_proved_equal_across_syntaxes(text):
    assert is_regular(grammarc.parse(text))
    write("old.regex", "a(ab)*")
    result = run("diff", "old.regex", write("new.gbnf", text), "--start", "root")
    assert (result.exit_code, result.stdout) == (0, SAME)


def test_a_change_three_rules_deep_is_found():
    old = 'root ::= "[" (root | pair)* "]"\npair ::= "k=" value\nvalue ::= "(" unit ")"\nunit ::= "cm" | "km"'
    result = diff(old, old.replace("km", "mm"), "-n", 1)
    assert (result.exit_code, result.stdout) == (1, '- "[k=(km)]"\n+ "[k=(mm)]"\n')


def test_a_change_beyond_the_search_is_found_along_sentences():
    old = 'root ::= "(" root ")" root | "[" root "]" | "a long way to go: " [一-龥]'
    result = diff(old, old.replace("一-龥", "一-旤旦-龥"), "--max-steps", 100, "-n", 1)
    assert result.stdout.startswith('- "a long way to go: 日"\nShorter texts may have been lost.\n')


def test_breaking_fails_only_on_lost_texts():
    narrow, wide = "root ::= [a-b]", "root ::= [a-c]"
    gained = diff(narrow, wide, "--breaking")
    assert (gained.exit_code, gained.stdout) == (0, '+ "c"\nNo text was lost.\n')
    assert diff(wide, narrow, "--breaking").exit_code == diff(narrow, wide).exit_code == 1


def test_equality_is_not_claimed_without_proof():
    result = diff('root ::= "(" root ")" | ""', 'root ::= ("(" root ")")?', "--max-steps", 50)
    assert result.exit_code == 0
    assert "not a proof" in result.stdout
    assert "Searched all texts of up to" in result.stdout
    assert "same" not in result.stdout


def test_renamed_and_reordered_rules_are_proved_equal():
    new = "# JSON\n" + JSON.replace("pair", "member").replace("object | array", "array | object")
    assert diff(JSON, new).stdout == SAME


def test_long_chains_and_large_counts():
    difference = compare(grammarc.parse(chain(3000)), grammarc.parse(chain(3000, '"a"')))
    assert ([example.text for example in difference.lost], difference.depth) == (["x" * 3000 + "b"], None)
    assert diff('root ::= "a"{0,3000}', 'root ::= "a"{0,2999}').stdout.startswith(f'- "{"a" * 3000}"\n')
    huge = diff('root ::= "a" | "b"{2000000000}', 'root ::= "a"')
    assert huge.stdout.startswith('- "b" and a very long ending\n')
    stopped = diff('root ::= "a"{0,2000000000}', 'root ::= "a"*', "--max-steps", 100)
    assert "would make it exact" in stopped.stdout


def test_token_terminals():
    assert diff("root ::= <a> | <b>", "root ::= <a>").stdout.startswith('- "<b>"\n')
    assert diff("root ::= !<a>*", "root ::= !<a>*  # the same").stdout == SAME
    unproved = diff("root ::= <[5]>", 'root ::= "<[5]>"').stdout
    assert "compared as they are written" in unproved
    assert "same" not in unproved


class TestAgainstGit:
    @pytest.fixture(autouse=True)
    def repository(self, folder):
        write("grammars/g.lark", "start: WORD\n%import .words.WORD")
        write("grammars/words.lark", 'WORD: "yes" | "no"')
        write("grammars/broken.gbnf", "root ::= (")
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
        for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Start"]):
            subprocess.run(["git", *arguments], check=True, capture_output=True)

    def test_imports_are_read_as_they_were(self):
        assert run("diff", "grammars/g.lark", "--against", "HEAD").stdout == SAME
        write("grammars/words.lark", 'WORD: "yes"')
        result = run("diff", "grammars/g.lark", "--against", "HEAD", "--breaking")
        assert (result.exit_code, result.stdout) == (1, '- "no"\nNo text was gained.\n')

    @pytest.mark.parametrize(
        ("name", "revision", "message"),
        [
            ("grammars/g.lark", "nowhere", "'nowhere' is not a revision"),
            ("grammars/g.lark", "--output=x", "is not a revision"),
            ("new.gbnf", "HEAD", "new.gbnf does not exist in HEAD"),
            ("grammars/broken.gbnf", "HEAD", "HEAD:grammars/broken.gbnf:1:"),
        ],
    )
    def test_errors(self, name, revision, message):
        write("new.gbnf", 'root ::= "a"')
        write("grammars/broken.gbnf", 'root ::= "a"')
        result = run("diff", name, f"--against={revision}")
        assert (result.exit_code, message in result.stderr) == (2, True)
        assert not Path("x").exists()
