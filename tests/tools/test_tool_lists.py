"""The ways to spell a list of tools."""

import json
from typing import Annotated, Literal

import pydantic
import pytest

import grammarc
from support.tool_calls import reply

SCHEMA = {"type": "object", "properties": {"room": {"type": "string"}}, "required": ["room"]}
ABOUT = {"name": "act", "description": "Acts."}
MCP = ABOUT | {"inputSchema": SCHEMA, "outputSchema": {}, "icons": [{"src": "data:"}], "title": "Act"}
GEMINI = ABOUT | {
    "parameters": {"type": "OBJECT", "properties": {"room": {"type": "STRING"}}, "required": ["room"]}
}


class SdkTool(pydantic.BaseModel):
    name: str
    description: str
    title: str | None = None
    input_schema: dict = pydantic.Field(alias="inputSchema")


def verdicts(tools, *calls):
    grammar = grammarc.ToolCalls(tools, format="hermes").grammar
    return [grammar.accepts(reply("hermes", ("act", arguments))) for arguments in calls]


@pytest.mark.parametrize(
    "tools",
    [
        [MCP],
        {"tools": [MCP], "nextCursor": "2"},
        {"jsonrpc": "2.0", "id": 1, "result": {"tools": [MCP]}},
        [ABOUT | {"input_schema": SCHEMA, "type": "custom", "cache_control": {"type": "ephemeral"}}],
        [GEMINI],
        [{"functionDeclarations": [GEMINI]}],
        {"function_declarations": [ABOUT | {"parameters_json_schema": SCHEMA}]},
        {"tools": [{"functionDeclarations": [ABOUT | {"parametersJsonSchema": SCHEMA}]}]},
    ],
)
def test_each_spelling_gives_the_same_tool(tools, tmp_path):
    (path := tmp_path / "tools.json").write_text(json.dumps(tools))
    for given in (tools, path):
        [tool] = grammarc.ToolCalls(given, format="hermes").definitions
        assert tool.function == ABOUT | {"parameters": SCHEMA}
    assert verdicts(tools, {"room": "attic"}, {}) == [True, False]


def test_the_objects_of_an_sdk():
    assert verdicts([SdkTool(**ABOUT, inputSchema=SCHEMA)], {"room": "attic"}, {}) == [True, False]


def test_geminis_schemas():
    properties = {
        "my_floor": {"type": "INTEGER", "format": "enum", "enum": ["1", "2"], "nullable": True},
        "tags": {"type": "ARRAY", "items": {"ref": "#/defs/tag"}, "max_items": "1"},
    }
    parameters = {"type": "OBJECT", "properties": properties, "defs": {"tag": {"type": "STRING"}}}
    calls = {"my_floor": 2, "tags": ["a"]}, {"my_floor": None}, {"my_floor": "1"}, {"tags": ["a", "b"]}
    assert verdicts([ABOUT | {"parameters": parameters}], *calls) == [True, True, False, False]


def test_a_function_a_method_and_a_class():
    def act(room: Literal["attic"], *, _floor: Annotated[int, pydantic.Field(ge=0)] = 0):
        """Acts."""

    class House:
        def act(self, room: "Literal['attic']", _floor: pydantic.NonNegativeInt = 0): ...

    model = pydantic.create_model(
        "act", __doc__="Acts.", room=Literal["attic"], floor=(int, pydantic.Field(0, alias="_floor", ge=0))
    )
    for tool in (act, House().act, model):
        calls = {"room": "attic"}, {"_floor": 1, "room": "attic"}, {"room": "attic", "_floor": -1}, {}
        assert verdicts([tool], *calls) == [True, True, False, False]
    for tool in (act, model):
        [shown] = grammarc.ToolCalls([tool], format="hermes").definitions
        assert shown.function["description"] == "Acts."
        assert list(shown.function["parameters"]["properties"]) == ["room", "_floor"]


def test_a_function_whose_arguments_have_no_names():
    def act(*rooms: str): ...

    with pytest.raises(grammarc.ArgumentError, match="rooms cannot be given by name"):
        verdicts([act])
