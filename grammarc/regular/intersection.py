"""Those texts of some rules that a `Dfa` accepts.

The *ends* of an expression are the states that its texts lead to from a given one. An expression is copied
only where some of its ends are wanted and some are not. Most automata that come here, such as that of "does
not begin with a letter", are *settled* after a character or two: nothing later changes their state. So only
the start of a grammar is copied.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import TypeAlias, cast

from grammarc.grammar import Rule
from grammarc.grammar.analysis import nullability
from grammarc.grammar.expressions import (
    NOTHING,
    Characters,
    Choice,
    Expression,
    Graph,
    Repeat,
    RuleReference,
    Selection,
    Sequence,
    Text,
    Token,
    choice,
    merge_ranges,
    optional,
)
from grammarc.regular.dfa import ENCODABLE, Dfa, common_ranges, follow
from grammarc.regular.guards.counts import repeat_steps
from grammarc.regular.work import spend
from grammarc_runtime.base.errors import GrammarError

_States: TypeAlias = frozenset[int]
_Call: TypeAlias = tuple[str, int]
"""A rule, and the state in which it begins."""
_Node: TypeAlias = tuple[int, int]
"""A state of a graph, and one of the automaton."""

# A token that is given by its id, or by what it is not, has no text to read. This noncharacter stands for it.
_UNSPELLED_TOKEN = "\uffff"
_STEPS_PER_EXPRESSION = 2


class InseparableError(GrammarError):
    """Only some texts of a selection are wanted, and a selection cannot be split."""


def intersect(
    rules: Mapping[str, Rule], root: str, texts: Dfa, prefix: str
) -> tuple[Expression, dict[str, Rule]]:
    """The texts of `root` that are in `texts`, and the further rules that this needs, named from `prefix`."""
    writer = _Narrower(rules, _Ends(rules, root, texts), prefix)
    return writer.narrowed(RuleReference(root), 0, texts.accepting), writer.finish()


def matches_empty(rules: Mapping[str, Rule], root: str) -> bool:
    """Unlike `nullability`, this looks no further than the first character of any text."""
    return 0 in _Ends(rules, root, Dfa.of_strings([""])).of(RuleReference(root), 0)


class _Ends:
    """`of` may give more states than can be reached, as it disregards counts, but never fewer."""

    def __init__(self, rules: Mapping[str, Rule], root: str, texts: Dfa) -> None:
        self.rows = texts._total
        self.refused = len(texts.transitions)
        self._settled = {state for state, row in enumerate(self.rows) if row == ((ENCODABLE, state),)}
        self._step = cache(lambda state, character: cast(int, follow(self.rows, state, character)))
        # By identity, so `of` must be given only expressions that outlive its use.
        self._known: dict[tuple[int, int], _States] = {}
        self._of_calls: dict[_Call, _States] = {(root, 0): frozenset()}
        self._callers: dict[_Call, dict[_Call, None]] = defaultdict(dict)
        self._pending = deque(self._of_calls)
        # Rules may recurse, so each is looked at again whenever one that it calls has gained an end.
        is_stale = set[_Call]()
        while self._pending:
            self._current = name, state = self._pending.popleft()
            is_stale.discard(self._current)
            ends = self.of(rules[name].body, state)
            self._known.clear()
            if ends != self._of_calls[name, state]:
                self._of_calls[name, state] = ends
                self._pending += (caller for caller in self._callers[name, state] if caller not in is_stale)
                is_stale.update(self._callers[name, state])

    def of(self, expression: Expression, state: int) -> _States:
        if state in self._settled:
            return frozenset({state})
        if isinstance(expression, Text):
            return frozenset({self._after(expression.text, state)})
        if (id(expression), state) not in self._known:
            spend(_STEPS_PER_EXPRESSION)
            self._known[id(expression), state] = frozenset(self._find(expression, state))
        return self._known[id(expression), state]

    def rounds(self, items: tuple[Expression, ...], states: _States) -> list[int]:
        """The states, and all that any run of the items leads to from them."""
        reached = sorted(states)
        for state in reached:
            reached += sorted({end for item in items for end in self.of(item, state)}.difference(reached))
        return reached

    def _after(self, text: str, state: int) -> int:
        for character in text:
            if (state := self._step(state, character)) in self._settled:
                break
        return state

    def _find(self, expression: Expression, state: int) -> Iterator[int]:
        match expression:
            case Characters(ranges):
                yield from (target for read, target in self.rows[state] if common_ranges(ranges, read))
            case Token(spelling, negated=negated):
                yield self._after(spelling if spelling and not negated else _UNSPELLED_TOKEN, state)
            case RuleReference(name):
                if (name, state) not in self._of_calls:
                    self._of_calls[name, state] = frozenset()
                    self._pending.append((name, state))
                self._callers[name, state][self._current] = None
                yield from self._of_calls[name, state]
            case Sequence(items):
                states = {state}
                for item in items:
                    states = {end for each in states for end in self.of(item, each)}
                yield from states
            case Choice(options):
                yield from (end for option in options for end in self.of(option, state))
            case Repeat(item, minimum, maximum):
                yield from [state] if minimum == 0 else []
                first = frozenset() if maximum == 0 else self.of(item, state)
                yield from first if maximum == 1 else self.rounds((item,), first)
            case Selection(members, separator=separator):
                first = frozenset(end for member in members for end in self.of(member, state))
                yield from self.rounds((*members, separator), first)
            case Graph():
                nodes, _ = self.product(expression, state, stop_at=self._settled)
                yield from (end for at, end in nodes if at in expression.accepting or end in self._settled)

    def product(
        self, graph: Graph, state: int, stop_at: set[int]
    ) -> tuple[dict[_Node, int], list[tuple[_Node, Expression, _Node]]]:
        """The nodes that are reached, numbered, and the edges between them. None leaves one of `stop_at`."""
        leaving = defaultdict(list)
        for edge in graph.edges:
            leaving[edge[0]].append(edge)
        nodes, numbers, edges = [(0, state)], {(0, state): 0}, []
        for node in nodes:
            at, before = node
            for _, label, target in () if before in stop_at else leaving[at]:
                for after in sorted(self.of(label, before)):
                    edges.append((node, label, (target, after)))
                    if numbers.setdefault((target, after), len(nodes)) == len(nodes):
                        nodes.append((target, after))
        spend(len(edges))
        return numbers, edges


class _Narrower:
    def __init__(self, rules: Mapping[str, Rule], ends: _Ends, prefix: str) -> None:
        self._rules, self._ends, self._prefix = rules, ends, prefix
        self._new: dict[str, Rule] = {}
        self._copies: list[tuple[str, str, int, _States]] = []
        self._copy = cache(self._name_copy)
        self._known: dict[tuple[int, int, _States], Expression] = {}

    def finish(self) -> dict[str, Rule]:
        for name, original, state, wanted in self._copies:
            rule = self._rules[original]
            self._new[name] = replace(rule, body=self.narrowed(rule.body, state, wanted))
        return self._new

    def narrowed(self, expression: Expression, state: int, wanted: _States) -> Expression:
        """Its texts that lead from `state` to one of `wanted`."""
        ends = self._ends.of(expression, state)
        if ends <= wanted:
            return expression
        if not (wanted := ends & wanted):
            return NOTHING
        if (key := (id(expression), state, wanted)) not in self._known:
            self._known[key] = self._split(expression, state, wanted)
        return self._known[key]

    def _split(self, expression: Expression, state: int, wanted: _States) -> Expression:
        match expression:
            case Characters(ranges):
                kept = (span for read, end in self._ends.rows[state] if end in wanted for span in read)
                return replace(expression, ranges=common_ranges(ranges, merge_ranges(kept)))
            case RuleReference(name):
                return self._copy(name, state, wanted)
            case Choice(options):
                return choice(*(self.narrowed(option, state, wanted) for option in options))
            case Sequence(items):
                path = tuple((index, item, index + 1) for index, item in enumerate(items))
                return self._graph(Graph(path, frozenset({len(items)})), state, wanted)
            case Graph():
                return self._graph(expression, state, wanted)
            case Repeat(item, minimum, 1):
                once = self.narrowed(item, state, wanted)
                return optional(once) if minimum == 0 and state in wanted else once
            case Repeat():
                return self._repeat(expression, state, wanted)
        raise InseparableError("only some orders of a selection's members would fit")

    def _graph(self, graph: Graph, state: int, wanted: _States) -> Graph:
        refused = self._ends.refused
        numbers, edges = self._ends.product(graph, state, stop_at={refused})
        narrowed = (
            (numbers[at, before], self.narrowed(label, before, frozenset({after})), numbers[to, after])
            for (at, before), label, (to, after) in edges
            if after != refused
        )
        ends = (number for (at, end), number in numbers.items() if at in graph.accepting and end in wanted)
        return Graph(tuple(narrowed), frozenset(ends), graph.max_edges)

    def _repeat(self, repeat: Repeat, state: int, wanted: _States) -> Expression:
        steps = {
            (before, after): self._name(self.narrowed(repeat.item, before, frozenset({after})))
            for before in self._ends.rounds((repeat.item,), frozenset({state}))
            for after in sorted(self._ends.of(repeat.item, before) - {self._ends.refused})
        }
        nullable = self._is_nullable(repeat.item)
        return self._name(repeat_steps(steps, repeat, state, set(wanted), nullable=nullable, name=self._name))

    @cached_property
    def _is_nullable(self) -> Callable[[Expression], bool]:
        return nullability(self._rules)

    def _name(self, body: Expression) -> Expression:
        self._new[name := f"{self._prefix}{len(self._new)}"] = Rule(body)
        return RuleReference(name)

    def _name_copy(self, original: str, state: int, wanted: _States) -> Expression:
        name = f"{self._prefix}copy {len(self._copies)}"
        self._copies.append((name, original, state, wanted))
        return RuleReference(name)
