"""Where one terminal may begin and end.

llguidance's lexer reads on for as long as it can, and never goes back. So a terminal does not end before a
character with which it, or one of its rivals, could go on. That is the *boundary* that it leaves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial, reduce
from typing import NamedTuple, TypeAlias

from grammarc.grammar import Rule
from grammarc.grammar.expressions import (
    NOTHING,
    Expression,
    Ranges,
    RuleReference,
    Text,
    Token,
    complement_ranges,
    merge_ranges,
)
from grammarc.regular.dfa import ENCODABLE, Dfa, Edges, common_ranges, explore, overlay
from grammarc.regular.intersection import InseparableError, intersect
from grammarc.syntax.llguidance.neighbours import Neighbours
from grammarc.syntax.llguidance.patterns import Patterns
from grammarc.syntax.llguidance.rivals import Rivals
from grammarc_runtime.base.errors import GrammarError
from grammarc_runtime.base.limits import Limits


class Boundary(NamedTuple):
    """The next character is none of `forbidden`. `rivals.py` says what a stage is."""

    forbidden: Ranges
    stage: int


Paths: TypeAlias = dict[Boundary, Expression]
"""Each boundary that something can lead to, with the texts that lead there."""

# Two states of an entrance, which are not those of its rivals. A third is for when they have all failed.
_UNBEGUN, _BEATEN, _UNRIVALLED = -1, -2, -3


@dataclass(frozen=True)
class Kinds:
    """The names of the terminals that are special."""

    lazy: Collection[str]
    # Whole grammars. They may end wherever they can, and need not be regular.
    embedded: Collection[str]
    # Each with the texts that it is held to, if that is fewer than all. They lead to no other stage.
    ignored: Mapping[str, Dfa | None]


class Terminals:
    """`paths` may add to `written`: the narrowed copies of terminals."""

    def __init__(
        self, patterns: Patterns, kinds: Kinds, neighbours: Neighbours, rivals: Rivals, limits: Limits
    ) -> None:
        self._patterns, self._kinds, self._neighbours = patterns, kinds, neighbours
        self._rivals, self._limits = rivals, limits
        self.written: dict[str, Rule] = {}
        self._rivals_of = cache(self._find_rivals)
        self._beginning_with = cache(self._find_beginning_with)
        self._entered = cache(self._find_entered)
        self._endings = cache(self._find_endings)
        self._copy = cache(self._write_copy)

    def paths(self, name: str, before: Boundary, upcoming: Ranges) -> Paths:
        """For its non-empty texts. The boundaries speak only of the `upcoming` characters."""
        body = self._patterns.rules[name].body
        first = self._neighbours.first(body).characters
        forbidden, rivals = common_ranges(before.forbidden, first), self._rivals_of(first, before.stage, name)
        if forbidden and forbidden == first and name not in self._kinds.embedded:
            return {}
        stage = before.stage if name in self._kinds.ignored else self._rivals.after(before.stage, name)
        if name in self._kinds.embedded or not (rivals or self._has_many_ends(name, body, upcoming)):
            after = Boundary((), stage)
            # Its empty text may stay in if that leads to the same boundary.
            is_whole = not (forbidden or rivals) and (
                after == before or not self._neighbours.is_nullable(body)
            )
            texts = self._whole(name) if is_whole else self._entered(name, forbidden, rivals)
            return {} if texts is NOTHING else {after: texts}
        groups = defaultdict(list)
        for extensions in self._endings(name, forbidden, rivals)[1]:
            groups[common_ranges(extensions, upcoming)].append(extensions)
        copies = {left: self._copy(name, forbidden, rivals, tuple(group)) for left, group in groups.items()}
        return {Boundary(left, stage): texts for left, texts in copies.items() if texts is not NOTHING}

    def _has_many_ends(self, name: str, body: Expression, upcoming: Ranges) -> bool:
        if self._kinds.ignored.get(name):
            return True
        if name in self._kinds.lazy or isinstance(body, Token):
            return False
        return bool(common_ranges(self._neighbours.extensions(body), upcoming))

    def _whole(self, name: str) -> Expression:
        rule = self._patterns.rules[name]
        return rule.body if isinstance(rule.body, Text | Token) and not rule.label else RuleReference(name)

    def _find_rivals(self, first: Ranges, stage: int, name: str) -> Dfa | None:
        """The texts of those that may begin with the same character as the terminal."""
        own = self._patterns.texts(name) if name in self._kinds.lazy else None
        certain, doubtful = (
            {texts: lazy for texts, lazy in self._beginning_with(first, rivals).items() if texts != own}
            for rivals in self._rivals.at(stage)
        )
        if lazy := next((lazy for texts, lazy in doubtful.items() if texts not in certain), None):
            raise GrammarError(
                f"the lazy rule {lazy} would take over from {self._patterns.what(name)} wherever both can "
                "begin, and where that is depends on nesting or on a large count; "
                f"put a fixed text before {lazy}",
                self._patterns.rules[lazy].location,
            )
        return (
            reduce(partial(Dfa.union, limits=self._limits, what="the lazy rules"), certain)
            if certain
            else None
        )

    def _find_beginning_with(self, first: Ranges, names: frozenset[str]) -> dict[Dfa, str]:
        """Those that can, by their texts: a grammar often has the same lazy rule for each of its tools."""
        firsts = {name: self._neighbours.first(self._patterns.rules[name].body) for name in sorted(names)}
        alike = (name for name in firsts if common_ranges(firsts[name].characters, first))
        return {self._patterns.texts(name): name for name in alike}

    def _find_entered(self, name: str, forbidden: Ranges, rivals: Dfa | None) -> Expression:
        """The non-empty texts that may begin here, with the counts in them kept as counts."""
        entrance = _Entrance(forbidden, rivals or Dfa.nothing())
        allowed = Dfa.build(_UNBEGUN, entrance.moves, lambda state: state not in (_UNBEGUN, _BEATEN))
        prefix = f"%entered{len(self.written)} "
        try:
            body, copies = intersect(self._patterns.rules, name, allowed, prefix)
        except InseparableError:
            raise GrammarError(
                "a lazy rule can begin where this does, and reads so far into it as to see the order of an "
                'object\'s keys; put a fixed text before one of them, or use key_order="schema"',
                self._patterns.rules[name].location,
            ) from None
        self.written |= copies
        return body

    def _find_endings(
        self, name: str, forbidden: Ranges, rivals: Dfa | None
    ) -> tuple[list[Edges], dict[Ranges, set[int]]]:
        """An automaton for the terminal here, and its accepting states by the characters that they forbid."""
        texts, entrance = self._patterns.texts(name), _Entrance(forbidden, rivals or Dfa.nothing())

        def successors(pair: tuple[int, int]) -> Iterator[tuple[Ranges, tuple[int, int]]]:
            return overlay(entrance.moves(pair[0]), texts.transitions[pair[1]])

        pairs, rows = explore((_UNBEGUN, 0), successors, self._limits, self._patterns.what(name))
        is_lazy = name in self._kinds.lazy
        ends: dict[Ranges, set[int]] = defaultdict(set)
        for number, (entered, own) in enumerate(pairs):
            if own in texts.accepting and entered != _UNBEGUN and (is_lazy or entered != _BEATEN):
                edges = () if is_lazy else texts.transitions[own] + entrance.rival_edges(entered)
                ends[_read_by(tuple(ranges for ranges, _ in edges))].add(number)
        return rows, ends

    def _write_copy(
        self, name: str, forbidden: Ranges, rivals: Dfa | None, group: tuple[Ranges, ...]
    ) -> Expression:
        rows, ends = self._endings(name, forbidden, rivals)
        texts = Dfa.minimal(rows, {state for extensions in group for state in ends[extensions]})
        if within := self._kinds.ignored.get(name):
            texts = texts.intersect(within, limits=self._limits, what="%ignore with max_ignored")
        if texts.is_empty:
            return NOTHING
        if texts == self._patterns.texts(name):
            return self._whole(name)
        copy = f"%narrowed{len(self.written)}"
        self.written[copy] = replace(self._patterns.rules[name], body=texts.to_expression())
        return RuleReference(copy)


class _Entrance(NamedTuple):
    """Reads a terminal's text beside it: not past a forbidden first character, nor past a rival's match."""

    forbidden: Ranges
    rivals: Dfa

    def moves(self, state: int) -> Iterator[tuple[Ranges, int]]:
        if state == _BEATEN:
            return
        allowed = complement_ranges(self.forbidden) if state == _UNBEGUN else ENCODABLE
        edges = self.rival_edges(state)
        for ranges, target in edges:
            yield common_ranges(ranges, allowed), _BEATEN if target in self.rivals.accepting else target
        others = complement_ranges(_read_by(tuple(ranges for ranges, _ in edges)))
        yield common_ranges(others, allowed), _UNRIVALLED

    def rival_edges(self, state: int) -> Edges:
        return (
            ()
            if state in (_BEATEN, _UNRIVALLED)
            else self.rivals.transitions[0 if state == _UNBEGUN else state]
        )


@lru_cache(maxsize=1024)
def _read_by(sets: tuple[Ranges, ...]) -> Ranges:
    return merge_ranges(span for ranges in sets for span in ranges)
