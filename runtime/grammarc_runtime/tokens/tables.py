"""The flat arrays of a compiled grammar: what the compiler makes, the file holds and the kernels read.

A *symbol* is a byte (0 to 255) or a *token class* (256 and up): tokens that every token terminal treats
alike. A *state* has edges over symbols, and calls. State 0 is the bottom of every stack and has neither.

A *frame* is one level of a stack. For most states it is the state's own number. The states of a counted
rule have only calls, and their frames are (state, calls still required, calls still allowed); those are
interned, and numbered after the states. So are those of a *selection*, a rule that calls its members in any
order (see `kernels.selecting`). It has two states: before a member, and then after one, which is final.

Lists per state are laid end to end: those of state s are `x[x_starts[s]:x_starts[s + 1]]`.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Int32s: TypeAlias = NDArray[np.int32]
Int64s: TypeAlias = NDArray[np.int64]
Bytes: TypeAlias = NDArray[np.uint8]
DTYPES: dict[object, np.dtype[Any]] = {
    Int32s: np.dtype(np.int32),
    Int64s: np.dtype(np.int64),
    Bytes: np.dtype(np.uint8),
}

BOTTOM_STATE = 0
TAIL_CALL = -1
NOT_COUNTED = -1
FIRST_SELECTION = -2
"""The maximum of the callee that is selection n is this less n."""
NO_CALLEE = -1
NO_MEMBER = -1
NO_CLASS = -1
UNBOUNDED = 2**31 - 1
"""A count that calls never lower: no maximum, or a minimum that no single token can reach."""

LONE_BYTE_COST = 2**32
"""The distance across a byte that is no token by itself. Any smaller distance is a number of tokens."""
UNREACHABLE = 2**60

ROOT_EXITS = 0
NO_EXITS = 1
NO_TOKENS = 0
NO_BASE = -1

# The columns of a selection. Members and arcs are rows, from the first to the end. `grammarc`'s `Selection`
# explains the rest, but for BINDING, the number of slots that its diagram does not leave free.
FIRST_MEMBER, END_MEMBER, FIRST_ARC, END_ARC, NODES, SEPARATOR, ORDERED, LEAST, MOST, BINDING = range(10)
SELECTION_COLUMNS, MEMBER_COLUMNS, ARC_COLUMNS = 10, 3, 4


@dataclass(frozen=True)
class Automaton:
    """Every state can reach a final one, and no callee matches the empty text."""

    start: int
    final: Bytes
    # Edges are sorted by `edge_low`, and match the symbols from low to high inclusive.
    edge_starts: Int32s
    edge_low: Int32s
    edge_high: Int32s
    edge_target: Int32s
    call_starts: Int32s
    call_callee: Int32s
    call_return: Int32s
    # The first state of a callee calls only later callees: there is no left recursion.
    callee_state: Int32s
    callee_minimum: Int32s
    callee_maximum: Int32s
    # Offsets in `symbol_sets` of bitsets: what a state can read next, and what can follow its rule.
    first: Int32s
    follow: Int32s
    symbol_sets: Int64s
    # Symbols in one column are alike to every edge.
    symbol_column: Int32s
    # For a counted state: the fewest calls to a final state, and the most that any state of its rule needs.
    calls_needed: Int32s
    calls_margin: Int32s
    # The fewest symbols from a state to its rule's end, and what each call still required adds to that.
    distance: Int64s
    distance_per_call: Int64s
    # Tokens from `class_run_starts[i]` to the next start are the symbol `class_run_symbol[i]`.
    class_run_starts: Int32s
    class_run_symbol: Int32s
    # 1 for the tokens of a run that a terminal lists, which therefore never match as text.
    class_run_listed: Bytes
    # Rows, end to end. A member is (callee or NO_CALLEE, slot, 1 if that is repeatable), and an arc is
    # (source, slot, member or NO_MEMBER, target). Nodes, slots and members count from 0 in each selection.
    selections: Int32s
    selection_members: Int32s
    selection_arcs: Int32s


@dataclass(frozen=True)
class MaskTable:
    """Entries (exit set, frame) -> (token set, next exit set); docs/architecture.md explains them.

    When the table is `complete`, an absent entry has no tokens and no exits, and the exit sets' contents
    are left out. Otherwise an absent entry is computed when it is first needed.
    """

    complete: bool
    # exit set << 32 | frame
    entry_keys: Int64s
    entry_tokens: Int32s
    entry_exits: Int32s
    # An entry's *rise* is the most that one of its tokens adds to the frame's distance. In a JSON array the
    # token `[[` has a rise of 2, because two more `]` are then needed to finish.
    entry_rise: Int64s
    # Three values a frame.
    counted_frames: Int64s
    # A token set is the number of a bitset in `bases` (or NO_BASE, for zeros), then the words in which
    # it differs from that, each as index << 32 | value.
    token_set_starts: Int64s
    token_set_values: Int64s
    bases: Int32s
    # An exit set is sorted trie nodes.
    exit_set_starts: Int64s
    exit_set_values: Int64s


@dataclass(frozen=True, eq=False)
class Trie:
    """The text tokens as a byte trie in depth-first order, with no root node.

    A token's *rank* is its place in byte order. The tokens that end at node n have the ranks from
    `rank[n]` to `rank[n + 1]`, and those of its whole subtree from `rank[n]` to `rank[end[n]]`.
    """

    byte: Bytes
    depth: Int32s
    end: Int32s
    rank: Int32s
    # The length of the longest token in each subtree.
    longest: Int32s
    ranked_tokens: Int32s
    # The node of each first byte, or -1, and the mask of all the tokens, up to its last word that has one.
    first_level: Int32s
    all_tokens: Int32s


@dataclass(frozen=True)
class CallSites:
    """What can lie on a stack, which the compiler closes the mask table over. It is not saved."""

    rule_of_state: Int32s
    # Per rule: the frames that its calls return to, and the rules that call it in tail position.
    return_starts: Int32s
    return_frames: Int32s
    tail_starts: Int32s
    tail_callers: Int32s


def mask_words(vocabulary_size: int) -> int:
    return (vocabulary_size + 31) // 32


def empty_table(counted_frames: Int64s | None = None) -> MaskTable:
    none32, none64 = np.zeros(0, np.int32), np.zeros(0, np.int64)
    return MaskTable(
        complete=False,
        entry_keys=none64,
        entry_tokens=none32,
        entry_exits=none32,
        entry_rise=none64,
        counted_frames=none64 if counted_frames is None else counted_frames,
        token_set_starts=np.array([0, 1], np.int64),
        token_set_values=np.array([NO_BASE], np.int64),
        bases=none32,
        # ROOT_EXITS stands for the trie's first level, and holds a placeholder.
        exit_set_starts=np.array([0, 1, 1], np.int64),
        exit_set_values=np.array([-1], np.int64),
    )
