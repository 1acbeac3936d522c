"""Finishing within a budget of tokens.

A state's distance counts bytes, so it bounds the tokens needed to finish, but loosely. Its *greedy ending*
is tighter: of the tokens in which every byte lowers the distance, take the one that lowers it most, and
repeat. A costly state is simplified before each choice (see `shortest`).

Endings are memoized as *links* from state to state, each with the effort that it took. A round is charged
that effort for each link that it uses, whether or not the link was there already. So a round that runs out of
its allowance does so at the same place, whatever earlier rounds have left behind.
"""

from __future__ import annotations

from grammarc_runtime.kernels.containers import ABSENT, add_key, find_key, push
from grammarc_runtime.kernels.fresh_rows import NO_ROW, begin_walk, cell_of, row_for
from grammarc_runtime.kernels.jit import inner, kernel
from grammarc_runtime.kernels.machine import DEAD, UNKNOWN, Charged, Machine, machine_at
from grammarc_runtime.kernels.matching import class_run_of, read_token
from grammarc_runtime.kernels.parsing import effort, intern_stacks, is_complete, load_state, read_symbol, step
from grammarc_runtime.kernels.shortest import rejoin_stack, simplified, split_stack, trim_items
from grammarc_runtime.tokens.tables import LONE_BYTE_COST, NO_CLASS, UNREACHABLE, Int32s, Int64s

PAUSED = -1

# A unit of effort takes some nanoseconds. A call pauses after this much, to let signals and threads in.
_EFFORT_PER_CALL = 1_000_000
# Past this much parsing, the search for a token settles for the best so far.
_EFFORT_PER_SEARCH = 500_000
# Simplifying a state is charged at a flat rate, as what it takes depends on the memo.
_EFFORT_PER_LINK = 500


@inner
def _step_nearer(machine: Machine, state: int, byte: int) -> int:
    """Where the byte leads if it lowers the distance, and otherwise DEAD."""
    distances = machine.stacks.distance
    load_state(machine, state)
    read_symbol(machine, byte)
    if distances[state] < LONE_BYTE_COST:
        trim_items(machine, distances[state] - 1)
    if machine.stacks.items.size == 0:
        return DEAD
    target = intern_stacks(machine, machine.stacks.items)
    return target if distances[target] < distances[state] else DEAD


@inner
def _read_greedy(machine: Machine, state: int, token: int) -> int:
    """`read_token` for a token that lowers the distance at every byte, keeping only the items that do."""
    distance = machine.stacks.distance[state]
    is_only_text = machine.automaton.class_run_symbol[class_run_of(machine, token)] == NO_CLASS
    if distance >= LONE_BYTE_COST or not is_only_text:
        return read_token(machine, state, token)
    load_state(machine, state)
    for offset in range(machine.token_offsets[token], machine.token_offsets[token + 1]):
        read_symbol(machine, machine.token_text[offset])
        distance -= 1
        trim_items(machine, distance)
    return intern_stacks(machine, machine.stacks.items)


@inner
def _greedy_token(machine: Machine, state: int) -> int:
    """The token that lowers the state's distance most, or UNKNOWN if none does."""
    automaton, trie, distances = machine.automaton, machine.trie, machine.stacks.distance
    cells, path = machine.memo.rows.cells, machine.memo.rows.path
    best, nearest = UNKNOWN, distances[state]
    begin_walk(machine, state)
    node, visited, deadline = 0, 0, effort(machine) + _EFFORT_PER_SEARCH
    while node < trie.end.size and nearest > 0:
        depth, end = trie.depth[node], trie.end[node]
        visited += 1
        above, bytes_beyond = path[depth - 1], trie.longest[node] - depth
        # A byte that is a token lowers the distance by 1, so most nodes need no step to be ruled out.
        if best != UNKNOWN and nearest + bytes_beyond < distances[cells[above]] < LONE_BYTE_COST:
            node = end
            continue
        cell = cell_of(machine, above, trie.byte[node])
        if cells[cell] == UNKNOWN:
            if best != UNKNOWN and effort(machine) > deadline:
                break
            cells[cell] = row_for(machine, _step_nearer(machine, cells[above], trie.byte[node]))
        row = cells[cell]
        if row == NO_ROW or (best != UNKNOWN and distances[cells[row]] - bytes_beyond >= nearest):
            node = end
            continue
        if distances[cells[row]] < nearest and trie.rank[node] < trie.rank[node + 1]:
            best, nearest = trie.ranked_tokens[trie.rank[node]], distances[cells[row]]
        path[depth] = row
        node += 1
    machine.work += visited
    for run in range(automaton.class_run_symbol.size):
        if automaton.class_run_symbol[run] != NO_CLASS:
            distance = distances[step(machine, state, automaton.class_run_symbol[run])]
            if distance < nearest:
                best, nearest = automaton.class_run_starts[run], distance
    return best


