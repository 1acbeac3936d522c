"""`grammarc build`."""

import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

import grammarc
from grammarc.project import manifest, workers
from grammarc_runtime.masks import trie
from support.commands import run, start, write, write_tokenizer

SETTINGS = """
[tool.grammarc]
grammars = ["g/*.*"]
output = "out"
vocabularies = { one = "one.json", two = { source = "two.json", end-tokens = ["<|endoftext|>"] } }
options = { whitespace = "compact", documents = { "urn:d" = "g/lib/d.json" } }
"""
MANIFEST = Path("out/grammarc-manifest.json")
needs_fork = pytest.mark.skipif(sys.platform != "linux", reason="workers inherit the patches by forking")


@pytest.fixture(autouse=True)
def project(folder):
    write("pyproject.toml", SETTINGS)
    write("g/a.gbnf", 'root ::= "a" root? | [b-d]{2,90}\n')
    write("g/b.lark", "start: WORD+\n%import .lib.words.WORD")
    write("g/lib/words.lark", 'WORD: "yes" | "no"')
    write("g/c.json", '{"anyOf": [{"$ref": "lib/c.json"}, {"$ref": "urn:d"}]}')
    write("g/lib/c.json", '{"enum": ["x", "y", 1, 2]}')
    write("g/lib/d.json", '{"type": "null"}')
    write_tokenizer("one.json")
    write_tokenizer("two.json", ["yes", "aa"])


def files(folder="out"):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def build(*options):
    return run("build", "-j", 1, *options)


def edit(name, old, new):
    write(name, Path(name).read_text().replace(old, new))


def test_outputs_are_what_compile_gives_and_are_built_once():
    assert build("--check").stdout.count("missing") == 6
    assert not Path("out").exists()
    assert build().stdout.count("wrote") == 6
    grammarc.compile(Path("g/b.lark"), grammarc.Vocabulary.load("two.json")).save("b.grc")
    assert Path("b.grc").read_bytes() == Path("out/two/b.grc").read_bytes()
    again = build()
    assert (again.exit_code, again.stdout, build("--check").exit_code) == (0, "", 0)


@pytest.mark.parametrize(
    ("change", "stale", "reason"),
    [
        (lambda: edit("g/a.gbnf", "90", "91"), "one/a two/a", "a.gbnf changed"),
        (lambda: edit("g/lib/words.lark", "no", "never"), "one/b two/b", "words.lark changed"),
        (lambda: edit("g/lib/c.json", "x", "z"), "one/c two/c", "c.json changed"),
        (lambda: edit("g/lib/d.json", "null", "boolean"), "one/c two/c", "d.json changed"),
        (lambda: edit("pyproject.toml", "compact", "flexible"), "one/c two/c", "options changed"),
        (lambda: write_tokenizer("two.json", ["yes", "ab"]), "two/a two/b two/c", "vocabulary changed"),
        (lambda: Path("out/one/b.grc").unlink(), "one/b", "missing"),
        (lambda: os.truncate("out/two/a.grc", 100), "two/a", "damaged"),
        (lambda: shutil.copy("out/one/a.grc", "out/one/c.grc"), "one/c", "damaged"),
        (lambda: write(MANIFEST, "<<<<<<<"), "one/a one/b one/c two/a two/b two/c", "no record"),
        (lambda: Path("g/b.lark").unlink(), "one/b two/b", "no longer listed"),
    ],
)
def test_check_notices_each_change_and_build_mends_only_that(change, stale, reason):
    build()
    change()
    before, checked = files(), build("--check")
    expected = [str(Path("out", f"{name}.grc")) for name in stale.split()]
    assert (checked.exit_code, files()) == (1, before)
    assert [line.split(":")[0] for line in checked.stdout.splitlines() if reason in line] == expected
    assert [line.split()[1] for line in build().stdout.splitlines()] == expected
    mended = files()
    shutil.rmtree("out")
    build()
    assert files() == mended


def test_check_notices_another_version_and_other_limits(monkeypatch):
    build()
    edit("pyproject.toml", "options = {", "options = { limits.max-table-bytes = 0,")
    assert build("--check").stdout.count("options changed") == 6
    monkeypatch.setattr(manifest, "__version__", "99")
    assert build("--check").stdout.count("another version") == 6


def test_other_line_ends_are_not_a_change():
    build()
    Path("g/a.gbnf").write_text(Path("g/a.gbnf").read_text(), newline="\r\n")
    assert build("--check").exit_code == 0


def test_check_and_a_current_build_do_not_import_numba_even_for_partial_tables():
    edit("pyproject.toml", "options = {", "options = { limits.max-table-bytes = 0,")
    build()
    before = "sys.modules['numba'] = sys.modules['llama_cpp'] = None"
    for arguments in (["--check"], []):
        process = start("build", *arguments, before=before)
        assert (process.communicate()[0], process.returncode) == ("", 0)


