"""Numbering the network's states as one automaton, and packing it into the arrays of `tables`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np

from grammarc.compiling.automaton.alphabet import Alphabet, symbol_ranges
from grammarc.compiling.automaton.determinize import partition
from grammarc.compiling.automaton.distances import shortest_distances
from grammarc.compiling.automaton.flat import FlatAutomaton
from grammarc.compiling.automaton.network import Network
from grammarc.grammar.graphs import spread
from grammarc_runtime.tokens.tables import NOT_COUNTED, TAIL_CALL, UNBOUNDED, Automaton, Int32s


@dataclass(frozen=True)
class PackedAutomaton:
    """One automaton in two forms: lists for the compiler, and arrays for the kernels."""

    flat: FlatAutomaton
    automaton: Automaton
    # Every symbol on some edge.
    symbols_used: int


def int32s(values: Iterable[int]) -> Int32s:
    return np.fromiter(values, np.int32)


def starts_of(lists: Iterable[Sequence[object]]) -> Int32s:
    return int32s(accumulate(map(len, lists), initial=0))


def lay_out(network: Network, alphabet: Alphabet) -> PackedAutomaton:
    flat = FlatAutomaton(network)
    labels = sorted({label for edges in flat.edges for label, _ in edges})
    ranges = {label: symbol_ranges(label) for label in labels}
    edges = [
        sorted([(low, high, target) for label, target in found for low, high in ranges[label]])
        for found in flat.edges
    ]
    edge_low, edge_high, edge_target = _columns(edges, 3)
    call_callee, call_return = _columns(flat.calls, 2)
    first = _first_sets(flat)
    follow = _follow_sets(flat, first)
    words = (alphabet.size + 63) // 64
    offsets = {symbols: index * words for index, symbols in enumerate(dict.fromkeys([*first, *follow]))}
    distance, distance_per_call = shortest_distances(flat, alphabet.lone_bytes)
    counts = [callee.count for callee in flat.callees]
    automaton = Automaton(
        start=flat.start,
        final=np.array(flat.final, np.uint8),
        edge_starts=starts_of(edges),
        edge_low=edge_low,
        edge_high=edge_high,
        edge_target=edge_target,
        call_starts=starts_of(flat.calls),
        call_callee=call_callee,
        call_return=call_return,
        callee_state=int32s(callee.state for callee in flat.callees),
        callee_minimum=int32s(count.minimum if count else 0 for count in counts),
        callee_maximum=int32s(
            NOT_COUNTED if count is None else UNBOUNDED if count.maximum is None else count.maximum
            for count in counts
        ),
        first=int32s(offsets[symbols] for symbols in first),
        follow=int32s(offsets[symbols] for symbols in follow)[flat.rule_of_state],
        symbol_sets=np.frombuffer(
            b"".join(symbols.to_bytes(8 * words, "little") for symbols in offsets), "<i8"
        ),
        symbol_column=_symbol_columns(labels, alphabet.size),
        calls_needed=int32s(flat.calls_needed),
        calls_margin=int32s(flat.rule_margin)[flat.rule_of_state],
        distance=np.array(distance, np.int64),
        distance_per_call=np.array(distance_per_call, np.int64),
        class_run_starts=int32s(alphabet.run_starts),
        class_run_symbol=int32s(alphabet.run_symbols),
        class_run_listed=np.array(alphabet.run_listed, np.uint8),
    )
    symbols_used = 0
    for label in labels:
        symbols_used |= label
    return PackedAutomaton(flat, automaton, symbols_used)


def _columns(rows_by_state: Iterable[Iterable[tuple[int, ...]]], width: int) -> Int32s:
    values = int32s(chain.from_iterable(chain.from_iterable(rows_by_state)))
    return values.reshape(-1, width).T.copy()


def _symbol_columns(labels: list[int], size: int) -> Int32s:
    """A number for each symbol, the same for those that no label tells apart."""
    columns = np.zeros(size, np.int32)
    for column, (symbols, _) in enumerate(partition((label, ()) for label in [(1 << size) - 1, *labels])):
        for low, high in symbol_ranges(symbols):
            columns[low : high + 1] = column
    return columns


def _first_sets(flat: FlatAutomaton) -> list[int]:
    """For each state, the symbols that it can read next, itself or in a callee."""
    first = [0] * len(flat.edges)
    # Later callees come first, as the earlier ones begin with them.
    for state in [*(callee.state for callee in reversed(flat.callees)), *range(len(first))]:
        symbols = 0
        for label, _ in flat.edges[state]:
            symbols |= label
        for callee, _ in flat.calls[state]:
            symbols |= first[flat.callees[callee].state]
        first[state] = symbols
    return first


def _follow_sets(flat: FlatAutomaton, first: list[int]) -> list[int]:
    """For each rule, the symbols that can come straight after it."""
    follow = [0] * len(flat.rule_margin)
    inherited = set()
    for caller, callee, back in flat.rule_calls:
        if back != TAIL_CALL:
            follow[callee] |= first[back]
        if back == TAIL_CALL or flat.final[back]:
            inherited.add((caller, callee))
    spread(follow, sorted(inherited, reverse=True))
    return follow
