"""Each keyword at its edges, in each draft. `jsonschema` confirms every verdict that is written here."""

import json
import random

import pytest

from grammarc.syntax import read_quietly
from support.schemas import DRAFTS, dumps, is_valid

INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def draft(number, **keywords):
    return {"$schema": DRAFTS[number], **keywords}


def tagged(tag, **properties):
    return {"properties": {"kind": {"const": tag}, **properties}, "required": ["kind"]}


CASES = {
    "true": (True, [None, 1, "a", [[]], {"a": {}}], []),
    "false": (False, [], [None, {}]),
    "other types pass": ({"minimum": 3, "minLength": 2, "required": ["a"]}, [None, [], 3], [2, "a", {}]),
    "1.0 is an integer": (INTEGER, [1, 1.0, -7, 10**30], [1.5, "1", True]),
    "but not in draft 4": (draft(4, type="integer"), [1], [1.0]),
    "so its negation holds": (draft(4, **{"not": INTEGER}), [1.0, 1.5], [1]),
    "booleans are not numbers": ({"enum": [0, True, [1]]}, [0, 0.0, True, [1.0]], [False, 1, [True]]),
    "nested const": ({"const": {"a": [1, {}]}}, [{"a": [1, {}]}], [{"a": [1]}, {"a": [1, {}], "b": 1}]),
    "not const": ({"not": {"const": {"a": [1]}}}, [{}, {"a": [1, 1]}, {"a": [1], "b": 1}], [{"a": [1.0]}]),
    "enum with siblings": ({"enum": ["a", "bb", 3], "type": "string", "minLength": 2}, ["bb"], ["a", 3]),
    "exclusive flag": (draft(4, minimum=1, exclusiveMinimum=True), [1.5, 2], [1, 1.0]),
    "false flag": (draft(4, maximum=1, exclusiveMaximum=False), [1], [1.5]),
    "counts written as floats": ({"maxLength": 1.0}, ["a"], ["ab"]),
    "pattern and lengths": (
        {"pattern": "^a+b$", "minLength": 3, "maxLength": 4},
        ["aab", "aaab"],
        ["ab", "aaaab"],
    ),
    "not enum": ({"type": "string", "not": {"enum": ["a", "ab"]}}, ["", "b", "abc"], ["a", "ab"]),
    "tuple": (draft(7, items=[INTEGER], additionalItems=STRING), [[], [1, "a"]], [["a"], [1, 1]]),
    "additionalItems alone": (draft(7, items=INTEGER, additionalItems=False), [[1, 2]], [["a"]]),
    "prefixItems": (
        {"prefixItems": [INTEGER, STRING], "items": False, "minItems": 1},
        [[1], [1, "a"]],
        [[], [1, "a", 1]],
    ),
    "contains": ({"contains": STRING, "maxItems": 2}, [["a"], [1, "a"]], [[], [1], [1, 1, "a"]]),
    "counted contains": (
        {"contains": STRING, "minContains": 2, "maxContains": 2},
        [["a", 1, "b"]],
        [["a"], ["a", "b", "c"]],
    ),
    "minContains 0": ({"contains": False, "minContains": 0}, [[], [1]], []),
    "not items": ({"not": {"items": INTEGER}}, [[1, "a", 1]], [[], [1], "a"]),
    "unique enum": (
        {"items": {"enum": ["a", 1, True]}, "uniqueItems": True},
        [[True, 1, "a"]],
        [["a", 1, "a"], [1, 1.0]],
    ),
    "unique range": (
        {"items": {"type": "integer", "minimum": 1, "maximum": 7}, "uniqueItems": True},
        [[7, 1, 3]],
        [[2, 3, 2]],
    ),
    "unique single item": ({"uniqueItems": True, "maxItems": 1}, [["a"]], [["a", "b"]]),
    "unique is for arrays": ({"type": "string", "uniqueItems": True}, ["a"], [[]]),
    "required but unlisted": (
        {"properties": {"a": INTEGER}, "required": ["y", "x"], "additionalProperties": STRING},
        [{"a": 1, "x": "", "z": "", "y": ""}],
        [{"x": ""}, {"x": "", "y": 1}],
    ),
    "patterns apply to listed keys": (
        {"properties": {"ab": INTEGER}, "patternProperties": {"^a": {"minimum": 2}, "b": {"maximum": 3}}},
        [{"ab": 2, "a": 9, "b": 0}],
        [{"ab": 1}, {"ab": 4}, {"abc": 4}],
    ),
    "additionalProperties sees only its siblings": (
        {"allOf": [{"properties": {"a": True}}], "additionalProperties": False},
        [{}],
        [{"a": 1}],
    ),
    "propertyNames": (
        {"properties": {"long": True}, "propertyNames": {"maxLength": 2}},
        [{"ab": 1}],
        [{"long": 1}, {"abc": 1}],
    ),
    "listed propertyNames": (
        {"propertyNames": {"enum": ["a", "b", "c"]}, "minProperties": 2},
        [{"c": 1, "a": 1}],
        [{"a": 1}, {"a": 1, "d": 1}],
    ),
    "maxProperties": (
        {"properties": {"a": True}, "maxProperties": 2},
        [{"a": 1, "x": 1}, {"x": 1, "y": 1}],
        [{"a": 1, "x": 1, "y": 1}],
    ),
    "dependencies": (
        draft(7, properties={"a": True, "b": True}, dependencies={"b": ["a"], "a": {"required": ["c"]}}),
        [{}, {"a": 1, "b": 1, "c": 1}, 1],
        [{"b": 1}, {"a": 1}],
    ),
    "oneOf overlap": ({"oneOf": [INTEGER, {"minimum": 2}]}, [1, 2.5, "a"], [3, 1.5]),
    "oneOf required": (
        {"type": "object", "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": 1}, {"b": 1}],
        [{}, {"a": 1, "b": 1}],
    ),
    "oneOf closed objects": (
        {"oneOf": [{"properties": {name: True}, "additionalProperties": False} for name in "ab"]},
        [{"a": 1}, {"b": 1}],
        [{}, 1, {"a": 1, "b": 1}],
    ),
    "not oneOf": ({"not": {"oneOf": [INTEGER, {"minimum": 2}]}}, [3, 1.5], [1, 2.5]),
    "if": (
        {"if": tagged("n"), "then": {"required": ["n"]}, "else": {"maxProperties": 1}},
        [{"kind": "n", "n": 1}, {"kind": "s"}],
        [{"kind": "n"}, {"kind": "s", "n": 1}],
    ),
    "then alone": ({"then": False}, [1], []),
    "a refinement keeps the order": (
        {"allOf": [{"properties": {"b": INTEGER}}], "properties": {"a": True, "b": True}},
        [{"a": 1, "b": 1}],
        [{"a": 1, "b": ""}],
    ),
    "unevaluatedProperties": (
        {
            "allOf": [{"properties": {"a": True}}],
            "anyOf": [{"properties": {"b": INTEGER}}, {"patternProperties": {"^c": INTEGER}}],
            "unevaluatedProperties": False,
        },
        [{"a": 1, "b": 1, "cc": 1}],
        [{"b": "x"}, {"d": 1}],
    ),
    "cousins evaluate nothing": (
        {"allOf": [{"properties": {"a": True}}, {"unevaluatedProperties": False}]},
        [{}],
        [{"a": 1}],
    ),
    "unevaluatedItems": (
        {"prefixItems": [True], "contains": STRING, "unevaluatedItems": False},
        [[1, "a", "b"]],
        [[1, "a", 1]],
    ),
    "$ref with siblings": ({"$ref": "#/$defs/n", "minimum": 2, "$defs": {"n": INTEGER}}, [2], [1, 2.5]),
    "which draft 7 hides": (
        draft(7, **{"$ref": "#/definitions/n"}, minimum=2, definitions={"n": INTEGER}),
        [1],
        [2.5],
    ),
    "const is not in draft 4": (draft(4, **{"not": {"const": 1}}), [], [1, 2]),
    "escaped pointer": ({"$ref": "#/$defs/a~1b~0%25", "$defs": {"a/b~%": INTEGER}}, [1], ["a"]),
    "$anchor": ({"$ref": "#n", "$defs": {"x": {"$anchor": "n", **INTEGER}}}, [1], ["a"]),
    "id as an anchor": (
        draft(4, items={"$ref": "#n"}, definitions={"x": {"id": "#n", **INTEGER}}),
        [[1]],
        [["a"]],
    ),
    "$id changes the base": (
        {
            "$id": "https://example.com/a/root",
            "$ref": "inner",
            "$defs": {"n": STRING, "i": {"$id": "inner", "$ref": "#/$defs/n", "$defs": {"n": INTEGER}}},
        },
        [1],
        ["a"],
    ),
    "urn": ({"$id": "urn:example:x", "$ref": "urn:example:x#/$defs/n", "$defs": {"n": INTEGER}}, [1], ["a"]),
    "keywords as names": (
        {"properties": {"$ref": INTEGER, "$id": INTEGER}, "enum": [{"$ref": 1}, {"$id": "x"}]},
        [{"$ref": 1}],
        [{"$id": "x"}],
    ),
    "recursion through not": ({"type": "array", "items": {"not": {"$ref": "#"}}}, [[], [1], [[[]]]], [[[]]]),
    "$dynamicRef": (
        {
            "$id": "https://example.com/integers",
            "$ref": "list",
            "$defs": {
                "item": {"$dynamicAnchor": "item", **INTEGER},
                "list": {
                    "$id": "list",
                    "items": {"$dynamicRef": "#item"},
                    "$defs": {"item": {"$dynamicAnchor": "item"}},
                },
            },
        },
        [[1]],
        [["a"]],
    ),
    "$recursiveRef": (
        {
            "$schema": DRAFTS[2019],
            "$id": "https://example.com/short",
            "$recursiveAnchor": True,
            "$ref": "tree",
            "maxItems": 1,
            "$defs": {"tree": {"$id": "tree", "$recursiveAnchor": True, "items": {"$recursiveRef": "#"}}},
        },
        [[[[]]]],
        [[[1, 2]]],
    ),
}


