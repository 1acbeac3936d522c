"""Which types are taken, what their objects allow, and what is said of the rest."""

import dataclasses
import pickle
import re
import sys
from collections.abc import Callable
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
import pytest
from annotated_types import Predicate
from pydantic import BaseModel, Field, TypeAdapter
from typing_extensions import TypedDict

import grammarc
from grammarc.syntax import read_quietly
from support.python_types import Colour, having
from support.tool_calls import reply


class Item(BaseModel):
    price: Decimal


@dataclasses.dataclass
class Point:
    x: int


class Row(TypedDict):
    x: int


class Tree(BaseModel):
    children: "list[Tree]" = []


def verdicts(kind, *texts, **options):
    grammar = grammarc.parse(kind, **options)
    return [grammar.accepts(text) for text in texts]


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (list[Item], '[{"price": "14.50"}]', '[{"price": "$14.50"}]'),
        (TypeAdapter(list[int]), "[1]", "[1.5]"),
        (Point | None, "null", '{"x": null}'),
        (Row, '{"x": 1}', "{}"),
        (Literal["a", 1], '"a"', '"1"'),
        (Colour, '"red"', '"RED"'),
        (Tree, '{"children": [{"children": [{}]}]}', '{"children": [1]}'),
        (set[str], '["a", "a"]', "[1]"),
        (set[Colour], '["green", "red"]', '["red", "red"]'),
        (dict[int, bool], '{"-1": true}', '{"a": true}'),
        (tuple[pydantic.StrictInt, pydantic.StrictInt], "[1, 2]", "[1, 2.0]"),
        (Any, "[{}]", "["),
    ],
    ids=str,
)
def test_any_type_that_an_adapter_takes(kind, good, bad):
    assert verdicts(kind, good, bad) == [True, False]


def test_objects_are_open_unless_closed_and_extra_allow_keeps_them_open():
    class Open(Item, extra="allow"):
        pass

    class Empty(BaseModel):
        pass

    texts = {
        Item: '{"price": 1, "y": 1}',
        Point: '{"x": 1, "y": 1}',
        Row: '{"x": 1, "y": 1}',
        Empty: '{"y": 1}',
    }
    for kind, text in texts.items():
        assert verdicts(kind, text) + verdicts(kind, text, closed_objects=True) == [True, False]
    for kind in (Open, dict[str, Any]):
        assert verdicts(kind, texts[Item], closed_objects=True) == [True]


def test_a_field_is_found_where_pydantic_looks_for_it():
    class Person(BaseModel, populate_by_name=True):
        first_name: str = Field(alias="firstName")

    texts = '{"firstName": "A"}', '{"first_name": "A"}', '{"first_name": "A", "firstName": 1}'
    assert verdicts(Person, *texts) == [True, True, False]


def test_hooks_may_narrow_a_field_and_validators_may_widen_it():
    class Order(BaseModel):
        code: str = Field(json_schema_extra={"pattern": "^[A-Z]+$"})
        size: Annotated[int, pydantic.BeforeValidator(len, json_schema_input_type=str)]

    texts = '{"code": "AB", "size": "x"}', '{"code": "ab", "size": "x"}', '{"code": "AB", "size": 1}'
    assert verdicts(Order, *texts) == [True, False, False]


@pytest.mark.parametrize(
    "kind",
    [
        pydantic.PastDate,
        pydantic.FilePath,
        pydantic.Json[int],
        pydantic.ImportString,
        having(set[str], min_length=2),
        Annotated[str, Predicate(str.islower)],
        having(str, pattern=re.compile(r"(a+)\1")),
    ],
    ids=str,
)
def test_what_cannot_be_enforced_gets_a_warning_that_names_the_field(kind):
    inner = pydantic.create_model("Inner", odd=(kind, ...))
    with pytest.warns(grammarc.GrammarWarning, match=r"^Inner\.odd: "):
        grammarc.parse(pydantic.create_model("Outer", inner=(list[inner], ...)))


def test_types_that_json_cannot_hold():
    class Plain:
        pass

    with pytest.raises(grammarc.ArgumentError, match="Pydantic cannot validate Plain"):
        grammarc.parse(Plain)
    with pytest.raises(grammarc.GrammarError, match=r"Job\.run"):
        grammarc.parse(pydantic.create_model("Job", run=(Callable[[], int], ...)))
    with pytest.raises(grammarc.ArgumentError, match="leave the syntax out"):
        grammarc.parse(Item, syntax="lark")


def test_without_pydantic_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic", None)
    with pytest.raises(grammarc.ArgumentError, match="pip install -U pydantic"):
        grammarc.parse(list[int])


def test_a_default_that_changes_does_not_change_the_grammar():
    first, second = (pydantic.create_model("Note", at=(float, at)) for at in (1.0, 2.0))
    assert read_quietly(first).source.text == read_quietly(second).source.text


def test_the_parameters_of_a_tool_may_be_a_type():
    tools = [{"name": "clock"}, {"type": "function", "function": {"name": "pay", "parameters": Item}}]
    calls = pickle.loads(pickle.dumps(grammarc.ToolCalls(tools, format="hermes")))
    assert calls.grammar.accepts(reply("hermes", ("pay", {"price": "14.50"})))
    assert not calls.grammar.accepts(reply("hermes", ("pay", {"price": "$14.50"})))
    assert calls.definitions[1].function["parameters"] == Item.model_json_schema()
