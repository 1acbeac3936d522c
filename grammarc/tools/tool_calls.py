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
from grammarc.tools.formats import find_format
from grammarc.tools.formats.base import Format
from grammarc.tools.messages import Message, MessageStream, Output, add_up
from grammarc.tools.parts import Parts, Reasoning, ReplyOptions
from grammarc_runtime.base.arguments import checked_switch
from grammarc_runtime.base.errors import ArgumentError, GrammarError
from grammarc_runtime.base.limits import Limits, checked_limits
from grammarc_runtime.base.suggestions import nearest

Choice: TypeAlias = str | Mapping[str, Any]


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
    """Constrains and parses a model's reply, given OpenAI-style tools or the Path of a JSON file of them."""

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
        kind = find_format(format, chat_template)
        for tool in self._tools:
            if found := next((marker for marker in kind.kept_out_of_values() if marker in tool.name), None):
                raise GrammarError(f"a tool's name holds the marker {found}; rename it", tool.locate("name"))
        build = partial(
            _build,
            kind,
            source,
            chosen={tool.name for tool in _chosen(self._tools, choice)},
            must_call=choice not in ("auto", "none"),
            parallel=checked_switch("parallel", parallel),
            reasoning=reasoning,
            response_schema=None if response_schema is None else source_of(response_schema, limits),
            lenient=checked_switch("lenient", lenient),
            limits=limits,
        )
        build = partial(metered, build, limits, len(source.text))
        self._format, self._grammar = with_deep_stack(build, limits, source.name)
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
    def reasoning(self) -> Reasoning:
        """Internal: the option as it was given."""
        return self._reasoning

    def parse(self, text: str) -> Message:
        """The OpenAI assistant message, for any text. A call that was cut off has `"open": True`."""
        stream = self.stream()
        return add_up([*stream.feed(text), *stream.close()])

    def stream(self) -> MessageStream:
        """A parser for one reply: its `feed(chunk)` and `close()` each return a list of OpenAI deltas."""
        output = Output()
        return MessageStream(self._format.reader(output), output, self._format.markers)

    def __repr__(self) -> str:
        return f"<ToolCalls of {len(self._tools)} tool{'s' * (len(self._tools) != 1)} ({self.format})>"


def _build(
    kind: type[Format], source: Source, *, chosen: set[str], lenient: bool, limits: Limits, **options: Any
) -> tuple[Format, Grammar]:
    """The tools come as text, because a `Tool` may be too deep to send to a child process."""
    request = ReplyOptions(
        tools=[tool for tool in tools_in(source, limits) if tool.name in chosen], **options
    )
    parts = Parts(request, kind.kept_out_of_values(), limits, lenient)
    wire = kind(parts)
    return wire, parts.grammar(wire.reply, _origin(source, kind.name, request))


def _origin(tools: Source, format: str, request: ReplyOptions) -> Source:
    """A saved file holds the digest of this text, by which it can be matched with its parser."""
    functions = [tool.function for tool in request.tools]
    answer = request.response_schema and request.response_schema.text
    settings = [format, request.must_call, request.parallel, request.reasoning]
    return Source(deep_json.dumps([functions, answer, *settings]), tools.path)


def _chosen(tools: list[Tool], choice: Any) -> list[Tool]:
    if choice == "required" and not tools:
        raise ArgumentError('choice is "required", but there are no tools')
    if choice in ("auto", "required", "none"):
        return [] if choice == "none" else tools
    # OpenAI's own form, which can also name a tool that is called "auto".
    function = choice.get("function", choice) if isinstance(choice, Mapping) else None
    name = function.get("name") if isinstance(function, Mapping) else choice
    if chosen := [tool for tool in tools if tool.name == name]:
        return chosen
    words = ["auto", "required", "none", *(tool.name for tool in tools)]
    other = nearest(name, words) if isinstance(name, str) else None
    raise ArgumentError(
        f'choice must be "auto", "required", "none" or the name of a tool, not {choice!r:.80}'
        + (f"; did you mean {other!r}?" if other else "")
    )
