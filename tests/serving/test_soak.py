"""Generated requests, and very many, against the real server."""

import json
import random
import statistics
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import psutil
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings, strategies as st

from support.servers import ASKED, events_of, schema_format
from support.tool_calls import FORECAST, calls_in

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/completions"])
@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
def test_schemathesis_finds_no_500(server, path, mode):
    operation, statuses = (
        schemathesis.openapi.from_dict(server.http.get("/openapi.json").json())[path]["POST"],
        [],
    )

    @settings(max_examples=100, suppress_health_check=list(HealthCheck))
    @given(operation.as_strategy(generation_mode=mode), st.randoms(use_true_random=False))
    def check(case, rng):
        bodies = [case.body if not isinstance(case.body, bytes) else None]
        if isinstance(case.body, dict):
            # Nearly every whole body has fields that do not go together, so a few are also tried alone.
            usual = {"messages": ASKED} if "chat" in path else {"prompt": "a"}
            few = rng.sample(list(case.body.items()), min(3, len(case.body)))
            bodies.append(usual | {"max_tokens": 30} | dict(few))
        for body in bodies:
            response = server.post(path, json.loads(json.dumps(body, default=str)))
            statuses.append(response.status_code)
            assert response.status_code < 500 and "server_error" not in response.text, response.text

    check()
    assert 200 in statuses and 400 in statuses


def one_request(server, number):
    rng = random.Random(number)
    usual = {"seed": number, "max_tokens": 30, "stream": rng.random() < 0.3}
    kind = rng.choice(["free", "schema", "schema", "named", "beams", "tools", "bad", "leaves"])
    if kind == "leaves":
        body = {"messages": ASKED, "max_tokens": 3000, "stream": True, "n": 2, "logit_bias": {"100": 100}}
        with server.http.stream("POST", "/v1/chat/completions", json=body) as response:
            assert response.is_success and next(response.iter_lines())
        return
    if kind == "bad":
        assert server.chat(**usual, grammar=f"root ::= ({number}").status_code == 400
        return
    schema = {
        "properties": {f"k{number}": {"enum": [number, None]}},
        "required": [f"k{number}"],
        "type": "object",
    }
    fields = {
        "free": {},
        "schema": {"response_format": schema_format(schema)},
        "named": {"grammar_name": "yes"},
        "beams": {"grammar": 'root ::= "yes" | "no"', "beams": 3},
        "tools": {"tools": [FORECAST], "tool_choice": "required", "max_tokens": 90, "stream": False},
    }[kind]
    response = server.chat(**usual | fields)
    assert response.is_success, response.text
    if (usual | fields)["stream"]:
        message = {
            "content": "".join(each["choices"][0]["delta"].get("content", "") for each in events_of(response))
        }
    else:
        message = response.json()["choices"][0]["message"]
    if kind == "schema":
        jsonschema.validate(json.loads(message["content"]), schema)
    elif kind == "tools":
        jsonschema.validate(calls_in(message)[0][1], FORECAST["function"]["parameters"])
    else:
        assert message["content"] in ("yes", "no") or (kind == "free" and isinstance(message["content"], str))


def test_a_soak_leaves_memory_flat_and_no_sequence_held(server):
    main, megabytes = psutil.Process(server.process.pid), []
    with ThreadPoolExecutor(32) as pool:
        for done, _ in enumerate(pool.map(lambda number: one_request(server, number), range(2000))):
            if done % 50 == 0:
                megabytes.append(sum(each.memory_info().rss for each in (main, *main.children())) / 2**20)
    for gauge in ("sequences_in_use", "searches_open", "requests_open"):
        server.wait_for(f"grammarc_{gauge}", 0)
    assert statistics.median(megabytes[-10:]) < statistics.median(megabytes[10:20]) + 15, megabytes
