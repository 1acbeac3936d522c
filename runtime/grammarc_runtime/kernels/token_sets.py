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
from grammarc_runtime.tables import NO_BASE, NO_TOKENS, Int32s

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
def _allow(bits: Int32s, token: int) -> None:
    bits[token >> 5] |= 1 << (token & 31)


@inner
def intern_tokens(machine: Machine, runs: Int64Vector) -> int:
    """The token set of `runs`. A negative value ~i among them stands for the tokens of class run i."""
    if runs.size == 0:
        return NO_TOKENS
    walks, class_starts = machine.walks, machine.automaton.class_run_starts
    key = intern_list(walks.lists, runs)
    known = find_key(walks.converted, key)
    if known != ABSENT:
        return walks.converted_tokens[known]
    refill(walks.bits, machine.mask_words, 0)
    bits = view(walks.bits, 0, machine.mask_words)
    for index in range(runs.size):
        run = runs[index]
        if run < 0:
            for token in range(class_starts[~run], class_starts[~run + 1]):
                _allow(bits, token)
        else:
            for rank in range(high_of(run), low_of(run)):
                _allow(bits, machine.trie.ranked_tokens[rank])
    tokens = _intern_bits(machine)
    push(walks.converted_tokens, tokens)
    add_key(walks.converted, key)
    return tokens
