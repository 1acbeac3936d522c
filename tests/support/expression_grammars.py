"""Grammars made directly of expressions, to reach shapes that readers seldom make."""

import itertools

from hypothesis import strategies as st

from grammarc.grammar import Grammar, Rule
from grammarc.grammar.expressions import (
    EMPTY,
    NOTHING,
    Characters,
    Choice,
    Graph,
    Repeat,
    RuleReference,
    Sequence,
    Text,
    Token,
)
from grammarc.grammar.source import Source

JSON = r"""
root   ::= object | array | string | number | "true" | "false" | "null"
object ::= "{" ws (pair ("," ws pair)*)? "}"
pair   ::= string ":" ws root ws
array  ::= "[" ws (root ("," ws root)*)? "]"
string ::= "\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
number ::= "-"? whole ("." [0-9]+)? ([eE] [-+]? [0-9]+)?
whole  ::= "0" | [1-9] [0-9]*
ws     ::= [ \n]?
"""
JSON_WITH_LEADING_ZEROS = JSON.replace('"0" | [1-9] [0-9]*', "[0-9]+")
# Every text of a and b, shortest first.
SHORT_TEXTS = ["".join(text) for size in range(7) for text in itertools.product("ab", repeat=size)]

_LEAVES = [Text("a"), Text("b"), Characters(((97, 98),)), Text("ab"), Token("ba"), EMPTY, NOTHING]


def grammar_of(**bodies):
    return Grammar({name: Rule(body, name) for name, body in bodies.items()}, "root", "gbnf", Source(""))


def chain(length, last='"a" | "b"'):
    return (
        "root ::= r0\n" + "".join(f'r{n} ::= "x" r{n + 1}\n' for n in range(length)) + f"r{length} ::= {last}"
    )


@st.composite
def expression_grammars(draw, recursive=True):
    """Over the letters a and b, with every type of expression. The language may be empty."""

    def expression(depth, names):
        kind = draw(st.integers(0, 5 if depth else 1))
        if kind < 2:
            return draw(st.sampled_from([*map(RuleReference, names)] if kind and names else _LEAVES))
        parts = tuple(
            expression(depth - 1, names) for _ in range(1 if kind == 4 else draw(st.integers(2, 4)))
        )
        if kind < 4:
            return Choice(parts) if kind == 2 else Sequence(parts[:3])
        if kind == 4:
            return Repeat(
                parts[0], *draw(st.sampled_from([(0, 1), (0, None), (1, None), (2, 3), (0, 0), (2, None)]))
            )
        most, states = draw(st.sampled_from([None, 1, 2, 3, 0])), st.integers(0, 2)
        labels = (
            parts if most is None else [Sequence((Text(draw(st.sampled_from("ab"))), part)) for part in parts]
        )
        edges = tuple((min(n, draw(states)), label, draw(states)) for n, label in enumerate(labels))
        return Graph(edges, draw(st.frozensets(states, min_size=1)), most)

    names = ["root", "x"]
    return grammar_of(root=expression(2, names[not recursive :]), x=expression(2, names * recursive))
