"""Starts everything that the server needs, serves until it is told to stop, and stops it all again."""

from __future__ import annotations

import signal
import socket
import warnings
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import uvicorn

from grammarc.compiling.warming import warm_up
from grammarc.serving.bounds import Bounds
from grammarc.serving.compilers import Compilers
from grammarc.serving.http.exchange import Service
from grammarc.serving.http.guard import Guard, is_loopback
from grammarc.serving.http.metrics import Metrics
from grammarc.serving.http.plans import Planner
from grammarc.serving.http.routes import Counting, make_app
from grammarc.serving.http.runner import Runner
from grammarc.serving.shelf import load_shelf
from grammarc_runtime.base.errors import ArgumentError, GrammarWarning
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.llama.model import Model


def serve(
    load_model: Callable[[], Model],
    name: str,
    *,
    host: str,
    port: int,
    grammars: Path | None,
    tool_format: str | None,
    api_key: str | None,
    bounds: Bounds,
    limits: Limits,
    tell: Callable[[str], None],
) -> None:
    if not is_loopback(host) and api_key is None:
        tell(f"warning: anyone who can reach {host} can use this server; give it an --api-key")
    with ExitStack() as stack:
        # It is bound first, to fail early, but it refuses connections until all is ready.
        listener = stack.enter_context(_bound_socket(host, port))
        address, port = listener.getsockname()[:2]
        model = stack.enter_context(load_model())
        shelf = load_shelf(grammars, model.vocabulary, limits) if grammars else {}
        warm_up()
        compilers = Compilers(model.vocabulary, limits, bounds)
        stack.enter_context(closing(compilers)).wait_until_ready()
        planner = Planner(model, compilers, shelf, tool_format, bounds, limits)
        if problem := planner.why_no_tools():
            tell(f"note: requests with tools will be refused: {problem}")
        runner = stack.enter_context(closing(Runner(model.scheduler, bounds.parallel)))
        service = Service(name, model, runner, bounds, Metrics())
        _watch(service, compilers)
        app = Guard(make_app(service, planner, list(shelf)), bounds, api_key, is_loopback(address))
        config = uvicorn.Config(
            Counting(app, service.metrics),
            access_log=False,
            log_level="warning",
            proxy_headers=False,
            ws="none",
        )
        # What is wrong with a request is for its client, and would only flood the log.
        warnings.simplefilter("ignore", GrammarWarning)
        # Once running requests have ended, uvicorn raises the signal again, which would skip the tidying up.
        signal.signal(signal.SIGTERM, lambda *_: None)
        listener.listen()
        tell(f"serving {name} at http://{f'[{address}]' if ':' in address else address}:{port}/v1")
        uvicorn.Server(config).run([listener])


def _bound_socket(host: str, port: int) -> socket.socket:
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise ArgumentError(
            f"cannot listen on {host}, port {port}: {reason}; change --host or --port"
        ) from None
    return listener


def _watch(service: Service, compilers: Compilers) -> None:
    watch = service.metrics.watch
    watch("requests_open", "Requests that are running or waiting.", lambda: service.load)
    watch("searches_open", "Searches that are running or waiting.", lambda: len(service.runner))
    watch(
        "sequences_in_use",
        "Sequences of the KV cache that searches hold.",
        lambda: service.model.backend.sequences_in_use,
    )
    watch("grammars_cached", "Compiled grammars that are kept.", lambda: len(compilers))
    watch("grammars_compiled", "Compiles since the start.", lambda: compilers.compile_count)
