"""Generated tools in each format: the masks, the parser and `jsonschema` must agree."""

import json
import random
import warnings
from functools import cache

import pytest
from hypothesis import given, settings, strategies as st

import grammarc
from support.schemas import is_valid, random_schema
from support.tool_calls import (
    CLOCK,
    FIRST_FORMATS,
    FORECAST,
    FORMATS,
    INTEGER,
    MARKERS,
    STRING,
    allows,
    calls_in,
    follow_masks,
    is_parallel,
    longest_first,
    marker_vocabulary,
    reply,
    streamed,
    tool,
    tool_calls,
)

NAMES = ["f", "fo", "a.b-c", 'say "hi"', "<b>", "天気", "x json", "x", "to=", "a\\", "<|", 'q">']
FRAGMENTS = [
    "a",
    " ",
    "\n",
    '"',
    "\\",
    "<",
    "<|",
    "|>",
    "<|end|",
    "</rfl:parameter",
    "</tool_call",
    "<b>",
    "é",
    "🐙",
]
FRAGMENTS += ["}", "{", " to=", "\t", "\r", "3", "'", ",", ")", "[", "</parameter", "[TOOL_CALLS"]


def random_text(rng, format):
    text = "".join(rng.choices(FRAGMENTS, k=rng.randrange(5)))
    return "" if any(marker in text for marker in MARKERS[format]) else text


def random_type(rng, format, depth):
    """A schema, and a function that draws valid values of it."""
    kind = rng.randrange(12 if depth else 9)
    if kind < 2:
        return STRING, lambda: random_text(rng, format)
    if kind < 9:
        return [
            (INTEGER | {"minimum": 2}, lambda: rng.randrange(2, 999)),
            ({"type": "number"}, lambda: rng.choice([0, -1.5, 1e-07, 12])),
            ({"type": "boolean"}, lambda: rng.random() < 0.5),
            ({"enum": ["<", "<=", "a\nb", 7, None]}, lambda: rng.choice(["<", "<=", "a\nb", 7, None])),
            ({"type": ["string", "null"]}, lambda: rng.choice([None, "3", '"a"', random_text(rng, format)])),
            ({"anyOf": [STRING, INTEGER | {"minimum": 5}]}, lambda: rng.choice([7, "3", "x", "1.5"])),
            (STRING | {"minLength": 2, "maxLength": 4}, lambda: rng.choice(["<b>", "\n\n", "<|a", "éééé"])),
        ][kind - 2]
    if kind == 9:
        schema, draw = random_type(rng, format, depth - 1)
        return {"type": "array", "items": schema}, lambda: [draw() for _ in range(rng.randrange(3))]
    return random_object(rng, format, depth - 1)


def random_object(rng, format, depth):
    types = {name: random_type(rng, format, depth) for name in rng.sample(NAMES, rng.randrange(5))}
    required = [name for name in types if rng.random() < 0.5]

    def draw():
        names = [name for name in types if name in required or rng.random() < 0.6]
        names += ["an other"] * ("f" in names)
        return {name: types.get(name, types.get("f"))[1]() for name in rng.sample(names, len(names))}

    properties = {name: schema for name, (schema, _) in types.items()}
    others = {"additionalProperties": types["f"][0]} if "f" in types else {}
    return {"type": "object", "properties": properties, "required": required, **others}, draw


