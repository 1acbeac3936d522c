"""Expressions to nondeterministic automata over symbols, one for each reachable rule."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from grammarc.compiling.automaton.alphabet import Alphabet
from grammarc.compiling.automaton.common_rules import CommonRules
from grammarc.compiling.automaton.kernels.workspace import EPSILON, NO_BYTE
from grammarc.compiling.automaton.network import Count, EdgeList, Fsa, Network, Selecting
from grammarc.compiling.automaton.utf8 import Tree, encode_ranges
from grammarc.grammar import Grammar
from grammarc.grammar.expressions import (
    EMPTY,
    LAST_CODE_POINT,
    Characters,
    Choice,
    Expression,
    Graph,
    Ranges,
    Repeat,
    RuleReference,
    Selection,
    Sequence,
    Text,
    Token,
    children,
)
from grammarc.regular.dfa import common_ranges

# A repeat heavier than this is counted, not unrolled. A plain state weighs 1.
_HEAVIEST_UNROLLED = 128
_CALL_WEIGHT = 16
# Classes with more ranges than this (Unicode's letters, say) share one rule for their non-ASCII part.
_MOST_INLINE_RANGES = 4
# The state that every rule ends in.
_END = 1
_GAP = bytes([NO_BYTE])
_ASCII, _NON_ASCII = ((0, 0x7F),), ((0x80, LAST_CODE_POINT),)

_common_rules = CommonRules()


def lower(grammar: Grammar, alphabet: Alphabet, network: Network) -> set[int]:
    """Add the rules to the network, and return those that may read whole tokens."""
    builder = _FsaBuilder(grammar, alphabet, network)
    network.root = ~builder.call(RuleReference(grammar.root))
    while builder.pending:
        builder.build(*builder.pending.pop())
    return builder.with_tokens


def _weight(expression: Expression) -> int:
    """Roughly what a copy of the expression adds to the work of computing masks."""
    match expression:
        case Text(text):
            return max(len(text), 1)
        case Characters(ranges):
            size = sum(high - low + 1 for low, high in ranges)
            return 1 if size <= 24 else 4 if size <= 128 else 16
        case RuleReference():
            return _CALL_WEIGHT
        case Repeat(item, minimum, maximum):
            weight = _weight(item)
            copies = max(minimum, 1) if maximum is None else maximum
            if copies <= 1:
                return weight
            return weight * copies if weight * copies <= _HEAVIEST_UNROLLED else _CALL_WEIGHT
    return 1 + sum(map(_weight, children(expression)))


def _has_many_beyond_ascii(ranges: Ranges) -> bool:
    _, high = ranges[-1 - _MOST_INLINE_RANGES]
    return high > 0x7F


class _FsaBuilder:
    """`_connect` adds no edge into its source or out of its target, so alternatives can share both."""

    def __init__(self, grammar: Grammar, alphabet: Alphabet, network: Network) -> None:
        self._grammar, self._alphabet, self._network = grammar, alphabet, network
        self._labels: dict[str | Expression, int] = {}
        self.pending: list[tuple[int, Expression]] = []
        self.with_tokens: set[int] = set()
        # The rule being built: its number, and the parts of its `EdgeList`.
        self._rule = self._size = 0
        self._edges: list[int] = []
        self._onward = bytearray()
        # The state that reads the rest of a character and goes on to a target, which characters can share.
        self._continuations: dict[tuple[Tree, int], int] = {}

    def call(self, expression: Expression) -> int:
        """The label that calls a rule for `expression`."""
        key = expression.rule if isinstance(expression, RuleReference) else expression
        label = self._labels.get(key)
        if label is None:
            rule = self._network.add(self._network.empty)
            self.pending.append((rule, self._grammar.rules[key].body if isinstance(key, str) else key))
            label = self._labels[key] = ~rule
        return label

    def build(self, rule: int, body: Expression) -> None:
        network = self._network
        fsa = _common_rules.find(body, network)
        if fsa is None:
            fsa = self._lower(rule, body)
            if rule not in self.with_tokens:
                _common_rules.offer(body, fsa, network)
        network.spend(fsa.size - 1)
        network.rules[rule] = network.write_edges(fsa, [_END])

    def _lower(self, rule: int, body: Expression) -> EdgeList:
        self._rule, self._size, self._edges, self._onward = rule, _END + 1, [], bytearray()
        self._continuations = {}
        if isinstance(body, Characters):
            self._tree(encode_ranges(body.ranges), 0, _END)
        else:
            self._connect(body, 0, _END)
        return EdgeList(self._size, np.fromiter(self._edges, np.int32, len(self._edges)), bytes(self._onward))

    def _new_states(self, count: int) -> int:
        """The first of them. A rule that is too large by itself is not finished first."""
        self._size += count
        if self._size > self._network.limits.max_states + 1:
            self._network.spend(self._size - 1)
        return self._size - count

    def _tokens(self, source: int, symbols: int, target: int) -> None:
        self.with_tokens.add(self._rule)
        if symbols:
            self._edges += source, self._network.label_of(symbols), target

    def _connect(self, expression: Expression, source: int, target: int) -> None:
        _CONNECTORS[type(expression)](self, expression, source, target)

    def _after(self, expression: Expression, source: int) -> int:
        """A new state, which the expression leads to from `source`."""
        target = self._new_states(1)
        self._connect(expression, source, target)
        return target

    def _reference(self, reference: RuleReference, source: int, target: int) -> None:
        self._edges += source, self.call(reference), target

    def _token(self, token: Token, source: int, target: int) -> None:
        self._tokens(source, self._alphabet.symbols_of[token], target)

    def _sequence(self, sequence: Sequence, source: int, target: int) -> None:
        if not sequence.items:
            self._edges += source, EPSILON, target
            return
        for item in sequence.items[:-1]:
            source = self._after(item, source)
        self._connect(sequence.items[-1], source, target)

    def _choice(self, choice: Choice, source: int, target: int) -> None:
        for option in choice.options:
            self._connect(option, source, target)

    def _text(self, literal: Text, source: int, target: int) -> None:
        data = literal.text.encode()
        first = self._size
        # The label of a single byte is the byte.
        if len(data) <= 1:
            self._edges += source, data[0] if data else EPSILON, target
        else:
            self._new_states(len(data) - 1)
            self._edges += source, data[0], first, self._size - 1, data[-1], target
            self._onward += _GAP * (first - len(self._onward)) + data[1:-1]
        if literal.spells_tokens:
            self.with_tokens.add(self._rule)
            for start, end, token in self._alphabet.spelled_tokens(literal):
                before = first + len(literal.text[:start].encode()) - 1 if start else source
                after = first + len(literal.text[:end].encode()) - 1 if end < len(literal.text) else target
                self._tokens(before, self._alphabet.symbols_of[token], after)

    def _characters(self, characters: Characters, source: int, target: int) -> None:
        ranges = characters.ranges
        if ranges and ranges[-1][1] < 0x80:
            [(byte_set, _)] = encode_ranges(ranges)
            self._edges += source, self._network.label_of(byte_set), target
            return
        if len(ranges) > _MOST_INLINE_RANGES and _has_many_beyond_ascii(ranges):
            self._edges += source, self.call(Characters(common_ranges(ranges, _NON_ASCII))), target
            ranges = common_ranges(ranges, _ASCII)
        self._tree(encode_ranges(ranges), source, target)

    def _tree(self, tree: Tree, source: int, target: int) -> None:
        for byte_set, rest in tree:
            following = self._continuations.get((rest, target)) if rest else target
            if following is None:
                following = self._continuations[rest, target] = self._new_states(1)
                self._tree(rest, following, target)
            self._edges += source, self._network.label_of(byte_set), following

    def _repeat(self, repeat: Repeat, source: int, target: int) -> None:
        item, minimum, maximum = repeat.item, repeat.minimum, repeat.maximum
        copies = max(minimum, 1) if maximum is None else maximum
        if copies > 1 and copies * _weight(item) > _HEAVIEST_UNROLLED:
            self._counted(Fsa([[(self.call(item), 0)]], {0}), Count(minimum, maximum), source, target)
            return
        for done in range(copies):
            if done >= minimum:
                self._edges += source, EPSILON, target
            if done < copies - 1:
                source = self._after(item, source)
            elif maximum is None:
                before, after = self._new_states(1), self._new_states(1)
                self._edges += source, EPSILON, before
                self._connect(item, before, after)
                self._edges += after, EPSILON, before
                self._edges += after, EPSILON, target
            else:
                self._connect(item, source, target)
        if copies == 0:
            self._edges += source, EPSILON, target

    def _graph(self, graph: Graph, source: int, target: int) -> None:
        size = 1 + max(
            [0, *graph.accepting, *[start if start > end else end for start, _, end in graph.edges]]
        )
        if graph.max_edges is not None:
            self._network.spend(size)
            counted = Fsa([[] for _ in range(size)], set(graph.accepting))
            for start, label, end in graph.edges:
                counted.edges[start].append((self.call(label), end))
            self._counted(counted, Count(0, graph.max_edges), source, target)
            return
        shift = self._new_states(size)
        self._edges += source, EPSILON, shift
        for start, label, end in graph.edges:
            _CONNECTORS[type(label)](self, label, start + shift, end + shift)
        for state in sorted(graph.accepting):
            self._edges += state + shift, EPSILON, target

    def _selection(self, selection: Selection, source: int, target: int) -> None:
        self._network.spend(len(selection.arcs))
        members = [~self.call(member) for member in selection.members]
        separator = None if selection.separator == EMPTY else ~self.call(selection.separator)
        before = [(~member, 1) for member in members]
        self._network.selections[len(self._network.rules)] = Selecting(selection, members, separator)
        after = before if separator is None else [(~separator, 0)]
        self._counted(Fsa([before, after], {1}), Count(0, None), source, target)

    def _counted(self, fsa: Fsa, count: Count, source: int, target: int) -> None:
        self._edges += source, ~self._network.add(self._network.write(fsa), count), target


# A `match` would try the classes one by one, which doubles the time of this whole stage.
_CONNECTORS: dict[type[Expression], Callable[[_FsaBuilder, Any, int, int], None]] = {
    RuleReference: _FsaBuilder._reference,
    Text: _FsaBuilder._text,
    Characters: _FsaBuilder._characters,
    Token: _FsaBuilder._token,
    Sequence: _FsaBuilder._sequence,
    Choice: _FsaBuilder._choice,
    Repeat: _FsaBuilder._repeat,
    Graph: _FsaBuilder._graph,
    Selection: _FsaBuilder._selection,
}
