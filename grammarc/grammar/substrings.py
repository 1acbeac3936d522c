"""Every run of a document's pieces, as a graph whose size is linear in the document.

It is the *suffix automaton*. A state stands for the runs that end at the same set of places. They are
suffixes of one another, and the state's *link* leads to the state of the next shorter suffix. In "abb", the
runs "abb" and "bb" both end only at the last place, so they share a state, whose link is that of "b".
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

from grammarc.grammar.expressions import Graph, Text

_NO_STATE = -1


def runs_of(pieces: Iterable[str]) -> Graph:
    """One or more pieces in a row. None may be empty; those of a `str` are its characters."""
    moves: list[dict[str, int]] = [{}]
    links, longest = [_NO_STATE], [0]
    whole = 0
    for piece in pieces:
        state, whole = whole, len(moves)
        moves.append({})
        longest.append(longest[state] + 1)
        links.append(0)
        while state != _NO_STATE and piece not in moves[state]:
            moves[state][piece] = whole
            state = links[state]
        if state == _NO_STATE:
            continue
        seen = moves[state][piece]
        if longest[seen] == longest[state] + 1:
            links[whole] = seen
            continue
        # Only the shorter runs of `seen` also end here, so they get a state of their own.
        shorter = len(moves)
        moves.append(moves[seen].copy())
        longest.append(longest[state] + 1)
        links.append(links[seen])
        links[seen] = links[whole] = shorter
        while state != _NO_STATE and moves[state][piece] == seen:
            moves[state][piece] = shorter
            state = links[state]
    texts = {piece: Text(piece) for piece in moves[0]}
    edges = [(state, texts[piece], to) for state, row in enumerate(moves) for piece, to in row.items()]
    return Graph(tuple(edges), frozenset(range(1, len(moves))))


def whole_words(document: str) -> list[str]:
    """Its words, and each character between them. An accent or a vowel sign is a part of its word."""
    marks = "".join(sorted(each for each in set(document) if unicodedata.category(each).startswith("M")))
    return re.findall(rf"[\w{marks}]+|.", document, re.DOTALL)
