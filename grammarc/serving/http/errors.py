"""Refusals, in the shape of OpenAI's errors."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from typing import Any

from starlette.responses import JSONResponse

from grammarc.serving.bounds import Bounds, flag_of
from grammarc_runtime.base.errors import BudgetError, GrammarcError, GrammarError, LimitError

_TYPE_BY_STATUS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_LONGEST_MESSAGE = 2000


class AsciiResponse(JSONResponse):
    """A message may quote a lone surrogate, which only an escape can carry."""

    def render(self, content: Any) -> bytes:
        return ascii_json(content).encode()


def ascii_json(content: Any) -> str:
    return json.dumps(content, allow_nan=False, separators=(",", ":"))


class Refusal(Exception):
    """`param` is the field at fault, and `place` says where in a grammar."""

    def __init__(
        self,
        message: str,
        param: str | None = None,
        *,
        status: int = 400,
        code: str | None = None,
        place: Mapping[str, object] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        kind = _TYPE_BY_STATUS.get(status, "server_error" if status >= 500 else "invalid_request_error")
        error = {"message": message[:_LONGEST_MESSAGE], "type": kind, "param": param, "code": code}
        self.body = {"error": {**error, **(place or {})}}

    def response(self, headers: Mapping[str, str] | None = None) -> AsciiResponse:
        own = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(self.status, {})
        return AsciiResponse(self.body, self.status, {**own, **(headers or {})})


def check_bound(bounds: Bounds, name: str, size: int | None, param: str, *, status: int = 400) -> None:
    if size is not None and size > (most := getattr(bounds, name)):
        message = f"{param} comes to {size:,}, but this server allows {most:,} ({flag_of(name)})"
        raise Refusal(message, param, status=status, code="limit_exceeded")


def refusal_for(error: Exception, param: str | None = None) -> Refusal:
    """Our own errors are the request's fault. Any other is logged, and the client learns nothing of it."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, GrammarError):
        place = {
            name: value
            for name in ("line", "column", "pointer")
            if (value := getattr(error, name)) is not None
        }
        return Refusal(str(error), param, code="invalid_grammar", place=place)
    if isinstance(error, BudgetError):
        return Refusal(str(error), "max_tokens", code="max_tokens_too_small")
    if isinstance(error, GrammarcError):
        code = "context_length_exceeded" if "prompt is too long" in str(error) else None
        return Refusal(str(error), param, code="limit_exceeded" if isinstance(error, LimitError) else code)
    return server_fault(error)


def server_fault(error: BaseException) -> Refusal:
    logging.getLogger("uvicorn.error").error("A request failed", exc_info=error)
    return Refusal("the server failed on this request; its log says why", status=500)
