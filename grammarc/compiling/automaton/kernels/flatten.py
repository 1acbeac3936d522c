"""Putting all rules into one numbering of states, as the arrays of `tables.Automaton`.

State 0, in a rule of its own, is the bottom of the stack. A *tail call* is one after which its rule can only
end, so it needs no state to return to. A counted rule's *margin* is the most calls that any of its states
needs to reach a final one: a count with more room than that cannot yet rule out any call.
"""

from __future__ import annotations

from typing import Any

from grammarc.compiling.automaton.kernels.paths import ANY_EDGE, count_steps
from grammarc.compiling.automaton.kernels.symbol_sets import (
    EITHER,
    add_to_new,
    combine,
    intern_set,
    ranges_of,
    refine,
    word_of,
)
from grammarc.compiling.automaton.kernels.workspace import (
    EPSILON,
    Workspace,
    edges_of,
    is_final,
    size_of,
    workspace_at,
)
from grammarc_runtime.kernels.containers import (
    ABSENT,
    add_key,
    clear_links,
    high_of,
    link,
    low_of,
    pair,
    push,
    refill,
    sort_unique,
)
from grammarc_runtime.kernels.jit import inner, kernel
from grammarc_runtime.tokens.tables import NOT_COUNTED, TAIL_CALL, UNBOUNDED, Bytes, Int32s


@kernel
def append_rule(address: int, fsa: int, counted: int, callee_of_rule: Int32s, every_rule: Bytes) -> int:
    """Add the states of a rule, and return the first. `every_rule` is all ones."""
    space = workspace_at(address)
    flat, automaton, steps = space.flat, space.flat.automaton, space.paths.steps
    shift, size, margin = automaton.final.size, size_of(space, fsa), 0
    rule = flat.rule[shift - 1] + 1 if shift > 0 else 0
    refill(steps, size, 0)
    if counted:
        count_steps(space, fsa, every_rule, ANY_EDGE)
        for state in range(size):
            steps[state] = 0 if steps[state] == UNBOUNDED else steps[state]
            margin = max(margin, steps[state])
    for state in range(size):
        for edge in edges_of(space, fsa, state):
            label, target = high_of(space.edges[edge]), low_of(space.edges[edge])
            if label >= 0:
                push(flat.edges, pair(label, target + shift))
                add_key(flat.labels, label)
            else:
                ends = not counted and is_final(space, fsa, target) and len(edges_of(space, fsa, target)) == 0
                push(automaton.call_callee, callee_of_rule[~label])
                push(automaton.call_return, TAIL_CALL if ends else target + shift)
        push(flat.edge_starts, flat.edges.size)
        push(flat.rule, rule)
        push(flat.counted, counted)
        push(automaton.call_starts, automaton.call_callee.size)
        push(automaton.final, 1 if is_final(space, fsa, state) else 0)
        push(automaton.calls_needed, steps[state])
        push(automaton.calls_margin, margin)
    return int(shift)


@inner
def _past_sole_tail_call(space: Workspace, state: int) -> int:
    """Edges skip a state that only makes a tail call, so that it needs no masks of its own."""
    automaton, edge_starts = space.flat.automaton, space.flat.edge_starts
    call = automaton.call_starts[state]
    if automaton.call_starts[state + 1] != call + 1 or edge_starts[state] < edge_starts[state + 1]:
        return state
    callee = automaton.call_callee[call]
    start: int = automaton.callee_state[callee]
    is_plain_tail = (
        automaton.call_return[call] == TAIL_CALL and automaton.callee_maximum[callee] == NOT_COUNTED
    )
    return start if is_plain_tail and automaton.final[state] == automaton.final[start] else state


