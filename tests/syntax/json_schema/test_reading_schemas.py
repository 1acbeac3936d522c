"""Inputs, options, references to other documents, errors and sizes."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Literal

import pydantic
import pytest

import grammarc
from grammarc.grammar.expressions import walk
from grammarc.syntax import read_quietly
from support.schemas import DRAFTS

UNIQUE = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
RECORD = {"properties": {"a": {"type": "array"}, "b": {"type": "object"}}}


def size(schema):
    return sum(1 for rule in read_quietly(schema).rules.values() for _ in walk(rule.body))


def test_a_pydantic_model():
    class Cat(pydantic.BaseModel):
        kind: Literal["cat"]
        lives: int = pydantic.Field(ge=1, le=9)

    class Dog(pydantic.BaseModel):
        kind: Literal["dog"]
        friend: "Dog | None" = None

    class Home(pydantic.BaseModel):
        pet: Cat | Dog = pydantic.Field(discriminator="kind")

    grammar = grammarc.parse(Home)
    for pet in (Cat(kind="cat", lives=9), Dog(kind="dog", friend=Dog(kind="dog"))):
        assert grammar.accepts(Home(pet=pet).model_dump_json())
    assert not grammar.accepts('{"pet": {"kind": "cat", "lives": 10}}')


@pytest.mark.parametrize(
    "layout", [{}, {"indent": 2}, {"indent": 8}, {"indent": "\t"}, {"indent": 0}], ids=str
)
def test_whitespace(layout):
    value = {"a": [1, [], {"é": [None]}], "b": {}}
    assert read_quietly(RECORD).accepts(json.dumps(value, **layout))
    compact = read_quietly(RECORD, whitespace="compact")
    assert not compact.accepts(json.dumps(value, **layout))
    assert compact.accepts(json.dumps(value, separators=(",", ":")))


@pytest.mark.parametrize("text", ["[  1]", "[\n\n1]", "[\n" + " " * 97 + "1]", " []", "[] ", "[1 ,2]"])
def test_padding_is_bounded(text):
    assert not read_quietly(True).accepts(text)


def test_listed_keys_come_first_and_in_order():
    grammar = read_quietly(RECORD)
    assert grammar.accepts('{"a": [], "b": {}, "c": 1}')
    assert not grammar.accepts('{"b": {}, "a": []}')
    assert not grammar.accepts('{"c": 1, "a": []}')


@pytest.mark.parametrize(
    ("schema", "accepted", "rejected"),
    [
        (RECORD, '{"b": {"x": 1}}', '{"x": 1}'),
        ({"allOf": [RECORD, {"properties": {"c": True}}]}, '{"a": [], "c": 1}', '{"x": 1}'),
        ({**RECORD, "required": ["c"]}, '{"c": 1}', '{"c": 1, "x": 1}'),
        ({**RECORD, "patternProperties": {"^x": True}}, '{"x": 1}', '{"y": 1}'),
        ({**RECORD, "additionalProperties": True}, '{"x": 1}', '{"a": 1}'),
    ],
)
def test_closed_objects(schema, accepted, rejected):
    grammar = read_quietly(schema, closed_objects=True)
    assert grammar.accepts(accepted)
    assert not grammar.accepts(rejected)


@pytest.mark.parametrize(
    ("schema", "pointer", "words"),
    [
        ({"properties": {"a/b": UNIQUE}}, "/properties/a~1b/uniqueItems", "lenient"),
        ({"not": UNIQUE}, "/not/uniqueItems", "cannot be enforced"),
        ({"minProperties": 2}, "/minProperties", "repeat"),
        ({"format": "idn-hostname"}, "/format", "Punycode"),
        ({"propertyNames": {"pattern": r"(a)\1"}}, "/propertyNames/pattern", "backreference"),
        ({"type": "str"}, "/type", "string"),
        ({"type": [[]]}, "/type", "unknown type"),
        ({"properties": {"a": {"required": True}}}, "/properties/a/required", "parent"),
        ({"properties": {"a": "string"}}, "/properties/a", "object or a boolean"),
        ({"properties": []}, "/properties", "must be an object"),
        ({"minLength": -1}, "/minLength", "whole number"),
        ({"maximum": "3"}, "/maximum", "finite number"),
        ({"maximum": float("nan")}, "/maximum", "finite number"),
        ({"const": [float("inf")]}, "/const", "not a JSON number"),
        ({"multipleOf": 0}, "/multipleOf", "greater than 0"),
        ({"anyOf": {}}, "/anyOf", "array"),
        ({"$ref": 1}, "/$ref", "string"),
        ({"$ref": "#/$defs/gone"}, "/$ref", "#/$defs/gone"),
        ({"$ref": "#gone"}, "/$ref", "#gone"),
        ({"$ref": "https://example.com/a.json"}, "/$ref", "documents="),
        ({"$id": "https://example.com/", "$ref": "http://["}, "/$ref", "not a URI"),
        ({"$ref": "#"}, "", "refers to itself"),
        ({"not": {"anyOf": [{"$ref": "#"}]}}, "", "refers to itself"),
        ({"$schema": "http://json-schema.org/draft-03/schema#"}, "/$schema", "draft-03"),
    ],
)
def test_errors_give_the_pointer(schema, pointer, words):
    with pytest.raises(grammarc.GrammarError) as caught:
        read_quietly(schema)
    assert (caught.value.pointer, caught.value.line) == (pointer, None)
    assert words in caught.value.message


def test_errors_in_a_file_give_the_line(tmp_path):
    path = tmp_path / "schema.json"
    path.write_text('{"title": "]},",\n "anyOf": [false,\n   {"type": "array", "uniqueItems": true}]}')
    with pytest.raises(grammarc.GrammarError) as caught:
        read_quietly(path)
    assert (caught.value.line, caught.value.column, caught.value.pointer) == (3, 22, "/anyOf/1/uniqueItems")
    path.write_text('{\n"type": "array",\n}')
    with pytest.raises(grammarc.GrammarError, match="not valid JSON") as caught:
        read_quietly(path)
    assert caught.value.line in (2, 3)


@pytest.mark.parametrize(
    ("schema", "options"),
    [(3, {}), ({}, {"whitespace": "none"}), ({}, {"lenient": "no"}), ({}, {"documents": ["a"]})],
)
def test_bad_arguments(schema, options):
    with pytest.raises(grammarc.ArgumentError):
        read_quietly(schema, **options)


def test_objects_that_are_not_json():
    circular = {}
    circular["items"] = circular
    for schema in ({"enum": {1, 2}}, circular):
        with pytest.raises(grammarc.GrammarError, match="not JSON"):
            read_quietly(schema)


def test_lenient_lists_what_it_leaves_out_and_enforces_the_rest():
    schema = {"properties": {"a": UNIQUE, "b": {"not": {"pattern": r"(a)\1"}}}}
    with pytest.warns(grammarc.GrammarWarning, match="left out"):
        grammar = grammarc.parse(schema, lenient=True)
    pointers = {warning.pointer for warning in grammar.warnings}
    assert pointers == {"/properties/a/uniqueItems", "/properties/b/not/pattern"}
    assert grammar.accepts('{"a": ["x", "x"], "b": "x"}')
    assert not grammar.accepts('{"a": [1]}')


@pytest.mark.parametrize(
    ("schema", "pointer", "words"),
    [
        ({"$schema": DRAFTS[4], "const": 1}, "/const", "no effect"),
        ({"$schema": DRAFTS[7], "$ref": "#/x", "x": {}, "minimum": 1}, "/minimum", "no effect"),
        ({**RECORD, "minProperties": 2}, "/minProperties", "count as one"),
    ],
)
def test_surprises_are_warned_of(schema, pointer, words):
    (warning,) = read_quietly(schema).warnings
    assert warning.pointer == pointer
    assert words in warning.message


def test_references_to_files(tmp_path):
    (tmp_path / "my parts").mkdir()
    top, part = tmp_path / "top.json", tmp_path / "my parts" / "é.json"
    top.write_text(json.dumps({"$id": "https://example.com/top", "items": {"$ref": "my%20parts/é.json#/n"}}))
    part.write_text(json.dumps({"n": {"type": ["null", "array"], "$ref": "../top.json"}}), encoding="utf-16")
    grammar = read_quietly(top)
    assert grammar.accepts("[[null]]")
    assert not grammar.accepts("[[1]]")
    assert grammar.imports == (part,)
    with pytest.raises(grammarc.GrammarError, match="not found"):
        read_quietly({"$ref": part.as_uri()})


def test_references_to_given_documents(tmp_path):
    path = tmp_path / "n.json"
    path.write_text('{"type": "null"}')
    documents = {"https://example.com/list": {"items": {"$ref": "n"}}, "https://example.com/n": path}
    grammar = read_quietly({"$ref": "https://example.com/list"}, documents=documents)
    assert (grammar.accepts("[null]"), grammar.accepts("[1]"), grammar.imports) == (True, False, (path,))


def test_a_chain_of_references_through_items_is_not_nesting():
    chain = {f"d{index}": {"items": {"$ref": f"#/$defs/d{index + 1}"}} for index in range(1500)}
    assert read_quietly({"$ref": "#/$defs/d0", "$defs": {**chain, "d1500": False}}).accepts("[[]]")


def test_an_explosion_of_cases_is_refused():
    pairs = [
        {"anyOf": [{"prefixItems": [*[True] * (2 * n + side), {"type": "null"}]} for side in (0, 1)]}
        for n in range(30)
    ]
    with pytest.raises(grammarc.LimitError, match="max_schema_cases"):
        read_quietly({"allOf": pairs})


def test_size_is_independent_of_bounds_and_linear_in_properties():
    def bounded(most):
        return {"maxItems": most, "maxProperties": most, "maxLength": most, "pattern": "^a.*b$"}

    def record(count):
        return {"properties": {f"p{index}": {"type": "integer"} for index in range(count)}}

    assert size(bounded(5_000_000)) == size(bounded(50))
    assert size(record(2000)) < 11 * size(record(200))


def test_the_rules_do_not_depend_on_hash_order():
    program = """
import random, sys
sys.path.insert(0, sys.argv[1])
from support.schemas import random_schema
from grammarc.syntax import read_quietly
for seed in range(25):
    print(read_quietly(random_schema(random.Random(seed)), lenient=True).rules)
"""
    command = [sys.executable, "-c", program, str(Path(__file__).parents[2])]
    first, second = (
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed, "PYTHONUTF8": "1"})
        for seed in "12"
    )
    assert first == second
