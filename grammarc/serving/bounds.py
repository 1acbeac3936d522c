"""The limits on requests. Each is a flag of `grammarc serve`, and the command shows its `help`."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any

from grammarc_runtime.base.errors import ArgumentError


def _bound(default: float, help: str) -> Any:
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True, kw_only=True)
class CompileBounds:
    """Those that the plug-in for vLLM has too."""

    max_grammar_bytes: int = _bound(512 << 10, "Size of a request's grammar, or of its tools and schema.")
    max_compile_seconds: float = _bound(20.0, "Time to compile one grammar.")
    compile_workers: int = _bound(2, "Processes that compile grammars.")
    max_cached_grammars: int = _bound(64, "Compiled grammars that are kept.")


@dataclass(frozen=True, kw_only=True)
class Bounds(CompileBounds):
    max_body_bytes: int = _bound(2 << 20, "Size of a request's body.")
    max_messages: int = _bound(2000, "Messages in a request.")
    max_mask_seconds: float = _bound(30.0, "Processor time of one search outside the model, as on its masks.")
    max_n: int = _bound(16, "Choices in a response.")
    max_beams: int = _bound(16, "A request's beams.")
    max_particles: int = _bound(64, "A request's particles.")
    max_tokens: int = _bound(
        4096, "A request's max_tokens or max_reasoning_tokens, and the former's default."
    )
    max_queue: int = _bound(128, "Requests that are running or waiting.")
    parallel: int = _bound(16, "Searches that share a decode.")

    def __post_init__(self) -> None:
        for each in fields(self):
            if not getattr(self, each.name) > 0:
                raise ArgumentError(
                    f"{flag_of(each.name)} must be more than 0, not {getattr(self, each.name)}"
                )


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"
