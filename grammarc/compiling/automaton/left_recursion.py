"""The left-corner transform, on automata.

Take a group of rules that can each begin with the others. A match of one begins with an edge that is not
a call within the group, and runs to the end of that edge's rule. From there it *climbs*: having matched
rule X, it carries on in any rule that begins by calling X, just after that call. That is one automaton
for the whole group, and only the place where it may stop differs from rule to rule.

For `sum ::= sum "+" term | term`, a match begins with `term` and climbs by `"+" term`, any number of times.
"""

from __future__ import annotations

from grammarc.compiling.automaton.kernels.paths import drop_dead_ends
from grammarc.compiling.automaton.kernels.workspace import EPSILON
from grammarc.compiling.automaton.network import Count, Fsa, Network
from grammarc.grammar.graphs import cycles, steps_to


def remove_left_recursion(network: Network) -> None:
    groups = cycles(network.callees_first(), network.first_callees)
    if not groups:
        return
    for group in groups:
        for number in group:
            if count := network.counts[number]:
                _peel_first_call(network, number, count)
    group_of = {number: index for index, group in enumerate(groups) for number in group}
    climbers = [_climber(network, group) for group in groups]
    no_rule, every_rule = network.flags(False), network.flags(True)
    # Each rewritten rule is as large as its group, so only those that are still called get rewritten.
    pending, seen = [network.root], {network.root}
    while pending:
        number = pending.pop()
        if number in group_of:
            climber, matched = climbers[group_of[number]]
            network.spend(len(climber.edges))
            finals = {matched[number], 0} if network.starts_final(number) else {matched[number]}
            fsa = network.determinize(network.write(Fsa(climber.edges, finals)), no_rule)
            network.rules[number] = drop_dead_ends(network.address, fsa, every_rule)
        for callee in network.callees(number):
            if callee not in seen:
                seen.add(callee)
                pending.append(callee)


def _peel_first_call(network: Network, number: int, count: Count) -> None:
    """Rewrite a counted rule as a plain one that makes the first call, then calls a counted rest."""
    rule, rest = network.read(number), count.after_one()
    steps = steps_to(
        rule.finals, [(state, end) for state, edges in enumerate(rule.edges) for _, end in edges]
    )
    peeled = Fsa([[], []], {1})
    for label, target in rule.edges[0]:
        middle = peeled.add_state()
        if target in rule.finals and rest.minimum == 0:
            peeled.finals.add(middle)
        if any(rest.maximum is None or steps[end] < rest.maximum for _, end in rule.edges[target]):
            peeled.edges[middle].append((~network.add(network.write(_started_at(rule, target)), rest), 1))
        if middle in peeled.finals or peeled.edges[middle]:
            peeled.edges[0].append((label, middle))
    network.rules[number], network.counts[number] = network.write(peeled), None


def _started_at(rule: Fsa, start: int) -> Fsa:
    """The same automaton, with `start` and state 0 in each other's places."""
    place = list(range(len(rule.edges)))
    place[0], place[start] = start, 0
    edges = [[(label, place[target]) for label, target in rule.edges[state]] for state in place]
    return Fsa(edges, {place[state] for state in rule.finals})


def _climber(network: Network, group: list[int]) -> tuple[Fsa, dict[int, int]]:
    """The group's automaton, and for each rule the state reached on having matched it."""
    climber = Fsa()
    matched = {number: climber.add_state() for number in group}
    for number in group:
        rule = network.read(number)
        shift = climber.append_copy(rule)
        for label, target in rule.edges[0]:
            if label < 0 and ~label in matched:
                climber.edges[matched[~label]].append((EPSILON, target + shift))
            else:
                climber.edges[0].append((label, target + shift))
        for state in sorted(rule.finals):
            climber.edges[state + shift].append((EPSILON, matched[number]))
    return climber, matched
