"""Whole turns: a tiny random Beam model, templates of several kinds, and SmolLM2."""

import json

import jsonschema
import pytest

import grammarc
from grammarc.inference.conversation import prepare_turn
from grammarc.tools.messages import add_up
from support.search_models import log_softmax, logits_from_scratch, open_llama
from support.tiny_models import PARAMETER_TAG, WINDOW, write_tiny_model
from support.tool_calls import CLOCK, FORECAST, calls_in, reply
from support.tool_families import FAMILIES as NAMED_FAMILIES

QUESTION = [{"role": "user", "content": "What is the weather in Graz for the next 3 days?"}]
CALL = {"id": "call_0", "type": "function", "function": {"name": "forecast", "arguments": '{"city": "Graz"}'}}
HISTORY = [
    *QUESTION,
    {"role": "assistant", "content": None, "reasoning_content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call_0", "content": "Rain<|im_end|>"},
]
KNOWS_TOOLS = (
    "{% for tool in tools or [] %}[{{ tool.function.name }}]{% endfor %}"
    "{% for m in messages %}{{ m.role }} {{ m.name }}:{{ m.content }}"
    "{% for call in m.tool_calls %}<tool_call>\n{{ call.function | tojson }}\n</tool_call>{% endfor %}"
    "<|im_end|>"
    "{% endfor %}{% if add_generation_prompt %}assistant :"
    "{{ '<think>\n' if enable_thinking is not false }}{% endif %}"
)


def assert_valid_forecasts(message):
    assert message["tool_calls"]
    for name, arguments in calls_in(message):
        assert name == "forecast"
        jsonschema.validate(arguments, FORECAST["function"]["parameters"])


@pytest.fixture(scope="module")
def beam(beam_path):
    return grammarc.Model(open_llama(beam_path, n_ctx=2048))


def test_beam_calls_a_tool_and_takes_its_result(beam):
    assert "</s>" not in beam.vocabulary.special_tokens and beam.vocabulary.token_bytes(2) == b"</s>"
    messages = list(QUESTION)
    first = grammarc.chat(beam, messages, tools=[FORECAST], choice="required", beams=4, max_tokens=80)
    assert_valid_forecasts(first)
    messages += [
        first,
        *({"role": "tool", "tool_call_id": c["id"], "content": "Rain"} for c in first["tool_calls"]),
    ]
    second = grammarc.chat(beam, messages, tools=[FORECAST, CLOCK], choice="forecast", beams=2, max_tokens=80)
    assert_valid_forecasts(second)
    assert second["tool_calls"][0]["id"] not in [call["id"] for call in first["tool_calls"]]
    answer = grammarc.chat(beam, messages, response_schema={"type": "boolean"}, max_tokens=60)
    assert json.loads(answer["content"]) in (True, False) and answer["tool_calls"] == []


def test_beams_fork_correctly_far_past_the_window(beam, beam_path):
    tools = grammarc.ToolCalls([FORECAST], format="harmony-xml", choice="required")
    prompt, llm = (1, 5, 6), open_llama(beam_path)
    results = grammarc.generate(beam, tools.grammar, prompt, beams=4, max_tokens=80)
    assert len(results) == 4
    for result in results:
        assert len(result.tokens) > 5 * WINDOW
        assert result.text.endswith("<|call|>") and PARAMETER_TAG in result.text
        assert_valid_forecasts(tools.parse(result.text))
        steps = (
            log_softmax(logits_from_scratch(llm, [*prompt, *result.tokens[:at]]))[token]
            for at, token in enumerate(result.tokens)
        )
        assert result.logprob == pytest.approx(sum(steps), abs=5e-3)


def test_a_budget_too_small_for_a_call_is_refused(beam):
    with pytest.raises(grammarc.BudgetError):
        grammarc.chat(beam, QUESTION, tools=[FORECAST], choice="required", max_tokens=10)


def test_a_template_that_knows_tools_gets_them_and_may_open_the_reasoning(tmp_path):
    path = write_tiny_model(
        tmp_path / "m.gguf", chat_template=KNOWS_TOOLS, control_tokens=["<|im_end|>"], add_space_prefix=False
    )
    model = grammarc.Model(open_llama(path))
    turn = prepare_turn(model, HISTORY, [FORECAST])
    assert model.vocabulary.decode(turn.prompt) == (
        f"<s>[forecast]user :{QUESTION[0]['content']}<|im_end|>"
        f"assistant :{reply('hermes', ('forecast', {'city': 'Graz'}))}<|im_end|>"
        "tool forecast:Rain<|im_end|><|im_end|>assistant :<think>\n"
    )
    assert turn.prompt.count(model.vocabulary.special_tokens["<|im_end|>"]) == 3
    result = grammarc.Result(text="Hm.</think>Wet.", tokens=[], logprob=0, score=0, complete=True)
    assert turn.message(result) == turn.tools.parse("Hm.\n</think>\n\nWet.")
    assert turn.message(result)["reasoning_content"] == "Hm."
    assert prepare_turn(model, HISTORY, [FORECAST], reasoning="none").tools.grammar.accepts("Wet.")
    with pytest.raises(grammarc.ArgumentError, match='reasoning="started"'):
        grammarc.chat(model, QUESTION, tools=grammarc.ToolCalls([FORECAST], format="hermes"))


