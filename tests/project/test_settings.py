"""`[tool.grammarc]`, and the commands that take their grammars from it."""

from pathlib import Path

import pytest

import grammarc
from grammarc.project.settings import find_project
from support.commands import run, write


@pytest.fixture(autouse=True)
def grammars(folder):
    for name in ("g/a.gbnf", "g/deep/b.gbnf", "g/old.gbnf", "g/c.txt", ".venv/d.gbnf"):
        write(name, 'root ::= "a"')
    write("g/s.json", "{}")


def project(table):
    write("pyproject.toml", f"[tool.grammarc]\n{table}")
    return find_project()


def test_globs_options_and_later_entries(monkeypatch):
    project("""
        grammars = ["g/**/*.gbnf", "g/*.json", { files = "g/c.txt", syntax = "regex", name = "x/y" },
                    { files = "./g/a.gbnf", start = "other", limits = { max-states = 7 } }]
        exclude = "**/old.*"
        options = { closed-objects = true, limits = { max_regex_states = 9 } }
        vocabularies = ["models/llama3.gguf", "qwen/tokenizer.json", "owner/Model-1.5B"]
    """)
    monkeypatch.chdir("g")
    found = find_project()
    assert [(each.path, each.name, each.syntax, each.options) for each in found.grammars] == [
        (Path("../g/a.gbnf"), "a", "gbnf", {"start": "other"}),
        (Path("../g/c.txt"), "x/y", "regex", {}),
        (Path("../g/deep/b.gbnf"), "deep/b", "gbnf", {}),
        (Path("../g/s.json"), "s", "json-schema", {"closed_objects": True}),
    ]
    assert found.grammars[0].limits == grammarc.Limits(max_states=7, max_regex_states=9)
    assert [each.name for each in found.vocabularies] == ["llama3", "qwen", "Model-1.5B"]


def test_hidden_folders_and_the_manifest_are_not_grammars():
    write("build/grammars/grammarc-manifest.json", "{}")
    found = project('grammars = ["**/[ad].gbnf", "**/*.json"]')
    assert [each.name for each in found.grammars] == ["g/a", "g/s"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            "# gramars\ngramars = []",
            "pyproject.toml:3:1: unknown key 'gramars' in tool.grammarc; did you mean grammars?",
        ),
        ('grammars = "g/a.gbnf"\noptions = { white-space = "compact" }', "did you mean whitespace?"),
        ('grammars = [{ files = "g/a.gbnf", limits = { max-state = 1 } }]', "did you mean max-states?"),
        ('grammars = "g/a.gbnf"\nvocabularies.v = { sauce = "v.gguf" }', "did you mean source?"),
        ('grammars = "g/a.gbnf"\nvocabularies = { "../v" = "v.gguf" }', "names a folder"),
        ('grammars = "g/a.gbnf"\nvocabularies = ["a/v.gguf", "b/v.gguf"]', "both be called v"),
        ('grammars = "g/a.gbnf"\noutput = 3', "output must be a string, not 3"),
        ('grammars = "g/a.gbnf"\noptions.limits.max-states = -1', "max_states must be at least 0"),
        ('grammars = ["g/*.gbfn"]', "pyproject.toml:2:14: no file matches 'g/*.gbfn'"),
        ('grammars = ["g/*"]', "c.txt has no known syntax"),
        ("grammars = [1]", "must hold globs and tables"),
        ("grammars = [{ start = 'a' }]", "names no files"),
        ('grammars = [{ files = "g/a.gbnf", name = "../a" }]', "not a path inside the output folder"),
        ("", "lists no grammars"),
        ("grammars = g", "pyproject.toml:2:12: this is not valid TOML"),
        ('grammars =\xa0"g"', "2:11: this is not valid TOML: there is an invisible character, U+00A0"),
        ("grammars = “g”", "curly quote"),
    ],
)
def test_mistakes_are_named(table, message):
    with pytest.raises(grammarc.ArgumentError) as raised:
        project(table)
    assert message in str(raised.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows(encoding):
    Path("pyproject.toml").write_text('[tool.grammarc]\ngrammars = "g/a.gbnf"\n', encoding, newline="\r\n")
    assert [each.name for each in find_project().grammars] == ["a"]


@pytest.mark.parametrize("command", ["build", "lint", "test"])
def test_without_a_project_the_table_is_suggested(command):
    result = run(command)
    assert (result.exit_code, "[tool.grammarc]" in result.stderr) == (2, True)


def test_lint_and_test_use_the_list_and_its_options():
    write("g/a.gbnf", 'root ::= "a"\nother ::= "1"')
    project('grammars = [{ files = "g/a.gbnf", start = "other", oracle = "json:loads" }, "g/deep/*"]')
    linted, tested = run("lint"), run("test")
    assert (linted.exit_code, "a.gbnf:1:1" in linted.stdout) == (1, True)
    assert (tested.exit_code, tested.stdout.count("oracle json:loads: ok")) == (0, 1)
    assert "b.gbnf: sentences: ok" in tested.stdout
