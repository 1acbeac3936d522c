"""vLLM's real server, scheduler and manager, over a stand-in worker, driven by the `openai` client."""

import json
import os
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import jsonschema
import openai
import pytest
from huggingface_hub import hf_hub_download

import grammarc

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PLACE = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "size": {"type": "integer", "multipleOf": 7}},
    "required": ["city", "size"],
    "additionalProperties": False,
}
ASK = [{"role": "user", "content": "Name a city and its size, in JSON."}]
FINISH = {"grammarc_finish": 1}


@contextmanager
def vllm(folder, *flags, **variables):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    model = Path(hf_hub_download(MODEL, "config.json")).parent
    command = [
        *("vllm", "serve", model, "--served-model-name", "m", "--host", "127.0.0.1", "--port", port),
        *("--dtype", "float32", "--enforce-eager", "--max-model-len", 512, "--max-num-seqs", 4),
        *("--no-enable-prefix-caching", "--no-async-scheduling", *flags),
    ]
    log, url = folder / "log", f"http://127.0.0.1:{port}"
    environment = os.environ | {"GRAMMARC_VLLM": "1"} | variables
    with (
        log.open("w") as file,
        subprocess.Popen(list(map(str, command)), env=environment, stdout=file, stderr=file) as process,
    ):
        try:
            while not is_ready(url):
                assert process.poll() is None, log.read_text()[-6000:]
                time.sleep(0.5)
            client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, timeout=200)
            client.log = log
            yield client
        finally:
            process.terminate()


def is_ready(url):
    with suppress(httpx.TransportError):
        return httpx.get(f"{url}/health").is_success
    return False


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vllm")
    (source := folder / "place.json").write_text(json.dumps(PLACE, indent=4))
    grammarc.compile(source, grammarc.Vocabulary.load(MODEL)).save(folder / "place.grc")
    tools = ("--enable-auto-tool-choice", "--tool-call-parser", "hermes")
    with vllm(folder, *tools, GRAMMARC_VLLM_GRAMMARS=str(folder)) as started:
        yield started


def ask(client, constraint=None, xargs=None, extra=None, **options):
    body = {"structured_outputs": constraint, "vllm_xargs": xargs, **(extra or {})}
    options = {"max_tokens": 60, "temperature": 0} | options
    return client.chat.completions.create(model="m", messages=ASK, extra_body=body, **options)


def text_of(reply):
    assert reply.choices[0].finish_reason == "stop"
    return reply.choices[0].message.content


def test_a_schema_is_enforced_with_its_precompiled_table(client):
    format = {"type": "json_schema", "json_schema": {"name": "place", "schema": PLACE}}
    jsonschema.validate(json.loads(text_of(ask(client, response_format=format, xargs=FINISH))), PLACE)
    assert "using the precompiled grammar place" in client.log.read_text()


def test_any_object(client):
    reply = ask(client, response_format={"type": "json_object"}, xargs=FINISH, max_tokens=20)
    assert isinstance(json.loads(text_of(reply)), dict)


def test_each_of_several_choices(client):
    choices = ["Graz", 'a "b"', "naïve"]
    reply = ask(client, {"choice": choices}, n=3, temperature=1, seed=0)
    assert len(reply.choices) == 3 and all(each.message.content in choices for each in reply.choices)


@pytest.mark.parametrize(
    "constraint",
    [
        {"regex": "zq[0-9]{3}"},
        {"grammar": 'root ::= "zq" [0-9]{3}'},
        {"grammar": 'start: "zq" DIGIT DIGIT DIGIT\n%import common.DIGIT'},
    ],
)
def test_a_regex_gbnf_and_lark(client, constraint):
    assert re.fullmatch("zq[0-9]{3}", text_of(ask(client, constraint)))


def test_a_required_tool_call(client):
    tools = [{"type": "function", "function": {"name": "visit", "parameters": PLACE, "strict": True}}]
    options = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False}
    [call] = ask(client, xargs=FINISH, **options).choices[0].message.tool_calls
    assert call.function.name == "visit"
    jsonschema.validate(json.loads(call.function.arguments), PLACE)


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        ({"grammar": "root ::= missing"}, "missing"),
        ({"json": {"type": "array", "uniqueItems": True}}, "uniqueItems"),
        ({"json": PLACE, "whitespace_pattern": " "}, "whitespace_pattern is not supported"),
        ({"choice": []}, "cannot be an empty list"),
    ],
)
def test_a_refusal_is_a_400_with_the_reason(client, constraint, message):
    with pytest.raises(openai.BadRequestError, match=message):
        ask(client, constraint)


