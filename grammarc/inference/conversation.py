"""`chat`: one turn of a conversation, from messages and tools to the parsed reply."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from grammarc.inference import generate
from grammarc.tools.definitions import ToolsInput, read_tools
from grammarc.tools.formats import find_format
from grammarc.tools.formats.base import Format
from grammarc.tools.messages import Message, call_id
from grammarc.tools.tool_calls import ToolCalls, ToolOptions
from grammarc.tools.typed_arguments import to_json
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.limits import checked_limits
from grammarc_runtime.llama.model import Model, checked_model
from grammarc_runtime.search.backend import Tokens
from grammarc_runtime.search.options import SearchOptions, checked_settings
from grammarc_runtime.search.results import Result

_TAIL_TOKENS = 64
_CALL_EXAMPLE = '{"function": {"name": "forecast", "arguments": "{\\"city\\": \\"Graz\\"}"}}'


class ChatOptions(SearchOptions, ToolOptions, total=False):
    """The options of the search, and those of `ToolCalls` for tools given as definitions."""


@dataclass(frozen=True)
class Turn:
    """A prompt, and the grammar and parser of the reply to it."""

    prompt: Tokens
    tools: ToolCalls
    used_ids: frozenset[str]

    def message(self, result: Result) -> Message:
        """The parsed reply, whose calls have ids that no earlier call has."""
        message = self.tools.parse(result.text)
        ids = map(call_id, range(len(self.used_ids) + len(message["tool_calls"])))
        for call, unused in zip(
            message["tool_calls"], (i for i in ids if i not in self.used_ids), strict=False
        ):
            call["id"] = unused
        return message | ({"forced": True} if result.forced else {})


def chat(
    model: Model,
    messages: Sequence[Mapping[str, Any]],
    *,
    tools: ToolsInput | ToolCalls = (),
    **options: Unpack[ChatOptions],
) -> Message:
    """The assistant's next message. Append it and a `tool` message for each of its calls, and call again.

    The reply is whole and its calls are valid within `max_tokens`, or BudgetError is raised before decoding.
    If the budget changed it, the message has `"forced": True`, and its arguments may be made up.
    """
    for_tools: Any = {name: value for name, value in options.items() if name in ToolOptions.__annotations__}
    for_search: Any = {name: value for name, value in options.items() if name not in for_tools}
    checked_settings(for_search)
    turn = prepare_turn(model, messages, tools, **for_tools)
    results = generate(model, turn.tools.grammar, turn.prompt, limits=for_tools.get("limits"), **for_search)
    return turn.message(results[0])


def prepare_turn(
    model: Model,
    messages: Sequence[Mapping[str, Any]],
    tools: ToolsInput | ToolCalls,
    **given: Unpack[ToolOptions],
) -> Turn:
    options: Any = {name: value for name, value in given.items() if value is not None}
    renderer = checked_model(model).chat_renderer
    if isinstance(tools, ToolCalls):
        if unused := [name for name in options if name != "limits"]:
            raise ArgumentError(f"{unused[0]} has no effect on a ToolCalls; give it when making that")
        declared, options = tools.definitions, {"format": tools.format, "reasoning": tools.reasoning}
    else:
        _, declared = read_tools(tools, checked_limits(options.get("limits")))
    template = renderer.template_source(with_tools=bool(declared))
    kind = find_format(options.pop("format", None), template)
    definitions = [{"type": "function", "function": tool.function} for tool in declared]
    history = _for_templates(messages)
    used_ids = frozenset(str(call.get("id")) for each in history for call in each.get("tool_calls", ()))
    if not re.search(r"\btool_calls\b", template or ""):
        history = [_with_calls_as_text(message, kind) for message in history]
    if definitions and not re.search(r"\btools\b", template or ""):
        history = _with_instructions(history, definitions, kind)
    switches = {"enable_thinking": False} if options.get("reasoning") == "none" else {}
    prompt = renderer.render_chat(history, definitions, **switches)
    has_started = (
        model.vocabulary.decode(prompt[-_TAIL_TOKENS:]).rstrip("\n").endswith(kind.reasoning_opening)
    )
    if not isinstance(tools, ToolCalls):
        options |= {"reasoning": "started"} if has_started else {}
        tools = ToolCalls(tools, format=kind.name, **options)
    elif has_started and options["reasoning"] != "started":
        raise ArgumentError(
            'the chat template opens the reasoning; make the ToolCalls with reasoning="started"'
        )
    return Turn(prompt, tools, used_ids)


def _for_templates(messages: Any) -> list[dict[str, Any]]:
    """Templates want arguments as dicts, a name on each result, and no key that holds nothing."""
    if isinstance(messages, str | bytes) or not isinstance(messages, Sequence) or not messages:
        raise ArgumentError(
            'messages must be a non-empty list, such as [{"role": "user", "content": "Hello"}]'
        )
    adapted = []
    names: dict[str, str] = {}
    for number, given in enumerate(messages, 1):
        if not isinstance(given, Mapping):
            raise ArgumentError(f"message {number} must be a dict with a role, not a {type(given).__name__}")
        message = {key: value for key, value in given.items() if key == "content" or value not in (None, [])}
        if "tool_calls" in message:
            message["tool_calls"] = _decoded_calls(message["tool_calls"], number)
            names.update((str(call.get("id")), call["function"]["name"]) for call in message["tool_calls"])
        # The template of gpt-oss has its own name for reasoning, and refuses it beside content.
        if "reasoning_content" in message and not message.get("content"):
            message.setdefault("thinking", message["reasoning_content"])
        if "tool_call_id" in message and (name := names.get(str(message["tool_call_id"]))):
            message.setdefault("name", name)
        adapted.append(message)
    return adapted


def _decoded_calls(calls: Any, number: int) -> list[dict[str, Any]]:
    fault = ArgumentError(
        f"the tool_calls of message {number} must be a list of finished calls whose arguments are "
        f"a JSON object, such as [{_CALL_EXAMPLE}]"
    )
    decoded = []
    try:
        for call in calls:
            function = call["function"]
            arguments = function.get("arguments") or {}
            arguments = json.loads(arguments if isinstance(arguments, str) else to_json(arguments))
            if not isinstance(arguments, dict) or not isinstance(function["name"], str):
                raise fault
            decoded.append({**call, "function": {**function, "arguments": arguments}})
    except (TypeError, KeyError, AttributeError, ValueError, RecursionError):
        raise fault from None
    return decoded


def _with_calls_as_text(message: dict[str, Any], kind: type[Format]) -> dict[str, Any]:
    functions = [call["function"] for call in message.get("tool_calls", ())]
    calls = "\n".join(kind.write_call(each["name"], each["arguments"]) for each in functions)
    return _with_more_content(message, calls) if calls else message


def _with_instructions(
    messages: list[dict[str, Any]], definitions: list[dict[str, Any]], kind: type[Format]
) -> list[dict[str, Any]]:
    """A template that knows nothing of tools would leave the model guessing at them."""
    try:
        listing = "\n".join(map(to_json, definitions))
    except RecursionError:
        raise ArgumentError(
            "the tools are nested too deeply to be written into a prompt; use $defs"
        ) from None
    example = kind.write_call("TOOL", {"ARGUMENT": "VALUE"})
    instructions = f"You can call these tools:\n{listing}\n\nWrite each call like this:\n{example}"
    if messages[0].get("role") == "system":
        return [_with_more_content(messages[0], instructions), *messages[1:]]
    return [{"role": "system", "content": instructions}, *messages]


def _with_more_content(message: dict[str, Any], text: str) -> dict[str, Any]:
    content = message.get("content")
    parts = content if isinstance(content, list | tuple) else [{"text": content}] if content else []
    return {**message, "content": [*parts, {"text": "\n\n" + text if parts else text}]}
