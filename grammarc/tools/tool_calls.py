"""`ToolCalls`: the grammar and the parser of a reply that may call tools."""

from __future__ import annotations

import warnings
from typing import Any, TypedDict, get_args

from grammarc.grammar import Grammar
from grammarc.syntax import GrammarInput, source_of
from grammarc.tools.definitions import Tool, ToolsInput, read_tools
from grammarc.tools.detection import find_format
from grammarc.tools.messages import Message, MessageStream, add_up
from grammarc.tools.old_states import upgraded_tool_calls
from grammarc.tools.parts import Reasoning
from grammarc.tools.replies import Choice, ReplyParser, build_reply
from grammarc_runtime.base.arguments import checked_switch
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.limits import Limits, checked_limits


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

        `choice` is "auto", "required", "none", one tool's name, or a dict in the form of OpenAI's
        `tool_choice`. `reasoning` is "auto", "none", or "started" when the prompt has opened the reasoning.
        """
        if chat_template is not None and not isinstance(chat_template, str):
            raise ArgumentError(f"chat_template must be a str, not {type(chat_template).__name__}")
        if reasoning not in get_args(Reasoning):
            raise ArgumentError(f'reasoning must be "auto", "none" or "started", not {reasoning!r}')
        limits = checked_limits(limits)
        source, self._tools = read_tools(tools, limits)
        self._parser, self._grammar = build_reply(
            find_format(format, chat_template, has_tools=bool(self._tools)),
            source,
            choice=choice,
            parallel=checked_switch("parallel", parallel),
            reasoning=reasoning,
            response_schema=None if response_schema is None else source_of(response_schema, limits),
            lenient=checked_switch("lenient", lenient),
            limits=limits,
        )
        self._reasoning = reasoning
        for warning in self._grammar.warnings:
            warnings.warn(warning, stacklevel=2)

    @property
    def format(self) -> str:
        """The name of the format, as given or detected."""
        return self._parser.format.name

    @property
    def grammar(self) -> Grammar:
        """The model's whole reply, for `compile` or `generate`."""
        return self._grammar

    @property
    def definitions(self) -> list[Tool]:
        """Internal: all the tools, chosen or not."""
        return self._tools

    @property
    def parser(self) -> ReplyParser:
        """Internal: the format, and what it needs to read a reply."""
        return self._parser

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
        return self._parser.stream()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state if "_parser" in state else upgraded_tool_calls(state))

    def __repr__(self) -> str:
        return f"<ToolCalls of {len(self._tools)} tool{'s' * (len(self._tools) != 1)} ({self.format})>"
