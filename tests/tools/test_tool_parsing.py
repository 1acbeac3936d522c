"""Replies to messages: the formats' own examples, the slips of models, and replies that are cut off."""

import json
import pickle
from functools import cache

import pytest

import grammarc
from support.tool_calls import (
    CLOCK,
    CLOSING_TAG,
    FIRST_FORMATS,
    FORECAST,
    FORMATS,
    INTEGER,
    NEXT_MESSAGE,
    STRING,
    call_text,
    calls_in,
    element,
    is_parallel,
    reasons,
    reply,
    streamed,
    tool,
    tool_calls,
    xml_call,
)

tools_for = cache(lambda format: tool_calls([FORECAST, CLOCK], format))
GRAZ = ("forecast", {"city": "Graz", "days": 3})
OSLO = ("forecast", {"city": "Oslo"})
NOW = ("clock", {})
THOUGHT = "<|channel|>analysis<|message|>Hm."
FINAL = "<|channel|>final<|message|>Hi"
CITY, DAYS = '<rfl:parameter name="city">\nGraz', '<rfl:parameter name="days">\n3'
GRAZ_JSON = '{"city": "Graz", "days": 3}'


def parse(tools, text):
    message = tools.parse(text)
    for cut in range(len(text)):
        assert streamed(tools, [text[:cut], text[cut:]]) == message
    assert streamed(tools, text) == message
    return message


@pytest.mark.parametrize("format", FIRST_FORMATS)
def test_reasoning_and_two_calls(format):
    assert parse(tools_for(format), reply(format, GRAZ, OSLO, reasoning="Two cities.")) == {
        "role": "assistant",
        "content": None,
        "reasoning_content": "Two cities.",
        "tool_calls": [
            {"id": "call_0", "type": "function", "function": {"name": "forecast", "arguments": GRAZ_JSON}},
            {
                "id": "call_1",
                "type": "function",
                "function": {"name": "forecast", "arguments": '{"city": "Oslo"}'},
            },
        ],
    }


