"""The subset construction, over symbols and calls alike."""

from __future__ import annotations

from collections.abc import Iterable

from grammarc.compiling.automaton.network import EPSILON, Fsa, Network
from grammarc.grammar.graphs import Edge

# How much larger than its source a deterministic rule may be, in states and in work.
_GROWTH, _ALLOWANCE = 3, 300
_WORK_PER_STATE = 200
_EDGES_PER_STATE = 8

Subset = tuple[int, ...]


def determinize(fsa: Fsa, network: Network) -> Fsa:
    """An equivalent rule with no EPSILON edges. It stays nondeterministic if the alternative is huge."""
    deterministic = _Subsets(fsa, network, merge=True).explore(_GROWTH * len(fsa.edges) + _ALLOWANCE)
    result = deterministic or _Subsets(fsa, network, merge=False).explore(None)
    assert result is not None
    return result


def partition(labelled: Iterable[tuple[int, Subset]]) -> list[tuple[int, Subset]]:
    """Split overlapping bitsets into disjoint ones, each with the values of all those that cover it."""
    parts: list[tuple[int, Subset]] = []
    seen = 0
    for symbols, values in labelled:
        shared = symbols & seen
        index = 0
        while shared:
            others, held = parts[index]
            if common := others & shared:
                parts[index] = (common, held + values)
                if common != others:
                    parts.append((others ^ common, held))
                shared ^= common
            index += 1
        if symbols & ~seen:
            parts.append((symbols & ~seen, values))
            seen |= symbols
    return parts


class _Subsets:
    """Each new state is a subset of the old ones. Without `merge`, only the EPSILON edges are removed."""

    def __init__(self, fsa: Fsa, network: Network, *, merge: bool) -> None:
        self._fsa, self._network, self._merge = fsa, network, merge
        # The states that have an EPSILON edge.
        self._silent = {
            state for state, edges in enumerate(fsa.edges) for label, _ in edges if label == EPSILON
        }
        self._numbers: dict[Subset, int] = {}
        self._subsets: list[Subset] = []
        self._work = 0

    def explore(self, most_states: int | None) -> Fsa | None:
        source, result = self._fsa, Fsa([])
        self._number((source.start,))
        for subset in self._subsets:
            if not source.finals.isdisjoint(subset):
                result.finals.add(len(result.edges))
            match source.edges[subset[0]]:
                # Most states lie within a literal, and have nothing to merge.
                case [(label, target)] if len(subset) == 1 and label != EPSILON:
                    result.edges.append([(label, self._number((target,)))])
                case _:
                    result.edges.append(self._edges(subset))
                    self._network.spend(len(result.edges[-1]) // _EDGES_PER_STATE)
            if most_states and (
                len(self._subsets) > most_states or self._work > _WORK_PER_STATE * most_states
            ):
                return None
        self._network.spend(max(len(result.edges) - len(source.edges), 0))
        return result

    def _edges(self, subset: Subset) -> list[Edge]:
        targets: dict[int, list[int]] = {}
        for state in subset:
            for label, target in self._fsa.edges[state]:
                if label != EPSILON:
                    targets.setdefault(label, []).append(target)
        if not self._merge:
            return [
                (label, self._number((end,))) for label, ends in targets.items() for end in sorted(set(ends))
            ]
        moves = partition((label, tuple(ends)) for label, ends in targets.items() if label > 0)
        moves += ((label, tuple(ends)) for label, ends in targets.items() if label < 0)
        return [(label, self._number(ends)) for label, ends in moves]

    def _number(self, states: Subset) -> int:
        number = self._numbers.get(states)
        if number is None:
            closed = states if len(states) == 1 and states[0] not in self._silent else self._close(states)
            number = self._numbers.setdefault(closed, len(self._subsets))
            if number == len(self._subsets):
                self._subsets.append(closed)
            self._numbers[states] = number
        return number

    def _close(self, states: Subset) -> Subset:
        reached = set(states)
        pending = list(reached & self._silent)
        while pending:
            for label, target in self._fsa.edges[pending.pop()]:
                if label == EPSILON and target not in reached:
                    reached.add(target)
                    if target in self._silent:
                        pending.append(target)
        self._work += len(reached)
        return tuple(sorted(reached))
