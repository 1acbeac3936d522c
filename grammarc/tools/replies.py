"""From a format, tools and options to the grammar and the parser of a reply."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from grammarc.grammar import Grammar
from grammarc.grammar.nesting import with_deep_stack
from grammarc.grammar.source import Source
from grammarc.regular.work import metered
from grammarc.syntax.json_schema import deep_json
from grammarc.tools.definitions import Tool, tools_in
from grammarc.tools.formats.base import Format
from grammarc.tools.formats.learning import LEARNED, PLAIN
from grammarc.tools.messages import MessageStream, Output
from grammarc.tools.parts import Expected, Parts, ReplyOptions
from grammarc_runtime.base.errors import ArgumentError, GrammarError
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.base.suggestions import nearest

Choice: TypeAlias = str | Mapping[str, Any]

_ALLOWED_TOOLS = '{"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [...]}}'


class ReplyParser(NamedTuple):
    format: Format
    expected: Expected

    def stream(self, used_ids: frozenset[str] = frozenset()) -> MessageStream:
        """For one reply, whose calls get other ids than those."""
        return self.format.stream(Output(self.format.id_form, used_ids), self.expected)


def build_reply(
    kind: Format, source: Source, *, choice: Choice, lenient: bool, limits: Limits, **options: Any
) -> tuple[ReplyParser, Grammar]:
    """`source` is the list of tools, and `options` are those of `ReplyOptions` that `choice` leaves open."""
    tools = tools_in(source, limits)
    if options["reasoning"] == "started" and kind.thinking is None:
        raise ArgumentError(f'reasoning is "started", but the format {kind.name} has no reasoning')
    for tool in tools:
        if found := next((marker for marker in kind.kept_out_of_values if marker in tool.name), None):
            raise GrammarError(f"a tool's name holds the marker {found}; rename it", tool.locate("name"))
    chosen, must_call = _chosen(tools, choice)
    build = partial(
        _build, kind, source, chosen=chosen, must_call=must_call, lenient=lenient, limits=limits, **options
    )
    expected, grammar = with_deep_stack(
        partial(metered, build, limits, len(source.text)), limits, source.name
    )
    return ReplyParser(kind, expected), grammar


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
