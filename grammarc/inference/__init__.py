"""`generate`, `generate_many`, `stream` and `choose`. Unlike the runtime's, they also take grammar source."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from grammarc.compiling.cache import compile_cached
from grammarc.grammar import Grammar
from grammarc.syntax import GrammarInput, ReadOptions, source_of, syntax_of
from grammarc.syntax.python_types import is_type
from grammarc.syntax.python_types.names import TypeName
from grammarc_runtime.base.arguments import checked_switch
from grammarc_runtime.base.errors import ArgumentError, GrammarWarning
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.llama.entry import search_many, settings_for_many
from grammarc_runtime.llama.model import Model, Prompt, checked_model
from grammarc_runtime.llama.starts import closed_prompt, start_of
from grammarc_runtime.search.choice import checked_options, option_probabilities
from grammarc_runtime.search.many import DEFAULT_PARALLEL, Searches
from grammarc_runtime.search.options import SearchOptions, Settings, checked_settings
from grammarc_runtime.search.results import Result
from grammarc_runtime.search.running import Stream, check_streamable, run_search
from grammarc_runtime.tokens.vocabulary import Vocabulary

if TYPE_CHECKING:
    from grammarc_runtime.masks.compiled import CompiledGrammar

AnyGrammar: TypeAlias = "CompiledGrammar | Grammar | GrammarInput"

# Enough for a line break and deep indentation.
DEFAULT_MAX_IGNORED = 20


class GrammarOptions(ReadOptions, total=False):
    syntax: str | None
    limits: Limits | None


class GenerateOptions(SearchOptions, GrammarOptions, total=False):
    """The options of the search, and those of `compile` for a grammar given as source."""


def generate(
    model: Model, grammar: AnyGrammar, prompt: Prompt, **options: Unpack[GenerateOptions]
) -> list[Result]:
    """Search for the sentences of `grammar` that best continue `prompt`: raw text, or chat messages.

    `grammar` is a compiled grammar, the Path of a `.grc` file, or anything that `compile` takes, which is
    then compiled through a cache. The search is greedy unless the options say otherwise. Every result is a
    whole sentence of at most `max_tokens` tokens, or BudgetError is raised before any decoding. One that is
    `forced` was changed by that budget, and may be made up.

    A Python type's objects are closed unless `closed_objects=False`. Results that its validators reject are
    left out, and if that is all of them, RejectionError is raised.
    """
    for_grammar, for_search = split_options(options)
    settings = with_validation(checked_settings(for_search), grammar)
    compiled = compiled_for(grammar, checked_model(model).vocabulary, **for_grammar)
    return run_search(model.scheduler, compiled, start_of(model, compiled, prompt, settings), settings)


def generate_many(
    model: Model,
    grammar: AnyGrammar,
    prompts: Iterable[Prompt],
    *,
    parallel: int = DEFAULT_PARALLEL,
    **options: Unpack[GenerateOptions],
) -> Searches[list[Result]]:
    """Lazily yield what `generate` returns for each prompt, in order, searching `parallel` of them at once.

    A prompt's error is raised in its turn; call `next` again to go on. `close()` cancels the rest.
    """
    for_grammar, for_search = split_options(options)
    settings = with_validation(settings_for_many(for_search), grammar)
    compiled = compiled_for(grammar, checked_model(model).vocabulary, **for_grammar)
    return search_many(model, compiled, prompts, parallel, settings)


def stream(model: Model, grammar: AnyGrammar, prompt: Prompt, **options: Unpack[GenerateOptions]) -> Stream:
    """`generate` for one greedy or sampled text: an iterator of its pieces, with a `result` at the end."""
    for_grammar, for_search = split_options(options)
    settings = with_validation(checked_settings(for_search), grammar)
    check_streamable(settings)
    compiled = compiled_for(grammar, checked_model(model).vocabulary, **for_grammar)
    return Stream(model.scheduler, compiled, start_of(model, compiled, prompt, settings), settings)


def choose(
    model: Model,
    options: Iterable[str],
    prompt: Prompt,
    *,
    count_end: bool = True,
    reuse_prefix: bool = False,
) -> dict[str, float]:
    """The probability of each option as the continuation of `prompt`, the likeliest first. They sum to 1.

    With `count_end`, an option's score includes the probability that the model stops after it.
    """
    tokens = closed_prompt(checked_model(model), prompt)
    search = option_probabilities(
        model.backend,
        checked_options(options),
        tokens,
        count_end=checked_switch("count_end", count_end),
        reuse_prefix=checked_switch("reuse_prefix", reuse_prefix),
    )
    return model.scheduler.run(search)


def compiled_for(
    grammar: AnyGrammar, vocabulary: Vocabulary, *, progress: bool = False, **options: Unpack[GrammarOptions]
) -> CompiledGrammar:
    """Load or compile a grammar for generating with.

    That closes the objects of a Python type, and bounds a Lark grammar's ignored whitespace.
    """
    from grammarc_runtime.masks.compiled import CompiledGrammar, load

    if isinstance(grammar, os.PathLike) and Path(grammar).suffix.lower() == ".grc":
        grammar = load(Path(grammar))
    if isinstance(grammar, CompiledGrammar):
        if given := [name for name, value in options.items() if value is not None]:
            raise ArgumentError(f"{given[0]} has no effect on a compiled grammar; give it when compiling")
        return grammar
    if (is_type(grammar) or isinstance(grammar, TypeName)) and options.get("closed_objects") is None:
        options["closed_objects"] = True
    if (
        not isinstance(grammar, Grammar)
        and options.get("max_ignored") is None
        and syntax_of(grammar, options.get("syntax")) in ("lark", "llguidance")
        and "%ignore" in source_of(grammar).text
    ):
        options["max_ignored"] = DEFAULT_MAX_IGNORED
        notice = (
            f"each run of ignored whitespace is bounded to {DEFAULT_MAX_IGNORED} characters, so that the "
            "model cannot fill its budget with it; choose the bound with max_ignored (--max-ignored N)"
        )
        warnings.warn(GrammarWarning(notice), stacklevel=3)
    return compile_cached(grammar, vocabulary, progress=progress, **options)


def with_validation(settings: Settings, grammar: AnyGrammar, *, as_json: bool = False) -> Settings:
    """Under a Python type, a result's value is the validated object or, `as_json`, that dumped again."""
    given = grammar.load() if isinstance(grammar, TypeName) else grammar
    if not is_type(given):
        return settings
    from grammarc.syntax.python_types.adapters import Validator

    return replace(settings, value_of=Validator(given, as_json=as_json))


def split_options(options: GenerateOptions) -> tuple[Any, dict[str, object]]:
    for_grammar = {name: value for name, value in options.items() if name in GrammarOptions.__annotations__}
    return for_grammar, {name: value for name, value in options.items() if name not in for_grammar}
