"""The runtime's `generate`, `generate_many` and `stream`, which take only compiled grammars."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from grammarc_runtime.base.arguments import whole_number
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.llama.model import Model, Prompt, checked_model
from grammarc_runtime.llama.starts import start_of
from grammarc_runtime.masks.compiled import CompiledGrammar
from grammarc_runtime.search.backend import Steps
from grammarc_runtime.search.many import DEFAULT_PARALLEL, Searches
from grammarc_runtime.search.options import SearchOptions, Settings, checked_settings
from grammarc_runtime.search.results import Result
from grammarc_runtime.search.running import Stream, plant_tree, run_search, start_search


def generate(
    model: Model, grammar: CompiledGrammar, prompt: Prompt, **options: Unpack[SearchOptions]
) -> list[Result]:
    """Search for the sentences of `grammar` that best continue `prompt`: raw text, or chat messages.

    Greedy unless the options say otherwise. Every result is a whole sentence of at most `max_tokens`
    tokens, or BudgetError is raised before any decoding. One that is `forced` may be made up.
    """
    settings = checked_settings(options)
    start = start_of(checked_model(model), grammar, prompt, settings)
    return run_search(model.scheduler, grammar, start, settings)


def generate_many(
    model: Model,
    grammar: CompiledGrammar,
    prompts: Iterable[Prompt],
    *,
    parallel: int = DEFAULT_PARALLEL,
    **options: Unpack[SearchOptions],
) -> Searches[list[Result]]:
    """Lazily yield what `generate` returns for each prompt, in order, searching `parallel` of them at once.

    A prompt's error is raised in its turn; call `next` again to go on. `close()` cancels the rest.
    """
    return search_many(checked_model(model), grammar, prompts, parallel, settings_for_many(options))


def stream(
    model: Model, grammar: CompiledGrammar, prompt: Prompt, **options: Unpack[SearchOptions]
) -> Stream:
    """`generate` for one greedy or sampled text, which is yielded in pieces as it is produced."""
    settings = checked_settings(options)
    start = start_of(checked_model(model), grammar, prompt, settings)
    return Stream(model.scheduler, grammar, start, settings)


def settings_for_many(options: Mapping[str, Any]) -> Settings:
    """Many prompts share their prefixes, unless they are told not to."""
    return checked_settings(
        {**options, **({"reuse_prefix": True} if options.get("reuse_prefix") is None else {})}
    )


def search_many(
    model: Model,
    grammar: CompiledGrammar,
    prompts: Iterable[Prompt],
    parallel: int,
    settings: Settings,
) -> Searches[list[Result]]:
    if isinstance(prompts, str | bytes | Mapping) or not isinstance(prompts, Iterable):
        raise ArgumentError(f"prompts must be a list of prompts, not {prompts!r:.60}; for one, use generate")
    # What would be wrong for every prompt is raised once, now.
    plant_tree(model.backend, grammar, (0,), settings)

    def search(prompt: Prompt) -> Steps[list[Result]]:
        return start_search(model.backend, grammar, start_of(model, grammar, prompt, settings), settings)

    return Searches(model.scheduler, search, prompts, whole_number("parallel", parallel, 1))
