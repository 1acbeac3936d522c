"""Passing over the parts of the trie in which a parser state does not change.

A state's *loop* is the characters that lead back to it: inside a JSON string, all but quotes, backslashes and
controls. A *stop* is a node that begins any other character. Between stops every token is allowed, so a walk
goes from one to the next. A loop is a bitset of ASCII, and whether it has all of the other characters. Its
stops depend only on the trie, so they are found once for all grammars.
"""

from __future__ import annotations

import numpy as np

from grammarc_runtime.kernels.containers import ABSENT, high_of, intern_list, pair, push, refill
from grammarc_runtime.kernels.jit import inner
from grammarc_runtime.kernels.machine import UNKNOWN, Machine, Stops, stops_at
from grammarc_runtime.kernels.records import Int64Vector, view
from grammarc_runtime.kernels.rows import DEAD_ROW, LOOP, OTHERS, next_row
from grammarc_runtime.tokens.tables import UNBOUNDED

NOT_A_CHARACTER = -1
"""The byte of a stop that breaks off a character, which no grammar allows."""

NO_LOOP = -2
# A smaller loop passes over too little, and each one takes a scan of the trie and up to some megabytes.
_FEWEST_MEMBERS = 26
_MOST_LOOPS = 12
_NOT_ASCII = 2

# Well-formed UTF-8, as steps (from, lowest byte, highest byte, to) between places in a character. Place 0 is
# between characters. Each place is reached before any step leaves it.
_PLACES = 8
_UTF8 = np.array(
    [
        *((0, 0xC2, 0xDF, 1), (0, 0xE0, 0xE0, 4), (0, 0xE1, 0xEC, 2), (0, 0xED, 0xED, 5), (0, 0xEE, 0xEF, 2)),
        *((0, 0xF0, 0xF0, 6), (0, 0xF1, 0xF3, 3), (0, 0xF4, 0xF4, 7)),
        *((7, 0x80, 0x8F, 2), (6, 0x90, 0xBF, 2), (5, 0x80, 0x9F, 1), (4, 0xA0, 0xBF, 1)),
        *((3, 0x80, 0xBF, 2), (2, 0x80, 0xBF, 1), (1, 0x80, 0xBF, 0)),
    ],
    np.int64,
)


@inner
def _place_after(place: int, byte: int) -> int:
    """NOT_A_CHARACTER for a byte that cannot come here, and for ASCII."""
    for step in range(len(_UTF8) if byte >= 0x80 else 0):
        if _UTF8[step, 0] == place and _UTF8[step, 1] <= byte <= _UTF8[step, 2]:
            return int(_UTF8[step, 3])
    return NOT_A_CHARACTER


@inner
def _add_stops(machine: Machine, stops: Stops, members: Int64Vector) -> None:
    trie, places = machine.trie, stops.places
    push(stops.starts, stops.nodes.size)
    refill(places, machine.longest_token + 1, 0)
    for node in range(trie.end.size):
        byte, depth = trie.byte[node], trie.depth[node]
        before, after = places[depth - 1], _place_after(places[depth - 1], byte)
        places[depth] = max(after, 0)
        if before != 0:
            passes = after != NOT_A_CHARACTER
        elif byte < 0x80:
            passes = members[byte >> 6] >> (byte & 63) & 1 != 0
        else:
            passes = after != NOT_A_CHARACTER and members[_NOT_ASCII] != 0
        if not passes:
            push(stops.nodes, pair(node, trie.end[node]))
            push(stops.ranks, pair(trie.rank[node], trie.rank[trie.end[node]]))
            push(stops.byte, byte if before == 0 else NOT_A_CHARACTER)
    # One past every node ends the list.
    push(stops.nodes, pair(UNBOUNDED, 0))
    push(stops.ranks, 0)
    push(stops.byte, NOT_A_CHARACTER)


@inner
def find_others(machine: Machine, row: int) -> int:
    """Fill in and return the row's OTHERS, which is negative unless all beyond ASCII leads to one row."""
    walks, loops, farthest = machine.walks, machine.walks.loops, 0
    if walks.rows[row + OTHERS] != UNKNOWN:
        return walks.rows[row + OTHERS]
    walks.rows[row + OTHERS] = NO_LOOP
    refill(loops.row_at, _PLACES, DEAD_ROW)
    for step in range(len(_UTF8)):
        place, low, high, following = _UTF8[step, 0], _UTF8[step, 1], _UTF8[step, 2], _UTF8[step, 3]
        for byte in range(low, high + 1):
            target = next_row(machine, loops.row_at[place] if place else row, byte)
            if target == DEAD_ROW or loops.row_at[following] not in (DEAD_ROW, target):
                return NO_LOOP
            loops.row_at[following] = target
            farthest = max(farthest, machine.stacks.distance[walks.rows[target]])
    walks.rows[row + OTHERS] = loops.other_row.size
    push(loops.other_row, loops.row_at[0])
    push(loops.other_farthest, farthest)
    return walks.rows[row + OTHERS]


@inner
def find_loop(machine: Machine, row: int) -> None:
    """Fill in the row's LOOP: its number in `Stops`, or something negative."""
    walks, count = machine.walks, 0
    loops, members = walks.loops, walks.loops.members
    walks.rows[row + LOOP] = NO_LOOP
    refill(members, 3, 0)
    for byte in range(0x80):
        if next_row(machine, row, byte) == row:
            members[byte >> 6] |= 1 << (byte & 63)
            count += 1
    if count < _FEWEST_MEMBERS:
        return
    others = find_others(machine, row)
    members[_NOT_ASCII] = 1 if others >= 0 and loops.other_row[others] == row else 0
    # Counted for this machine alone, so that how it walks does not depend on what others have done.
    if intern_list(loops.distinct, members) < _MOST_LOOPS:
        stops = stops_at(loops.stops_address)
        walks.rows[row + LOOP] = intern_list(stops.loops, members)
        if walks.rows[row + LOOP] == stops.starts.size:
            _add_stops(machine, stops, members)


@inner
def distance_in_loop(machine: Machine, row: int, follow: int) -> int:
    """The greatest distance on the way round the row's loop; ABSENT if it has none that may be passed over.

    It may not be if the rule can end here and be followed by one of its characters: those nodes are exits.
    """
    walks, sets = machine.walks, machine.automaton.symbol_sets
    if walks.rows[row + LOOP] < 0:
        return ABSENT
    members = view(stops_at(walks.loops.stops_address).loops.values, 3 * walks.rows[row + LOOP], 3)
    distance, lead_bytes = machine.stacks.distance[walks.rows[row]], -1 if members[_NOT_ASCII] else 0
    if (
        distance == 0
        and sets[follow] & members[0] | sets[follow + 1] & members[1] | sets[follow + 3] & lead_bytes
    ):
        return ABSENT
    return walks.loops.other_farthest[walks.rows[row + OTHERS]] if members[_NOT_ASCII] else distance


@inner
def first_stop_after(stops: Stops, loop: int, node: int) -> int:
    low, high = (
        stops.starts[loop],
        stops.starts[loop + 1] if loop + 1 < stops.starts.size else stops.nodes.size,
    )
    while low < high:
        middle = (low + high) >> 1
        if high_of(stops.nodes[middle]) <= node:
            low = middle + 1
        else:
            high = middle
    return low
