"""Checks that make loaded arrays safe for kernels, which check no bounds.

Each check may index by what earlier ones have passed, so their order matters. They rule out bad indices
and endless loops. They cannot tell whether masks are right: against accidents, the checksum does that.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.tokens import tables
from grammarc_runtime.tokens.tables import (
    NO_BASE,
    NO_CLASS,
    NOT_COUNTED,
    ROOT_EXITS,
    TAIL_CALL,
    UNBOUNDED,
    UNREACHABLE,
    Automaton,
    MaskTable,
    empty_table,
    mask_words,
)
from grammarc_runtime.tokens.vocabulary import Vocabulary

_LOW_HALF = 0xFFFFFFFF


class Invalid(Exception):
    """Names what is wrong; the loader adds the file."""


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise Invalid(f"bad {what}")


def _within(what: str, values: NDArray[Any], low: int, end: int, size: int | None = None) -> None:
    _require(size is None or values.size == size, f"length of {what}")
    _require(values.size == 0 or (low <= values.min() and values.max() < end), what)


def _starts(
    what: str, starts: NDArray[Any], total: int, lists: int | None = None, none_empty: bool = False
) -> None:
    _require(starts.size > 1 and (lists is None or starts.size == lists + 1), f"length of {what}")
    rising = starts[:-1] < starts[1:] if none_empty else starts[:-1] <= starts[1:]
    _require(starts[0] == 0 and starts[-1] == total and rising.all(), what)


def validate_vocabulary(vocabulary: Vocabulary) -> None:
    offsets = vocabulary.offsets
    _starts("token offsets", offsets, vocabulary.text_array.size)
    control = [*vocabulary.end_tokens, *vocabulary.special_tokens.values()]
    _require(vocabulary.end_tokens and all(vocabulary.special_tokens), "control tokens")
    _require(all(type(token) is int and 0 <= token < offsets.size - 1 for token in control), "control tokens")
    ids = np.array(control)
    _require((offsets[ids] == offsets[ids + 1]).all(), "control tokens")


def validate_tables(automaton: Automaton, table: MaskTable, vocabulary: Vocabulary) -> None:
    _validate_states(automaton)
    _validate_calls(automaton)
    _validate_selections(automaton)
    _validate_symbols(automaton, len(vocabulary))
    _validate_token_sets(table, len(vocabulary))
    _validate_entries(table, automaton)
    if not table.complete:
        _validate_exit_sets(table, automaton, vocabulary)


def _validate_states(automaton: Automaton) -> None:
    states, edges = automaton.final.size, automaton.edge_target.size
    _require(0 < automaton.start < states and not automaton.final[0], "start")
    _starts("edge_starts", automaton.edge_starts, edges, states)
    _require(automaton.edge_starts[1] == 0, "edge_starts")
    _within("edge_target", automaton.edge_target, 1, states)
    for name in ("edge_low", "edge_high"):
        _within(name, getattr(automaton, name), 0, automaton.symbol_column.size, edges)
    for name in ("calls_needed", "calls_margin"):
        _within(name, getattr(automaton, name), 0, states, states)
    for name in ("distance", "distance_per_call"):
        _within(name, getattr(automaton, name), 0, UNREACHABLE + 1, states)


def _validate_calls(automaton: Automaton) -> None:
    states, calls, callees = automaton.final.size, automaton.call_callee.size, automaton.callee_state.size
    _starts("call_starts", automaton.call_starts, calls, states)
    _within("call_callee", automaton.call_callee, 0, callees)
    _within("call_return", automaton.call_return, TAIL_CALL, states, calls)
    _require(automaton.call_starts[1] == 0 and automaton.call_return.all(), "call_return")
    _within("callee_state", automaton.callee_state, 1, states)
    _within("callee_minimum", automaton.callee_minimum, 0, UNBOUNDED, callees)
    selections = automaton.selections.size // tables.SELECTION_COLUMNS
    _within("callee_maximum", automaton.callee_maximum, NOT_COUNTED - selections, UNBOUNDED + 1, callees)
    last_callee_at = np.full(states, -1)
    np.maximum.at(last_callee_at, automaton.callee_state, np.arange(callees))
    earliest_allowed = np.repeat(last_callee_at, np.diff(automaton.call_starts))
    _require((automaton.call_callee > earliest_allowed).all(), "order of callees")


def _rows(what: str, values: NDArray[Any], columns: int) -> NDArray[Any]:
    _require(values.size % columns == 0, f"length of {what}")
    return values.reshape(-1, columns)


def _validate_selections(automaton: Automaton) -> None:
    selections = _rows("selections", automaton.selections, tables.SELECTION_COLUMNS)
    members = _rows("selection_members", automaton.selection_members, tables.MEMBER_COLUMNS)
    arcs = _rows("selection_arcs", automaton.selection_arcs, tables.ARC_COLUMNS)
    # What a selection calls must be a plain rule that reads something. The last flag is for NO_CALLEE.
    is_plain = (automaton.callee_maximum == NOT_COUNTED) & (automaton.final[automaton.callee_state] == 0)
    may_be_called = np.append(is_plain & (automaton.callee_minimum == 0), True)
    for what, called in (("members", members[:, 0]), ("separators", selections[:, tables.SEPARATOR])):
        _within(what, called, tables.NO_CALLEE, is_plain.size)
        _require(may_be_called[called].all(), what)
    for callee in np.flatnonzero(automaton.callee_maximum <= tables.FIRST_SELECTION).tolist():
        start = automaton.callee_state[callee]
        _require(automaton.final[start : start + 2].tolist() == [0, 1], "states of a selection")
        row = selections[tables.FIRST_SELECTION - automaton.callee_maximum[callee]].tolist()
        _require(0 <= row[tables.FIRST_MEMBER] < row[tables.END_MEMBER] <= len(members), "selections")
        _require(0 <= row[tables.FIRST_ARC] < row[tables.END_ARC] <= len(arcs), "selections")
        own_members = members[row[tables.FIRST_MEMBER] : row[tables.END_MEMBER]]
        _require(
            ((own_members[:, 0] > callee) | (own_members[:, 0] == tables.NO_CALLEE)).all(), "order of callees"
        )
        _validate_diagram(row, own_members, arcs[row[tables.FIRST_ARC] : row[tables.END_ARC]])


def _validate_diagram(row: list[int], members: NDArray[Any], arcs: NDArray[Any]) -> None:
    nodes, (source, slot, member, target) = row[tables.NODES], arcs.T
    _require(nodes <= len(arcs) + 1 and min(row[tables.ORDERED :]) >= 0, "selections")
    _require(0 < row[tables.LEAST] <= len(members) and row[tables.BINDING] <= nodes, "selections")
    for what, values in (("arcs", source), ("arcs", target), ("slots", slot), ("slots", members[:, 1])):
        _within(what, values, 0, nodes)
    _within("repeatable slots", members[:, 2], 0, 2)
    _within("members of arcs", member, tables.NO_MEMBER, len(members))
    _require((source < target).all(), "order of arcs")


def _validate_symbols(automaton: Automaton, vocabulary_size: int) -> None:
    symbols, runs = automaton.symbol_column.size, automaton.class_run_symbol.size
    _require(symbols >= 256, "length of symbol_column")
    _within("symbol_column", automaton.symbol_column, 0, symbols)
    last_set = automaton.symbol_sets.size - (symbols + 63) // 64
    for name in ("first", "follow"):
        _within(name, getattr(automaton, name), 0, last_set + 1, automaton.final.size)
    _starts("class_run_starts", automaton.class_run_starts, vocabulary_size, runs, none_empty=True)
    _within("class_run_symbol", automaton.class_run_symbol, NO_CLASS, symbols)
    _within("class_run_listed", automaton.class_run_listed, 0, 2, runs)


def _validate_token_sets(table: MaskTable, vocabulary_size: int) -> None:
    words, values = mask_words(vocabulary_size), table.token_set_values
    _require(table.bases.size % words == 0, "length of bases")
    _starts("token_set_starts", table.token_set_starts, values.size, none_empty=True)
    heads = table.token_set_starts[:-1]
    _within("token set bases", values[heads], NO_BASE, table.bases.size // words)
    _require(values[0] == NO_BASE and table.token_set_starts[1] == 1, "empty token set")
    indices = values >> 32
    indices[heads] = -1
    _require(indices.max() < words and np.count_nonzero(indices < 0) == heads.size, "token set words")
    last_words = np.concatenate([table.bases[words - 1 :: words], values[indices == words - 1]]) & _LOW_HALF
    _within("tokens past the vocabulary", last_words, 0, 2 << (vocabulary_size - 1) % 32)


def _validate_entries(table: MaskTable, automaton: Automaton) -> None:
    states, entries = automaton.final.size, table.entry_keys.size
    _require(table.counted_frames.size % 3 == 0, "length of counted_frames")
    _within("counted_frames", table.counted_frames, 0, UNBOUNDED + 1)
    _within("counted_frames", table.counted_frames[::3], 1, states)
    _within("entry frames", table.entry_keys & _LOW_HALF, 1, states + table.counted_frames.size // 3)
    _within("entry_tokens", table.entry_tokens, 0, table.token_set_starts.size - 1, entries)
    _within("entry_rise", table.entry_rise, 0, UNREACHABLE + 1, entries)
    _starts("exit_set_starts", table.exit_set_starts, table.exit_set_values.size)
    exit_sets = UNBOUNDED if table.complete else table.exit_set_starts.size - 1
    _within("entry_exits", table.entry_exits, ROOT_EXITS + 1, exit_sets, entries)


def _validate_exit_sets(table: MaskTable, automaton: Automaton, vocabulary: Vocabulary) -> None:
    _require(np.array_equal(table.exit_set_starts[:3], empty_table().exit_set_starts), "first exit sets")
    _require(table.exit_set_values[0] < 0, "first exit sets")
    if table.exit_set_values.size > 1:
        from grammarc_runtime.masks.trie import trie_of

        _within("exit_set_values", table.exit_set_values[1:], 0, trie_of(vocabulary, automaton).end.size)
