"""`generate --tools`: prompts that show the model its tools, and results as parsed messages."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grammarc.compiling.cache import compile_cached
from grammarc.inference.conversation import Turn, prepare_turn
from grammarc.tools.tool_calls import ToolOptions
from grammarc.tools.typed_arguments import to_json
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.llama.model import Model
from grammarc_runtime.search.running import Stream

if TYPE_CHECKING:
    from grammarc_runtime.masks.compiled import CompiledGrammar


class ToolReplies:
    """One grammar serves every prompt."""

    def __init__(self, model: Model, path: Path, options: ToolOptions, saved: CompiledGrammar | None) -> None:
        self._model = model
        # Any message shows whether the template opens the reasoning.
        self._turn = prepare_turn(model, [{"role": "user", "content": "Hello"}], path, **options)
        grammar = self._turn.tools.grammar
        digest = hashlib.sha256(grammar.source.text.encode()).hexdigest()
        if saved and saved.describe()["source"]["sha256"] != digest:
            raise ArgumentError(
                f"the .grc file was not compiled from {path} with these tool options; "
                "repeat the flags that it was compiled with, or leave the .grc file out"
            )
        limits = options.get("limits")
        self.grammar = saved or compile_cached(grammar, model.vocabulary, limits=limits, progress=True)
        self.definitions = json.dumps([tool.function for tool in self._turn.tools.definitions])

    def turn(self, prompt: str | list[Any]) -> Turn:
        """A str is raw text."""
        if isinstance(prompt, str):
            return replace(self._turn, prompt=self._model.prompt_tokens(prompt))
        return prepare_turn(self._model, prompt, self._turn.tools)

    def delta_lines(self, pieces: Stream) -> Iterator[str]:
        stream = self._turn.tools.stream()
        for piece in pieces:
            yield from map(to_json, stream.feed(piece))
        yield from map(to_json, stream.close())
        if pieces.result and pieces.result.forced:
            yield to_json({"forced": True})
