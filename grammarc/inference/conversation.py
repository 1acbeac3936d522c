"""`chat`: one turn of a conversation, from messages and tools to the parsed reply."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, Unpack, overload

from grammarc.compiling.cache import compile_cached
from grammarc.tools.definitions import ToolsInput, read_tools
from grammarc.tools.detection import find_format
from grammarc.tools.messages import Delta, Message, MessageStream, add_up
from grammarc.tools.tool_calls import Choice, ToolCalls, ToolOptions
from grammarc_runtime.base.arguments import checked_switch
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.limits import checked_limits
from grammarc_runtime.llama.model import Model, checked_model
from grammarc_runtime.llama.starts import is_open, reasoned_start
from grammarc_runtime.search.options import SearchOptions, checked_settings
from grammarc_runtime.search.reasoning import Start
from grammarc_runtime.search.results import Result
from grammarc_runtime.search.running import Stream, check_streamable, run_search
from grammarc_runtime.templates.messages import calls_of, checked_messages

_OPENAI_NAMES = {"tool_choice": "choice", "parallel_tool_calls": "parallel"}


class ChatOptions(SearchOptions, ToolOptions, total=False):
    """The options of the search, those of `ToolCalls`, and OpenAI's names for two of those."""

    tool_choice: Choice | None
    parallel_tool_calls: bool | None


@dataclass(frozen=True)
class Turn:
    """A prompt, and the grammar and parser of the reply to it."""

    prompt: Start
    tools: ToolCalls
    used_ids: frozenset[str]

    def parser(self) -> MessageStream:
        """Its calls have ids that no earlier call has."""
        return self.tools.stream_after(self.used_ids)

    def message(self, result: Result) -> Message:
        parser = self.parser()
        deltas = [*parser.reason(result.reasoning or ""), *parser.feed(result.text), *parser.close()]
        return add_up(deltas) | ({"forced": True} if result.forced else {})


class ChatStream(Iterator[Delta]):
    """OpenAI's deltas, and last `{"forced": True}` if the ending was. Once they run out, `message` is set."""

    def __init__(self, turn: Turn, pieces: Stream) -> None:
        self.message: Message | None = None
        self._turn, self._pieces, self._parser = turn, pieces, turn.parser()
        self._waiting: deque[Delta] = deque()

    def __next__(self) -> Delta:
        while not self._waiting:
            reasoning, text = next(self._pieces.with_reasoning())
            self._waiting += [*self._parser.reason(reasoning), *self._parser.feed(text)]
            if result := self._pieces.result:
                self._waiting += [*self._parser.close(), *[{"forced": True}] * result.forced]
                self.message = self._turn.message(result)
        return self._waiting.popleft()

    def close(self) -> None:
        """Stop before the next step. Any thread may call it. Dropping the stream does the same."""
        self._pieces.close()


@overload
def chat(
    model: Model,
    messages: Sequence[Any],
    *,
    tools: ToolsInput | ToolCalls | None = (),
    stream: Literal[False] = False,
    **options: Unpack[ChatOptions],
) -> Message: ...
@overload
def chat(
    model: Model,
    messages: Sequence[Any],
    *,
    tools: ToolsInput | ToolCalls | None = (),
    stream: Literal[True],
    **options: Unpack[ChatOptions],
) -> ChatStream: ...
def chat(
    model: Model,
    messages: Sequence[Any],
    *,
    tools: ToolsInput | ToolCalls | None = (),
    stream: bool = False,
    **options: Unpack[ChatOptions],
) -> Message | ChatStream:
    """The assistant's next message. Append it and a `tool` message for each of its calls, and call again.

    The reply is whole and its calls are valid within `max_tokens`, or BudgetError is raised before decoding.
    If the budget changed it, the message has `"forced": True`, and its arguments may be made up.
    With `stream=True` it returns an iterator of deltas, which has the `message` at its end.
    """
    given: dict[str, Any] = dict(options)
    for theirs, ours in _OPENAI_NAMES.items():
        if (value := given.pop(theirs, None)) is not None:
            if given.get(ours) is not None:
                raise ArgumentError(f"{theirs} is another name for {ours}; give only one")
            given[ours] = value
    for_tools: Any = {name: given.pop(name) for name in ToolOptions.__annotations__ if name in given}
    settings = checked_settings(given)
    if checked_switch("stream", stream):
        check_streamable(settings)
    turn = prepare_turn(
        model, messages, () if tools is None else tools, settings.max_reasoning_tokens, **for_tools
    )
    grammar = compile_cached(turn.tools.grammar, model.vocabulary, limits=for_tools.get("limits"))
    if stream:
        return ChatStream(turn, Stream(model.scheduler, grammar, turn.prompt, settings))
    return turn.message(run_search(model.scheduler, grammar, turn.prompt, settings)[0])


def prepare_turn(
    model: Model,
    messages: Sequence[Any],
    tools: ToolsInput | ToolCalls,
    max_reasoning_tokens: int | None = None,
    **given: Unpack[ToolOptions],
) -> Turn:
    """Reasoning with a budget of its own comes before the reply, whose grammar then allows none."""
    options: Any = {name: value for name, value in given.items() if value is not None}
    renderer = checked_model(model).chat_renderer
    if isinstance(tools, ToolCalls):
        if unused := [name for name in options if name != "limits"]:
            raise ArgumentError(f"{unused[0]} has no effect on a ToolCalls; give it when making that")
        declared, wire, reasoning = tools.definitions, tools.wire, tools.reasoning
    else:
        _, declared = read_tools(tools, checked_limits(options.get("limits")))
        options["chat_template"] = renderer.template_source(with_tools=bool(declared))
        wire = find_format(options.get("format"), options["chat_template"], has_tools=bool(declared))
        reasoning = options.get("reasoning", "auto")
    history = checked_messages(messages)
    definitions = [{"type": "function", "function": tool.function} for tool in declared]
    render = partial(renderer.render_chat, history, definitions, wire.write_calls)
    prompt: Start
    if max_reasoning_tokens is None and reasoning != "none":
        prompt = render()
        if wire.thinking and is_open(model, prompt, wire.thinking):
            if isinstance(tools, ToolCalls) and reasoning != "started":
                raise ArgumentError(
                    'the chat template opens the reasoning; make the ToolCalls with reasoning="started"'
                )
            options["reasoning"] = "started"
    else:
        _check_budget(max_reasoning_tokens, reasoning, isinstance(tools, ToolCalls))
        prompt = reasoned_start(model, render, max_reasoning_tokens or 0, wire.thinking)
        options["reasoning"] = "none"
    used_ids = frozenset(call["id"] for message in history for call in calls_of(message))
    return Turn(prompt, tools if isinstance(tools, ToolCalls) else ToolCalls(tools, **options), used_ids)


def _check_budget(budget: int | None, reasoning: str, is_built: bool) -> None:
    if is_built and reasoning == "started":
        raise ArgumentError(
            'max_reasoning_tokens closes the reasoning; make the ToolCalls with reasoning="none"'
        )
    if budget and reasoning == "none" and not is_built:
        raise ArgumentError('max_reasoning_tokens and reasoning="none" do not go together; leave one out')
