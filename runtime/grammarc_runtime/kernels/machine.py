"""The one record that holds a compiled grammar and everything that kernels have learnt about it.

A *stack set* is a set of parser stacks, held as sorted *items* `frame << 32 | stack set beneath`. Stack
sets are interned, so they form one shared graph, and a parser state is the number of one. A parser state
is closed under returns; calls are followed only when a symbol is read.
"""

from __future__ import annotations

from grammarc_runtime.kernels.containers import Keys, Lists, list_bytes
from grammarc_runtime.kernels.jit import inner
from grammarc_runtime.kernels.records import ByteVector, Int32Vector, Int64Vector, record_reader
from grammarc_runtime.tokens.tables import Automaton, CallSites, Trie

# The first stack sets. The last three hold only the bottom frame, so they allow only end tokens.
DEAD = 0
BOTTOM = 1
ENDED = 2
ENDED_BY_NAME = 3

UNKNOWN = -1


class Stacks:
    sets: Lists
    counted_frames: Lists
    # For each stack set: the fewest symbols that complete it, and the last closure that visited it.
    distance: Int64Vector
    visited: Int64Vector
    closures: int
    # What `machine.work` leaves out: the cost of each symbol read, and of each stack set looked up.
    overhead: int
    # Scratch space for one step.
    items: Int64Vector
    moved: Int64Vector
    gathered: Int64Vector
    callers: Int64Vector
    call_queue: Int64Vector
    frame: Int64Vector


class Selecting:
    """See `selecting`."""

    solver: int
    # Each is (selection, position, lacking, room), and then its members. Its turns begin at `first_turn`.
    progress: Lists
    first_turn: Int32Vector
    # For each turn: the progress that it is taken from, its member and callee, the distance after it, and
    # the progress that it leads to, once that is known.
    origin: Int32Vector
    member: Int32Vector
    callee: Int32Vector
    distance: Int64Vector
    reached: Int32Vector
    # Scratch space for `finishes`.
    key: Int64Vector
    held: Int32Vector
    costs: Int64Vector
    rest: Int64Vector
    before: Int64Vector
    totals: Int64Vector


class Table:
    """`MaskTable`, able to grow."""

    complete: int
    entries: Keys
    entry_tokens: Int32Vector
    entry_exits: Int32Vector
    entry_rise: Int64Vector
    token_sets: Lists
    bases: Int32Vector
    exit_sets: Lists
    # Keys of entries to compute, and (exit set, rule) pairs whose callers' entries are wanted too.
    wanted: Keys
    wanted_done: int
    leaving: Keys
    leaving_done: int


class Stops:
    """For each loop, the nodes of one trie that it does not pass (see `loops`). Machines share this."""

    loops: Lists
    starts: Int64Vector
    # For each stop: `node << 32 | end`, `rank << 32 | rank of end`, and its byte.
    nodes: Int64Vector
    ranks: Int64Vector
    byte: Int32Vector
    places: Int32Vector


class Loops:
    """The loops that this machine's rows have."""

    stops_address: int
    members: Int64Vector
    row_at: Int32Vector
    distinct: Lists
    # What the rows' OTHERS are indexes of: where all characters beyond ASCII lead, and the greatest distance
    # on the way.
    other_row: Int32Vector
    other_farthest: Int64Vector


