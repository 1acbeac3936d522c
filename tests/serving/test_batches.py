"""`BatchGenerator` on NumPy columns, which is what Ray gives it. tests/real_engines has the real Ray."""

import json

import numpy as np
import pydantic
import pytest

import grammarc
from support.commands import WORDS, write_tokenizer

OPTIONS = {"beams": 2, "max_tokens": 12}


def column(*values):
    return np.fromiter(values, object)


def test_rows_keep_their_columns_and_gain_results_or_an_error(tiny_path):
    messages = [{"role": "user", "content": "two"}]
    as_in_a_table = column(messages[0] | {"name": None, "tool_calls": None})
    batch = {"id": np.arange(4), "prompt": column(np.str_("one"), None, as_in_a_table, "long " * 999)}
    out = grammarc.BatchGenerator(tiny_path, WORDS, n_ctx=256, **OPTIONS)(batch)
    assert list(out) == ["id", "prompt", "answer", "forced", "results", "error"] and out["id"] is batch["id"]
    with grammarc.Model.load(tiny_path, n_threads=1) as model:
        expected = list(grammarc.generate_many(model, WORDS, ["one", messages], **OPTIONS))
    for row, results in zip((0, 2), expected, strict=True):
        assert (out["answer"][row], out["forced"][row]) == (results[0].text, results[0].forced)
        assert [each["tokens"] for each in json.loads(out["results"][row])] == [r.tokens for r in results]
    assert [bool(error) for error in out["error"]] == [False, True, False, True]
    assert (out["answer"][1], out["results"][1]) == ("", "[]") and "256" in out["error"][3]


def test_a_type_validates_each_result(tiny_path):
    class Flag(pydantic.BaseModel):
        on: bool

    out = grammarc.BatchGenerator(tiny_path, Flag, max_tokens=30)({"prompt": column("x")})
    assert json.loads(out["results"][0])[0]["value"] == json.loads(out["answer"][0])


def test_no_column_is_missed_or_overwritten(tiny_path):
    generator = grammarc.BatchGenerator(tiny_path, WORDS, column="q", prefix="new_")
    assert len(generator({"q": column(), "error": column()})["new_error"]) == 0
    with pytest.raises(grammarc.ArgumentError, match=r"no column 'q'.*'prompt'"):
        generator({"prompt": column("x")})
    with pytest.raises(grammarc.ArgumentError, match="'new_error' would be overwritten"):
        generator({"q": column("x"), "new_error": column("")})


def test_a_fault_of_the_job_fails_it_at_once(tiny_path, tmp_path):
    other = grammarc.Vocabulary.load(write_tokenizer(tmp_path / "tokenizer.json"))
    with pytest.raises(grammarc.VocabularyError, match="another tokenizer"):
        grammarc.BatchGenerator(tiny_path, grammarc.compile('root ::= "a"', other))
    with pytest.raises(grammarc.ArgumentError, match="beams"):
        grammarc.BatchGenerator(tiny_path, WORDS, beems=2)
