"""`chat`: one turn of a conversation, from messages and tools to the parsed reply."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, Unpack, overload

from grammarc.compiling.cache import compile_cached
from grammarc.tools.definitions import Tool, ToolsInput, read_tools
from grammarc.tools.detection import find_format
from grammarc.tools.formats.base import Format
from grammarc.tools.messages import Delta, Message, MessageStream, add_up
from grammarc.tools.parts import Reasoning
from grammarc.tools.replies import Choice
from grammarc.tools.tool_calls import ToolCalls, ToolOptions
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
        return self.tools.parser.stream(self.used_ids)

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
    options: Any = {name: value for name, value in given.items() if value is not None}
    renderer = checked_model(model).chat_renderer
    if isinstance(tools, ToolCalls):
        if unused := [name for name in options if name != "limits"]:
            raise ArgumentError(f"{unused[0]} has no effect on a ToolCalls; give it when making that")
        posed = pose(
            model, messages, tools.definitions, tools.parser.format, tools.reasoning, max_reasoning_tokens
        )
        if (posed.reasoning == "started") != (tools.reasoning == "started"):
            cause = "max_reasoning_tokens closes" if posed.reasoning == "none" else "the chat template opens"
            raise ArgumentError(
                f'{cause} the reasoning; make the ToolCalls with reasoning="{posed.reasoning}"'
            )
        return Turn(posed.prompt, tools, posed.used_ids)
    if max_reasoning_tokens and options.get("reasoning") == "none":
        raise ArgumentError('max_reasoning_tokens and reasoning="none" do not go together; leave one out')
    _, declared = read_tools(tools, checked_limits(options.get("limits")))
    template = renderer.template_source(with_tools=bool(declared))
    kind = find_format(options.get("format"), template, has_tools=bool(declared))
    posed = pose(model, messages, declared, kind, options.pop("reasoning", "auto"), max_reasoning_tokens)
    calls = ToolCalls(tools, chat_template=template, reasoning=posed.reasoning, **options)
    return Turn(posed.prompt, calls, posed.used_ids)


class Posed(NamedTuple):
    """A conversation as a prompt. `reasoning` is what that leaves to the grammar of the reply."""

    prompt: Start
    reasoning: Reasoning
    used_ids: frozenset[str]


def pose(
    model: Model,
    messages: Sequence[Any],
    tools: list[Tool],
    kind: Format,
    reasoning: Reasoning,
    max_reasoning_tokens: int | None,
) -> Posed:
    """Reasoning with a budget of its own comes before the reply, whose grammar then allows none."""
    history = checked_messages(messages)
    used_ids = frozenset(call["id"] for message in history for call in calls_of(message))
    definitions = [{"type": "function", "function": tool.function} for tool in tools]
    render = partial(model.chat_renderer.render_chat, history, definitions, kind.write_calls)
    if max_reasoning_tokens is not None or reasoning == "none":
        return Posed(
            reasoned_start(model, render, max_reasoning_tokens or 0, kind.thinking), "none", used_ids
        )
    prompt = render()
    return Posed(
        prompt, "started" if kind.thinking and is_open(model, prompt, kind.thinking) else reasoning, used_ids
    )
