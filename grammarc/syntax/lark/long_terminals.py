"""Takes apart a terminal with a large count, so that the count is kept as a count.

That is exact only where `re` would never go back into an earlier part. The tests for it use the regex with
its large counts left open, whose language is larger, so they can only err towards leaving a terminal whole.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from grammarc.grammar import Rule
from grammarc.grammar.expressions import EMPTY, Expression, Ranges, Repeat, choice, merge_ranges, sequence
from grammarc.grammar.nesting import deeply_recursive
from grammarc.regular.dfa import Dfa, common_ranges
from grammarc.regular.guards.lexemes import Lexeme
from grammarc.regular.regex.language import full_language, search_language
from grammarc.regular.regex.lengths import length_apart
from grammarc.regular.regex.tree import (
    Atomic,
    Branch,
    Concat,
    Look,
    Loop,
    Node,
    concat,
    is_plain,
    most_copies,
    nodes,
    shortened,
)
from grammarc.syntax.regex import structure
from grammarc_runtime.base.errors import LimitError
from grammarc_runtime.base.limits import Limits


class _Inseparable(Exception):
    """`re` may backtrack across the large count."""


def take_apart(
    whole: Lexeme, refer: Callable[[Lexeme], Expression], rules: dict[str, Rule], limits: Limits
) -> Expression | None:
    """An expression over smaller lexemes that matches as `whole` does, if one is needed and is known."""
    if whole.ends_early and not is_plain(whole.node):
        return None
    with suppress(_Inseparable, LimitError):
        bounded = length_apart(whole.node)
        if bounded and bounded.is_worth_counting(full_language(bounded.node, limits, whole.what)):
            return refer(replace(whole, label=None, **bounded._asdict()))
        if _is_long(whole.node) and not any(
            isinstance(node, Look | Atomic) and _is_long(node) for node in nodes(whole.node)
        ):
            return _Splitter(whole, refer, rules, limits).first_match(whole.node)
    return None


class _Splitter:
    def __init__(
        self, whole: Lexeme, refer: Callable[[Lexeme], Expression], rules: dict[str, Rule], limits: Limits
    ) -> None:
        self._whole, self._refer, self._rules, self._limits = whole, refer, rules, limits

    @deeply_recursive
    def first_match(self, node: Node) -> Expression:
        """Only the match that `re` would pick: `a+` takes every `a` that is there."""
        if not _is_long(node):
            return self._lexeme(node)
        if not self._continuations(node):
            return self._any_match(node)
        match node:
            case Concat(items):
                return self._sequence(items)
            case Branch(items) if node.min_width and self._begin_apart(items):
                return choice(*map(self.first_match, items))
            case Loop(item, minimum, maximum, lazy=True) if item.min_width and minimum != maximum:
                return self.first_match(Loop(item, minimum, minimum)) if minimum else EMPTY
            case Loop(item, 1, 1) if item.min_width:
                return self.first_match(item)
            case Loop(item, 0, 1) if item.min_width:
                return choice(self.first_match(item), self._unless(item))
            case Loop(item, minimum, maximum) if item.min_width and not self._continuations(item):
                each = self._any_match(item)
                if self._whole.ends_early or minimum == maximum:
                    return Repeat(each, minimum, maximum)
                stopped = sequence(Repeat(each, minimum, maximum and maximum - 1), self._unless(item))
                return stopped if maximum is None else choice(stopped, Repeat(each, maximum, maximum))
        raise _Inseparable

    def _sequence(self, items: tuple[Node, ...]) -> Expression:
        last = max(index for index, item in enumerate(items) if _is_long(item))
        for cut in (cut for cut in (last + 1, last) if 0 < cut < len(items)):
            head, tail = concat(*items[:cut]), concat(*items[cut:])
            continuations = self._continuations(head)
            # A tail that must read something settles where the head ends. Any other must never fail.
            may_undo = continuations and not tail.min_width and not is_plain(tail)
            if not may_undo and not common_ranges(continuations, self._beginnings(tail)):
                start = self._any_match(head) if tail.min_width else self.first_match(head)
                return sequence(start, self.first_match(tail))
        head, loop, tail = concat(*items[:last]), items[last], concat(*items[last + 1 :])
        if not isinstance(loop, Loop) or not loop.item.min_width or self._continuations(loop.item):
            raise _Inseparable
        if self._continuations(head):
            raise _Inseparable
        return sequence(self._any_match(head), self._loop_before(loop, tail), self.first_match(tail))

    def _loop_before(self, loop: Loop, tail: Node) -> Expression:
        """The rounds that a loop makes, where `tail` could also begin within it."""
        each = self._any_match(loop.item)
        # A tail of fixed width that matches too soon does so within the terminal, wherever that may end.
        if loop.lazy and (not self._whole.ends_early or tail.min_width == tail.max_width):
            not_yet = replace(self._whole, node=Look(tail, negated=True), label=None, ends_early=False)
            spare = None if loop.maximum is None else loop.maximum - loop.minimum
            more = Repeat(sequence(self._refer(not_yet), each), 0, spare)
            return sequence(Repeat(each, loop.minimum, loop.minimum), more)
        twice = concat(Look(tail), Loop(loop.item, 1, None), tail)
        if search_language(twice, self._limits, self._whole.what).is_empty:
            return Repeat(each, loop.minimum, loop.maximum)
        raise _Inseparable

    def _unless(self, node: Node) -> Expression:
        """The empty text, where `node` does not match next."""
        return EMPTY if self._whole.ends_early else self._lexeme(Look(shortened(node), negated=True))

    def _any_match(self, node: Node) -> Expression:
        return structure.as_expression(node, self._lexeme, self._rules)

    def _lexeme(self, node: Node) -> Expression:
        return self._refer(replace(self._whole, node=node, label=None, spellings=()))

    def _begin_apart(self, options: tuple[Node, ...]) -> bool:
        spans = sorted(span for option in options for span in self._beginnings(option))
        return all(spans[index][1] < spans[index + 1][0] for index in range(len(spans) - 1))

    def _beginnings(self, node: Node) -> Ranges:
        return merge_ranges(span for ranges, _ in self._language(node).transitions[0] for span in ranges)

    def _continuations(self, node: Node) -> Ranges:
        """The characters with which one match can go on into a longer one."""
        if node.min_width == node.max_width:
            return ()
        texts = self._language(node)
        edges = (edge for state in texts.accepting for edge in texts.transitions[state])
        return merge_ranges(span for ranges, _ in edges for span in ranges)

    def _language(self, node: Node) -> Dfa:
        return full_language(_opened(node), self._limits, self._whole.what)


def _is_long(node: Node) -> bool:
    return most_copies(node) > structure.MAX_UNROLLED_COPIES


@deeply_recursive
def _opened(node: Node) -> Node:
    """With large counts left open, and no assertions: `\\ba{5,1000}` becomes `a+`."""
    if isinstance(node, Look | Atomic):
        return concat() if isinstance(node, Look) else _opened(node.item)
    if isinstance(node, Concat | Branch):
        return replace(node, items=tuple(map(_opened, node.items)))
    if isinstance(node, Loop) and _is_long(node):
        return Loop(_opened(node.item), min(node.minimum, 1), 1 if node.maximum == 1 else None)
    return replace(node, item=_opened(node.item)) if isinstance(node, Loop) else node
