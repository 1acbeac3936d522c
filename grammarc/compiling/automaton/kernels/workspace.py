"""The record that holds every automaton of one compile, and each stage's scratch space.

An automaton (`fsa`) is known by its number, and never changes: a stage writes a new one. Its states are
numbered from 0, which is its start. An edge is `label << 32 | target`. A negative label calls rule `~label`,
and any other is the number of a set of symbols. The first 256 sets are the single bytes. The next is the
empty set, EPSILON, whose edges read nothing.
"""

from __future__ import annotations

from grammarc_runtime.kernels.containers import Keys, Links, Lists, pair, push
from grammarc_runtime.kernels.jit import inner
from grammarc_runtime.kernels.records import ByteVector, Int32Vector, Int64Vector, record_reader
from grammarc_runtime.tokens.tables import Automaton

EPSILON = 256
NO_BYTE = 0xFF
"""No text has this byte in UTF-8."""


class SymbolSets:
    """Each is a bitset of `words` words, and also a list of inclusive ranges `low << 32 | high`."""

    words: int
    bits: Lists
    range_starts: Int32Vector
    ranges: Int64Vector
    new: Int64Vector


class Paths:
    # For each state: those with an edge to it, and the fewest edges to a final state.
    sources: Links
    steps: Int32Vector
    queue: Int32Vector


class Subsets:
    # The new states, each a subset of the old ones, end to end.
    starts: Int64Vector
    values: Int64Vector
    # The new state that one old state stands for, and that a larger set does, before or after it is closed.
    number_of_state: Int32Vector
    larger: Lists
    number_of_larger: Int32Vector
    members: Int64Vector
    # For each old state, the last closure that reached it.
    reached: Int32Vector
    closures: int
    work: int
    # The edges of one subset, as `index of label << 32 | target`, and where those of each label start.
    labels: Keys
    moves: Int64Vector
    move_starts: Int32Vector
    parts: Int32Vector


class Blocks:
    """A partition of states. Those of block b are `members[starts[b]:ends[b]]`."""

    members: Int32Vector
    starts: Int32Vector
    ends: Int32Vector
    # For each state: its block, its index in `members`, and whether it is in `stale`.
    block: Int32Vector
    place: Int32Vector
    is_stale: ByteVector
    # For each state, how many of its edges lead to one that has no block yet.
    open_edges: Int32Vector
    stale: Int32Vector
    signature: Int64Vector
    signatures: Lists
    with_signature: Links
    order: Int64Vector
    numbers: Keys


class Ways:
    """Ways to finish (see `distances`), and the nodes that wait for them."""

    node: Int32Vector
    unsettled_parts: ByteVector
    # The sum over the parts that are settled.
    distance: Int64Vector
    # A counted callee must go this way as often as its minimum says.
    times: Int32Vector
    through: Links
    queue: Int32Vector
    settled: Int64Vector


class Flat:
    """All rules in one numbering of states: what is not yet, or never, part of `automaton`."""

    automaton: Automaton
    edge_starts: Int32Vector
    edges: Int64Vector
    labels: Keys
    # For each state: its rule, whether that is counted, and its first set. For each rule: its follow set.
    rule: Int32Vector
    counted: ByteVector
    first: Int32Vector
    follow: Int32Vector
    heirs: Links
    written_sets: Keys


class Workspace:
    sets: SymbolSets
    state_starts: Int32Vector
    final: ByteVector
    edge_starts: Int64Vector
    edges: Int64Vector
    # A kernel may stop once it has made too many, and its caller then raises.
    states_made: int
    max_states: int
    contents: Lists
    # Each `callee << 32 | state returned to` that is being inlined, and where its copy's states begin.
    copies: Keys
    copy_starts: Int32Vector
    scratch: Int64Vector
    paths: Paths
    subsets: Subsets
    blocks: Blocks
    ways: Ways
    flat: Flat


workspace_at = record_reader(Workspace)


@inner
def size_of(space: Workspace, fsa: int) -> int:
    return space.state_starts[fsa + 1] - space.state_starts[fsa]


@inner
def is_final(space: Workspace, fsa: int, state: int) -> bool:
    return space.final[space.state_starts[fsa] + state] != 0


@inner
def edges_of(space: Workspace, fsa: int, state: int) -> range:
    """Indexes of `space.edges`."""
    place = space.state_starts[fsa] + state
    return range(space.edge_starts[place], space.edge_starts[place + 1])


@inner
def add_edge(space: Workspace, label: int, target: int) -> None:
    push(space.edges, pair(label, target))


@inner
def end_state(space: Workspace, final: bool) -> None:
    """The edges added since the last state are those of a new one."""
    push(space.edge_starts, space.edges.size)
    push(space.final, 1 if final else 0)


@inner
def end_fsa(space: Workspace) -> int:
    """The states ended since the last automaton are those of a new one, whose number this returns."""
    push(space.state_starts, space.final.size)
    return space.state_starts.size - 2


@inner
def abandon_fsa(space: Workspace) -> None:
    space.final.size = space.state_starts[space.state_starts.size - 1]
    space.edge_starts.size = space.final.size + 1
    space.edges.size = space.edge_starts[space.final.size]
