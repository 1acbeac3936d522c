"""Rules as finite automata that call one another, which each stage of the compiler rewrites in place.

An edge is (label, target). A positive label is a bitset of symbols, a negative one calls rule `~label`,
and EPSILON reads nothing. So `a ::= "x" b`, where `b` is rule 5, has the edges
`[[(1 << ord("x"), 1)], [(~5, 2)], []]` and the final state 2.

Once `remove_empty_matches` has run there are no EPSILON edges, and a call stands for the callee's non-empty
matches only.

A *counted* rule has a `Count`, and is how a large repeat avoids being written out. `b{2,500}` is one state
with the one edge `(~5, 0)`, and `Count(2, 500)`.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from grammarc.grammar.graphs import Edge, components, steps_to
from grammarc_runtime.base.limits import Limits, limit_error

EPSILON = 0


@dataclass(frozen=True, slots=True)
class Count:
    """Bounds on the number of edges that a rule takes, all of which are calls.

    Only a rule that is one state with one loop has a minimum.
    """

    minimum: int
    maximum: int | None

    def after_one(self) -> Count:
        return Count(max(self.minimum - 1, 0), None if self.maximum is None else self.maximum - 1)


@dataclass(slots=True)
class Fsa:
    """One rule, as a finite-state automaton. `edges[state]` lists those that leave a state."""

    edges: list[list[Edge]] = field(default_factory=lambda: [[]])
    finals: set[int] = field(default_factory=set)
    start: int = 0
    count: Count | None = None

    def add_state(self) -> int:
        self.edges.append([])
        return len(self.edges) - 1

    def append_copy(self, other: Fsa) -> int:
        """Add the states and edges of `other`, and return what was added to their numbers."""
        shift = len(self.edges)
        self.edges.extend([(label, target + shift) for label, target in edges] for edges in other.edges)
        return shift

    def callees(self) -> list[int]:
        """One item for each call."""
        return [~label for edges in self.edges for label, _ in edges if label < 0]

    def first_callees(self) -> list[int]:
        """The rules that it can call before it has read anything."""
        return [~label for label, _ in self.edges[self.start] if label < 0]

    def steps_to_final(self) -> dict[int, int]:
        """The fewest edges to a final state, for each state that has a way there."""
        arcs = [(state, target) for state, edges in enumerate(self.edges) for _, target in edges]
        return steps_to(self.finals, arcs)

    def drop_dead_ends(self) -> None:
        """Remove the edges into states from which no final state can be reached."""
        useful = self.steps_to_final()
        if len(useful) < len(self.edges):
            self.edges = [[(label, end) for label, end in edges if end in useful] for edges in self.edges]


@dataclass
class Network:
    limits: Limits
    rules: list[Fsa] = field(default_factory=list)
    root: int = 0
    _states_made: int = 0

    def add(self, rule: Fsa) -> int:
        self.rules.append(rule)
        return len(self.rules) - 1

    def spend(self, states: int) -> None:
        self._states_made += states
        if self._states_made > self.limits.max_states:
            raise limit_error(self.limits, "max_states", "the grammar's automaton")

    def callees_first(self) -> list[int]:
        """The rules that the root reaches, each after those it calls, as far as recursion allows."""
        groups = components([self.root], lambda rule: self.rules[rule].callees())
        return [rule for group in groups for rule in group]
