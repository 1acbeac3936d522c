"""A regex with its flags applied: what is left is character sets, order of preference and lookaround.

Nodes compare by identity. Every anchor is spelled as lookaround.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

from grammarc.grammar.expressions import Ranges, merge_ranges
from grammarc.grammar.nesting import deeply_recursive


@dataclass(frozen=True, eq=False)
class Set:
    ranges: Ranges
    min_width = 1
    max_width = 1


class _Measured:
    """Widths are found as a node is made, from those of its parts, so that asking for one never recurses."""

    def __post_init__(self: Any) -> None:
        _ = self.min_width, self.max_width


@dataclass(frozen=True, eq=False)
class Concat(_Measured):
    items: tuple[Node, ...]

    @cached_property
    def min_width(self) -> int:
        return sum(item.min_width for item in self.items)

    @cached_property
    def max_width(self) -> float:
        return sum(item.max_width for item in self.items)


@dataclass(frozen=True, eq=False)
class Branch(_Measured):
    """The options, of which there is at least one, in order of preference."""

    items: tuple[Node, ...]

    @cached_property
    def min_width(self) -> int:
        return min(item.min_width for item in self.items)

    @cached_property
    def max_width(self) -> float:
        return max(item.max_width for item in self.items)


@dataclass(frozen=True, eq=False)
class Loop(_Measured):
    item: Node
    minimum: int
    maximum: int | None
    lazy: bool = False

    @cached_property
    def min_width(self) -> int:
        return self.item.min_width * self.minimum

    @cached_property
    def max_width(self) -> float:
        if self.maximum == 0 or self.item.max_width == 0:
            return 0
        return self.item.max_width * (math.inf if self.maximum is None else float(self.maximum))


@dataclass(frozen=True, eq=False)
class Look:
    """Lookahead, or lookbehind for an item of fixed width."""

    item: Node
    behind: bool = False
    negated: bool = False
    min_width = 0
    max_width = 0


@dataclass(frozen=True, eq=False)
class Atomic(_Measured):
    """Only the preferred match of the item."""

    item: Node

    @cached_property
    def min_width(self) -> int:
        return self.item.min_width

    @cached_property
    def max_width(self) -> float:
        return self.item.max_width


Node: TypeAlias = Set | Concat | Branch | Loop | Look | Atomic


def concat(*items: Node) -> Node:
    flat: list[Node] = []
    for item in items:
        flat += in_turn(item)
    return flat[0] if len(flat) == 1 else Concat(tuple(flat))


def in_turn(node: Node) -> tuple[Node, ...]:
    """The nodes that match one after another."""
    return node.items if isinstance(node, Concat) else (node,)


def shortened(node: Node, at: int = -1) -> Node:
    """Without the optional rounds of a loop at its end, or at its start if `at` is 0.

    Its matches then begin, or else end, at the same places.
    """
    items = list(in_turn(node))
    if items and isinstance(loop := items[at], Loop):
        items[at] = Loop(loop.item, loop.minimum, loop.minimum)
    return concat(*items)


def parts(node: Node) -> tuple[Node, ...]:
    if isinstance(node, Concat | Branch):
        return node.items
    return () if isinstance(node, Set) else (node.item,)


def nodes(root: Node) -> Iterator[Node]:
    """The node and all within it, each before its parts."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        pending.extend(parts(node))


def alphabet(root: Node, *, first: bool = False) -> Ranges:
    """Every character that a match may hold or, if `first`, begin with."""
    sets, pending = set(), [root]
    while pending:
        if isinstance(node := pending.pop(), Set):
            sets.add(node.ranges)
        elif not isinstance(node, Look):
            for part in parts(node):
                pending.append(part)
                if first and part.min_width and isinstance(node, Concat):
                    break
    return merge_ranges(span for ranges in sets for span in ranges)


def is_plain(root: Node) -> bool:
    """Whether the texts that it can match are the same in any surroundings and any order of preference."""
    return not any(isinstance(node, Look | Atomic) for node in nodes(root))


def looks_back(root: Node) -> bool:
    """Whether it may read text before the start of its match."""
    pending = [(root, 0)]
    while pending:
        node, offset = pending.pop()
        if isinstance(node, Look) and node.behind:
            offset -= node.item.min_width
            if offset < 0:
                return True
        for part in parts(node):
            pending.append((part, offset))
            if isinstance(node, Concat):
                offset += part.min_width
    return False


@deeply_recursive
def most_copies(node: Node) -> int:
    """How many times its most repeated part would be written out, if counts were unrolled."""
    inner = max(map(most_copies, parts(node)), default=1)
    return inner * max(node.maximum or node.minimum, 1) if isinstance(node, Loop) else inner
