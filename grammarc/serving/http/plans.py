"""Turns a request into what is to be searched, or refuses it. Whatever is slow happens off the event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from grammarc.inference.conversation import pose
from grammarc.serving.bounds import Bounds
from grammarc.serving.compilers import Compiled, Compilers, Order
from grammarc.serving.http.errors import Refusal, check_bound, refusal_for
from grammarc.serving.http.requests import AnyRequest, ChatRequest, CompletionRequest
from grammarc.serving.http.settings import settings_of
from grammarc.serving.orders import grammar_order, reply_order, schema_order
from grammarc.syntax.json_schema import source_from_object
from grammarc.tools.definitions import read_tools
from grammarc.tools.detection import find_format
from grammarc.tools.formats.base import Format
from grammarc.tools.messages import MessageStream
from grammarc_runtime.base.errors import GrammarcError
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.base.suggestions import did_you_mean
from grammarc_runtime.llama.model import Model
from grammarc_runtime.llama.starts import start_of
from grammarc_runtime.masks.compiled import CompiledGrammar
from grammarc_runtime.search.options import Settings
from grammarc_runtime.search.reasoning import OpenReasoning, Start

_ANY_TEXT = "root ::= .*"
_COMPLETION_TOKENS = 16


@dataclass(frozen=True)
class Plan:
    compiled: Compiled
    starts: list[Start]
    settings: Settings
    stops: tuple[str, ...]
    top_logprobs: int | None
    """None if no log-probabilities are wanted."""
    parser: Callable[[], MessageStream] | None = None
    """Without one, the whole text is content."""


class Planner:
    def __init__(
        self,
        model: Model,
        compilers: Compilers,
        shelf: dict[str, CompiledGrammar],
        tool_format: str | None,
        bounds: Bounds,
        limits: Limits,
    ) -> None:
        self._model, self._compilers, self._shelf = model, compilers, shelf
        self._tool_format, self._bounds, self._limits = tool_format, bounds, limits
        # Requests with no constraint never wait behind a compile.
        self._always_ready: dict[str, Compiled] = {}
        free = (self._reply_order("[]", reasoning=each) for each in self._ways_to_reason())
        for order in (grammar_order(_ANY_TEXT, None), *free):
            self._always_ready[repr(order)] = compilers.submit(order).result()

    async def chat(self, request: ChatRequest) -> Plan:
        check_bound(self._bounds, "max_messages", len(request.messages), "messages")
        if request.top_logprobs is not None and not request.logprobs:
            raise Refusal("top_logprobs needs logprobs to be true", "top_logprobs")
        settings = settings_of(request, self._bounds, self._bounds.max_tokens)
        messages = [message.model_dump(exclude_unset=True, warnings=False) for message in request.messages]
        field = _constraint_of(request)
        plan = partial(
            Plan,
            settings=settings,
            stops=_stops(request, field),
            top_logprobs=(request.top_logprobs or 0) if request.logprobs else None,
        )
        if field and request.tools and field != "response_format":
            raise Refusal(f"{field} and tools do not go together; use response_format for the answer", field)
        if field and not request.tools and request.tool_choice in ("auto", "none"):
            compiled = await self._constraint(request, field)
            return plan(
                compiled, [await asyncio.to_thread(self._answer_start, compiled.grammar, messages, settings)]
            )
        source, tools = await asyncio.to_thread(read_tools, request.tools, self._limits)
        schema = self._schema_of(request) if field else None
        check_bound(self._bounds, "max_grammar_bytes", len(source.text) + len(schema or ""), "tools")
        kind = self._format(has_tools=bool(tools))
        budget = settings.max_reasoning_tokens
        posed = await asyncio.to_thread(pose, self._model, messages, tools, kind, "auto", budget)
        strict = [
            *(tool.name for tool in tools if tool.function.get("strict")),
            *[None] * _is_strict(request),
        ]
        order = self._reply_order(
            source.text,
            schema,
            reasoning=posed.reasoning,
            choice=request.tool_choice if tools or request.tool_choice != "none" else "auto",
            parallel=request.parallel_tool_calls or not tools,
            strict=tuple(strict),
        )
        compiled = await self._compiled(order, "tools")
        return plan(compiled, [posed.prompt], parser=partial(compiled.extra.stream, posed.used_ids))

    async def completion(self, request: CompletionRequest) -> Plan:
        given: Any = request.prompt
        prompts = [given] if isinstance(given, str) or isinstance(given[0], int) else given
        check_bound(self._bounds, "max_n", request.n * len(prompts), "n")
        field = _constraint_of(request)
        # OpenAI's default suits only free text.
        default = self._bounds.max_tokens if field else min(_COMPLETION_TOKENS, self._bounds.max_tokens)
        settings, stops = settings_of(request, self._bounds, default), _stops(request, field)
        compiled = await self._constraint(request, field)
        start = partial(start_of, self._model, compiled.grammar, settings=settings)
        starts = await asyncio.to_thread(lambda: list(map(start, prompts)))
        return Plan(compiled, starts, settings, stops, request.logprobs)

    def why_no_tools(self) -> str | None:
        try:
            self._format(has_tools=True)
        except GrammarcError as error:
            return str(error)
        return None

    def _format(self, *, has_tools: bool) -> Format:
        template = self._model.chat_renderer.template_source(with_tools=has_tools)
        return find_format(self._tool_format, template, has_tools=has_tools)

    def _ways_to_reason(self) -> tuple[str, ...]:
        return ("auto", "none", "started") if self._format(has_tools=False).thinking else ("auto", "none")

    def _reply_order(self, tools: str, schema: str | None = None, **options: Any) -> Order:
        usual = {"reasoning": "auto", "choice": "auto", "parallel": True, "strict": ()}
        return reply_order(self._format(has_tools=tools != "[]"), tools, schema, **usual | options)

    def _answer_start(self, grammar: CompiledGrammar, messages: list[Any], settings: Settings) -> Start:
        """Some formats, such as Harmony, put a header before an answer. It goes into the prompt."""
        model = self._model
        start = start_of(model, grammar, messages, settings)
        header = model.chat_renderer.continuation(self._format(has_tools=False).content[0].rstrip(" "))
        before = start.closing if isinstance(start, OpenReasoning) else start
        if not header or before[-len(header) :] == header or all(map(grammar.matcher().advance, header)):
            return start
        return (
            replace(start, closing=before + header) if isinstance(start, OpenReasoning) else before + header
        )

    async def _constraint(self, request: AnyRequest, field: str | None) -> Compiled:
        if request.grammar_name is not None:
            if (grammar := self._shelf.get(name := request.grammar_name)) is None:
                advice = did_you_mean(name[:200], self._shelf, "/v1/models lists them")
                raise Refusal(
                    f"there is no grammar named {name!r:.80}{advice}", field, code="grammar_not_found"
                )
            return Compiled(grammar)
        if field == "response_format":
            text = self._schema_of(request)
            order = schema_order(text, lenient=not _is_strict(request), closed_objects=True)
        else:
            text = _ANY_TEXT if request.grammar is None else request.grammar
            order = grammar_order(text, request.syntax)
        check_bound(self._bounds, "max_grammar_bytes", len(text.encode(errors="replace")), field or "grammar")
        return await self._compiled(order, field)

    def _schema_of(self, request: AnyRequest) -> str:
        named = request.response_format.json_schema
        return source_from_object(
            {"type": "object"} if named is None else named.value, limits=self._limits
        ).text

    async def _compiled(self, order: Order, field: str | None) -> Compiled:
        try:
            return self._always_ready.get(repr(order)) or await asyncio.wrap_future(
                self._compilers.submit(order)
            )
        except GrammarcError as error:
            is_in_schema = getattr(getattr(error, "location", None), "path", None) == "<schema>"
            raise refusal_for(error, "response_format" if is_in_schema else field) from None


def _constraint_of(request: AnyRequest) -> str | None:
    """The field that constrains the answer."""
    given = {
        "response_format": request.response_format.type != "text",
        "grammar": request.grammar is not None,
        "grammar_name": request.grammar_name is not None,
    }
    fields = [field for field, is_given in given.items() if is_given]
    if len(fields) > 1:
        raise Refusal(f"{fields[0]} and {fields[1]} do not go together; leave one out", fields[1])
    if request.syntax is not None and request.grammar is None:
        raise Refusal("syntax is that of grammar, which is not given", "syntax")
    return fields[0] if fields else None


def _is_strict(request: AnyRequest) -> bool:
    return (named := request.response_format.json_schema) is not None and named.strict


def _stops(request: AnyRequest, constraint: str | None) -> tuple[str, ...]:
    stops = (request.stop,) if isinstance(request.stop, str) else tuple(request.stop)
    if stops and constraint:
        raise Refusal(f"stop could cut short a text that {constraint} needs whole; leave it out", "stop")
    return stops
