"""Merging the equivalent states of a rule, as `grammar.graphs.equivalent_states` does in plain Python.

States are merged into *blocks*, by their *signature*: which labels lead to which blocks. Those from which no
loop can be reached are settled in one pass, from the ends backwards. The rest are one block at first, which
is split for as long as signatures differ. A state is *stale* when a successor has changed block, so that it
now differs from those of its block that are not.
"""

from __future__ import annotations

from grammarc.compiling.automaton.kernels.symbol_sets import EITHER, combine
from grammarc.compiling.automaton.kernels.workspace import (
    Blocks,
    Workspace,
    add_edge,
    edges_of,
    end_fsa,
    end_state,
    is_final,
    size_of,
    workspace_at,
)
from grammarc_runtime.kernels.containers import (
    ABSENT,
    add_key,
    clear_keys,
    clear_links,
    clear_lists,
    high_of,
    intern_list,
    link,
    low_of,
    pair,
    push,
    refill,
    sort_unique,
)
from grammarc_runtime.kernels.jit import inner, kernel

# Added to a label, so that it fits in the low half of a pair.
_LABEL_OFFSET = 1 << 31


@inner
def _write_signature(space: Workspace, fsa: int, state: int) -> None:
    """The state's edges as `block << 32 | label`, with one label for all the symbols that lead to a block."""
    signature = space.blocks.signature
    signature.size = kept = 0
    for index in edges_of(space, fsa, state):
        edge = space.edges[index]
        push(signature, pair(space.blocks.block[low_of(edge)], high_of(edge) + _LABEL_OFFSET))
    sort_unique(signature)
    for index in range(signature.size):
        edge, last = signature[index], signature[max(kept - 1, 0)]
        # Calls sort first, so after the symbols of a block come only more symbols.
        if kept > 0 and high_of(edge) == high_of(last) and low_of(last) >= _LABEL_OFFSET:
            label = combine(space.sets, low_of(last) - _LABEL_OFFSET, low_of(edge) - _LABEL_OFFSET, EITHER)
            signature[kept - 1] = pair(high_of(edge), label + _LABEL_OFFSET)
        else:
            signature[kept] = edge
            kept += 1
    signature.size = kept


@inner
def _number_signature(space: Workspace, fsa: int, state: int, home: int) -> int:
    _write_signature(space, fsa, state)
    push(space.blocks.signature, 2 * home + is_final(space, fsa, state))
    return intern_list(space.blocks.signatures, space.blocks.signature)


@inner
def _settle_loopless(space: Workspace, fsa: int) -> None:
    """Give their blocks to the states that reach no loop. Such a block lists only its first member."""
    blocks, sources, ready, size = space.blocks, space.paths.sources, space.paths.queue, size_of(space, fsa)
    clear_links(sources, size)
    clear_lists(blocks.signatures)
    refill(blocks.block, size, ABSENT)
    blocks.members.size = blocks.starts.size = blocks.ends.size = blocks.open_edges.size = ready.size = 0
    for state in range(size):
        push(blocks.open_edges, len(edges_of(space, fsa, state)))
        for edge in edges_of(space, fsa, state):
            link(sources, low_of(space.edges[edge]), state)
        if blocks.open_edges[state] == 0:
            push(ready, state)
    while ready.size > 0:
        state = ready[ready.size - 1]
        ready.size -= 1
        blocks.block[state] = _number_signature(space, fsa, state, 0)
        if blocks.block[state] == blocks.starts.size:
            push(blocks.starts, blocks.members.size)
            push(blocks.members, state)
            push(blocks.ends, blocks.members.size)
        at = sources.first[state]
        while at != ABSENT:
            source, at = sources.value[at], sources.next[at]
            blocks.open_edges[source] -= 1
            if blocks.open_edges[source] == 0:
                push(ready, source)


