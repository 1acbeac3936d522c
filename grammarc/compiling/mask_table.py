"""Closing the mask table: computing every entry that a matcher can ever look up.

An entry belongs to a frame (see `tables`), and a counted state has a frame for each pair of counts. To keep
those few, counts are *clamped*. The *horizon* is the length of the longest token, and so the most calls that
one token can make. All counts beyond it give the same mask, and are replaced by UNBOUNDED. With a horizon of
16, `x{0,1000}` needs frames for its last 16 counts, and one for all the others.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from grammarc.compiling.automaton import PackedAutomaton
from grammarc.compiling.automaton.flat import FlatAutomaton
from grammarc.compiling.automaton.layout import int32s, starts_of
from grammarc.compiling.automaton.network import Count
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.base.progress import progress_bar
from grammarc_runtime.masks.engine import Engine
from grammarc_runtime.tokens.tables import TAIL_CALL, UNBOUNDED, CallSites, MaskTable, empty_table
from grammarc_runtime.tokens.vocabulary import Vocabulary

# Work is counted in trie nodes, not seconds, so that where a table is cut off is reproducible.
_WORK_PER_SLICE = 4_000_000
_WORK_PER_TABLE_BYTE = 8
_BYTES_PER_COUNTED_FRAME = 512


class _CountedFrame(NamedTuple):
    state: int
    required: int
    allowed: int


def build_mask_table(
    layout: PackedAutomaton, vocabulary: Vocabulary, limits: Limits, progress: bool
) -> MaskTable:
    flat = layout.flat
    most_frames = limits.max_table_bytes // _BYTES_PER_COUNTED_FRAME
    counted = list(islice(_counted_frames(flat, vocabulary.longest_token), most_frames + 1))
    frames_of = _frames_by_state(flat, counted)
    table = empty_table(np.array(counted, np.int64).reshape(-1))
    engine = Engine(layout.automaton, table, vocabulary, limits.max_table_bytes)
    engine.want_closure(_top_frames(flat, frames_of), _call_sites(flat, frames_of))
    unfinished = True
    with progress_bar("Computing masks", None, "entries", show=progress) as bar:
        for _ in range(0, limits.max_table_bytes * _WORK_PER_TABLE_BYTE, _WORK_PER_SLICE):
            unfinished = engine.compute_entries(min(_WORK_PER_SLICE, limits.max_table_bytes))
            done, bar.total = engine.entry_counts()
            bar.update(done - bar.n)
            if not unfinished or engine.is_full():
                break
    return engine.export_table(complete=not unfinished and len(counted) <= most_frames)


def _counted_frames(flat: FlatAutomaton, horizon: int) -> Iterator[_CountedFrame]:
    """Each counted frame that a call can return to, clamped as `kernels.frames.clamp_frame` does."""
    returns: dict[int, set[int]] = {}
    for caller, _, back in flat.rule_calls:
        returns.setdefault(caller, set()).add(back)
    seen = set()
    for callee in flat.callees:
        if callee.count is None:
            continue
        rule = flat.rule_of_state[callee.state]
        for required, allowed in _clamped_counts(callee.count, horizon, flat.rule_margin[rule]):
            if (rule, required, allowed) not in seen:
                seen.add((rule, required, allowed))
                for back in sorted(returns[rule]):
                    if flat.calls_needed[back] <= allowed:
                        yield _CountedFrame(back, required, allowed)


def _clamped_counts(count: Count, horizon: int, margin: int) -> Iterator[tuple[int, int]]:
    """The calls still (required, allowed), after each number of calls that makes a difference."""
    near_minimum = range(max(count.minimum - horizon, 1), count.minimum + 1)
    near_maximum = range(max(count.maximum - horizon - margin, 1), count.maximum + 1) if count.maximum else ()
    for calls in chain([1], near_minimum, near_maximum):
        required = max(count.minimum - calls, 0)
        allowed = UNBOUNDED if count.maximum is None else count.maximum - calls
        yield (
            UNBOUNDED if required > horizon else required,
            UNBOUNDED if allowed >= horizon + margin else allowed,
        )


def _frames_by_state(flat: FlatAutomaton, counted: list[_CountedFrame]) -> dict[int, list[int]]:
    """The frames of the counted states; any other state is its own frame."""
    counted_rules = {flat.rule_of_state[callee.state] for callee in flat.callees if callee.count}
    frames: dict[int, list[int]] = {back: [] for rule, _, back in flat.rule_calls if rule in counted_rules}
    for number, frame in enumerate(counted, len(flat.edges)):
        frames[frame.state].append(number)
    return frames


def _top_frames(flat: FlatAutomaton, frames_of: dict[int, list[int]]) -> list[int]:
    """The frames that can be on top of a stack between tokens."""
    entered = {flat.start, *(target for edges in flat.edges for _, target in edges)}
    entered.update(back for _, _, back in flat.rule_calls if back != TAIL_CALL)
    live = sorted(state for state in entered if flat.edges[state] or flat.calls[state])
    return [frame for state in live for frame in frames_of.get(state, (state,))]


def _call_sites(flat: FlatAutomaton, frames_of: dict[int, list[int]]) -> CallSites:
    returns: list[set[int]] = [set() for _ in flat.rule_margin]
    tail_callers: list[set[int]] = [set() for _ in flat.rule_margin]
    for caller, callee, back in flat.rule_calls:
        if back == TAIL_CALL:
            tail_callers[callee].add(caller)
        else:
            returns[callee].add(back)
    frames = [
        [frame for back in sorted(backs) for frame in frames_of.get(back, (back,))] for backs in returns
    ]
    tails = [sorted(callers) for callers in tail_callers]
    return CallSites(
        rule_of_state=int32s(flat.rule_of_state),
        return_starts=starts_of(frames),
        return_frames=int32s(chain.from_iterable(frames)),
        tail_starts=starts_of(tails),
        tail_callers=int32s(chain.from_iterable(tails)),
    )
