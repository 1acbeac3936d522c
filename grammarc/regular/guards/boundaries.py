"""All that one lexeme needs to know of those before it.

A *boundary* is a number for a pair: what lookbehinds have seen of the text so far, and the guard, the
language that the whole rest of the text must be in. `START` has seen nothing and allows anything.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias

from grammarc.grammar.expressions import Ranges, merge_ranges
from grammarc.regular.dfa import ENCODABLE, Dfa, Edges, common_ranges, determinize, explore, follow, overlay
from grammarc.regular.guards.lexemes import (
    Endings,
    Ignored,
    Lexeme,
    WordList,
    find_endings,
    looks_outside_error,
)
from grammarc.regular.regex.classes import shorthand_ranges
from grammarc.regular.regex.machine import RegexMachine
from grammarc.regular.regex.tree import Node, looks_back
from grammarc.regular.work import spend
from grammarc_runtime.base.limits import Limits

Scan: TypeAlias = tuple[tuple[int, Dfa], ...]
"""Each boundary that a lexeme can lead to, with the texts that lead there."""

START = 0
EMPTY_TEXT = Dfa.of_strings([""])


class _Boundary(NamedTuple):
    # An index of `_contexts`.
    context: int
    guard: Dfa


class Boundaries:
    """Numbers the boundaries as they are met. `scan(lexeme, boundary)` is where a lexeme leads from one."""

    def __init__(self, lexemes: Iterable[Lexeme | WordList], limits: Limits) -> None:
        self._limits = limits
        self._looking_back = dict.fromkeys(
            each for each in lexemes if isinstance(each, Lexeme) and looks_back(each.node)
        )
        for lexeme in self._looking_back:
            if lexeme.ends_early:
                raise looks_outside_error(lexeme)
        what = next((lexeme.what for lexeme in self._looking_back), "lookbehind")
        nodes = list(dict.fromkeys(lexeme.node for lexeme in self._looking_back))
        shared = self._shared = RegexMachine(nodes, limits, what)
        self._contexts, self._context_rows = explore(
            shared.text_start,
            lambda context: ((ranges, after) for ranges, (_, after) in shared.moves((), context)),
            limits,
            what,
        )
        self._met = [_Boundary(context=0, guard=Dfa.anything())]
        self._numbers = {self._met[START]: START}
        self.scan = cache(self._scan)
        self._scan_under = cache(self._scan_regex)
        self._endings = cache(self._find_endings)
        # Lexemes that differ only in `within` share these.
        self._unnarrowed: dict[tuple[Node, bool, int | None], Endings] = {}
        self._leave = cache(self._boundary_after)

    def may_end(self, boundary: int) -> bool:
        return 0 in self._met[boundary].guard.accepting

    def end_of_text(self) -> int:
        """The boundary after which nothing may come."""
        return self._number(_Boundary(context=0, guard=EMPTY_TEXT))

    def scan_words(self, guards: Mapping[str, Dfa], boundary: int) -> tuple[tuple[int, frozenset[str]], ...]:
        """`scan` for the words of a list, each with the guard that it leaves."""
        context, guard = self._met[boundary]

        @cache
        def step(seen: int, guarded: int, character: str) -> tuple[int | None, int | None]:
            return follow(self._context_rows, seen, character), follow(guard.transitions, guarded, character)

        # Most guards are settled by a word's first character.
        settled = {
            state for state in guard.accepting if _allows_anything(guard, state) and len(self._contexts) == 1
        }
        groups: dict[tuple[int, int, int], list[str]] = defaultdict(list)
        for word, added in guards.items():
            seen: int | None = context
            guarded: int | None = 0
            for character in word:
                if guarded in settled or guarded is None:
                    break
                seen, guarded = step(seen, guarded, character)
            if seen is not None and guarded is not None:
                groups[seen, guarded, id(added)].append(word)
        spend(len(guards) * (2 if settled else 3), "a long list of strings")
        ends: dict[int, list[str]] = defaultdict(list)
        for (seen, guarded, _), words in groups.items():
            if (after := self._leave(seen, guard, guarded, guards[words[0]])) is not None:
                ends[after] += words
        return tuple((after, frozenset(words)) for after, words in sorted(ends.items()))

    def _scan(self, lexeme: Lexeme | Ignored, boundary: int) -> Scan:
        if isinstance(lexeme, Ignored):
            return _IgnoredRuns(self, lexeme).scan(boundary, self._limits)
        context, guard = self._met[boundary]
        if len(lexeme.spellings) == 1 and lexeme.within is None:
            return self._scan_literal(lexeme.spellings[0], boundary)
        endings = self._endings(lexeme, context if lexeme in self._looking_back else None)
        if 0 not in endings.guards:
            # Most guards are settled by the lexeme's first character, one way or the other.
            targets = {target for _, (_, target) in overlay(endings.rows[0], guard.transitions[0])}
            if not targets:
                return ()
            if all(_allows_anything(guard, target) for target in targets) and _begins_within(endings, guard):
                guard = Dfa.anything()
        return self._scan_under(lexeme, context, guard)

    def _scan_regex(self, lexeme: Lexeme, context: int, guard: Dfa) -> Scan:
        endings = self._endings(lexeme, context if lexeme in self._looking_back else None)

        # Three automata read the text in step: the lexeme's endings, the guard before it and the lookbehinds.
        def successors(
            key: tuple[tuple[int, int], int],
        ) -> Iterator[tuple[Ranges, tuple[tuple[int, int], int]]]:
            (state, guarded), seen = key
            return overlay(overlay(endings.rows[state], guard.transitions[guarded]), self._context_rows[seen])

        keys, rows = explore(((0, 0), context), successors, self._limits, lexeme.what)
        ends: dict[int, set[int]] = defaultdict(set)
        for number, ((state, guarded), seen) in enumerate(keys):
            if state in endings.guards:
                after = self._leave(seen, guard, guarded, endings.guards[state])
                if after is not None:
                    ends[after].add(number)
        return _languages(rows, ends)

    def _scan_literal(self, text: str, boundary: int) -> Scan:
        """Grammars list literals by the thousand, and a literal needs no automaton to find its end."""
        context, guard = self._met[boundary]
        seen, guarded = follow(self._context_rows, context, text), follow(guard.transitions, 0, text)
        if seen is None or guarded is None:
            return ()
        after = self._leave(seen, guard, guarded, Dfa.anything())
        chain = (_only_edge(character, at) for at, character in enumerate(text, 1))
        return () if after is None else ((after, Dfa((*chain, ()), frozenset({len(text)}))),)

    def _find_endings(self, lexeme: Lexeme, context: int | None) -> Endings:
        key = (lexeme.node, lexeme.ends_early, context)
        if key not in self._unnarrowed:
            if context is None:
                machine = RegexMachine([lexeme.node], self._limits, lexeme.what)
                self._unnarrowed[key] = find_endings(lexeme, machine, machine.text_start)
            else:
                self._unnarrowed[key] = find_endings(lexeme, self._shared, self._contexts[context])
        if lexeme.within is None or lexeme.within == Dfa.anything():
            return self._unnarrowed[key]
        return self._unnarrowed[key].within(lexeme.within, self._limits, lexeme.what)

    def _boundary_after(self, context: int, guard: Dfa, state: int, added: Dfa) -> int | None:
        what = "keeping track of where terminals may end"
        both = guard.after(state).intersect(added, limits=self._limits, what=what)
        return None if both.is_empty else self._number(_Boundary(context, both))

    def _number(self, boundary: _Boundary) -> int:
        number = self._numbers.setdefault(boundary, len(self._met))
        if number == len(self._met):
            self._met.append(boundary)
        return number


def _allows_anything(guard: Dfa, state: int) -> bool:
    return state in guard.accepting and guard.transitions[state] == ((ENCODABLE, state),)


def _begins_within(endings: Endings, guard: Dfa) -> bool:
    """Whether the guard allows every character that a match may begin with."""
    allowed = merge_ranges(span for ranges, _ in guard.transitions[0] for span in ranges)
    return all(common_ranges(ranges, allowed) == ranges for ranges, _ in endings.rows[0])


@lru_cache(maxsize=4096)
def _only_edge(character: str, target: int) -> Edges:
    return ((((ord(character), ord(character)),), target),)


def _languages(rows: list[Edges], ends: dict[int, set[int]]) -> Scan:
    return tuple((boundary, Dfa.minimal(rows, states)) for boundary, states in sorted(ends.items()))


def blank_texts(texts: Dfa) -> Dfa:
    """Those that are whitespace alone. Having any is what tells spacing from comments."""
    return texts.intersect(Dfa((((shorthand_ranges(r"\s"), 0),),), frozenset({0})))


class _InIgnored(NamedTuple):
    """A place within one ignored lexeme: `state` of its `texts`, which lead to the boundary `after`."""

    texts: Dfa
    state: int
    after: int
    # The length of the current run of whitespace, or None where that is not counted.
    run: int | None


class _IgnoredRuns:
    """Determinizes runs of ignored lexemes, so that a parser is in one state however many there are."""

    def __init__(self, boundaries: Boundaries, ignored: Ignored) -> None:
        self._boundaries, self._ignored = boundaries, ignored
        self._is_spacing = cache(lambda texts: not blank_texts(texts).is_empty)

    def scan(self, boundary: int, limits: Limits) -> Scan:
        bound = self._ignored.max_whitespace
        what = "%ignore" if bound is None else f"%ignore with max_ignored = {bound:,}"
        start = frozenset({_InIgnored(EMPTY_TEXT, state=0, after=boundary, run=0)})
        keys, rows = explore(start, self._successors, limits, what)
        ends: dict[int, set[int]] = defaultdict(set)
        for number, places in enumerate(keys):
            for texts, state, after, _ in places:
                if state in texts.accepting:
                    ends[after].add(number)
        return _languages(rows, ends)

    def _successors(self, places: frozenset[_InIgnored]) -> list[tuple[Ranges, frozenset[_InIgnored]]]:
        # Sorted, so that boundaries are numbered alike in every run.
        ended = sorted({(after, run or 0) for texts, state, after, run in places if state in texts.accepting})
        begun = [place for after, run in ended for place in self._begin(after, run)]
        moves = [move for place in (*places, *begun) for move in self._moves(place)]
        return sorted(determinize(moves), key=lambda edge: edge[0])

    def _begin(self, boundary: int, run: int) -> Iterator[_InIgnored]:
        for lexeme in self._ignored.lexemes:
            scan = self._boundaries.scan(lexeme, boundary)
            counted = self._ignored.max_whitespace is not None and any(self._is_spacing(t) for _, t in scan)
            yield from (_InIgnored(texts, 0, after, run if counted else None) for after, texts in scan)

    def _moves(self, place: _InIgnored) -> Iterator[tuple[Ranges, _InIgnored]]:
        texts, state, after, run = place
        for ranges, target in texts.transitions[state]:
            if run is None:
                yield ranges, _InIgnored(texts, target, after, None)
                continue
            yield common_ranges(ranges, shorthand_ranges(r"\S")), _InIgnored(texts, target, after, 0)
            if run != self._ignored.max_whitespace:
                yield (
                    common_ranges(ranges, shorthand_ranges(r"\s")),
                    _InIgnored(texts, target, after, run + 1),
                )
