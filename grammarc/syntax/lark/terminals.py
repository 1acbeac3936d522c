"""A terminal's regex, put together by Lark's own code so that alternatives come in Lark's order."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from typing import Any

import lark
from lark import load_grammar as loader

from grammarc.regular.guards.lexemes import Lexeme
from grammarc.regular.regex.parser import PatternError, check_groups, parse_pattern, quiet_about
from grammarc.regular.regex.tree import Node, Set, concat
from grammarc.syntax.lark.files import GrammarFiles, using_lark_internals
from grammarc_runtime.base.errors import GrammarError, Location

_MAX_SPELLINGS = 10_000
# One character of a pattern as it is written in a literal: Lark replaces these escapes before `re` sees them.
_WRITTEN_CHARACTER = re.compile(r'\\x..|\\u.{4}|\\U.{8}|\\[nftr"]|(\\.)|.', re.DOTALL)


@dataclass(frozen=True, eq=False)
class Terminal:
    """`tree` is Lark's, or None for a `%declare`. An anonymous terminal's label is its literal."""

    label: str
    location: Location
    tree: Any
    files: GrammarFiles
    anonymous: bool = False
    priority: int = 0
    # If it is a choice of too many strings to put into a regex, their texts and their places.
    words: Mapping[str, Location] | None = None

    @property
    def what(self) -> str:
        return f"the terminal {self.label}"

    @property
    def regex(self) -> str:
        return str(self.pattern.to_regexp())

    @property
    def is_string(self) -> bool:
        return isinstance(self.pattern, lark.lexer.PatternStr)

    @property
    def _plain_text(self) -> str:
        """Its text, if it is one case-sensitive string. Grammars list those by the thousand."""
        return str(self.pattern.value) if self.is_string and not self.pattern.flags else ""

    @cached_property
    def pattern(self) -> Any:
        """Lark's `PatternStr` or `PatternRE`."""
        if self.tree is None:
            problem = f"{self.label} is only declared with %declare, so nothing says what text it matches"
            advice = "give it a pattern, or supply it with the rules option"
            if self.label.strip("_") in ("INDENT", "DEDENT"):
                advice = (
                    "if it comes from lark.indenter, give the spaces for each block: indent=4 (--indent 4)"
                )
            raise GrammarError(f"{problem}; {advice}", self.location)
        for part in list(_bottom_up(self.tree)):
            self.files.lists.put_back(part)
        patterns: dict[int, Any] = {}
        for part in _bottom_up(self.tree):
            patterns[id(part)] = self._join(part, [patterns.get(id(c), c) for c in part.children])
        return patterns[id(self.tree)]

    @cached_property
    def node(self) -> Node:
        if self._plain_text:
            return concat(*map(_character, self._plain_text))
        check_groups(self.regex, 0, self.files.limits, lambda _: self.location)
        try:
            node = parse_pattern(self.regex)
        except PatternError as error:
            raise self._regex_error(error.message) from None
        if node.min_width == 0:
            problem = f"{self.what} can match the empty text, which Lark does not allow"
            raise GrammarError(
                f"{problem}; use + for *, and write ? where the terminal is used", self.location
            )
        return node

    @cached_property
    def spellings(self) -> tuple[str, ...]:
        """Its texts, if it is a few sequences and choices of case-sensitive string literals."""
        if self._plain_text:
            return (self._plain_text,)
        found: dict[int, list[str]] = {}
        for part in _bottom_up(self.tree):
            inner = [found[id(child)] for child in part.children if isinstance(child, lark.Tree)]
            if part.data == "literal" and part.children[0].endswith('"'):
                found[id(part)] = [self._join(part, part.children).value]
            elif part.data in ("expansions", "value"):
                found[id(part)] = [text for texts in inner for text in texts]
            elif part.data == "expansion" and math.prod(map(len, inner)) <= _MAX_SPELLINGS:
                found[id(part)] = ["".join(texts) for texts in product(*inner)]
            else:
                return ()
        return tuple(dict.fromkeys(found[id(self.tree)]))

    def regex_literals(self) -> Iterator[RegexLiteral]:
        for part in _bottom_up(self.tree) if self.tree else ():
            if part.data == "literal" and part.children[0].type == "REGEXP":
                yield RegexLiteral(part.children[0], self._join(part, part.children), self.files)

    @using_lark_internals()
    def _join(self, part: Any, children: list[Any]) -> Any:
        if part.data == "value":
            return children[0]
        is_literal = part.data in ("literal", "range")
        place = self.files.locate(children[0]) if is_literal else self.location
        if part.data == "template_usage":
            raise GrammarError(f"{self.what} uses a template, which only a rule can", place)
        try:
            if is_literal:
                return getattr(loader.PrepareLiterals(), part.data)(*children).children[0]
            # To sort alternatives, Lark has `re` parse them.
            with quiet_about(*(each.to_regexp() for each in children if part.data == "expansions")):
                return getattr(loader.TerminalTreeToPattern(), part.data)(children)
        except (RecursionError, AttributeError, TypeError):
            raise
        except Exception as error:  # What Lark raises for a bad regex depends on what else is installed.
            if not is_literal and not isinstance(error, lark.GrammarError):
                raise self._regex_error("bad regex") from None
            raise GrammarError(_reason(error), place) from None

    def _regex_error(self, message: str) -> GrammarError:
        """The fault of the first literal that has one, or else `message` for the terminal as a whole."""
        place = self.location
        for literal in self.regex_literals():
            wrapped = literal.pattern.to_regexp()
            try:
                parse_pattern(wrapped)
            except PatternError as error:
                opening = len("(?i:") * len(literal.pattern.flags)
                message, place = error.message, literal.locate(error.offset - opening)
                break
        return GrammarError(message if self.anonymous else f"in {self.label}: {message}", place)


