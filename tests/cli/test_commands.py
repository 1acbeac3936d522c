"""The frame of the command, and `match`, `compile` and `inspect`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import grammarc
from grammarc.cli import main

COMPILE = ("compile", "g.gbnf", "--vocab", "tokenizer.json")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GRAMMARC_TRACEBACK", raising=False)
    Path("g.gbnf").write_text('root ::= word ("\\n" word)?\nword ::= "yes" | "日"\n', encoding="utf-8")
    tokenizer = {
        "model": {"type": "BPE", "vocab": {"y": 0, "e": 1, "s": 2, "yes": 3}, "merges": []},
        "decoder": {"type": "ByteLevel"},
        "pre_tokenizer": {"type": "ByteLevel"},
        "added_tokens": [{"id": 4, "content": "<|endoftext|>", "special": True}],
    }
    Path("tokenizer.json").write_text(json.dumps(tokenizer))


def run(*arguments, stdin=b""):
    return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)


def assert_refused(result, words):
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr
    assert "internal error" not in result.stderr


@pytest.mark.parametrize(
    ("data", "flags", "status", "words"),
    [
        (b"yes", [], 0, ""),
        (b"yes\nyep", [], 1, '<stdin>:2:3: unexpected "p"; expected "s" (inside word, root)\n  yep\n    ^'),
        (b"", [], 1, "1:1: the text ends too soon"),
        (b"yes\n", [], 1, "only the final newline is at fault"),
        (b"yes\r\n", ["--strip-newline"], 0, ""),
        (b"yes\r\nyes", [], 1, "LF line ends"),
        ("日".encode("utf-8-sig"), [], 0, "byte-order mark"),
        ("日".encode("utf-16"), [], 0, "byte-order mark"),
        (b"yes\n\xe9", [], 2, "2:1: byte 0xe9 is not valid UTF-8"),
        (b"yes\r\xe9", [], 2, "2:1: byte 0xe9 is not valid UTF-8"),
        ("yes".encode("utf-16-le"), [], 0, "NUL at its start was taken to give its encoding"),
        ("yés".encode("utf-16-be"), [], 1, '1:2: unexpected "é"'),
        (b"yes \t\r\n\r\n", [], 1, "only the blanks and line breaks at its end"),
        (b"yes\nyes", ["--start", "word"], 1, "the end of the text"),
    ],
)
def test_match(data, flags, status, words):
    result = run("match", "g.gbnf", *flags, stdin=data)
    assert result.exit_code == status
    assert words in result.stderr if words else not result.stderr
    Path("text").write_bytes(data)
    assert run("match", "g.gbnf", "text", *flags).stderr == result.stderr.replace("<stdin>", "text")


@pytest.mark.parametrize(
    ("sentence", "text", "words"),
    [
        ("\xe9", "e\u0301", "(NFC)"),
        ("e\u0301", "\xe9", "(NFD)"),
        ("a\\n", "a", "would match with a final newline\n"),
        ("a\\nb\\n", "a\r\nb", "with a final newline and LF line ends"),
    ],
)
def test_match_names_a_difference_that_cannot_be_seen(sentence, text, words):
    Path("g.gbnf").write_text(f'root ::= "{sentence}"', encoding="utf-8")
    result = run("match", "g.gbnf", stdin=text.encode())
    assert (result.exit_code, words in result.stderr) == (1, True)


@pytest.mark.parametrize(
    "text", ["\0", "\0a", "a\0", "\0ab", "\0abc", "a\0bcd", "\0\0\0a", "ab\0c", "\ufeffa"]
)
def test_a_text_with_nul_or_a_mark_is_never_silently_read_as_another(text):
    Path("g.gbnf").write_text(f"root ::= {json.dumps(text)}")
    assert run("match", "g.gbnf", "--utf8", stdin=text.encode()).output == "<stdin>: matches\n"
    result = run("match", "g.gbnf", stdin=text.encode())
    is_plain = text in ("\0", "\0ab", "ab\0c")
    assert (result.exit_code == 0, "--utf8" not in result.stderr) == (is_plain, is_plain)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (" \n", "it is empty"),
        ("// mine\n{}", "comments are not allowed"),
        ('{"a": 1 /* mine */}', "comments are not allowed"),
        ('{"a": 1,\n}', "trailing comma"),
        ('{"a": [1, ]}', "trailing comma"),
        ("```json\n{}\n```", "Markdown fence"),
        ("{}\n```", "Markdown fence"),
        ("{“a”: 1}", "curly quote"),
        ('{"a":\xa01}', "U+00A0 NO-BREAK SPACE"),
        ('{"a": "\t"}', "a string holds a tab"),
        ('{"a": "b,\n"c": 1}', "past the end of its line"),
        ('{"a": "b', "Unterminated string\n"),
        ('{"a": ', "Expecting value"),
    ],
)
def test_a_slip_in_a_json_file_is_named(text, cause):
    Path("part.json").write_text(text, encoding="utf-8")
    assert_refused(run("match", "g.gbnf", "--document", "x=part.json"), cause)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["none.gbnf"], "none.gbnf: cannot read"),
        (["g.gbnf", "none.txt"], "none.txt: No such file"),
        (["g.txt"], "--syntax"),
        (["g.grc"], "not a compiled file"),
        (["g.gbnf", "--lenient"], "json-schema"),
        (["g.gbnf", "--limit", "states=1"], "max_states"),
        (["g.gbnf", "--limit", "max_states=many"], "whole number"),
        (["g.gbnf", "--limit", "max_states=-1"], "at least 0"),
        (["g.gbnf", "--document", "x"], "URI=FILE"),
        (["g.gbnf", "--document", "x=g.gbnf"], "g.gbnf:1:1: this is not JSON"),
    ],
)
def test_bad_arguments(arguments, words):
    assert_refused(run("match", *arguments), words)


def test_documents_reach_the_schema_reader():
    Path("a.json").write_text('{"$ref": "urn:b"}')
    Path("b.json").write_text('{"type": "boolean"}')
    arguments = ("match", "a.json", "--document", "urn:b=b.json")
    assert [run(*arguments, stdin=text).exit_code for text in (b"true", b"1")] == [0, 1]


def test_a_document_is_held_to_max_nesting():
    Path("a.json").write_text('{"$ref": "urn:b"}')
    Path("b.json").write_text('{"not":' * 1_200 + '{"type": "null"}' + "}" * 1_200)
    arguments = ("match", "a.json", "--document", "urn:b=b.json")
    assert_refused(run(*arguments, stdin=b"null"), "--limit max_nesting=N")
    raised = (*arguments, "--limit", "max_nesting=1300")
    assert [run(*raised, stdin=text).exit_code for text in (b"null", b"1")] == [0, 1]


def test_warnings_have_a_place():
    Path("g.gbnf").write_text('root ::= "a"\nroot ::= ""')
    assert run("match", "g.gbnf").stderr.startswith("g.gbnf:2:1: warning: the rule root is defined twice")


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [(MemoryError, 2, "out of memory"), (KeyboardInterrupt, 130, "interrupted"), (KeyError, 2, "internal")],
)
def test_no_failure_is_a_traceback(monkeypatch, error, status, words):
    def fail(*_):
        raise error

    monkeypatch.setattr("grammarc.cli.match.find_mismatch", fail)
    result = run("match", "g.gbnf")
    assert result.exit_code == status
    assert words in result.stderr


@pytest.mark.parametrize("arguments", [["--help"], ["match", "g.gbnf"]])
def test_light_commands_import_no_numba(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "grammarc", *arguments]
    imports = subprocess.run(command, input=b"yes", capture_output=True, check=True).stderr
    assert b"click" in imports
    assert b"numba" not in imports


def test_an_ascii_locale_and_a_closed_pipe():
    command = [sys.executable, "-m", "grammarc", "match", "g.gbnf"]
    reader, writer = os.pipe()
    os.close(reader)
    environment = {**os.environ, "PYTHONIOENCODING": "latin-1", "LC_ALL": "C"}
    result = subprocess.run(command, input=b"x", stdout=writer, stderr=subprocess.PIPE, env=environment)
    os.close(writer)
    assert result.returncode == 141
    assert result.stderr == b'<stdin>:1:1: unexpected "x"; expected "yes" or "\\u65e5"\n  x\n  ^\n'


def test_compile_and_inspect():
    assert run(*COMPILE, "--end-token", "0", "--end-token", "<|endoftext|>").exit_code == 0
    compiled = grammarc.load("g.grc")
    assert compiled.vocabulary.end_tokens == (0, 4)
    assert compiled.matcher().advance(3)
    assert json.loads(run("inspect", "g.grc", "--json").stdout) == compiled.describe()
    assert "g.gbnf" in run("inspect", "g.grc").stdout


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('root ::= nmae\nname ::= "y"', "g.gbnf:1:10: the rule nmae is not defined; did you mean name?"),
        ('root ::= "y" root', "empty language"),
        ("root ::= <missing>", "<missing>"),
    ],
)
def test_a_failed_compile_leaves_the_output(text, words):
    Path("g.grc").write_bytes(b"earlier")
    Path("g.gbnf").write_text(text)
    assert_refused(run(*COMPILE), words)
    assert Path("g.grc").read_bytes() == b"earlier"


@pytest.mark.parametrize("output", ["g.gbnf", "tokenizer.json", "link"])
def test_compile_never_overwrites_an_input(output):
    Path("link").symlink_to("g.gbnf")
    before = Path(output).read_bytes()
    assert_refused(run(*COMPILE, "-o", output), "one of the inputs")
    assert Path(output).read_bytes() == before


def test_compile_says_when_the_table_is_partial():
    assert "some masks were left" not in run(*COMPILE).stderr
    assert "some masks were left" in run(*COMPILE, "--limit", "max_table_bytes=1").stderr


def test_inspect_refuses_damaged_files():
    assert run(*COMPILE).exit_code == 0
    data = Path("g.grc").read_bytes()
    for damaged in (b"", data[: len(data) // 2], data[:-1] + bytes([data[-1] ^ 1]), b"root ::= x"):
        Path("bad.grc").write_bytes(damaged)
        assert_refused(run("inspect", "bad.grc"), "bad.grc")
