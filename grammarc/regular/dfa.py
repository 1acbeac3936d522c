"""Regular languages over code points, as minimal deterministic automata.

A `Dfa` is canonical: two are equal exactly when their languages are. States are numbered breadth first from
the start, 0, and a state's edges are ordered by their lowest character, one edge for each target. Every state
can reach an accepting one, but for the single state of the empty language. No edge holds a surrogate.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import TypeAlias, TypeVar

from grammarc.grammar.expressions import (
    LAST_CODE_POINT,
    MAX_COUNT,
    NOTHING,
    Characters,
    Expression,
    Graph,
    Ranges,
    complement_ranges,
    intersect_ranges,
    merge_ranges,
)
from grammarc.grammar.graphs import edges_to_blocks, equivalent_states, steps_to
from grammarc.regular.work import spend
from grammarc_runtime.base.limits import Limits, limit_error

Key = TypeVar("Key", bound=Hashable)
Edges: TypeAlias = tuple[tuple[Ranges, int], ...]
"""The *row* of one state: (characters, target) for each edge that leaves it."""

ENCODABLE: Ranges = ((0, 0xD7FF), (0xE000, LAST_CODE_POINT))
_DEFAULT_LIMITS = Limits()
_READABLE_FIRST = (("a", "z"), ("0", "9"), ("A", "Z"), ("!", "~"), (" ", " "), ("\n", "\n"), ("¡", "\ud7ff"))
# What finding and minimizing cost, in steps. A set such as `\w` has hundreds of ranges to hash and compare.
_STEPS_PER_DFA, _STEPS_PER_STATE, _STEPS_PER_EDGE, _RANGES_PER_STEP = 50, 8, 4, 8

common_ranges = lru_cache(maxsize=4096)(intersect_ranges)


@dataclass(frozen=True)
class Dfa:
    """Made by `build`, `of_strings`, `anything` or `nothing`. The constructor trusts its arguments."""

    transitions: tuple[Edges, ...]
    accepting: frozenset[int]

    @staticmethod
    def build(
        start: Key,
        successors: Callable[[Key], Iterable[tuple[Ranges, Key]]],
        accepts: Callable[[Key], bool],
        *,
        limits: Limits = _DEFAULT_LIMITS,
        what: str = "a regex",
    ) -> Dfa:
        """The automaton whose states are the keys reached from `start`.

        The ranges that `successors` gives for one key must not overlap. `what` names the job in a LimitError.
        """
        keys, rows = explore(start, successors, limits, what)
        return Dfa.minimal(rows, {state for state, key in enumerate(keys) if accepts(key)})

    @staticmethod
    def minimal(rows: Sequence[Edges], accepting: set[int]) -> Dfa:
        """The canonical form of a deterministic automaton from `explore`."""
        arcs = [(state, target) for state, row in enumerate(rows) for _, target in row]
        spend(_STEPS_PER_DFA + len(rows) * _STEPS_PER_STATE + len(arcs) * _STEPS_PER_EDGE)
        live = steps_to(accepting, arcs)
        if 0 not in live:
            return Dfa.nothing()
        masks = CharacterClasses(ranges for row in rows for ranges, _ in row).masks
        masked = [[(masks[ranges], target) for ranges, target in row if target in live] for row in rows]
        block_of = equivalent_states(masked, accepting)
        members = {block_of[state]: state for state in live}
        merged = {
            block: _join((ranges, block_of[target]) for ranges, target in rows[state] if target in live)
            for block, state in members.items()
        }
        return _renumber(block_of[0], merged.__getitem__, lambda block: members[block] in accepting)

    @staticmethod
    def anything() -> Dfa:
        return Dfa((((ENCODABLE, 0),),), frozenset({0}))

    @staticmethod
    def nothing() -> Dfa:
        return Dfa(((),), frozenset())

    @staticmethod
    def of_strings(strings: Iterable[str], *, limits: Limits = _DEFAULT_LIMITS) -> Dfa:
        trie: list[dict[int, int]] = [{}]
        ends = set()
        for string in strings:
            node = 0
            for point in map(ord, string):
                node = trie[node].setdefault(point, len(trie))
                if node == len(trie):
                    trie.append({})
            ends.add(node)
        return Dfa.build(
            0,
            lambda node: ((((point, point),), child) for point, child in trie[node].items()),
            ends.__contains__,
            limits=limits,
            what="a list of strings",
        )

    @property
    def is_empty(self) -> bool:
        return not self.accepting

    def matches(self, text: str) -> bool:
        return follow(self.transitions, 0, text) in self.accepting

    def intersect(self, other: Dfa, *, limits: Limits = _DEFAULT_LIMITS, what: str = "a regex") -> Dfa:
        if self in (other, Dfa.anything()):
            return other
        if other == Dfa.anything():
            return self
        return Dfa.build(
            (0, 0),
            lambda pair: overlay(self.transitions[pair[0]], other.transitions[pair[1]]),
            lambda pair: pair[0] in self.accepting and pair[1] in other.accepting,
            limits=limits,
            what=what,
        )

    def union(self, other: Dfa, *, limits: Limits = _DEFAULT_LIMITS, what: str = "a regex") -> Dfa:
        return Dfa.build(
            (0, 0),
            lambda pair: overlay(self._total[pair[0]], other._total[pair[1]]),
            lambda pair: pair[0] in self.accepting or pair[1] in other.accepting,
            limits=limits,
            what=what,
        )

    def complement(self) -> Dfa:
        return Dfa.minimal(self._total, set(range(len(self._total))) - self.accepting)

    def after(self, state: int) -> Dfa:
        """The texts that lead from `state` to acceptance."""
        if not state:
            return self
        rest = _renumber(state, self.transitions.__getitem__, self.accepting.__contains__)
        spend(len(rest.transitions) * _STEPS_PER_EDGE)
        return rest

    def at_least(self, least: int, what: str = "a regex") -> Dfa:
        """The texts of `least` characters or more.

        A *layer* is the states that the texts of one length lead to. Past the last layer the automaton is
        this one, so each layer is made minimal from the next, and nothing is left to minimize.
        """
        classes = CharacterClasses(ranges for row in self.transitions for ranges, _ in row)
        masked = [[(classes.masks[ranges], target) for ranges, target in row] for row in self.transitions]
        layers = [{0}]
        while len(layers) <= least:
            if not layers[-1]:
                return Dfa.nothing()
            targets = [target for state in layers[-1] for _, target in masked[state]]
            spend(len(layers[-1]) * _STEPS_PER_STATE + len(targets) * _STEPS_PER_EDGE // 2, what)
            layers.append(set(targets))
        rows = list(self.transitions)
        following = {state: state for state in range(len(rows))}
        # The number of each state that does not accept, by its edges.
        numbers = {tuple(sorted(masked[state])): state for state in following if state not in self.accepting}
        for layer in reversed(layers[:-1]):
            current = {}
            for state in layer:
                if edges := edges_to_blocks([e for e in masked[state] if e[1] in following], following):
                    current[state] = numbers.setdefault(edges, len(rows))
                    if current[state] == len(rows):
                        rows.append(tuple(sorted([(classes.ranges(mask), to) for mask, to in edges])))
            following = current
        if 0 not in following:
            return Dfa.nothing()
        return _renumber(following[0], rows.__getitem__, self.accepting.__contains__)

    def shortest(self) -> str | None:
        """A shortest text of the language, in readable characters where it has a choice; None if empty."""
        if self.is_empty:
            return None
        # Breadth-first numbering makes the lowest state the nearest, and its first edge in a shortest way.
        way_in: dict[int, tuple[int, Ranges]] = {}
        for source, edges in enumerate(self.transitions):
            for ranges, target in sorted(edges, key=lambda edge: _readability(edge[0])):
                way_in.setdefault(target, (source, ranges))
        state, characters = min(self.accepting), []
        while state:
            state, ranges = way_in[state]
            characters.append(readable_character(ranges))
        return "".join(reversed(characters))

    def to_expression(
        self, edge: Callable[[Ranges], Expression] = Characters, most: int | None = None
    ) -> Expression:
        """A Graph for the texts of up to `most` characters, with `edge(ranges)` for one of `ranges`.

        The empty language gives NOTHING.
        """
        if self.is_empty:
            return NOTHING
        label = lru_cache(maxsize=None)(edge)
        edges = (
            (source, label(ranges), target)
            for source, row in enumerate(self.transitions)
            for ranges, target in row
        )
        return Graph(tuple(edges), self.accepting, None if most is None else min(most, MAX_COUNT))

    @cached_property
    def _total(self) -> tuple[Edges, ...]:
        """The transitions, with one more state that takes every character which has no edge."""
        sink = len(self.transitions)
        rows = []
        for edges in (*self.transitions, ()):
            rest = _uncovered(tuple(ranges for ranges, _ in edges))
            rows.append((*edges, (rest, sink)) if rest else edges)
        return tuple(rows)

    @cached_property
    def _hash(self) -> int:
        return hash((self.transitions, self.accepting))

    def __hash__(self) -> int:
        return self._hash


class CharacterClasses:
    """Splits the code points into the classes that some sets cannot tell apart. A *mask* has a bit for each.

    `[a-m]` and `[h-z]` make four classes: a to g, h to m, n to z, and the rest. Each set is two of them.
    """

    def __init__(self, sets: Iterable[Ranges]) -> None:
        distinct = list(dict.fromkeys([ENCODABLE, *sets]))
        toggled: dict[int, list[int]] = defaultdict(list)
        for index, ranges in enumerate(distinct):
            for low, high in ranges:
                toggled[low].append(index)
                toggled[high + 1].append(index)
        classes: dict[frozenset[int], list[tuple[int, int]]] = defaultdict(list)
        inside: frozenset[int] = frozenset()
        for low, end in pairwise(sorted(toggled)):
            inside = inside.symmetric_difference(toggled[low])
            if 0 in inside:
                classes[inside].append((low, end - 1))
        masks = [0] * len(distinct)
        for bit, holders in enumerate(classes):
            for index in holders:
                masks[index] |= 1 << bit
        self.masks = dict(zip(distinct, masks, strict=True))
        self._classes = list(classes.values())
        self._ranges: dict[int, Ranges] = {}

    def ranges(self, mask: int) -> Ranges:
        if mask not in self._ranges:
            self._ranges[mask] = merge_ranges(span for bit in set_bits(mask) for span in self._classes[bit])
        return self._ranges[mask]

    def split(self, masks: Iterable[int]) -> list[int]:
        """The coarsest partition of all characters in which each mask is a union of parts."""
        parts = [self.masks[ENCODABLE]]
        steps = 0
        for mask in masks:
            parts = [piece for part in parts for piece in (part & mask, part & ~mask) if piece]
            steps += len(parts)
        spend(steps // 4)
        return parts


def set_bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def explore(
    start: Key, successors: Callable[[Key], Iterable[tuple[Ranges, Key]]], limits: Limits, what: str
) -> tuple[list[Key], list[Edges]]:
    """The keys reached from `start`, and the edges of each, with targets as indexes of keys."""
    keys, numbers, rows = [start], {start: 0}, []
    for key in keys:
        row, steps = [], _STEPS_PER_STATE
        for given, target in successors(key):
            steps += _STEPS_PER_EDGE + len(given) // _RANGES_PER_STEP
            if ranges := common_ranges(given, ENCODABLE):
                number = numbers.setdefault(target, len(keys))
                if number == len(keys):
                    keys.append(target)
                row.append((ranges, number))
        rows.append(tuple(row))
        if len(keys) > limits.max_regex_states:
            raise limit_error(limits, "max_regex_states", what)
        spend(steps, what)
    return keys, rows


def follow(rows: Sequence[Edges], state: int, text: str) -> int | None:
    """The state that `text` leads to, if it leads anywhere."""
    for point in map(ord, text):
        if (target := _target(rows[state], point)) is None:
            return None
        state = target
    return state


def _target(edges: Edges, point: int) -> int | None:
    for ranges, target in edges:
        for low, high in ranges:
            if low <= point <= high:
                return target
    return None


def overlay(first: Iterable[tuple[Ranges, Key]], second: Edges) -> Iterator[tuple[Ranges, tuple[Key, int]]]:
    """The edges of a pair of states that read the same character."""
    for ranges, target in first:
        spend(len(second) * (1 + len(ranges) // _RANGES_PER_STEP))
        for other_ranges, other_target in second:
            if shared := common_ranges(ranges, other_ranges):
                yield shared, (target, other_target)


def determinize(edges: Sequence[tuple[Ranges, Key]]) -> Iterator[tuple[Ranges, frozenset[Key]]]:
    """Edges that may overlap, as edges that do not, each to the set of targets that its characters reach."""
    classes = CharacterClasses(ranges for ranges, _ in edges)
    masks = [(classes.masks[ranges], target) for ranges, target in edges]
    for part in classes.split({mask for mask, _ in masks}):
        if targets := frozenset(target for mask, target in masks if mask & part):
            yield classes.ranges(part), targets


def readable_character(ranges: Ranges) -> str:
    """The character of `ranges` that is best for an example."""
    _, code_point = _readability(ranges)
    return chr(code_point)


def _readability(ranges: Ranges) -> tuple[int, int]:
    """The rank of the most readable kind of character in `ranges`, and the lowest one of that kind."""
    for rank, (low, high) in enumerate(_READABLE_FIRST):
        if shared := common_ranges(ranges, ((ord(low), ord(high)),)):
            return rank, shared[0][0]
    return len(_READABLE_FIRST), ranges[0][0]


@lru_cache(maxsize=1024)
def _uncovered(sets: tuple[Ranges, ...]) -> Ranges:
    return common_ranges(complement_ranges(_union(sets)), ENCODABLE)


@lru_cache(maxsize=1024)
def _union(sets: tuple[Ranges, ...]) -> Ranges:
    return merge_ranges(span for ranges in sets for span in ranges)


def _join(edges: Iterable[tuple[Ranges, int]]) -> Edges:
    """One edge for each target, in canonical order."""
    by_target: dict[int, list[Ranges]] = defaultdict(list)
    for ranges, target in edges:
        by_target[target].append(ranges)
    joined = ((sets[0] if len(sets) == 1 else _union(tuple(sets)), to) for to, sets in by_target.items())
    return tuple(sorted(joined))


def _renumber(start: int, edges_of: Callable[[int], Edges], accepts: Callable[[int], bool]) -> Dfa:
    order, numbers = [start], {start: 0}
    for state in order:
        for _, target in edges_of(state):
            if numbers.setdefault(target, len(order)) == len(order):
                order.append(target)
    rows = (tuple((ranges, numbers[target]) for ranges, target in edges_of(state)) for state in order)
    return Dfa(tuple(rows), frozenset(numbers[state] for state in order if accepts(state)))