@pytest.mark.parametrize(
    ("format", "text", "reasoning", "content", "calls"),
    [
        (
            "harmony-xml",
            f"{THOUGHT}{NEXT_MESSAGE}{THOUGHT}{NEXT_MESSAGE}{FINAL}<|return|>",
            "Hm.\nHm.",
            "Hi",
            [],
        ),
        ("harmony-xml", f"{THOUGHT}<|start|>assistant{FINAL}", "Hm.", "Hi", []),
        ("harmony-xml", f"{THOUGHT}<|constrain|><|start|>assistant{FINAL}", "Hm.", "Hi", []),
        ("harmony-xml", f"{THOUGHT}<|constrain|>{reply('harmony-xml', OSLO)}", "Hm.", None, [OSLO]),
        ("harmony-xml", f"{THOUGHT}{FINAL}", "Hm.", "Hi", []),
        ("harmony-xml", f"{THOUGHT}{NEXT_MESSAGE}<|chan", "Hm.", None, []),
        ("harmony-xml", f"{THOUGHT}{NEXT_MESSAGE}Hi<|return|>", "Hm.", "Hi", []),
        ("harmony-xml", " to be </s> a < b <", None, " to be </s> a < b <", []),
        ("harmony-xml", " to=be or not<|return|>", None, " to=be or not", []),
        ("harmony-xml", " to", None, " to", []),
        ("harmony-xml", "", None, None, []),
        ("harmony-xml", f"{FINAL} {CLOSING_TAG}<|return|>", None, f"Hi {CLOSING_TAG}", []),
        ("harmony-xml", "<|channel|>final <|constrain|>json<|message|>{}<|return|>", None, "{}", []),
        ("harmony-xml", xml_call("forecast", f"{CITY}\n{DAYS}\n<|call|>"), None, None, [GRAZ]),
        ("harmony-xml", xml_call("forecast", f"{CITY}\n{DAYS}<|end|>"), None, None, [GRAZ]),
        (
            "harmony-xml",
            xml_call("forecast", f"{CITY}{CLOSING_TAG}\n{DAYS}{CLOSING_TAG}<|call|>"),
            None,
            None,
            [GRAZ],
        ),
        (
            "harmony-xml",
            xml_call("forecast", f"{CITY}{CLOSING_TAG}{DAYS}<|call|>".replace("\n", "")),
            None,
            None,
            [GRAZ],
        ),
        ("harmony-xml", xml_call("clock", "<|call|>").lstrip(), None, None, [("clock", {})]),
        (
            "harmony-xml",
            reply("harmony-xml", ("other", {"a": 1, "b": "x"})),
            None,
            None,
            [("other", {"a": 1, "b": "x"})],
        ),
        (
            "harmony",
            f"<|channel|>commentary to=functions.forecast <|constrain|>json<|message|>{GRAZ_JSON}<|call|>",
            None,
            None,
            [GRAZ],
        ),
        (
            "harmony",
            f"<|channel|>commentary to=functions.forecast json<|message|>{GRAZ_JSON}<|call|>",
            None,
            None,
            [GRAZ],
        ),
        (
            "harmony",
            " to=functions.clock<|channel|>commentary<|message|><|call|>",
            None,
            None,
            [("clock", {})],
        ),
        (
            "harmony",
            f"<|channel|>commentary<|message|>Hi{NEXT_MESSAGE}{reply('harmony', OSLO)}",
            None,
            "Hi",
            [OSLO],
        ),
        (
            "harmony",
            f"{reply('harmony', GRAZ)}<|start|>assistant{reply('harmony', OSLO)}",
            None,
            None,
            [GRAZ, OSLO],
        ),
        ("hermes", f"One moment.\n{reply('hermes', OSLO)}<|im_end|>", None, "One moment.", [OSLO]),
        (
            "hermes",
            "<think>a <tool_call> b</think>\n\n  Hi\n\nthere\n",
            "a <tool_call> b",
            "  Hi\n\nthere\n",
            [],
        ),
        (
            "hermes",
            f'<tool_call>{{"arguments":{GRAZ_JSON},"name":"forecast"}}</tool_call>',
            None,
            None,
            [GRAZ],
        ),
        ("hermes", '<tool_call>{"name": "clock"}</tool_call>', None, None, [("clock", {})]),
        (
            "hermes",
            '<tool_call>{"name": "clock", "arguments": "{}"}</tool_call>',
            None,
            None,
            [("clock", {})],
        ),
        ("hermes", '<tool_call>{"name": "clock", "arguments": {}}<|im_end|>', None, None, [("clock", {})]),
        (
            "hermes",
            reply("hermes", ("f", {"a": '}"</tool_call>'})),
            None,
            None,
            [("f", {"a": '}"</tool_call>'})],
        ),
        ("hermes", "<tool_call>sorry</tool_call>", None, "<tool_call>sorry</tool_call>", []),
        ("hermes", "Hi<|end_of_text|>", None, "Hi", []),
        ("harmony", f"<|channel|>commentary{THOUGHT}{NEXT_MESSAGE}{FINAL}", "Hm.", "Hi", []),
        ("harmony", f"<|channel|>commentary to=assistant{THOUGHT}", "Hm.", None, []),
        (
            "harmony",
            "<|channel|>commentary to=functions.clock<|channel|>commentary<|message|><|call|>",
            None,
            None,
            [NOW],
        ),
        ("qwen3-coder", "<think>Hm.<tool_call><function=clock></function></tool_call>", "Hm.", None, [NOW]),
        (
            "qwen3-coder",
            "<function=forecast>\n<parameter=city>\nOslo\n</function>\n</tool_call>",
            None,
            None,
            [OSLO],
        ),
        ("glm", "</think>Hi\n<tool_call>clock\n</tool_call><|observation|>", None, "Hi", [NOW]),
        ("llama3", '<|python_tag|>{"name":"clock","parameters":{}}<|eom_id|>', None, None, [NOW]),
        ("llama3", '{"city": "Oslo"}', None, '{"city": "Oslo"}', []),
        (
            "mistral-nemo",
            '[TOOL_CALLS] [{"arguments": {}, "name": "clock"}, {"name": "clock"}]',
            None,
            None,
            [NOW, NOW],
        ),
        (
            "lfm2",
            "<|tool_call_start|>[f(a='it's', b=[None,], c='\\d\\x41',)]<|tool_call_end|>",
            None,
            None,
            [("f", {"a": "it's", "b": [None], "c": "\\dA"})],
        ),
        ("gemma4", "<|tool_call>call:forecast{ city: Oslo }<tool_call|><|tool_response>", None, None, [OSLO]),
    ],
)
def test_variants_and_slips(format, text, reasoning, content, calls):
    message = parse(tools_for(format), text)
    assert (message["reasoning_content"], message["content"], calls_in(message)) == (
        reasoning,
        content,
        calls,
    )