@inner
def _record(charged: Charged, state: int, taken: int) -> int:
    add_key(charged.states, state)
    push(charged.effort, taken)
    push(charged.paid_in, 0)
    return charged.effort.size - 1


@inner
def _pay(machine: Machine, charged: Charged, index: int) -> bool:
    """Charge the round, unless it has paid for this already."""
    endings = machine.memo.endings
    if charged.paid_in[index] == endings.round:
        return False
    charged.paid_in[index] = endings.round
    endings.spent += charged.effort[index]
    return True


@inner
def _add_link(machine: Machine, state: int) -> int:
    endings = machine.memo.endings
    stretch, rest = split_stack(machine, state)
    search = find_key(endings.searches.states, stretch)
    if search == ABSENT:
        began = effort(machine)
        token = _greedy_token(machine, stretch)
        push(endings.token, token)
        push(endings.after_token, DEAD if token == UNKNOWN else _read_greedy(machine, stretch, token))
        search = _record(endings.searches, stretch, effort(machine) - began)
    machine.work += _EFFORT_PER_LINK
    push(endings.search, search)
    push(endings.target, simplified(machine, rejoin_stack(machine, endings.after_token[search], rest)))
    push(endings.length, UNKNOWN)
    return _record(endings.links, state, _EFFORT_PER_LINK)


@inner
def _ending_length(machine: Machine, start: int, most: int, allowance: int, pause_at: int) -> int:
    """The length of the state's greedy ending, or PAUSED. Its first new links are left in `endings.path`.

    It may be UNREACHABLE instead if that length is over `most`, or if the round has spent its allowance.
    """
    endings, links, path = machine.memo.endings, machine.memo.endings.links, machine.memo.endings.path
    path.size = 0
    if endings.spent > allowance:
        return UNREACHABLE
    endings.spent += _EFFORT_PER_LINK
    state, length = simplified(machine, start), 0
    while length == 0 and not is_complete(machine, state):
        if state == DEAD or path.size >= most or endings.spent > allowance:
            return UNREACHABLE
        link = find_key(links.states, state)
        if link == ABSENT:
            if effort(machine) > pause_at:
                return PAUSED
            link = _add_link(machine, state)
        if _pay(machine, links, link):
            _pay(machine, endings.searches, endings.search[link])
            endings.length[link] = UNKNOWN
        if endings.length[link] == UNKNOWN:
            endings.spent += 1
            push(path, link)
            state = endings.target[link]
        else:
            length = endings.length[link]
    for index in range(path.size):
        endings.length[path[index]] = length + path.size - index
    return length + path.size


@inner
def _fewest_tokens(machine: Machine, state: int) -> int:
    distance = machine.stacks.distance[state]
    return -(-distance // max(machine.longest_token, 1)) if distance < LONE_BYTE_COST else 0


@kernel
def measure_endings(
    address: int,
    plan: int,
    plan_most: int,
    plan_tokens: Int32s,
    states: Int32s,
    most: int,
    allowance: int,
    lengths: Int64s,
) -> tuple[int, int]:
    """Follow the greedy ending of `plan`, and then those of `states` as far as the allowance goes.

    The plan is followed for up to `plan_most` tokens, and `plan_tokens` gets as many of them as it holds. The
    others have the use of its links for nothing. `lengths` gets for each state a number of tokens that is
    enough to finish it, which is over `most` if its ending was not found to fit.

    Returns the length of the plan's ending, and all the effort that was charged. If that length is PAUSED,
    make the same call again.
    """
    machine = machine_at(address)
    endings, pause_at = machine.memo.endings, effort(machine) + _EFFORT_PER_CALL
    endings.round += 1
    endings.spent = 0
    plan_length = _ending_length(machine, plan, plan_most, UNREACHABLE, pause_at)
    if plan_length == PAUSED:
        return PAUSED, endings.spent
    for index in range(min(endings.path.size, plan_tokens.size)):
        plan_tokens[index] = endings.token[endings.search[endings.path[index]]]
    allowance += endings.spent
    for index in range(states.size):
        lengths[index] = machine.stacks.distance[states[index]]
    # First the states that do not fit byte by byte. If all fit, then those that would soon cease to.
    for soon in range(2):
        all_fit = True
        for index in range(states.size):
            distance, fewest = machine.stacks.distance[states[index]], _fewest_tokens(machine, states[index])
            if (most // 2 < distance <= most) if soon else (fewest <= most < distance):
                length = _ending_length(machine, states[index], most, allowance, pause_at)
                if length == PAUSED:
                    return PAUSED, endings.spent
                lengths[index] = min(distance, max(length, fewest))
            all_fit = all_fit and lengths[index] <= most
        if not all_fit:
            break
    return plan_length, endings.spent


@kernel
def note_longest_ending(address: int, state: int, longest: int) -> None:
    """This is tighter than the recipe's bound in bytes, so later visits can use the plain mask for longer."""
    memo = machine_at(address).memo
    recipe = memo.recipe_of[state]
    memo.recipes[recipe] = min(memo.recipes[recipe], longest)
