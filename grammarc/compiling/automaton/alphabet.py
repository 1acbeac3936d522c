"""What a vocabulary can write: which bytes, and which classes of whole tokens.

A token terminal *lists* the ids that it names. It *matches* those or, if it is negated, the others. A listed
token no longer matches as text. A *run* is a range of ids that all terminals treat alike: with `<[10-19]>` as
the only terminal, the ids from 10 to 19 are one run, unless an end token is among them.
"""

from __future__ import annotations

from bisect import bisect_left
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from grammarc.grammar import Grammar
from grammarc.grammar.expressions import (
    Characters,
    Expression,
    Ranges,
    RuleReference,
    Text,
    Token,
    children,
    complement_ranges,
    merge_ranges,
)
from grammarc_runtime.base.errors import GrammarError
from grammarc_runtime.base.suggestions import did_you_mean
from grammarc_runtime.tokens.tables import NO_CLASS
from grammarc_runtime.tokens.token_text import TokenText
from grammarc_runtime.tokens.vocabulary import Vocabulary

BYTE_SYMBOLS = 256

_bytes_of_all_tokens: WeakKeyDictionary[TokenText, tuple[int, int]] = WeakKeyDictionary()


class SpelledToken(NamedTuple):
    """A control token whose spelling is `text[start:end]` of a literal."""

    start: int
    end: int
    token: int