@pytest.mark.parametrize("end", ["return", "endoftext", "im_end", "fim_pad", "repo_name", "file_sep"])
def test_every_end_token_finishes_a_call(end):
    assert calls_in(tools_for("harmony-xml").parse(f"{call_text('harmony-xml', *GRAZ)}<|{end}|>")) == [GRAZ]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("reasoning", [None, "Hm."])
def test_a_call_cut_off_anywhere_is_open(format, reasoning):
    text = reply(format, GRAZ, reasoning=reasoning)
    opening = {"hermes": "<tool_call>", "harmony": " to=", "harmony-xml": " to="}.get(format, "fore")
    end = len(text) if format in FIRST_FORMATS else text.rindex("3") + 1
    for cut in range(text.index(opening) + len(opening), end):
        message = tools_for(format).parse(text[:cut])
        [call] = message["tool_calls"]
        assert call["open"] is True and message["content"] is None
        assert GRAZ_JSON.startswith(call["function"]["arguments"])
        assert format != "harmony-xml" or not call["function"]["arguments"].endswith("}")


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (STRING, "3", "3"),
        (STRING, '\n "a" \\n\n', '\n "a" \\n\n'),
        (STRING, "", ""),
        (STRING, f"a {CLOSING_TAG} b", f"a {CLOSING_TAG} b"),
        (INTEGER, " 3 ", 3),
        (INTEGER, "three", "three"),
        ({"type": "number"}, "NaN", "NaN"),
        ({"type": "array"}, "[" * 5000, "[" * 5000),
        ({"type": ["string", "null"]}, "null", None),
        ({"type": ["string", "null"]}, "3", "3"),
        ({"type": ["string", "null"]}, '"a"', '"a"'),
        ({"type": ["string", "integer"]}, "3", 3),
        ({"type": ["string", "integer"]}, "3.5", "3.5"),
        ({"type": ["string", "integer"]}, "3.0", 3),
        ({"type": ["string", "array"]}, "[1 ,   2]", [1, 2]),
        ({"anyOf": [STRING, INTEGER | {"minimum": 5}]}, "3", "3"),
        ({"enum": ["1", 2]}, "1", "1"),
        ({"$ref": "#/$defs/n"}, "3", 3),
        ({}, '{"a": true}', {"a": True}),
    ],
    ids=lambda value: str(value)[:30],
)
def test_the_schema_types_each_value(schema, text, value):
    tools = grammarc.ToolCalls([tool("f", {"v": schema}, **{"$defs": {"n": INTEGER}})], format="harmony-xml")
    [(_, arguments)] = calls_in(tools.parse(xml_call("f", element("v", text) + "<|call|>")))
    assert json.dumps(arguments) == json.dumps({"v": value})


