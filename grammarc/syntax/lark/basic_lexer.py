"""Lark's basic lexer, which splits a text without asking the rules, as lexemes.

It tries the terminals in a fixed order, and the first that matches wins. So each becomes a lexeme that begins
with a negative lookahead for its *rivals*: the earlier ones that could match at the same place.

A string that a regex of the same priority matches whole is a *keyword* of that regex. Where the regex takes
just that text, the token gets the string's type. With `"if"` and `NAME: /[a-z]+/`:

    "if"  is what NAME matches, if that text is "if": so no letter comes next
    NAME  is what NAME matches, if that text is not "if"
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from grammarc.grammar.expressions import Ranges
from grammarc.regular.dfa import Dfa, common_ranges, follow
from grammarc.regular.guards.lexemes import Endings, Lexeme, find_endings
from grammarc.regular.regex.language import full_language
from grammarc.regular.regex.machine import RegexMachine
from grammarc.regular.regex.tree import Branch, Look, Node, Set, alphabet, concat, in_turn, shortened
from grammarc.regular.work import spend
from grammarc.syntax.lark.definitions import Definitions
from grammarc.syntax.lark.terminals import Terminal, lexeme_of
from grammarc.syntax.lark.token_types import TokenTypes
from grammarc_runtime.base.limits import Limits

_WHAT = "the basic lexer"


class BasicLexer:
    """`lexemes(name)` are the ways to get a token of a terminal's type. `ignored` are those of skipped text.

    It matches `newline`, an indenter's terminal, even if no rule uses that.
    """

    def __init__(self, definitions: Definitions, start: str, limits: Limits, newline: str | None) -> None:
        self._limits = limits
        self._skipped = dict.fromkeys(definitions.ignored)
        self.types = TokenTypes(definitions, start, [newline] if newline else [])
        self._terminals = dict(sorted(self.types.terminals.items(), key=_rank))
        self._endings = cache(self._find_endings)
        self._texts = cache(self._find_texts)
        self._alphabet = cache(alphabet)
        self._keywords = self._find_keywords()
        self._regexes_of: dict[str, list[str]] = defaultdict(list)
        for regex, keywords in self._keywords.items():
            for keyword in keywords:
                self._regexes_of[keyword].append(regex)
        self._rivals = self._find_rivals([name for name in self._terminals if not self._is_embedded(name)])
        self._winning = cache(self._find_winning)
        self._lexemes = cache(self._find_lexemes)
        # What is skipped is settled before a keyword gets its type.
        self.ignored = tuple(self._winning(name) for name in self._skipped if name in self._rivals)

    def lexemes(self, name: str) -> tuple[Lexeme, ...]:
        # Lark drops a terminal that stands only in a repeat of no rounds.
        kind = self.types.name_of.get(name)
        return self._lexemes(kind) if kind else ()

    def skips(self, name: str) -> bool:
        return self.types.name_of.get(name) in self._skipped

    def rivals_of(self, name: str) -> list[str]:
        """Those of a terminal, or of the regexes that it is a keyword of, by the names in the definitions."""
        kind = self.types.name_of.get(name, "")
        kinds = {
            rival for each in (kind, *self._regexes_of.get(kind, ())) for rival in self._rivals.get(each, ())
        }
        return [own for own, other in self.types.name_of.items() if other in kinds]

    def is_only_itself(self, name: str) -> bool:
        """Whether a terminal's tokens are just its own matches, wherever `unrivalled` holds."""
        kind = self.types.name_of.get(name)
        return kind in self._rivals and not (
            kind in self._skipped or kind in self._keywords or kind in self._regexes_of
        )

    def unrivalled(self, name: str) -> Lexeme | None:
        """The empty text, where none of a terminal's rivals matches. None if it has no rival."""
        kind = self.types.name_of[name]
        look, terminal = self._no_rival(kind), self._terminals[kind]
        return Lexeme(look, terminal.what, location=terminal.location) if look else None

    def _find_lexemes(self, name: str) -> tuple[Lexeme, ...]:
        own, found = lexeme_of(self._terminals[name]), []
        if name in self._rivals and name not in self._skipped:
            found.append(self._winning(name))
            if name in self._keywords:
                found[0] = replace(found[0], within=self._any_of(self._keywords[name]).complement())
        for regex in self._regexes_of.get(name, ()):
            if regex not in self._skipped:
                node = self._winning(regex).node
                found.append(replace(own, node=node, within=self._retyped(name, self._keywords[regex])))
        return tuple(found)

    def _find_winning(self, name: str) -> Lexeme:
        """The terminal's match, where no rival has one."""
        lexeme = lexeme_of(self._terminals[name])
        look = self._no_rival(name)
        return replace(lexeme, node=concat(look, lexeme.node), within=Dfa.anything()) if look else lexeme

    def _no_rival(self, name: str) -> Look | None:
        rivals = tuple(shortened(self._terminals[rival].node) for rival in self._rivals[name])
        return Look(Branch(rivals), negated=True) if rivals else None

    def _retyped(self, keyword: str, keywords: list[str]) -> Dfa:
        """Of several keywords that match one text, as "if" and "IF"i do, the first gives the type."""
        folded = self._folded(keyword)
        spend(len(keywords) // 4, _WHAT)
        earlier = [other for other in keywords[: keywords.index(keyword)] if self._folded(other) == folded]
        texts = self._texts(keyword)
        return texts.intersect(self._any_of(earlier).complement()) if earlier else texts

    def _folded(self, string: str) -> str:
        """The same for any two strings that can match one text."""
        return "".join(character.lower()[0].upper() for character in self._terminals[string].pattern.value)

    def _any_of(self, strings: list[str]) -> Dfa:
        if not any(self._terminals[name].pattern.flags for name in strings):
            return Dfa.of_strings(
                (self._terminals[name].pattern.value for name in strings), limits=self._limits
            )
        return full_language(
            Branch(tuple(self._terminals[name].node for name in strings)), self._limits, _WHAT
        )

    def _find_texts(self, string: str) -> Dfa:
        return self._any_of([string])

    def _find_keywords(self) -> dict[str, list[str]]:
        strings = {name: each for name, each in self._terminals.items() if each.is_string}
        keywords = defaultdict(list)
        for name, regex in self._terminals.items():
            if name not in strings:
                spend(len(strings), _WHAT)
                for other, string in strings.items():
                    if string.priority == regex.priority and self._takes_whole(regex, string.pattern.value):
                        keywords[name].append(other)
        return dict(keywords)

    def _takes_whole(self, regex: Terminal, text: str) -> bool:
        # The first tests spare a terminal with a large count its automaton.
        node = regex.node
        characters = [((self._alphabet(node), 0),)]
        if not node.min_width <= len(text) <= node.max_width or follow(characters, 0, text) is None:
            return False
        endings = self._endings(regex)
        state = follow(endings.rows, 0, text)
        return state in endings.guards and endings.guards[state].matches("")

    def _find_endings(self, regex: Terminal) -> Endings:
        machine = RegexMachine([regex.node], self._limits, regex.what)
        return find_endings(lexeme_of(regex), machine, machine.text_start)

    def _is_embedded(self, name: str) -> bool:
        """Lark does not try a keyword by itself, unless it has a flag that its regex lacks."""
        flags = self._terminals[name].pattern.flags
        return any(flags <= self._terminals[regex].pattern.flags for regex in self._regexes_of.get(name, ()))

    def _find_rivals(self, tried: list[str]) -> dict[str, list[str]]:
        beginnings = {name: list(_beginning(self._terminals[name].node)) for name in tried}
        # Plain strings come by the thousand, and are rivals only if one begins with the other.
        plain = {name: self._terminals[name].spellings[0] for name in tried if self._is_plain_string(name)}
        spelled, begun = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
        others: list[str] = []
        rivals: dict[str, list[str]] = {}
        for name in tried:
            candidates = others if name in plain else list(rivals)
            spend(len(candidates), _WHAT)
            rivals[name] = [other for other in candidates if _may_meet(beginnings[name], beginnings[other])]
            if name not in plain:
                others.append(name)
                continue
            text = plain[name]
            rivals[name] += begun[text]
            for end in range(1, len(text) + 1):
                rivals[name] += spelled[text[:end]] if end < len(text) else ()
                begun[text[:end]].append(name)
            spelled[text].append(name)
        return rivals

    def _is_plain_string(self, name: str) -> bool:
        return self._terminals[name].is_string and not self._terminals[name].pattern.flags


def _rank(entry: tuple[str, Terminal]) -> tuple[int, float, int, str]:
    name, terminal = entry
    return -terminal.priority, -terminal.node.max_width, -len(terminal.pattern.value), name


def _beginning(node: Node) -> Iterator[Ranges]:
    """What each of a match's first characters may be, for as many as are simple to tell."""
    items = in_turn(node)
    for index, item in enumerate(items):
        if not isinstance(item, Set):
            if (rest := concat(*items[index:])).min_width:
                yield alphabet(rest, first=True)
            return
        yield item.ranges


def _may_meet(first: list[Ranges], second: list[Ranges]) -> bool:
    return all(map(common_ranges, first, second))
