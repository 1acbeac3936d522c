"""All rules in one numbering of states, with tail calls marked.

A *tail call* is one after which its rule can only end, so it needs no state to return to. A counted rule's
*margin* is the most calls that any of its states needs to reach a final one: a count with more room than that
cannot yet rule out any call.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from grammarc.compiling.automaton.network import Count, Fsa, Network
from grammarc.grammar.graphs import Edge, components
from grammarc_runtime.tokens.tables import TAIL_CALL


@dataclass(frozen=True, slots=True)
class Callee:
    """A rule as its callers see it: the state where it starts, and its bounds."""

    state: int
    count: Count | None


class CallEdge(NamedTuple):
    # An index of `callees`.
    callee: int
    # The state returned to, or TAIL_CALL.
    back: int


class RuleCall(NamedTuple):
    calling_rule: int
    called_rule: int
    back: int


class FlatAutomaton:
    """State 0, in a rule of its own, is the bottom of the stack. Other lists are as in `tables.Automaton`."""

    def __init__(self, network: Network) -> None:
        rules = network.rules
        reachable = network.callees_first()[::-1]
        # With no left recursion each component is one rule, so this puts callers before first callees.
        order = [rule for [rule] in components(reachable, lambda rule: rules[rule].first_callees())][::-1]
        self._callee_numbers = {rule: index for index, rule in enumerate(order)}
        self.callees: list[Callee] = []
        self.final = [False]
        self.edges: list[list[Edge]] = [[]]
        self.calls: list[list[CallEdge]] = [[]]
        self.calls_needed = [0]
        self.rule_of_state = [0]
        self.rule_margin = [0]
        # Counted rules that differ only in their bounds share their states, and so their masks.
        shifts: dict[Hashable, int] = {}
        for number in order:
            rule = rules[number]
            key = (tuple(map(tuple, rule.edges)), frozenset(rule.finals)) if rule.count else number
            if key not in shifts:
                shifts[key] = self._append(rule)
            self.callees.append(Callee(shifts[key] + rule.start, rule.count))
        self.start = self.callees[self._callee_numbers[network.root]].state
        self.rule_calls = [
            RuleCall(self.rule_of_state[state], self.rule_of_state[self.callees[callee].state], back)
            for state, calls in enumerate(self.calls)
            for callee, back in calls
        ]
        self._jump_to_sole_tail_calls()

    def _append(self, rule: Fsa) -> int:
        shift, size = len(self.edges), len(rule.edges)
        ends = set() if rule.count else {state for state in rule.finals if not rule.edges[state]}
        for edges in rule.edges:
            self.edges.append([(label, target + shift) for label, target in edges if label > 0])
            self.calls.append(
                [
                    CallEdge(self._callee_numbers[~label], TAIL_CALL if target in ends else target + shift)
                    for label, target in edges
                    if label < 0
                ]
            )
        steps = rule.steps_to_final() if rule.count else {}
        self.final += [state in rule.finals for state in range(size)]
        self.calls_needed += [steps.get(state, 0) for state in range(size)]
        self.rule_of_state += [len(self.rule_margin)] * size
        self.rule_margin.append(max(steps.values(), default=0))
        return shift

    def _jump_to_sole_tail_calls(self) -> None:
        """Send edges past a state that only makes a tail call, so that it needs no masks of its own."""
        jumps = {}
        for state, calls in enumerate(self.calls):
            if len(calls) == 1 and calls[0].back == TAIL_CALL and not self.edges[state]:
                callee = self.callees[calls[0].callee]
                if callee.count is None and self.final[state] == self.final[callee.state]:
                    jumps[state] = callee.state
        if jumps:
            self.edges = [[(label, jumps.get(end, end)) for label, end in edges] for edges in self.edges]
