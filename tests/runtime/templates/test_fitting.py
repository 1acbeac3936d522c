"""Nothing in a conversation vanishes from the prompt, whatever the template lacks."""

import json
import random
import re

import pytest

import grammarc
from grammarc_runtime.templates.adaptations import calls_as_json
from grammarc_runtime.templates.fitting import fitted
from grammarc_runtime.templates.messages import checked_messages
from grammarc_runtime.templates.template import template_of
from support.tool_families import FAMILIES

TOOLS = [{"type": "function", "function": {"name": "find", "parameters": {"properties": {"q": {}}}}}]
TURN = "<{{ m.role }}>{{ m.content }}"
CALLS = "{% for c in m.tool_calls or [] %}[{{ c.id }} {{ c.function | tojson }}]{% endfor %}"


def each_message(body, before="{{ tools | tojson }}"):
    return before + "{% for m in messages %}" + body + "{% endfor %}"


def refusing(condition):
    return "{{ raise_exception('no') if " + condition + " }}"


LACKING = {
    "nothing": each_message(TURN + CALLS),
    "other roles": each_message(
        "{% if m.role in ('system', 'user', 'assistant') %}" + TURN + "{% endif %}", ""
    ),
    "system, and two in a row": each_message(
        refusing("m.role == 'system' or (m.role == 'user') != (loop.index0 % 2 == 0)") + TURN, ""
    ),
    "a later system": each_message(
        "{% if loop.first or m.role != 'system' %}" + TURN + CALLS + "{% endif %}"
    ),
    "content beside calls": each_message("<{{ m.role }}>{{ m.content if not m.tool_calls }}" + CALLS),
    "a second call": each_message(TURN + CALLS.replace("m.tool_calls or []", "(m.tool_calls or [])[:1]")),
    "arguments as dicts": each_message(
        TURN + CALLS.replace("c.function | tojson", "c.function.name + c.function.arguments")
    ),
    "descriptions": each_message(
        TURN + CALLS,
        "{% for t in tools or [] %}{{ t.function.name + t.function.description }}"
        "{% for p in t.function.parameters.properties.values() %}{{ '' + p.description }}"
        "{% endfor %}{% endfor %}",
    ),
    **{name: FAMILIES[name].template for name in ("llama3", "mistral-nemo", "kimi-k2")},
}


def call(name, call_id, text):
    return {"id": call_id, "function": {"name": name, "arguments": json.dumps({"q": text})}}


def prompt(source, messages, tools=()):
    template = template_of(source)
    return template.render(*fitted(template, checked_messages(messages), tools, calls_as_json))


def random_conversation(rng):
    texts = (f"text{number}." for number in range(1000))
    messages = [
        {"role": role, "content": next(texts)}
        for role in rng.sample(["system", "developer"], rng.randrange(3))
    ]
    messages.append({"role": "user", "content": next(texts)})
    for _ in range(rng.randrange(5)):
        if (role := rng.choice(["user", "assistant", "system", "calls", "calls"])) != "calls":
            messages.append({"role": role, "content": next(texts)})
            continue
        calls = [call(next(texts), f"call_{len(messages)}{n}", next(texts)) for n in range(rng.randint(1, 3))]
        messages.append(
            {"role": "assistant", "content": rng.choice([None, next(texts)]), "tool_calls": calls}
        )
        results = [{"role": "tool", "tool_call_id": each["id"], "content": next(texts)} for each in calls]
        messages += rng.sample(results, len(results))
    return messages


@pytest.mark.parametrize("lack", LACKING)
def test_every_text_is_in_the_prompt(lack):
    rng = random.Random(0)
    for _ in range(30):
        messages = random_conversation(rng)
        text = prompt(LACKING[lack], messages, TOOLS)
        assert {"find", *re.findall(r"text\d+\.", json.dumps(messages))} <= set(
            re.findall(r"text\d+\.|find", text)
        )
        assert "developer" not in text


TWO_CALLS = [
    {"role": "user", "content": "U"},
    {
        "role": "assistant",
        "content": "P",
        "reasoning_content": "R",
        "tool_calls": [call("f", "1", "a"), call("g", "2", "b")],
    },
    {"role": "tool", "tool_call_id": "2", "content": "B"},
    {"role": "tool", "tool_call_id": "1", "content": "A"},
]


def test_a_template_that_lacks_nothing_gets_the_conversation_as_it_is():
    template = each_message(
        "<{{ m.role }} {{ m.name }}>{{ m.content }}{{ m.tool_calls | map(attribute='function') | tojson }}",
        "",
    )
    calls = '[{"name": "f", "arguments": {"q": "a"}}, {"name": "g", "arguments": {"q": "b"}}]'
    assert prompt(template, TWO_CALLS) == f"<user >U[]<assistant >P{calls}<tool f>A[]<tool g>B[]"


def test_each_result_follows_its_own_call_where_only_one_is_written():
    """As in gpt-oss, which also takes reasoning or a preamble, and labels a result by the last call."""
    template = each_message(
        refusing("m.content and m.thinking") + "{% if m.tool_calls %}{% set f = m.tool_calls[0].function %}"
        "{% set last.name = f.name %}({{ m.thinking or m.content }})"
        "{{ f.name }}={{ f.arguments.values() | join }} "
        "{% else %}<{{ last.name if m.role == 'tool' else m.role }}>{{ m.content }} {% endif %}",
        "{# <|channel|> #}{% set last = namespace(name='') %}",
    )
    messages = [{"role": "developer", "content": "D"}, *TWO_CALLS]
    assert prompt(template, messages) == "<developer>D <user>U (R\n\nP)f=a <f>A ()g=b <g>B "


def test_ids_are_respelled_for_a_template_that_demands_it():
    template = each_message(
        refusing("m.tool_calls and m.tool_calls[0].id | length != 9") + TURN + CALLS + "{{ m.tool_call_id }}"
    )
    assert re.findall(r"call\d+", prompt(template, TWO_CALLS)) == ["call00000", "call00001"] * 2


def test_a_template_may_change_only_its_own_lists():
    template = (
        each_message("{% set _ = seen.append(m.content) %}", "{% set seen = [] %}") + "{{ seen.pop() }}"
    )
    assert prompt(template, TWO_CALLS[:1]) == "U"


def test_a_message_that_cannot_be_shown_is_an_error():
    with pytest.raises(grammarc.ModelError, match="message 2, whose role is 'critic'"):
        prompt(LACKING["other roles"], [TWO_CALLS[0], {"role": "critic", "content": "No."}])
