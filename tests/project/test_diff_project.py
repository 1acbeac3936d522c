"""`grammarc diff` on the grammars of a project."""

import json
from pathlib import Path

import pytest

from support.commands import commit, run, write

SAME = "The grammars accept exactly the same texts.\n"
CLOSED = 'options = { closed-objects = true, whitespace = "compact" }'


def settings(more=CLOSED, grammars='"g/*"'):
    write("pyproject.toml", f"[tool.grammarc]\ngrammars = [{grammars}]\n{more}")


def record(name, *keys):
    return write(name, json.dumps({"type": "object", "properties": {key: {"const": 1} for key in keys}}))


def against(*arguments):
    return run("diff", "--against", "HEAD", "--max-steps", 300, *arguments)


@pytest.fixture(autouse=True)
def project(folder):
    settings()
    record("g/record.json", "a")
    write("g/word.gbnf", 'root ::= "yes" | "no"')
    commit()


def test_a_new_key_of_a_closed_object_breaks_nothing():
    record("copy.json", "a")
    record("g/record.json", "a", "b")
    for result in (
        against("--breaking", "g/record.json"),
        against("--breaking"),
        run("diff", "--breaking", "copy.json", "g/record.json"),
    ):
        assert (result.exit_code, '+ "{\\"b\\":1}"' in result.stdout) == (0, True)
    assert against().exit_code == 1


def test_flags_override_the_project_s_options():
    write("g/word.gbnf", 'root ::= "yes" | "no"\nother ::= "a"')
    commit()
    write("g/word.gbnf", 'root ::= "yes"\nother ::= "a"')
    assert (against().exit_code, against("--start", "other").exit_code) == (1, 0)


def test_a_grammar_of_another_syntax_keeps_to_its_own_options():
    assert run("diff", write("r.regex", r'\{("a":1(\.0)?)?\}'), "g/record.json").stderr == ""
    assert run("diff", write("w.regex", "yes|no"), "g/word.gbnf").stdout == SAME


def test_every_grammar_is_compared_from_any_folder(monkeypatch):
    assert against().stdout == f"g/record.json:\n{SAME}g/word.gbnf:\n{SAME}"
    write("g/word.gbnf", 'root ::= "yes"')
    monkeypatch.chdir("g")
    result = against("--breaking")
    assert (result.exit_code, 'word.gbnf:\n- "no"\n' in result.stdout) == (1, True)


def test_the_old_grammar_is_read_with_the_old_options():
    settings("options = { closed-objects = true }")
    commit()
    settings()
    assert against("--breaking").exit_code == against("--breaking", "g/record.json").exit_code == 1


@pytest.mark.parametrize("was_listed", [True, False])
def test_documents_are_read_as_they_were(was_listed):
    documents = 'options = { documents = { "urn:n" = "n.txt" } }'
    settings(documents, '"g/*"' if was_listed else '"g/*.gbnf"')
    write("g/record.json", '{"$ref": "urn:n"}')
    write("n.txt", '{"enum": ["a", "b"]}')
    commit()
    settings(documents)
    write("n.txt", '{"enum": ["a"]}')
    assert '- "\\"b\\""' in against().stdout


def test_a_new_grammar_is_gained_and_a_removed_one_lost():
    write("g/new.regex", "a")
    assert (against().exit_code, against("--breaking").exit_code) == (1, 0)
    assert "g/new.regex:\nIt is not in HEAD" in against().stdout
    Path("g/word.gbnf").unlink()
    result = against("--breaking")
    assert (result.exit_code, "HEAD:g/word.gbnf:\nIt is no longer listed" in result.stdout) == (1, True)


def test_a_grammar_that_keeps_its_name_is_followed():
    Path("g/word.gbnf").unlink()
    write("g/word.regex", "yes|no")
    assert (against().exit_code, against("g/word.regex").stdout) == (0, SAME)


def test_an_unreadable_grammar_stops_no_other():
    write("g/record.json", "{")
    commit()
    record("g/record.json", "a")
    result = against()
    assert (result.exit_code, result.stderr.startswith("HEAD:g/record.json:1:")) == (2, True)
    assert result.stdout == f"g/record.json:\nIt could not be compared.\ng/word.gbnf:\n{SAME}"


def test_old_settings_that_are_faulty_or_absent():
    settings("colour = 1")
    commit()
    settings()
    whole, one = against(), against("g/word.gbnf")
    assert (whole.exit_code, whole.stdout.count(SAME), one.exit_code) == (2, 2, 0)
    assert "HEAD:pyproject.toml:3:1" in whole.stderr and "HEAD:pyproject.toml:3:1" in one.stderr
    Path("pyproject.toml").unlink()
    commit()
    settings()
    assert (against().exit_code, against().stderr) == (0, "")


def test_a_glob_that_matched_only_generated_files_is_no_fault():
    settings(grammars='"g/*", "made/*"')
    commit()
    write("made/a.regex", "a")
    assert (against("--breaking").exit_code, against().stderr) == (0, "")


def test_a_file_of_choices_is_read_as_it_was_and_a_flag_adds_to_the_project_s():
    settings("", '{ files = "g/word.gbnf", rules = { city = "cities.txt" } }')
    write("g/word.gbnf", 'root ::= city mark\nmark ::= "."')
    write("cities.txt", "Oslo\nRome\n")
    commit()
    write("cities.txt", "Oslo\n")
    assert '- "Rome."' in against().stdout
    assert '- "Rome!"' in against("--rules", f"mark={write('marks.txt', '!')}").stdout
