"""Where a match of one regex may end, and what the text after it must then be like."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias

from grammarc.grammar.expressions import Ranges
from grammarc.regular.dfa import Dfa, Edges, explore, overlay
from grammarc.regular.regex.machine import (
    ALWAYS,
    DONE,
    MATCHED,
    Conditions,
    Context,
    RegexMachine,
    Thread,
    Threads,
    assume,
)
from grammarc.regular.regex.tree import Node
from grammarc_runtime.base.errors import GrammarError, Location
from grammarc_runtime.base.limits import Limits

_State: TypeAlias = tuple[Threads, Context]


@dataclass(frozen=True, eq=False)
class Lexeme:
    """A regex that takes the one match which `re.match` finds where it stands. `what` is for messages."""

    node: Node
    what: str
    label: str | None = None
    location: Location | None = None
    # Every text that it can match, if it is made of string literals alone.
    spellings: tuple[str, ...] = ()
    # Whether it may also take the match that `re.match` finds in any prefix of that match.
    ends_early: bool = False
    # Bounds on the length of the match. It is an error to set them where `re` could end it in two places.
    least: int = 0
    most: int | None = None
    # If set, its match counts only if that text is one of these, and `spellings` say nothing of its guard.
    within: Dfa | None = None


@dataclass(frozen=True, eq=False)
class WordList:
    """A choice of thousands of texts, none of them empty, each with its place in the grammar.

    With `takes_longest`, a word does not match where a longer one does.
    """

    words: Mapping[str, Location]
    label: str | None
    location: Location
    takes_longest: bool


@dataclass(frozen=True)
class Ignored:
    """Any run of these lexemes. `max_whitespace` bounds consecutive whitespace, except in comments."""

    lexemes: tuple[Lexeme, ...]
    max_whitespace: int | None = None
    location: Location | None = None
    # Those that are ignored too while a bracket is open.
    in_brackets: tuple[Lexeme, ...] = ()


@dataclass(frozen=True)
class LineBreak:
    """One of these lexemes, outside brackets, up to its last "\\n". The rest of it is a `Margin`."""

    lexemes: tuple[Lexeme, ...]
    label: str
    location: Location


@dataclass(frozen=True)
class Margin:
    """The rest of the last `LineBreak`, if it has `width` columns for each block that is open."""

    width: int
    label: str
    location: Location


class Mark(Enum):
    """Reads nothing, but tests or changes the layout. `layout.py` has an example."""

    OPEN_BRACKET = auto()
    CLOSE_BRACKET = auto()
    # No margin is still to be read.
    WITHIN_LINE = auto()
    # These two stand between a line break and its margin.
    INDENT = auto()
    DEDENT = auto()
    # Closes a block because the text ends.
    LAST_DEDENT = auto()


Symbol: TypeAlias = Lexeme | WordList | Ignored | LineBreak | Margin | Mark


@dataclass(frozen=True)
class Endings:
    """A deterministic automaton. A match may end in a state of `guards`, if the rest of the text is in it."""

    rows: list[Edges]
    guards: dict[int, Dfa]

    def within(self, texts: Dfa, limits: Limits, what: str) -> Endings:
        def successors(pair: tuple[int, int]) -> Iterator[tuple[Ranges, tuple[int, int]]]:
            return overlay(texts.transitions[pair[0]], self.rows[pair[1]])

        pairs, rows = explore((0, 0), successors, limits, what)
        guards = {
            number: self.guards[own]
            for number, (state, own) in enumerate(pairs)
            if state in texts.accepting and own in self.guards
        }
        return Endings(rows, guards)


def find_endings(lexeme: Lexeme, machine: RegexMachine, context: Context) -> Endings:
    def successors(state: _State) -> Iterator[tuple[Ranges, _State]]:
        threads, here = state
        if running := _still_running(threads):
            for ranges, (moved, following) in machine.moves(running, here):
                if moved:
                    yield ranges, (_up_to_match(moved), following)

    start = (_up_to_match(machine.begin(lexeme.node, context)), context)
    states, rows = explore(start, successors, machine.limits, lexeme.what)
    guards = {}
    for number, (threads, here) in enumerate(states):
        ended = [(rank, conditions) for rank, (todo, conditions) in enumerate(threads) if todo == DONE]
        if ended and lexeme.ends_early:
            if any(conditions != ALWAYS for _, conditions in ended):
                raise looks_outside_error(lexeme)
            guards[number] = Dfa.anything()
        elif ended:
            # A match stands only if every thread that `re` would try before it fails.
            winners = (_unless(conditions, threads[:rank]) for rank, conditions in ended)
            guards[number] = machine.language([(DONE, won) for won in winners if won is not None], here)
    return Endings(rows, guards)


def looks_outside_error(lexeme: Lexeme) -> GrammarError:
    return GrammarError(
        f"{lexeme.what} has a lookaround, anchor or possessive repeat that looks outside its own text, "
        "which cannot be enforced with the dynamic_complete lexer; remove it, or use the dynamic lexer",
        lexeme.location,
    )


def _up_to_match(threads: Threads) -> Threads:
    """`re` never gets to the threads behind a certain match."""
    return threads[: threads.index(MATCHED) + 1] if MATCHED in threads else threads


def _still_running(threads: Threads) -> Threads:
    """The unfinished threads, each assuming that the matches preferred to it turn out not to hold."""
    running: list[Thread] = []
    ended: list[Thread] = []
    for todo, conditions in threads:
        if todo == DONE:
            ended.append((todo, conditions))
        elif (kept := _unless(conditions, ended)) is not None:
            running.append((todo, kept))
    return tuple(running)


def _unless(conditions: Conditions, preferred: Iterable[Thread]) -> Conditions | None:
    """Add that the preferred threads fail.

    What they assume too is left out of them. Otherwise a lookahead that all threads share would be nested one
    level deeper at each place where the match might end.
    """
    return assume(conditions, False, ((todo, theirs - conditions) for todo, theirs in preferred))
