"""Copies each rule for the boundaries that it can begin and end at.

First the network is walked together with the boundaries. Wherever two boundaries treat all the upcoming
lexemes alike, one is the *stand-in* for both, which drops most guards at once: "no letter next" says nothing
where only a comma can come. Then the copies that lie on a way from the start of the text to its end are
written out.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, reduce
from typing import Any, NamedTuple, TypeAlias

from grammarc.grammar import Rule
from grammarc.grammar.expressions import EMPTY, Characters, Expression, Graph, RuleReference, Text, choice
from grammarc.regular.dfa import Dfa
from grammarc.regular.guards.boundaries import EMPTY_TEXT, START, Boundaries
from grammarc.regular.guards.counts import Steps, repeat_steps
from grammarc.regular.guards.layout import Layout, Outer, Position
from grammarc.regular.guards.lexemes import Ignored, Lexeme, LineBreak, Margin, Mark, Symbol, WordList
from grammarc.regular.guards.network import END_OF_TEXT, INDENT, LexemeNetwork
from grammarc.regular.guards.words import word_guards
from grammarc.regular.work import spend
from grammarc_runtime.base.errors import Location
from grammarc_runtime.base.limits import Limits, limit_error

_Node: TypeAlias = tuple[int, Position]
"""A state of the network and a position: a boundary, and the blocks and brackets that are open."""
Texts: TypeAlias = Dfa | frozenset[str]
"""Some texts of a lexeme, or some words of a list."""

# An edge here costs about as much as this many states do later on.
_STATES_PER_EDGE = 10


class _Copy(NamedTuple):
    """Those texts of a rule that lead from one position to another."""

    rule: str
    before: Position
    after: Position


class _Piece(NamedTuple):
    """Those texts of a lexeme that fit where it stands."""

    symbol: str
    texts: Texts


_Label: TypeAlias = _Copy | _Piece | None


class _Caller(NamedTuple):
    invocation: _Invocation
    source: _Node
    returns_to: int
    outer: Outer


@dataclass(eq=False)
class _Invocation:
    """A rule entered at the position `before`. `afters` are the positions at which it is known to end."""

    rule: str
    before: Position
    # For each node that has been reached, the (source, label) of each edge into it.
    incoming: dict[_Node, list[tuple[_Node, _Label]]] = field(default_factory=dict)
    afters: list[Position] = field(default_factory=list)
    callers: list[_Caller] = field(default_factory=list)


def compile_guards(
    rules: Mapping[str, Rule], root: str, symbols: Mapping[str, Symbol], limits: Limits
) -> dict[str, Rule]:
    """Context-free rules for the same language, with the same `root`. `LexemeNetwork` has the arguments."""
    walk = _Walk(LexemeNetwork(rules, root, symbols), limits)
    call = walk.finish(root)
    writer = _CopyWriter(walk)
    ends = [after for after in call.afters if walk.layout.may_end(after)]
    body = choice(*(writer.expression(_Copy(root, call.before, after)) for after in ends))
    return {root: Rule(body, None, rules[root].location), **writer.finish()}


class _Walk:
    """Finds every node that the start of the text leads to, in each invocation of each rule."""

    def __init__(self, network: LexemeNetwork, limits: Limits) -> None:
        self.network, self.limits = network, limits
        self.boundaries = Boundaries(network.lexemes, limits)
        self.layout = Layout(network, self.boundaries, limits)
        self._scan_words = cache(self._find_words)
        self._guards = cache(lambda words: word_guards(words, network.followers(words), limits))
        self.calls: dict[tuple[str, Position], _Invocation] = {}
        self._pending: list[tuple[_Invocation, _Node]] = []
        self._stand_ins: dict[int, dict[Hashable, int]] = {}
        self._boundary_stand_in = cache(self._find_boundary_stand_in)
        self._stand_in = cache(self._find_stand_in)
        self._pieces = cache(self._find_pieces)
        self._union = cache(self._find_union)
        self._states_left = limits.max_states

    def finish(self, root: str) -> _Invocation:
        first = self._enter(root, Position(START))
        for call, node in self._pending:
            self._visit(call, node)
        return first

    def spend(self, states: int) -> None:
        self._states_left -= states
        if self._states_left < 0:
            what = "keeping track of where terminals may end"
            if Mark.INDENT in self.network.symbols.values():
                what += f", at each depth up to max_indent_depth = {self.limits.max_indent_depth},"
            raise limit_error(self.limits, "max_states", what)

    def _visit(self, call: _Invocation, node: _Node) -> None:
        state, position = node
        if state == self.network.subnetworks[call.rule].exit:
            call.afters.append(position)
            for caller in call.callers:
                self._return(call, position, caller)
        for name, target in self.network.edges[state]:
            if name is None:
                self._link(call, node, None, target, position)
            elif name in self.network.subnetworks:
                entry = self.network.subnetworks[name].entry
                if (before := self._stand_in(position, self.network.upcoming[entry])) is not None:
                    outer = self.layout.outer(name, before)
                    callee = self._enter(name, outer.hidden_from(before))
                    callee.callers.append(caller := _Caller(call, node, target, outer))
                    for after in callee.afters:
                        self._return(callee, after, caller)
            else:
                for after, texts in self._pieces(name, position, self.network.upcoming[target]):
                    self._link(call, node, _Piece(name, texts), target, after)

    def _enter(self, rule: str, before: Position) -> _Invocation:
        if (rule, before) not in self.calls:
            first = (self.network.subnetworks[rule].entry, before)
            call = self.calls[rule, before] = _Invocation(rule, before, {first: []})
            self._pending.append((call, first))
        return self.calls[rule, before]

    def _return(self, callee: _Invocation, after: Position, caller: _Caller) -> None:
        label = _Copy(callee.rule, callee.before, after)
        self._link(caller.invocation, caller.source, label, caller.returns_to, caller.outer.around(after))

    def _link(self, call: _Invocation, source: _Node, label: _Label, state: int, position: Position) -> None:
        self.spend(_STATES_PER_EDGE)
        if (stand_in := self._stand_in(position, self.network.upcoming[state])) is None:
            return
        target = (state, stand_in)
        if target not in call.incoming:
            call.incoming[target] = []
            self._pending.append((call, target))
        call.incoming[target].append((source, label))

    def _find_pieces(self, name: str, position: Position, upcoming: int) -> list[tuple[Position, Texts]]:
        groups: dict[Position, list[Any]] = defaultdict(list)
        symbol = self.network.symbols[name]
        for after, texts in self._moves(symbol, position):
            if (stand_in := self._stand_in(after, upcoming)) is not None:
                groups[stand_in].append(texts)
        if isinstance(symbol, WordList):
            return [(after, frozenset().union(*group)) for after, group in groups.items()]
        return [(after, reduce(self._union, group)) for after, group in groups.items()]

    def _moves(self, symbol: Symbol, position: Position) -> Sequence[tuple[Position, Texts]]:
        if isinstance(symbol, LineBreak | Margin | Mark):
            return self.layout.moves(symbol, position)
        if isinstance(symbol, Ignored):
            symbol = self.layout.ignored(symbol, position)
        scan = () if position.owing else self._scan(symbol, position.boundary)
        return [(Position(after, position.blocks, position.brackets), texts) for after, texts in scan]

    def _find_union(self, first: Dfa, second: Dfa) -> Dfa:
        return first.union(second, limits=self.limits, what="a terminal")

    def _scan(self, symbol: Lexeme | WordList | Ignored, boundary: int) -> tuple[tuple[int, Texts], ...]:
        if isinstance(symbol, WordList):
            return self._scan_words(symbol, boundary)
        return self.boundaries.scan(symbol, boundary)

    def _find_words(self, words: WordList, boundary: int) -> tuple[tuple[int, Texts], ...]:
        return self.boundaries.scan_words(self._guards(words), boundary)

    def _find_stand_in(self, position: Position, upcoming: int) -> Position | None:
        """None if nothing that is upcoming can follow the position."""
        if position.owing:
            return position if upcoming & INDENT else position._replace(may_indent=False)
        boundary = self._boundary_stand_in(position.boundary, upcoming)
        if boundary is None or position.has_too_many_brackets:
            return None
        return position._replace(boundary=boundary)

    def _find_boundary_stand_in(self, boundary: int, upcoming: int) -> int | None:
        """The first boundary met that none of the upcoming lexemes can tell from this one."""
        if boundary == START:
            return START
        if upcoming not in self._stand_ins:
            self._stand_ins[upcoming] = {self._behaviour(START, upcoming): START}
        behaviour = self._behaviour(boundary, upcoming)
        return self._stand_ins[upcoming].setdefault(behaviour, boundary) if any(behaviour) else None

    def _behaviour(self, boundary: int, upcoming: int) -> tuple[Hashable, ...]:
        """All that the upcoming lexemes, and the end of the text, can find out about a boundary."""
        scans = [self._scan(lexeme, boundary) for lexeme in self.network.lexemes_in(upcoming)]
        sizes = (len(texts.transitions) for scan in scans for _, texts in scan if isinstance(texts, Dfa))
        self.spend(len(scans) + sum(sizes) // 16)
        return bool(upcoming & END_OF_TEXT) and self.boundaries.may_end(boundary), *scans


class _CopyWriter:
    def __init__(self, walk: _Walk) -> None:
        self._walk = walk
        self._rules: dict[str, Rule] = {}
        self._copies: list[tuple[str, _Copy]] = []
        self.expression = cache(self._expression)

    def finish(self) -> dict[str, Rule]:
        for name, copy in self._copies:
            subnetwork = self._walk.network.subnetworks[copy.rule]
            self._rules[name] = Rule(self._body(copy), subnetwork.rule.label, subnetwork.rule.location)
        return self._rules

    def _expression(self, label: _Label) -> Expression:
        if label is None:
            return EMPTY
        if isinstance(label, _Piece):
            return self._piece(self._walk.network.symbols[label.symbol], label.texts)
        name = f"{label.rule}<{len(self._copies)}>"
        self._copies.append((name, label))
        return RuleReference(name)

    def _piece(self, symbol: Symbol, texts: Texts) -> Expression:
        if isinstance(symbol, WordList):
            assert isinstance(texts, frozenset)
            self._walk.spend(len(texts))
            spend(len(symbol.words) // 8, "a long list of strings")
            words = (Text(word, True, place) for word, place in symbol.words.items() if word in texts)
            return self._name(choice(*words), symbol.label, symbol.location)
        assert isinstance(texts, Dfa)
        if isinstance(symbol, Mark) or (
            texts == EMPTY_TEXT and not (isinstance(symbol, Lexeme) and symbol.least)
        ):
            return EMPTY
        if isinstance(symbol, LineBreak | Margin):
            return self._name(texts.to_expression(), symbol.label, symbol.location)
        if isinstance(symbol, Ignored):
            return self._name(texts.to_expression(), "%ignore", symbol.location)
        if symbol.spellings:
            fitting = filter(texts.matches, symbol.spellings)
            body = choice(*(Text(text, True, symbol.location) for text in fitting))
        elif symbol.node.min_width == symbol.node.max_width == 1 >= symbol.least:
            [(ranges, _)] = texts.transitions[0]
            body = Characters(ranges, symbol.location)
        else:
            texts = texts.at_least(symbol.least, symbol.what) if symbol.least else texts
            body = texts.to_expression(lambda ranges: Characters(ranges, symbol.location), symbol.most)
        if symbol.label is None and not isinstance(body, Graph):
            return body
        return self._name(body, symbol.label, symbol.location)

    def _name(
        self, body: Expression, label: str | None = None, location: Location | None = None
    ) -> Expression:
        self._walk.spend(_STATES_PER_EDGE)
        name = f"%{len(self._rules)}"
        self._rules[name] = Rule(body, label, location)
        return RuleReference(name)

    def _body(self, copy: _Copy) -> Expression:
        subnetwork = self._walk.network.subnetworks[copy.rule]
        incoming = self._walk.calls[copy.rule, copy.before].incoming
        last = (subnetwork.exit, copy.after)
        nodes, seen, edges = [last], {last}, []
        for target in nodes:
            for source, label in incoming[target]:
                edges.append((source, self.expression(label), target))
                if source not in seen:
                    seen.add(source)
                    nodes.append(source)
        self._walk.spend(len(edges))
        if subnetwork.count is None:
            order = dict.fromkeys([(subnetwork.entry, copy.before), *sorted(nodes)])
            numbers = {node: number for number, node in enumerate(order)}
            numbered = [(numbers[source], texts, numbers[target]) for source, texts, target in edges]
            return Graph(tuple(sorted(numbered, key=lambda edge: edge[0])), frozenset({numbers[last]}))
        places = {position: number for number, position in enumerate(sorted({each for _, each in nodes}))}
        steps: Steps = {}
        for (_, before), texts, (state, after) in edges:
            if state == subnetwork.entry:
                pair = places[before], places[after]
                steps[pair] = choice(steps[pair], texts) if pair in steps else texts
        assert isinstance(subnetwork.count.item, RuleReference)
        nullable = subnetwork.count.item.rule in self._walk.network.nullable
        start, ends = places[copy.before], {places[position] for (_, position), _ in incoming[last]}
        return repeat_steps(steps, subnetwork.count, start, ends, nullable=nullable, name=self._name)
