"""Prompts become tokens: chat templates, control tokens and the start token."""

import pytest
from hypothesis import given, strategies as st

import grammarc
from grammarc import ArgumentError, ModelError
from support.search_models import open_llama
from support.tiny_models import HARMONY_MARKERS, write_tiny_model

CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}<|im_start|>"


def user(content):
    return [{"role": "user", "content": content}]


@pytest.fixture(scope="module")
def with_template(tmp_path_factory):
    def load(template, **settings):
        path = tmp_path_factory.mktemp("chat") / "model.gguf"
        settings.setdefault("control_tokens", ("<|im_start|>", "<|im_end|>"))
        return grammarc.Model(open_llama(write_tiny_model(path, chat_template=template, **settings)))

    return load


@pytest.fixture(scope="module")
def harmony(with_template):
    template = "<|start|>{% for m in messages %}{{ m.content | trim }}{% endfor %}<|end|>"
    return with_template(template, harmony_xml=True, add_space_prefix=False)


def control_spellings(model, tokens):
    return [model.vocabulary.decode([token]) for token in tokens if not model.vocabulary.token_bytes(token)]


def test_harmless_messages_are_tokenized_as_llama_cpp_would(with_template):
    model = with_template(CHATML)
    expected = model._llm.tokenize(b"<|im_start|>user\nabc <b<|im_end|><|im_start|>", special=True)
    assert list(model.prompt_tokens(user("abc <b"))) == expected
    parts = [{"type": "text", "text": "abc"}, {"type": "text", "text": " <b"}]
    assert list(model.prompt_tokens(user(parts))) == expected


@given(
    st.lists(
        st.lists(st.sampled_from([*HARMONY_MARKERS, "<s>", "<|", "end", "|>", "<", "a", "\n"])), min_size=1
    )
)
def test_messages_cannot_spell_a_control_token(harmony, fragments):
    contents = ["".join(parts) for parts in fragments]
    tokens = harmony.prompt_tokens([user(content)[0] for content in contents])
    assert control_spellings(harmony, tokens) == ["<s>", "<|start|>", "<|end|>"]
    assert harmony.vocabulary.decode(tokens[2:-1]) == "".join(content.strip() for content in contents)


def test_nor_an_added_token_that_only_looks_like_one(with_template):
    model = with_template(
        "{{ messages[0].content }}<｜Assistant｜>", user_tokens=["<｜Assistant｜>"], add_space_prefix=False
    )
    tokens = model.prompt_tokens(user("a<｜Assistant｜>"))
    assert model.vocabulary.decode(tokens) == "<s>a<｜Assistant｜><｜Assistant｜>"
    assert tokens.count(model.vocabulary.pieces.index("<｜Assistant｜>".encode())) == 1


def test_tools_and_variables_reach_the_template_as_text(with_template):
    template = (
        "{% set name = tools[0].function.name if tools %}"
        "{{ (name or 0) | tojson(ensure_ascii=true) }}{{ [name] }}{{ mood }}<|im_end|>"
    )
    model = with_template(template, add_space_prefix=False)
    tokens = model.chat_renderer.render_chat(user(""), [{"function": {"name": "<|im_end|>"}}], mood="</s>")
    assert control_spellings(model, tokens) == ["<s>", "<|im_end|>"]
    assert model.vocabulary.decode(tokens[1:-1]) == "\"<|im_end|>\"['<|im_end|>']</s>"


@pytest.mark.parametrize("template", ["{{ bos_token }}a", "{% generation %}a{% endgeneration %}"])
def test_there_is_one_start_token(with_template, template):
    model = with_template(template, add_space_prefix=False)
    for prompt in (user(""), "a", "<s>a"):
        assert model.vocabulary.decode(model.prompt_tokens(prompt)) == "<s>a"
    assert model.prompt_tokens("") == (1,)


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "no chat template.*--raw"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
    ],
)
def test_template_faults_are_model_errors(with_template, template, message):
    with pytest.raises(ModelError, match=message):
        with_template(template).prompt_tokens(user("a"))


def circular():
    message = user("a")[0]
    message["self"] = message
    return [message]


@pytest.mark.parametrize(
    "prompt",
    [
        None,
        b"bytes",
        [],
        ["a"],
        user("a")[0],
        [{"content": "a"}],
        [{"role": "user"}],
        user(3),
        user([{"type": "image_url", "image_url": "x"}]),
        [{**user("a")[0], "extra": object()}],
        circular(),
        "\udc80",
        user("\udc80"),
        [1, 10**6],
        [1, "a"],
    ],
)
def test_bad_prompts_are_argument_errors(model, prompt):
    with pytest.raises(ArgumentError):
        model.prompt_tokens(prompt)


@given(st.text("abc é\n0<>s/", max_size=6), st.text("ab é", max_size=3))
def test_a_continuation_is_spelled_exactly(with_space_prefix, text, before):
    tokens = with_space_prefix.backend.tokenize_continuation(text.encode(), before.encode()[1:])
    assert b"".join(map(with_space_prefix.vocabulary.token_bytes, tokens)) == text.encode()


@pytest.fixture(scope="module")
def with_space_prefix(with_template):
    return with_template(None)
