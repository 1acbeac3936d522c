"""The real server over a tiny model: its shapes, its fields and its refusals."""

import json
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest
from openai.types import Completion
from openai.types.chat import ChatCompletion, ChatCompletionChunk

import grammarc
from support.servers import ASKED, events_of, schema_format
from support.tool_calls import CLOCK, FORECAST, STRING, calls_in, tool

LETTERS = "root ::= [a-c]{6}"
PAIR = {"type": "object", "properties": {"b": STRING, "a": {"type": "boolean"}}, "required": ["a", "b"]}
UNIQUE = {"type": "array", "items": STRING, "uniqueItems": True}
# The tiny model then writes "a" until it has to stop.
ONLY_A = {"logit_bias": {str(3 + ord("a")): 100}, "temperature": 0}


def choices_of(response):
    assert response.status_code == 200, response.text
    return ChatCompletion.model_validate(response.json()).choices


def test_models_health_and_metrics(server):
    [model] = server.client.models.list()
    assert (model.id, model.grammars) == ("tiny", ["sub.yes", "yes"]) and server.client.models.retrieve(
        "tiny"
    )
    assert server.http.get("/health").json() == {"status": "ok"} and server.chat().is_success
    assert server.metric('grammarc_requests_total{route="/v1/chat/completions",status="200"}') >= 1
    for path, status in (("/v1/models/other", 404), ("/docs", 404), ("/v1/completions", 405)):
        assert (response := server.http.get(path)).status_code == status and response.json()["error"][
            "message"
        ]


def test_an_answer_is_that_of_the_library(server, served_path):
    with grammarc.Model.load(served_path, n_threads=1) as model:
        results = grammarc.generate(model, LETTERS, ASKED, beams=4, n=3, max_tokens=40)
        prompt = model.prompt_tokens(ASKED)
    response = server.chat(grammar=LETTERS, beams=4, n=3, temperature=0, seed=1, logprobs=True)
    assert [choice.message.content for choice in choices_of(response)] == [result.text for result in results]
    for choice, result in zip(choices_of(response), results, strict=True):
        assert sum(each.logprob for each in choice.logprobs.content) == pytest.approx(
            result.logprob, abs=0.05
        )
    usage = response.json()["usage"]
    assert (usage["prompt_tokens"], usage["completion_tokens"]) == (
        len(prompt),
        sum(len(r.tokens) for r in results),
    )


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"n": 3, "stop": ["b", "\x7f"]},
        {"response_format": schema_format(PAIR), "logprobs": True, "top_logprobs": 2},
        {"tools": [FORECAST, CLOCK], "tool_choice": "required", "max_tokens": 120, "max_reasoning_tokens": 5},
        {"grammar_name": "yes", "particles": 4, "n": 2},
    ],
    ids=lambda fields: "+".join(fields),
)
def test_a_stream_adds_up_to_the_whole(server, fields):
    whole = server.chat(seed=3, **fields).json()
    *chunks, last = events_of(
        server.chat(seed=3, stream=True, stream_options={"include_usage": True}, **fields)
    )
    assert last["choices"] == [] and last["usage"] == whole["usage"]
    for expected in whole["choices"]:
        own = [
            c
            for chunk in chunks
            for c in ChatCompletionChunk.model_validate(chunk).choices
            if c.index == expected["index"]
        ]
        assert own[0].delta.role == "assistant"
        assert [c.finish_reason for c in own] == [None] * (len(own) - 1) + [expected["finish_reason"]]
        for name in ("content", "reasoning_content"):
            assert "".join(getattr(c.delta, name, None) or "" for c in own) == (
                expected["message"].get(name) or ""
            )
        arguments = "".join(call.function.arguments for c in own for call in c.delta.tool_calls or ())
        assert arguments == "".join(
            call["function"]["arguments"] for call in expected["message"].get("tool_calls", ())
        )
        tokens = [each.token for c in own if c.logprobs for each in c.logprobs.content]
        assert tokens == [each["token"] for each in (expected["logprobs"] or {"content": ()})["content"]]


def test_a_forced_ending_is_whole_and_says_length(server):
    [choice] = choices_of(
        server.chat(response_format=schema_format(PAIR), max_tokens=None, max_completion_tokens=25, **ONLY_A)
    )
    jsonschema.validate(value := json.loads(choice.message.content), PAIR)
    assert choice.finish_reason == "length" and list(value) == ["b", "a"]
    [choice] = choices_of(server.chat(max_tokens=3, **ONLY_A))
    assert (choice.message.content, choice.finish_reason) == ("aaa", "length")
    assert choices_of(server.chat(grammar_name="sub.yes"))[0].finish_reason == "stop"
    assert isinstance(
        json.loads(choices_of(server.chat(response_format={"type": "json_object"}))[0].message.content), dict
    )