class Walks:
    """A lazily built DFA over parser states, and what walks of the trie with it have found."""

    rows: Int32Vector
    row_states: Keys
    row_width: int
    loops: Loops
    path_rows: Int32Vector
    path_bytes: Int32Vector
    # Tokens are held as runs `first rank << 32 | end rank`.
    runs: Int64Vector
    exits: Int64Vector
    farthest: int
    entry_runs: Int64Vector
    entry_exits: Int64Vector
    lists: Lists
    # The outcomes of walking a subtree, by node, parser state and follow set.
    subtrees: Lists
    subtree_key: Int64Vector
    subtree_runs: Int32Vector
    subtree_exits: Int32Vector
    subtree_farthest: Int64Vector
    # For each clamped form of the frame being walked: its row, and how much nearer to an end it seems.
    clamp_rows: Int32Vector
    clamp_savings: Int64Vector
    # The entry that was computed for an exit set and a counted frame, clamped to that set's longest token.
    clamped: Keys
    clamped_entry: Int32Vector
    # The token set made from each list of runs.
    converted: Keys
    converted_tokens: Int32Vector
    # The bitset of `bits_runs`, the runs last converted, and the ranks at which the next ones differ.
    bits: Int32Vector
    bits_runs: Int64Vector
    changes: Int64Vector
    patch: Int64Vector


class FreshRows:
    """See `fresh_rows`. `path` has the row at each depth of the trie."""

    cells: Int32Vector
    states: Keys
    path: Int32Vector


class Shortest:
    """The shortest stacks of the stack sets in `sets` (see `shortest`)."""

    sets: Keys
    stack: Int32Vector
    # A hash of the stack's frames. Ties go by this, as the numbers of states depend on what came before.
    fingerprint: Int64Vector
    most_required: Int32Vector
    waiting: Int64Vector


class Charged:
    """States that have been worked on, with the effort that each took and the last round that paid for it."""

    states: Keys
    effort: Int64Vector
    paid_in: Int64Vector


class Endings:
    """Greedy endings (see `endings`). A *round* is one call of `measure_endings`."""

    # For each state that a token has been chosen from: that token, and the state after it.
    searches: Charged
    token: Int32Vector
    after_token: Int32Vector
    # For each state on an ending: the search that gives its token, and the next state on it.
    links: Charged
    search: Int32Vector
    target: Int32Vector
    # The length of the link's ending. It is known only to the round that paid for the link.
    length: Int64Vector
    round: int
    spent: int
    path: Int64Vector
    # For each state, where it was last put in a list of successors.
    place: Int32Vector


class Memo:
    """What the matcher has worked out about parser states."""

    # (parser state, token) -> parser state
    moves: Keys
    move_target: Int32Vector
    # A *recipe* is how to make a state's mask. `recipe_of[state]` is its offset in `recipes`, where lie: the
    # most tokens that may be needed to finish after the next one, a count, and that many token sets to unite.
    recipe_of: Int32Vector
    recipes: Int64Vector
    pending: Keys
    token_sets: Int64Vector
    farthest: int
    lacks_entries: int
    patched_words: Int32Vector
    rows: FreshRows
    shortest: Shortest
    endings: Endings


class Machine:
    automaton: Automaton
    call_sites: CallSites
    trie: Trie
    token_text: ByteVector
    token_offsets: Int32Vector
    end_tokens: Int32Vector
    longest_token: int
    mask_words: int
    max_bytes: int
    # Roughly the trie nodes visited and items handled: a clock that reads the same on every run.
    work: int
    stacks: Stacks
    selecting: Selecting
    table: Table
    walks: Walks
    memo: Memo


machine_at, stops_at = record_reader(Machine), record_reader(Stops)


@inner
def bytes_used(machine: Machine) -> int:
    """Roughly the memory of everything that grows without a bound of its own."""
    stacks, table, memo = machine.stacks, machine.table, machine.memo
    parser = list_bytes(stacks.sets) + list_bytes(stacks.counted_frames) + 36 * stacks.distance.size
    parser += list_bytes(machine.selecting.progress) + 24 * machine.selecting.origin.size
    remembered = 24 * memo.move_target.size + 8 * memo.recipes.size
    remembered += 40 * memo.shortest.stack.size + 100 * memo.endings.target.size
    masks = list_bytes(table.token_sets) + list_bytes(table.exit_sets) + 4 * table.bases.size
    return parser + remembered + masks + 20 * table.wanted.keys.size + 36 * table.entry_tokens.size
