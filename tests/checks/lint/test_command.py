import json
import warnings
from pathlib import Path

import pytest
from click.testing import CliRunner

from grammarc import GrammarWarning
from grammarc.checks.lint import Code
from grammarc.cli import main


@pytest.fixture(autouse=True)
def grammars(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sound.gbnf").write_text('root ::= "a"\n')
    Path("a,b.regex").write_text("%[A-z%]\n")
    Path("spaced.lark").write_text('start: "a"\n%ignore " "\n')
    Path("broken.gbnf").write_text("root ::= missing\n")


def lint(*arguments):
    return CliRunner().invoke(main, ["lint", *arguments])


def test_a_sound_grammar_prints_nothing():
    assert (lint("sound.gbnf").exit_code, lint("sound.gbnf").output) == (0, "")
    assert json.loads(lint("sound.gbnf", "--format", "json").stdout) == []


def test_text_shows_the_line_an_example_and_a_fix():
    result = lint("a,b.regex")
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        r"a,b.regex:1:2: suspicious-class: the class [A-z%] admits [ \ ] ^ _ `: "
        "A-z is every character from A to z",
        "  %[A-z%]",
        "   ^",
        '  example: "["',
        "  fix: give each kind its own range, as in A-Za-z",
    ]


def test_json_lists_the_findings_of_all_files():
    records = json.loads(lint("a,b.regex", "spaced.lark", "--format", "json").stdout)
    assert [(r["code"], r["path"], r["line"], r["column"]) for r in records] == [
        ("suspicious-class", "a,b.regex", 1, 2),
        ("unbounded-whitespace", "spaced.lark", 2, 9),
    ]
    assert all(record["message"] and record["example"] and record["fix"] for record in records)


def test_github_annotations_are_escaped_onto_one_line():
    (line,) = lint("a,b.regex", "--format", "github").stdout.splitlines()
    assert line.startswith(
        "::warning file=a%2Cb.regex,line=1,col=2,title=suspicious-class::the class [A-z%25]"
    )
    assert "%0Afix: " in line


FORGED = "x\n::error::forged\r::stop-commands::x ##[error]\x1b"


@pytest.mark.parametrize(
    "arguments",
    [
        ["key.json"],
        ["excerpt.gbnf"],
        [f"{FORGED}.gbnf"],
        [f"--{FORGED}.gbnf"],
        ["sound.gbnf", "--vocab", FORGED],
        ["sound.gbnf", "--document", f"uri={FORGED}"],
        ["sound.gbnf", "--ignore", FORGED],
        [],
    ],
)
@pytest.mark.parametrize("flag", [["--format", "github"], ["--format=github"]])
def test_no_error_can_forge_an_annotation(arguments, flag):
    Path("key.json").write_text(json.dumps({"properties": {FORGED: {"type": "none"}}}))
    Path("excerpt.gbnf").write_text("::error::forged")
    if not arguments:
        Path("pyproject.toml").write_text("[tool.grammarc]\nvocabularies = 1 # ::error::forged")
    result = lint(*arguments, *flag)
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, result.stdout) == (2, "")
    assert line.startswith("::error") and "forged" in line and line.isprintable()


def test_a_read_error_is_annotated_at_its_place():
    assert lint("broken.gbnf", "--format", "github").stderr.startswith(
        "::error file=broken.gbnf,line=1,col=10::broken.gbnf:1:10: the rule missing is not defined"
    )
    assert lint("broken.gbnf").stderr.startswith("broken.gbnf:1:10:")


def test_a_warning_is_annotated_too(monkeypatch):
    monkeypatch.setattr(
        "grammarc.cli.lint.find_mistakes",
        lambda *_, **__: warnings.warn(GrammarWarning("a\n::b"), stacklevel=1) or [],
    )
    assert lint("sound.gbnf", "--format", "github").stderr == "::warning::warning: a%0A::b\n"


def test_an_unreadable_grammar_gives_status_2_and_the_others_are_still_checked():
    result = lint("broken.gbnf", "absent.lark", "spaced.lark")
    assert result.exit_code == 2
    assert "broken.gbnf:1:10:" in result.stderr and "absent.lark" in result.stderr
    assert "unbounded-whitespace" in result.stdout


def test_options_and_ignored_codes():
    assert lint("spaced.lark", "sound.gbnf", "--max-ignored", "8").exit_code == 0
    assert lint("spaced.lark", "--ignore", "unbounded-whitespace").exit_code == 0
    assert lint("spaced.lark", "--ignore", "no-such-code").exit_code == 2


def test_a_vocabulary_file_is_used():
    model = {"type": "BPE", "vocab": {"b": 0, "</s>": 1}, "merges": []}
    tokenizer = {
        "model": model,
        "decoder": {"type": "ByteLevel"},
        "added_tokens": [{"id": 1, "content": "</s>", "special": True}],
    }
    Path("tokenizer.json").write_text(json.dumps(tokenizer))
    Path("tokenizer_config.json").write_text('{"eos_token": "</s>"}')
    assert "unspellable-text" in lint("sound.gbnf", "--vocab", "tokenizer.json").stdout


def test_a_grammar_cannot_send_escape_codes():
    Path("noisy.gbnf").write_text("root ::= [\x1bA-z]\n")
    output = CliRunner().invoke(main, ["lint", "noisy.gbnf"], color=True).stdout
    assert "suspicious-class" in output and "\x1b" not in output


def test_every_code_is_documented():
    page = (Path(__file__).parents[3] / "docs/lint.md").read_text(encoding="utf-8")
    assert [code for code in Code if f"| `{code}` |" not in page] == []


def test_with_no_arguments_the_project_s_grammars_are_checked_with_their_options():
    listing = '[tool.grammarc]\ngrammars = ["*.lark"]\n'
    Path("pyproject.toml").write_text(listing)
    assert "spaced.lark:2:9: unbounded-whitespace" in lint().stdout
    Path("pyproject.toml").write_text(listing + "options = { max_ignored = 8 }\n")
    assert (lint().exit_code, lint().output) == (0, "")


def test_a_named_grammar_is_checked_with_the_project_s_options(monkeypatch):
    Path("pyproject.toml").write_text('[tool.grammarc]\ngrammars = "*.lark"\noptions = { max_ignored = 8 }')
    assert lint("spaced.lark").exit_code == lint("./spaced.lark", "sound.gbnf").exit_code == 0
    assert "not lark" in lint("spaced.lark", "--lenient").stderr
    path = Path("spaced.lark").resolve()
    monkeypatch.chdir(path.parents[1])
    assert lint(str(path)).exit_code == 0


def test_faulty_settings_get_one_warning_and_stop_no_named_grammar():
    Path("pyproject.toml").write_text('[tool.grammarc]\ngrammars = "absent.lark"')
    result = lint("sound.gbnf", "spaced.lark")
    assert (result.exit_code, result.stderr.count("options are not used: pyproject.toml:2")) == (1, 1)
    (line,) = lint("sound.gbnf", "--format=github").stderr.splitlines()
    assert line.startswith("::warning")
