"""Finds the counts in a regex that only bound the length of its match, so that they can stay counts.

`(?=.{1,250}$)[a-z]+(\\.[a-z]+)*$` has a state for each length and each place in the rest of it. It is also
`(?=.*$)[a-z]+(\\.[a-z]+)*$`, which has two states, with a length from 1 to 250.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from grammarc.grammar.expressions import Ranges
from grammarc.regular.dfa import Dfa, common_ranges
from grammarc.regular.regex.parser import LAST_LINE_END, LINE_END, TEXT_END, TEXT_START
from grammarc.regular.regex.tree import Look, Loop, Node, Set, alphabet, concat, in_turn

# Up to this many states, a DFA is quick to make and is the fastest thing to run.
MAX_UNCOUNTED_STATES = 1_000
# No lower bound than this is worth a second look at a regex.
SHORTEST_COUNT = 16
# A set such as `\w` has hundreds of ranges, which cost as much as further states.
_RANGES_PER_STATE = 400
_ENDS = (TEXT_END, LINE_END, LAST_LINE_END)
_NEWLINE: Ranges = ((10, 10),)


class Bounded(NamedTuple):
    """The matches of `node` that have from `least` to `most` characters (None: unbounded)."""

    node: Node
    least: int = 0
    most: int | None = None

    def is_worth_counting(self, language: Dfa) -> bool:
        """Whether one DFA for both the length and `language`, that of `node`, would be large."""
        weights = [
            1 + sum(len(ranges) for ranges, _ in row) // _RANGES_PER_STATE for row in language.transitions
        ]
        states, size = {0}, 0
        for _ in range(max(self.least, self.most or 0)):
            size += sum(weights[state] for state in states)
            if not states or size > MAX_UNCOUNTED_STATES:
                break
            states = {target for state in states for _, target in language.transitions[state]}
        return size > MAX_UNCOUNTED_STATES


def length_apart(node: Node, *, in_loop: bool = True) -> Bounded | None:
    """The same matches, with the length taken out of the opening lookaheads and, if `in_loop`, of a loop.

    The regex must end in an anchor that leaves only one place for a match to end.
    """
    *items, end = in_turn(node) or (node,)
    if end not in _ENDS:
        return None
    opening = next((at for at, item in enumerate(items) if not isinstance(item, Look)), len(items))
    looks, body = items[:opening], items[opening:]
    characters = alphabet(concat(*body))
    if end is not TEXT_END and _within(_NEWLINE, characters):
        return None
    pieces = [_from_lookahead(look, characters, end) or Bounded(look) for look in looks]
    pieces.append((in_loop and _from_loop(body)) or Bounded(concat(*body)))
    least = max(piece.least for piece in pieces)
    most = min((piece.most for piece in pieces if piece.most is not None), default=None)
    if max(least, most or 0) < SHORTEST_COUNT or (most is not None and most < max(least, 1)):
        return None
    return Bounded(concat(*(piece.node for piece in pieces), end), least, most)


def _from_lookahead(look: Node, characters: Ranges, end: Node) -> Bounded | None:
    """What is left of a lookahead such as `(?=.{8,})` or `(?!.{256,}$)`, and the length that it asks for."""
    if not isinstance(look, Look) or look.behind:
        return None
    items = list(in_turn(look.item))
    anchor = [items.pop(0)] if items and items[0] is TEXT_START and not look.negated else []
    own_end = items.pop() if items and items[-1] in _ENDS else None
    match items:
        case [Loop(Set(ranges) as item, least, most) as loop]:
            pass
        case _:
            return None
    # The lookahead counts the match only if it can read all of it, and then has to stop.
    reads_all = _within(characters, ranges) or (own_end is TEXT_END and not look.negated)
    if not reads_all or (end is not TEXT_END and _within(_NEWLINE, ranges)):
        return None
    if own_end not in (None, TEXT_END) and _within(_NEWLINE, characters):
        return None
    if not look.negated:
        if own_end is None:
            return Bounded(concat(*anchor), least)
        return Bounded(concat(*anchor, Look(concat(Loop(item, 0, None), own_end))), least, most)
    if own_end not in (None, end) and end is not TEXT_END:
        return None
    if own_end is None or loop.maximum is None:
        return Bounded(concat(), 0, least - 1)
    return Bounded(concat(), loop.maximum + 1) if least == 0 else None


def _from_loop(body: list[Node]) -> Bounded | None:
    """Where all else has a fixed width, the length tells how many rounds a loop has made."""
    varying = [at for at, item in enumerate(body) if item.min_width != item.max_width]
    if not varying and body:
        varying = [max(range(len(body)), key=lambda at: body[at].min_width)]
    if len(varying) != 1:
        return None
    loop = body[at := varying[0]]
    if not isinstance(loop, Loop) or not 0 < loop.item.min_width == loop.item.max_width:
        return None
    if (loop.maximum or loop.minimum) < SHORTEST_COUNT:
        return None
    least = sum(item.min_width for item in body)
    most = None if loop.maximum is None else least + (loop.maximum - loop.minimum) * loop.item.min_width
    return Bounded(concat(*body[:at], replace(loop, minimum=0, maximum=None), *body[at + 1 :]), least, most)


def _within(part: Ranges, whole: Ranges) -> bool:
    return common_ranges(part, whole) == part
