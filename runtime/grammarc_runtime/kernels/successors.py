"""Where each token leads from a parser state, within a bounded effort."""

from __future__ import annotations

from grammarc_runtime.kernels.containers import append_copies
from grammarc_runtime.kernels.fresh_rows import FIRST_ROW, NO_ROW, begin_walk, cell_of, row_for
from grammarc_runtime.kernels.jit import Int32Rows, inner, kernel
from grammarc_runtime.kernels.machine import DEAD, ENDED, ENDED_BY_NAME, UNKNOWN, Machine, machine_at
from grammarc_runtime.kernels.matching import is_end_token
from grammarc_runtime.kernels.parsing import effort, step, unite
from grammarc_runtime.kernels.records import view
from grammarc_runtime.tokens.tables import NO_CLASS, Int32s, Int64s

# A state that is new to a walk may be new to the engine, and so take fresh memory.
_EFFORT_PER_STATE = 512


@inner
def _has(mask: Int32s, token: int) -> bool:
    word: int = mask[token >> 5]
    return word >> (token & 31) & 1 != 0


@inner
def _fill_cell(machine: Machine, row: int, byte: int, deadline: int) -> int:
    """The row that the byte leads to, or UNKNOWN if it is too late to work that out."""
    if effort(machine) >= deadline:
        return UNKNOWN
    cells = machine.memo.rows.cells
    next_new = cells.size
    target = row_for(machine, step(machine, cells[row], byte))
    cells[cell_of(machine, row, byte)] = target
    if target == next_new:
        machine.stacks.overhead += _EFFORT_PER_STATE
    return target


@inner
def _walk_trie(machine: Machine, successors: Int32s, deadline: int) -> bool:
    """Returns whether it got to the end."""
    trie, cells = machine.trie, machine.memo.rows.cells
    path = view(machine.memo.rows.path, 0, machine.memo.rows.path.size)
    node_bytes, depths = view(trie.byte, 0, trie.byte.size), view(trie.depth, 0, trie.depth.size)
    node = 0
    while node < depths.size:
        above = path[depths[node] - 1]
        row = cells[cell_of(machine, above, node_bytes[node])]
        if row == UNKNOWN:
            row = _fill_cell(machine, above, node_bytes[node], deadline)
            if row == UNKNOWN:
                return False
        if row == NO_ROW:
            node = trie.end[node]
            continue
        for rank in range(trie.rank[node], trie.rank[node + 1]):
            successors[trie.ranked_tokens[rank]] = cells[row]
        path[depths[node]] = row
        node += 1
    return True


@inner
def _walk_in_order(machine: Machine, mask: Int32s, successors: Int32s, deadline: int) -> None:
    """Slower than the trie, but better to cut short: tokenizers give the commonest tokens the lowest ids."""
    automaton, offsets, cells = machine.automaton, machine.token_offsets, machine.memo.rows.cells
    for run in range(automaton.class_run_symbol.size):
        if automaton.class_run_listed[run]:
            continue
        for token in range(automaton.class_run_starts[run], automaton.class_run_starts[run + 1]):
            if successors[token] == DEAD and _has(mask, token) and offsets[token] < offsets[token + 1]:
                row, offset = FIRST_ROW, offsets[token]
                while row >= 0 and offset < offsets[token + 1]:
                    byte = machine.token_text[offset]
                    known = cells[cell_of(machine, row, byte)]
                    row = _fill_cell(machine, row, byte, deadline) if known == UNKNOWN else known
                    offset += 1
                if row != NO_ROW:
                    successors[token] = UNKNOWN if row == UNKNOWN else cells[row]


@inner
def _add_whole_tokens(machine: Machine, state: int, successors: Int32s, deadline: int) -> None:
    automaton = machine.automaton
    for run in range(automaton.class_run_symbol.size):
        symbol = automaton.class_run_symbol[run]
        as_whole = DEAD if symbol == NO_CLASS else step(machine, state, symbol)
        if as_whole == DEAD:
            continue
        as_text, united = DEAD, as_whole
        for token in range(automaton.class_run_starts[run], automaton.class_run_starts[run + 1]):
            if successors[token] != as_text:
                as_text = successors[token]
                is_lost = as_text == UNKNOWN or (as_text != DEAD and effort(machine) >= deadline)
                united = UNKNOWN if is_lost else unite(machine, as_text, as_whole)
            successors[token] = ENDED_BY_NAME if is_end_token(machine, token) else united


@kernel
def list_successors(
    address: int, state: int, mask: Int32s, allowance: int, choices: Int32s, found: Int32Rows
) -> int:
    """List the distinct states that the tokens of `mask` lead to, and return how many there are.

    Row 0 of `found` gets the states, and row 1 the first token that leads to each, in order of that token.
    `choices`, which must be zeros, gets each token's place in the list. Tokens that the allowance of effort
    did not reach are listed as leading to DEAD.
    """
    machine = machine_at(address)
    begin_walk(machine, state)
    began = effort(machine)
    if not _walk_trie(machine, choices, began + allowance * 2 // 3):
        _walk_in_order(machine, mask, choices, began + allowance)
    _add_whole_tokens(machine, state, choices, effort(machine) + allowance // 3)
    if machine.stacks.distance[state] == 0:
        for index in range(machine.end_tokens.size):
            if choices[machine.end_tokens[index]] == DEAD:
                choices[machine.end_tokens[index]] = ENDED
    machine.work += choices.size
    places, count = machine.memo.endings.place, 0
    append_copies(places, machine.stacks.distance.size - places.size, 0)
    for word in range(machine.mask_words):
        if mask[word] == 0:
            continue
        for token in range(32 * word, min(32 * word + 32, choices.size)):
            if _has(mask, token):
                target = max(choices[token], DEAD)
                # A place that is left over from another list fails this test.
                if places[target] >= count or found[0, places[target]] != target:
                    found[0, count], found[1, count] = target, token
                    places[target] = count
                    count += 1
                choices[token] = places[target]
            else:
                choices[token] = 0
    return count


@kernel
def keep_fitting(choices: Int32s, lengths: Int64s, most: int, mask: Int32s) -> None:
    """Remove the tokens whose choice has an ending longer than `most`."""
    for word in range((choices.size + 31) >> 5):
        if mask[word] != 0:
            fitting = 0
            for bit in range(min(32, choices.size - 32 * word)):
                fitting |= int(lengths[choices[32 * word + bit]] <= most) << bit
            mask[word] &= fitting