@inner
def _write_edges(space: Workspace) -> None:
    """One edge for each range of a label, sorted by symbol."""
    flat, sets = space.flat, space.sets
    automaton: Any = flat.automaton  # To a kernel, its arrays are vectors.
    order, spans = space.blocks.order, space.scratch
    for state in range(automaton.final.size):
        order.size = spans.size = 0
        for edge in range(flat.edge_starts[state], flat.edge_starts[state + 1]):
            target = _past_sole_tail_call(space, low_of(flat.edges[edge]))
            flat.edges[edge] = pair(high_of(flat.edges[edge]), target)
            for index in ranges_of(sets, high_of(flat.edges[edge])):
                push(order, pair(high_of(sets.ranges[index]), spans.size))
                push(spans, pair(low_of(sets.ranges[index]), target))
        sort_unique(order)
        for index in range(order.size):
            span = spans[low_of(order[index])]
            push(automaton.edge_low, high_of(order[index]))
            push(automaton.edge_high, high_of(span))
            push(automaton.edge_target, low_of(span))
        push(automaton.edge_starts, automaton.edge_target.size)


@inner
def _find_first_sets(space: Workspace) -> None:
    """For each state, the symbols that it can read next, itself or in a callee."""
    flat, automaton, sets = space.flat, space.flat.automaton, space.sets
    refill(flat.first, automaton.final.size, EPSILON)
    # The starts of the callees come first, from the last, as the earlier ones begin with the later.
    for turn in range(-automaton.callee_state.size, automaton.final.size):
        state = turn if turn >= 0 else automaton.callee_state[~turn]
        refill(sets.new, sets.words, 0)
        for edge in range(flat.edge_starts[state], flat.edge_starts[state + 1]):
            add_to_new(sets, high_of(flat.edges[edge]))
        for call in range(automaton.call_starts[state], automaton.call_starts[state + 1]):
            add_to_new(sets, flat.first[automaton.callee_state[automaton.call_callee[call]]])
        flat.first[state] = intern_set(sets)


@inner
def _find_follow_sets(space: Workspace) -> None:
    """For each rule, the symbols that can come straight after it."""
    flat, automaton, pending = space.flat, space.flat.automaton, space.paths.queue
    rules = flat.rule[flat.rule.size - 1] + 1
    refill(flat.follow, rules, EPSILON)
    # A rule's heirs are those that it can end with, so whatever follows it follows them.
    clear_links(flat.heirs, rules)
    for state in range(automaton.final.size):
        for call in range(automaton.call_starts[state], automaton.call_starts[state + 1]):
            called = flat.rule[automaton.callee_state[automaton.call_callee[call]]]
            back = automaton.call_return[call]
            if back != TAIL_CALL:
                flat.follow[called] = combine(space.sets, flat.follow[called], flat.first[back], EITHER)
            if back == TAIL_CALL or automaton.final[back]:
                link(flat.heirs, flat.rule[state], called)
    pending.size = done = 0
    for rule in range(rules):
        push(pending, rule)
    while done < pending.size:
        rule, at = pending[done], flat.heirs.first[pending[done]]
        done += 1
        while at != ABSENT:
            heir = flat.heirs.value[at]
            both = combine(space.sets, flat.follow[heir], flat.follow[rule], EITHER)
            if both != flat.follow[heir]:
                flat.follow[heir] = both
                push(pending, heir)
            at = flat.heirs.next[at]


@inner
def _offset_of_set(space: Workspace, label: int) -> int:
    words = space.sets.words
    written: Any = space.flat.automaton.symbol_sets
    offset = words * add_key(space.flat.written_sets, label)
    for word in range(words if offset == written.size else 0):
        push(written, word_of(space.sets, label, word))
    return offset


@kernel
def write_symbols(address: int, labels: Int32s, symbol_column: Int32s) -> None:
    """Write the edges, first sets and follow sets, and give one column to the symbols that are alike.

    `labels` is the set of all symbols, and then those on edges.
    """
    space = workspace_at(address)
    flat, automaton, sets, columns = space.flat, space.flat.automaton, space.sets, space.subsets.parts
    _write_edges(space)
    _find_first_sets(space)
    _find_follow_sets(space)
    for state in range(automaton.final.size):
        push(automaton.first, _offset_of_set(space, flat.first[state]))
    for state in range(automaton.final.size):
        push(automaton.follow, _offset_of_set(space, flat.follow[flat.rule[state]]))
    columns.size = 0
    for label in labels:
        refine(sets, columns, label)
    for column in range(columns.size):
        for index in ranges_of(sets, columns[column]):
            for symbol in range(high_of(sets.ranges[index]), low_of(sets.ranges[index]) + 1):
                symbol_column[symbol] = column
