"""Which format a chat template uses. One is accepted only if it reads back what the template writes."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from grammarc.tools.definitions import read_tools
from grammarc.tools.formats.base import Format
from grammarc.tools.formats.families import FORMATS
from grammarc.tools.formats.layout import Layout
from grammarc.tools.formats.learning import LEARNED, PLAIN, learned_layouts, plain_layout
from grammarc.tools.messages import Message, Output, add_up
from grammarc.tools.parts import Parts, ReplyOptions
from grammarc_runtime.base.errors import ArgumentError, GrammarcError
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.base.suggestions import did_you_mean
from grammarc_runtime.templates.markup import atoms, common_start
from grammarc_runtime.templates.messages import calls_of
from grammarc_runtime.templates.template import (
    ANSWER,
    ANSWERED,
    CALLED,
    KEYS,
    NAMES,
    NEXT_QUESTION,
    RESULT,
    THOUGHT,
    VALUES,
    Template,
    calling,
    made_up_tool,
    template_of,
)
from grammarc_runtime.templates.thinking import thinking_of

_TYPES = {KEYS[0]: "string", "zqb": "integer", "zqc": "boolean", "zqd": "array", "zqe": "object"}
_TOOLS = [made_up_tool(name, **_TYPES) for name in NAMES]
_EVERY_TYPE = {"zqb": 3, "zqc": True, "zqd": [1.5, "a b", False], "zqe": {"k": ["v"]}, KEYS[0]: VALUES[0]}
# A string that a template may escape in some way of its own.
_AWKWARD = {KEYS[0]: f'a < b & "c" é\n{VALUES[0]}'}


class _Sample(NamedTuple):
    """A message, and what the template writes for it."""

    message: Message
    text: str
    must_be_allowed: bool = False


def find_format(name: object, chat_template: str | None, *, has_tools: bool = True) -> Format:
    """Without tools any template will do, as there are no calls to read."""
    known = ", ".join(sorted(FORMATS))
    if name not in (None, LEARNED, PLAIN) or (name == PLAIN and has_tools):
        if not isinstance(name, str) or name not in FORMATS:
            advice = did_you_mean(str(name), FORMATS, f"use one of {known}")
            raise ArgumentError(f"unknown tool-call format {name!r}{advice}")
        return FORMATS[name]
    template = template_of(chat_template or "")
    if found := None if name == PLAIN else _detected(template, name == LEARNED):
        return found
    if not has_tools:
        return _plain(template)
    advice = f"name the format (format=, or --tool-format): one of {known}"
    if chat_template is None:
        raise ArgumentError(f"there is no chat template to detect the tool-call format from; {advice}")
    raise ArgumentError(f"the chat template writes tool calls in an unknown format, or writes none; {advice}")


@lru_cache(maxsize=32)
def _detected(template: Template, only_learned: bool) -> Format | None:
    written = template.probe(CALLED)
    named = () if only_learned else FORMATS.values()
    if not written and template.probe():
        return None  # It fails on calls, so there is no telling how it would write them.
    if NAMES[0] not in written or VALUES[0] not in written:
        return next((each for each in named if _has_signs(each, template.source)), None)
    samples = [*_answers(template), *_calls(template)]
    # Most formats are ruled out by their first tag, and need no grammar.
    likely = (each for each in named if atoms(each.write_calls(calls_of(CALLED)).strip())[0] in written)
    return next(
        (each for each in (*likely, *learned_layouts(template)) if _reads(each, samples, template)), None
    )


def _has_signs(format: Format, source: str) -> bool:
    # Other formats put XML between the tags of Hermes.
    is_hermes_with_xml = format.name == "hermes" and ("<function=" in source or "<invoke" in source)
    return bool(format.signs) and all(sign in source for sign in format.signs) and not is_hermes_with_xml


@lru_cache(maxsize=32)
def _plain(template: Template) -> Format:
    learned = plain_layout(template)
    if _reads(learned, list(_answers(template)), template):
        return learned
    return Layout(name=PLAIN, call="", thinking=thinking_of(template), endings=())


def _answers(template: Template) -> Iterator[_Sample]:
    # Some templates write a last message as if it were yet to be continued.
    text = template.probe(ANSWERED, NEXT_QUESTION, tools=_TOOLS).partition(RESULT)[0]
    yield from [_Sample(ANSWERED, text)] * (ANSWER in text)
    reasoned = ANSWERED | {"reasoning_content": THOUGHT}
    if THOUGHT in (text := template.probe(reasoned, tools=_TOOLS)):
        yield _Sample(reasoned, text)


def _calls(template: Template) -> Iterator[_Sample]:
    both = calling(_EVERY_TYPE, {KEYS[0]: VALUES[0]})
    writes_both = NAMES[1] in template.probe(both, tools=_TOOLS)
    # DeepSeek R1's leaves the closing tag off a lone call, so the masks are held to two if it can write two.
    yield _Sample(
        message := both if writes_both else calling(_EVERY_TYPE), template.probe(message, tools=_TOOLS), True
    )
    yield _Sample(message := calling(_AWKWARD), template.probe(message, tools=_TOOLS))
    for field, sentinel in (("reasoning_content", THOUGHT), ("content", ANSWER)):
        text = template.probe(message := CALLED | {field: sentinel}, tools=_TOOLS)
        if NAMES[0] in text.partition(sentinel)[2]:
            yield _Sample(message, text)


def _reads(format: Format, samples: list[_Sample], template: Template) -> bool:
    with suppress(GrammarcError):
        source, tools = read_tools(_TOOLS if getattr(format, "call", True) else [], Limits())
        request = ReplyOptions(
            tools=tools, must_call=False, parallel=True, reasoning="auto", response_schema=None
        )
        parts = Parts(request, format.kept_out_of_values, Limits(), lenient=False)
        grammar = parts.grammar(format.reply(parts), source)
        prompt = template.probe(tools=_TOOLS)
        for sample in samples:
            reply, ending = _reply_in(sample, prompt, format)
            stream = format.stream(Output(), parts.expected)
            if _gist(add_up([*stream.feed(reply + ending), *stream.close()])) != _gist(sample.message):
                return False
            if sample.must_be_allowed and not (grammar.accepts(reply) or grammar.accepts(reply + ending)):
                return False
        return True
    return False


def _reply_in(sample: _Sample, prompt: str, format: Format) -> tuple[str, str]:
    """What the model would write of the sample, from the opening of any reasoning on, and the ending."""
    shared = common_start(sample.text, prompt)
    reply, thinking = sample.text.removeprefix(shared), format.thinking
    if (
        thinking
        and thinking.stop in reply
        and thinking.opening.strip() not in reply.partition(thinking.stop)[0]
    ):
        reply = thinking.opening + reply if thinking.is_open_after(prompt) or THOUGHT in reply else reply
    last = max(map(reply.rfind, (ANSWER, VALUES[0])))
    ends = [(place, ending) for ending in format.endings if (place := reply.find(ending, last)) >= 0]
    place, ending = min(ends, default=(len(reply), ""))
    return reply[:place], ending


def _gist(message: Message) -> Any:
    calls = []
    for call in calls_of(message):
        arguments = call["function"]["arguments"]
        with suppress(ValueError, TypeError):
            arguments = json.loads(arguments)
        calls.append((call["function"]["name"], json.dumps(arguments, sort_keys=True), "open" in call))
    texts = [(message.get(field) or "").strip() for field in ("content", "reasoning_content")]
    # Some write the content before a call as reasoning.
    return sorted(texts) if calls and ANSWER in texts else texts, calls