def test_every_failure_is_reported_and_the_rest_is_built():
    build()
    old = Path("out/one/a.grc").read_bytes()
    write("g/a.gbnf", "root ::= missing")
    write("g/d.regex", "é")
    write("g/e.regex", "e")
    Path("two.json").unlink()
    result = build()
    assert result.exit_code == 2
    for message in (
        "a.gbnf:1:10",
        "d.regex:1",
        "for the vocabulary one",
        "two.json: no such file",
        "3 failures",
    ):
        assert message in result.stderr
    assert (Path("out/one/a.grc").read_bytes(), Path("out/one/e.grc").exists()) == (old, True)
    assert Path("out/two/a.grc").exists()
    assert "a.gbnf changed" in build("--check").stdout


def test_an_internal_error_costs_only_its_grammar(monkeypatch):
    monkeypatch.setattr(workers, "require_sentences", lambda grammar: 1 / (grammar.syntax != "lark"))
    result = build()
    assert (result.stdout.count("wrote"), "b.lark: internal error" in result.stderr) == (4, True)


def test_two_builds_at_once_do_the_work_once():
    processes = [start("build", "-j", 1) for _ in range(2)]
    assert sorted(process.communicate()[0].count("wrote") for process in processes) == [0, 6]


def test_two_grammars_may_not_share_an_output():
    write("g/A.regex", "a")
    assert "would both be built as" in build().stderr


def test_only_its_own_outputs_are_ever_removed():
    build()
    record = json.loads(MANIFEST.read_text())
    shutil.copy("out/one/a.grc", "mine.grc")
    record["outputs"]["../mine.grc"] = record["outputs"]["one/a.grc"]
    write(MANIFEST, json.dumps(record))
    write("out/one/b.grc", "edited")
    Path("g/b.lark").unlink()
    assert build().stdout == f"removed {Path('out/two/b.grc')}\n"
    assert Path("mine.grc").exists()


@needs_fork
def test_each_vocabulary_is_read_and_indexed_once_for_all_workers(monkeypatch):
    def logged(function, name):
        def wrapper(*arguments, **options):
            with Path("log").open("a") as log:
                log.write(f"{name} ")
            return function(*arguments, **options)

        return wrapper

    # Tokens that no other test has, whose index could still be in use.
    write_tokenizer("one.json", ["indexedonce"])
    write_tokenizer("two.json", ["indexedtoo"])
    monkeypatch.setattr(trie, "_build", logged(trie._build, "index"))
    monkeypatch.setattr(grammarc.Vocabulary, "load", logged(grammarc.Vocabulary.load, "read"))
    assert run("build", "-j", 3).stdout.count("wrote") == 6
    assert Path("log").read_text() == "read read index index "


@needs_fork
def test_a_killed_worker_is_reported(monkeypatch):
    monkeypatch.setattr(workers, "read_quietly", lambda *_, **__: os.kill(os.getpid(), signal.SIGKILL))
    result = run("build", "-j", 2)
    assert (result.exit_code, result.stderr.count("a worker was killed")) == (2, 3)


def test_builds_are_identical_across_hash_seeds_folders_and_workers(folder):
    copies = [shutil.copytree(folder, folder.with_name(f"{folder.name} {name}") / name) for name in "xé"]
    spawning = "import grammarc.project.workers as w; w._START_METHOD = 'spawn'"
    build()
    for seed, (copy, count, before) in enumerate(zip(copies, (3, 2), ("", spawning), strict=True)):
        process = start(
            "build", "-j", count, before=before, cwd=copy / "g", env={"PYTHONHASHSEED": str(seed)}
        )
        assert process.communicate()[0].count("wrote") == 6
        assert files(copy / "out") == files()


@needs_fork
def test_a_build_killed_in_the_middle_of_a_write_leaves_no_damage_and_no_worker():
    build()
    write_tokenizer("one.json", ["no"])
    dying = """
import os, pathlib
write, written = pathlib.Path.write_bytes, []
def write_half(path, data):
    if written:
        write(path, data[: len(data) // 2])
        os.kill(os.getpid(), 9)
    written.append(write(path, data))
pathlib.Path.write_bytes = write_half
"""
    process = start("build", "-j", 2, before=dying)
    # Workers hold the pipes too, so this returns only once they have all ended.
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert len([grammarc.load(path) for path in Path("out").rglob("*.grc")]) == 6
    assert build("--check").exit_code == 1
    assert (build().exit_code, build("--check").exit_code, len(files())) == (0, 0, 7)


def test_a_changed_file_of_choices_is_noticed():
    edit("pyproject.toml", '"g/*.*"', '"g/*.*", { files = "g/b.lark", rules = { WORD = "g/lib/words.txt" } }')
    write("g/lib/words.txt", "a\nb\n")
    assert build().exit_code == build("--check").exit_code == 0
    write("g/lib/words.txt", "a\nc\n")
    assert build("--check").stdout.count("words.txt changed") == build().stdout.count("wrote") == 2
    matcher = grammarc.load("out/one/b.grc").matcher()
    assert [matcher.advance(ord(letter) - ord("!")) for letter in "acb"] == [True, True, False]
    write("g/lib/other.txt", "a\nc\n")
    edit("pyproject.toml", "words.txt", "other.txt")
    assert build("--check").stdout.count("options changed") == 2
