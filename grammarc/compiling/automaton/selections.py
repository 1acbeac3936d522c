"""The arrays of the selections, and the ways by which their distances are found."""

from __future__ import annotations

from collections import defaultdict
from itertools import count

import numpy as np

from grammarc.compiling.automaton.network import Network, Selecting
from grammarc.grammar.expressions import NO_MEMBER
from grammarc.grammar.selections import Finishes, Place, beginning, binding_slots
from grammarc_runtime.kernels.containers import ABSENT
from grammarc_runtime.tokens.tables import ARC_COLUMNS, MEMBER_COLUMNS, NO_CALLEE, UNBOUNDED, Int32s


class SelectionTables:
    """`callee_of_rule` has NO_CALLEE for the rules that were pruned."""

    def __init__(self, network: Network, callee_of_rule: list[int]) -> None:
        self._network, self._callee_of_rule = network, callee_of_rule
        self._selections: list[int] = []
        self._members: list[int] = []
        self._arcs: list[int] = []
        self._ways: list[int] = []
        self._count = 0
        # The places of the diagrams are numbered after the callees.
        self._nodes = count(max(callee_of_rule) + 1)

    def add(self, rule: int) -> int:
        """Returns the selection's number."""
        selecting = selection, members, separator = self._network.selections[rule]
        first_member, first_arc = len(self._members) // MEMBER_COLUMNS, len(self._arcs) // ARC_COLUMNS
        for member, slot in zip(members, selection.slots, strict=True):
            self._members += self._callee_of_rule[member], slot, slot in selection.repeatable
        for arc in selection.arcs:
            self._arcs += arc
        self._selections += (
            *(first_member, first_member + len(members), first_arc, first_arc + len(selection.arcs)),
            max(arc.target for arc in selection.arcs) + 1,
            NO_CALLEE if separator is None else self._callee_of_rule[separator],
            *(selection.ordered, selection.least, min(selection.most or UNBOUNDED, UNBOUNDED)),
            0 if selection.most is None else binding_slots(selection),
        )
        self._add_ways(self._callee_of_rule[rule], selecting)
        self._count += 1
        return self._count - 1

    def arrays(self) -> dict[str, Int32s]:
        lists = {
            "selections": self._selections,
            "selection_members": self._members,
            "selection_arcs": self._arcs,
        }
        return {name: np.array(values, np.int32) for name, values in lists.items()}

    def ways(self) -> Int32s:
        """As `write_distances` takes them."""
        return np.array(self._ways, np.int32)

    def _add_ways(self, callee: int, selecting: Selecting) -> None:
        """Their order makes no difference to a length, so the members may as well follow the diagram."""
        selection, members, separator = selecting
        callees = [self._callee_of_rule[member] for member in members]
        between = ABSENT if separator is None else self._callee_of_rule[separator]
        finishes = Finishes(selection, [None if each == NO_CALLEE else 1 for each in callees])
        steps, ends = finishes.steps(beginning(selection))
        self._network.spend(len(steps))
        nodes: defaultdict[Place, int] = defaultdict(self._nodes.__next__, {(0, 0): callee})
        for source, added, target in steps:
            _, added_before = source
            parts = (
                (ABSENT, ABSENT)
                if added == NO_MEMBER
                else (callees[added], between if added_before else ABSENT)
            )
            self._ways += nodes[source], *parts, nodes[target]
        for end in ends:
            self._ways += nodes[end], ABSENT, ABSENT, ABSENT
