"""Generating under a Python type: its values, its closed objects and its own validators."""

import json
import pickle
import sys
from typing import Annotated, Literal

import pydantic
import pytest

import grammarc
from grammarc.inference import compiled_for
from support.commands import write
from support.masks import byte_vocabulary, feed

WORDS = Literal["a", "b", "c"]
SEARCHES = [
    {"beams": 4, "n": 1},
    {"max_nodes": 200},
    {"particles": 60, "seed": 0},
    {"temperature": 9, "n": 30, "seed": 0},
]


class Switch(pydantic.BaseModel):
    on: bool


def without(*refused):
    def check(word):
        if word in refused:
            raise ValueError(f"no {word} today")
        return word.upper()

    return Annotated[WORDS, pydantic.AfterValidator(check)]


def test_the_value_is_the_validated_object(model):
    results = grammarc.generate(model, Switch, "a", beams=4, max_tokens=40)
    assert sorted(result.value.on for result in results) == [False, True]
    [[first]], stream = grammarc.generate_many(model, Switch, ["a"]), grammarc.stream(model, Switch, "a")
    assert "".join(stream) == first.text
    assert stream.result.value == first.value == Switch.model_validate_json(first.text)
    [result] = grammarc.generate(model, tuple[Switch, WORDS], "a", max_tokens=40)
    assert type(result.value) is tuple and type(result.value[0]) is Switch


def test_generating_closes_the_objects_of_a_type_but_not_of_a_schema():
    def is_open(grammar, **options):
        return feed(compiled_for(grammar, byte_vocabulary(), **options).matcher(), '{"on":true,"x"')

    assert not is_open(Switch)
    assert is_open(Switch, closed_objects=False) and is_open(Switch.model_json_schema())


@pytest.mark.parametrize("search", SEARCHES, ids=str)
def test_a_rejected_result_gives_way_to_the_next(model, search):
    best = grammarc.generate(model, WORDS, "a", **search)[0].value
    results = grammarc.generate(model, without(best), "a", **search)
    assert results and {result.value for result in results} <= {"A", "B", "C"} - {best.upper()}
    assert sum(result.probability for result in results) == pytest.approx(1)


@pytest.mark.parametrize("search", [{}, *SEARCHES], ids=str)
def test_if_none_is_left_the_error_has_the_text_and_the_reason(model, search):
    with pytest.raises(grammarc.RejectionError) as raised:
        grammarc.generate(model, without("a", "b", "c"), "a", **search)
    error = pickle.loads(pickle.dumps(raised.value))
    assert f"no {json.loads(error.text)} today" in error.reason
    assert error.text in str(error) and error.reason in str(error)
    assert isinstance(raised.value.__cause__, pydantic.ValidationError)


def test_a_stream_raises_at_its_end(model):
    with pytest.raises(grammarc.RejectionError):
        list(grammarc.stream(model, without("a", "b", "c"), "a"))


def test_the_command_takes_a_type(generate, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    write("switches.py", f"from {__name__} import Switch, without\nNever = without(*'abc')\nLoud = without()")
    result = generate("switches:Loud", "--prompt", "a", "--json")
    [found] = json.loads(result.stdout)
    assert found["value"] == json.loads(found["text"]).upper()
    assert list(json.loads(generate("switches:Switch", "--prompt", "a").stdout)) == ["on"]
    result = generate("switches:Never", "--prompt", "a")
    assert result.exit_code == 2 and "today" in result.stderr
