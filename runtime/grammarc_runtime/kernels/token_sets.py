"""Storing a set of tokens as a shared bitset and the words in which it differs (see `MaskTable`)."""

from __future__ import annotations

from grammarc_runtime.kernels.containers import (
    ABSENT,
    add_key,
    find_key,
    high_of,
    intern_list,
    low_of,
    pair,
    push,
    refill,
)
from grammarc_runtime.kernels.jit import inner
from grammarc_runtime.kernels.machine import Machine
from grammarc_runtime.kernels.records import Int64Vector, view
from grammarc_runtime.tokens.tables import NO_BASE, NO_TOKENS, UNBOUNDED

_BASES_TRIED = 64


@inner
def _differences(machine: Machine, base: int, enough: int) -> int:
    """How many words of `walks.bits` differ from the base's, counting little further than `enough`."""
    words, count = machine.mask_words, 0
    for start in range(0, words, 256):
        length = min(256, words - start)
        bits = view(machine.walks.bits, start, length)
        if base == NO_BASE:
            for word in range(length):
                count += bits[word] != 0
        else:
            other = view(machine.table.bases, base * words + start, length)
            for word in range(length):
                count += bits[word] != other[word]
        if count > enough:
            break
    return count


@inner
def _choose_base(machine: Machine) -> int:
    """The nearest recent base, or a new one if a patch would be slower to apply than a bitset."""
    bases, words = machine.table.bases, machine.mask_words
    count, fewest, nearest = bases.size // words, words // 8, bases.size // words
    if _differences(machine, NO_BASE, fewest) <= fewest:
        return NO_BASE
    for base in range(max(0, count - _BASES_TRIED), count):
        differences = _differences(machine, base, fewest)
        if differences <= fewest:
            fewest, nearest = differences, base
    if nearest == count:
        for word in range(words):
            push(bases, machine.walks.bits[word])
    return nearest


@inner
def _intern_bits(machine: Machine) -> int:
    patch, words = machine.walks.patch, machine.mask_words
    base = _choose_base(machine)
    refill(patch, 1, base)
    bits = view(machine.walks.bits, 0, words)
    for word in range(words):
        if bits[word] != (0 if base == NO_BASE else machine.table.bases[base * words + word]):
            push(patch, pair(word, low_of(bits[word])))
    return intern_list(machine.table.token_sets, patch)


@inner
def _edge_of(runs: Int64Vector, count: int, index: int) -> int:
    """The starts and ends of the first `count` runs, in order, then a rank past them all."""
    if index >= 2 * count:
        return UNBOUNDED
    return low_of(runs[index >> 1]) if index & 1 else high_of(runs[index >> 1])


@inner
def _list_changes(machine: Machine, runs: Int64Vector, count: int) -> int:
    """List the edges of the runs in which `bits_runs` and `runs` differ, and return how many tokens do."""
    old, changes = machine.walks.bits_runs, machine.walks.changes
    changes.size = old_index = index = tokens = 0
    while old_index < 2 * old.size or index < 2 * count:
        old_edge, edge = _edge_of(old, old.size, old_index), _edge_of(runs, count, index)
        old_index += old_edge <= edge
        index += edge <= old_edge
        if old_edge != edge:
            push(changes, min(old_edge, edge))
            tokens = min(old_edge, edge) - tokens
    return tokens


@inner
def _convert_runs(machine: Machine, runs: Int64Vector, count: int) -> None:
    """Make `walks.bits` the bitset of the first `count` runs. Neighbouring states differ in few tokens."""
    walks, tokens = machine.walks, 0
    for index in range(count):
        tokens += low_of(runs[index]) - high_of(runs[index])
    if walks.bits.size == 0 or _list_changes(machine, runs, count) > tokens:
        refill(walks.bits, machine.mask_words, 0)
        walks.bits_runs.size = 0
        _list_changes(machine, runs, count)
    bits, ranked_tokens = view(walks.bits, 0, machine.mask_words), machine.trie.ranked_tokens
    for index in range(0, walks.changes.size, 2):
        for rank in range(walks.changes[index], walks.changes[index + 1]):
            bits[ranked_tokens[rank] >> 5] ^= 1 << (ranked_tokens[rank] & 31)
    walks.bits_runs.size = 0
    for index in range(count):
        push(walks.bits_runs, runs[index])


@inner
def intern_tokens(machine: Machine, runs: Int64Vector) -> int:
    """The token set of `runs`. After them may come values ~i, each for the tokens of class run i."""
    if runs.size == 0:
        return NO_TOKENS
    walks, class_starts = machine.walks, machine.automaton.class_run_starts
    key = intern_list(walks.lists, runs)
    known = find_key(walks.converted, key)
    if known != ABSENT:
        return walks.converted_tokens[known]
    count = runs.size
    while count > 0 and runs[count - 1] < 0:
        count -= 1
    _convert_runs(machine, runs, count)
    for index in range(count, runs.size):
        for token in range(class_starts[~runs[index]], class_starts[~runs[index] + 1]):
            walks.bits[token >> 5] |= 1 << (token & 31)
    tokens = _intern_bits(machine)
    if count < runs.size:
        walks.bits.size = 0  # They hold more than `bits_runs` says.
    push(walks.converted_tokens, tokens)
    add_key(walks.converted, key)
    return tokens
