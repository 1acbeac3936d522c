"""What a request must pass before its body is read: its key or where it comes from, and its size."""

from __future__ import annotations

import ipaddress
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from grammarc.serving.bounds import Bounds
from grammarc.serving.http.errors import Refusal, check_bound


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, bounds: Bounds, api_key: str | None, is_on_loopback: bool) -> None:
        self._app, self._bounds, self._is_on_loopback = app, bounds, is_on_loopback
        self._key = None if api_key is None else api_key.encode(errors="surrogateescape")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            self._check(Headers(scope=scope), scope["path"])
        except Refusal as refusal:
            return await refusal.response()(scope, receive, send)
        size = 0

        async def receive_within_bound() -> Message:
            """A body that is sent in chunks declares no length."""
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            try:
                check_bound(self._bounds, "max_body_bytes", size, "the body")
            except Refusal as refusal:
                raise HTTPException(413, str(refusal)) from None
            return message

        await self._app(scope, receive_within_bound, send)

    def _check(self, headers: Headers, path: str) -> None:
        if self._key is not None:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            is_right = secrets.compare_digest(given.strip().encode("latin-1"), self._key)
            if not (is_right and scheme.lower() == "bearer") and path != "/health":
                problem = "the API key is missing or wrong; send it as `Authorization: Bearer KEY`"
                raise Refusal(problem, status=401, code="invalid_api_key")
        elif self._is_on_loopback:
            # A browser lets any page send requests here, and DNS can make that page's own name lead here too.
            places = [*(f"//{host}" for host in headers.getlist("host")), *headers.getlist("origin")]
            if not all(map(_is_local, places)):
                problem = (
                    "this server takes no request with a foreign Host or Origin, unless it has an --api-key"
                )
                raise Refusal(problem, status=403, code="foreign_origin")
        if (length := headers.get("content-length", "")).isdecimal():
            check_bound(self._bounds, "max_body_bytes", int(length[:20]), "the body", status=413)


def _is_local(url: str) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(url).hostname or "")
    return False
