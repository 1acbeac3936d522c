"""The searches of one request, and what each of its choices writes, piece by piece.

All of this runs in the runner's thread, between decodes.
"""

from __future__ import annotations

import codecs
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from grammarc.serving.http.plans import Plan
from grammarc.serving.http.scores import Scores, TokenScore
from grammarc.tools.messages import Delta
from grammarc_runtime.base.errors import LimitError
from grammarc_runtime.search.backend import Backend, Logits, Steps, Tokens
from grammarc_runtime.search.options import Settings
from grammarc_runtime.search.reasoning import Start, Written
from grammarc_runtime.search.results import Result
from grammarc_runtime.search.running import start_search


class Piece(NamedTuple):
    """What one choice adds. Its last piece has a `finish_reason`."""

    choice: int
    deltas: list[Delta]
    scores: list[TokenScore]
    finish_reason: str | None = None


@dataclass
class Usage:
    answer_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass
class Choices:
    """`emit` is given each piece."""

    backend: Backend
    plan: Plan
    emit: Callable[[Piece], None]
    max_mask_seconds: float
    usage: Usage = field(default_factory=Usage)

    def searches(self) -> Iterator[Steps[None]]:
        """Each sample is a search of its own, so that it can be streamed and stopped."""
        settings = self.plan.settings
        for number, start in enumerate(self.plan.starts):
            first = number * settings.n
            if settings.search != "sample":
                yield self._search(start, settings, first)
                continue
            others = np.random.default_rng(settings.seed).integers(2**63, size=settings.n - 1).tolist()
            for place, seed in enumerate([settings.seed, *others]):
                yield self._search(start, replace(settings, n=1, seed=seed), first + place)

    def _search(self, start: Start, settings: Settings, first: int) -> Steps[None]:
        written, scores = Written(), Scores(self.plan.top_logprobs, self.backend.vocabulary)
        steps = start_search(
            self.backend, self.plan.compiled.grammar, start, settings, scores.observer, written
        )
        return self._followed(steps, written, scores, first)

    def _followed(
        self, steps: Steps[list[Result]], written: Written, scores: Scores, first: int
    ) -> Steps[None]:
        writer, seconds = _Writer(self, scores, first), 0.0
        logits: list[Logits] | None = None
        try:
            while not writer.is_stopped:
                began = time.thread_time()
                ask = next(steps) if logits is None else steps.send(logits)
                # All searches take turns in one thread, so a grammar with slow masks holds up the others.
                if (seconds := seconds + time.thread_time() - began) > self.max_mask_seconds:
                    raise LimitError(
                        f"the search spent more than {self.max_mask_seconds:g} seconds outside the model "
                        "(--max-mask-seconds); make the grammar less ambiguous, or ask for fewer tokens"
                    )
                writer.follow(written)
                logits = None if writer.is_stopped else (yield ask)
        except StopIteration as stop:
            for place, result in enumerate(stop.value):
                (_Writer(self, scores, first + place) if place else writer).finish(result)
        finally:
            steps.close()
            self.usage.reasoning_tokens += written.reasoning_tokens


class _Writer:
    """Turns one choice's text into pieces."""

    def __init__(self, choices: Choices, scores: Scores, index: int) -> None:
        self._choices, self._scores, self._index = choices, scores, index
        self._parser = choices.plan.parser() if choices.plan.parser else None
        self._stops = choices.plan.stops
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._reasoning_sent = self._bytes_read = self._characters_read = self._tokens_sent = 0
        # Content that may be the start of a stop.
        self._held = ""
        self._has_called = self.is_stopped = False

    def follow(self, written: Written) -> None:
        text, self._bytes_read = self._decoder.decode(written.text[self._bytes_read :]), len(written.text)
        so_far = (written.answer.tokens, written.answer.logprob) if written.answer else ((), 0.0)
        self._write(self._deltas(written.reasoning, text), *so_far)

    def finish(self, result: Result) -> None:
        deltas = self._deltas(result.reasoning or "", result.text[self._characters_read :])
        deltas += self._parser.close() if self._parser else []
        self._write(deltas, tuple(result.tokens), result.logprob, "length" if result.forced else "stop")

    def _deltas(self, reasoning: str, text: str) -> list[Delta]:
        thought, self._reasoning_sent = reasoning[self._reasoning_sent :], len(reasoning)
        self._characters_read += len(text)
        if self._parser:
            return [*self._parser.reason(thought), *self._parser.feed(text)]
        return [{name: each} for name, each in (("reasoning_content", thought), ("content", text)) if each]

    def _write(self, deltas: list[Delta], tokens: Tokens, logprob: float, ending: str | None = None) -> None:
        kept, dropped = self._up_to_stop(deltas)
        if self.is_stopped:
            ending = "stop"
        elif ending and self._held:
            kept.append({"content": self._held})
        self._has_called |= any("tool_calls" in delta for delta in kept)
        if not (kept or ending):
            return
        scores = self._scores.of(tokens, logprob, self._tokens_sent, dropped_bytes=len(dropped.encode()))
        self._choices.usage.answer_tokens += len(tokens) - self._tokens_sent
        self._tokens_sent = len(tokens)
        reason = "tool_calls" if ending == "stop" and self._has_called else ending
        self._choices.emit(Piece(self._index, kept, scores, reason))

    def _up_to_stop(self, deltas: list[Delta]) -> tuple[list[Delta], str]:
        """The deltas to send, and any content from a stop on."""
        kept = []
        for delta in deltas:
            delta.pop("role", None)
            if "content" not in delta or not self._stops:
                kept += [{"content": self._held}] * bool(self._held) + [delta]
                self._held = ""
                continue
            text = self._held + delta["content"]
            found = [place for stop in self._stops if (place := text.find(stop)) >= 0]
            unsure = range(max(0, len(text) - max(map(len, self._stops))), len(text) + 1)
            end = (
                min(found)
                if found
                else next(at for at in unsure if any(s.startswith(text[at:]) for s in self._stops))
            )
            kept += [{"content": text[:end]}] * bool(end)
            self._held, self.is_stopped = text[end:], bool(found)
            if found:
                return kept, self._held
        return kept, ""
