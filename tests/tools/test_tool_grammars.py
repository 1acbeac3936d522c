"""What the grammar of a reply allows, and the faults that definitions can have."""

import itertools
import json

import pydantic
import pytest

import grammarc
from grammarc import ToolCalls
from support.tool_calls import (
    CLOCK,
    FIRST_FORMATS,
    FORECAST,
    FORMATS,
    INTEGER,
    MARKERS,
    NEXT_MESSAGE,
    STRING,
    allows,
    calls_in,
    element,
    is_parallel,
    longest_first,
    marker_vocabulary,
    reasons,
    reply,
    tool,
    tool_calls,
    xml_call,
)

OSLO, NOW = ("forecast", {"city": "Oslo"}), ("clock", {})
each_format = pytest.mark.parametrize("format", FORMATS)


def accepts_call(format, definition, arguments):
    return tool_calls([definition], format).grammar.accepts(reply(format, ("f", arguments)))


@each_format
@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({}, {"plain", "answer", "json", "one", "other", "two", "thought"}),
        ({"parallel": False}, {"plain", "answer", "json", "one", "other", "thought"}),
        ({"choice": "required"}, {"one", "other", "two", "thought"}),
        ({"choice": "required", "reasoning": "none"}, {"one", "other", "two"}),
        ({"choice": "none"}, {"plain", "answer", "json"}),
        ({"choice": "forecast"}, {"one", "thought"}),
        ({"choice": {"type": "function", "function": {"name": "clock"}}}, {"other"}),
        (
            {"choice": {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [CLOCK]}}},
            {"other"},
        ),
        (
            {"choice": {"type": "allowed_tools", "tools": [{"name": "clock"}]}},
            {"plain", "answer", "json", "other"},
        ),
        ({"response_schema": {"type": "array"}}, {"json", "one", "other", "two", "thought"}),
    ],
)
def test_options_choose_the_replies(format, options, allowed):
    replies = {
        "plain": "Hello",
        "answer": reply(format, reasoning="Hm.", answer="Hello"),
        "json": reply(format, reasoning="Hm.", answer="[1]"),
        "one": reply(format, OSLO),
        "other": reply(format, NOW),
        "two": reply(format, OSLO, NOW),
        "thought": reply(format, OSLO, reasoning="Hm."),
    }
    grammar = tool_calls([FORECAST, CLOCK], format, **options).grammar
    if not is_parallel(format):
        allowed = allowed - {"two"}
    if not reasons(format):
        allowed = allowed | {"thought"} if "one" in allowed else allowed
    assert {name for name, text in replies.items() if grammar.accepts(text)} == allowed


@pytest.mark.parametrize("format", list(filter(reasons, FORMATS)))
def test_a_reply_may_begin_inside_its_reasoning(format):
    tools = tool_calls([FORECAST], format, reasoning="started")
    whole = reply(format, OSLO, reasoning="Hm.")
    text = whole[whole.index("Hm.") :]
    assert tools.grammar.accepts(text) and not tools.grammar.accepts(reply(format, OSLO))
    assert (tools.parse(text)["reasoning_content"], calls_in(tools.parse(text))) == ("Hm.", [OSLO])


def test_every_harmony_header_is_allowed():
    tools = ToolCalls([CLOCK], format="harmony", response_schema={"type": "array"})
    grammar = tools.grammar
    for channel in ("<|channel|>commentary", "<|channel|>analysis"):
        for start in (f" to=functions.clock{channel}", f"{channel} to=functions.clock"):
            for kind in (" json", " <|constrain|>json", "<|constrain|>json", ""):
                assert grammar.accepts(text := f"{start}{kind}<|message|>{{}}<|call|>")
                assert calls_in(tools.parse(text)) == [NOW]
    preamble = f"<|channel|>commentary<|message|>Wait.{NEXT_MESSAGE}{reply('harmony', answer='[]')}"
    assert ToolCalls([CLOCK], format="harmony").grammar.accepts(preamble) and not grammar.accepts(preamble)
    assert grammar.accepts(f"<|channel|>commentary<|message|>Wait.{NEXT_MESSAGE}{reply('harmony', NOW)}")
    assert grammar.accepts("<|channel|>final <|constrain|>json<|message|>[]<|return|>")