@inner
def _gather_the_rest(blocks: Blocks) -> None:
    """Into one block, in which every state is stale."""
    refill(blocks.place, blocks.block.size, 0)
    refill(blocks.is_stale, blocks.block.size, 0)
    push(blocks.starts, blocks.members.size)
    for state in range(blocks.block.size):
        if blocks.block[state] == ABSENT:
            blocks.block[state], blocks.place[state] = blocks.ends.size, blocks.members.size
            push(blocks.members, state)
            push(blocks.stale, state)
    push(blocks.ends, blocks.members.size)


@inner
def _group_stale_states(space: Workspace, fsa: int) -> None:
    blocks = space.blocks
    clear_lists(blocks.signatures)
    clear_links(blocks.with_signature, blocks.stale.size)
    for index in range(blocks.stale.size):
        state = blocks.stale[index]
        blocks.is_stale[state], home = 0, blocks.block[state]
        if blocks.ends[home] - blocks.starts[home] > 1:
            link(blocks.with_signature, _number_signature(space, fsa, state, home), state)
    blocks.stale.size = 0


@inner
def _split_off(space: Workspace, group: int) -> None:
    """Part the states that have one signature from the rest of their block."""
    blocks, sources = space.blocks, space.paths.sources
    at = blocks.with_signature.first[group]
    home = blocks.block[blocks.with_signature.value[at]]
    start, end = blocks.starts[home], blocks.ends[home]
    cut = end
    while at != ABSENT:
        cut -= 1
        state, other = blocks.with_signature.value[at], blocks.members[cut]
        blocks.members[blocks.place[state]], blocks.place[other] = other, blocks.place[state]
        blocks.members[cut], blocks.place[state] = state, cut
        at = blocks.with_signature.next[at]
    if cut == start:
        return
    # As in Hopcroft's algorithm the smaller part moves, so no state moves more than log n times.
    if end - cut <= cut - start:
        blocks.ends[home] = start = cut
    else:
        blocks.starts[home] = end = cut
    for index in range(start, end):
        blocks.block[blocks.members[index]] = blocks.starts.size
        at = sources.first[blocks.members[index]]
        while at != ABSENT:
            if not blocks.is_stale[sources.value[at]]:
                blocks.is_stale[sources.value[at]] = 1
                push(blocks.stale, sources.value[at])
            at = sources.next[at]
    push(blocks.starts, start)
    push(blocks.ends, end)


@inner
def _write_blocks(space: Workspace, fsa: int) -> None:
    """Breadth first, taking the edges in order of their calls, and then of their highest symbols."""
    blocks, sets = space.blocks, space.sets
    clear_keys(blocks.numbers)
    done = add_key(blocks.numbers, blocks.block[0])
    while done < blocks.numbers.keys.size:
        state = blocks.members[blocks.starts[blocks.numbers.keys[done]]]
        _write_signature(space, fsa, state)
        blocks.order.size = 0
        for index in range(blocks.signature.size):
            label = low_of(blocks.signature[index]) - _LABEL_OFFSET
            rank = label if label < 0 else low_of(sets.ranges[sets.range_starts[label + 1] - 1])
            push(blocks.order, pair(rank, index))
        sort_unique(blocks.order)
        for index in range(blocks.order.size):
            edge = blocks.signature[low_of(blocks.order[index])]
            add_edge(space, low_of(edge) - _LABEL_OFFSET, add_key(blocks.numbers, high_of(edge)))
        end_state(space, is_final(space, fsa, state))
        done += 1


@kernel
def minimize(address: int, fsa: int) -> int:
    """The smallest equivalent of a deterministic rule, numbered so that equal rules come out identical.

    A nondeterministic rule stays equivalent, but may not become as small as it could be.
    """
    space = workspace_at(address)
    _settle_loopless(space, fsa)
    _gather_the_rest(space.blocks)
    while space.blocks.stale.size > 0:
        _group_stale_states(space, fsa)
        for group in range(space.blocks.signatures.hashes.size):
            _split_off(space, group)
    _write_blocks(space, fsa)
    return end_fsa(space)