def lexeme_of(terminal: Terminal, *, ends_early: bool = False) -> Lexeme:
    node = terminal.node
    # A bare string says all there is to say about itself in a message, so it needs no rule to name it.
    label = None if terminal.anonymous and terminal.spellings else terminal.label
    return Lexeme(node, terminal.what, label, terminal.location, terminal.spellings, ends_early)


@dataclass(frozen=True)
class RegexLiteral:
    token: lark.Token
    pattern: Any
    files: GrammarFiles

    def locate(self, offset: int) -> Location:
        """The place in the grammar of an offset in the pattern."""
        starts = [
            written.start() + extra
            for written in _WRITTEN_CHARACTER.finditer(self.token, 1)
            for extra in range(2 if written[1] else 1)
        ]
        return self.locate_written(starts[min(max(offset, 0), len(starts) - 1)])

    def locate_written(self, offset: int) -> Location:
        """The place of an offset in the literal, slashes and escapes included."""
        return self.files.locate(self.token, offset)


@lru_cache(maxsize=4096)
def _character(character: str) -> Set:
    return Set(((ord(character), ord(character)),))


def _bottom_up(tree: Any) -> Iterator[Any]:
    """Each subtree once, after its children. Lark's walk breaks that order where terminals share one."""
    seen = set()
    pending = [(tree, False)]
    while pending:
        part, ready = pending.pop()
        if ready:
            yield part
        elif id(part) not in seen:
            seen.add(id(part))
            pending.append((part, True))
            pending += [(child, False) for child in reversed(part.children) if isinstance(child, lark.Tree)]


def _reason(error: Exception) -> str:
    if isinstance(error, AssertionError):
        return 'each end of a range must be one character, as in "a".."z"'
    if len(error.args) != 1 or not isinstance(error, lark.GrammarError):
        return r"this literal has a bad escape or character; \x, \u and \U take 2, 4 and 8 hex digits"
    return str(error)[0].lower() + str(error)[1:]
