"""Every case of data/field.jsonl and data/brought.jsonl, through the recogniser and saved masks."""

import decimal
import json
import typing
from pathlib import Path

import numpy as np
import pydantic
import pytest

import grammarc
from grammarc.checks.lint import find_mistakes

pytestmark = pytest.mark.filterwarnings("ignore::grammarc.GrammarWarning")

FILES = [Path(__file__).parents[1] / "data" / name for name in ("field.jsonl", "brought.jsonl")]
CASES = [json.loads(line) for file in FILES for line in file.read_bytes().splitlines()]
SINGLE_BYTES = [bytes([byte]) for byte in range(256)]


def cases_with(key):
    return pytest.mark.parametrize("case", [pytest.param(c, id=c["id"]) for c in CASES if key in c])


def source_of(case):
    if case["syntax"] == "tool-calls":
        return grammarc.ToolCalls(json.loads(case["grammar"]), **case["options"]).grammar
    if case["syntax"] != "python-type":
        return case["grammar"]
    return eval(case["grammar"], {"pydantic": pydantic, "decimal": decimal, **vars(typing)})


def options_of(case):
    if case["syntax"] in ("python-type", "tool-calls"):
        return {}
    return {"syntax": case["syntax"], **case.get("options", {})}


def chunks(text, size):
    data = text.encode()
    return [data[start : start + size] for start in range(0, len(data), size)]


def masks_allow(compiled, tokens):
    matcher = compiled.matcher()
    bitmask = np.zeros((1, (len(compiled.vocabulary) + 31) // 32), np.int32)
    for token in tokens:
        matcher.fill_bitmask(bitmask, 0)
        allowed = bool(bitmask[0, token >> 5] >> (token & 31) & 1)
        assert matcher.advance(token) == allowed
        if not allowed:
            return False
    return matcher.is_finished


def test_every_case_is_run():
    assert all(len(case.keys() & {"accept", "error", "warning", "lint"}) == 1 for case in CASES)
    assert {case["syntax"] for case in CASES} >= {
        "gbnf",
        "lark",
        "llguidance",
        "regex",
        "json-schema",
        "python-type",
    }


@cases_with("accept")
def test_accepts(case):
    source = source_of(case)
    grammar = source if isinstance(source, grammarc.Grammar) else grammarc.parse(source, **options_of(case))
    assert [text for text in case["accept"] if not grammar.accepts(text)] == []
    assert [text for text in case["reject"] if grammar.accepts(text)] == []


@cases_with("accept")
def test_masks(case, tmp_path):
    texts = case["accept"] + case["reject"]
    # Three-byte tokens split characters and span rules.
    pieces = list(dict.fromkeys(SINGLE_BYTES + [piece for text in texts for piece in chunks(text, 3)]))
    ids = {piece: token for token, piece in enumerate(pieces)}
    vocabulary = grammarc.Vocabulary([*pieces, b""], end_tokens=[len(pieces)])
    grammarc.compile(source_of(case), vocabulary, **options_of(case)).save(tmp_path / "case.grc")
    compiled = grammarc.load(tmp_path / "case.grc")
    for text in texts:
        for size in (1, 3):
            tokens = [*(ids[piece] for piece in chunks(text, size)), len(pieces)]
            assert masks_allow(compiled, tokens) == (text in case["accept"]), (text, size)


@cases_with("warning")
def test_warnings_name_their_cause(case):
    (warning,) = grammarc.parse(source_of(case), **options_of(case)).warnings
    assert f'"{case["warning"]}"' in warning.message


@cases_with("lint")
def test_lint_finds_the_mistake(case):
    assert [finding.code for finding in find_mistakes(case["grammar"], **options_of(case))] == [case["lint"]]


@cases_with("error")
def test_errors_name_their_cause(case):
    vocabulary = grammarc.Vocabulary([*SINGLE_BYTES, b""], end_tokens=[256])
    with pytest.raises(grammarc.GrammarError) as raised:
        grammarc.compile(source_of(case), vocabulary, **options_of(case))
    assert case["error"] in raised.value.message or case["error"] in str(raised.value).splitlines()[0]
