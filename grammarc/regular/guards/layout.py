"""Follows blocks and brackets through the rules, as a post-lexer such as `lark.indenter` does through a text.

A line break's token ends in the *margin* of the next line: all that comes after its last "\\n". How wide that
must be is known only once the rules have opened and closed their blocks. So the token is read in two parts,
and the margin is left *owing* until the next terminal needs it. With a width of 2:

    text     a  \\n          ··      b  \\n                  c
    symbols  A  BREAK INDENT MARGIN  B  BREAK DEDENT MARGIN  C
    blocks   0  0     1      1       1  1     0      0       0

No rule has to guess where the next line will begin, so each has one copy for each depth.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypeAlias

from grammarc.grammar.expressions import Ranges, complement_ranges
from grammarc.grammar.graphs import steps_to
from grammarc.regular.dfa import Dfa, determinize, explore, overlay
from grammarc.regular.guards.boundaries import EMPTY_TEXT, START, Boundaries, Scan
from grammarc.regular.guards.lexemes import Ignored, LineBreak, Margin, Mark
from grammarc.regular.guards.network import LexemeNetwork
from grammarc_runtime.base.limits import Limits

# Brackets that the rules pair up nest to any depth. Others, as in `"("+`, take a copy for each count.
MAX_UNPAIRED_BRACKETS = 16
_NEWLINE, _SPACE = ((10, 10),), ((32, 32),)
_WITHIN_A_LINE = Dfa((((complement_ranges(_NEWLINE), 0),),), frozenset({0}))
# All but tabs, line breaks and spaces.
_NO_WIDTH = complement_ranges(((9, 10), (32, 32)))
_IS_NEWLINE = ((_NEWLINE, True), (complement_ranges(_NEWLINE), False))
_BRACKET_CHANGES = {Mark.OPEN_BRACKET: 1, Mark.CLOSE_BRACKET: -1}


class Position(NamedTuple):
    """A boundary, and the blocks and brackets that are open there. Without a layout, none ever is."""

    boundary: int
    blocks: int = 0
    brackets: int = 0
    # The number of the margins that may come next, if one is owing. They then stand in for the boundary.
    owing: int = 0
    # A block can open only straight after a line break.
    may_indent: bool = False

    @property
    def has_too_many_brackets(self) -> bool:
        return self.brackets > MAX_UNPAIRED_BRACKETS


class Outer(NamedTuple):
    """The blocks and brackets that a rule is called within, but that make no difference to it."""

    blocks: int = 0
    brackets: int = 0

    def hidden_from(self, position: Position) -> Position:
        return Outer(-self.blocks, -self.brackets).around(position)

    def around(self, position: Position) -> Position:
        if not (self.blocks or self.brackets):
            return position
        return position._replace(
            blocks=position.blocks + self.blocks, brackets=position.brackets + self.brackets
        )


Moves: TypeAlias = list[tuple[Position, Dfa]]
"""Each position that a symbol can lead to, with the texts that lead there."""
_InBreak: TypeAlias = tuple[frozenset[tuple[int, int]], bool]
"""(which of a scan's automata, its state) for each that is still running, and whether "\\n" was just read."""


class Layout:
    def __init__(self, network: LexemeNetwork, boundaries: Boundaries, limits: Limits) -> None:
        self._network, self._boundaries, self._limits = network, boundaries, limits
        self._margins: list[Scan] = [()]
        self._breaks = cache(self._find_breaks)
        self._margins_of_width = cache(self._find_margins)
        self._with_blocks = cache(self._find_rules_with_blocks)
        self._closed_unopened = cache(lambda: _closed_unopened(network))

    def outer(self, rule: str, position: Position) -> Outer:
        """An expression is the same in every block, and the same in three brackets as in one."""
        needs_blocks = position.owing or not position.blocks or rule in self._with_blocks()
        needed = 1 + self._closed_unopened()[rule] if position.brackets > 1 else 1
        return Outer(0 if needs_blocks else position.blocks, int(max(position.brackets - needed, 0)))

    def may_end(self, position: Position) -> bool:
        return not (position.owing or position.blocks) and self._boundaries.may_end(position.boundary)

    def ignored(self, symbol: Ignored, position: Position) -> Ignored:
        if not (position.brackets and symbol.in_brackets):
            return symbol
        return replace(symbol, lexemes=symbol.lexemes + symbol.in_brackets, in_brackets=())

    def moves(self, symbol: LineBreak | Margin | Mark, at: Position) -> Moves:
        if isinstance(symbol, Mark):
            after = self._after_mark(symbol, at)
            return [] if after is None else [(after, EMPTY_TEXT)]
        if isinstance(symbol, Margin):
            margins = self._margins_of_width(at.owing, at.blocks * symbol.width)
            return [(Position(after, at.blocks), texts) for after, texts in margins]
        breaks = () if at.owing or at.brackets else self._breaks(symbol, at.boundary)
        return [(Position(START, at.blocks, 0, owing, may_indent=True), texts) for owing, texts in breaks]

    def _after_mark(self, mark: Mark, at: Position) -> Position | None:
        match mark:
            case Mark.INDENT if at.may_indent and at.blocks < self._limits.max_indent_depth:
                return at._replace(blocks=at.blocks + 1, may_indent=False)
            case Mark.DEDENT if at.owing and at.blocks:
                return at._replace(blocks=at.blocks - 1, may_indent=False)
            case Mark.LAST_DEDENT if at.blocks and not at.owing and self._boundaries.may_end(at.boundary):
                return at._replace(boundary=self._boundaries.end_of_text(), blocks=at.blocks - 1)
            case Mark.WITHIN_LINE if not at.owing:
                return at
            case Mark.OPEN_BRACKET:
                return at._replace(brackets=at.brackets + 1)
            case Mark.CLOSE_BRACKET if at.brackets:
                return at._replace(brackets=at.brackets - 1)
        return None

    def _find_breaks(self, symbol: LineBreak, boundary: int) -> Scan:
        """The token's texts up to their last "\\n", grouped by the margins that may complete them."""
        scan = [found for lexeme in symbol.lexemes for found in self._boundaries.scan(lexeme, boundary)]

        def successors(key: _InBreak) -> Iterator[tuple[Ranges, _InBreak]]:
            edges = [
                (ranges, (index, target))
                for index, state in sorted(key[0])
                for ranges, target in scan[index][1].transitions[state]
            ]
            for ranges, (running, is_newline) in overlay(determinize(edges), _IS_NEWLINE):
                yield ranges, (running, bool(is_newline))

        start: _InBreak = (frozenset((index, 0) for index in range(len(scan))), False)
        keys, rows = explore(start, successors, self._limits, f"the terminal {symbol.label}")
        ends: dict[int, set[int]] = defaultdict(set)
        for number, (running, is_after_newline) in enumerate(keys):
            if is_after_newline:
                rests = ((scan[index][0], scan[index][1].after(state)) for index, state in sorted(running))
                if margins := self._narrowed(tuple(rests), _WITHIN_A_LINE):
                    if margins not in self._margins:
                        self._margins.append(margins)
                    ends[self._margins.index(margins)].add(number)
        return tuple((owing, Dfa.minimal(rows, states)) for owing, states in sorted(ends.items()))

    def _find_margins(self, owing: int, width: int) -> Scan:
        """Lark counts every space, even in a comment. No tab fits, as indenters differ on its width."""

        def successors(column: int) -> Iterator[tuple[Ranges, int]]:
            steps = ((_NO_WIDTH, column), (_SPACE, column + 1))
            return (step for step in steps if step[1] <= width)

        if not owing:
            return ()
        as_wide = Dfa.build(0, successors, width.__eq__, limits=self._limits, what="the indentation")
        return self._narrowed(self._margins[owing], as_wide)

    def _narrowed(self, scan: Scan, allowed: Dfa) -> Scan:
        parts = (
            (after, texts.intersect(allowed, limits=self._limits, what="the indentation"))
            for after, texts in scan
        )
        return tuple((after, texts) for after, texts in parts if not texts.is_empty)

    def _find_rules_with_blocks(self) -> set[str]:
        """Those that can tell how many blocks are open, even if no margin is owing when they begin."""
        network = self._network
        goals = [
            name
            for name, symbol in network.symbols.items()
            if isinstance(symbol, LineBreak) or symbol is Mark.LAST_DEDENT
        ]
        uses = ((rule, name) for rule in network.subnetworks for name in network.names_in(rule))
        return set(steps_to(goals, uses))


def _closed_unopened(network: LexemeNetwork) -> dict[str, float]:
    """For each rule, how many of its caller's brackets it can close. Too many count as endless."""
    # From each state to its rule's end: the least change in the open brackets, and the lowest on the way.
    change, lowest = [math.inf] * len(network.edges), [0.0] * len(network.edges)
    dependents = defaultdict(list)
    for source, edges in enumerate(network.edges):
        for name, target in edges:
            dependents[target].append(source)
            if name in network.subnetworks:
                dependents[network.subnetworks[name].entry].append(source)

    def effect(name: str | None) -> tuple[float, float]:
        if name in network.subnetworks:
            entry = network.subnetworks[name].entry
            return change[entry], lowest[entry]
        symbol = None if name is None else network.symbols[name]
        step = _BRACKET_CHANGES.get(symbol, 0) if isinstance(symbol, Mark) else 0
        return step, min(step, 0)

    pending: dict[int, None] = {}
    for subnetwork in network.subnetworks.values():
        change[subnetwork.exit] = 0
        pending |= dict.fromkeys(dependents[subnetwork.exit])
    while pending:
        state, _ = pending.popitem()
        before = change[state], lowest[state]
        for name, target in network.edges[state]:
            step, dip = effect(name)
            if math.inf not in (step, change[target]):
                change[state] = min(change[state], step + change[target])
                lowest[state] = min(lowest[state], dip, step + lowest[target])
        if lowest[state] < -MAX_UNPAIRED_BRACKETS:
            change[state] = lowest[state] = -math.inf
        if (change[state], lowest[state]) != before:
            pending |= dict.fromkeys(dependents[state])
    return {rule: -lowest[subnetwork.entry] for rule, subnetwork in network.subnetworks.items()}
