"""Checks a conversation, and puts it into the one form that the rest of this package takes.

In that form a message has a `role` and a `content`, which is a str. It may have `reasoning_content`, and
`tool_calls`, each with an id and with a dict of arguments. Results are in the order of their calls.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, TypeAlias

from grammarc_runtime.base.errors import ArgumentError

Message: TypeAlias = dict[str, Any]
Call: TypeAlias = dict[str, Any]

# What clients and templates call a message's reasoning.
REASONING_KEYS = ("reasoning_content", "thinking", "reasoning", "tool_plan")

_EXAMPLE = '{"role": "user", "content": "Hello"}'
_CALL_EXAMPLE = '{"function": {"name": "forecast", "arguments": "{\\"city\\": \\"Graz\\"}"}}'


def checked_messages(given: Any) -> list[Message]:
    if isinstance(given, str | bytes) or not isinstance(given, Sequence) or not given:
        raise ArgumentError(f"messages must be a non-empty list, such as [{_EXAMPLE}]")
    checked: list[Message] = []
    messages = (_checked_message(_as_dict(message), number) for number, message in enumerate(given, 1))
    for are_results, group in groupby(messages, lambda message: message["role"] == "tool"):
        run = list(group)
        checked += _paired(run, calls_of(checked[-1])) if are_results and checked else run
    return checked


def calls_of(message: Message) -> list[Call]:
    return list(message.get("tool_calls", ()))


def without(message: Message, *keys: str) -> Message:
    return {key: value for key, value in message.items() if key not in keys}


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _as_dict(value: Any) -> Any:
    """The messages and calls of the `openai` package are Pydantic models."""
    return value.model_dump(mode="json", warnings=False) if hasattr(value, "model_dump") else value


def _checked_message(given: Any, number: int) -> Message:
    if not isinstance(given, Mapping) or not isinstance(given.get("role"), str):
        raise ArgumentError(f"message {number} must be a dict with a role, such as {_EXAMPLE}")
    message = {key: value for key, value in given.items() if value is not None and value != []}
    # OpenAI's older spelling of a call and its result.
    if "function_call" in message:
        message.setdefault("tool_calls", [message.pop("function_call")])
    if message["role"] == "function":
        message["role"] = "tool"
    if "tool_calls" in message:
        message["tool_calls"] = _checked_calls(message["tool_calls"], number)
    elif "content" not in given and "refusal" not in message:
        raise ArgumentError(f"message {number} has no content; write it as {_EXAMPLE}")
    message["content"] = _text_of(message.get("content", message.get("refusal", "")), number)
    if thoughts := [message.pop(key) for key in REASONING_KEYS if isinstance(message.get(key), str)]:
        message["reasoning_content"] = max(thoughts, key=len)
    return message


def _text_of(content: Any, number: int) -> str:
    if isinstance(content, str):
        return content
    parts = map(_as_dict, content) if isinstance(content, list | tuple) else [None]
    texts = [part.get("text", part.get("refusal")) if isinstance(part, Mapping) else None for part in parts]
    if not all(isinstance(text, str) for text in texts):
        raise ArgumentError(f"the content of message {number} must be a string or a list of text parts")
    return "".join(map(str, texts))


def _checked_calls(calls: Any, number: int) -> list[Call]:
    fault = ArgumentError(
        f"the tool_calls of message {number} must be a list of finished calls whose arguments are "
        f"a JSON object, such as [{_CALL_EXAMPLE}]"
    )
    checked = []
    try:
        for place, call in enumerate(map(_as_dict, calls)):
            function = _as_dict(call.get("function", call))
            arguments = function.get("arguments") or {}
            arguments = json.loads(arguments if isinstance(arguments, str) else to_json(arguments))
            if not isinstance(arguments, dict) or not isinstance(function["name"], str):
                raise fault
            checked.append(
                {
                    "id": str(call.get("id") or f"call_{number}_{place}"),
                    "type": "function",
                    "function": {"name": function["name"], "arguments": arguments},
                }
            )
    except (TypeError, KeyError, AttributeError, ValueError, RecursionError):
        raise fault from None
    return checked


def _paired(results: list[Message], calls: list[Call]) -> list[Message]:
    """Many templates tell whose result it is only by its place, or by a name on it."""
    places = {call["id"]: place for place, call in reversed(list(enumerate(calls)))}
    paired = []
    for place, result in enumerate(results):
        # Some clients give all their calls one id, or none.
        if len(places) == len(calls) and "tool_call_id" in result:
            place = places.get(str(result["tool_call_id"]), len(calls))
        if place < len(calls):
            call = calls[place]
            result = {"name": call["function"]["name"], **result, "tool_call_id": call["id"]}
        paired.append((place, result))
    return [result for _, result in sorted(paired, key=lambda pair: pair[0])]
