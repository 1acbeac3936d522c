import json
import os
import subprocess
import sys
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest

import grammarc
from grammarc_runtime.masks import artifact
from support.masks import allowed, byte_vocabulary, feed

FORMATS = Path(__file__).parents[2] / "data" / "formats"
VOCABULARY = byte_vocabulary("ab", "((", "))", "b)", special=["<|x|>"])
GRAMMAR = 'root ::= "(" root ("," root)* ")" | [ab]{2,200} | <|x|> [^()]*'


@pytest.fixture
def path(tmp_path):
    grammarc.compile(GRAMMAR, VOCABULARY).save(tmp_path / "grammar.grc")
    return tmp_path / "grammar.grc"


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, check=True, capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize("name", ["version-1.grc", "version-1-partial.grc"])
def test_a_file_of_each_released_format_opens_whole(name):
    compiled = grammarc.load(FORMATS / name)
    assert compiled.vocabulary == VOCABULARY
    assert compiled.describe()["masks"]["complete"] == ("partial" not in name)
    saved, fresh = (
        compiled.matcher(max_tokens=208),
        grammarc.compile(GRAMMAR, VOCABULARY).matcher(max_tokens=208),
    )
    for token in [257, *b"a" * 199, 259, ord(","), 260, *"é)".encode(), 261]:
        assert allowed(saved, VOCABULARY) == allowed(fresh, VOCABULARY)
        assert saved.advance(token) and fresh.advance(token)
    assert saved.is_finished


def test_a_file_of_version_2_opens_whole():
    schema = {"properties": {name: {"type": "boolean"} for name in "abcde"}, "required": ["b", "d"]}
    compiled, fresh = (
        grammarc.load(FORMATS / "version-2.grc"),
        grammarc.compile(schema, VOCABULARY, key_order="any"),
    )
    assert compiled.describe()["format_version"] == fresh.describe()["format_version"] == 2
    saved, new = compiled.matcher(max_tokens=50), fresh.matcher(max_tokens=50)
    for token in b'{"d": true, "x": 1, "a": false, "b": true}':
        assert allowed(saved, VOCABULARY) == allowed(new, VOCABULARY)
        assert saved.advance(token) and new.advance(token)
    assert saved.is_complete


def test_a_grammar_with_no_selection_is_still_saved_as_version_1(path):
    assert artifact.HEADER.unpack_from(path.read_bytes())[1] == 1
    assert b"selection" not in path.read_bytes()


def test_the_current_format_has_a_saved_file():
    assert (FORMATS / f"version-{artifact.FORMAT_VERSION}.grc").exists()


def test_the_bytes_do_not_depend_on_the_process_or_on_use(path, tmp_path):
    compiled = grammarc.load(path)
    assert feed(compiled.matcher(), "((ab")
    compiled.save(tmp_path / "used.grc")
    code = (
        f"import grammarc; vocabulary = grammarc.load({str(path)!r}).vocabulary;"
        f"grammarc.compile({GRAMMAR!r}, vocabulary).save({str(tmp_path / 'other.grc')!r})"
    )
    run_python(code, PYTHONHASHSEED="12345")
    assert path.read_bytes() == (tmp_path / "used.grc").read_bytes() == (tmp_path / "other.grc").read_bytes()


def test_loading_and_masking_import_no_compiler(path):
    code = f"""
import json, sys, numpy, grammarc_runtime
compiled = grammarc_runtime.load({str(path)!r})
loading = "numba" in sys.modules
compiled.matcher().fill_bitmask(numpy.zeros((1, 9), numpy.int32), 0)
print(json.dumps([loading, [name.split(".")[0] for name in sys.modules]]))
"""
    numba_when_loading, imported = json.loads(run_python(code))
    assert not numba_when_loading
    assert not {"grammarc", "grammarc_fuzz", "lark", "interegular", "hypothesis", "llama_cpp"} & set(imported)


def test_every_truncation_and_flipped_bit_is_refused(path):
    data = path.read_bytes()
    for length in [*range(64), *range(64, len(data), 37)]:
        with pytest.raises(grammarc.ArtifactError, match="truncated"):
            artifact.decode(data[:length], "x.grc")
    for bit in [*range(8 * artifact.HEADER.size), *range(0, 8 * len(data), 101)]:
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        with pytest.raises(grammarc.ArtifactError, match=r"x\.grc"):
            artifact.decode(bytes(flipped), "x.grc")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[:8] + b"\x63" + data[9:], "version 99, newer.*upgrade grammarc"),
        (lambda data: data + b"\n", "damaged"),
        (lambda data: data.replace(b"\r\n", b"\n"), "line ends"),
        (lambda data: GRAMMAR.encode(), "not a .grc"),
        (lambda data: b"", "truncated"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(path, change, cause):
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(grammarc.ArtifactError, match=cause):
        grammarc.load(path)


def test_a_missing_file_or_folder(path):
    with pytest.raises(grammarc.ArtifactError, match="cannot read"):
        grammarc.load(path.parent / "none.grc")
    for target in path.parent, path.parent / "none" / "x.grc":
        with pytest.raises(grammarc.ArtifactError, match="cannot write"):
            grammarc.load(path).save(target)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(grammarc.ArtifactError, match="No space"):
        grammarc.compile('root ::= "x"', VOCABULARY).save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


# Arrays of bits and flags, in which no value is an index.
NOT_INDICES = {"final", "symbol_sets", "bases"}
PARTIAL = artifact.decode((FORMATS / "version-1-partial.grc").read_bytes(), "partial")
SELECTING = artifact.decode((FORMATS / "version-2.grc").read_bytes(), "selecting")
ARRAYS = [
    (part, field.name)
    for part in ("automaton", "table")
    for field in fields(getattr(PARTIAL, part))
    if field.name not in {*NOT_INDICES, "start", "complete"}
]


@pytest.mark.parametrize(("part", "name"), ARRAYS)
def test_a_bad_index_is_refused_despite_a_right_checksum(part, name):
    contents = SELECTING if name.startswith("selection") else PARTIAL
    record = getattr(contents, part)
    array = getattr(record, name).copy()
    array[-1] = np.array(-(2**40) - 5).astype(array.dtype)
    data = artifact.encode(replace(contents, **{part: replace(record, **{name: array})}))
    with pytest.raises(grammarc.ArtifactError, match="damaged"):
        artifact.decode(data, "x.grc")


def test_left_recursion_in_a_file_is_refused():
    automaton = replace(PARTIAL.automaton, call_callee=np.zeros_like(PARTIAL.automaton.call_callee))
    with pytest.raises(grammarc.ArtifactError, match="order of callees"):
        artifact.decode(artifact.encode(replace(PARTIAL, automaton=automaton)), "x.grc")


@pytest.mark.parametrize("mode", [0o600, 0o444, 0o664])
def test_saving_over_a_file_keeps_its_permissions(path, mode):
    path.chmod(mode)
    grammarc.compile('root ::= "a"', VOCABULARY).save(path)
    assert path.stat().st_mode & 0o777 == mode and not grammarc.load(path).matcher().advance(ord("("))