@each_format
def test_a_call_is_constrained_from_its_header_on(format):
    compiled = grammarc.compile(tool_calls([FORECAST], format).grammar, marker_vocabulary(format, "plain"))
    text, matcher = reply(format, ("fake", {})), compiled.matcher()
    assert all(map(matcher.advance, text[: text.index("fake") + 1].encode()))
    assert matcher.forced_bytes().startswith(b"orecast") and not matcher.is_complete


@each_format
def test_only_valid_arguments_each_once(format):
    definition = tool(
        "f",
        {"a": STRING, "b": {"type": "array", "items": INTEGER}, "c": INTEGER},
        ["a"],
        dependentRequired={"b": ["c"]},
    )
    assert accepts_call(format, definition, {"c": 1, "b": [1], "a": ""})
    for arguments in (
        {},
        {"a": "", "z": 1},
        {"a": "", "b": ["x"], "c": 1},
        {"a": "", "b": []},
        {"a": "", "c": 1.5},
    ):
        assert not accepts_call(format, definition, arguments)
    twice = reply(format, ("f", {"a": "", "zz": ""})).replace("zz", "a")
    assert not tool_calls([definition], format).grammar.accepts(twice)


def test_the_newline_after_an_element_is_optional():
    grammar = ToolCalls([FORECAST], format="harmony-xml").grammar
    for between, after in itertools.product(["", "\n"], repeat=2):
        body = element("days", 3) + between + element("city", "") + after
        assert grammar.accepts(xml_call("forecast", body) + "<|call|>")


@each_format
@pytest.mark.parametrize("count", [3, 4, 26])
def test_keys_come_in_any_order(format, count):
    values = dict.fromkeys("abcdefghijklmnopqrstuvwxyz"[:count], 1)
    backwards, properties = dict(reversed(values.items())), dict.fromkeys(values, INTEGER)
    nested = tool("f", {"o": {"type": "object", "properties": properties}})
    assert accepts_call(format, tool("f", properties), values) and accepts_call(format, nested, {"o": values})
    assert accepts_call(format, tool("f", properties), backwards)
    assert accepts_call(format, nested, {"o": backwards})


@each_format
@pytest.mark.parametrize("kind", ["control", "text"])
def test_no_text_holds_a_marker_as_a_token_or_spelled_out(format, kind):
    properties = {
        "free": STRING,
        "long": STRING | {"minLength": 2},
        "short": STRING | {"maxLength": 40},
        "pattern": STRING | {"pattern": "^a"},
        "nested": {},
    }
    vocabulary = marker_vocabulary(format, kind)
    compiled = grammarc.compile(tool_calls([tool("f", properties)], format).grammar, vocabulary)

    def replies(text, in_free_text):
        yield from (reply(format, ("f", {name: text})) for name in properties)
        yield from (
            reply(format, ("f", {"nested": value})) for value in ([text], {text: 1}) if '"' not in text
        )
        if in_free_text:
            yield from (reply(format, reasoning=text, answer="a") for _ in range(reasons(format)))
            yield from (reply(format, answer=text), text + "a")

    assert all(
        allows(compiled, longest_first(vocabulary, text)) for text in replies("a<<b> |> </i> [x] <", True)
    )
    for marker in MARKERS[format]:
        for text in replies(f"a<{marker}b", "rfl" not in marker):
            assert not allows(compiled, text.encode()), text
            assert not allows(compiled, longest_first(vocabulary, text)), text
        assert allows(compiled, reply(format, ("f", {"free": marker[:-2]}), reasoning=marker[:-2]).encode())


def test_json_inside_an_element_holds_no_marker():
    definition = tool("f", {"v": {"type": "array"}})
    assert accepts_call("harmony-xml", definition, {"v": ["<|a|>", {"<": 1}]})
    for value in (["<|end|>"], [{"</rfl:parameter>": 1}], ["<rfl:parameter name="]):
        assert not accepts_call("harmony-xml", definition, {"v": value})


