"""Which characters can meet where one terminal ends and the next begins.

All of it is found from the shape of the rules, and may list too many characters, but never too few. Where
that shows two terminals to be clear of each other, neither needs an automaton.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from grammarc.grammar import Rule
from grammarc.grammar.analysis import direct_parts, distinct_parts, nullability
from grammarc.grammar.expressions import (
    Characters,
    Choice,
    Expression,
    Graph,
    Ranges,
    Repeat,
    RuleReference,
    Sequence,
    Text,
    children,
    merge_ranges,
)
from grammarc.grammar.graphs import spread, steps_to
from grammarc.grammar.nesting import deeply_recursive
from grammarc.regular.dfa import common_ranges


class Upcoming(NamedTuple):
    """What may come next: these characters, and perhaps something that ignored text may stand before."""

    characters: Ranges = ()
    after_ignored: bool = False


@lru_cache(maxsize=4096)
def either(first: Upcoming, second: Upcoming) -> Upcoming:
    characters = merge_ranges(first.characters + second.characters)
    return Upcoming(characters, first.after_ignored or second.after_ignored)


class Neighbours:
    """`everything` has the `rules` and all that they use.

    Ignored text, which is the rule `ignored` if there is any, may stand before the terminals in `spaced`.
    """

    def __init__(
        self,
        everything: Mapping[str, Rule],
        rules: Collection[str],
        spaced: Collection[str],
        ignored: str | None,
    ) -> None:
        self._everything = everything
        self.is_nullable = nullability(everything)
        parts = [part for rule in everything.values() for part in distinct_parts(rule.body)]
        self._firsts = {id(part): _own_first(part, spaced) for part in parts}
        flows = [(id(inner), id(part)) for part in parts for inner in self._leading(part)]
        if ignored:
            # A terminal that is empty leads straight to the ignored text after it.
            uses = (part for name in rules for part in distinct_parts(everything[name].body))
            empty = (
                use
                for use in uses
                if isinstance(use, RuleReference) and use.rule in spaced and self.is_nullable(use)
            )
            flows += ((id(everything[ignored].body), id(use)) for use in empty)
        spread(self._firsts, flows, either)
        self._extensions: dict[int, Ranges] = {}
        self._alphabets: dict[int, Ranges] = {}
        self._follows = self._find_follows(rules)

    def first(self, expression: Expression) -> Upcoming:
        return self._firsts[id(expression)]

    def after(self, part: Expression) -> Upcoming:
        """What may come after a part of a rule, at any use of that rule."""
        return self._follows[id(part)]

    def after_children(self, expression: Expression, after: Upcoming) -> list[Upcoming]:
        """What may come after each of the children, if `after` may come after the whole."""
        if isinstance(expression, Repeat):
            return [after if expression.maximum == 1 else either(after, self.first(expression.item))]
        if not isinstance(expression, Sequence):
            return [after] * len(children(expression))
        found = []
        for item in reversed(expression.items):
            found.append(after)
            after = either(self.first(item), after) if self.is_nullable(item) else self.first(item)
        return found[::-1]

    @deeply_recursive
    def extensions(self, pattern: Expression) -> Ranges:
        """The characters with which one of its texts can go on towards a longer one."""
        if id(pattern) not in self._extensions:
            found = self._evident_extensions(pattern)
            self._extensions[id(pattern)] = self._alphabet(pattern) if found is None else found
        return self._extensions[id(pattern)]

    def _evident_extensions(self, pattern: Expression) -> Ranges | None:
        """None unless each character can be matched in only one way. In `"a" | "ab"`, the "a" cannot."""
        match pattern:
            case Text() | Characters():
                return ()
            case RuleReference(name):
                return self.extensions(self._everything[name].body)
            case Repeat(item, minimum, maximum):
                first, inner = self.first(item).characters, self.extensions(item)
                if maximum != 1 and common_ranges(first, inner):
                    return None
                return inner if minimum == maximum else merge_ranges(inner + first)
            case Choice(options):
                firsts = sorted(span for option in options for span in self.first(option).characters)
                if any(firsts[index][1] >= firsts[index + 1][0] for index in range(len(firsts) - 1)):
                    return None
                inners = [span for option in options for span in self.extensions(option)]
                return merge_ranges(inners + firsts if self.is_nullable(pattern) else inners)
            case Sequence(items):
                found: Ranges = ()
                for item in items:
                    if common_ranges(found, self.first(item).characters):
                        return None
                    found = merge_ranges(self.extensions(item) + (found if self.is_nullable(item) else ()))
                return found
        return None

    @deeply_recursive
    def _alphabet(self, pattern: Expression) -> Ranges:
        if id(pattern) not in self._alphabets:
            spans = (
                {(point, point) for point in map(ord, pattern.text)} if isinstance(pattern, Text) else set()
            )
            spans.update(pattern.ranges if isinstance(pattern, Characters) else ())
            for part in direct_parts(self._everything, pattern):
                spans.update(self._alphabet(part))
            self._alphabets[id(pattern)] = merge_ranges(spans)
        return self._alphabets[id(pattern)]

    def _leading(self, expression: Expression) -> Iterable[Expression]:
        """The direct parts that one of its texts may begin with."""
        if isinstance(expression, Sequence):
            items = expression.items
            return items[: next((at for at, item in enumerate(items, 1) if not self.is_nullable(item)), None)]
        if isinstance(expression, Graph):
            backwards = [(end, start) for start, label, end in expression.edges if self.is_nullable(label)]
            starts = steps_to([0], backwards)
            return [label for start, label, _ in expression.edges if start in starts]
        return direct_parts(self._everything, expression)

    def _find_follows(self, rules: Collection[str]) -> dict[int, Upcoming]:
        """By the id of each part of the rules."""
        bodies = [self._everything[name].body for name in rules]
        parts = [part for body in bodies for part in distinct_parts(body)]
        follows = dict.fromkeys(map(id, parts), Upcoming())
        flows = []
        for part in parts:
            if isinstance(part, RuleReference) and part.rule in rules:
                flows.append((id(part), id(self._everything[part.rule].body)))
            for child, after in zip(children(part), self.after_children(part, Upcoming()), strict=True):
                follows[id(child)] = either(follows[id(child)], after)
            flows += ((id(part), id(child)) for child in self._trailing(part))
        spread(follows, flows, either)
        return follows

    def _trailing(self, expression: Expression) -> Iterator[Expression]:
        for child in reversed(children(expression)):
            yield child
            if isinstance(expression, Sequence) and not self.is_nullable(child):
                return


def _own_first(part: Expression, spaced: Collection[str]) -> Upcoming:
    if isinstance(part, Text) and part.text:
        return Upcoming(((ord(part.text[0]), ord(part.text[0])),))
    if isinstance(part, Characters):
        return Upcoming(part.ranges)
    return Upcoming((), isinstance(part, RuleReference) and part.rule in spaced)
