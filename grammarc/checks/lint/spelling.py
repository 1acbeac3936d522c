"""Text that no sequence of a vocabulary's tokens can produce."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, cached_property

from grammarc.checks.lint.findings import Code, Finding, best_location
from grammarc.grammar import Grammar
from grammarc.grammar.analysis import distinct_parts, reachable_rules
from grammarc.grammar.expressions import Characters, Expression, Text, Token
from grammarc.recognise.mismatch import show_class, show_literal
from grammarc.regular.dfa import ENCODABLE, common_ranges, readable_character
from grammarc_runtime.tokens.vocabulary import Vocabulary


def unspellable(grammar: Grammar, vocabulary: Vocabulary) -> Iterator[Finding]:
    speller = _Speller(vocabulary)
    reached = reachable_rules(grammar)
    reported = set()
    for rule in (rule for name, rule in grammar.rules.items() if name in reached):
        for part in distinct_parts(rule.body):
            if isinstance(part, Text | Characters | Token) and (problem := speller.problem(part)):
                place = best_location(grammar, part.location, rule.location)
                if place not in reported:
                    reported.add(place)
                    fix = "remove or respell it, or use a model whose tokenizer has it"
                    yield Finding(Code.UNSPELLABLE_TEXT, place, *problem, fix)


class _Speller:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._tokens = {vocabulary.token_bytes(token) for token in range(len(vocabulary))} - {b""}
        self._bytes = set(b"".join(self._tokens))
        self._longest = max(map(len, self._tokens), default=0)
        self.problem = cache(self._problem)

    def _problem(self, part: Expression) -> tuple[str, str] | None:
        """What is wrong with a terminal, and the text that shows it."""
        match part:
            case Text(text, spells_tokens):
                runs = [text]
                for spelling in self._vocabulary.special_tokens if spells_tokens else ():
                    runs = [piece for run in runs for piece in run.split(spelling)]
                if not self._can_spell(text) and not all(map(self._can_spell, runs)):
                    return f"no tokens of this vocabulary spell {show_literal(text)}", text
            case Characters(given) if ranges := common_ranges(given, ENCODABLE):
                if not any(
                    self._can_spell(chr(point)) for low, high in ranges for point in range(low, high + 1)
                ):
                    return f"no tokens of this vocabulary spell {show_class(ranges)}", readable_character(
                        ranges
                    )
            case Token(str(spelling)):
                if spelling not in self._vocabulary.special_tokens and spelling.encode() not in self._tokens:
                    return f"this vocabulary has no token {spelling}", spelling
            case Token(None, (*_, (_, highest))) if highest >= len(self._vocabulary):
                return f"this vocabulary's ids end at {len(self._vocabulary) - 1}", f"<[{highest}]>"
        return None

    def _can_spell(self, text: str) -> bool:
        """Whether tokens can cover the text. The first and the last may reach into the text around it."""
        data = text.encode()
        if not self._bytes.issuperset(data):
            return False
        if all(bytes([byte]) in self._tokens for byte in data) or data in self._joined:
            return True
        cuts = {0, *(end for end in range(1, self._longest) if data[:end] + b"\xff" in self._joined)}
        for start in range(len(data)):
            if start in cuts:
                if b"\xff" + data[start:] in self._joined:
                    return True
                ends = range(start + 1, min(start + self._longest, len(data)) + 1)
                cuts.update(end for end in ends if data[start:end] in self._tokens)
        return False

    @cached_property
    def _joined(self) -> bytes:
        """The tokens, each between two of a byte that UTF-8 never uses."""
        return b"\xff".join([b"", *self._tokens, b""])
