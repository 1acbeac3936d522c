"""Fits a conversation and its tools to a template, so that nothing vanishes from the prompt.

What a template drops may depend on a message's neighbours. So the probe is the conversation's *skeleton*: the
same messages, with a sentinel for each text. It is tried under the cheapest adaptations first.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from grammarc_runtime.base.errors import ModelError
from grammarc_runtime.templates.adaptations import (
    ADAPTATIONS,
    Adaptation,
    CallWriter,
    calls_as_json,
    paragraphs,
)
from grammarc_runtime.templates.messages import Message, calls_of, to_json
from grammarc_runtime.templates.sandbox import TemplateFailure
from grammarc_runtime.templates.template import ASKED, MADE_UP_TOOLS, Template

_EXAMPLE_CALL = {"id": "call00000", "function": {"name": "TOOL", "arguments": {"ARGUMENT": "VALUE"}}}


def fitted(
    template: Template, messages: list[Message], tools: Sequence[Any], write_calls: CallWriter
) -> tuple[list[Message], Sequence[Any]]:
    """The messages and tools to render. Raises ModelError or TemplateFailure if there is no way."""
    # Only Harmony's models know the role.
    if "<|channel|>" not in template.source:
        messages = [each | {"role": "system"} if each["role"] == "developer" else each for each in messages]
    shown = next((each for each in _descriptions(tools) if _lists(template, each)), ()) if tools else ()
    if tools and not shown:
        messages = _with_instructions(messages, tools, write_calls)
    for adaptation in _adaptations(template, messages, MADE_UP_TOOLS if shown else ()):
        messages = list(adaptation.change(messages, write_calls))
    return messages, shown


def _descriptions(tools: Sequence[Any]) -> Iterator[list[Any]]:
    """Some templates fail on a tool that has no description, and some on a parameter that has none."""
    functions = [{"name": "", "description": "", "parameters": {}} | tool["function"] for tool in tools]
    yield [{"type": "function", "function": dict(function)} for function in functions]
    for function in functions:
        properties = {
            name: {"description": "", **(each if isinstance(each, dict) else {})}
            for name, each in function["parameters"].get("properties", {}).items()
        }
        function["parameters"] = {"required": []} | function["parameters"] | {"properties": properties}
    yield [{"type": "function", "function": function} for function in functions]


def _lists(template: Template, tools: list[Any]) -> bool:
    names = list(map(_sentinel, range(len(tools))))
    renamed = [
        tool | {"function": tool["function"] | {"name": name}}
        for tool, name in zip(tools, names, strict=True)
    ]
    with suppress(TemplateFailure):
        return all(map(template.render([ASKED], renamed).__contains__, names))
    return False


def _with_instructions(
    messages: list[Message], tools: Sequence[Any], write_calls: CallWriter
) -> list[Message]:
    listing, example = "\n".join(map(to_json, tools)), write_calls([_EXAMPLE_CALL])
    instructions = f"You can call these tools:\n{listing}\n\nWrite each call like this:\n{example}"
    if messages[0]["role"] != "system":
        messages = [{"role": "system", "content": ""}, *messages]
    return [messages[0] | {"content": paragraphs(messages[0]["content"], instructions)}, *messages[1:]]


def _adaptations(template: Template, messages: list[Message], tools: Sequence[Any]) -> tuple[Adaptation, ...]:
    skeleton, owners = _skeleton(messages)
    failure: Exception | None = None
    for adaptations, variant in _variants(skeleton):
        try:
            prompt = template.render(variant, tools)
        except TemplateFailure as error:
            failure = failure or error
            continue
        if (lost := next((owners[each] for each in owners if each not in prompt), None)) is None:
            return adaptations
        failure = ModelError(
            f"the model's chat template would leave message {lost + 1}, whose role is "
            f"{messages[lost]['role']!r}, out of the prompt; change its role, or join it to another"
        )
    assert failure is not None
    raise failure


def _variants(skeleton: list[Message]) -> Iterator[tuple[tuple[Adaptation, ...], list[Message]]]:
    """Each set of adaptations that all change something, cheapest first, with its outcome."""
    variants: list[tuple[tuple[Adaptation, ...], list[Message]]] = [((), skeleton)]
    yield variants[0]
    for adaptation in ADAPTATIONS:
        variants += [
            ((*made, adaptation), after)
            for made, before in variants
            if (after := list(adaptation.change(before, calls_as_json))) != before
        ]
    yield from sorted(variants[1:], key=lambda variant: sum(each.cost for each in variant[0]))


def _skeleton(messages: list[Message]) -> tuple[list[Message], dict[str, int]]:
    """Also the place of the message that each sentinel is in. Templates drop old reasoning on purpose."""
    owners: dict[str, int] = {}

    def sentinel(place: int) -> str:
        owners[text := _sentinel(len(owners))] = place
        return text

    skeleton = []
    for place, given in enumerate(messages):
        message = given | {"content": given["content"] and sentinel(place)}
        for number, call in enumerate(calls := calls_of(given)):
            arguments = {key: sentinel(place) for key in call["function"]["arguments"] or ["a"]}
            calls[number] = call | {"function": {"name": sentinel(place), "arguments": arguments}}
            message["tool_calls"] = calls
        skeleton.append(message)
    return skeleton, owners


def _sentinel(number: int) -> str:
    return f"zq{number}qz"
