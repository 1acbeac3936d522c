"""What `/metrics` reports."""

from __future__ import annotations

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("grammarc_requests", "Responses.", ["route", "status"], registry=registry)
        self.tokens = Counter("grammarc_tokens", "Tokens read and written.", ["kind"], registry=registry)
        self.choices = Counter("grammarc_choices", "Finished choices.", ["finish_reason"], registry=registry)
        self.request_seconds, self.first_token_seconds = (
            Histogram(f"grammarc_{name}_seconds", about, buckets=_SECONDS, registry=registry)
            for name, about in (
                ("request", "Time to a completion's end."),
                ("first_token", "Time to its first text."),
            )
        )

    def watch(self, name: str, about: str, read: Callable[[], float]) -> None:
        Gauge(f"grammarc_{name}", about, registry=self.registry).set_function(read)
