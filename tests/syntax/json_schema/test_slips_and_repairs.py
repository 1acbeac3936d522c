import json

import pytest

import grammarc
from grammarc.checks.lint import find_mistakes
from grammarc.syntax import read_quietly
from grammarc.syntax.json_schema.vocabulary import KEYWORDS

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
RECORD = {"type": "object", "properties": {"a": STRING}}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
CONSTANTS = [{"const": number} for number in range(300)]


def record(**properties):
    return {"type": "object", "properties": properties}


def defining(value, holder="$defs"):
    return {holder: {"A": {"const": value}}}


def reference(holder="$defs"):
    return {"$ref": f"#/{holder}/A"}


SLIPS = [
    ({"name": "f", "strict": True, "schema": RECORD}, "/schema", 'value of "schema"'),
    ({"name": "f", "parameters": RECORD, "required": ["a"]}, "/parameters", 'value of "parameters"'),
    ({"name": "f", "input_schema": RECORD}, "/input_schema", '"input_schema"'),
    ({"outputSchema": STRING, "inputSchema": RECORD}, "/inputSchema", '"inputSchema"'),
    ({"function": {"name": "f", "parameters": RECORD}}, "/function", '"parameters" in "function"'),
    (record(a={"in": "query", "schema": STRING}), "/properties/a/schema", '"schema"'),
    ({"name": "Ada", "age": 36}, "/name", "any JSON"),
    ({"city": STRING}, "/city", "any JSON"),
    (record(a={**STRING, "nullable": True}), "/properties/a/nullable", '"null"'),
    ({**reference(), **defining(1), "nullable": True}, "/nullable", "lenient"),
    ({"type": ["string", "null"], "enum": ["a"], "nullable": True}, "/nullable", "lenient"),
    ({**STRING, "maxlength": 3}, "/maxlength", "maxLength?"),
    ({**STRING, "min_length": "3"}, "/min_length", "minLength?"),
    ({**STRING, "maxLenght": 3}, "/maxLenght", "maxLength?"),
    ({**RECORD, "require": ["a"]}, "/require", "required?"),
    ({**RECORD, "additionalProperty": False}, "/additionalProperty", "additionalProperties?"),
    ({"items": {"tpye": "string"}}, "/items/tpye", "type?"),
    ({"items": {"ref": "#"}}, "/items/ref", "$ref?"),
    ({"Const": 1}, "/Const", "const?"),
    (
        {"$ref": "#/$defs/A", "$defs": {"A": {"$ref": "#/x", "minimun": 1}}, "x": {}},
        "/$defs/A/minimun",
        "minimum?",
    ),
    ({"anyOf": [*CONSTANTS, {"const": "a", "Type": "string"}]}, "/anyOf/300/Type", "type?"),
]
SOUND = [
    {},
    {"title": "Anything", "x-owner": "us", "$defs": {"A": STRING}},
    record(nullable={"type": "boolean"}, schema=RECORD, maxlength=INTEGER, parameters=RECORD),
    {**RECORD, "schema": RECORD, "name": "f"},
    {"const": {"nullable": True, "maxlength": 1}, "default": {"schema": RECORD}},
    {"contentSchema": RECORD},
    {**STRING, "nullable": False},
    {"type": ["string", "null"], "nullable": True},
    {"anyOf": [STRING, {"type": "null", "title": "None"}], "nullable": True},
    {**STRING, "_format": "date", "x-pattern": "a", "maxLength": 1, "maxlength": 1},
    {
        **STRING,
        "item": "sword",
        "count": 1,
        "note": {},
        "menu": [],
        "allow": ["a"],
        "ref": "p. 4",
        "form": True,
    },
    record(a={"types": "many", "dtype": "int", "enumNames": ["a"], "readonly": True}),
]
# As written; as meant; the pointers of the repairs.
REPAIRS = [
    ({**STRING, "nullable": True}, {"type": ["string", "null"]}, ["/nullable"]),
    ({**STRING, "enum": ["a"], "nullable": True}, {"enum": ["a", None]}, ["/nullable"]),
    ({**DRAFT_7, **reference(), **defining(1), "nullable": True}, {"enum": [1, None]}, ["/nullable"]),
    (
        {"anyOf": [*CONSTANTS, {"const": "a", "nullable": True}]},
        {"enum": [*range(300), "a", None]},
        ["/anyOf/300/nullable"],
    ),
    ({"type": "int"}, INTEGER, ["/type"]),
    ({"type": ["STRING", "float", None]}, {"type": ["string", "number", "null"]}, ["/type"]),
    (
        {"type": "List[str]", "items": {"type": "bool"}},
        {"type": "array", "items": {"type": "boolean"}},
        ["/items/type", "/type"],
    ),
    ({"type": "any"}, {}, ["/type"]),
    ({"type": None}, {"type": "null"}, ["/type"]),
    ({**RECORD, "required": None}, RECORD, ["/required"]),
    ({"type": None, "$ref": None, "const": None}, {"type": "null"}, ["/$ref", "/type"]),
    (record(a={"$ref": None}), record(a={}), ["/properties/a/$ref"]),
    (
        {"allOf": [{**RECORD, "additionalProperties": None}], "unevaluatedProperties": False},
        {**RECORD, "additionalProperties": False},
        ["/allOf/0/additionalProperties"],
    ),
    (
        {**record(a={**STRING, "required": True}, b={"required": False}, c={}), "required": ["c"]},
        {**record(a=STRING, b={}, c={}), "required": ["a", "c"]},
        ["/properties/a/required", "/properties/b/required"],
    ),
    (
        {**record(a={**record(b={"required": True}), "required": True}), "required": True},
        {**record(a={**record(b={}), "required": ["b"]}), "required": ["a"]},
        ["/properties/a/properties/b/required", "/properties/a/required", "/required"],
    ),
    (
        record(a={**defining(1), "items": reference()}, b={**defining(2), **reference()}),
        record(a={"items": {"const": 1}}, b={"const": 2}),
        ["/properties/a/items/$ref", "/properties/b/$ref"],
    ),
    (
        record(a={**defining(1), **record(b={**defining(2), "items": reference()})}),
        record(a=record(b={"items": {"const": 2}})),
        ["/properties/a/properties/b/items/$ref"],
    ),
    (
        record(a=defining(1, "definitions"), b=reference("definitions")),
        record(a={}, b={"const": 1}),
        ["/properties/b/$ref"],
    ),
    ({**defining(1), "items": {**defining(2), **reference()}}, {"items": {"const": 1}}, []),
    (record(nullable=STRING, required=STRING), record(nullable=STRING, required=STRING), []),
]
PLAIN = [None, True, 1, 2, 1.5, "a", "b", [], [1], [2], [True], {}]
VALUES = [
    *PLAIN,
    *({key: value} for key in "abc" for value in PLAIN),
    *({"a": {"b": value}} for value in PLAIN),
    *({"a": "a", "c": value} for value in PLAIN),
]


