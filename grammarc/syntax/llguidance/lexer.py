"""Copies each rule for the boundaries that it can begin and end at, and puts in the ignored text.

`regular/guards/` does the like for Lark, but on a DFA of every terminal. Here a terminal may be a token, a
schema or a whole document, so each stays as it is written unless a neighbour gets in its way.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from grammarc.grammar import Rule
from grammarc.grammar.expressions import (
    EMPTY,
    Choice,
    Expression,
    Graph,
    Repeat,
    RuleReference,
    Sequence,
    choice,
    sequence,
)
from grammarc.regular.dfa import common_ranges
from grammarc.regular.guards.counts import repeat_steps
from grammarc.regular.work import spend
from grammarc.syntax.llguidance.neighbours import Neighbours, Upcoming, either
from grammarc.syntax.llguidance.terminals import Boundary, Paths, Terminals

# A callee is worked out at once while the calls are no deeper than this, which spares its caller a second go.
_DEEPEST_CALL = 12
# Past this many rounds of a repeat, any later round is taken to be one that may be the last.
_MOST_ROUNDS = 256


@dataclass(eq=False)
class _Call:
    """A rule that begins at a boundary, and what is known so far of where it leads."""

    rule: str
    before: Boundary
    paths: Paths = field(default_factory=dict)
    callers: dict[_Call, None] = field(default_factory=dict)


class Lexer:
    """`everything` has the `rules` and their terminals. `ignored` names the rule for ignored text."""

    def __init__(
        self,
        everything: Mapping[str, Rule],
        rules: Iterable[str],
        ignored: str | None,
        neighbours: Neighbours,
        terminals: Terminals,
    ) -> None:
        self._everything, self._rules, self._ignored = everything, set(rules), ignored
        self._neighbours, self._terminals = neighbours, terminals
        self._written: dict[str, Rule] = {}
        self._calls: dict[tuple[str, Boundary], _Call] = {}
        self._active: list[_Call] = []
        self._stale: dict[_Call, None] = {}
        self._numbers: dict[Boundary, int] = {}
        self._ignored_run = cache(self._find_ignored_run)
        self._in_ignored = False
        # The uses of terminals that were reached, by their id, and those of them that matched something.
        self._reached: dict[int, RuleReference] = {}
        self._matched: set[int] = set()

    def copies(self, root: str, start: Boundary) -> dict[str, Rule]:
        """New rules for the narrowed language, among them one that is named `root` again."""
        first = self._call(root, start)
        while self._stale:
            self._work_out(self._stale.popitem()[0])
        for call in self._calls.values():
            for after, body in call.paths.items():
                self._written[self._copy_name(call, after)] = replace(self._everything[call.rule], body=body)
        whole = choice(*(RuleReference(self._copy_name(first, after)) for after in first.paths))
        return {**self._written, **self._terminals.written, root: replace(self._everything[root], body=whole)}

    def shut_out(self) -> list[RuleReference]:
        """The uses of terminals at which they can never match."""
        return [use for key, use in self._reached.items() if key not in self._matched]

    def _call(self, rule: str, before: Boundary) -> _Call:
        if (rule, before) not in self._calls:
            call = self._calls[rule, before] = _Call(rule, before)
            if len(self._active) < _DEEPEST_CALL:
                self._work_out(call)
            else:
                self._stale[call] = None
        return self._calls[rule, before]

    def _work_out(self, call: _Call) -> None:
        """Rules may recurse, so each is looked at again whenever one that it calls has gained a boundary."""
        self._active.append(call)
        body = self._everything[call.rule].body
        paths = self._paths(body, call.before, self._neighbours.after(body))
        self._active.pop()
        if paths.keys() != call.paths.keys():
            self._stale |= call.callers
        call.paths = paths

    def _paths(self, expression: Expression, before: Boundary, upcoming: Upcoming) -> Paths:
        spend(2, "keeping track of where terminals may end")
        afters = self._neighbours.after_children(expression, upcoming)
        if isinstance(expression, Choice):
            options = (self._paths(option, before, upcoming) for option in expression.options)
            found = [path for paths in options for path in paths.items()]
        elif isinstance(expression, Sequence):
            found = list(self._in_turn(list(zip(expression.items, afters, strict=True)), before).items())
        elif isinstance(expression, Repeat):
            found = list(self._rounds(expression, before, afters[0]).items())
        else:
            assert isinstance(expression, RuleReference)
            is_rule = expression.rule in self._rules
            found = (
                self._through_rule(expression, before)
                if is_rule
                else self._through_terminal(expression, before, upcoming)
            )
        # Boundaries that differ only in characters which cannot come next count as one.
        merged = defaultdict(list)
        for after, texts in found:
            merged[_seen_by(upcoming, after)].append(texts)
        return {after: choice(*ways) for after, ways in merged.items()}

    def _through_rule(self, use: RuleReference, before: Boundary) -> list[tuple[Boundary, Expression]]:
        if not self._neighbours.is_nullable(use):
            before = _seen_by(self._neighbours.first(use), before)
        call = self._call(use.rule, before)
        call.callers[self._active[-1]] = None
        return [(after, RuleReference(self._copy_name(call, after), use.location)) for after in call.paths]

    def _through_terminal(
        self, use: RuleReference, before: Boundary, upcoming: Upcoming
    ) -> list[tuple[Boundary, Expression]]:
        """Ignored text comes after a terminal, so that a parser in it is in one place and not before each."""
        ignored = self._ignored if upcoming.after_ignored and not self._in_ignored else None
        next_up = (
            either(upcoming, self._neighbours.first(self._everything[ignored].body)) if ignored else upcoming
        )
        found = list(self._terminals.paths(use.rule, before, next_up.characters).items())
        if self._neighbours.is_nullable(use):
            found.append((before, EMPTY))
        if not self._in_ignored:
            self._reached[id(use)] = use
            self._matched.update([id(use)] if found else [])
        if not ignored:
            return found
        return [
            (after, sequence(texts, run))
            for middle, texts in found
            for after, run in self._ignored_run(ignored, middle, upcoming).items()
        ]

    def _find_ignored_run(self, name: str, before: Boundary, upcoming: Upcoming) -> Paths:
        rule = self._everything[name]
        self._in_ignored = True
        paths = self._paths(rule.body, before, upcoming)
        self._in_ignored = False
        return {after: self._name(body, rule) for after, body in paths.items()}

    def _in_turn(self, items: list[tuple[Expression, Upcoming]], before: Boundary) -> Paths:
        """A graph, whose states are each a boundary after some of the items."""
        layer, edges, states = {before: 0}, [], 1
        for item, upcoming in items:
            following: dict[Boundary, int] = {}
            for boundary, source in layer.items():
                for after, texts in self._paths(item, boundary, upcoming).items():
                    edges.append((source, texts, following.setdefault(after, states + len(following))))
            layer, states = following, states + len(following)
        if len(edges) == len(items):
            return dict.fromkeys(layer, sequence(*(texts for _, texts, _ in edges)))
        return {after: Graph(tuple(edges), frozenset({state})) for after, state in layer.items()}

    def _rounds(self, repeat: Repeat, before: Boundary, upcoming: Upcoming) -> Paths:
        steps: dict[Boundary, Paths] = {}

        def one_more(boundaries: Iterable[Boundary]) -> dict[Boundary, None]:
            for boundary in boundaries:
                if boundary not in steps:
                    steps[boundary] = self._paths(repeat.item, boundary, upcoming)
            return dict.fromkeys(after for boundary in boundaries for after in steps[boundary])

        latest, rounds = {before: None}, min(repeat.minimum, _MOST_ROUNDS)
        for _ in range(rounds):
            latest = one_more(latest)
        ends = dict(latest)
        while latest and rounds != repeat.maximum:
            latest = {after: None for after in one_more(latest) if after not in ends}
            ends |= latest
            rounds += 1
        numbered = {
            (self._number(start), self._number(end)): texts
            for start, paths in steps.items()
            for end, texts in paths.items()
        }
        spend(len(ends) * len(numbered))
        nullable, start = self._neighbours.is_nullable(repeat.item), self._number(before)
        return {
            end: repeat_steps(
                numbered, repeat, start, {self._number(end)}, nullable=nullable, name=self._name
            )
            for end in ends
        }

    def _number(self, boundary: Boundary) -> int:
        return self._numbers.setdefault(boundary, len(self._numbers))

    def _copy_name(self, call: _Call, after: Boundary) -> str:
        return f"{call.rule}<{self._number(call.before)},{self._number(after)}>"

    def _name(self, body: Expression, like: Rule | None = None) -> Expression:
        name = f"%part{len(self._written)}"
        self._written[name] = replace(like, body=body) if like else Rule(body)
        return RuleReference(name)


def _seen_by(upcoming: Upcoming, boundary: Boundary) -> Boundary:
    if not boundary.forbidden:
        return boundary
    return Boundary(common_ranges(boundary.forbidden, upcoming.characters), boundary.stage)
