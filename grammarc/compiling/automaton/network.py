"""Rules as finite automata that call one another, which each stage of the compiler rewrites.

The automata lie in the kernels' `Workspace`. The two stages that few grammars need, for end tokens and left
recursion, take those that they change out of it as an `Fsa`, and put them back.

Once `remove_empty_matches` has run there are no EPSILON edges, and a call stands for the callee's non-empty
matches only.

A *counted* rule has a `Count`, and is how a large repeat avoids being written out. `b{2,500}` is one state
with one edge, which calls `b` and returns to it, and `Count(2, 500)`.

A selection is a counted rule with no bounds, whose two states make every call that it ever can. Which of
those a text may make is left to the matcher.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from grammarc.compiling.automaton.alphabet import BYTE_SYMBOLS, Alphabet
from grammarc.compiling.automaton.kernels import determinize, exchange, paths
from grammarc.compiling.automaton.kernels.workspace import EPSILON, Workspace
from grammarc.grammar.expressions import Selection
from grammarc.grammar.graphs import Edge, components
from grammarc_runtime.base.limits import Limits, limit_error
from grammarc_runtime.kernels.records import Owned
from grammarc_runtime.tokens.tables import Bytes, Int32s, Int64s

_FIRST_LABELS = {1 << byte: byte for byte in range(BYTE_SYMBOLS)} | {0: EPSILON}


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
    """An automaton that starts in state 0. `edges[state]` lists (label, target), with the kernels' labels."""

    edges: list[list[Edge]] = field(default_factory=lambda: [[]])
    finals: set[int] = field(default_factory=set)

    def add_state(self) -> int:
        self.edges.append([])
        return len(self.edges) - 1

    def append_copy(self, other: Fsa) -> int:
        """Add the states and edges of `other`, and return what was added to their numbers."""
        shift = len(self.edges)
        self.edges.extend([(label, target + shift) for label, target in edges] for edges in other.edges)
        return shift


class Selecting(NamedTuple):
    """A selection, with the rules of its members and of its separator, if it has one."""

    selection: Selection
    members: list[int]
    separator: int | None


class EdgeList(NamedTuple):
    """An automaton of `size` states, in the form that `exchange.write_fsa` describes."""

    size: int
    edges: Int32s
    onward: bytes = b""


class Network:
    """`rules[n]` is the number of rule n's automaton, and `counts[n]` its bounds."""

    def __init__(self, alphabet: Alphabet, limits: Limits) -> None:
        self.rules: list[int] = []
        self.counts: list[Count | None] = []
        self.selections: dict[int, Selecting] = {}
        self.root = 0
        self.limits = limits
        self._owned = Owned(Workspace)
        self.space = space = self._owned.struct
        self.address = self._owned.address
        space.max_states = min(limits.max_states, 2**62)
        space.sets.words = self._words = (alphabet.size + 63) // 64
        flat = space.flat
        for starts in (space.sets.range_starts, space.state_starts, space.edge_starts, flat.edge_starts):
            starts.start_at_zero()
        for starts in (flat.automaton.edge_starts, flat.automaton.call_starts):
            starts.start_at_zero()
        exchange.write_sets(self.address, _first_sets(self._words))
        self._labels = _FIRST_LABELS.copy()
        self._writable = self.label_of(alphabet.bytes | (1 << alphabet.size) - (1 << BYTE_SYMBOLS))
        self._calls: dict[int, tuple[list[int], int]] = {}
        self._ordered_calls: tuple[int, list[list[int]]] | None = None
        self._order: list[int] = []
        self.empty = self.write(Fsa())

    def add(self, fsa: int, count: Count | None = None) -> int:
        self.rules.append(fsa)
        self.counts.append(count)
        return len(self.rules) - 1

    def spend(self, states: int = 0) -> None:
        """Count some new states, and raise if they and those that the kernels made are too many."""
        self.space.states_made = made = self.space.states_made + states
        if made > self.limits.max_states:
            raise limit_error(self.limits, "max_states", "the grammar's automaton")

    def label_of(self, symbols: int) -> int:
        """The label for a bitset of symbols."""
        label = self._labels.get(symbols)
        if label is None:
            label = self._labels[symbols] = exchange.write_sets(self.address, _words_of(symbols, self._words))
        return label

    def symbols_of(self, label: int) -> int:
        if label < EPSILON:
            return 1 << label
        words = self.space.sets.bits.values.copy(label * self._words, self._words)
        return int.from_bytes(words.astype("<i8").tobytes(), "little")

    def write_edges(self, fsa: EdgeList, finals: Iterable[int]) -> int:
        final = np.zeros(fsa.size, np.uint8)
        for state in finals:
            final[state] = 1
        return exchange.write_fsa(
            self.address, fsa.edges, np.frombuffer(fsa.onward, np.uint8), final, self._writable
        )

    def write(self, fsa: Fsa) -> int:
        edges = [(state, *edge) for state, leaving in enumerate(fsa.edges) for edge in leaving]
        return self.write_edges(EdgeList(len(fsa.edges), np.array(edges, np.int32).reshape(-1)), fsa.finals)

    def read(self, rule: int) -> Fsa:
        first, end = self.space.state_starts.copy(self.rules[rule], 2).tolist()
        starts = self.space.edge_starts.copy(first, end - first + 1)
        packed = self.space.edges.copy(int(starts[0]), int(starts[-1] - starts[0]))
        edges = list(zip((packed >> 32).tolist(), (packed & 0xFFFFFFFF).tolist(), strict=True))
        finals = np.flatnonzero(self.space.final.copy(first, end - first)).tolist()
        return Fsa(
            [edges[start:stop] for start, stop in pairwise((starts - starts[0]).tolist())], set(finals)
        )

    def flags(self, value: bool) -> Bytes:
        """One for each rule."""
        return np.full(len(self.rules), value, np.uint8)

    def determinize(self, fsa: int, nullable: Bytes) -> int:
        result = determinize.determinize(self.address, fsa, nullable)
        self.spend()
        return result

    def starts_final(self, rule: int) -> bool:
        return paths.shortest_match(self.address, self.rules[rule], self.flags(False), paths.NO_SYMBOLS)[0]

    def callees(self, rule: int) -> list[int]:
        """One item for each call."""
        return self._calls_of(self.rules[rule])[0]

    def first_callees(self, rule: int) -> list[int]:
        """The rules that it can call before it has read anything."""
        callees, from_start = self._calls_of(self.rules[rule])
        return callees[:from_start]

    def callees_first(self) -> list[int]:
        """The rules that the root reaches, each after those it calls, as far as recursion allows."""
        calls = (self.root, list(map(self.callees, range(len(self.rules)))))
        # Most stages leave the calls as they were.
        if calls != self._ordered_calls:
            groups = components([self.root], calls[1].__getitem__)
            self._ordered_calls, self._order = calls, [rule for group in groups for rule in group]
        return self._order

    def _calls_of(self, fsa: int) -> tuple[list[int], int]:
        calls = self._calls.get(fsa)
        if calls is None:
            from_start = exchange.list_callees(self.address, fsa)
            calls = self._calls[fsa] = self.space.scratch.copy().tolist(), from_start
        return calls


@lru_cache(maxsize=1024)
def _words_of(symbols: int, words: int) -> Int64s:
    return np.frombuffer(symbols.to_bytes(8 * words, "little"), "<i8").astype(np.int64)


@lru_cache(maxsize=8)
def _first_sets(words: int) -> Int64s:
    return np.concatenate([_words_of(symbols, words) for symbols in _FIRST_LABELS])
