"""Expressions to nondeterministic automata over symbols, one for each reachable rule."""

from __future__ import annotations

from collections.abc import Hashable

from grammarc.compiling.automaton.alphabet import Alphabet
from grammarc.compiling.automaton.network import EPSILON, Count, Fsa, Network
from grammarc.compiling.automaton.utf8 import Tree, encode_ranges
from grammarc.grammar import Grammar
from grammarc.grammar.expressions import (
    LAST_CODE_POINT,
    Characters,
    Choice,
    Expression,
    Graph,
    Ranges,
    Repeat,
    RuleReference,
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
_ASCII, _NON_ASCII = ((0, 0x7F),), ((0x80, LAST_CODE_POINT),)


def lower(grammar: Grammar, alphabet: Alphabet, network: Network) -> None:
    builder = _FsaBuilder(grammar, alphabet, network)
    network.root = ~builder.call(RuleReference(grammar.root))
    while builder.pending:
        builder.build(*builder.pending.pop())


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
        self._byte_labels = [alphabet.bytes & 1 << byte for byte in range(256)]
        self._labels: dict[Hashable, int] = {}
        self._fsa = Fsa()
        # The state that reads the rest of a character and goes on to a target, which characters can share.
        self._continuations: dict[tuple[Tree, int], int] = {}
        self.pending: list[tuple[Fsa, Expression]] = []

    def call(self, expression: Expression) -> int:
        """The label that calls a rule for `expression`."""
        if expression not in self._labels:
            body = (
                self._grammar.rules[expression.rule].body
                if isinstance(expression, RuleReference)
                else expression
            )
            rule = Fsa()
            self.pending.append((rule, body))
            self._labels[expression] = ~self._network.add(rule)
        return self._labels[expression]

    def build(self, fsa: Fsa, body: Expression) -> None:
        self._fsa, self._continuations = fsa, {}
        end = self._state()
        fsa.finals.add(end)
        if isinstance(body, Characters):
            self._tree(encode_ranges(body.ranges), fsa.start, end)
        else:
            self._connect(body, fsa.start, end)

    def _state(self) -> int:
        self._network.spend(1)
        return self._fsa.add_state()

    def _edge(self, source: int, label: int, target: int) -> None:
        self._fsa.edges[source].append((label, target))

    def _symbols(self, source: int, symbols: int, target: int) -> None:
        if symbols:
            self._edge(source, symbols, target)

    def _connect(self, expression: Expression, source: int, target: int) -> None:
        match expression:
            case RuleReference():
                self._edge(source, self.call(expression), target)
            case Text():
                self._text(expression, source, target)
            case Characters():
                self._characters(expression, source, target)
            case Token():
                self._symbols(source, self._alphabet.symbols_of[expression], target)
            case Sequence(()):
                self._edge(source, EPSILON, target)
            case Sequence(items):
                for item in items[:-1]:
                    source = self._after(item, source)
                self._connect(items[-1], source, target)
            case Choice(options):
                for option in options:
                    self._connect(option, source, target)
            case Repeat():
                self._repeat(expression, source, target)
            case Graph():
                self._graph(expression, source, target)

    def _after(self, expression: Expression, source: int) -> int:
        """A new state, which the expression leads to from `source`."""
        target = self._state()
        self._connect(expression, source, target)
        return target

    def _text(self, literal: Text, source: int, target: int) -> None:
        data = literal.text.encode()
        if not data:
            self._edge(source, EPSILON, target)
            return
        edges = self._fsa.edges
        self._network.spend(len(data) - 1)
        states = [source, *range(len(edges), len(edges) + len(data) - 1), target]
        edges.extend([] for _ in data[1:])
        for index, byte in enumerate(data):
            if label := self._byte_labels[byte]:
                edges[states[index]].append((label, states[index + 1]))
        for start, end, token in self._alphabet.spelled_tokens(literal):
            before, after = (states[len(literal.text[:cut].encode())] for cut in (start, end))
            self._edge(before, self._alphabet.symbols_of[token], after)

    def _characters(self, characters: Characters, source: int, target: int) -> None:
        ranges = characters.ranges
        if len(ranges) > _MOST_INLINE_RANGES and _has_many_beyond_ascii(ranges):
            self._edge(source, self.call(Characters(common_ranges(ranges, _NON_ASCII))), target)
            ranges = common_ranges(ranges, _ASCII)
        self._tree(encode_ranges(ranges), source, target)

    def _tree(self, tree: Tree, source: int, target: int) -> None:
        for byte_set, rest in tree:
            if rest and (rest, target) not in self._continuations:
                self._continuations[rest, target] = self._state()
                self._tree(rest, self._continuations[rest, target], target)
            following = self._continuations[rest, target] if rest else target
            self._symbols(source, byte_set & self._alphabet.bytes, following)

    def _repeat(self, repeat: Repeat, source: int, target: int) -> None:
        item, minimum, maximum = repeat.item, repeat.minimum, repeat.maximum
        copies = max(minimum, 1) if maximum is None else maximum
        if copies > 1 and copies * _weight(item) > _HEAVIEST_UNROLLED:
            loop = (self.call(item), 0)
            counted = Fsa(edges=[[loop]], finals={0}, count=Count(minimum, maximum))
            self._edge(source, ~self._network.add(counted), target)
            return
        for done in range(copies):
            if done >= minimum:
                self._edge(source, EPSILON, target)
            if done < copies - 1:
                source = self._after(item, source)
            elif maximum is None:
                before, after = self._state(), self._state()
                self._edge(source, EPSILON, before)
                self._connect(item, before, after)
                self._edge(after, EPSILON, before)
                self._edge(after, EPSILON, target)
            else:
                self._connect(item, source, target)
        if copies == 0:
            self._edge(source, EPSILON, target)

    def _graph(self, graph: Graph, source: int, target: int) -> None:
        size = 1 + max([0, *graph.accepting, *(max(start, end) for start, _, end in graph.edges)])
        if graph.max_edges is not None:
            self._network.spend(size)
            counted = Fsa([[] for _ in range(size)], set(graph.accepting), count=Count(0, graph.max_edges))
            for start, label, end in graph.edges:
                counted.edges[start].append((self.call(label), end))
            self._edge(source, ~self._network.add(counted), target)
            return
        states = [self._state() for _ in range(size)]
        self._edge(source, EPSILON, states[0])
        for start, label, end in graph.edges:
            self._connect(label, states[start], states[end])
        for state in sorted(graph.accepting):
            self._edge(states[state], EPSILON, target)
