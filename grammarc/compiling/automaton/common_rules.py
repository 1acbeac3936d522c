"""The edges of rules that many grammars have, such as those for JSON's numbers and characters.

A reader hands out one object for such a rule's body, so it is known by identity, which is quicker than
comparing it. Only a rule that calls no other, and reads no whole tokens, means the same in every grammar.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from grammarc.compiling.automaton.network import EdgeList, Network
from grammarc.grammar.expressions import Expression
from grammarc_runtime.tokens.tables import Int64s

# Smaller rules are as quickly lowered again, and larger ones would hold too much memory.
_EDGES_KEPT = range(16, 2048)
_MOST_RULES = 64


class _Lowered(NamedTuple):
    # Holding the body keeps any other object from having its id.
    body: Expression
    fsa: EdgeList
    # A label means nothing in another network, so each is kept as an index of these bitsets.
    label_indexes: Int64s
    symbols: list[int]


class CommonRules:
    """The rules most recently met. Threads may share it."""

    def __init__(self) -> None:
        self._by_id: dict[int, _Lowered] = {}

    def find(self, body: Expression, network: Network) -> EdgeList | None:
        known = self._by_id.pop(id(body), None)
        if known is None:
            return None
        self._by_id[id(body)] = known
        edges = known.fsa.edges.copy()
        edges[1::3] = np.array([network.label_of(symbols) for symbols in known.symbols])[known.label_indexes]
        return known.fsa._replace(edges=edges)

    def offer(self, body: Expression, fsa: EdgeList, network: Network) -> None:
        labels = fsa.edges[1::3]
        if labels.size not in _EDGES_KEPT or fsa.size >= _EDGES_KEPT.stop or labels.min() < 0:
            return
        labels, indexes = np.unique(labels, return_inverse=True)
        symbols = [network.symbols_of(label) for label in labels.tolist()]
        self._by_id[id(body)] = _Lowered(body, fsa, indexes, symbols)
        for oldest in list(self._by_id)[:-_MOST_RULES]:
            self._by_id.pop(oldest, None)
