"""The left-corner transform, on automata.

Take a group of rules that can each begin with the others. A match of one begins with an edge that is not
a call within the group, and runs to the end of that edge's rule. From there it *climbs*: having matched
rule X, it carries on in any rule that begins by calling X, just after that call. That is one automaton
for the whole group, and only the place where it may stop differs from rule to rule.

For `sum ::= sum "+" term | term`, a match begins with `term` and climbs by `"+" term`, any number of times.
"""

from __future__ import annotations

from grammarc.compiling.automaton.determinize import determinize
from grammarc.compiling.automaton.network import EPSILON, Fsa, Network
from grammarc.grammar.graphs import cycles


def remove_left_recursion(network: Network) -> None:
    rules = network.rules
    groups = cycles(network.callees_first(), lambda rule: rules[rule].first_callees())
    for group in groups:
        for number in group:
            if rules[number].count is not None:
                _peel_first_call(network, number)
    group_of = {number: index for index, group in enumerate(groups) for number in group}
    climbers = [_climber(network, group) for group in groups]
    # Each rewritten rule is as large as its group, so only those that are still called get rewritten.
    pending, seen = [network.root], {network.root}
    while pending and groups:
        number = pending.pop()
        if number in group_of:
            climber, matched = climbers[group_of[number]]
            network.spend(len(climber.edges))
            nullable = rules[number].start in rules[number].finals
            finals = {matched[number], climber.start} if nullable else {matched[number]}
            rules[number] = determinize(Fsa(climber.edges, finals), network)
            rules[number].drop_dead_ends()
        for callee in rules[number].callees():
            if callee not in seen:
                seen.add(callee)
                pending.append(callee)


def _peel_first_call(network: Network, number: int) -> None:
    """Rewrite a counted rule as a plain one that makes the first call, then calls a counted rest."""
    rule = network.rules[number]
    assert rule.count is not None
    rest, steps = rule.count.after_one(), rule.steps_to_final()
    peeled = Fsa([[], []], {1})
    for label, target in rule.edges[rule.start]:
        middle = peeled.add_state()
        if target in rule.finals and rest.minimum == 0:
            peeled.finals.add(middle)
        if any(rest.maximum is None or steps[end] < rest.maximum for _, end in rule.edges[target]):
            peeled.edges[middle].append((~network.add(Fsa(rule.edges, rule.finals, target, rest)), 1))
        if middle in peeled.finals or peeled.edges[middle]:
            peeled.edges[0].append((label, middle))
    network.rules[number] = peeled


def _climber(network: Network, group: list[int]) -> tuple[Fsa, dict[int, int]]:
    """The group's automaton, and for each rule the state reached on having matched it."""
    climber = Fsa()
    matched = {number: climber.add_state() for number in group}
    for number in group:
        rule = network.rules[number]
        shift = climber.append_copy(rule)
        for label, target in rule.edges[rule.start]:
            if label < 0 and ~label in matched:
                climber.edges[matched[~label]].append((EPSILON, target + shift))
            else:
                climber.edges[climber.start].append((label, target + shift))
        for state in sorted(rule.finals):
            climber.edges[state + shift].append((EPSILON, matched[number]))
    return climber, matched
