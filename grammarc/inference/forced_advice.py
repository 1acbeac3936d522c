"""What to tell a user whose results were forced."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from grammarc.grammar import Grammar
from grammarc.inference.answering import Answer, Answerer
from grammarc.recognise.recogniser import longest_stay
from grammarc_runtime.base.errors import GrammarcError
from grammarc_runtime.search.options import DEFAULT_MAX_TOKENS
from grammarc_runtime.search.reasoning import tokens_of


class ForcedAdvisor:
    def __init__(self, answerer: Answerer, read_grammar: Callable[[], Grammar] | None) -> None:
        """The grammar's source, if it is at hand, is read only once a result turns out to be forced."""
        self._answerer, self._read_grammar = answerer, read_grammar and cache(read_grammar)

    def warning(self, answer: Answer) -> str | None:
        ranks = [rank for rank, result in enumerate(answer.results, 1) if result.forced]
        if not ranks:
            return None
        listed = ", ".join(map(str, ranks))
        which = f"results {listed} were" if len(ranks) > 1 else f"result {listed} was"
        which = which if len(answer.results) > 1 else "the result was"
        asked = self._answerer.settings.max_tokens
        asked = DEFAULT_MAX_TOKENS if asked is None else asked
        room = self._answerer.model.backend.context_length - len(tokens_of(answer.posed.prompt))
        flag = "--n-ctx" if room < asked else "--max-tokens"
        problem = f"{which} forced by the budget of {min(room, asked):,} tokens, and may be made up"
        return f"{problem}; raise {flag}{self._lint_advice(answer.results[ranks[0] - 1].text)}"

    def _lint_advice(self, text: str) -> str:
        if self._read_grammar is None:
            if self._answerer.replies:
                return ""
            return ", or if one rule takes up most of the text, run `grammarc lint` on the grammar's source"
        try:
            stay = longest_stay(self._read_grammar(), text)
        except GrammarcError:  # Its token terminals cannot be followed in a text.
            return ""
        if stay is None or 2 * stay.characters <= len(text):
            return ""
        return (
            f", but first run `grammarc lint`: {stay.label} stayed open for {stay.characters:,} of the "
            f"{len(text):,} characters, so the model may have no way out of it"
        )
