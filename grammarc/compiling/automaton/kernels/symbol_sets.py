"""Sets of symbols, interned so that a set is one number and equal sets are equal numbers."""

from __future__ import annotations

from numba.cpython.unsafe.numbers import trailing_zeros

from grammarc.compiling.automaton.kernels.workspace import EPSILON, SymbolSets
from grammarc_runtime.kernels.containers import intern_list, pair, push, refill
from grammarc_runtime.kernels.jit import inner
from grammarc_runtime.kernels.records import Int32Vector

BOTH, EITHER, ONLY_FIRST = range(3)


@inner
def word_of(sets: SymbolSets, label: int, word: int) -> int:
    return sets.bits.values[label * sets.words + word]


@inner
def add_to_new(sets: SymbolSets, label: int) -> None:
    for word in range(sets.words):
        sets.new[word] |= word_of(sets, label, word)


@inner
def intern_set(sets: SymbolSets) -> int:
    """The number of the set whose words are in `sets.new`."""
    label = intern_list(sets.bits, sets.new)
    if label == sets.range_starts.size - 1:
        low, carry = 0, 0
        for word in range(sets.words + 1):
            bits = sets.new[word] if word < sets.words else 0
            # A bit is set here where a range begins, and just past where it ends.
            changes, carry = bits ^ (bits << 1 | carry), bits >> 63 & 1
            while changes != 0:
                bit = trailing_zeros(changes)
                if bits >> bit & 1:
                    low = 64 * word + bit
                else:
                    push(sets.ranges, pair(low, 64 * word + bit - 1))
                changes &= changes - 1
        push(sets.range_starts, sets.ranges.size)
    return label


@inner
def ranges_of(sets: SymbolSets, label: int) -> range:
    """Indexes of `sets.ranges`."""
    return range(sets.range_starts[label], sets.range_starts[label + 1])


@inner
def overlap(sets: SymbolSets, first: int, second: int) -> bool:
    shared = 0
    for word in range(sets.words):
        shared |= word_of(sets, first, word) & word_of(sets, second, word)
    return shared != 0


@inner
def combine(sets: SymbolSets, first: int, second: int, keep: int) -> int:
    """The set of the symbols that are in BOTH, in EITHER, or in ONLY_FIRST."""
    refill(sets.new, sets.words, 0)
    is_first = is_second = True
    for word in range(sets.words):
        one, other = word_of(sets, first, word), word_of(sets, second, word)
        bits = one & other if keep == BOTH else one | other if keep == EITHER else one & ~other
        sets.new[word] = bits
        is_first &= bits == one
        is_second &= bits == other
    return first if is_first else second if is_second else intern_set(sets)


@inner
def refine(sets: SymbolSets, parts: Int32Vector, label: int) -> None:
    """Split and add to the disjoint sets `parts`, so that `label` is a union of some of them."""
    for index in range(parts.size):
        part = parts[index]
        if label == EPSILON:
            return
        if overlap(sets, part, label):
            common = parts[index] = combine(sets, part, label, BOTH)
            if common != part:
                push(parts, combine(sets, part, label, ONLY_FIRST))
            label = combine(sets, label, common, ONLY_FIRST)
    if label != EPSILON:
        push(parts, label)
