"""One request for a completion, from its admission to its last byte or its client's leaving."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from grammarc.serving.bounds import Bounds
from grammarc.serving.http.choices import Choices, Piece
from grammarc.serving.http.errors import AsciiResponse, Refusal, ascii_json, refusal_for, server_fault
from grammarc.serving.http.metrics import Metrics
from grammarc.serving.http.plans import Plan
from grammarc.serving.http.requests import AnyRequest
from grammarc.serving.http.runner import Runner
from grammarc.serving.http.shapes import Shapes, usage_of
from grammarc_runtime.base.errors import GrammarWarning, ModelError
from grammarc_runtime.llama.model import Model
from grammarc_runtime.search.reasoning import tokens_of

# Proxies refuse a response whose headers are large.
_MOST_WARNINGS, _LONGEST_WARNING = 8, 300


@dataclass
class Service:
    """What all requests share. `load` counts those that have been admitted."""

    name: str
    model: Model
    runner: Runner
    bounds: Bounds
    metrics: Metrics
    load: int = 0


class Exchange(Response):
    def __init__(
        self, service: Service, request: AnyRequest, plan: Callable[[], Awaitable[Plan]], shapes: type[Shapes]
    ) -> None:
        super().__init__()
        self._service, self._request, self._plan, self._shapes = service, request, plan, shapes
        self._began = time.monotonic()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service = self._service
        if service.load >= service.bounds.max_queue:
            problem = f"the server already has {service.load} requests (--max-queue); try again shortly"
            return await Refusal(problem, status=429, code="queue_full").response()(scope, receive, send)
        service.load += 1
        tasks = [asyncio.create_task(each) for each in (self._answer(scope, receive, send), _left(receive))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            service.load -= 1
            for task in tasks:
                task.cancel()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        service = self._service
        queue: asyncio.Queue[Piece | Future[None]] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def post(news: Piece | Future[None]) -> None:
            loop.call_soon_threadsafe(queue.put_nowait, news)

        futures: list[Future[None]] = []
        try:
            try:
                plan = await self._plan()
                choices = Choices(service.model.backend, plan, post, service.bounds.max_mask_seconds)
                # A budget or a prompt that cannot work is refused here, before any search has begun.
                searches = await asyncio.to_thread(list, choices.searches())
            except Exception as error:
                return await refusal_for(error).response()(scope, receive, send)
            futures += map(service.runner.submit, searches)
            for future in futures:
                future.add_done_callback(post)
            shapes = self._shapes(service.name, has_scores=plan.top_logprobs is not None)
            headers = list(_warning_headers(plan.compiled.warnings))
            async with aclosing(self._pieces(queue, len(futures))) as pieces:
                if self._request.stream:
                    await self._stream(pieces, shapes, choices, headers, send)
                else:
                    await (await self._whole(pieces, shapes, choices, headers))(scope, receive, send)
        finally:
            for future in futures:
                future.cancel()

    async def _pieces(
        self, queue: asyncio.Queue[Piece | Future[None]], searches: int
    ) -> AsyncGenerator[Piece, None]:
        """Until every search has ended. If one fails, a Refusal is raised."""
        metrics, is_first = self._service.metrics, True
        while searches:
            if isinstance(news := await queue.get(), Piece):
                if is_first:
                    metrics.first_token_seconds.observe(time.monotonic() - self._began)
                if news.finish_reason:
                    metrics.choices.labels(news.finish_reason).inc()
                is_first = False
                yield news
            elif isinstance(error := news.exception(), Exception):
                # The request has passed every check by now, so a model that fails is not its fault.
                raise server_fault(error) if isinstance(error, ModelError) else refusal_for(error)
            else:
                searches -= 1
        metrics.request_seconds.observe(time.monotonic() - self._began)

    async def _whole(
        self,
        pieces: AsyncIterator[Piece],
        shapes: Shapes,
        choices: Choices,
        headers: list[tuple[bytes, bytes]],
    ) -> Response:
        try:
            response = AsciiResponse(shapes.whole([piece async for piece in pieces], self._usage(choices)))
        except Refusal as refusal:
            return refusal.response()
        response.raw_headers += headers
        return response

    async def _stream(
        self,
        pieces: AsyncIterator[Piece],
        shapes: Shapes,
        choices: Choices,
        headers: list[tuple[bytes, bytes]],
        send: Send,
    ) -> None:
        async def send_events(*events: Any) -> None:
            body = "".join(f"data: {ascii_json(event)}\n\n" for event in events)
            await send({"type": "http.response.body", "body": body.encode(), "more_body": True})

        headers = [
            (b"content-type", b"text/event-stream; charset=utf-8"),
            (b"cache-control", b"no-cache"),
            *headers,
        ]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        try:
            async for piece in pieces:
                await send_events(*shapes.chunks(piece))
            usage = self._usage(choices)
            if self._request.stream_options.include_usage:
                await send_events(shapes.chunk([], usage=usage))
        except Refusal as refusal:
            await send_events(refusal.body)
        await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})

    def _usage(self, choices: Choices) -> dict[str, Any]:
        usage = usage_of(sum(len(tokens_of(start)) for start in choices.plan.starts), choices.usage)
        for kind in ("prompt", "completion"):
            self._service.metrics.tokens.labels(kind).inc(usage[f"{kind}_tokens"])
        return usage


async def _left(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


def _warning_headers(warnings: tuple[GrammarWarning, ...]) -> Iterator[tuple[bytes, bytes]]:
    """They quote the request, so all but printable ASCII is escaped."""
    texts = [
        each.message if each.pointer is None else f"#{each.pointer}: {each.message}" for each in warnings
    ]
    for text in texts[:_MOST_WARNINGS]:
        yield b"x-grammarc-warning", text.encode("unicode_escape")[:_LONGEST_WARNING].strip()
    if texts:
        yield b"x-grammarc-warning-count", b"%d" % len(texts)
