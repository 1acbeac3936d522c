"""Which format a template is taken to use."""

import pytest

import grammarc
from grammarc import ToolCalls
from support.tiny_models import HARMONY_XML_TEMPLATE
from support.tool_calls import CLOCK, FORECAST, calls_in
from support.tool_families import ARGUMENTS, FAMILIES, JSON_CALL, NEW_FAMILIES, Family, each_argument

OSLO = ("forecast", {"city": "Oslo"})


def channels(call, thought="<|channel|>analysis<|message|>", answer="<|channel|>final<|message|>"):
    """A template whose replies are several messages, each with a header."""
    return (
        "{{ tools | tojson }}{% for m in messages %}"
        f"{{% if m.thinking %}}<|start|>assistant{thought}{{{{ m.thinking }}}}<|end|>{{% endif %}}"
        "{% for c in m.tool_calls or [] %}{% set name, arguments = c.function.name, c.function.arguments %}"
        f"<|start|>assistant{call}{{{{ '<|call|>' if loop.last else '<|end|>' }}}}"
        f"{{% else %}}<|start|>{{{{ m.role }}}}{answer}{{{{ m.content }}}}<|return|>{{% endfor %}}"
        "{% endfor %}{% if add_generation_prompt %}<|start|>assistant{% endif %}"
    )


HARMONY_CALL = " to=functions.{{ name }}<|channel|>commentary json<|message|>" + ARGUMENTS
BEAM_CALL = " to={{ name }}<|channel|>analysis <|constrain|>xml<|message|>" + each_argument(
    '<rfl:parameter name="{{ k }}">\n{{ v if v is string else v | tojson }}\n</rfl:parameter>\n'
)


@pytest.mark.parametrize(
    ("template", "format"),
    [
        *((family.template, name) for name, family in FAMILIES.items()),
        *((family.template, "template") for family in NEW_FAMILIES.values()),
        (channels(HARMONY_CALL), "harmony"),
        (channels(BEAM_CALL), "harmony-xml"),
        # These write no calls, so only what they mention can tell.
        (HARMONY_XML_TEMPLATE, "harmony-xml"),
        ("<|channel|> <|constrain|>xml", "harmony"),
        ('<tool_call>\n{"name": "{{ call.name }}"', "hermes"),
        ("<|tool_list_start|>{{ tools }}", "lfm2"),
    ],
    ids=lambda value: value if len(value) < 15 else "",
)
def test_the_format_is_detected(template, format):
    assert ToolCalls([CLOCK], chat_template=template).format == format


@pytest.mark.parametrize(
    "template",
    [
        None,
        "<|im_start|>",
        "{% if %}",
        "<tool_call>{{ raise_exception('no') if messages[-1].tool_calls }}",
        "<tool_call>\n<function={{ call.name }}>",
        # Each has the tags of Hermes, around something that cannot be read back.
        *(
            Family(
                f"<tool_call>{{{{ name }}}}{each_argument(element)}</tool_call>", "<|im_end|>", ""
            ).template
            for element in (
                "<{{ k }}>{{ v }}</{{ k }}>",
                "<k>{{ k }}</k><v>{{ raw(v) | e }}</v>",
                " {{ k }}: {{ raw(v) }};",
            )
        ),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_what_cannot_be_read_back_is_unknown_but_serves_without_tools(template):
    with pytest.raises(grammarc.ArgumentError, match="name the format"):
        ToolCalls([CLOCK], chat_template=template)
    plain = ToolCalls([], chat_template=template)
    assert plain.grammar.accepts("Hello") and plain.parse("Hello")["content"] == "Hello"


def test_a_near_relation_is_not_taken_for_the_named_format():
    listed = Family(JSON_CALL + "}", "<|im_end|>", "", ("<tool_calls>[", ", ", "]</tool_calls>"))
    other_ending = FAMILIES["hermes"]._replace(ending="<sep>")
    for family in (listed, other_ending):
        tools = ToolCalls([FORECAST], chat_template="{# <tool_call> #}" + family.template)
        text = family.reply([OSLO, OSLO], answer="Hi") + family.ending
        assert tools.format == "template" and tools.grammar.accepts(text)
        assert (tools.parse(text)["content"], calls_in(tools.parse(text))) == ("Hi", [OSLO, OSLO])
    assert (
        ToolCalls([CLOCK], chat_template=channels(HARMONY_CALL.replace(" json", " as json"))).format
        != "harmony"
    )


def test_content_that_stands_in_tags_and_a_name_that_comes_twice():
    call = " to={{ name }}<|message|>" + JSON_CALL + "}"
    template = channels(call, thought=" to=self<|message|>", answer=" to=user<|message|>")
    tools = ToolCalls([FORECAST], chat_template=template)
    thought = " to=self<|message|>Hm.<|end|><|start|>assistant"
    called = ' to=forecast<|message|>{"name": "forecast", "arguments": {"city": "Oslo"}}<|call|>'
    answered = " to=user<|message|>Hi<|return|>"
    assert tools.grammar.accepts(thought + called) and tools.grammar.accepts(thought + answered)
    assert not tools.grammar.accepts("Hi") and not tools.grammar.accepts(called.replace('"fore', '"'))
    assert calls_in(tools.parse(thought + called)) == [OSLO]
    assert list(tools.parse(thought + answered).values()) == ["assistant", "Hi", "Hm.", []]
    with pytest.raises(grammarc.GrammarError, match="no tool can be named 'user'"):
        ToolCalls([{"name": "user"}], chat_template=template)
