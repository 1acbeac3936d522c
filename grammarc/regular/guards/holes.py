"""Whole grammars among lexemes.

A *hole* is a lexeme that matches any text but the empty one, and may end anywhere. So `compile_guards` needs
to know nothing of the grammar that will fill it. It leaves a rule for each *piece* of the hole: the texts
that fit at some place, such as "those that do not begin with a letter" straight after a name. Filling the
hole puts in that rule's place the grammar's sentences that are among those texts.
"""

from __future__ import annotations

from dataclasses import replace

from grammarc.grammar import Grammar, Rule
from grammarc.grammar.embedding import Embedding
from grammarc.grammar.expressions import Characters, Expression, Graph, Ranges
from grammarc.grammar.supplied import PREFIX, Parts
from grammarc.regular.dfa import ENCODABLE, Dfa
from grammarc.regular.guards.lexemes import Lexeme
from grammarc.regular.intersection import InseparableError, intersect
from grammarc.regular.regex.tree import Loop, Set
from grammarc_runtime.base.errors import GrammarError, Location


def hole_name(name: str) -> str:
    return f"%hole {name}"


def hole(name: str, location: Location) -> Lexeme:
    return Lexeme(Loop(Set(ENCODABLE), 1, None), name, hole_name(name), location, ends_early=True)


def fill_holes(host: Grammar, parts: Parts) -> Grammar:
    """`host` has the rules from `compile_guards`. Each hole gets the non-empty sentences of its part."""
    rules, embedding = dict(host.rules), Embedding(PREFIX)
    for name, part in parts.items():
        root, label = embedding.add(part).rule, hole_name(name)
        for piece, rule in host.rules.items():
            if rule.label != label:
                continue
            try:
                body, copies = intersect(embedding.rules, root, _texts_of(rule.body), f"{piece} ")
            except InseparableError:
                raise GrammarError(
                    f"a terminal beside {name} looks so far into its text as to see the order of an object's "
                    'keys; put a fixed text between them, or read the schema with key_order="schema"',
                    rule.location,
                ) from None
            rules |= copies
            rules[piece] = Rule(body, None, rule.location)
    return embedding.within(replace(host, rules=rules))


def _texts_of(piece: Expression) -> Dfa:
    """The reverse of `Dfa.to_expression`."""
    assert isinstance(piece, Graph)
    rows: list[list[tuple[Ranges, int]]] = [[] for _ in range(1 + max(end for _, _, end in piece.edges))]
    for source, label, target in piece.edges:
        assert isinstance(label, Characters)
        rows[source].append((label.ranges, target))
    return Dfa(tuple(map(tuple, rows)), piece.accepting)
