"""The kernels that rewrite one rule, against plain Python."""

from itertools import product

from hypothesis import given, settings, strategies as st

import grammarc
from grammarc.compiling.automaton import Alphabet
from grammarc.compiling.automaton.kernels.minimize import minimize
from grammarc.compiling.automaton.kernels.paths import drop_dead_ends
from grammarc.compiling.automaton.kernels.workspace import EPSILON
from grammarc.compiling.automaton.network import Fsa, Network
from grammarc.grammar.graphs import equivalent_states
from support.masks import byte_vocabulary

ALPHABET = Alphabet(grammarc.parse('root ::= "a"'), byte_vocabulary())
# On both sides of a word's end, and in its sign bit. A negative one is a call.
SYMBOLS, CALL = (63, 64, 255), ~0
labels = st.sets(st.sampled_from(SYMBOLS)).map(lambda chosen: sum(1 << symbol for symbol in chosen))
states = st.integers(0, 6)
edge_lists = st.lists(st.lists(st.tuples(labels | st.just(CALL), states), max_size=4), min_size=7, max_size=7)


def accepts(edges, finals, word):
    def closed(reached):
        more = {target for state in reached for label, target in edges[state] if label == 0} - reached
        return closed(reached | more) if more else reached

    def reads(label, symbol):
        return label == symbol if CALL in (label, symbol) else label >> symbol & 1

    reached = closed({0})
    for symbol in word:
        reached = closed({end for state in reached for label, end in edges[state] if reads(label, symbol)})
    return not finals.isdisjoint(reached)


@settings(max_examples=2 * settings().max_examples)
@given(edge_lists, st.sets(states, min_size=1))
def test_the_result_is_the_smallest_deterministic_equivalent(edges, finals):
    network = Network(ALPHABET, grammarc.Limits())
    labelled = [
        [(label if label < 0 else network.label_of(label), end) for label, end in row] for row in edges
    ]
    rule = network.add(network.write(Fsa(labelled, finals)))
    fsa = network.determinize(network.rules[rule], network.flags(False))
    network.rules[rule] = minimize(network.address, drop_dead_ends(network.address, fsa, network.flags(True)))
    result = network.read(rule)
    assert all(label != EPSILON for row in result.edges for label, _ in row)
    rows = [
        [(label if label < 0 else network.symbols_of(label), end) for label, end in row]
        for row in result.edges
    ]
    for length in range(5):
        for word in product((*SYMBOLS, CALL), repeat=length):
            assert accepts(rows, result.finals, word) == accepts(edges, finals, word)
    for row in rows:
        assert all(sum(label > 0 and label >> symbol & 1 for label, _ in row) <= 1 for symbol in SYMBOLS)
    assert len(set(equivalent_states(rows, result.finals))) == len(rows)
