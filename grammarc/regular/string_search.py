"""Reading a text until one of some strings is found in it, by Aho and Corasick's automaton.

A state is the longest end of the text that begins one of the strings. Looking for "abc" and "bd", the text
"xab" leads to the state for "ab", from which "d" leads to that for "bd".
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from grammarc.grammar.expressions import complement_ranges, merge_ranges
from grammarc.regular.dfa import ENCODABLE, Dfa, Edges, common_ranges
from grammarc.regular.work import spend
from grammarc_runtime.base.limits import Limits, limit_error

_STEPS_PER_MOVE = 2


class StringSearch:
    """`found[state]` has the strings that the text ends with, longest first. None of them may be empty."""

    def __init__(self, strings: Iterable[str], limits: Limits, what: str) -> None:
        # At first the moves are those of a trie. A character that has no move leads to state 0.
        self._moves: list[dict[str, int]] = [{}]
        self._lengths = [0]
        self.found: list[tuple[str, ...]] = [()]
        for string in strings:
            self._add(string)
            if len(self._moves) > limits.max_regex_states:
                raise limit_error(limits, "max_regex_states", what)
        # Each state also does what its *fallback* does: the state for the next shorter end of the text.
        pending = [(state, 0) for state in self._moves[0].values()]
        for state, fallback in pending:
            inherited = self._moves[fallback]
            pending += ((to, inherited.get(character, 0)) for character, to in self._moves[state].items())
            self._moves[state] = inherited | self._moves[state]
            self.found[state] += self.found[fallback]
            spend(len(self._moves[state]) * _STEPS_PER_MOVE + len(self.found[state]), what)

    def _add(self, string: str) -> None:
        state = 0
        for length, character in enumerate(string, 1):
            state = self._moves[state].setdefault(character, len(self._moves))
            if state == len(self._moves):
                self._moves.append({})
                self._lengths.append(length)
                self.found.append(())
        self.found[state] = (string,)

    def first_found(self, text: str) -> tuple[int, tuple[str, ...]]:
        """Where the first strings to be found in the text end, and those strings. There must be some."""
        state = 0
        for end, character in enumerate(text, 1):
            if self.found[state := self._moves[state].get(character, 0)]:
                return end, self.found[state]
        raise ValueError(text)

    def interferes(self, state: int, text: str) -> bool:
        """Whether reading the text from this state finds a string that began before it."""
        for length, character in enumerate(text, 1):
            state = self._moves[state].get(character, 0)
            if self._lengths[state] <= length:
                return False
            if self.found[state] and len(self.found[state][0]) > length:
                return True
        return False

    def rows(self) -> dict[int, Edges]:
        """The states that a text with none of the strings leads to, and the edges between them."""
        rows: dict[int, Edges] = {0: ()}
        order = [0]
        for state in order:
            moves = sorted((ord(character), to) for character, to in self._moves[state].items())
            taken = merge_ranges((point, point) for point, _ in moves)
            onward = [(((point, point),), to) for point, to in moves if not self.found[to]]
            rows[state] = (*onward, (common_ranges(complement_ranges(taken), ENCODABLE), 0))
            for _, to in onward:
                if to not in rows:
                    rows[to] = ()
                    order.append(to)
        return rows

    def texts_without(self, followers: Collection[str] = ()) -> Dfa:
        """With `followers`, nor is a string found across the joint if one of those comes next."""
        rows = self.rows()
        ends = {state for state in rows if not any(self.interferes(state, each) for each in followers)}
        return Dfa.minimal([rows.get(state, ()) for state in range(len(self._moves))], ends)
