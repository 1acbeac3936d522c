"""The runtime's `generate` and `stream`, which take only compiled grammars."""

from __future__ import annotations

from typing import Unpack

from grammarc_runtime.llama.model import Model, Prompt, checked_model
from grammarc_runtime.masks.compiled import CompiledGrammar
from grammarc_runtime.search.backend import Backend, Tokens
from grammarc_runtime.search.options import SearchOptions, checked_settings
from grammarc_runtime.search.results import Result
from grammarc_runtime.search.running import Stream, run_search


def generate(
    model: Model, grammar: CompiledGrammar, prompt: Prompt, **options: Unpack[SearchOptions]
) -> list[Result]:
    """Search for the sentences of `grammar` that best continue `prompt`: raw text, or chat messages.

    Greedy unless the options say otherwise. Every result is a whole sentence of at most `max_tokens`
    tokens, or BudgetError is raised before any decoding.
    """
    settings = checked_settings(options)
    backend, tokens = backend_and_prompt(model, prompt)
    return run_search(backend, grammar, tokens, settings)


def stream(
    model: Model, grammar: CompiledGrammar, prompt: Prompt, **options: Unpack[SearchOptions]
) -> Stream:
    """`generate` for one greedy or sampled text, which is yielded in pieces as it is produced."""
    settings = checked_settings(options)
    backend, tokens = backend_and_prompt(model, prompt)
    return Stream(backend, grammar, tokens, settings)


def backend_and_prompt(model: Model, prompt: Prompt) -> tuple[Backend, Tokens]:
    return checked_model(model).backend, model.prompt_tokens(prompt)