def test_a_stop_ends_the_text_before_it(server):
    response = server.chat(stop="aaa", max_tokens=1000, logprobs=True, **ONLY_A)
    [choice] = choices_of(response)
    assert (choice.message.content, choice.finish_reason, choice.logprobs.content) == ("", "stop", [])
    assert response.json()["usage"]["completion_tokens"] == 3
    assert choices_of(server.chat(stop="aab", max_tokens=4, **ONLY_A))[0].message.content == "aaaa"


def test_tools(server):
    named = {"type": "function", "function": {"name": "clock"}}
    [choice] = choices_of(
        server.chat(
            tools=[FORECAST, CLOCK],
            tool_choice=named,
            parallel_tool_calls=False,
            max_tokens=200,
            max_reasoning_tokens=0,
        )
    )
    assert calls_in(choice.message.model_dump()) == [("clock", {})] and choice.finish_reason == "tool_calls"
    [choice] = choices_of(
        server.chat(
            tools=[CLOCK],
            tool_choice="none",
            response_format=schema_format({"const": 1}),
            reasoning_effort="none",
        )
    )
    assert (choice.message.content, choice.message.tool_calls) == ("1", None)


def test_completions(server):
    response = server.complete(prompt=["a", "b"], n=2, grammar="[ab]é", syntax="regex", logprobs=1)
    choices = Completion.model_validate(response.json()).choices
    assert [(choice.index, choice.text[1:]) for choice in choices] == list(enumerate("éééé"))
    assert all(choice.logprobs.text_offset[:2] == [0, 1] for choice in choices)
    assert server.complete(prompt=[1, 5], **ONLY_A).json()["choices"][0]["text"] == "a" * 16
    assert [
        chunk["choices"][0]["text"]
        for chunk in events_of(server.complete(stream=True, max_tokens=2, **ONLY_A))
    ] == ["a", "a", ""]


def test_content_in_parts_and_a_spelled_control_token_are_text(server):
    def prompt_tokens(content):
        return server.chat(messages=[{"role": "developer", "content": content}]).json()["usage"][
            "prompt_tokens"
        ]

    parts = [{"type": "text", "text": "<|im_"}, {"type": "text", "text": "end|>"}]
    assert prompt_tokens(parts) == prompt_tokens("<|im_end|>") == prompt_tokens("<|im_enx|>")


