"""The plain reference for masks: slow, and sharing no code with the compiler or the recogniser.

Every expression becomes a `_PathMachine` over *symbols*: the bytes 0 to 255, and 256 + t for the whole token
t. What can never be part of a sentence is removed, so that any prefix that Earley's algorithm survives can be
finished. A token is then allowed if the algorithm survives its bytes, or its symbol.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from grammarc.grammar import Grammar, expressions as ex
from grammarc_runtime.base.arguments import token_id
from grammarc_runtime.base.errors import VocabularyError
from grammarc_runtime.tokens.vocabulary import Vocabulary

_WHOLE = 256
_LAST_STATE = -1
# For each length of UTF-8: its lead bytes, its number of continuation bytes, and the code points it encodes.
_UTF8_FORMS = (
    (range(0x00, 0x80), 0, [(0, 0x7F)]),
    (range(0xC0, 0xE0), 1, [(0x80, 0x7FF)]),
    (range(0xE0, 0xF0), 2, [(0x800, 0xD7FF), (0xE000, 0xFFFF)]),
    (range(0xF0, 0xF8), 3, [(0x10000, 0x10FFFF)]),
)

_Label: TypeAlias = "frozenset[int] | _PathMachine"
_Edge: TypeAlias = tuple[int, _Label, int]


@dataclass(eq=False)
class _PathMachine:
    """Matches the paths from state 0 to an accepting state that have `minimum` to `maximum` edges.

    An edge reads one symbol of a set, or all that another machine matches. Only a repeat has a minimum.
    """

    edges: list[_Edge]
    accepting: set[int]
    minimum: int = 0
    maximum: int | None = None
    # Set by `keep`: the edges that are left, by source, and the fewest of them from a state to acceptance.
    outgoing: dict[int, list[tuple[_Label, int]]] = field(default_factory=dict)
    distances: dict[int, int] = field(default_factory=dict)

    def keep(self, is_usable: Callable[[_Label], bool]) -> None:
        self.outgoing, sources = defaultdict(list), defaultdict(list)
        for source, label, target in self.edges:
            if is_usable(label):
                self.outgoing[source].append((label, target))
                sources[target].append(source)
        self.distances = dict.fromkeys(self.accepting, 0)
        queue = list(self.accepting)
        for state in queue:
            for source in sources[state]:
                if source not in self.distances:
                    self.distances[source] = self.distances[state] + 1
                    queue.append(source)

    def accepts(self, state: int) -> bool:
        return state in self.accepting

    def can_finish(self, state: int, count: int) -> bool:
        if state not in self.distances:
            return False
        fewest = count + self.distances[state]
        if fewest < self.minimum:
            return any(target == state for _, target in self.outgoing[state])
        return self.maximum is None or fewest <= self.maximum


# The name by which older pickles know it.
_Machine = _PathMachine


class _OnDemand(dict[Any, Any]):
    def __init__(self, find: Callable[[Any], Any]) -> None:
        self._find = find

    def __missing__(self, state: Any) -> Any:
        return self.setdefault(state, self._find(state))


class _SelectionMachine(_PathMachine):
    """Its states are made as they are met: 0, or (the members so far, whether a separator has come since).

    `edges` only lists its parts, each from its own index among the members, and the separator from -1.
    """

    def __init__(self, selection: ex.Selection, parts: list[_Label]) -> None:
        super().__init__([(index, part, 0) for index, part in enumerate(parts, -1)], set())
        self._selection = selection

    def keep(self, is_usable: Callable[[_Label], bool]) -> None:
        self._usable = {index: part for index, part, _ in self.edges if is_usable(part)}
        self.outgoing = _OnDemand(self._leaving)
        self._finishable = _OnDemand(lambda members: self._can_end(members, self._usable.keys()))

    def accepts(self, state: Any) -> bool:
        return state != 0 and not state[1] and self._can_end(state[0], ())

    def can_finish(self, state: Any, count: int) -> bool:
        if state == 0 or state[1]:
            return any(self.can_finish(target, 0) for _, target in self.outgoing[state])
        return bool(self._finishable[state[0]])

    def _leaving(self, state: Any) -> list[tuple[_Label, Any]]:
        members, is_separated = ((), True) if state == 0 else state
        if not is_separated:
            return [(self._usable[-1], (members, True))] if -1 in self._usable else []
        return [
            (self._usable[new], ((*members, new), False)) for new in self._may_follow(members, self._usable)
        ]

    def _may_follow(self, members: tuple[int, ...], usable: Iterable[int]) -> list[int]:
        slots, ordered = self._selection.slots, self._selection.ordered
        full = {slots[member] for member in members}
        return [
            new
            for new in usable
            if new >= 0
            and (slots[new] not in full or slots[new] in self._selection.repeatable)
            and slots[new] >= min(max(full, default=0), ordered)
        ]

    def _can_end(self, members: tuple[int, ...], usable: Collection[int]) -> bool:
        """Follow the diagram, with all the counts of members and of full slots that a node can have."""
        selection, addable = self._selection, set(self._may_follow(members, usable if -1 in usable else ()))
        held = {selection.slots[member]: member for member in members}
        counts = defaultdict(set, {0: {(len(members), len(held))}})
        for source, slot, member, target in selection.arcs:
            if member == held.get(slot, ex.NO_MEMBER):
                counts[target] |= counts[source]
            elif member in addable:
                counts[target] |= {(total + 1, full + (slot not in held)) for total, full in counts[source]}
        last = max((arc.target for arc in selection.arcs), default=0)
        most = math.inf if selection.most is None else selection.most
        return any(full >= selection.least and total <= most for total, full in counts[last])


def _derivable(machines: list[_PathMachine], allows: Callable[[frozenset[int]], bool]) -> set[_PathMachine]:
    """The machines that match something using only the symbol sets allowed. Each keeps only such edges."""
    callers = defaultdict(list)
    for machine in machines:
        for _, called, _ in machine.edges:
            callers[called].append(machine)
    found: set[_PathMachine] = set()
    pending = dict.fromkeys(machines)
    while pending:
        batch, pending = pending, {}
        for machine in batch:
            machine.keep(lambda label: label in found if isinstance(label, _PathMachine) else allows(label))
            if machine not in found and machine.can_finish(0, 0):
                found.add(machine)
                pending.update(dict.fromkeys(callers[machine]))
    return found


class _Translation:
    """The machines of a grammar's reachable rules, for one vocabulary."""

    def __init__(self, grammar: Grammar, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._ends = {_WHOLE + token for token in vocabulary.end_tokens}
        self._machines: list[_PathMachine] = []
        self._classes: dict[ex.Ranges, _PathMachine] = {}
        self._listed: set[int] = set()
        self._pieces = {t: piece for t in range(len(vocabulary)) if (piece := vocabulary.token_bytes(t))}
        self._rules = {grammar.root: _PathMachine([], {1})}
        self._untranslated = [grammar.root]
        for name in self._untranslated:
            self._rules[name].edges.append((0, self._translate(grammar.rules[name].body), 1))
            self._machines.append(self._rules[name])
        self.text_tokens = {t: piece for t, piece in self._pieces.items() if t not in self._listed}

        self.nullable = _derivable(self._machines, lambda symbols: False)
        for machine in self.nullable:
            # Empty iterations can make up any minimum, so they need not be counted.
            machine.minimum = 0
        endings = self._endings()
        missing_bytes = set(range(_WHOLE)) - set(b"".join(self.text_tokens.values()))
        for machine in self._machines:
            machine.edges = [
                (
                    source,
                    label if isinstance(label, _PathMachine) else label - missing_bytes - self._ends,
                    target,
                )
                for source, label, target in machine.edges
            ]
        for machine, ending in endings.items():
            # A selection holds no end token, so its twin matches nothing.
            ending.edges += [] if isinstance(machine, _SelectionMachine) else machine.edges
        _derivable([*self._machines, *endings.values()], bool)
        # The sentences with no end token, and those whose only end token comes last.
        self.root = self._rules[grammar.root]
        self.root_with_end = endings[self.root]

    def _endings(self) -> dict[_PathMachine, _PathMachine]:
        """For each machine, a twin with only the last edges of the paths that close with an end token."""
        endings = {old: _PathMachine([], {_LAST_STATE}, old.minimum, old.maximum) for old in self._machines}
        for machine, ending in endings.items():
            machine.keep(lambda label: label in self.nullable)
            for source, label, target in machine.edges:
                if target in machine.distances:
                    last = endings[label] if isinstance(label, _PathMachine) else label & self._ends
                    ending.edges.append((source, last, _LAST_STATE))
        return endings

    def _add(
        self, edges: Iterable[_Edge], accepting: Iterable[int], minimum: int = 0, maximum: int | None = None
    ) -> _PathMachine:
        self._machines.append(_PathMachine(list(edges), set(accepting), minimum, maximum))
        return self._machines[-1]

    def _translate(self, expression: ex.Expression) -> _Label:
        match expression:
            case ex.Text():
                return self._text(expression)
            case ex.Characters(ranges):
                if ranges not in self._classes:
                    self._classes[ranges] = self._add(_utf8_edges(ranges), {1})
                return self._classes[ranges]
            case ex.Token():
                return frozenset(_WHOLE + token for token in self._tokens(expression))
            case ex.RuleReference(name):
                if name not in self._rules:
                    self._rules[name] = _PathMachine([], {1})
                    self._untranslated.append(name)
                return self._rules[name]
            case ex.Sequence(items):
                edges = [(index, self._translate(item), index + 1) for index, item in enumerate(items)]
                return self._add(edges, {len(items)})
            case ex.Choice(options):
                return self._add([(0, self._translate(option), 1) for option in options], {1})
            case ex.Repeat(item, minimum, maximum):
                return self._add([(0, self._translate(item), 0)], {0}, minimum, maximum)
            case ex.Graph(arrows, accepting, max_edges):
                edges = [(source, self._translate(label), target) for source, label, target in arrows]
                return self._add(edges, accepting, 0, max_edges)
            case ex.Selection(members):
                parts = [self._translate(part) for part in (expression.separator, *members)]
                self._machines.append(_SelectionMachine(expression, parts))
                return self._machines[-1]

    def _text(self, text: ex.Text) -> _PathMachine:
        data = text.text.encode()
        edges: list[_Edge] = [(index, frozenset([byte]), index + 1) for index, byte in enumerate(data)]
        for spelling, token in self._vocabulary.special_tokens.items():
            if text.spells_tokens and spelling in text.text:
                spelled = spelling.encode()
                starts = [index for index in range(len(data)) if data.startswith(spelled, index)]
                edges += [(start, frozenset([_WHOLE + token]), start + len(spelled)) for start in starts]
        return self._add(edges, {len(data)})

    def _tokens(self, terminal: ex.Token) -> set[int]:
        vocabulary = self._vocabulary
        if terminal.spelling is None:
            for _, high in terminal.ids:
                token_id(high, len(vocabulary))
            listed = {token for low, high in terminal.ids for token in range(low, high + 1)}
        elif terminal.spelling in vocabulary.special_tokens:
            listed = {vocabulary.special_tokens[terminal.spelling]}
        elif same := [t for t, piece in self._pieces.items() if piece == terminal.spelling.encode()]:
            listed = {min(same)}
        else:
            raise VocabularyError(f"the vocabulary has no token {terminal.spelling}")
        self._listed |= listed
        if not terminal.negated:
            return listed
        return {*self._pieces, *vocabulary.special_tokens.values()} - listed - set(vocabulary.end_tokens)


def _utf8_edges(ranges: ex.Ranges) -> list[_Edge]:
    """From state 0 to state 1 by the encoding of any code point in the ranges."""
    # From state 1 + n, any n continuation bytes lead to state 1.
    bytes_between = defaultdict(set, {(n + 1, n): set(range(0x80, 0xC0)) for n in (1, 2, 3)})
    new_states = iter(range(5, 1 << 30))

    def branch(source: int, byte: int, first: int, remaining: int, wanted: list[tuple[int, int]]) -> None:
        """After `byte`, the code point is one of the 64 ** `remaining` that begin with `first`."""
        last = first + 64**remaining - 1
        wanted = _overlap(wanted, [(first, last)])
        if wanted == [(first, last)]:
            bytes_between[source, 1 + remaining].add(byte)
        elif wanted:
            bytes_between[source, state := next(new_states)].add(byte)
            for digit in range(64):
                branch(state, 0x80 + digit, first + digit * 64 ** (remaining - 1), remaining - 1, wanted)

    for leads, remaining, encodable in _UTF8_FORMS:
        for digit, lead in enumerate(leads):
            branch(0, lead, digit * 64**remaining, remaining, _overlap(ranges, encodable))
    return [(source, frozenset(symbols), target) for (source, target), symbols in bytes_between.items()]


def _overlap(ranges: Iterable[tuple[int, int]], others: list[tuple[int, int]]) -> list[tuple[int, int]]:
    return [(max(a, c), min(b, d)) for a, b in ranges for c, d in others if a <= d and c <= b]


class _Item(NamedTuple):
    machine: _PathMachine
    state: int
    edges_taken: int
    origin: _Column


class _Column:
    """Earley's set of items at one position."""

    def __init__(
        self, seeds: Iterable[_Item], nullable: set[_PathMachine], roots: Iterable[_PathMachine] = ()
    ) -> None:
        # Both hold each item as it will be after the read or the call.
        self.reads: defaultdict[frozenset[int], list[_Item]] = defaultdict(list)
        self.callers: defaultdict[_PathMachine, list[_Item]] = defaultdict(list)
        self.matched: set[tuple[_PathMachine, _Column]] = set()
        pending, seen = [*seeds, *(_Item(root, 0, 0, self) for root in roots)], set()
        while pending:
            item = machine, state, count, origin = pending.pop()
            if item in seen:
                continue
            seen.add(item)
            if machine.accepts(state) and count >= machine.minimum:
                self.matched.add((machine, origin))
                # An empty match was passed over when it was called, below.
                if origin is not self:
                    pending += origin.callers[machine]
            count = count + 1 if machine.maximum is not None else min(count + 1, machine.minimum)
            for label, target in machine.outgoing[state]:
                if not machine.can_finish(target, count):
                    continue
                moved = _Item(machine, target, count, origin)
                if not isinstance(label, _PathMachine):
                    self.reads[label].append(moved)
                    continue
                self.callers[label].append(moved)
                pending.append(_Item(label, 0, 0, self))
                if label in nullable and target != state:
                    pending.append(moved)

    def read(self, symbol: int) -> frozenset[_Item]:
        return frozenset(item for symbols, items in self.reads.items() if symbol in symbols for item in items)


class _ByteWalk:
    """Reads tokens as bytes. Those that share a prefix, or only its effect, share the columns."""

    def __init__(self, nullable: set[_PathMachine]) -> None:
        self._nullable = nullable
        self._columns: dict[frozenset[_Item], _Column] = {}
        self._steps: dict[tuple[_Column, int], tuple[frozenset[_Item], _Column]] = {}

    def read(self, column: _Column, piece: bytes) -> frozenset[_Item]:
        items: frozenset[_Item] = frozenset()
        for byte in piece:
            if (column, byte) not in self._steps:
                items = column.read(byte)
                if items not in self._columns:
                    self._columns[items] = _Column(items, self._nullable)
                self._steps[column, byte] = items, self._columns[items]
            items, column = self._steps[column, byte]
            if not items:
                break
        return items


@dataclass
class _Prefix:
    column: _Column
    is_finished: bool = False
    longer: dict[int, _Prefix] = field(default_factory=dict)


class Reference:
    """What a matcher must answer after any tokens. After one that was not allowed, nothing is."""

    def __init__(self, grammar: Grammar, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._grammar = _Translation(grammar, vocabulary)
        roots = [self._grammar.root, self._grammar.root_with_end]
        self._empty = _Prefix(_Column([], self._grammar.nullable, roots))

    def allowed(self, tokens: Iterable[int]) -> set[int]:
        """The exact mask after `tokens`."""
        prefix, walk = self._prefix(tokens), _ByteWalk(self._grammar.nullable)
        allowed = {t for t, piece in self._grammar.text_tokens.items() if walk.read(prefix.column, piece)}
        allowed |= {
            symbol - _WHOLE for symbols in prefix.column.reads for symbol in symbols if symbol >= _WHOLE
        }
        return allowed.union(self._vocabulary.end_tokens) if self._may_end(prefix) else allowed

    def is_complete(self, tokens: Iterable[int]) -> bool:
        """Whether the text may end after `tokens`, or has."""
        return self._may_end(self._prefix(tokens))

    def is_finished(self, tokens: Iterable[int]) -> bool:
        """Whether `tokens` close with an end token that was allowed."""
        return self._prefix(tokens).is_finished

    def _may_end(self, prefix: _Prefix) -> bool:
        return prefix.is_finished or (self._grammar.root, self._empty.column) in prefix.column.matched

    def _prefix(self, tokens: Iterable[int]) -> _Prefix:
        prefix = self._empty
        for token in tokens:
            if token not in prefix.longer:
                prefix.longer[token] = self._extend(prefix, token_id(token, len(self._vocabulary)))
            prefix = prefix.longer[token]
        return prefix

    def _extend(self, prefix: _Prefix, token: int) -> _Prefix:
        nullable = self._grammar.nullable
        as_whole = prefix.column.read(_WHOLE + token)
        if token in self._vocabulary.end_tokens:
            return _Prefix(_Column([], nullable), is_finished=bool(as_whole) or self._may_end(prefix))
        as_bytes = _ByteWalk(nullable).read(prefix.column, self._grammar.text_tokens.get(token, b""))
        return _Prefix(_Column(as_whole | as_bytes, nullable))
