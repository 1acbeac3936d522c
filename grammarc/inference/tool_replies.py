"""`generate --tools`: prompts that show the model its tools, and results as parsed messages."""

from __future__ import annotations

import hashlib
import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from grammarc.compiling.cache import compile_cached
from grammarc.inference.conversation import Turn, prepare_turn
from grammarc.tools.tool_calls import ToolOptions
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.llama.model import Model
from grammarc_runtime.llama.starts import reasoned_start

if TYPE_CHECKING:
    from grammarc_runtime.masks.compiled import CompiledGrammar


class ToolReplies:
    """One grammar serves every prompt."""

    def __init__(
        self,
        model: Model,
        path: Path,
        options: ToolOptions,
        saved: CompiledGrammar | None,
        max_reasoning_tokens: int | None,
    ) -> None:
        self._model, self._budget = model, max_reasoning_tokens
        # Any message shows whether the template opens the reasoning.
        self._turn = prepare_turn(
            model, [{"role": "user", "content": "Hello"}], path, self._budget, **options
        )
        grammar = self._turn.tools.grammar
        digest = hashlib.sha256(grammar.source.text.encode()).hexdigest()
        if saved and saved.describe()["source"]["sha256"] != digest:
            raise ArgumentError(
                f"the .grc file was not compiled from {path} with these tool options; "
                "repeat the flags that it was compiled with, or leave the .grc file out"
                + ". For --max-reasoning-tokens, compile it with --reasoning none"
                * (self._budget is not None)
            )
        limits = options.get("limits")
        self.grammar = saved or compile_cached(grammar, model.vocabulary, limits=limits, progress=True)
        self.definitions = json.dumps([tool.function for tool in self._turn.tools.definitions])

    def turn(self, prompt: str | list[Any]) -> Turn:
        """A str is raw text."""
        if not isinstance(prompt, str):
            return prepare_turn(self._model, prompt, self._turn.tools, self._budget)
        render = partial(self._model.prompt_tokens, prompt)
        if self._budget is None:
            return replace(self._turn, prompt=render())
        return replace(
            self._turn,
            prompt=reasoned_start(self._model, render, self._budget, self._turn.tools.parser.format.thinking),
        )
