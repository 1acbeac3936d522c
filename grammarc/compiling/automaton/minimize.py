"""Merging the equivalent states of a rule."""

from __future__ import annotations

from grammarc.compiling.automaton.network import Fsa
from grammarc.grammar.graphs import edges_to_blocks, equivalent_states


def minimize(fsa: Fsa) -> Fsa:
    """The smallest equivalent of a deterministic rule, numbered so that equal rules come out identical.

    A nondeterministic rule stays equivalent, but may not become as small as it could be.
    """
    block = equivalent_states(fsa.edges, fsa.finals)
    numbers = {block[fsa.start]: 0}
    member = dict(zip(block, range(len(block)), strict=True))
    queue, result = [block[fsa.start]], Fsa([], count=fsa.count)
    for current in queue:
        if member[current] in fsa.finals:
            result.finals.add(len(result.edges))
        edges = []
        for label, target in edges_to_blocks(fsa.edges[member[current]], block):
            if target not in numbers:
                numbers[target] = len(numbers)
                queue.append(target)
            edges.append((label, numbers[target]))
        result.edges.append(edges)
    return result
