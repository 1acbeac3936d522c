"""Merging equivalent states, by refining a partition until it is stable."""

from __future__ import annotations

from collections.abc import Sequence

from grammarc.compiling.automaton.network import Edge, Fsa


def minimize(fsa: Fsa) -> Fsa:
    """The smallest equivalent of a deterministic rule, numbered so that equal rules come out identical.

    A nondeterministic rule loses only its bisimilar states.
    """
    block = _stable_blocks(fsa)
    numbers = {block[fsa.start]: 0}
    member = dict(zip(block, range(len(block)), strict=True))
    queue, result = [block[fsa.start]], Fsa([], count=fsa.count)
    for current in queue:
        if member[current] in fsa.finals:
            result.finals.add(len(result.edges))
        edges = []
        for label, target in _signature(fsa.edges[member[current]], block):
            if target not in numbers:
                numbers[target] = len(numbers)
                queue.append(target)
            edges.append((label, numbers[target]))
        result.edges.append(edges)
    return result


def _signature(edges: list[Edge], block: Sequence[int]) -> tuple[Edge, ...]:
    if len(edges) == 1:
        return ((edges[0][0], block[edges[0][1]]),)
    symbols: dict[int, int] = {}
    merged = set()
    for label, target in edges:
        if label < 0:
            merged.add((label, block[target]))
        else:
            symbols[block[target]] = symbols.get(block[target], 0) | label
    merged.update((label, target) for target, label in symbols.items())
    return tuple(sorted(merged))


def _stable_blocks(fsa: Fsa) -> list[int]:
    sources: list[list[int]] = [[] for _ in fsa.edges]
    for state, edges in enumerate(fsa.edges):
        for _, target in edges:
            sources[target].append(state)
    block = [int(state in fsa.finals) for state in range(len(fsa.edges))]
    sizes = [len(block) - len(fsa.finals), len(fsa.finals)]
    # A state is stale when a successor has changed block, so it now differs from the rest of its own.
    stale = set(range(len(block)))
    while stale:
        groups: dict[tuple[int, tuple[Edge, ...]], list[int]] = {}
        for state in stale:
            groups.setdefault((block[state], _signature(fsa.edges[state], block)), []).append(state)
        stale = set()
        # Smallest first, so that when all of a block is stale its largest group stays put.
        for group in sorted(groups.values(), key=len):
            if len(group) < sizes[block[group[0]]]:
                sizes[block[group[0]]] -= len(group)
                for state in group:
                    block[state] = len(sizes)
                    stale.update(sources[state])
                sizes.append(len(group))
    return block
