"""Python's handle on one kernel `Machine`: it owns the memory, and lends the machine its arrays.

Parser states are numbers that mean something only in the engine that made them. Kernels hold the GIL and
leave the machine consistent, so any number of threads may share an engine.
"""

from __future__ import annotations

import sys
from dataclasses import fields
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.kernels import entries, finishes, matching
from grammarc_runtime.kernels.machine import Machine, Stops
from grammarc_runtime.kernels.records import Owned
from grammarc_runtime.kernels.rows import FIRST_COLUMN
from grammarc_runtime.masks.trie import trie_of
from grammarc_runtime.tokens.tables import (
    NO_EXITS,
    NO_TOKENS,
    Automaton,
    CallSites,
    Int64s,
    MaskTable,
    Trie,
    empty_table,
    mask_words,
)
from grammarc_runtime.tokens.vocabulary import Vocabulary

# What one step may spend on missing entries: a few milliseconds.
_WORK_PER_STEP = 1 << 19

_MOST_STOPS = 1 << 19

_stops_by_trie: WeakKeyDictionary[Trie, Owned] = WeakKeyDictionary()


def _stops_of(trie: Trie) -> Owned:
    """Those that have grown large are left to the engines that have them."""
    stops = _stops_by_trie.get(trie)
    if stops is None or stops.struct.nodes.size > _MOST_STOPS:
        stops = _stops_by_trie[trie] = Owned(Stops)
    return stops


class Engine:
    def __init__(
        self, automaton: Automaton, table: MaskTable, vocabulary: Vocabulary, max_bytes: int
    ) -> None:
        self.automaton, self.vocabulary = automaton, vocabulary
        self._lent: list[NDArray[Any]] = []
        self._has_trie, self._listed_frames = False, table.counted_frames
        self._owned = Owned(Machine)
        self._machine = machine = self._owned.struct
        self.address = self._owned.address
        self._lend_all(machine.automaton, automaton)
        self._lend(machine.token_text, vocabulary.text_array)
        self._lend(machine.token_offsets, vocabulary.offsets)
        self._lend(machine.end_tokens, np.array(vocabulary.end_tokens, np.int32))
        machine.longest_token = vocabulary.longest_token
        machine.mask_words = mask_words(len(vocabulary))
        machine.walks.row_width = int(automaton.symbol_column.max()) + 1 + FIRST_COLUMN
        machine.table.complete = table.complete
        for name, vector in self._table_vectors().items():
            self._lend(vector, getattr(table, name))
        self._lend(machine.stacks.counted_frames.starts, np.arange(0, table.counted_frames.size + 1, 3))
        if automaton.selections.size:
            machine.selecting.solver = finishes.solver().address
        self.start = matching.begin(self.address)
        self._first_bytes = matching.memory_used(self.address)
        machine.max_bytes = self._max_bytes = self._first_bytes + max_bytes

    @property
    def work_done(self) -> int:
        return int(self._machine.work)

    def is_full(self) -> bool:
        return bool(matching.memory_used(self.address) > self._machine.max_bytes)

    def replay(self, tokens: list[int]) -> list[int]:
        """The state before any of these tokens, which are all allowed, and after each."""
        states = [self.start]
        if tokens:
            before = matching.memory_used(self.address)
            for token in tokens:
                while (state := matching.advance(self.address, states[-1], token)) == matching.MEMORY_FULL:
                    self._machine.max_bytes = sys.maxsize
                states.append(state)
            # Room for as much again, so that a text which outgrows the cap is not replayed at every step.
            growth = matching.memory_used(self.address) - before
            self._machine.max_bytes = self._max_bytes = max(self._max_bytes, self._first_bytes + 2 * growth)
        return states

    def need_trie(self) -> None:
        """Call this before any kernel that walks the vocabulary. A complete table needs none."""
        if not self._has_trie:
            trie = trie_of(self.vocabulary, self.automaton)
            # Of two threads here, both must choose the stops that either may already be using.
            stops = vars(self).setdefault("_stops", _stops_of(trie))
            self._machine.walks.loops.stops_address = stops.address
            self._lend_all(self._machine.trie, trie)
            self._has_trie = True

    def want_closure(self, top_frames: Int64s, call_sites: CallSites) -> None:
        self._lend_all(self._machine.call_sites, call_sites)
        self._lend(self._machine.table.wanted.keys, top_frames)

    def close_table(self, work: int) -> bool:
        """Compute some of the closure's entries, and return whether that was all."""
        self.need_trie()
        return entries.compute_entries(self.address, entries.EVERY_STATE, work)

    def complete_recipe(self, state: int) -> None:
        """Compute what the table lacks for the mask of a state."""
        self.need_trie()
        entries.compute_entries(self.address, state, _WORK_PER_STEP)

    def entry_counts(self) -> tuple[int, int]:
        """How many entries have been computed, and how many are known to be wanted."""
        return self._machine.table.wanted_done, self._machine.table.wanted.keys.size

    def export_table(self, *, complete: bool) -> MaskTable:
        arrays = {name: vector.copy() for name, vector in self._table_vectors().items()}
        # Walks make more frames, but no entry has one of those.
        arrays["counted_frames"] = self._listed_frames
        if complete:
            kept = (arrays["entry_tokens"] != NO_TOKENS) | (arrays["entry_exits"] != NO_EXITS)
            arrays.update({name: array[kept] for name, array in arrays.items() if name.startswith("entry_")})
            empty = empty_table()
            arrays.update(exit_set_starts=empty.exit_set_starts, exit_set_values=empty.exit_set_values)
        return MaskTable(complete=complete, **arrays)

    def _table_vectors(self) -> dict[str, Any]:
        table = self._machine.table
        return {
            "entry_keys": table.entries.keys,
            "entry_tokens": table.entry_tokens,
            "entry_exits": table.entry_exits,
            "entry_rise": table.entry_rise,
            "counted_frames": self._machine.stacks.counted_frames.values,
            "token_set_starts": table.token_sets.starts,
            "token_set_values": table.token_sets.values,
            "bases": table.bases,
            "exit_set_starts": table.exit_sets.starts,
            "exit_set_values": table.exit_sets.values,
        }

    def _lend(self, vector: Any, array: NDArray[Any]) -> None:
        self._lent.append(array)
        vector.borrow(array)

    def _lend_all(self, record: Any, arrays: Automaton | CallSites | Trie) -> None:
        for field in fields(arrays):
            value = getattr(arrays, field.name)
            if isinstance(value, int):
                setattr(record, field.name, value)
            else:
                self._lend(getattr(record, field.name), value)
