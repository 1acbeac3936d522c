"""Lark terminals that get in each other's way: one after the other, or both at the same place.

A terminal *swallows* the next one if it reads on into its text: in `start: /[a-z]+/ "end"`, the first takes
all of "xend". Two terminals *overlap* if they can stand at the same place and match the same text. For
the basic lexer any two stand at the same place, and the one that it tries first *outranks* the other.
"""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, reduce
from itertools import combinations
from typing import Any

from interegular import fsm

from grammarc.checks.lint.findings import Code, Finding
from grammarc.recognise.mismatch import show_literal
from grammarc.regular.dfa import CharacterClasses, Dfa, set_bits
from grammarc.regular.guards.boundaries import START, Boundaries, blank_texts
from grammarc.regular.guards.lexemes import Ignored, Mark
from grammarc.regular.guards.network import LexemeNetwork
from grammarc.regular.regex.parser import ListedProperties, quiet_about
from grammarc.regular.regex.tree import looks_back
from grammarc.syntax.lark.basic_lexer import BasicLexer
from grammarc.syntax.lark.definitions import Definitions
from grammarc.syntax.lark.terminals import lexeme_of
from grammarc_runtime.base.errors import GrammarError, LimitError
from grammarc_runtime.base.limits import Limits

_UNSPACED_SCRIPTS = ("THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")
_MOST_NAMED = 8


