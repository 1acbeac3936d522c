"""`ToolCalls`: the grammar and the parser of a reply that may call tools."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from functools import partial
from typing import Any, TypeAlias, TypedDict, get_args

from grammarc.grammar import Grammar
from grammarc.grammar.nesting import with_deep_stack
from grammarc.grammar.source import Source
from grammarc.regular.work import metered
from grammarc.syntax import GrammarInput, source_of
from grammarc.syntax.json_schema import deep_json
from grammarc.tools.definitions import Tool, ToolsInput, read_tools, tools_in
from grammarc.tools.detection import find_format
from grammarc.tools.formats.base import Format
from grammarc.tools.formats.learning import LEARNED, PLAIN
from grammarc.tools.messages import Message, MessageStream, Output, add_up
from grammarc.tools.old_states import upgraded_tool_calls
from grammarc.tools.parts import Expected, Parts, Reasoning, ReplyOptions
from grammarc_runtime.base.arguments import checked_switch
from grammarc_runtime.base.errors import ArgumentError, GrammarError
from grammarc_runtime.base.limits import Limits, checked_limits
from grammarc_runtime.base.suggestions import nearest

Choice: TypeAlias = str | Mapping[str, Any]

_ALLOWED_TOOLS = '{"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [...]}}'


class ToolOptions(TypedDict, total=False):
    """The options of `ToolCalls` that `chat` passes on."""

    format: str | None
    choice: Choice
    parallel: bool
    response_schema: GrammarInput | None
    reasoning: Reasoning
    lenient: bool
    limits: Limits | None


class ToolCalls:
    """Constrains and parses a model's reply, given a list of tools or the Path of a JSON file of them."""

    def __init__(
        self,
        tools: ToolsInput,
        *,
        format: str | None = None,
        chat_template: str | None = None,
        choice: Choice = "auto",
        parallel: bool = True,
        response_schema: GrammarInput | None = None,
        reasoning: Reasoning = "auto",
        lenient: bool = False,
        limits: Limits | None = None,
    ) -> None:
        """Without `format`, it is detected from `chat_template`, the Jinja source of the model's template.

        `choice` is "auto", "required", "none" or one tool's name. `reasoning` is "auto", "none", or "started"
        when the prompt has opened the reasoning.
        """
        if chat_template is not None and not isinstance(chat_template, str):
            raise ArgumentError(f"chat_template must be a str, not {type(chat_template).__name__}")
        if reasoning not in get_args(Reasoning):
            raise ArgumentError(f'reasoning must be "auto", "none" or "started", not {reasoning!r}')
        limits = checked_limits(limits)
        source, self._tools = read_tools(tools, limits)
        self._format = kind = find_format(format, chat_template, has_tools=bool(self._tools))
        if reasoning == "started" and kind.thinking is None:
            raise ArgumentError(f'reasoning is "started", but the format {kind.name} has no reasoning')
        for tool in self._tools:
            if found := next((marker for marker in kind.kept_out_of_values if marker in tool.name), None):
                raise GrammarError(f"a tool's name holds the marker {found}; rename it", tool.locate("name"))
        chosen, must_call = _chosen(self._tools, choice)
        build = partial(
            _build,
            kind,
            source,
            chosen=chosen,
            must_call=must_call,
            parallel=checked_switch("parallel", parallel),
            reasoning=reasoning,
            response_schema=None if response_schema is None else source_of(response_schema, limits),
            lenient=checked_switch("lenient", lenient),
            limits=limits,
        )
        build = partial(metered, build, limits, len(source.text))
        self._expected, self._grammar = with_deep_stack(build, limits, source.name)
        self._reasoning = reasoning
        for warning in self._grammar.warnings:
            warnings.warn(warning, stacklevel=2)

    @property
    def format(self) -> str:
        return self._format.name

    @property
    def grammar(self) -> Grammar:
        """The model's whole reply, for `compile` or `generate`."""
        return self._grammar

    @property
    def definitions(self) -> list[Tool]:
        """Internal: all the tools, chosen or not."""
        return self._tools

    @property
    def wire(self) -> Format:
        """Internal: the format itself."""
        return self._format

    @property
    def reasoning(self) -> Reasoning:
        """Internal: the option as it was given."""
        return self._reasoning

    def parse(self, text: str) -> Message:
        """The OpenAI assistant message, for any text. A call that was cut off has `"open": True`."""
        stream = self.stream()
        return add_up([*stream.feed(text), *stream.close()])

    def stream(self) -> MessageStream:
        """A parser for one reply: its `feed(chunk)` and `close()` each return a list of OpenAI deltas."""
        return self.stream_after(frozenset())

    def stream_after(self, used_ids: frozenset[str]) -> MessageStream:
        """Internal: one whose calls have other ids than these."""
        return self._format.stream(Output(self._format.id_form, used_ids), self._expected)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state if "_expected" in state else upgraded_tool_calls(state))

    def __repr__(self) -> str:
        return f"<ToolCalls of {len(self._tools)} tool{'s' * (len(self._tools) != 1)} ({self.format})>"


def _build(
    kind: Format, source: Source, *, chosen: set[str], lenient: bool, limits: Limits, **options: Any
) -> tuple[Expected, Grammar]:
    """The tools come as text, because a `Tool` may be too deep to send to a child process."""
    request = ReplyOptions(
        tools=[tool for tool in tools_in(source, limits) if tool.name in chosen], **options
    )
    parts = Parts(request, kind.kept_out_of_values, limits, lenient)
    identity = repr(kind) if kind.name in (LEARNED, PLAIN) else kind.name
    return parts.expected, parts.grammar(kind.reply(parts), _origin(source, identity, request))


def _origin(tools: Source, format: str, request: ReplyOptions) -> Source:
    """A saved file holds the digest of this text, by which it can be matched with its parser."""
    functions = [tool.function for tool in request.tools]
    answer = request.response_schema and request.response_schema.text
    settings = [format, request.must_call, request.parallel, request.reasoning]
    return Source(deep_json.dumps([functions, answer, *settings]), tools.path)


def _chosen(tools: list[Tool], choice: Any) -> tuple[set[str], bool]:
    """The names of the tools that may be called, and whether one must be."""
    names = [tool.name for tool in tools]
    if isinstance(choice, Mapping) and choice.get("type") == "allowed_tools":
        allowed = choice.get("allowed_tools", choice)
        if not isinstance(allowed, Mapping) or not isinstance(listed := allowed.get("tools"), list | tuple):
            raise ArgumentError(f"allowed_tools must be written as {_ALLOWED_TOOLS}")
        if (choice := allowed.get("mode", "auto")) not in ("auto", "required"):
            raise ArgumentError(f'the mode of allowed_tools must be "auto" or "required", not {choice!r:.40}')
        names = [_named(each, names) for each in listed]
    if choice == "required" and not names:
        raise ArgumentError('choice is "required", but there are no tools')
    if choice in ("auto", "required", "none"):
        return set(() if choice == "none" else names), choice == "required"
    return {_named(choice, names)}, True


def _named(choice: Any, names: list[str]) -> str:
    # OpenAI's own form, which can also name a tool that is called "auto".
    function = choice.get("function", choice) if isinstance(choice, Mapping) else None
    name = function.get("name") if isinstance(function, Mapping) else choice
    if name in names:
        return str(name)
    other = nearest(name, ["auto", "required", "none", *names]) if isinstance(name, str) else None
    raise ArgumentError(
        f'choice must be "auto", "required", "none" or the name of a tool, not {choice!r:.80}'
        + (f"; did you mean {other!r}?" if other else "")
    )