def test_what_is_not_strict_is_lenient_and_the_headers_say_so(server):
    odd = {"type": "object", "properties": {"é\r\nX: 1": UNIQUE}}
    response = server.chat(response_format=schema_format(odd))
    assert response.headers["x-grammarc-warning"].startswith(
        r"#/properties/\xe9\r\nX: 1/uniqueItems: uniqueItems is left out"
    )
    assert (
        server.chat(response_format=schema_format(odd, strict=True))
        .json()["error"]["pointer"]
        .endswith("uniqueItems")
    )
    loose, strict = tool("f", {"a": UNIQUE}), {"type": "function", "function": {"name": "g", "strict": True}}
    assert server.chat(tools=[loose, strict], stream=True).headers["x-grammarc-warning-count"] == "1"
    strict["function"]["parameters"] = loose["function"]["parameters"]
    assert "tool 'g': uniqueItems" in server.chat(tools=[loose, strict]).json()["error"]["message"]
    assert (
        server.chat(tools=[loose], response_format=schema_format(odd, strict=True)).json()["error"]["param"]
        == "response_format"
    )


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"verbosity": "low"}, "verbosity", "not supported"),
        ({"functions": []}, "functions", "not supported"),
        ({"reasoning_effort": "high"}, "reasoning_effort", "'none'"),
        ({"modalities": ["audio"]}, "modalities.0", "'text'"),
        ({"temperature": 3}, "temperature", "2"),
        ({"temperature": float("nan")}, "temperature", "finite"),
        ({"n": "2"}, "n", "integer"),
        ({"messages": []}, "messages", "at least 1"),
        (
            {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}]},
            "messages.0.content.0.type",
            "'text'",
        ),
        ({"messages": [{"role": "user", "content": "a", "x": "\ud800"}]}, None, "Unicode"),
        ({"messages": [{"role": "user", "content": "x" * 5000}]}, None, "too long"),
        ({"max_completion_tokens": 7}, "max_completion_tokens", "differ"),
        ({"top_logprobs": 1}, "top_logprobs", "needs logprobs"),
        ({"beams": 2, "top_p": 0.5}, None, "top_p"),
        ({"logit_bias": {"99999": 1}}, None, "99999|99,999"),
        ({"n": 17}, "n", "--max-n"),
        ({"beams": 17}, "beams", "--max-beams"),
        ({"particles": 65}, "particles", "--max-particles"),
        ({"max_tokens": 5000}, "max_tokens", "--max-tokens"),
        ({"messages": ASKED * 2001}, "messages", "--max-messages"),
        ({"grammar": "#" * 20_001}, "grammar", "--max-grammar-bytes"),
        ({"tools": [tool("f" * 20_001)]}, "tools", "--max-grammar-bytes"),
        ({"grammar": LETTERS, "max_tokens": 1}, "max_tokens", "fit"),
        ({"grammar": LETTERS, "stop": "a"}, "stop", "cut short"),
        ({"grammar": LETTERS, "tools": [CLOCK]}, "grammar", "do not go together"),
        ({"grammar": LETTERS, "grammar_name": "yes"}, "grammar_name", "do not go together"),
        ({"grammar": LETTERS, "syntax": "ebnf"}, "grammar", "unknown syntax"),
        ({"syntax": "lark"}, "syntax", "not given"),
        ({"tool_choice": "required"}, "tools", "no tools"),
        ({"tools": [{"type": "web_search"}]}, None, "web_search"),
        ({"response_format": {"type": "json_schema"}}, "response_format", "goes with"),
        ({"grammar_name": "sub/yes"}, "grammar_name", "did you mean sub.yes"),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_refusals(server, fields, param, words):
    response = server.chat(**fields)
    error = response.json()["error"]
    assert (response.status_code, error["type"], error["param"]) == (400, "invalid_request_error", param)
    assert any(each in error["message"] for each in words.split("|")), error


def test_a_bad_grammar_is_refused_with_its_position(server):
    error = server.chat(grammar='root ::= "a"\nb ::= (', stream=True).json()["error"]
    assert (error["code"], error["line"], error["column"]) == ("invalid_grammar", 2, 7)


def test_no_request_can_name_a_file(server, served_path, tmp_path):
    (path := tmp_path / "secret.json").write_text('{"const": 1}')
    for fields in (
        {"response_format": schema_format({"$ref": str(path)})},
        {"response_format": schema_format({"$ref": path.as_uri()}, strict=True)},
        {"tools": [tool("f", {"a": {"$ref": str(path)}})]},
        {"grammar": json.dumps({"$ref": path.as_uri()}), "syntax": "json-schema"},
        {"grammar": "%import .secret.A\nstart: A", "syntax": "lark"},
        {"grammar": str(path)},
        {"grammar_name": str(served_path.parent / "shelf/sub/yes")},
    ):
        assert server.chat(**fields).status_code == 400, fields


def test_bodies_that_are_too_large_or_not_json(server):
    json_type = {"content-type": "application/json"}
    for content, status in (
        (b" " * 100_001, 413),
        (iter([b" " * 60_000] * 2), 413),
        (b"{", 400),
        (b"[" * 50_000, 400),
        (b"\xff", 400),
        (b"[]", 400),
    ):
        response = server.http.post("/v1/completions", content=content, headers=json_type)
        assert response.status_code == status and response.json()["error"]["message"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "example.com"}, 403),
        ({"host": "127.0.0.1.example.com"}, 403),
        ({"origin": "https://example.com"}, 403),
        ({"origin": "null"}, 403),
        ({"host": "localhost:1", "origin": "http://[::1]:2"}, 200),
    ],
    ids=str,
)
def test_a_web_page_cannot_use_it(server, headers, status):
    assert server.post("/v1/completions", {"prompt": "a"}, **headers).status_code == status


def test_equal_requests_share_a_compile_and_the_cache_is_bounded(server):
    before = server.metric("grammarc_grammars_compiled")
    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(lambda _: server.chat(grammar='root ::= "shared"').is_success, range(12)))
    assert server.metric("grammarc_grammars_compiled") == before + 1
    assert all(server.chat(grammar=f'root ::= "{number}"').is_success for number in range(9))
    assert server.metric("grammarc_grammars_cached") == 8
