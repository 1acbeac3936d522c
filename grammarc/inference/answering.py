"""Answers prompts as `grammarc generate` does: with one model, one grammar and one way to put a prompt."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from grammarc_runtime.base.errors import GrammarcError
from grammarc_runtime.llama.model import Model
from grammarc_runtime.search.backend import Tokens
from grammarc_runtime.search.options import Settings
from grammarc_runtime.search.prompt_file import PromptLine
from grammarc_runtime.search.result_file import run_digest
from grammarc_runtime.search.results import Result
from grammarc_runtime.search.running import plant_tree, run_search

if TYPE_CHECKING:
    from grammarc.inference.tool_replies import ToolReplies
    from grammarc_runtime.masks.compiled import CompiledGrammar


class Answer(NamedTuple):
    """`outcome` is the fields to write for the line, or why it has none."""

    line: PromptLine
    outcome: dict[str, Any] | GrammarcError


@dataclass(frozen=True)
class Answerer:
    """With `raw`, a text is continued as it is. Otherwise it is a user's message, which follows `system`."""

    model: Model
    grammar: CompiledGrammar
    settings: Settings
    raw: bool
    system: str | None
    replies: ToolReplies | None

    def prompt_tokens(self, given: str | list[Any]) -> Tokens:
        return (self.replies or self.model).prompt_tokens(given if self.raw else self._messages(given))

    def fields_of(self, result: Result) -> dict[str, Any]:
        """A result for JSON, which has no infinity: the log of a probability of zero is null."""
        known = {name: value for name, value in asdict(result).items() if value is not None}
        fields = {name: None if value == -math.inf else value for name, value in known.items()}
        return fields | ({"message": self.replies.message(result.text)} if self.replies else {})

    def text_of(self, result: Result) -> str:
        return (
            json.dumps(self.replies.message(result.text), ensure_ascii=False) if self.replies else result.text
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

    def answer_each(self, lines: Iterable[PromptLine]) -> Iterator[Answer]:
        """Search for one line after another, and yield each as it is finished."""
        for line in lines:
            try:
                prompt = self.prompt_tokens(line.parse().prompt)
                results = run_search(self.model.backend, self.grammar, prompt, self.settings)
                yield Answer(line, {"results": [self.fields_of(result) for result in results]})
            except GrammarcError as error:
                yield Answer(line, error)

    def _messages(self, given: str | list[Any]) -> list[Any]:
        messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
        if self.system is None or not messages or messages[0].get("role") == "system":
            return messages
        return [{"role": "system", "content": self.system}, *messages]
