"""One chat template, and its *habits*: the spelling that it needs of a conversation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

from grammarc_runtime.templates.messages import REASONING_KEYS, Call, Message, calls_of, to_json
from grammarc_runtime.templates.sandbox import TemplateFailure, compiled_template

# Sentinels. Each is one word that no filter changes, and they are in the order that a sort gives.
QUESTION, ANSWER, THOUGHT, RESULT = "zqquestion", "zqanswer", "zqthought", "zqresult"
NAMES, IDS = ("zqfirsttool", "zqsecondtool"), ("zqcallida", "zqcallidb")
KEYS, VALUES = ("zqkeya", "zqkeyb"), ("zqvaluea", "zqvalueb")
ASKED: Message = {"role": "user", "content": QUESTION}
ANSWERED: Message = {"role": "assistant", "content": ANSWER}
NEXT_QUESTION: Message = {"role": "user", "content": RESULT}

USUAL_IDS, MISTRAL_IDS, KIMI_IDS = "call_{number}", "call{number:05}", "functions.{name}:{number}"
# In place of a key: Mistral's templates take reasoning as a part of the content.
_AS_PART = ""


def made_up_tool(name: str, **types: str) -> dict[str, Any]:
    properties = {key: {"type": kind, "description": "A value."} for key, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": []}
    return {
        "type": "function",
        "function": {"name": name, "description": "A tool.", "parameters": parameters},
    }


def calling(*arguments: dict[str, Any]) -> Message:
    """A made-up message with a call for each dict."""
    calls = [
        {"id": call_id, "type": "function", "function": {"name": name, "arguments": each}}
        for call_id, name, each in zip(IDS, NAMES, arguments, strict=False)
    ]
    return {"role": "assistant", "content": "", "tool_calls": calls}


MADE_UP_TOOLS = [made_up_tool(name, **dict.fromkeys(KEYS, "string")) for name in NAMES]
CALLED = calling({KEYS[0]: VALUES[0]})


@dataclass(frozen=True)
class _Habits:
    no_tools: Sequence[Any] | None = None
    always_reasons: bool = False
    reasoning_key: str = REASONING_KEYS[0]
    arguments_as_text: bool = False
    # Beside calls.
    no_content: str | None = ""
    # None if it takes any id.
    id_form: str | None = None


class Template:
    def __init__(self, source: str) -> None:
        self.source = source
        self._render = compiled_template(source)

    @property
    def id_form(self) -> str:
        return self._habits.id_form or USUAL_IDS

    def render(self, messages: list[Message], tools: Sequence[Any] = (), **variables: Any) -> str:
        """By default, the prompt for the assistant's next turn. Raises TemplateFailure."""
        return self._spelled(self._habits, messages, tools, variables)

    def probe(self, *messages: Message, tools: Sequence[Any] = MADE_UP_TOOLS, **variables: Any) -> str:
        """What it writes after the question, or nothing if it fails. A reply at the end has no prompt."""
        return self._probed(self._habits, *messages, tools=tools, **variables)

    def _probed(
        self, habits: _Habits, *messages: Message, tools: Sequence[Any] = MADE_UP_TOOLS, **variables: Any
    ) -> str:
        variables["add_generation_prompt"] = not messages or messages[-1]["role"] != "assistant"
        with suppress(TemplateFailure):
            return self._spelled(habits, [ASKED, *messages], tools, variables).rpartition(QUESTION)[2]
        return ""

    @cached_property
    def _habits(self) -> _Habits:
        habits = _Habits(id_form=KIMI_IDS if "<|tool_call_begin|>" in self.source else None)
        if not self._probed(habits, tools=()) and self._probed(
            other := replace(habits, no_tools=()), tools=()
        ):
            habits = other
        if not self._probed(habits, ANSWERED) and self._probed(
            other := replace(habits, always_reasons=True), ANSWERED
        ):
            habits = other
        habits = next((each for each in _ways_to_call(habits) if self._writes_call(each)), habits)
        # Some write an empty text before the calls, which their models do not.
        other = replace(habits, no_content=None)
        if self._writes_call(other) and len(self._probed(other, CALLED)) < len(self._probed(habits, CALLED)):
            habits = other
        keyed = (replace(habits, reasoning_key=key) for key in (*REASONING_KEYS, _AS_PART))
        return next((each for each in keyed if self._writes_reasoning(each)), habits)

    def _writes_call(self, habits: _Habits) -> bool:
        written = self._probed(habits, CALLED | {"tool_calls": [CALLED["tool_calls"][0] | {"id": "a"}]})
        # One that expects text prints a dict as Python does.
        return VALUES[0] in written and repr({KEYS[0]: VALUES[0]}) not in written

    def _writes_reasoning(self, habits: _Habits) -> bool:
        texts = (self._probed(habits, each | {"reasoning_content": THOUGHT}) for each in (ANSWERED, CALLED))
        return any(
            THOUGHT in text and "'thinking'" not in text and '"thinking"' not in text for text in texts
        )

    def _spelled(
        self, habits: _Habits, messages: list[Message], tools: Sequence[Any], variables: dict[str, Any]
    ) -> str:
        defaults = {"add_generation_prompt": True, "bos_token": "<s>", "eos_token": "</s>"}
        given = {"messages": list(_respelled(messages, habits)), "tools": tools or habits.no_tools}
        if "datetime" in self.source:
            # FireFunction's template has names of its own for the tools and the time.
            given |= {"functions": to_json(tools), "datetime": datetime.now().strftime("%b %d %Y")}
        return self._render(defaults | variables | given)


@lru_cache(maxsize=32)
def template_of(source: str) -> Template:
    return Template(source)


def _ways_to_call(habits: _Habits) -> Iterator[_Habits]:
    for no_content, id_form, as_text in product(("", None), (habits.id_form, MISTRAL_IDS), (False, True)):
        yield replace(habits, no_content=no_content, id_form=id_form, arguments_as_text=as_text)


def _respelled(messages: list[Message], habits: _Habits) -> Iterator[Message]:
    new_ids: dict[Any, str] = {}
    for given in messages:
        message = dict(given)
        if calls := calls_of(given):
            for place, call in enumerate(calls):
                new_ids[call["id"]] = _new_id(call, habits.id_form, place, len(new_ids))
            message["content"] = given["content"] or habits.no_content
            message["tool_calls"] = [_respelled_call(call, new_ids[call["id"]], habits) for call in calls]
        if "tool_call_id" in message:
            message["tool_call_id"] = new_ids.get(str(message["tool_call_id"]), message["tool_call_id"])
        reasoning = message.get("reasoning_content")
        if reasoning and habits.reasoning_key == _AS_PART:
            parts = [{"type": "thinking", "thinking": reasoning}, {"type": "text", "text": given["content"]}]
            message["content"] = parts
        elif reasoning or (habits.always_reasons and message["role"] == "assistant"):
            message[habits.reasoning_key] = reasoning or ""
        yield message


def _new_id(call: Call, id_form: str | None, place: int, calls_before: int) -> str:
    given: str = call["id"]
    if id_form is None or (id_form == MISTRAL_IDS and len(given) == 9 and given.isalnum()):
        return given
    # Kimi's templates write their own ids on the calls, and number them within each message.
    return id_form.format(
        name=call["function"]["name"], number=place if id_form == KIMI_IDS else calls_before
    )


def _respelled_call(call: Call, call_id: str, habits: _Habits) -> Call:
    function = call["function"]
    if habits.arguments_as_text:
        function = function | {"arguments": to_json(function["arguments"])}
    return call | {"id": call_id, "function": function}
