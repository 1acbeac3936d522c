"""Which lazy terminals may begin at each place in a text.

llguidance's lexer tries all the terminals that can come next together, and a lazy one wins as soon as it
matches. So it is a *rival* of the others. That is all that keeps a tool call out of the free text in

    start: call* TEXT
    call: opening "=f>" %json {}
    opening[lazy]: TEXT "<function"

What can come next depends on all the terminals so far, on any way through the rules. A *stage* is a number
for the states that those lead to in the unfolded rules. States from which no lazy terminal can be reached
are left out, so past the last one there is only one stage, and a grammar that has none has no other.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from grammarc.grammar import Rule
from grammarc.grammar.expressions import RuleReference
from grammarc.grammar.graphs import steps_to
from grammarc.syntax.llguidance.unfolding import START, Unfolding

# The stage from which no lazy terminal can come any more.
CLEAR = 0
_LONGEST_COUNT = 256


class _States(NamedTuple):
    """All that the terminals so far may lead to, and those of them that no guess was needed for."""

    possible: frozenset[int]
    certain: frozenset[int]
    # Whether no state has been left out, so that the text is truly at one of these.
    is_complete: bool


class _Stage(NamedTuple):
    """For each terminal that may come next, and for each that certainly can, the states that it leads to."""

    possible: dict[str, set[int]]
    certain: dict[str, set[int]]
    is_complete: bool


class Rivals:
    def __init__(
        self, rules: Mapping[str, Rule], root: str, lazy: Collection[str], nullable: Collection[str]
    ) -> None:
        """`lazy` and `nullable` name terminals."""
        self._lazy = frozenset(lazy)
        self._stages = [_Stage({}, {}, False)]
        self._numbers: dict[_States, int] = {}
        self.after = cache(self._after)
        self.start = CLEAR
        if not lazy:
            return
        self._automaton = automaton = Unfolding(rules, root, "finding where lazy rules begin", _LONGEST_COUNT)
        self._edges = [
            [(label.rule, target) for label, target in row if isinstance(label, RuleReference)]
            for row in automaton.edges
        ]
        arcs: list[tuple[int, int]] = []
        for state, row in enumerate(self._edges):
            automaton.skips[state] += (target for name, target in row if name in nullable)
            targets = [*automaton.skips[state], *automaton.guesses[state], *(target for _, target in row)]
            arcs += ((state, target) for target in targets)
        goals = (state for state, row in enumerate(self._edges) if any(name in lazy for name, _ in row))
        self._before_lazy = steps_to(goals, arcs)
        self.start = self._number({START}, {START}, True)

    def at(self, stage: int) -> tuple[frozenset[str], frozenset[str]]:
        """The lazy terminals that can come next, and those that may only seem to."""
        possible, certain, _ = self._stages[stage]
        return self._lazy.intersection(certain), self._lazy.intersection(possible).difference(certain)

    def _after(self, stage: int, terminal: str) -> int:
        possible, certain, is_complete = self._stages[stage]
        targets = possible.get(terminal, set())
        # If the terminal can lead to only one state, that it has come shows the guesses to be right.
        is_settled = is_complete and len(targets) == 1
        return self._number(targets, targets if is_settled else certain.get(terminal, set()), is_complete)

    def _number(self, possible: set[int], certain: set[int], is_complete: bool) -> int:
        kept = frozenset(state for state in possible if state in self._before_lazy)
        if not kept:
            return CLEAR
        reading = self._reading(kept, guessing=True), self._reading(kept & certain, guessing=False)
        states = _States(*reading, is_complete and kept == possible)
        if states not in self._numbers:
            self._numbers[states] = len(self._stages)
            self._stages.append(
                _Stage(self._moves(states.possible), self._moves(states.certain), states.is_complete)
            )
        return self._numbers[states]

    def _reading(self, states: Iterable[int], *, guessing: bool) -> frozenset[int]:
        """Where the next terminal may be read. All the ways round a loop come to the same such states."""
        return frozenset(
            state for state in self._automaton.closure(states, guessing=guessing) if self._edges[state]
        )

    def _moves(self, states: Iterable[int]) -> dict[str, set[int]]:
        targets: dict[str, set[int]] = {}
        for state in states:
            for name, target in self._edges[state]:
                targets.setdefault(name, set()).add(target)
        return targets