class Alphabet:
    """Sets of symbols are bitsets: bits 0 to 255 are bytes, and the rest token classes (see `tables`)."""

    def __init__(self, grammar: Grammar, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        terminals: dict[Token, Ranges] = {}
        spelled: set[int] = set()
        for part in _token_parts(grammar):
            if isinstance(part, Token):
                terminals[part] = self._listed_ids(part)
            else:
                spelled.update(found.token for found in self.spelled_tokens(part))
        listed = merge_ranges(span for ids in terminals.values() for span in ids)
        matched = {terminal: self._matched_ids(terminal, ids) for terminal, ids in terminals.items()}
        self._classify(listed, matched, {token: ((token, token),) for token in sorted(spelled)})
        self.bytes, self.lone_bytes = _find_bytes(vocabulary, listed)
        """The bytes that text tokens have, and those of them that occur only inside longer tokens."""

    @cached_property
    def _special_starts(self) -> set[str]:
        return {spelling[0] for spelling in self.vocabulary.special_tokens}

    def spelled_tokens(self, literal: Text) -> list[SpelledToken]:
        if not literal.spells_tokens or self._special_starts.isdisjoint(literal.text):
            return []
        found = []
        for spelling, token in self.vocabulary.special_tokens.items():
            start = literal.text.find(spelling)
            while start >= 0:
                found.append(SpelledToken(start, start + len(spelling), token))
                start = literal.text.find(spelling, start + 1)
        return found

    def _listed_ids(self, terminal: Token) -> Ranges:
        vocabulary = self.vocabulary
        if terminal.spelling is None:
            highest = max((high for _, high in terminal.ids), default=-1)
            if highest >= len(vocabulary):
                raise GrammarError(
                    f"token id {highest} is out of range: the vocabulary has ids 0 to {len(vocabulary) - 1}",
                    terminal.location,
                )
            return terminal.ids
        token = vocabulary.special_tokens.get(terminal.spelling)
        if token is None:
            try:
                token = vocabulary.pieces.index(terminal.spelling.encode())
            except ValueError:
                advice = did_you_mean(
                    terminal.spelling, vocabulary.special_tokens, "put it in quotes to match it as text"
                )
                problem = f"{terminal.spelling} is not a single token of this vocabulary{advice}"
                raise GrammarError(problem, terminal.location) from None
        return ((token, token),)

    def _matched_ids(self, terminal: Token, listed: Ranges) -> Ranges:
        if not terminal.negated:
            return listed
        vocabulary = self.vocabulary
        empty = np.flatnonzero(np.diff(vocabulary.offsets) == 0).tolist()
        never = set(empty).difference(vocabulary.special_tokens.values()).union(vocabulary.end_tokens)
        excluded = merge_ranges([*listed, *((token, token) for token in never)])
        return complement_ranges(excluded, len(vocabulary) - 1)

    def _classify(self, listed: Ranges, terminals: dict[Token, Ranges], spelled: dict[int, Ranges]) -> None:
        """Cut the ids into runs, and give one symbol to the runs that the same terminals match."""
        ends = merge_ranges((token, token) for token in self.vocabulary.end_tokens)
        sets: list[Ranges] = [*terminals.values(), *spelled.values()]
        edges = {cut for ids in (*sets, listed, ends) for low, high in ids for cut in (low, high + 1)}
        self.run_starts = sorted({0, len(self.vocabulary), *(edges if sets else ())})

        def runs_of(ids: Ranges) -> list[int]:
            cuts = [
                (bisect_left(self.run_starts, low), bisect_left(self.run_starts, high + 1))
                for low, high in ids
            ]
            return [run for first, end in cuts for run in range(first, end)] if sets else []

        matchers: list[list[int]] = [[] for _ in self.run_starts[1:]]
        for index, ids in enumerate(sets):
            for run in runs_of(ids):
                matchers[run].append(index)
        end_runs, listed_runs = set(runs_of(ends)), set(runs_of(listed))
        classes: dict[tuple[bool, tuple[int, ...]], int] = {}
        self.run_symbols = [
            classes.setdefault((run in end_runs, tuple(found)), BYTE_SYMBOLS + len(classes))
            if found
            else NO_CLASS
            for run, found in enumerate(matchers)
        ]
        self.run_listed = [run in listed_runs for run in range(len(matchers))]
        self.size = BYTE_SYMBOLS + len(classes)
        self.end_symbols = sum(1 << symbol for (is_end, _), symbol in classes.items() if is_end)
        symbols = [0] * len(sets)
        for (_, found), symbol in classes.items():
            for index in found:
                symbols[index] |= 1 << symbol
        self.symbols_of: dict[Token | int, int] = dict(zip([*terminals, *spelled], symbols, strict=True))


def _token_parts(grammar: Grammar) -> list[Token | Text]:
    """The token terminals of the reachable rules, and their literals that may spell tokens."""
    parts: list[Expression] = [RuleReference(grammar.root)]
    found, seen = [], set()
    for part in parts:
        if isinstance(part, RuleReference):
            if part.rule not in seen:
                seen.add(part.rule)
                parts.append(grammar.rules[part.rule].body)
        elif isinstance(part, Token) or (isinstance(part, Text) and part.spells_tokens):
            found.append(part)
        elif not isinstance(part, (Text, Characters)):
            parts += children(part)
    return found


def _find_bytes(vocabulary: Vocabulary, listed: Ranges) -> tuple[int, int]:
    if listed:
        return _scan_bytes(vocabulary, listed)
    if vocabulary.text not in _bytes_of_all_tokens:
        _bytes_of_all_tokens[vocabulary.text] = _scan_bytes(vocabulary, listed)
    return _bytes_of_all_tokens[vocabulary.text]


def _scan_bytes(vocabulary: Vocabulary, listed: Ranges) -> tuple[int, int]:
    text, offsets = vocabulary.text_array, vocabulary.offsets
    present, single = np.zeros(256, bool), np.zeros(256, bool)
    for low, high in complement_ranges(listed, len(vocabulary) - 1):
        starts = offsets[low : high + 2]
        single[text[starts[:-1][np.diff(starts) == 1]]] = True
        if not single.all():
            present[text[starts[0] : starts[-1]]] = True
    return _bitset(present | single), _bitset(present & ~single)


def _bitset(flags: np.typing.NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


def symbol_ranges(symbols: int) -> list[tuple[int, int]]:
    """The bitset as inclusive ranges."""
    # A bit of `changes` is set where a range begins, and just past where it ends.
    cuts, changes = [], symbols ^ symbols << 1
    while changes:
        cuts.append((changes & -changes).bit_length() - 1)
        changes &= changes - 1
    return [(low, end - 1) for low, end in list(pairwise(cuts))[::2]]