@pytest.mark.parametrize(("schema", "valid", "invalid"), CASES.values(), ids=CASES)
def test_keyword(schema, valid, invalid):
    grammar = read_quietly(schema)
    for values, verdict in ((valid, True), (invalid, False)):
        for value in values:
            assert is_valid(schema, value) == verdict, value
            assert grammar.accepts(dumps(value)) == verdict, value


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"minProperties": 2, "properties": {"a": True}}, '{"x": 1, "x": 2}'),
        ({"minProperties": 2, "properties": {"a": True}}, '{"a": 1, "a": 2}'),
        (
            {"minProperties": 2, "propertyNames": {"anyOf": [{"const": "a"}, {"maxLength": 1}]}},
            '{"a":1,"a":2}',
        ),
        ({"not": {"additionalProperties": STRING}}, '{"x": 1, "x": "a"}'),
        ({"properties": {"a": INTEGER}}, '{"a": 1, "\\u0061": "x"}'),
        ({"properties": {"é": INTEGER}}, '{"\\u00e9": "x"}'),
        ({"properties": {"🐙": INTEGER}}, '{"\\ud83d\\udc19": "x"}'),
        ({"properties": {"a/b": INTEGER}}, '{"a\\/b": "x"}'),
        ({"properties": {"\n": INTEGER}}, '{"\\u000a": "x"}'),
        ({"minLength": 2}, '"\\ud83d\\udc19"'),
    ],
)
def test_repeated_keys_and_escapes_get_nothing_past(schema, text):
    assert not is_valid(schema, json.loads(text))
    assert not read_quietly(schema).accepts(text)


