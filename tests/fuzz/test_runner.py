"""`grammarc test`."""

import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from grammarc_runtime.masks.matcher import Matcher
from support.commands import run, start, write, write_tokenizer
from support.expression_grammars import JSON, JSON_WITH_LEADING_ZEROS, chain


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder of its own. Loading an oracle adds it to the import path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delenv("GRAMMARC_TRACEBACK", raising=False)
    return tmp_path


def counterexample(result):
    return json.loads(re.search("refuses the sentence (.*)", result.stdout)[1])


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_fault_is_found_and_shrunk(seed):
    result = run("test", write("g.gbnf", JSON_WITH_LEADING_ZEROS), "--oracle", "json:loads", "--seed", seed)
    assert (result.exit_code, counterexample(result)) == (1, "00")
    assert f"--seed {seed}" in result.stdout


def test_a_sound_grammar_passes_although_its_oracle_returns_false():
    result = run("test", write("g.gbnf", JSON), "--oracle", "json:loads", "-n", 40, "--seed", 0)
    assert result.exit_code == 0
    assert "every alternative covered" in result.stdout
    assert "note" not in result.stdout


def test_the_printed_seed_replays_a_fault_that_only_random_sentences_find():
    write("picky.py", "seen = []\ndef parse(text):\n    seen.append(text)\n    assert len(set(text)) < 3")
    arguments = ("test", write("g.regex", "[a-z]*"), "--oracle", "picky:parse")
    first = run(*arguments)
    seen = __import__("picky").seen
    asked, seen[:] = seen.copy(), []
    again = run(*arguments, "--seed", re.search(r"--seed (\d+)", first.stdout)[1])
    assert len(counterexample(first)) == 3
    assert (again.stdout, seen) == (first.stdout, asked)


def test_examples_beside_the_grammar_are_run_and_every_wrong_one_is_named():
    write("g.examples.toml", 'accept = ["a", "ax"]\nreject = ["b", "c"]')
    result = run("test", write("g.gbnf", 'root ::= "a" | "b"'))
    assert result.exit_code == 1
    assert 'should accept "ax", but at character 2: unexpected "x"' in result.stdout
    assert 'should reject "b"' in result.stdout
    assert "2 of 4" in result.stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--oracle", "json"], "module:function"),
        (["--oracle", "json:lods"], "no attribute 'lods'"),
        (["--oracle", "nowhere:parse"], "No module named 'nowhere'"),
        (["--oracle", "asyncio:sleep"], "must be a plain function"),
        (["--examples", "typo.toml"], "typo.toml:1:1: unknown key 'accepts'; did you mean accept?"),
        (["--examples", "absent.toml"], "absent.toml: cannot read"),
        (["--vocab", "absent.gguf"], "no such file"),
        (["--junit", "g.gbnf"], "one of the inputs"),
    ],
)
def test_a_check_that_cannot_run_is_an_error(options, message):
    write("typo.toml", 'accepts = ["a"]')
    result = run("test", write("g.gbnf", 'root ::= "a"'), *options)
    assert (result.exit_code, message in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("always", "import absent_module"),
        ("seldom", "if len(set(text)) > 2: import absent_module"),
        ("reworded", "try: import absent_module\n    except ImportError as e: raise RuntimeError from e"),
    ],
)
def test_an_oracle_that_cannot_import_something_could_not_run(name, body):
    write(f"{name}.py", f"def parse(text):\n    {body}")
    result = run("test", write("g.regex", "[a-z]*"), "--oracle", f"{name}:parse", "--seed", 0)
    assert (result.exit_code, "No module named 'absent_module'" in result.stderr) == (2, True)
    assert "0 failed, 1 could not run" in result.stdout


def test_an_oracle_that_falls_back_on_another_parser_still_refuses():
    write("spare.py", "def parse(text):\n    try: import absent_module\n    except ImportError: int(text)")
    result = run("test", write("g.regex", "1|x"), "--oracle", "spare:parse")
    assert (result.exit_code, counterexample(result)) == (1, "x")


def test_an_oracle_that_seems_to_be_a_predicate_gets_a_note():
    result = run("test", write("g.regex", "a|if"), "--oracle", "keyword:iskeyword")
    assert "returned False, which is no refusal" in result.stdout


def test_masks_are_checked_against_the_reference(monkeypatch):
    write("g.gbnf", 'root ::= "(" root* ")" | <[0]> | "x"')
    arguments = ("test", "g.gbnf", "--vocab", write_tokenizer(extra=["()", "x)"]), "-n", 30, "--seed", 0)
    assert re.search(r"ok, \d\d+ masks equal", run(*arguments).stdout)
    apply = Matcher.apply

    def faulty_apply(matcher, logits):
        apply(matcher, logits)
        if type(matcher) is Matcher and matcher.tokens.count(7) >= 2:
            logits[95] = float("-inf")

    monkeypatch.setattr(Matcher, "apply", faulty_apply)
    result = run(*arguments)
    assert result.exit_code == 1
    assert 'after the tokens [7, 7], which spell "(("\n  the mask wrongly forbids token 95' in result.stdout


def test_masks_of_a_long_chain_are_checked():
    rules = chain(2000).replace('"x" ', "")
    assert run("test", write("g.gbnf", rules), "--vocab", write_tokenizer(), "-n", 3).exit_code == 0


def test_masks_of_a_very_long_sentence_are_checked_at_its_start():
    result = run("test", write("g.gbnf", 'root ::= "a"{1000000}'), "--vocab", write_tokenizer())
    assert "ok, 1,001 masks equal" in result.stdout


def test_the_junit_report_holds_failures_errors_and_uncovered_alternatives():
    write("raw.py", "def parse(text):\n    raise ValueError(text)")
    write("a.gbnf", 'root ::= "<&\\x01" | loop\nloop ::= "x" loop')
    write("b.gbnf", "root ::= (")
    result = run(
        "test", "a.gbnf", "b.gbnf", "--oracle", "raw:parse", "--junit", "out/report.xml", "--seed", 5
    )
    assert result.exit_code == 2
    assert "a.gbnf:1:21: note: alternative 2 of root was never covered" in result.stdout
    report = ElementTree.parse("out/report.xml").getroot()
    assert [report.get(name) for name in ("tests", "failures", "errors")] == ["4", "1", "1"]
    assert "ValueError: <&\\x01" in report.findtext(".//failure")
    assert "never covered" in report.findtext(".//system-out")
    assert report.find(".//property").attrib == {"name": "seed", "value": "5"}


def test_without_hypothesis_only_test_asks_for_the_extra():
    write("g.gbnf", 'root ::= "a"')
    write("pyproject.toml", f'[tool.grammarc]\ngrammars = "g.gbnf"\nvocabularies = "{write_tokenizer()}"')
    others = [["sample", "g.gbnf"], ["diff", "g.gbnf", "g.gbnf"], ["build"]]
    before = (
        "sys.modules['hypothesis'] = sys.modules['llama_cpp'] = None\nfrom grammarc.cli import main\n"
        f"for arguments in {others}: main(arguments, standalone_mode=False)"
    )
    process = start("test", before=before)
    _, errors = process.communicate()
    assert (process.returncode, 'pip install ".[fuzz]"' in errors) == (2, True)
    assert Path("build/grammars/tokenizer/g.grc").exists()
