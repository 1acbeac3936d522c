"""SmolLM2 behind the real server, driven by the clients that people use."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Literal

import openai
import pydantic
import pytest

from support.commands import run, write
from support.servers import serving
from support.tool_calls import FORECAST

pytestmark = [pytest.mark.download, pytest.mark.slow]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WHERE = [{"role": "user", "content": "In which country is Paris? Answer in JSON."}]
GREEDY = {"model": MODEL, "temperature": 0, "max_tokens": 80}


class Place(pydantic.BaseModel):
    country: Literal["France", "Japan"]


@pytest.fixture(scope="module")
def smol():
    with serving(MODEL, "--tool-format", "hermes") as server:
        yield server


def test_create_parse_and_stream(smol):
    chats = smol.client.chat.completions
    question = [{"role": "user", "content": "What is the capital of France?"}]
    assert (
        "Paris" in chats.create(messages=question, **GREEDY | {"max_tokens": 12}).choices[0].message.content
    )
    parsed = chats.parse(messages=WHERE, response_format=Place, extra_body={"beams": 2}, **GREEDY)
    assert parsed.choices[0].message.parsed == Place(country="France")
    with chats.stream(messages=WHERE, response_format=Place, **GREEDY) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == Place(country="France")
    assert (
        "Paris"
        in smol.client.completions.create(prompt="The capital of France is", **GREEDY | {"max_tokens": 4})
        .choices[0]
        .text
    )
    with pytest.raises(openai.BadRequestError, match="closed"):
        chats.create(messages=WHERE, extra_body={"grammar": "root ::= ("}, **GREEDY)


def test_a_tool_loop_of_two_turns(smol):
    messages = [{"role": "user", "content": "What is the weather in Graz?"}]
    options = {"tools": [FORECAST], "parallel_tool_calls": False, "reasoning_effort": "none", **GREEDY}
    with smol.client.chat.completions.stream(messages=messages, tool_choice="required", **options) as stream:
        first = stream.get_final_completion().choices[0]
    [call] = first.message.tool_calls
    assert (first.finish_reason, json.loads(call.function.arguments)["city"]) == ("tool_calls", "Graz")
    messages += [first.message, {"role": "tool", "tool_call_id": call.id, "content": "Rain"}]
    second = smol.client.chat.completions.create(
        messages=messages, tool_choice="none", **options | {"max_tokens": 12}
    )
    assert second.choices[0].message.content and not second.choices[0].message.tool_calls


@pytest.mark.parametrize("mode", ["TOOLS", "JSON_SCHEMA"])
def test_instructor(smol, mode):
    import instructor

    client = instructor.from_openai(smol.client, mode=instructor.Mode[mode])
    assert isinstance(
        client.create(messages=list(WHERE), response_model=Place, max_retries=0, **GREEDY), Place
    )


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_langchain(smol, method, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(**GREEDY, **smol.client_options, http_client=smol.http)
    assert isinstance(chat.with_structured_output(Place, method=method).invoke(WHERE), Place)


def test_the_example_project_goes_from_build_to_serve(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[2] / "examples/project", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    write("pyproject.toml", Path("pyproject.toml").read_text().replace("vocabulary/tokenizer.json", MODEL))
    assert run("build", "-j", 1).exit_code == 0
    with serving(MODEL, "--grammars", "build/grammars") as server:
        command = [sys.executable, "ask_server.py", f"{server.url}/v1"]
        printed = subprocess.check_output(command, text=True, env=os.environ | {"no_proxy": "127.0.0.1"})
    assert re.match(r"\d+ .*(tea|coffee|cocoa)", printed)