def test_dependencies_in_a_later_draft_holds_under_both_readings():
    schema = {"type": "object", "dependencies": {"a": ["b"]}}
    assert read_quietly(schema).accepts('{"a": 1, "b": 1}')
    assert not read_quietly(schema).accepts('{"a": 1}')
    assert not read_quietly({"not": schema}).accepts('{"a": 1}')


@pytest.mark.parametrize("keyword", ["oneOf", "allOf"])
def test_tagged_branches_do_not_multiply(keyword):
    def grammar(count):
        branches = [tagged(f"k{index}", **{f"p{index}": INTEGER}) for index in range(count)]
        if keyword == "allOf":
            branches = [{"if": tagged(f"k{at}"), "then": branch} for at, branch in enumerate(branches)]
        return read_quietly({"type": "object", keyword: branches})

    large = grammar(24)
    assert large.accepts('{"kind": "k23", "p23": 1}')
    assert not large.accepts('{"kind": "k23", "p23": ""}')
    assert len(large.rules) <= 2 * len(grammar(12).rules)


@pytest.mark.parametrize(
    "extra", [{}, {"required": ["p40"]}, {"minProperties": 1}, {"maxProperties": 2}], ids=str
)
def test_long_lists_of_optional_properties(extra):
    names = [f"p{index}" for index in range(70)]
    schema = {"properties": dict.fromkeys(names, INTEGER), "dependentRequired": {"p3": ["p20"]}, **extra}
    grammar, rng = read_quietly(schema), random.Random(0)
    for _ in range(150):
        chosen = {*rng.sample(range(70), rng.randrange(3)), *rng.sample([3, 20, 31, 32, 40, 70], 2)}
        value = {f"p{index}": rng.choice([1, 1, 1, 1, "a"]) for index in sorted(chosen)}
        assert grammar.accepts(dumps(value)) == is_valid(schema, value), value
