"""Overlapping key patterns and long lists of options, against `jsonschema` and against the plain ways."""

import json
import random

import pytest

import grammarc
from grammarc.grammar.analysis import reachable_parts
from grammarc.grammar.expressions import Graph
from grammarc.syntax import read_quietly
from grammarc.syntax.json_schema import algebra, keywords, members
from support.regexes import seeds
from support.schemas import DRAFTS, PATTERNS, STRINGS, draw_documents, dumps, is_valid, key_orders

VALUES = [None, 1, 2, 7, "", "a", "abc", "a@b", [], [1], ["a", "b"], {}, {"x": 1}, {"y": "a"}]
PARTS = [
    *({"maxLength": n} for n in range(3)),
    *({"type": "array", "items": {"type": "integer"}, "maxItems": n} for n in range(2)),
    *({"properties": {name: {"type": "integer"}}} for name in "xy"),
    *({"type": "string"}, {"minimum": 2}, {"enum": [1, 2, "a"]}, {"format": "email"}, True, False),
]


def overlapping(rng):
    def patterns(count):
        chosen = rng.sample([*PATTERNS, "^[ab]{1,2}$"], count)
        return {"patternProperties": {pattern: rng.choice(PARTS) for pattern in chosen}}

    names = [
        {"maxLength": 2},
        {"minLength": 2},
        {"pattern": "^[^b]"},
        {"enum": STRINGS[:5]},
        {"format": "date"},
    ]
    further = [
        {"additionalProperties": rng.choice([False, *PARTS])},
        {"unevaluatedProperties": rng.choice([False, *PARTS])},
        {"properties": {"ab": rng.choice(PARTS), "a": {}}},
        {"propertyNames": rng.choice(names)},
        {"required": ["b"]},
        {"allOf": [patterns(2) | {"additionalProperties": rng.choice(PARTS)}]},
        {rng.choice(["minProperties", "maxProperties"]): 1},
    ]
    schema = {"type": "object", **patterns(3)}
    if rng.random() < 0.3:
        # The plain way remembers which regions meet a clause, so they must be few.
        schema = {"type": "object", **patterns(1), "not": patterns(2)}
        further.pop(-2)
    for more in rng.sample(further, rng.randrange(4)):
        schema |= more
    return schema


@pytest.mark.parametrize("closed", [False, True], ids=["open", "closed"])
def test_merged_regions_allow_the_same_objects(monkeypatch, closed):
    verdicts, merged = [], 0
    for seed in seeds(60):
        rng = random.Random(seed)
        schema, grammars = overlapping(rng), []
        for few_cases in (1000, -1):
            monkeypatch.setattr(members, "_FEW_CASES", few_cases)
            grammars.append(read_quietly(schema, closed_objects=closed))
        merged += any(":member-" in name for name in grammars[1].rules)
        for _ in range(25):
            value = {key: rng.choice(VALUES) for key in rng.sample(STRINGS, rng.choice([1, 1, 2]))}
            plain, fast = (
                any(each.accepts(dumps(order)) for order in key_orders(value)) for each in grammars
            )
            assert plain == fast, (schema, value)
            assert not fast or is_valid(schema, value), (schema, value)
            verdicts.append(fast)
    assert merged > 20 and 0.1 < sum(verdicts) / len(verdicts) < 0.9


def ten_patterns(value):
    words = ["name", "mail", "addr", "city", "code", "date", "time", "user", "host", "path"]
    return {"type": "object", "patternProperties": {word: value(n) for n, word in enumerate(words)}}


@pytest.mark.parametrize(
    "value",
    [
        lambda n: {"type": "string", "maxLength": n},
        lambda n: {"type": "array", "items": {"type": "null"}, "maxItems": n},
        lambda n: {"type": "object", "properties": {"x": {"format": "email"}}},
    ],
    ids=["strings", "arrays", "objects"],
)
def test_ten_unanchored_patterns_make_a_small_grammar(value):
    schema = ten_patterns(value) | {"additionalProperties": False, "propertyNames": {"maxLength": 12}}
    grammar = read_quietly(schema)
    assert sum(len(part.edges) for part in reachable_parts(grammar) if isinstance(part, Graph)) < 2_500
    documents = [json.loads(text) for text in draw_documents(schema, random.Random(0), 12)]
    assert any(documents) and all(is_valid(schema, document) for document in documents)


def test_values_that_differ_for_every_set_of_patterns_are_refused():
    with pytest.raises(grammarc.LimitError, match="overlapping patternProperties"):
        schema = ten_patterns(lambda n: {"required": [f"r{n}"]})
        read_quietly(schema, limits=grammarc.Limits(max_regex_states=5_000))


def test_a_tool_s_overlapping_keys_hold_no_marker():
    inner = ten_patterns(lambda n: {"type": "integer", "maximum": n % 2})
    tool = {"name": "f", "parameters": {"type": "object", "properties": {"a": inner}}}
    accepts = grammarc.ToolCalls([tool], format="hermes").grammar.accepts
    call = '<tool_call>\n{"name": "f", "arguments": {"a": {"%s": %d}}}\n</tool_call>'
    assert accepts(call % ("email", 1)) and accepts(call % ("mailname", 0))
    assert not accepts(call % ("mailname", 1)) and not accepts(call % ("mail</tool_call>", 1))


@pytest.mark.parametrize("keyword", ["oneOf", "anyOf"])
@pytest.mark.parametrize("draft", [4, 2020])
def test_constants_are_gathered_without_changing_what_is_valid(monkeypatch, keyword, draft):
    monkeypatch.setattr(keywords, "_MANY_OPTIONS", 0)
    values = ["a", "b", "", 0, 1, 2, True, None]
    for seed in seeds(40):
        rng = random.Random(seed)
        beside = [{}, {}, {"title": "t"}, {"type": "string"}, {"type": "integer"}, {"minLength": 1}]
        options = [
            rng.choice([{"const": value}, {"enum": [value]}, {"enum": [value, 2]}]) | rng.choice(beside)
            for value in rng.choices(values, k=4)
        ]
        schema = {"$schema": DRAFTS[draft], keyword: options}
        grammar = read_quietly(schema)
        for value in values:
            assert grammar.accepts(dumps(value)) == is_valid(schema, value), (schema, value)


def test_tags_only_save_work(monkeypatch):
    tags = [{"const": "a"}, {"const": "b"}, {"enum": ["a", 1]}, {"const": True}, {"type": "string"}, False]
    for seed in seeds(40):
        rng = random.Random(seed)
        options = [
            {"properties": {name: rng.choice(tags) for name in rng.sample("tu", rng.randint(1, 2))}}
            | {"required": rng.sample("tu", rng.randrange(3))}
            for _ in range(4)
        ]
        found = []
        for many in (0, 1000):
            monkeypatch.setattr(algebra, "_MANY_OPTIONS", many)
            found.append(repr(read_quietly({"oneOf": options}).rules))
        assert found[0] == found[1], options


def test_hundreds_of_tagged_objects_are_not_compared_in_pairs():
    options = [{"properties": {"t": {"const": n}}, "required": ["t"]} for n in range(300)]
    grammar = read_quietly({"type": "object", "oneOf": options}, limits=grammarc.Limits(max_schema_cases=300))
    assert grammar.accepts('{"t": 299}') and not grammar.accepts('{"t": 300}')