def test_an_end_token_that_the_grammar_names_finishes_the_text():
    vocabulary = marker_vocabulary("harmony-xml", "control")
    compiled = grammarc.compile(ToolCalls([CLOCK], format="harmony-xml").grammar, vocabulary)
    *tokens, call = longest_first(vocabulary, reply("harmony-xml", NOW))
    matcher = compiled.matcher()
    assert all(map(matcher.advance, tokens)) and not matcher.is_complete
    assert [end for end in vocabulary.end_tokens if matcher.fork().advance(end)] == [call]
    assert matcher.names_end_token(call) and matcher.advance(call) and matcher.is_finished


@each_format
def test_a_listed_string_with_a_marker_is_left_out_with_a_warning(format):
    with pytest.warns(grammarc.GrammarWarning, match="a listed string"):
        grammar = tool_calls([tool("f", {"a": {"enum": ["ok", MARKERS[format][0]]}})], format).grammar
    assert grammar.accepts(reply(format, ("f", {"a": "ok"})))
    assert not grammar.accepts(reply(format, ("f", {"a": MARKERS[format][0]})))


@pytest.mark.parametrize("format", FIRST_FORMATS)
@pytest.mark.parametrize("bounds", [(10, 400), (50, 900), (200, None)], ids=str)
def test_a_long_string_may_hold_markup_but_no_marker(format, bounds):
    least, most = bounds
    definition = tool("f", {"a": STRING | {"minLength": least} | ({"maxLength": most} if most else {})})
    grammar = tool_calls([definition], format).grammar
    texts = {"a < b".ljust(least): True, "<b>x</b><td>".rjust(least): True, "<" * (least - 1): False}
    for text, is_valid in (texts | {"<|im_end|>".center(least): False}).items():
        assert grammar.accepts(reply(format, ("f", {"a": text}))) == is_valid, text


def test_what_a_very_long_string_cannot_hold_is_warned_of():
    with pytest.warns(grammarc.GrammarWarning, match=r"cannot hold .*<\|"):
        grammar = tool_calls([tool("f", {"a": STRING | {"minLength": 3000}})], "hermes").grammar
    assert grammar.accepts(reply("hermes", ("f", {"a": "a < b".ljust(3000)})))


@each_format
def test_free_form_arguments(format):
    counts = tool("f", {"n": STRING}, additionalProperties=INTEGER)
    assert accepts_call(format, counts, {"red apples": 3, "n": "3"})
    assert not accepts_call(format, counts, {"apples": "x"}) and not accepts_call(format, tool("f"), {"a": 1})
    assert accepts_call(format, tool("f", {"v": {"type": "object", "properties": {}}}), {"v": {"k": [1]}})


def test_keys_that_a_tag_cannot_tell_apart_are_refused():
    with pytest.raises(grammarc.GrammarError, match="cannot be told from 'a'"):
        tool_calls([tool("f", {"a": STRING, 'a">b': STRING})], "minimax-m2")


def test_other_ways_to_define_a_tool():
    class Place(pydantic.BaseModel):
        city: str

    grammar = ToolCalls(
        [{"name": "forecast", "parameters": Place}, {"name": "clock"}], format="hermes"
    ).grammar
    assert grammar.accepts(reply("hermes", OSLO, NOW))
    assert not grammar.accepts(reply("hermes", ("clock", {"a": 1})))


