"""Every command takes llguidance's dialect, by its header, by the flag and from a project."""

from pathlib import Path

import pytest

import grammarc
from grammarc.inference import compiled_for
from support.commands import commit, run, write, write_tokenizer

BODY = 'start: head %json {"type": "array", "items": {"const": 1}} END{,2}\nhead[lazy]: /[a=]*=/\n'
SETTINGS = """
[tool.grammarc]
grammars = ["headed.lark", { files = "bare.lark", syntax = "llguidance" }]
output = "out"
vocabularies = { one = "tokenizer.json" }
options = { lexer = "dynamic_complete", whitespace = "compact", rules = { END = "ends.txt" } }
"""


@pytest.fixture(autouse=True)
def files(folder):
    write("headed.lark", f"%llguidance {{}}\n{BODY}")
    write("bare.lark", BODY)
    write("ends.txt", "!\n?\n")
    write_tokenizer()


@pytest.mark.parametrize("named", [["headed.lark"], ["bare.lark", "--syntax", "llguidance"]])
def test_commands(named):
    grammar = [*named, "--rules", "END=ends.txt", "--whitespace", "compact"]
    assert [run("match", *grammar, stdin=text).exit_code for text in (b"a=[1]!?", b"a==[1]")] == [0, 1]
    assert run("lint", *grammar).exit_code == 0
    assert "=[" in run("sample", *grammar).stdout
    assert run("compile", *grammar, "--vocab", "tokenizer.json", "-o", "g.grc").exit_code == 0
    assert "llguidance" in run("inspect", "g.grc").stdout
    assert run("test", *grammar, "--vocab", "tokenizer.json").exit_code == 0
    assert run("diff", "headed.lark", *grammar).exit_code == 0


def test_a_project_gives_each_grammar_the_options_of_the_dialect():
    write("pyproject.toml", SETTINGS)
    assert [run(command).exit_code for command in ("build", "lint")] == [0, 0]
    manifest = Path("out/grammarc-manifest.json").read_text()
    assert (manifest.count('"syntax": "llguidance"'), manifest.count("compact")) == (2, 2)


def test_a_header_speaks_only_for_the_version_that_has_it():
    write("g.lark", "start: /a|ab/")
    commit()
    write("g.lark", "%llguidance {}\nstart: /a|ab/")
    assert '+ "ab"' in run("diff", "--against", "HEAD", "g.lark").stdout


def test_generating_bounds_ignored_whitespace():
    vocabulary = grammarc.Vocabulary([b"a", b" ", b""], end_tokens=[2])
    with pytest.warns(grammarc.GrammarWarning, match="bounded to 20"):
        matcher = compiled_for('%llguidance {}\nstart: "a" "a"\n%ignore " "', vocabulary).matcher()
    assert [matcher.advance(token) for token in [0, *[1] * 21]] == [True] * 21 + [False]
