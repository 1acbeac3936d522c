"""`compile` and `generate` with `--tools` and `--trigger`."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import grammarc
from grammarc.cli import main
from support.commands import write
from support.model_folders import write_model_folder
from support.tool_calls import CLOCK, FORECAST, allows, calls_in, longest_first, reply, tool
from support.tool_families import FAMILIES

MODEL = ("--model", "beam.gguf", "--n-threads", "1", "--max-tokens", "70")
ASK = (*MODEL, "--prompt", "Weather?")
TOOLS = ("--tools", "tools.json", "--tool-choice", "forecast")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, beam_path):
    monkeypatch.chdir(tmp_path)
    shutil.copy(beam_path, "beam.gguf")
    Path("tools.json").write_text(json.dumps([FORECAST, CLOCK]))
    Path("g.gbnf").write_text('root ::= "yes" | "no"')


def run(*arguments, status=0):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result.stderr if status else result.stdout


def test_compile_generate_and_chat_find_the_format_in_the_template_for_tools(monkeypatch):
    write_model_folder(Path("model"), max_position_embeddings=2048)
    write("model/additional_chat_templates/tool_use.jinja", FAMILIES["hermes"].template)
    monkeypatch.setattr("grammarc_runtime.sources.models.cache.cache_folder", Path)
    run("compile", *TOOLS, "--vocab", "model")
    ask = ("--model", "model", "--n-threads", "1", "--max-tokens", "120", "--prompt", "Weather?")
    printed = json.loads(run("generate", "tools.grc", *TOOLS, *ask))
    with grammarc.Model.load("model", n_threads=1) as model:
        messages = [{"role": "user", "content": "Weather?"}]
        chatted = grammarc.chat(model, messages, tools=Path("tools.json"), choice="forecast", max_tokens=120)
    assert [name for name, _ in calls_in(printed)] == ["forecast"] and printed == chatted


def test_compile_saves_masks_that_generate_uses():
    run("compile", *TOOLS, "--vocab", "beam.gguf")
    compiled = grammarc.load("tools.grc")
    for name, arguments in (("forecast", {"city": "Graz"}), ("clock", {})):
        tokens = longest_first(compiled.vocabulary, reply("harmony-xml", (name, arguments)))
        assert allows(compiled, tokens) == (name == "forecast")

    message = json.loads(run("generate", *TOOLS, *ASK, "--beams", "2", "-n", "1"))
    assert [name for name, _ in calls_in(message)] == ["forecast"]
    results = json.loads(run("generate", "tools.grc", *TOOLS, *ASK, "--beams", "2", "--json"))
    assert results[0]["message"] == message and results[0]["text"].endswith("<|call|>")
    assert "was not compiled from" in run("generate", "tools.grc", *TOOLS, "--no-parallel", *ASK, status=2)


def test_a_stream_is_one_delta_a_line():
    [call] = json.loads(run("generate", *TOOLS, *ASK))["tool_calls"]
    deltas = map(json.loads, run("generate", *TOOLS, *ASK, "--stream").rstrip("\n").split("\n"))
    parts = [part["function"]["arguments"] for delta in deltas for part in delta.get("tool_calls", ())]
    assert len(parts) > 2 and "".join(parts) == call["function"]["arguments"]


def test_conversations_from_a_file_carry_tool_results():
    first = json.loads(run("generate", *TOOLS, *ASK))
    result = {"role": "tool", "tool_call_id": "call_0", "content": "Rain"}
    Path("in.jsonl").write_text(json.dumps({"messages": [{"role": "user", "content": "Hi"}, first, result]}))
    command = ("generate", *TOOLS, *MODEL, "--input", "in.jsonl", "-o", "out.jsonl")
    run(*command)
    [record] = json.loads(Path("out.jsonl").read_text(encoding="utf-8"))["results"]
    assert record["message"]["tool_calls"][0]["id"] == "call_1"
    described = {**FORECAST["function"], "description": "The weather"}
    Path("tools.json").write_text(json.dumps([described, CLOCK]))
    assert "out.jsonl" in run(*command, status=2)


def test_triggers():
    flags = ("--trigger", "<|message|>", "--trigger-regex", "[0-9]:", "--require-trigger")
    run(
        "compile",
        "g.gbnf",
        *flags,
        "--trigger-token",
        "1",
        "--control-token",
        "<|end|>",
        "--vocab",
        "beam.gguf",
    )
    compiled = grammarc.load("g.grc")
    texts = {"a<|end|><|message|>no": True, "a7:yes": True, "a<s>no": True, "a7:x": False, "a": False}
    assert {text: allows(compiled, longest_first(compiled.vocabulary, text)) for text in texts} == texts
    assert run("generate", "g.gbnf", "--trigger", "=>", "--require-trigger", *ASK).endswith(
        ("=>yes\n", "=>no\n")
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["compile"], "either GRAMMAR or --tools"),
        (["compile", "g.gbnf", *TOOLS], "either GRAMMAR or --tools"),
        (["compile", "g.gbnf", "--tool-choice", "none"], "--tool-choice needs --tools"),
        (["compile", "g.gbnf", "--require-trigger"], "needs a --trigger"),
        (["compile", "g.gbnf", "--trigger-regex", "("], "bad regex"),
        (["compile", "g.gbnf", "--trigger-token", "9999"], "out of range"),
        (["compile", *TOOLS, "--trigger", "a"], "do not go together"),
        (["compile", *TOOLS, "--closed-objects"], "--closed-objects has no effect"),
        (["compile", *TOOLS, "-o", "tools.json"], "one of the inputs"),
        (["compile", "--tools", "missing.json"], "missing.json: cannot read"),
        (["compile", "--tools", "bad.json"], "bad.json:1:103: #/0/function/parameters/properties/a/type"),
        (["generate"], "give GRAMMAR"),
        (["generate", "g.gbnf", *TOOLS], "leave GRAMMAR out"),
        (["generate", "g.grc", "--trigger", "a"], "give it when compiling"),
    ],
)
def test_refusals(arguments, words):
    Path("bad.json").write_text(json.dumps([tool("f", {"a": {"type": "text"}})]))
    rest = ("--vocab", "beam.gguf") if arguments[0] == "compile" else ASK
    assert words in run(*arguments, *rest, status=2)
