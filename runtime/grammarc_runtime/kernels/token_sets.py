"""Storing a set of tokens as a shared bitset and the words in which it differs (see `MaskTable`)."""

from __future__ import annotations

from grammarc_runtime.kernels.containers import (
    add_key,
    extend,
    high_of,
    intern_list,
    low_of,
    pair,
    push,
    refill,
    sort_unique,
)
from grammarc_runtime.kernels.jit import inner
from grammarc_runtime.kernels.machine import Machine
from grammarc_runtime.kernels.records import Int64Vector, view
from grammarc_runtime.tokens.tables import NO_BASE, NO_TOKENS, UNBOUNDED

_BASES_TRIED = 64
_BLOCK_WORDS, _BLOCK_WORK = 128, 6
# Sorting this many tokens takes about as long as scanning a bitset.
_FEW_TOKENS = 96


@inner
def _differences(machine: Machine, base: int, start: int) -> int:
    """How many words of `walks.bits` differ from the base's, in the block that begins at `start`."""
    words, count = machine.mask_words, 0
    length = min(_BLOCK_WORDS, words - start)
    bits = view(machine.walks.bits, start, length)
    machine.work += _BLOCK_WORK
    if base == NO_BASE:
        for word in range(length):
            count += bits[word] != 0
    else:
        other = view(machine.table.bases, base * words + start, length)
        for word in range(length):
            count += bits[word] != other[word]
    return count


@inner
def _all_differences(machine: Machine, base: int, enough: int) -> int:
    """The same for every block, counting little further than `enough`."""
    count = start = 0
    while start < machine.mask_words and count <= enough:
        count += _differences(machine, base, start)
        start += _BLOCK_WORDS
    return count


@inner
def _choose_base(machine: Machine) -> int:
    """The nearest recent base, or a new one if a patch would be slower to apply than a bitset."""
    bases, words = machine.table.bases, machine.mask_words
    count, fewest, nearest = bases.size // words, words // 8, bases.size // words
    if _all_differences(machine, NO_BASE, fewest) <= fewest:
        return NO_BASE
    for base in range(max(0, count - _BASES_TRIED), count):
        differences = _all_differences(machine, base, fewest)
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
    for start in range(0, words, _BLOCK_WORDS):
        if _differences(machine, base, start) > 0:
            for word in range(start, min(start + _BLOCK_WORDS, words)):
                bits = machine.walks.bits[word]
                if bits != (0 if base == NO_BASE else machine.table.bases[base * words + word]):
                    push(patch, pair(word, low_of(bits)))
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
def _convert_runs(machine: Machine, runs: Int64Vector, count: int, tokens: int) -> None:
    """Make `walks.bits` the bitset of the first `count` runs, which hold that many `tokens`.

    It is changed from the nearest of three: the last one made, the empty one and the full one.
    """
    walks, trie, words = machine.walks, machine.trie, machine.mask_words
    others = trie.ranked_tokens.size - tokens
    if walks.bits.size == 0 or _list_changes(machine, runs, count) > min(tokens, others):
        refill(walks.bits, words, 0)
        walks.bits_runs.size = 0
        if others < tokens:
            push(walks.bits_runs, pair(0, trie.ranked_tokens.size))
            for word in range(trie.all_tokens.size):
                walks.bits[word] = trie.all_tokens[word]
        _list_changes(machine, runs, count)
    bits = view(walks.bits, 0, words)
    for index in range(0, walks.changes.size, 2):
        changed = walks.changes[index + 1] - walks.changes[index]
        for token in view(trie.ranked_tokens, walks.changes[index], changed):
            bits[token >> 5] ^= 1 << (token & 31)
        machine.work += 4 + changed // 2
    walks.bits_runs.size = 0
    extend(walks.bits_runs, runs, 0, count)


@inner
def _intern_few(machine: Machine, runs: Int64Vector) -> int:
    """A set with no base, made without a bitset."""
    tokens, patch = machine.walks.changes, machine.walks.patch
    tokens.size = 0
    for index in range(runs.size):
        for rank in range(high_of(runs[index]), low_of(runs[index])):
            push(tokens, machine.trie.ranked_tokens[rank])
    sort_unique(tokens)
    refill(patch, 1, NO_BASE)
    for index in range(tokens.size):
        word = tokens[index] >> 5
        if high_of(patch[patch.size - 1]) != word:
            push(patch, pair(word, 0))
        patch[patch.size - 1] |= 1 << (tokens[index] & 31)
    machine.work += 4 * tokens.size
    return intern_list(machine.table.token_sets, patch)


@inner
def intern_tokens(machine: Machine, runs: Int64Vector) -> int:
    """The token set of `runs`. After them may come values ~i, each for the tokens of class run i."""
    if runs.size == 0:
        return NO_TOKENS
    walks, class_starts = machine.walks, machine.automaton.class_run_starts
    converted = add_key(walks.converted, intern_list(walks.lists, runs))
    if converted < walks.converted_tokens.size:
        return walks.converted_tokens[converted]
    count = tokens = 0
    while count < runs.size and runs[count] >= 0:
        tokens += low_of(runs[count]) - high_of(runs[count])
        count += 1
    if count == runs.size and tokens <= min(_FEW_TOKENS, machine.mask_words // 8):
        push(walks.converted_tokens, _intern_few(machine, runs))
        return walks.converted_tokens[converted]
    _convert_runs(machine, runs, count, tokens)
    for index in range(count, runs.size):
        for token in range(class_starts[~runs[index]], class_starts[~runs[index] + 1]):
            walks.bits[token >> 5] |= 1 << (token & 31)
        machine.work += (class_starts[~runs[index] + 1] - class_starts[~runs[index]]) // 4
    push(walks.converted_tokens, _intern_bits(machine))
    if count < runs.size:
        walks.bits.size = 0  # They hold more than `bits_runs` says.
    return walks.converted_tokens[converted]
