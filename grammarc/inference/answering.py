"""Answers prompts as `grammarc generate` does: with one model, one grammar and one way to put a prompt."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from grammarc_runtime.base.errors import GrammarcError
from grammarc_runtime.llama.model import Model
from grammarc_runtime.llama.starts import start_of
from grammarc_runtime.search.backend import Steps
from grammarc_runtime.search.many import Searches
from grammarc_runtime.search.options import Settings
from grammarc_runtime.search.prompt_file import PromptLine
from grammarc_runtime.search.reasoning import Start
from grammarc_runtime.search.result_file import run_digest
from grammarc_runtime.search.results import Result
from grammarc_runtime.search.running import plant_tree, start_search

if TYPE_CHECKING:
    from grammarc.inference.conversation import Turn
    from grammarc.inference.tool_replies import ToolReplies
    from grammarc_runtime.masks.compiled import CompiledGrammar


class PosedPrompt(NamedTuple):
    """A prompt, and with tools, the turn that it begins."""

    prompt: Start
    turn: Turn | None

    def fields_of(self, result: Result) -> dict[str, Any]:
        return json_fields(result) | ({"message": self.turn.message(result)} if self.turn else {})

    def text_of(self, result: Result) -> str:
        return json.dumps(self.turn.message(result), ensure_ascii=False) if self.turn else result.text


class Answer(NamedTuple):
    posed: PosedPrompt
    results: list[Result]


@dataclass(frozen=True)
class Answerer:
    """With `raw`, a text is continued as it is. Otherwise it is a user's message, which follows `system`."""

    model: Model
    grammar: CompiledGrammar
    settings: Settings
    raw: bool
    system: str | None
    replies: ToolReplies | None

    def pose(self, given: str | list[Any]) -> PosedPrompt:
        prompt = given if self.raw else self._messages(given)
        turn = self.replies.turn(prompt) if self.replies else None
        return PosedPrompt(
            turn.prompt if turn else start_of(self.model, self.grammar, prompt, self.settings), turn
        )

    def for_many_prompts(self) -> Answerer:
        """A budget or a vocabulary that no prompt could work with is refused here, not on each line."""
        settings = replace(self.settings, reuse_prefix=True)
        plant_tree(self.model.backend, self.grammar, (0,), settings)
        return replace(self, settings=settings)

    def digest(self) -> str:
        tools = self.replies.definitions if self.replies else ""
        return run_digest(
            self.grammar, self.model.path, self.settings, raw=self.raw, system=self.system, tools=tools
        )

    def answer_each(
        self, lines: Sequence[PromptLine], parallel: int
    ) -> Iterator[tuple[PromptLine, Answer | GrammarcError]]:
        """Each line in order, with its answer or why it has none. Up to `parallel` are searched at once."""
        with closing(Searches(self.model.scheduler, self._start, lines, parallel)) as answers:
            for line in lines:
                try:
                    yield line, next(answers)
                except GrammarcError as error:
                    yield line, error

    def _start(self, line: PromptLine) -> Steps[Answer]:
        posed = self.pose(line.parse().prompt)
        return Answer(
            posed,
            (yield from start_search(self.model.backend, self.grammar, posed.prompt, self.settings)),
        )

    def _messages(self, given: str | list[Any]) -> list[Any]:
        messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
        if self.system is None or not messages or messages[0].get("role") == "system":
            return messages
        return [{"role": "system", "content": self.system}, *messages]


def json_fields(result: Result) -> dict[str, Any]:
    """A result for JSON, which has no infinity: the log of a probability of zero is null."""
    known = {each.name: value for each in fields(result) if (value := getattr(result, each.name)) is not None}
    written = {name: None if value == -math.inf else value for name, value in known.items()}
    try:
        json.dumps(result.value, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):  # Such as 1e999, which only `text` can hold.
        del written["value"]
    return written