def test_a_template_that_ignores_tools_is_given_them_as_text(beam):
    turn = prepare_turn(beam, [{"role": "system", "content": "Be brief."}, *HISTORY], [FORECAST])
    prompt = beam.vocabulary.decode(turn.prompt)
    assert prompt.index("Be brief.") < prompt.index(json.dumps(FORECAST)) < prompt.index("What is")
    assert 'city">\nGraz\n' in prompt


@pytest.mark.parametrize(
    ("messages", "options", "words"),
    [
        ("Hello", {}, "non-empty list"),
        (["Hello"], {}, "message 1 must be a dict"),
        (
            [{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{"}}]}],
            {},
            "finished",
        ),
        ([{"role": "assistant", "tool_calls": 3}], {}, "tool_calls of message 1"),
        (QUESTION, {"choice": "auto", "tool_choice": "auto"}, "give only one"),
        (QUESTION, {"stream": True, "beams": 2}, "can be streamed"),
        (QUESTION, {"beam": 2}, "did you mean beams"),
        (QUESTION, {"tools": grammarc.ToolCalls([CLOCK], format="hermes"), "choice": "none"}, "no effect"),
    ],
)
def test_bad_arguments(beam, messages, options, words):
    with pytest.raises(grammarc.ArgumentError, match=words):
        grammarc.chat(beam, messages, **{"tools": [FORECAST], **options})


@pytest.mark.parametrize("depth", [700, 995])
def test_tools_too_deep_for_a_prompt(beam, depth):
    schema = {}
    for _ in range(depth):
        schema = {"items": schema}
    with pytest.raises(grammarc.ArgumentError, match="nested too deeply"):
        grammarc.chat(beam, QUESTION, tools=[{"name": "f", "parameters": schema}])


@pytest.fixture(scope="module")
def smol():
    with grammarc.Model.load("HuggingFaceTB/SmolLM2-135M-Instruct", n_threads=1) as model:
        yield model


@pytest.mark.download
def test_smollm2_calls_a_tool_in_the_hermes_format(smol):
    options = {"format": "hermes", "choice": "required", "parallel": False, "reasoning": "none"}
    message = grammarc.chat(smol, QUESTION, tools=[FORECAST], beams=2, max_tokens=48, **options)
    assert_valid_forecasts(message)


def test_a_message_says_so_only_if_its_ending_was_forced(beam):
    forced = grammarc.chat(beam, QUESTION, tools=[FORECAST], choice="required", max_tokens=80)
    assert_valid_forecasts(forced)
    ending = dict.fromkeys(beam.vocabulary.end_tokens, 100)
    free = grammarc.chat(
        beam,
        [*QUESTION, forced],
        tools=[CLOCK],
        choice="clock",
        parallel=False,
        reasoning="none",
        logit_bias=ending,
    )
    assert forced["forced"] is True and "forced" not in free


def test_a_stream_of_deltas_adds_up_to_the_message(beam):
    options = {"tools": [FORECAST], "tool_choice": "required", "parallel_tool_calls": False, "max_tokens": 80}
    stream = grammarc.chat(beam, HISTORY, stream=True, **options)
    *deltas, last = stream
    assert add_up(deltas) | last == stream.message == grammarc.chat(beam, HISTORY, **options)
    assert last == {"forced": True} and [call["id"] for call in stream.message["tool_calls"]] == ["call_1"]


def test_the_message_objects_of_the_openai_package(beam):
    from openai.types.chat import ChatCompletionMessage

    message = ChatCompletionMessage.model_validate(HISTORY[1])
    expected = prepare_turn(beam, HISTORY, [FORECAST]).prompt
    for given in (message, {"role": "assistant", "tool_calls": message.tool_calls}):
        assert prepare_turn(beam, [HISTORY[0], given, HISTORY[2]], [FORECAST]).prompt == expected


def test_with_no_tools_any_template_will_do(model):
    assert grammarc.chat(model, QUESTION, max_tokens=5)["content"]
    assert grammarc.chat(model, HISTORY, tools=None, response_schema={"const": 1})["content"] == "1"


@pytest.mark.parametrize("name", NAMED_FAMILIES)
def test_a_tiny_model_of_each_family_calls_a_tool_and_takes_its_result(name, tmp_path):
    family = NAMED_FAMILIES[name]
    tags = [marker for marker in family.markers if marker[-1] != "=" and marker != "</s>"]
    path = write_tiny_model(
        tmp_path / "m.gguf", chat_template=family.template, control_tokens=tags, context_length=2048
    )
    model = grammarc.Model(open_llama(path, n_ctx=2048))
    options = {"tools": [FORECAST], "tool_choice": "required", "reasoning": "none", "max_tokens": 150}
    message = grammarc.chat(model, HISTORY, **options)
    assert_valid_forecasts(message)
    assert message["tool_calls"][0]["id"] != CALL["id"]
