"""Finishing within a budget of tokens.

A state's distance counts bytes, so it bounds the tokens needed to finish, but loosely. Its *greedy ending*
is tighter: of the tokens in which every byte lowers the distance, take the one that lowers it most, and
repeat. The rest of a greedy ending is the greedy ending of the next state. So a mask that keeps just the
tokens whose next state's ending fits is never empty.
"""

from __future__ import annotations

from grammarc_runtime.kernels.containers import append_copies
from grammarc_runtime.kernels.jit import inner, kernel
from grammarc_runtime.kernels.machine import DEAD, ENDED_BY_NAME, UNKNOWN, Machine, machine_at
from grammarc_runtime.kernels.masking import allow_ending
from grammarc_runtime.kernels.matching import is_end_token, read_token
from grammarc_runtime.kernels.parsing import is_complete, step, unite
from grammarc_runtime.kernels.walking import DEAD_ROW, next_row, prepare_walk, row_of
from grammarc_runtime.tokens.tables import NO_CLASS, UNREACHABLE, Int32s

# An ending of more bytes than this is not followed token by token if it fits even byte by byte.
_LONG_ENDING = 1024


@inner
def _greedy_token(machine: Machine, state: int) -> int:
    """The first token of the state's greedy ending, or UNKNOWN if no token lowers its distance."""
    automaton, trie, walks, distances = (
        machine.automaton,
        machine.trie,
        machine.walks,
        machine.stacks.distance,
    )
    best, nearest = UNKNOWN, distances[state]
    prepare_walk(machine)
    walks.path_rows[0] = row_of(machine, state)
    node = 0
    while node < trie.end.size and nearest > 0:
        depth = trie.depth[node]
        machine.work += 1
        above = walks.path_rows[depth - 1]
        row = next_row(machine, above, trie.byte[node])
        distance = UNREACHABLE if row == DEAD_ROW else distances[walks.rows[row]]
        too_short = best != UNKNOWN and distance - (trie.longest[node] - depth) >= nearest
        if distance >= distances[walks.rows[above]] or too_short:
            node = trie.end[node]
            continue
        if distance < nearest and trie.rank[node] < trie.rank[node + 1]:
            best, nearest = trie.ranked_tokens[trie.rank[node]], distance
        walks.path_rows[depth] = row
        node += 1
    for run in range(automaton.class_run_symbol.size):
        if automaton.class_run_symbol[run] != NO_CLASS:
            distance = distances[step(machine, state, automaton.class_run_symbol[run])]
            if distance < nearest:
                best, nearest = automaton.class_run_starts[run], distance
    return best


@inner
def _make_room(machine: Machine) -> None:
    memo = machine.memo
    lacking = machine.stacks.distance.size - memo.ending_next.size
    append_copies(memo.ending_next, lacking, UNKNOWN)
    append_copies(memo.ending_token, lacking, UNKNOWN)
    append_copies(memo.ending_length, lacking, UNKNOWN)


@inner
def _ending_length(machine: Machine, start: int, most: int) -> int:
    """The length of the state's greedy ending if that is at most `most`, and otherwise something larger."""
    memo = machine.memo
    _make_room(machine)
    state, length = start, 0
    while memo.ending_length[state] == UNKNOWN:
        if state == DEAD or is_complete(machine, state):
            memo.ending_length[state] = UNREACHABLE if state == DEAD else 0
            break
        if length >= most:
            return UNREACHABLE
        if memo.ending_next[state] == UNKNOWN:
            token = _greedy_token(machine, state)
            target = DEAD if token == UNKNOWN else read_token(machine, state, token)
            _make_room(machine)
            memo.ending_next[state], memo.ending_token[state] = target, token
        state, length = memo.ending_next[state], length + 1
    length += memo.ending_length[state]
    state = start
    while memo.ending_length[state] == UNKNOWN:
        memo.ending_length[state] = length
        state, length = memo.ending_next[state], length - 1
    return memo.ending_length[start]


@inner
def _write_successors(machine: Machine, state: int, successors: Int32s) -> None:
    """Set `successors[token]` as `read_token` would, except that an end token must be named."""
    automaton, trie, walks = machine.automaton, machine.trie, machine.walks
    for token in range(successors.size):
        successors[token] = DEAD
    prepare_walk(machine)
    walks.path_rows[0] = row_of(machine, state)
    node = 0
    while node < trie.end.size:
        row = next_row(machine, walks.path_rows[trie.depth[node] - 1], trie.byte[node])
        if row == DEAD_ROW:
            node = trie.end[node]
            continue
        for rank in range(trie.rank[node], trie.rank[node + 1]):
            successors[trie.ranked_tokens[rank]] = walks.rows[row]
        walks.path_rows[trie.depth[node]] = row
        node += 1
    machine.work += successors.size
    for run in range(automaton.class_run_symbol.size):
        symbol = automaton.class_run_symbol[run]
        as_whole = DEAD if symbol == NO_CLASS else step(machine, state, symbol)
        if as_whole != DEAD:
            for token in range(automaton.class_run_starts[run], automaton.class_run_starts[run + 1]):
                ends = is_end_token(machine, token)
                successors[token] = ENDED_BY_NAME if ends else unite(machine, successors[token], as_whole)


@kernel
def write_successors(address: int, state: int, successors: Int32s) -> None:
    _write_successors(machine_at(address), state, successors)


@kernel
def ending_length(address: int, state: int, most: int) -> int:
    return _ending_length(machine_at(address), state, most)


@kernel
def write_ending(address: int, state: int, tokens: Int32s) -> None:
    """`tokens` must have the length that `ending_length` gave."""
    memo = machine_at(address).memo
    for index in range(tokens.size):
        tokens[index], state = memo.ending_token[state], memo.ending_next[state]


@kernel
def fill_within(address: int, state: int, tokens_left: int, successors: Int32s, mask: Int32s) -> None:
    """The mask of the tokens after which a greedy ending fits. The state must have a recipe already."""
    machine = machine_at(address)
    memo = machine.memo
    _write_successors(machine, state, successors)
    _make_room(machine)
    for word in range(mask.size):
        mask[word] = 0
    longest = -1
    for token in range(successors.size):
        if successors[token] != DEAD:
            length = memo.ending_length[successors[token]]
            if length == UNKNOWN:
                length = machine.stacks.distance[successors[token]]
                if not _LONG_ENDING < length < tokens_left:
                    length = _ending_length(machine, successors[token], tokens_left - 1)
            longest = max(longest, length)
            if length < tokens_left:
                mask[token >> 5] |= 1 << (token & 31)
    allow_ending(machine, state, mask)
    # This is tighter than the bound in bytes, so later visits can use the plain mask for longer.
    recipe = memo.recipe_of[state]
    memo.recipes[recipe] = min(memo.recipes[recipe], longest)
