"""A regex as an expression of the same shape, which costs nothing however large its counts or its DFA."""

from __future__ import annotations

from collections.abc import Callable

from grammarc.grammar import Rule
from grammarc.grammar.expressions import (
    MAX_DEPTH,
    Characters,
    Expression,
    Repeat,
    RuleReference,
    choice,
    sequence,
)
from grammarc.regular.regex.tree import Atomic, Branch, Concat, Look, Loop, Node, Set

# Up to this many copies of a part, a DFA is small and is the fastest thing to run.
MAX_UNROLLED_COPIES = 256
# Leaves room for what a caller wraps around the result.
_DEEPEST = MAX_DEPTH // 2


def as_plain_expression(node: Node, rules: dict[str, Rule]) -> Expression:
    """`as_expression` for a regex that `is_plain`."""

    def characters(leaf: Set | Look | Atomic) -> Expression:
        assert isinstance(leaf, Set)
        return Characters(leaf.ranges)

    return as_expression(node, characters, rules)


def as_expression(
    node: Node, leaf: Callable[[Set | Look | Atomic], Expression], rules: dict[str, Rule], depth: int = 0
) -> Expression:
    """Every way to match `node`, whatever `re` prefers. Parts nested too deep are added to `rules`."""
    if isinstance(node, Set | Look | Atomic):
        return leaf(node)
    if depth == _DEEPEST:
        body = as_expression(node, leaf, rules)
        name = f"%group{len(rules)}"
        rules[name] = Rule(body)
        return RuleReference(name)
    match node:
        case Concat(items):
            return sequence(*[as_expression(item, leaf, rules, depth + 1) for item in items])
        case Branch(items):
            return choice(*[as_expression(item, leaf, rules, depth + 1) for item in items])
        case Loop(item, minimum, maximum):
            return Repeat(as_expression(item, leaf, rules, depth + 1), minimum, maximum)