class TerminalChecks:
    def __init__(self, definitions: Definitions, start: str, limits: Limits) -> None:
        self._terminals, self._ignored_names = definitions.terminals, definitions.ignored
        self._limits = limits
        self._lexemes = {}
        for name, terminal in definitions.terminals.items():
            with suppress(GrammarError):  # Only a terminal that is never used can still be faulty.
                self._lexemes[name] = lexeme_of(terminal)
        self._names: dict[object, str] = {lexeme: name for name, lexeme in self._lexemes.items()}
        # A terminal that is used but has no pattern comes from the indenter, and reads nothing.
        symbols = dict.fromkeys(definitions.terminals, Mark.DEDENT) | self._lexemes
        self._network = LexemeNetwork(definitions.rules, start, symbols)
        self._ignored = Ignored(tuple(self._lexemes[name] for name in definitions.ignored))
        self._boundaries = Boundaries([*self._network.lexemes, *self._ignored.lexemes], limits)
        self._used = {*self._network.lexemes, *self._ignored.lexemes}
        self.texts = cache(self._find_texts)

    def _find_texts(self, name: str) -> Dfa | None:
        """All that a terminal can match; None if it is unused, too large, or reads the text before it."""
        lexeme = self._lexemes.get(name)
        if lexeme in self._used and lexeme and not looks_back(lexeme.node):
            with suppress(LimitError):
                pieces = [texts for _, texts in self._boundaries.scan(lexeme, START)]
                return reduce(Dfa.union, pieces) if pieces else Dfa.nothing()
        return None

    def blank_text(self, name: str) -> str | None:
        texts = self.texts(name)
        return None if texts is None else blank_texts(texts).shortest()

    def swallowing(self, *, may_change_lexer: bool) -> Iterator[Finding]:
        upcoming: dict[str, int] = defaultdict(int)
        for edges in self._network.edges:
            for name, target in edges:
                if name in self._lexemes and not self._terminals[name].is_string and self.texts(name):
                    upcoming[name] |= self._network.upcoming[target]
        for name, bits in upcoming.items():
            examples = {later: self._swallows(name, later) for later in self._named(bits)}
            if swallowed := {later: example for later, example in examples.items() if example}:
                yield self._swallow_finding(name, swallowed, may_change_lexer)

    def overlapping(self) -> Iterator[Finding]:
        patterns = {name for name in self._lexemes if self._is_pattern(name) and self.texts(name)}
        ignored = patterns.intersection(self._ignored_names)
        pairs = {
            (name, skipped)
            for name in patterns - ignored
            for skipped in ignored
            if self._within(name, skipped)
        }
        for bits in set(self._network.upcoming):
            pairs.update(combinations(sorted(patterns.intersection(self._named(bits))), 2))
        for pair in sorted(pairs):
            first, second = (self._terminals[name] for name in pair)
            if first.priority == second.priority and (example := self._shared_text(*pair)):
                yield Finding(
                    Code.OVERLAPPING_TERMINALS,
                    first.location,
                    f"{first.label} and {second.label} can stand at the same place and both match "
                    f"{show_literal(example)}, so a parser may read a text either way",
                    example,
                    "make the patterns disjoint, or give one a priority, as in NAME.2",
                )

    def outranked(self, lexer: BasicLexer) -> Iterator[Finding]:
        """The basic lexer asks no rule, so terminals compete wherever they stand."""
        used = [
            name
            for name in self._lexemes
            if self._lexemes[name] in self._network.lexemes and self.texts(name)
        ]
        for name in used:
            terminal, texts = self._terminals[name], self.texts(name)
            if texts and not texts.is_empty and self._is_never_lexed(name, lexer):
                example = texts.shortest() or ""
                fate = self._fate(name, example, lexer)
                yield Finding(
                    Code.OVERLAPPING_TERMINALS,
                    terminal.location,
                    f"the basic lexer never gives {terminal.label} to a rule: {fate}",
                    example,
                    "make the patterns disjoint, use one terminal for both, or raise this one's priority",
                )
                continue
            for rival in filter(used.__contains__, lexer.rivals_of(name)):
                other = self._terminals[rival]
                is_tie = other.priority == terminal.priority and all(map(self._is_pattern, (name, rival)))
                if is_tie and (shared := self._shared_text(name, rival)):
                    yield Finding(
                        Code.OVERLAPPING_TERMINALS,
                        terminal.location,
                        f"{terminal.label} and {other.label} both match {show_literal(shared)}, and the "
                        f"basic lexer tries {other.label} first, whatever the rules need",
                        shared,
                        "make the patterns disjoint, or give one a priority, as in NAME.2",
                    )

    def _fate(self, name: str, example: str, lexer: BasicLexer) -> str:
        if lexer.skips(name):
            return "it is ignored"
        takers = (rival for rival in lexer.rivals_of(name) if self._taken(rival, "", example))
        label = next((self._terminals[rival].label for rival in takers), "another terminal")
        return f"at {show_literal(example)}, {label} matches first"

    def _is_never_lexed(self, name: str, lexer: BasicLexer) -> bool:
        lexemes = lexer.lexemes(name)
        with suppress(LimitError):
            if not any(looks_back(each.node) for each in lexemes):
                return not any(self._boundaries.scan(each, START) for each in lexemes)
        return False

    def _named(self, upcoming: int) -> list[str]:
        return [self._names[lexeme] for lexeme in self._network.lexemes_in(upcoming)]

    def _is_pattern(self, name: str) -> bool:
        """Keywords overlap with names by design, and Lark's lexers have a rule for that."""
        return not self._terminals[name].is_string and not self._lexemes[name].spellings

    def _within(self, *names: str) -> bool:
        """Free text often overlaps with what is ignored. That is a trap only if all of it can be ignored."""
        inner, outer = map(self.texts, names)
        return inner is not None and outer is not None and not _overlap(inner, outer.complement())

    def _shared_text(self, *names: str) -> str | None:
        first, second = map(self.texts, names)
        assert first is not None and second is not None
        with suppress(LimitError):
            if _overlap(first, second):
                return first.intersect(second, limits=self._limits).shortest()
        return None

    def _swallows(self, name: str, later: str) -> str | None:
        """A text of `name` then `later` in which `name` reads on, unless a space is the natural cure."""
        later_texts = self.texts(later)
        keyword = later_texts and later_texts.shortest()
        if not keyword:
            return None
        scan, follower = self._boundaries.scan, self._lexemes[later]
        endings = scan(self._lexemes[name], START)
        separated = {
            after: [gap for end, gap in scan(self._ignored, after) if scan(follower, end)]
            for after, _ in endings
        }
        impossible = not any(separated.values())
        blocking = [(after, texts) for after, texts in endings if not scan(follower, after)]
        for after, texts in blocking:
            own = texts.shortest() or ""
            taken = self._taken(name, own, keyword)
            if taken and impossible:
                return own + keyword
            is_spaced = _follows_a_space(keyword[0]) and any(gap.matches(" ") for gap in separated[after])
            # Such as a line break that may end in a comment: it has another way to end.
            is_comment = len(blocking) < len(endings) and self._taken(name, own, f" {keyword}") > len(keyword)
            if taken == len(keyword) and not (self._is_pattern(later) or is_spaced or is_comment):
                return own + keyword
        return None

    def _taken(self, name: str, own: str, following: str) -> int:
        """How many characters of `following` a terminal reads after a text of its own."""
        pattern = ListedProperties(self._terminals[name].regex).pattern
        with quiet_about(pattern):
            match = re.match(pattern, own + following)
        return max(match.end() - len(own), 0) if match else 0

    def _swallow_finding(self, name: str, swallowed: dict[str, str], may_change_lexer: bool) -> Finding:
        terminal = self._terminals[name]
        labels = [self._terminals[later].label for later in swallowed]
        listed = ", ".join(labels[:_MOST_NAMED]) + (" and others" if len(labels) > _MOST_NAMED else "")
        example = min(swallowed.values(), key=len)
        other_fixes = "or require a separator after it"
        if may_change_lexer:
            other_fixes = (
                "require a separator after it, or let terminals end early with --lexer dynamic_complete"
            )
        return Finding(
            Code.SWALLOWED_KEYWORD,
            terminal.location,
            f"{terminal.label} can swallow {listed}, which should follow it, "
            f"so a model may never leave it: it reads on into the end of {show_literal(example)}",
            example,
            f"keep that text out of {terminal.label}, {other_fixes}",
        )


def _follows_a_space(character: str) -> bool:
    """Whether writers put a space before a word that begins so."""
    is_unspaced = unicodedata.east_asian_width(character) in "WFH"
    is_unspaced = is_unspaced or unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
    return (character.isalnum() or character == "_") and not is_unspaced


def _overlap(*languages: Dfa) -> bool:
    """interegular gets automata, not patterns: its parser reads \\w as ASCII and ignores lazy repeats."""
    masks = CharacterClasses(
        ranges for dfa in languages for row in dfa.transitions for ranges, _ in row
    ).masks
    alphabet = fsm.Alphabet({chr(bit): bit for bit in range(max(masks.values()).bit_length())})
    machines: list[Any] = []
    for dfa in languages:
        moves = {
            state: {bit: target for ranges, target in row for bit in set_bits(masks[ranges])}
            for state, row in enumerate(dfa.transitions)
        }
        machines.append(fsm.FSM(alphabet, set(moves), 0, dfa.accepting, moves))
    return not machines[0].isdisjoint(machines[1])
