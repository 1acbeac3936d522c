"""Closing the mask table: computing every entry that a matcher can ever look up.

An entry belongs to a frame (see `tables`), and a counted state has a frame for each pair of counts. To keep
those few, counts are *clamped*. The *horizon* is the length of the longest token, and so the most calls that
one token can make. All counts beyond it give the same mask, and are replaced by UNBOUNDED. With a horizon of
16, `x{0,1000}` needs frames for its last 16 counts, and one for all the others.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.base.limits import Limits
from grammarc_runtime.base.progress import progress_bar
from grammarc_runtime.masks.engine import Engine
from grammarc_runtime.tokens.tables import (
    FIRST_SELECTION,
    NOT_COUNTED,
    TAIL_CALL,
    UNBOUNDED,
    Automaton,
    CallSites,
    Int64s,
    MaskTable,
    empty_table,
)
from grammarc_runtime.tokens.vocabulary import Vocabulary

# Work is counted, not timed, so that where a table is cut off is reproducible. By default it takes about a
# second, and more in proportion for a vocabulary that is larger than the usual.
_WORK_PER_TABLE_BYTE = 1.25
_USUAL_TOKENS = 1 << 17
_SLICES, _MOST_WORK_PER_SLICE = 16, 1 << 23
_BYTES_PER_COUNTED_FRAME = 512
# One top frame in this many goes first, as a sample. If a quarter of the work does not get through even
# those, the table is hopeless.
_SAMPLED = 16
# Even within a literal a top frame takes about this much, so some tables are hopeless from the start.
_LEAST_ENTRY_WORK = 500


def close_table(automaton: Automaton, vocabulary: Vocabulary, limits: Limits, progress: bool) -> MaskTable:
    """It is partial if all of it would take more than `max_table_bytes`, or the work that goes with that."""
    most_frames = limits.max_table_bytes // _BYTES_PER_COUNTED_FRAME
    counted = sorted(islice(_counted_frames(automaton, vocabulary.longest_token), most_frames + 1))
    frames = _Frames(automaton, np.array(counted, np.int64).reshape(-1, 3))
    engine = Engine(automaton, empty_table(frames.counted.reshape(-1)), vocabulary, limits.max_table_bytes)
    top_frames = _sample_first(frames.on_top())
    engine.want_closure(top_frames, frames.call_sites())
    scale = _WORK_PER_TABLE_BYTE * max(len(vocabulary) / _USUAL_TOKENS, 1)
    most_work, closed = int(min(limits.max_table_bytes, 1 << 56) * scale), False
    if top_frames.size * _LEAST_ENTRY_WORK > most_work:
        most_work //= _SLICES
    with progress_bar("Computing masks", None, "entries", show=progress) as bar:
        while not closed and engine.work_done < most_work and not engine.is_full():
            closed = engine.close_table(min(most_work // _SLICES + 1, _MOST_WORK_PER_SLICE))
            done, bar.total = engine.entry_counts()
            bar.update(done - bar.n)
            if engine.work_done > most_work // 4 and done < top_frames.size // _SAMPLED:
                break
    return engine.export_table(complete=closed and len(counted) <= most_frames)


def _sample_first(frames: Int64s) -> Int64s:
    """The sample is spread evenly. The rest stay in order, as neighbours share most work."""
    is_sampled = np.arange(frames.size) % _SAMPLED == 0
    return np.concatenate([frames[is_sampled], frames[~is_sampled]])


def _rule_starts(automaton: Automaton) -> Int64s:
    """The first state of each rule, and then the number of states. Rule 0 is the bottom of the stack."""
    return np.unique(np.concatenate([[0, automaton.final.size], automaton.callee_state]))


def _counted_frames(automaton: Automaton, horizon: int) -> Iterator[tuple[int, int, int]]:
    """Each counted frame that a call can return to, clamped as `kernels.frames.clamp_frame` does."""
    rule_starts, seen = _rule_starts(automaton), set()
    for callee in np.flatnonzero(automaton.callee_maximum > NOT_COUNTED):
        start = int(automaton.callee_state[callee])
        end = rule_starts[np.searchsorted(rule_starts, start) + 1]
        returns = np.unique(automaton.call_return[automaton.call_starts[start] : automaton.call_starts[end]])
        needs = list(zip(returns.tolist(), automaton.calls_needed[returns].tolist(), strict=True))
        minimum, maximum = int(automaton.callee_minimum[callee]), int(automaton.callee_maximum[callee])
        for required, allowed in _clamped_counts(
            minimum, maximum, horizon, int(automaton.calls_margin[start])
        ):
            if (start, required, allowed) not in seen:
                seen.add((start, required, allowed))
                yield from ((back, required, allowed) for back, needed in needs if needed <= allowed)


def _clamped_counts(minimum: int, maximum: int, horizon: int, margin: int) -> Iterator[tuple[int, int]]:
    """The calls still (required, allowed), after each number of calls that makes a difference."""
    near_minimum = range(max(minimum - horizon, 1), minimum + 1)
    near_maximum = range(max(maximum - horizon - margin, 1), maximum + 1) if maximum < UNBOUNDED else ()
    for calls in chain([1], near_minimum, near_maximum):
        required = max(minimum - calls, 0)
        allowed = UNBOUNDED if maximum == UNBOUNDED else maximum - calls
        yield (
            UNBOUNDED if required > horizon else required,
            UNBOUNDED if allowed >= horizon + margin else allowed,
        )


class _Frames:
    """The frames of each state: those of `counted`, which is sorted, for a counted one, and else itself.

    A selection's states have none. What comes to one goes on to the starts of its callees.
    """

    def __init__(self, automaton: Automaton, counted: Int64s) -> None:
        self._automaton, self.counted = automaton, counted
        states, rule_starts = automaton.final.size, _rule_starts(automaton)
        self._rules = rule_starts.size - 1
        self._rule_of_state = np.repeat(np.arange(self._rules), np.diff(rule_starts))
        counted_starts = automaton.callee_state[automaton.callee_maximum != NOT_COUNTED]
        rule_is_counted = np.zeros(self._rules, bool)
        rule_is_counted[self._rule_of_state[counted_starts]] = True
        is_counted, counts = (
            rule_is_counted[self._rule_of_state],
            np.bincount(counted[:, 0], minlength=states),
        )
        self._first = np.where(is_counted, states + np.cumsum(counts) - counts, np.arange(states))
        self._count = np.where(is_counted, counts, 1)
        self._is_selecting = np.zeros(states, bool)
        selection_starts = automaton.callee_state[automaton.callee_maximum <= FIRST_SELECTION]
        self._is_selecting[selection_starts] = self._is_selecting[selection_starts + 1] = True
        # For each call: the state that makes it, and the one that it enters.
        self._calling = np.repeat(np.arange(states), np.diff(automaton.call_starts))
        self._called = automaton.callee_state[automaton.call_callee]

    def on_top(self) -> Int64s:
        """Those that can be on top of a stack between tokens."""
        automaton = self._automaton
        entered = np.zeros(automaton.final.size, bool)
        entered[automaton.start] = entered[automaton.edge_target] = True
        entered[automaton.call_return[automaton.call_return != TAIL_CALL]] = True
        entered[self._called[self._is_selecting[self._calling]]] = True
        reads_on = np.diff(automaton.edge_starts) + np.diff(automaton.call_starts) > 0
        return self._of(np.flatnonzero(entered & reads_on))

    def call_sites(self) -> CallSites:
        rule_of_state, backs, is_selecting = (
            self._rule_of_state,
            self._automaton.call_return,
            self._is_selecting,
        )
        # Each state of a selection counts as one more rule. Whatever returns to that state is its tail call.
        extra_rule = self._rules + np.cumsum(is_selecting) - 1
        called, rules = rule_of_state[self._called], int(extra_rule[-1]) + 1
        is_tail, selects = backs == TAIL_CALL, is_selecting[self._calling]
        ends = np.flatnonzero(is_selecting & (self._automaton.final != 0))
        return_starts, returns = _by_rule(
            rules,
            (called[~is_tail], backs[~is_tail]),
            (extra_rule[self._calling[selects]], self._called[selects]),
        )
        tail_starts, tail_callers = _by_rule(
            rules,
            (called[is_tail], rule_of_state[self._calling[is_tail]]),
            (called[selects], extra_rule[backs[selects]]),
            (extra_rule[ends], rule_of_state[ends]),
        )
        frames_before = np.concatenate([[0], np.cumsum(self._count[returns])])
        arrays = (rule_of_state, frames_before[return_starts], self._of(returns), tail_starts, tail_callers)
        return CallSites(*(array.astype(np.int32) for array in arrays))

    def _of(self, states: Int64s) -> Int64s:
        counts = self._count[states]
        shifts: Int64s = np.repeat(self._first[states] - (np.cumsum(counts) - counts), counts)
        return shifts + np.arange(shifts.size)


def _by_rule(count: int, *pairs: tuple[Int64s, NDArray[Any]]) -> tuple[Int64s, Int64s]:
    """From arrays of rules and of values: where each rule's distinct values start, and all of those."""
    both = np.unique(np.concatenate([rules << 32 | values for rules, values in pairs]))
    return np.searchsorted(both >> 32, np.arange(count + 1)), both & 0xFFFFFFFF