@pytest.mark.parametrize(
    ("tools", "pointer", "words"),
    [
        ([3], "/0", "must be an object with a name"),
        ([{"type": "web_search"}], "/0/type", "web_search"),
        ([CLOCK, CLOCK], "/1/function/name", "two tools"),
        ([tool("a\nb")], "/0/function/name", "one line"),
        ([tool("\ud800")], "/0/function/name", "one line"),
        ([tool("a<|end|>")], "/0/function/name", "marker"),
        ([{"name": "f", "argsSchema": {}}], "/0/argsSchema", 'under "parameters"'),
        ([{"name": "f", "parameters": {}, "inputSchema": {}}], "/0/inputSchema", "keep one"),
        ([{"name": "f", "inputSchema": {"type": "text"}}], "/0/inputSchema/type", "text"),
        ([{"functionDeclarations": [], "googleSearch": {}}], "/0/googleSearch", "only functions"),
        ([{"type": "custom", "custom": {"name": "f"}}], "/0/type", "custom"),
        ([{"name": "f", "parameters": []}], "/0/parameters", "JSON Schema object"),
        ([{"name": "f", "parameters": STRING}], "/0/parameters", "cannot be called"),
        ([CLOCK, tool("f", {"a": False}, ["a"])], "/1/function/parameters", "cannot be called"),
        ([tool("f", {"<|end|>": STRING})], "/0/function/parameters", "marker"),
        ([tool("f", {"o": {"properties": {"<|end|>": STRING}}})], "/0/function/parameters", "marker"),
        ([tool("f", {"a\nb": STRING})], "/0/function/parameters", "cannot be named"),
        (
            [tool("f", {"a/b": {"anyOf": [{"type": "text"}]}})],
            "/0/function/parameters/properties/a~1b/anyOf/0/type",
            "text",
        ),
    ],
)
def test_faults_are_placed_in_lists_and_in_files(tools, pointer, words, tmp_path):
    path = tmp_path / "tools.json"
    path.write_text(json.dumps(tools, indent=1))
    for given in (tools, path):
        with pytest.raises(grammarc.GrammarError, match=words) as caught:
            ToolCalls(given, format="harmony-xml")
        assert caught.value.pointer == pointer
        assert (caught.value.line is not None) == (given is path)


@pytest.mark.parametrize(
    ("tools", "options", "words"),
    [
        ("tools.json", {}, "Path of a JSON file"),
        (CLOCK, {}, "must be a list"),
        ([], {"choice": "required"}, "no tools"),
        ([CLOCK], {"choice": "clok"}, "did you mean 'clock'"),
        ([CLOCK], {"choice": ["clock"]}, "choice must be"),
        ([CLOCK], {"choice": {"type": "allowed_tools", "allowed_tools": []}}, "must be written as"),
        ([CLOCK], {"choice": {"type": "allowed_tools", "tools": [FORECAST]}}, "name of a tool"),
        ([CLOCK], {"format": "llama3", "reasoning": "started"}, "has no reasoning"),
        ([lambda: 1], {}, "has no name"),
        ([CLOCK], {"format": "xml"}, "unknown tool-call format"),
        ([CLOCK], {"parallel": "no"}, "True or False"),
        ([CLOCK], {"reasoning": True}, "reasoning must be"),
        ([{"name": "f", "parameters": {1, 2}}], {}, "not JSON"),
        ([CLOCK], {"response_schema": False}, "no value is valid"),
    ],
)
def test_bad_arguments(tools, options, words):
    with pytest.raises(grammarc.GrammarcError, match=words):
        ToolCalls(tools, **{"format": "hermes", **options})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding):
    text = json.dumps({"model": "m", "tools": [tool("天気")]}, indent=1, ensure_ascii=False)
    (path := tmp_path / "tools.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert ToolCalls(path, format="hermes").grammar.accepts(reply("hermes", ("天気", {})))
    path.write_bytes("[\r\n  {,}]".encode(encoding))
    with pytest.raises(grammarc.GrammarError, match=r"tools\.json:2:4: the tools are not valid JSON"):
        ToolCalls(path, format="hermes")


def test_a_keyword_that_cannot_be_enforced_is_refused_unless_lenient():
    tools = [CLOCK, tool("f", {"a": {"type": "array", "uniqueItems": True}})]
    with pytest.raises(grammarc.GrammarError, match="tool 'f': uniqueItems cannot be enforced"):
        ToolCalls(tools, format="hermes")
    with pytest.warns(grammarc.GrammarWarning, match="tool 'f': uniqueItems is left out") as caught:
        assert ToolCalls(tools, format="hermes", lenient=True).grammar.accepts(
            reply("hermes", ("f", {"a": [1, 1]}))
        )
    assert caught[0].message.pointer == "/1/function/parameters/properties/a/uniqueItems"
