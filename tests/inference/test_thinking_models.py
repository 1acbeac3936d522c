"""Opening and closing a model's reasoning, in `generate` and `chat`."""

import re

import pytest

import grammarc
from grammarc.inference.conversation import prepare_turn
from grammarc_runtime.llama.starts import start_of
from grammarc_runtime.search.options import checked_settings
from grammarc_runtime.search.reasoning import tokens_of
from support.search_models import open_llama
from support.tiny_models import write_tiny_model
from support.tool_calls import FORECAST, calls_in

ASKED = [{"role": "user", "content": "Q"}]
TURNS = (
    "{% for m in messages %}{{ '<mull>' + m.reasoning_content + '</mull> ' if m.reasoning_content }}"
    "{{ m.content }};{% endfor %}"
)
PROMPTS = {
    "opens": "<mull>",
    "leaves it": "",
    "closes": "<mull></mull> ",
    "has a switch": "{{ '<mull></mull>  ' if enable_thinking is false else '<mull>' }}",
}
YES = 'root ::= "yes" | "no"'


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    def load(ending):
        template = TURNS + "{% if add_generation_prompt %}" + ending + "{% endif %}"
        path = tmp_path_factory.mktemp("thinking") / "model.gguf"
        write_tiny_model(
            path,
            chat_template=template,
            user_tokens=["<mull>", "</mull>"],
            add_space_prefix=False,
            context_length=2048,
        )
        return grammarc.Model(open_llama(path, n_ctx=2048))

    return {name: load(ending) for name, ending in PROMPTS.items()}


def prompt(model, grammar=YES, given=ASKED, **options):
    start = start_of(model, grammarc.compile(grammar, model.vocabulary), given, checked_settings(options))
    return model.vocabulary.decode(tokens_of(start)).removeprefix("<s>")


@pytest.mark.parametrize(
    ("kind", "without"),
    [
        ("opens", "<mull></mull> "),
        ("leaves it", ""),
        ("closes", "<mull></mull> "),
        ("has a switch", "<mull></mull>  "),
    ],
)
def test_the_reasoning_is_open_only_if_it_is_wanted(models, kind, without):
    assert prompt(models[kind], max_reasoning_tokens=5) == "Q;<mull>"
    assert prompt(models[kind]) == prompt(models[kind], max_reasoning_tokens=0) == f"Q;{without}"


def test_it_is_left_open_for_a_grammar_that_takes_it_and_in_a_raw_prompt(models):
    model = models["opens"]
    for grammar in (
        grammarc.lazy(grammarc.parse(YES), trigger="</mull>\n\n"),
        'root ::= [a-z]+ "</mull>" [0-9]',
    ):
        assert prompt(model, grammar) == "Q;<mull>"
    assert prompt(model, "root ::= .*") == "Q;<mull></mull> "
    assert prompt(model, given="<mull>") == "<mull>"
    assert prompt(model, given="<mull>", max_reasoning_tokens=0) == "<mull></mull> "


def test_every_way_to_generate_reasons(models):
    model, options = models["opens"], {"max_reasoning_tokens": 6, "max_tokens": 3}
    [result], [[many]] = (
        grammarc.generate(model, YES, ASKED, **options),
        grammarc.generate_many(model, YES, [ASKED], **options),
    )
    stream = grammarc.stream(model, YES, ASKED, **options)
    assert "".join(stream) == result.text == many.text and result.text in ("yes", "no")
    assert stream.result.reasoning == result.reasoning == many.reasoning and result.reasoning
    assert grammarc.generate(model, YES, ASKED)[0].reasoning is None


def test_a_model_that_does_not_think_says_so(model):
    with pytest.warns(grammarc.GrammarWarning, match="no markers to reason in"):
        assert grammarc.generate(model, YES, ASKED, max_reasoning_tokens=5)[0].reasoning is None


def test_chat_reasons_and_then_calls(models):
    options = {"tools": [FORECAST], "format": "hermes", "tool_choice": "required", "max_tokens": 90}
    model = models["opens"]
    message = grammarc.chat(model, ASKED, max_reasoning_tokens=6, **options)
    assert message["reasoning_content"] and calls_in(message)[0][0] == "forecast"
    stream = grammarc.chat(model, ASKED, max_reasoning_tokens=6, stream=True, **options)
    assert "".join(delta.get("reasoning_content", "") for delta in stream) == message["reasoning_content"]
    assert stream.message == message
    with pytest.raises(grammarc.ArgumentError, match="do not go together"):
        grammarc.chat(model, ASKED, max_reasoning_tokens=6, reasoning="none", **options)


def test_chat_closes_the_reasoning_if_none_is_wanted(models):
    turn = prepare_turn(model := models["opens"], ASKED, [], reasoning="none")
    assert model.vocabulary.decode(turn.prompt).endswith("Q;<mull></mull> ") and turn.tools.grammar.accepts(
        "A"
    )
    assert prepare_turn(model, ASKED, []).tools.parse("Hm.</mull> A")["reasoning_content"] == "Hm."


def test_the_flag(generate):
    result = generate("g.gbnf", "--raw", "--prompt", "<think>", "--max-reasoning-tokens", 4, "--json")
    assert re.search('"reasoning": ".+"', result.stdout)