@pytest.mark.parametrize("format", FORMATS)
def test_names_that_look_like_markup_stay_text(format):
    names = ["x", "x json", 'say "hi"', "<b>", "a to=b", "天気", 'q">', "<|"]
    tools = tool_calls([tool(name, {name: INTEGER}) for name in names], format)
    each = [(name, {name: 1}) for name in names]
    for calls in [each] if is_parallel(format) else [[call] for call in each]:
        assert tools.grammar.accepts(reply(format, *calls))
        assert calls_in(tools.parse(reply(format, *calls))) == calls
    if format == "harmony":
        for name in names:
            for kind in ("json", "<|constrain|>json"):
                text = f"<|channel|>commentary to=functions.{name} {kind}<|message|>{{}}<|call|>"
                assert calls_in(tools.parse(text)) == [(name, {})]


def test_a_later_argument_may_decide_the_type_of_an_earlier_one():
    cases = [
        {"properties": {"v": schema, "kind": {"const": kind}}, "required": ["v", "kind"]}
        for kind, schema in (("text", STRING), ("count", INTEGER))
    ]
    tools = grammarc.ToolCalls([{"name": "f", "parameters": {"oneOf": cases}}], format="harmony-xml")
    for arguments in ({"v": "3", "kind": "text"}, {"v": 3, "kind": "count"}):
        text = reply("harmony-xml", ("f", arguments))
        assert calls_in(pickle.loads(pickle.dumps(tools)).parse(text)) == [("f", arguments)]


@pytest.mark.parametrize("format", list(filter(reasons, FORMATS)))
def test_text_and_string_arguments_stream_before_they_end(format):
    text, stream = reply(format, OSLO, reasoning="Let me see"), tools_for(format).stream()
    first, second = text.index(" see"), text.index("slo")
    assert stream.feed(text[:first]) == [{"role": "assistant", "reasoning_content": "Let me"}]
    parts = [part for delta in stream.feed(text[first:second]) for part in delta.get("tool_calls", ())]
    assert parts[0] == {
        "index": 0,
        "id": tools_for(format).parse(text)["tool_calls"][0]["id"],
        "type": "function",
        "function": {"name": "forecast", "arguments": ""},
    }
    assert "".join(part["function"]["arguments"] for part in parts) == '{"city": "O'
    assert stream.close() == [{"tool_calls": [{"index": 0, "open": True}]}]
    assert stream.close() == []
    with pytest.raises(grammarc.ArgumentError, match="closed"):
        stream.feed("a")
    with pytest.raises(grammarc.ArgumentError, match="must be a str"):
        tools_for(format).parse(b"a")


@pytest.mark.parametrize(
    ("format", "ids"),
    [
        ("mistral", ["call00000", "call00001"]),
        ("mistral-small", ["abcdefgh0", "abcdefgh1"]),
        ("kimi-k2", ["functions.clock:0", "functions.forecast:1"]),
    ],
)
def test_ids_are_of_the_kind_that_the_template_needs_and_never_repeat(format, ids):
    tools = tools_for(format)
    assert [call["id"] for call in tools.parse(reply(format, NOW, OSLO))["tool_calls"]] == ids
    assert len({call["id"] for call in tools.parse(reply(format, NOW) * 2)["tool_calls"]}) == 2


def test_with_no_marker_only_a_valid_call_is_not_the_response():
    tools = tool_calls([FORECAST], "llama3", response_schema={"type": "object"})
    assert calls_in(parse(tools, reply("llama3", OSLO))) == [OSLO]
    for text in ('{"name": "Ann"}', reply("llama3", ("forecast", {})), reply("llama3", NOW)):
        assert tools.grammar.accepts(text) and parse(tools, text)["content"] == text


@pytest.mark.parametrize("format", FORMATS)
def test_a_parser_can_be_copied_in_the_middle_of_a_call(format):
    text, stream = reply(format, GRAZ, reasoning="Hm."), tools_for(format).stream()
    stream.feed(text[: (cut := text.index("raz"))])
    copy = pickle.loads(pickle.dumps(stream))
    assert copy.feed(text[cut:]) + copy.close() == stream.feed(text[cut:]) + stream.close()