@pytest.mark.parametrize(("schema", "pointer", "advice"), SLIPS)
def test_a_slip_gets_one_warning_which_lint_reports(schema, pointer, advice):
    (warning,) = read_quietly(json.dumps(schema), syntax="json-schema").warnings
    assert (warning.pointer, advice in warning.message) == (pointer, True)
    assert [finding.location.pointer for finding in find_mistakes(schema)] == [pointer]


@pytest.mark.parametrize("lenient", [False, True])
@pytest.mark.parametrize("schema", SOUND)
def test_a_sound_schema_gets_none(schema, lenient):
    assert read_quietly(schema, lenient=lenient).warnings == ()


@pytest.mark.parametrize("keyword", sorted(keyword for keyword in KEYWORDS if "$" not in keyword))
def test_no_keyword_is_taken_for_its_neighbour(keyword):
    (warning,) = read_quietly({keyword.upper(): 1}).warnings
    assert warning.message.endswith(f"did you mean {keyword}?")


@pytest.mark.parametrize(("written", "meant", "pointers"), REPAIRS)
def test_repairs(written, meant, pointers):
    repaired = read_quietly(json.dumps(written), syntax="json-schema", lenient=True)
    expected = read_quietly(meant)
    assert [
        text for text in map(json.dumps, VALUES) if repaired.accepts(text) != expected.accepts(text)
    ] == []
    assert sorted(warning.pointer for warning in repaired.warnings) == pointers
    assert all("is repaired" in warning.message for warning in repaired.warnings)


@pytest.mark.parametrize(
    ("schema", "advice"),
    [
        ({"type": "int"}, 'write "integer", or pass lenient'),
        ({"required": None}, "remove it, or pass lenient"),
        (record(a={"required": True}), "parent's required, or pass lenient"),
        (record(a={**defining(1), **reference()}), "write '#/properties/a/$defs/A', or pass lenient"),
    ],
)
def test_without_lenient_the_error_gives_the_repair(schema, advice):
    with pytest.raises(grammarc.GrammarError) as caught:
        read_quietly(schema)
    assert advice in caught.value.message


@pytest.mark.parametrize(
    ("schema", "advice"),
    [
        ({"type": "colour"}, "use object, array"),
        ({"type": ["int", {}]}, "unknown type"),
        ({"type": "function", "function": {"parameters": RECORD}}, '"parameters" in "function"'),
        ({"type": "json_schema", "json_schema": {"schema": RECORD}}, '"schema" in "json_schema"'),
        ({**record(a={"required": True}), "required": "a"}, "an array of names"),
        (record(a=defining(1), b=defining(2), c=reference()), "several subschemas"),
        (record(a=defining(1), b={"$ref": "#/$defs/A/items"}), "correct it"),
        (record(a=defining(1), b={"$ref": "#A"}), "correct it"),
    ],
)
def test_lenient_does_not_guess(schema, advice):
    with pytest.raises(grammarc.GrammarError) as caught:
        read_quietly(schema, lenient=True)
    assert advice in caught.value.message


def test_the_parameters_of_tools_are_repaired():
    count = {"type": "int", "nullable": True, "required": True}
    job = {**defining("fast"), **record(speed=reference())}
    tools = [{"name": "act", "parameters": {**record(n=count, job=job), "required": None}}]
    with pytest.warns(grammarc.GrammarWarning, match="tool 'act': .* is repaired") as caught:
        grammar = grammarc.ToolCalls(tools, format="hermes", choice="required", lenient=True).grammar
    assert len(caught) == 5
    assert all(warning.message.pointer.startswith("/0/parameters/") for warning in caught)

    def accepts(**arguments):
        return grammar.accepts(
            f"<tool_call>\n{json.dumps({'name': 'act', 'arguments': arguments})}\n</tool_call>"
        )

    assert accepts(n=None) and accepts(n=1, job={"speed": "fast"})
    assert not (accepts() or accepts(n="1") or accepts(n=1, job={"speed": "warp"}))