def check_what_masks_allow(schemas, format, kind, rng, choice="required"):
    definitions = [{"name": name, "parameters": schema} for name, schema in schemas.items()]
    tools = tool_calls(definitions, format, choice=choice, reasoning=rng.choice(["auto", "none"]))
    compiled = grammarc.compile(tools.grammar, marker_vocabulary(format, kind))
    for _ in range(6):
        text = follow_masks(compiled, rng)
        message = tools.parse(text)
        assert tools.grammar.accepts(text)
        assert message["tool_calls"] or choice == "auto", text
        for name, arguments in calls_in(message):
            assert is_valid(schemas[name], arguments), text
        for function in (call["function"] for call in message["tool_calls"]):
            keys = [key for key, _ in json.loads(function["arguments"], object_pairs_hook=list)]
            assert all(keys.count(key) <= 1 for key in schemas[function["name"]].get("properties", ())), text
        for field in ("content", "reasoning_content"):
            assert not any(
                marker in (message[field] or "") for marker in MARKERS[format] if "rfl" not in marker
            )
        assert streamed(tools, text) == message
    return tools, compiled


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("seed", [*range(4), *(pytest.param(n, marks=pytest.mark.slow) for n in range(4, 8))])
def test_masks_allow_only_valid_calls_and_every_valid_call_parses_back(format, seed):
    rng = random.Random(f"{format} {seed}")
    objects = {name: random_object(rng, format, 1) for name in rng.sample(NAMES, 3)}
    kind = ["control", "text", "plain", "ends"][seed % 4]
    schemas = {name: schema for name, (schema, _) in objects.items()}
    tools, compiled = check_what_masks_allow(
        schemas, format, kind, rng, "auto" if seed % 5 == 0 else "required"
    )
    for _ in range(8):
        calls = [
            (name, objects[name][1]())
            for name in rng.choices(list(objects), k=rng.randint(1, 1 + is_parallel(format)))
        ]
        text = reply(format, *calls)
        assert calls_in(tools.parse(text)) == calls, text
        assert allows(compiled, text.encode()), text
        # An end token cannot stand between two calls.
        assert allows(compiled, longest_first(compiled.vocabulary, text)) == (
            kind != "ends" or "harmony" not in format or len(calls) == 1
        ), text


@pytest.mark.parametrize("format", FORMATS)
def test_masks_allow_only_valid_calls_under_any_keywords(format):
    rng, checked = random.Random(format), 0
    while checked < (8 if format in FIRST_FORMATS else 3):
        schema = random_schema(rng)
        if "properties" not in schema:
            continue
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", grammarc.GrammarWarning)
            try:
                tool_calls([{"name": "f", "parameters": schema}], format)
            except grammarc.GrammarError:
                continue
            check_what_masks_allow({"f": schema}, format, "control", rng)
        checked += 1


UNION = tool("u", {"v": {"type": ["string", "integer", "array"]}, "w": STRING})
parser_for = cache(lambda format: tool_calls([FORECAST, CLOCK, UNION], format))
SCRAPS = [
    " to=",
    "to=",
    "forecast",
    "functions.",
    "u",
    "assistant",
    "analysis",
    "final",
    "commentary",
    " json",
]
SCRAPS += [
    'city">\n',
    'v">\n',
    'days">',
    "3",
    "[",
    "]",
    "{",
    "}",
    '"',
    "\\",
    "\n",
    " ",
    "<",
    "\ud800",
    "1e999",
]
SCRAPS += ["'", "=", "(", ")", ",", ":", ">", "True", "\\u00", "\\x"]
SCRAPS += ['{"name": "forecast", "arguments": {', '{"arguments": {}, "name": "u"}', '{"name": 1}', "NaN"]


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=60)
@given(data=st.data())
def test_any_text_parses_and_any_chunks_stream_to_the_same_message(format, data):
    whole = reply(format, ("forecast", {"city": "a\nb", "days": 3}), ("u", {"v": 3, "w": ""}), reasoning="hm")
    scraps = st.lists(st.sampled_from([*MARKERS[format], *SCRAPS]) | st.text(max_size=2), max_size=12).map(
        "".join
    )
    start, end = sorted(data.draw(st.tuples(*[st.integers(0, len(whole))] * 2)))
    text = whole[:start] + data.draw(scraps) + whole[end:] * data.draw(st.booleans())
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)), max_size=6)))
    chunks = [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]
    message = parser_for(format).parse(text)
    assert streamed(parser_for(format), chunks) == streamed(parser_for(format), text) == message
    for call in message["tool_calls"]:
        if format == "harmony-xml" and "open" not in call:
            assert isinstance(json.loads(call["function"]["arguments"]), dict)