def test_a_stream_carries_its_refusal(client):
    with pytest.raises(openai.APIError, match="missing"):
        list(ask(client, {"grammar": "root ::= missing"}, stream=True))


def test_only_a_request_that_asks_is_made_to_finish(client):
    assert ask(client, {"json": PLACE}, max_tokens=11).choices[0].finish_reason == "length"
    jsonschema.validate(json.loads(text_of(ask(client, {"json": PLACE}, FINISH, max_tokens=11))), PLACE)
    with pytest.raises(openai.BadRequestError, match="max_tokens"):
        ask(client, {"json": PLACE}, FINISH, max_tokens=3)


def test_a_stop_token_ends_only_a_whole_text(client):
    stop = grammarc.Vocabulary.load(MODEL).pieces.index(b" the")
    reply = ask(client, {"regex": "[a-z ]{6}"}, {"script": [stop] * 20}, {"stop_token_ids": [stop]})
    assert reply.choices[0].stop_reason == stop and re.fullmatch("[a-z ]{6}", text_of(reply))


def test_ignoring_the_end_does_not_leave_the_grammar(client):
    reply = ask(client, {"choice": ["yes"]}, extra={"ignore_eos": True}, max_tokens=8)
    assert reply.choices[0].message.content == "yes"


def test_speculation_after_reasoning(tmp_path):
    """Two spare tokens of the model's become the markers of reasoning."""
    for name in ("tokenizer.json", "tokenizer_config.json"):
        text = Path(hf_hub_download(MODEL, name)).read_text(encoding="utf-8")
        text = text.replace("<issue_start>", "<think>").replace("<issue_comment>", "</think>")
        (tmp_path / name).write_text(text, encoding="utf-8")
    vocabulary = grammarc.Vocabulary.load(tmp_path)
    drafts = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 2}
    flags = ("--tokenizer", tmp_path, "--reasoning-parser", "deepseek_r1", "--speculative-config")
    with vllm(tmp_path, *flags, json.dumps(drafts), GRAMMARC_VLLM_FINISH="1") as client:
        # The reasoning ends at each place in a draft, and leaves little room.
        for length in range(8, 12):
            thought = [vocabulary.pieces.index(b" so")] * length
            script = [vocabulary.special_tokens["<think>"], *thought, vocabulary.special_tokens["</think>"]]
            shown = {"skip_special_tokens": False}
            reply = ask(client, {"json": PLACE}, {"script": script}, shown, max_tokens=length + 14)
            assert reply.choices[0].message.reasoning == " so" * length
            jsonschema.validate(json.loads(text_of(reply)), PLACE)
        metrics = httpx.get(str(client.base_url).replace("v1/", "metrics")).text
    drafted, accepted = (
        float(re.search(rf"^vllm:spec_decode_num_{kind}_tokens_total\S* (\S+)", metrics, re.MULTILINE)[1])
        for kind in ("draft", "accepted")
    )
    assert 0 < accepted < drafted


def test_without_the_variable_vllm_is_left_alone():
    program = (
        "import sys, vllm.plugins; vllm.plugins.load_general_plugins()\n"
        "assert 'grammarc.serving.vllm' in sys.modules and 'grammarc.serving.vllm.patches' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_tekken_is_read_as_mistral_reads_it():
    import mistral_common
    from mistral_common.tokens.tokenizers.base import SpecialTokenPolicy
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    path = Path(mistral_common.__file__).parent / "data" / "tekken_240911.json"
    ours, live = grammarc.Vocabulary.load(path), MistralTokenizer.from_file(path)
    theirs = live.instruct_tokenizer.tokenizer
    pieces = [theirs.id_to_byte_piece(token, SpecialTokenPolicy.IGNORE) for token in range(theirs.n_words)]
    assert list(ours.pieces) == pieces and ours.end_tokens == (theirs.eos_id,)
    assert dict(ours.special_tokens) == {theirs.id_to_piece(token): token for token in range(1000)}
    assert grammarc.Vocabulary.load(live) == ours
