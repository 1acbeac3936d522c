"""The FastAPI application."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from grammarc.serving.http.errors import AsciiResponse, Refusal
from grammarc.serving.http.exchange import Exchange, Service
from grammarc.serving.http.metrics import Metrics
from grammarc.serving.http.plans import Planner
from grammarc.serving.http.requests import ChatRequest, CompletionRequest
from grammarc.serving.http.shapes import ChatShapes, CompletionShapes
from grammarc_runtime.base.version import __version__

_COUNTED_ROUTES = ("/v1/chat/completions", "/v1/completions", "/v1/models")


def make_app(service: Service, planner: Planner, grammar_names: Sequence[str]) -> FastAPI:
    # FastAPI's pages of documentation would load scripts from elsewhere.
    app = FastAPI(title="grammarc", version=__version__, docs_url=None, redoc_url=None)
    model = {"id": service.name, "object": "model", "created": int(time.time()), "owned_by": "grammarc"}
    model["grammars"] = sorted(grammar_names)

    @app.post("/v1/chat/completions")
    async def chat_completions(request: ChatRequest) -> Response:
        return Exchange(service, request, partial(planner.chat, request), ChatShapes)

    @app.post("/v1/completions")
    async def completions(request: CompletionRequest) -> Response:
        return Exchange(service, request, partial(planner.completion, request), CompletionShapes)

    @app.get("/v1/models")
    async def models() -> Response:
        return AsciiResponse({"object": "list", "data": [model]})

    @app.get("/v1/models/{name:path}")
    async def one_model(name: str) -> Response:
        if name == service.name:
            return AsciiResponse(model)
        return Refusal(
            f"the only model is {service.name}", "model", status=404, code="model_not_found"
        ).response()

    @app.get("/health")
    async def health() -> Response:
        is_well = service.runner.is_alive
        return AsciiResponse({"status": "ok" if is_well else "failed"}, 200 if is_well else 503)

    @app.get("/metrics")
    async def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> Response:
        return Refusal(error.detail, status=error.status_code).response(error.headers)

    @app.exception_handler(RequestValidationError)
    async def refuse_body(_: Request, error: RequestValidationError) -> Response:
        return _refusal_of(error.errors()).response()

    return app


def _refusal_of(faults: Sequence[Any]) -> Refusal:
    """A value that fits no member of a union has a fault for each. The deepest says most."""
    first = faults[0]["loc"][:2]
    fault = max((each for each in faults if each["loc"][:2] == first), key=lambda each: len(each["loc"]))
    if fault["type"] == "json_invalid" or len(fault["loc"]) < 2:
        return Refusal("the body must be a JSON object, sent with `Content-Type: application/json`")
    # Pydantic also names the member of a union, as in `list[TextPart]`.
    steps = [str(step) for step in fault["loc"][1:] if "[" not in str(step) and step not in ("str", "bool")]
    param = ".".join(steps)[:200]
    if fault["type"] in ("extra_forbidden", "none_required"):
        return Refusal(f"{param} is not supported; leave it out", param, code="unsupported_parameter")
    return Refusal(f"{param}: {fault['msg']}", param, code="invalid_value")


class Counting:
    """Counts the responses by their status, those of the guard included."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start" and scope["path"] in _COUNTED_ROUTES:
                self._metrics.requests.labels(scope["path"], message["status"]).inc()
            await send(message)

        await self._app(scope, receive, counted)
