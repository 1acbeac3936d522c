"""One automaton that sorts texts by which of several languages they are in."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Generic, TypeVar

from grammarc.grammar.graphs import Edge, edges_to_blocks, equivalent_states, steps_to
from grammarc.regular.dfa import ENCODABLE, CharacterClasses, Dfa, Edges
from grammarc.regular.work import spend
from grammarc_runtime.base.limits import Limits, limit_error

Label = TypeVar("Label", bound=Hashable)

_STEPS_PER_STATE, _STEPS_PER_EDGE = 16, 3


@dataclass(frozen=True, eq=False)
class Classifier(Generic[Label]):
    """A minimal DFA. A text has the label of the state that it leads to from 0, which may be None.

    Every state can reach a label, unless none has one.
    """

    rows: Sequence[Edges]
    labels: Sequence[Label | None]

    def language(self, label: Label) -> Dfa:
        return Dfa.minimal(self.rows, {state for state, own in enumerate(self.labels) if own == label})


def classify(
    first: Label,
    tests: Iterable[tuple[Dfa, Callable[[Label, bool], Label | None]]],
    limits: Limits,
    what: str,
) -> Classifier[Label]:
    """Every text begins with the label `first`, which each test in turn replaces, until one gives None.

    A test is a language, and a function of the label so far and of whether the text is in the language. The
    automaton is minimized after each, so it grows with the number of labels, and not with the number of
    ways to pass some of the tests.
    """
    tests = list(tests)
    classes = CharacterClasses(
        ranges for language, _ in tests for row in language._total for ranges, _ in row
    )
    rows: list[Sequence[Edge]] = [[(classes.masks[ENCODABLE], 0)]]
    labels: list[Label | None] = [first]
    for language, relabel in tests:
        other_rows = [[(classes.masks[ranges], to) for ranges, to in row] for row in language._total]
        pairs, rows = _product(rows, other_rows, limits, what)
        after = cache(relabel)
        labels = [
            None if (label := labels[state]) is None else after(label, other in language.accepting)
            for state, other in pairs
        ]
        rows, labels = _minimal(rows, labels)
    return Classifier([tuple((classes.ranges(mask), to) for mask, to in row) for row in rows], labels)


def _product(
    first: Sequence[Sequence[Edge]], second: Sequence[Sequence[Edge]], limits: Limits, what: str
) -> tuple[list[tuple[int, int]], list[Sequence[Edge]]]:
    pairs, numbers = [(0, 0)], {(0, 0): 0}
    rows: list[Sequence[Edge]] = []
    for state, other in pairs:
        row = []
        for mask, target in first[state]:
            for other_mask, other_target in second[other]:
                if shared := mask & other_mask:
                    number = numbers.setdefault(pair := (target, other_target), len(pairs))
                    if number == len(pairs):
                        pairs.append(pair)
                    row.append((shared, number))
        rows.append(row)
        if len(pairs) > limits.max_regex_states:
            raise limit_error(limits, "max_regex_states", what)
        tried = len(first[state]) * len(second[other])
        spend(_STEPS_PER_STATE + len(row) * _STEPS_PER_EDGE + tried // 16, what)
    return pairs, rows


def _minimal(
    rows: Sequence[Sequence[Edge]], labels: Sequence[Label | None]
) -> tuple[list[Sequence[Edge]], list[Label | None]]:
    labelled = {state for state, label in enumerate(labels) if label is not None}
    live = steps_to(labelled, [(state, target) for state, row in enumerate(rows) for _, target in row])
    rows = [[edge for edge in row if edge[1] in live] for row in rows]
    # An edge with a name for its label keeps the states with other labels apart.
    names: dict[Label | None, int] = {}
    named = [[*row, (names.setdefault(labels[at], ~len(names)), at)] for at, row in enumerate(rows)]
    blocks = equivalent_states(named, labelled)
    members = {blocks[state]: state for state in (0, *sorted(live))}
    numbers = {block: number for number, block in enumerate(members)}
    renumbered = [numbers.get(block, -1) for block in blocks]
    merged: list[Sequence[Edge]] = [edges_to_blocks(rows[state], renumbered) for state in members.values()]
    return merged, [labels[state] for state in members.values()]
