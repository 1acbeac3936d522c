"""Numbering the network's states as one automaton, in the arrays of `tables`."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grammarc.compiling.automaton.alphabet import Alphabet
from grammarc.compiling.automaton.kernels.distances import write_distances
from grammarc.compiling.automaton.kernels.exchange import summarize
from grammarc.compiling.automaton.kernels.flatten import append_rule, write_symbols
from grammarc.compiling.automaton.network import Count, Network
from grammarc.compiling.automaton.selections import SelectionTables
from grammarc.grammar.graphs import components
from grammarc_runtime.tokens.tables import (
    FIRST_SELECTION,
    NO_CALLEE,
    NOT_COUNTED,
    UNBOUNDED,
    Automaton,
    Int32s,
)


def lay_out(network: Network, alphabet: Alphabet) -> Automaton:
    # With no left recursion each component is one rule, so this puts callers before first callees.
    order = [rule for [rule] in components(network.callees_first()[::-1], network.first_callees)][::-1]
    callee_of_rule = np.full(len(network.rules), NO_CALLEE, np.int32)
    callee_of_rule[order] = np.arange(len(order))
    starts, counts = _append_rules(network, order, callee_of_rule), [network.counts[rule] for rule in order]
    selections = SelectionTables(network, callee_of_rule.tolist())
    maximums = [
        FIRST_SELECTION - selections.add(rule) if rule in network.selections else _maximum_of(count)
        for rule, count in zip(order, counts, strict=True)
    ]
    given: dict[str, NDArray[Any]] = {
        "callee_state": _int32s(starts),
        "callee_minimum": _int32s(count.minimum if count else 0 for count in counts),
        "callee_maximum": _int32s(maximums),
        "symbol_column": np.zeros(alphabet.size, np.int32),
        "class_run_starts": _int32s(alphabet.run_starts),
        "class_run_symbol": _int32s(alphabet.run_symbols),
        "class_run_listed": np.array(alphabet.run_listed, np.uint8),
        **selections.arrays(),
    }
    written = network.space.flat.automaton
    for name, array in given.items():
        getattr(written, name).borrow(array)
    every_symbol = (1 << alphabet.size) - 1
    labels = np.insert(_labels_in_order(network), 0, network.label_of(every_symbol))
    write_symbols(network.address, labels, given["symbol_column"])
    write_distances(network.address, network.label_of(every_symbol & ~alphabet.lone_bytes), selections.ways())
    arrays = {field.name: getattr(written, field.name).copy() for field in fields(Automaton)[1:]}
    return Automaton(start=starts[order.index(network.root)], **arrays)


def _maximum_of(count: Count | None) -> int:
    return NOT_COUNTED if count is None else UNBOUNDED if count.maximum is None else count.maximum


def _int32s(values: Iterable[int]) -> Int32s:
    return np.fromiter(values, np.int32)


def _append_rules(network: Network, order: list[int], callee_of_rule: Int32s) -> list[int]:
    """The state in which each rule of `order` starts."""
    address, every_rule = network.address, network.flags(True)
    append_rule(address, network.empty, 0, callee_of_rule, every_rule)
    # Counted rules that differ only in their bounds share their states, and so their masks.
    counted_starts: dict[int, int] = {}
    starts = []
    for rule in order:
        fsa = network.rules[rule]
        if network.counts[rule] is None:
            starts.append(append_rule(address, fsa, 0, callee_of_rule, every_rule))
            continue
        content, _, _ = summarize(address, fsa)
        if content not in counted_starts:
            counted_starts[content] = append_rule(address, fsa, 1, callee_of_rule, every_rule)
        starts.append(counted_starts[content])
    return starts


def _labels_in_order(network: Network) -> Int32s:
    """Those on edges, sorted by their bitsets."""
    sets, labels = network.space.sets, network.space.flat.labels.keys.copy()
    words = sets.bits.values.copy().view(np.uint64).reshape(-1, sets.words)[labels]
    return np.asarray(labels[np.lexsort(words.T)], np.int32)
