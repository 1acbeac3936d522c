"""Where a search starts: after the prompt, with the model's reasoning opened if it is wanted, else closed."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from grammarc_runtime.base.errors import GrammarWarning
from grammarc_runtime.llama.model import Model, Prompt
from grammarc_runtime.search.backend import Tokens
from grammarc_runtime.search.options import Settings
from grammarc_runtime.search.reasoning import OpenReasoning, Start, tokens_of, trimmed
from grammarc_runtime.search.running import fitted_grammar
from grammarc_runtime.templates.markup import first_tag
from grammarc_runtime.templates.template import template_of
from grammarc_runtime.templates.thinking import KNOWN_THINKING, Thinking, switches, thinking_of
from grammarc_runtime.tokens.tables import mask_words
from grammarc_runtime.tokens.vocabulary import Vocabulary

if TYPE_CHECKING:
    from grammarc_runtime.masks.compiled import CompiledGrammar

_TAIL_TOKENS = 64


def start_of(model: Model, grammar: CompiledGrammar, prompt: Prompt, settings: Settings) -> Start:
    if settings.max_reasoning_tokens is None:
        return closed_prompt(model, prompt, grammar)
    return reasoned_start(model, partial(model.prompt_tokens, prompt), settings.max_reasoning_tokens)


def closed_prompt(model: Model, prompt: Prompt, grammar: CompiledGrammar | None = None) -> Tokens:
    """Reasoning that a template has opened is closed, unless the grammar takes it. A raw prompt's is not."""
    tokens = model.prompt_tokens(prompt)
    if isinstance(prompt, str) or isinstance(prompt[0], int | np.integer):
        return tokens
    thinking = _thinking(model, tokens)
    if not (thinking and is_open(model, tokens, thinking)) or (grammar and _awaits(model, grammar, thinking)):
        return tokens
    return tokens_of(reasoned_start(model, partial(model.prompt_tokens, prompt), 0))


def reasoned_start(
    model: Model, render: Callable[..., Tokens], budget: int, thinking: Thinking | None = None
) -> Start:
    """`render` makes the prompt from the template's variables. With a budget of 0 there is no reasoning."""
    tokens = render(**switches(budget > 0))
    thinking = thinking or _thinking(model, tokens)
    if thinking is None:
        if budget:
            notice = "max_reasoning_tokens has no effect: this model has no markers to reason in"
            warnings.warn(GrammarWarning(notice), stacklevel=4)
        return tokens
    spell = model.chat_renderer.continuation
    if not budget:
        is_closed = not is_open(model, tokens, thinking)
        return tokens if is_closed else trimmed(tokens, model.vocabulary) + spell(thinking.closing)
    # A template that has no switch may have closed the reasoning.
    tokens = _without_ending(tokens, thinking.closing.strip(), model.vocabulary)
    if not is_open(model, tokens, thinking):
        tokens += spell(thinking.opening)
    return OpenReasoning(tokens, thinking.stop, spell(thinking.closing))


def is_open(model: Model, tokens: Tokens, thinking: Thinking) -> bool:
    return thinking.is_open_after(model.vocabulary.decode(tokens[-_TAIL_TOKENS:]))


def _thinking(model: Model, tokens: Tokens) -> Thinking | None:
    """By the model's template, or else by its tokens, or else by the end of the prompt."""
    source = model.chat_renderer.template_source()
    opened = (each for each in KNOWN_THINKING if is_open(model, tokens, each))
    return thinking_of(template_of(source or "")) or _thinking_in(model.vocabulary) or next(opened, None)


@lru_cache(maxsize=4)
def _thinking_in(vocabulary: Vocabulary) -> Thinking | None:
    tokens = {*vocabulary.pieces, *vocabulary.spellings.values()}
    return next((each for each in KNOWN_THINKING if first_tag(each.opening).encode() in tokens), None)


def _without_ending(tokens: Tokens, ending: str, vocabulary: Vocabulary) -> Tokens:
    starts = range(len(tokens) - 1, max(0, len(tokens) - _TAIL_TOKENS), -1)
    return next(
        (tokens[:start] for start in starts if vocabulary.decode(tokens[start:]).strip() == ending), tokens
    )


def _awaits(model: Model, grammar: CompiledGrammar, thinking: Thinking) -> bool:
    """Whether the grammar has the end of the reasoning in it, as a lazy one may.

    It does if it takes that marker, and goes on otherwise than after a text that only looks like it.
    """
    grammar, spell = fitted_grammar(model.backend, grammar), model.chat_renderer.continuation

    def mask_after(text: str) -> bytes | None:
        matcher, mask = grammar.matcher(), np.empty((1, mask_words(len(grammar.vocabulary))), np.int32)
        if not all(map(matcher.advance, spell(text))):
            return None
        matcher.fill_bitmask(mask, 0)
        return mask.tobytes()

    decoy = thinking.stop.swapcase()
    return any(
        mask_after(thought + thinking.stop + gap) not in (None, mask_after(thought + decoy + gap))
        for thought in ("", "so", "so\n", "So.\n", "so " * 100)
        for gap in ("", "\n", "\n\n")
    )
