"""Turns what vLLM's requests ask for into constraints, compiling in other processes."""

from __future__ import annotations

import logging
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from grammarc.serving.compilers import Compiled, Compilers, Order
from grammarc.serving.orders import choice_order, grammar_order, schema_order
from grammarc.serving.shelf import load_shelf
from grammarc.serving.vllm import SWITCH
from grammarc.serving.vllm.constraint import Constraint, Room
from grammarc.serving.vllm.settings import Settings
from grammarc_runtime import warm_up
from grammarc_runtime.base.errors import ArgumentError, LimitError
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.tokens.vocabulary import Vocabulary

# Under vLLM's own, so that it is shown with vLLM's lines.
log = logging.getLogger("vllm.grammarc")


@dataclass(frozen=True)
class Wish:
    """What one request asks for."""

    syntax: str
    """One of grammarc's, or "choice" for a JSON list of texts."""
    text: str
    end_tokens: tuple[int, ...] = ()
    room: Room | None = None
    finish: object = None
    """The request's own say on finishing within its room, as the client wrote it."""
    ignores_end: bool = False
    compact: bool = False
    whitespace_pattern: str | None = None


class Backend:
    """`width` is that of the model's logits. Once this exists, all kernels are warm."""

    def __init__(self, vocabulary: Vocabulary, width: int, settings: Settings) -> None:
        self._settings, limits = settings, Limits()
        special = {name: token for name, token in vocabulary.special_tokens.items() if token < width}
        ends = [token for token in vocabulary.end_tokens if token < width]
        vocabulary = vocabulary.with_controls(width, ends, special)
        shelf = load_shelf(Path(settings.grammars), vocabulary, limits) if settings.grammars else {}
        warm_up()
        self._compilers = Compilers(vocabulary, limits, settings, precompute=True, shelf=shelf)
        self._compilers.wait_until_ready()
        # The first matcher indexes the vocabulary, which must not hold up a running engine.
        self.submit(Wish("regex", ".*")).result()

    def submit(self, wish: Wish) -> Future[Constraint]:
        """Returns at once. vLLM answers an exception in the future with a 400 that holds its message."""
        promised: Future[Constraint] = Future()

        def deliver(compiling: Future[Compiled]) -> None:
            try:
                promised.set_result(self._constraint(compiling.result(), wish))
            except Exception as error:
                promised.set_exception(error)

        try:
            self._compilers.submit(self._order(wish)).add_done_callback(deliver)
        except Exception as error:
            promised.set_exception(error)
        return promised

    def destroy(self) -> None:
        self._compilers.close()

    def _order(self, wish: Wish) -> Order:
        if wish.whitespace_pattern is not None:
            raise ArgumentError("whitespace_pattern is not supported; use disable_any_whitespace, or omit it")
        if wish.finish not in (None, False, True):
            raise ArgumentError(f"grammarc_finish must be 1 or 0, not {wish.finish!r:.40}")
        if (size := len(wish.text.encode(errors="replace"))) > (most := self._settings.max_grammar_bytes):
            raise LimitError(
                f"the grammar has {size:,} bytes, and {SWITCH}_MAX_GRAMMAR_BYTES allows {most:,}"
            )
        lenient = self._settings.lenient
        match wish.syntax:
            case "json-schema":
                whitespace = "compact" if wish.compact else None
                order = schema_order(wish.text, lenient=lenient, closed_objects=True, whitespace=whitespace)
            case "choice":
                order = choice_order(wish.text)
            case "llguidance" | "structural-tag":
                order = grammar_order(wish.text, wish.syntax, lenient=lenient)
            case _:
                order = grammar_order(wish.text, wish.syntax)
        return order._replace(end_tokens=wish.end_tokens or None)

    def _constraint(self, compiled: Compiled, wish: Wish) -> Constraint:
        if compiled.shelf_name:
            log.info("using the precompiled grammar %s", compiled.shelf_name)
        for warning in compiled.warnings:
            log.warning("a request's grammar: %r", str(warning))
        finish = self._settings.finish if wish.finish is None else wish.finish
        return Constraint(compiled.grammar, wish.room if finish else None, wish.ignores_end)
