"""Choosing which rules stay calls, and merging the identical ones.

Inlining makes steps quicker: alternatives become deterministic, and fewer tokens cross a rule's end. But
each copy of a state needs its own masks, which is costly for a *wide* state, one that allows many tokens.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from grammarc.compiling.automaton.determinize import determinize
from grammarc.compiling.automaton.minimize import minimize
from grammarc.compiling.automaton.network import EPSILON, Fsa, Network

# Sizes count edges.
_ALWAYS_INLINED = 16
_INLINED_ONCE = 96
_INLINED_IN_LOOP = 48
_WIDE_SYMBOLS = 24


@dataclass(frozen=True, slots=True)
class _Finished:
    """What callers need to know of a rule that has had its own callees inlined, and been minimized."""

    number: int
    size: int
    wide: bool
    # Its copies are not worth having, or would not be right.
    stays_a_call: bool


def inline_and_merge(network: Network) -> None:
    rules, order = network.rules, network.callees_first()
    uses = Counter(callee for number in order for callee in rules[number].callees())
    finished: dict[int, _Finished] = {}
    by_content: dict[Hashable, _Finished] = {}
    for number in order:
        rule = rules[number] = minimize(_inline_callees(rules[number], finished, uses, network))
        labels = [label for edges in rule.edges for label, _ in edges]
        wide = any(label > 0 and label.bit_count() >= _WIDE_SYMBOLS for label in labels)
        summary = _Finished(number, len(labels), wide, rule.count is not None or ~number in labels)
        content = (tuple(map(tuple, rule.edges)), frozenset(rule.finals), rule.count)
        finished[number] = by_content.setdefault(content, summary)
        if finished[number] is not summary:
            uses[finished[number].number] += uses[number]


def _worth_inlining(callee: _Finished, uses: int, in_loop: bool) -> bool:
    if callee.stays_a_call:
        return False
    if uses == 1:
        return callee.size <= _INLINED_ONCE
    if in_loop:
        return callee.size <= _INLINED_IN_LOOP
    return not callee.wide and callee.size <= _ALWAYS_INLINED


def _inline_callees(rule: Fsa, finished: dict[int, _Finished], uses: Counter[int], network: Network) -> Fsa:
    result = Fsa([[] for _ in rule.edges], rule.finals, rule.start, rule.count)
    # Calls of one callee that return to one state share a copy. This is where its states begin.
    copies: dict[tuple[int, int], int] = {}
    for state, edges in enumerate(rule.edges):
        for label, target in edges:
            callee = finished.get(~label) if label < 0 else None
            if callee is None:
                result.edges[state].append((label, target))
            elif rule.count or not _worth_inlining(callee, uses[callee.number], state == target):
                result.edges[state].append((~callee.number, target))
            else:
                body = network.rules[callee.number]
                if (callee.number, target) not in copies:
                    network.spend(len(body.edges))
                    shift = copies[callee.number, target] = result.append_copy(body)
                    for final in sorted(body.finals):
                        result.edges[final + shift].append((EPSILON, target))
                # Entering by the first edges, not the first state, leaves out the empty match.
                copied_start = copies[callee.number, target] + body.start
                first_edges = result.edges[copied_start][: len(body.edges[body.start])]
                result.edges[state] += first_edges
    return determinize(result, network) if copies else result
