"""GBNF, llama.cpp's grammar format, with what XGrammar's EBNF adds to it: text -> Grammar.

The text is cut into lexemes, which are checked and then folded into expressions. Neither step recurses, so
nesting may be as deep as memory allows.

    rule: NAME DEFINE alternatives (HINT alternatives CLOSE)? BREAK
    alternatives: item* (BAR item*)*
    item: NAME | LITERAL | CLASS | TOKEN | DOT | OPEN alternatives CLOSE | item QUANTIFIER
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import chain
from typing import TypeAlias

from grammarc.grammar import Grammar, Rule
from grammarc.grammar.expressions import (
    ANY_CHARACTER,
    MAX_DEPTH,
    Characters,
    Expression,
    Repeat,
    RuleReference,
    choice,
    sequence,
    walk,
)
from grammarc.grammar.source import Source
from grammarc.grammar.supplied import Parts, supply
from grammarc.syntax.gbnf_terminals import TerminalReader
from grammarc_runtime.base.errors import ArgumentError, GrammarError, GrammarWarning
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.base.suggestions import did_you_mean, nearest

_Lexeme: TypeAlias = tuple[str, str, int]
"""(kind, text, offset). A grammar may have very many, and plain tuples are the quickest to make."""

_LEXEMES = r"""[ \t]*+(?:\#[^\r\n]*+)?+(?:
        (?P<LITERAL>"(?:[^"\\]++|\\[\s\S])*+")
      | (?P<BAR>\|)
      | (?P<NAME>%s)
      | (?P<BREAK>[\r\n])
      | (?P<DEFINE>::=)
      | (?P<HINT>\(=)
      | (?P<OPEN>\()
      | (?P<CLOSE>\))
      | (?P<DOT>\.)
      | (?P<CLASS>\[(?:[^\]\\]++|\\[\s\S])*+\])
      | (?P<TOKEN>!?<[^>\n]*>)
      | (?P<QUANTIFIER>[*+?]|\{(?:[^{}"\#]|\#[^\n]*\n)*\})
      | (?P<STRAY>[\s\S])
      | (?P<END>\Z)
    )"""
_LEXEME = re.compile(_LEXEMES % "[A-Za-z0-9_-]+", re.VERBOSE)
# To llama.cpp `a.b` is three items, and to XGrammar one name. Only the latter lets a rule be named so.
_DOTTED_LEXEME = re.compile(_LEXEMES % "[A-Za-z0-9_-][A-Za-z0-9_.-]*", re.VERBOSE)
_DOTTED_HEAD = re.compile(r"^[ \t]*+[\w-]++\.[\w.-]*+(?:\s|#.*+)*+::=", re.MULTILINE)
_BEFORE_AN_ITEM = ("DEFINE", "BAR", "OPEN", "HINT")
_BAR_ON_A_LATER_LINE = re.compile(r"(?:[ \t\r]*+(?:#.*+)?\n)++[ \t]*+\|")
_RULE_HEAD = re.compile(r"\n[ \t]*+[\w-]++[ \t]*+::=")
_UNCLOSED = {
    '"': 'this string is never closed; end it with ", and write \\" for a quote inside it',
    "[": "this character class is never closed; end it with ], and write \\] for a bracket inside it",
    "(": "this ( is never closed; add a )",
    "{": "this count is never closed; write {n}, {n,} or {m,n}",
    "<": 'this token is never closed; end it with >, or write "<" for the character',
}
_ADVICE_BY_STRAY_TEXT = (
    (r":+=|:+|=|->|→", "a rule is defined with ::=, as in name ::= ..."),
    (r"['`‘’“”]", 'text goes in straight double quotes, as in "text"'),
    (r"//|/\*", "a comment starts with #"),
    (r"/", "alternatives are separated by |, and a regex must be rewritten with classes such as [a-z]+"),
    (r";", "a rule ends with its line, so remove the semicolon"),
    (r",", "items follow one another with only spaces between them, so remove the comma"),
    (r"!", "! negates only a token, as in !<think>; to exclude characters write [^abc]"),
    (r"[\^$]", "a grammar always matches the whole text, so it needs no anchors"),
    (r"\\.?", 'an escape belongs in a string or a class, as in "\\n" or [0-9]'),
    (r"[\]}>]", "nothing before it is open; put it in double quotes to match it"),
    (r"\w", "a name holds only ASCII letters, digits, - and _, and text goes in double quotes"),
    (r"\s", "only spaces and tabs may separate items"),
    (r"(?s:.)", "put it in double quotes to match it"),
)


def read(source: Source, *, limits: Limits, start: str = "root", rules: Parts | None = None) -> Grammar:
    """Read GBNF. The work is linear in the text, so none of the `limits` applies."""
    if not isinstance(start, str):
        raise ArgumentError(f"start must be the name of a rule, not {start!r}")
    builder = _Builder(source)
    for rule in _Splitter(source).rules():
        builder.add(rule)
    embedding = supply(builder.rules, builder.mentioned, rules or {}, source)
    if not builder.mentioned <= builder.rules.keys():
        _check_references(builder.rules)
    _check_start(builder.rules, start, source)
    return embedding.within(Grammar(builder.rules, start, "gbnf", source, tuple(builder.warnings)))


class _Splitter:
    """Cuts the text into the lexemes of each rule, and explains the first one that is out of place."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._rules: list[list[_Lexeme]] = []
        self._open_groups: list[_Lexeme] = []
        self._rule: list[_Lexeme] = []
        # The last lexeme that began a line where a rule could end.
        self._line_opener: _Lexeme | None = None
        # How many lexemes the rule had when each of its hints was closed.
        self._hint_ends: list[int] = []

    def rules(self) -> list[list[_Lexeme]]:
        """A rule goes on until a line begins with `name ::=`."""
        after_break = False
        for found in (_DOTTED_LEXEME if _DOTTED_HEAD.search(self._source.text) else _LEXEME).finditer(
            self._source.text
        ):
            kind = found.lastgroup or ""
            lexeme = (kind, found[kind], found.start(kind))
            if kind == "BREAK":
                after_break = (
                    bool(self._rule) and not self._open_groups and self._rule[-1][0] not in ("DEFINE", "BAR")
                )
                continue
            if kind == "STRAY":
                raise self._blame(*self._explain_stray_text(found.start(kind)))
            if kind == "DEFINE" and self._rule and self._rule[-1] is self._line_opener:
                head = self._rule.pop()
                self._end_rule(head)
                self._add(head)
            if kind == "END":
                self._end_rule(lexeme)
            else:
                self._add(lexeme)
            self._line_opener, after_break = lexeme if after_break else None, False
        return self._rules

    def _add(self, lexeme: _Lexeme) -> None:
        kind = lexeme[0]
        if len(self._rule) < 2:
            fits = kind == ("DEFINE" if self._rule else "NAME")
        elif kind == "QUANTIFIER":
            fits = self._rule[-1][0] not in _BEFORE_AN_ITEM
        else:
            fits = bool(self._open_groups) if kind == "CLOSE" else kind != "DEFINE"
        if not fits:
            raise self._blame(*self._explain_misplaced(lexeme))
        self._rule.append(lexeme)
        if kind in ("OPEN", "HINT"):
            self._open_groups.append(lexeme)
        elif kind == "CLOSE" and self._open_groups.pop()[0] == "HINT":
            self._hint_ends.append(len(self._rule))

    def _end_rule(self, following: _Lexeme) -> None:
        if len(self._rule) == 1 or self._open_groups:
            raise self._blame(*self._explain_misplaced(following))
        if self._hint_ends and self._hint_ends.pop(0) < len(self._rule):
            offset = next(offset for kind, _, offset in self._rule if kind == "HINT")
            raise self._source.error(
                "a lookahead hint (= ...) may only end a rule; move it, or remove it", offset
            )
        if self._rule:
            self._rules.append(self._rule)
        self._rule = []

    def _explain_stray_text(self, offset: int) -> tuple[str, int]:
        text = self._source.text
        if text[offset] in _UNCLOSED or text.startswith("!<", offset):
            return _UNCLOSED.get(text[offset], _UNCLOSED["<"]), offset
        return next(
            (f"unexpected {found[0]!r}; {advice}", offset)
            for pattern, advice in _ADVICE_BY_STRAY_TEXT
            if (found := re.compile(pattern).match(text, offset))
        )

    def _explain_misplaced(self, lexeme: _Lexeme) -> tuple[str, int]:
        kind, text, offset = lexeme
        if not self._rule:
            if kind == "TOKEN":
                return "a rule's name has no angle brackets in GBNF; write name ::= ...", offset
            if kind != "CLOSE":
                return "expected a rule, as in name ::= ...", offset
        elif len(self._rule) == 1:
            [(_, name, _)] = self._rule
            return f"expected ::= after the rule name {name}", offset
        if kind == "CLOSE":
            return 'this ) closes nothing; remove it, or write ")" for the character', offset
        if kind == "QUANTIFIER":
            return f'nothing to repeat before {text[0]}; write "{text[0]}" for the character', offset
        if self._open_groups:
            _, _, opened_at = self._open_groups[-1]
            return _UNCLOSED["("], opened_at
        (sign_kind, sign, sign_at), (name_kind, name, name_at) = self._rule[-2:]
        on_two_lines = "\n" in self._source.text[sign_at:name_at]
        if name_kind == "NAME" and sign_kind in ("DEFINE", "BAR") and on_two_lines:
            problem = f"a line that ends with {sign} continues on the next, but the rule {name} starts there"
            return f'{problem}; write "" for the empty text', sign_at
        return "unexpected ::=; each rule starts on a line of its own", offset

    def _blame(self, message: str, offset: int) -> GrammarError:
        """A string may span lines, so a missing quote shows only further down: trace it back."""
        locate = self._source.locate
        for kind, text, start in reversed([*chain(*self._rules, self._rule)]):
            if (
                kind in ("LITERAL", "CLASS")
                and "\n" in text
                and locate(start + len(text)).line == locate(offset).line
                and (_RULE_HEAD.search(text) or message in _UNCLOSED.values())
            ):
                message, offset = _UNCLOSED[text[0]], start
        return self._source.error(message, offset)


_Nested: TypeAlias = tuple[Expression, int]
"""An expression and its depth."""


class _Builder:
    """Fills `rules`, `warnings`, and `mentioned` with the names that the rules refer to."""

    def __init__(self, source: Source) -> None:
        self.rules: dict[str, Rule] = {}
        self.warnings: list[GrammarWarning] = []
        self.mentioned: set[str] = set()
        self._source = source
        self._terminals = TerminalReader(source, self.warnings)

    def add(self, rule: list[_Lexeme]) -> None:
        (_, name, name_at), (_, define, define_at), *lexemes = rule
        hint_at = next((at for at, (kind, _, _) in enumerate(lexemes) if kind == "HINT"), len(lexemes))
        body, _ = self._body(lexemes[:hint_at])
        if hint := lexemes[hint_at + 1 : -1]:
            # It only repeats what can follow. As a rule that nothing uses, it has its names checked.
            self._hoist(self._body(hint)[0])
        location = self._source.locate(name_at)
        if (earlier := self.rules.get(name)) and earlier.location:
            message = f"the rule {name} is defined twice, and this replaces line {earlier.location.line}"
            self.warnings.append(GrammarWarning(f"{message}; join the two with | to keep both", location))
        if bar := _BAR_ON_A_LATER_LINE.match(self._source.text, define_at + len(define)):
            message = f"nothing comes before this |, so {name} also matches the empty text"
            advice = 'remove the |, or put "" before it if that is meant'
            self.warnings.append(GrammarWarning(f"{message}; {advice}", self._source.locate(bar.end() - 1)))
        self.rules[name] = Rule(body, name, location)

    def _body(self, lexemes: list[_Lexeme]) -> _Nested:
        # The finished options of the innermost open group, the items of its next, and both for those outside.
        options: list[_Nested] = []
        items: list[_Nested] = []
        outside = []
        for kind, text, offset in lexemes:
            if kind == "BAR":
                options.append(self._join(sequence, items))
                items = []
            elif kind == "OPEN":
                outside.append((options, items))
                options, items = [], []
            elif kind == "CLOSE":
                group = self._join(choice, [*options, self._join(sequence, items)])
                options, items = outside.pop()
                items.append(group)
            elif kind == "QUANTIFIER":
                (item,), depth = self._one_level_down([items.pop()])
                minimum, maximum = self._terminals.bounds(text, offset)
                items.append((Repeat(item, minimum, maximum, self._source.locate(offset)), depth))
            else:
                items.append((self._leaf(kind, text, offset), 1))
        return self._join(choice, [*options, self._join(sequence, items)])

    def _leaf(self, kind: str, text: str, offset: int) -> Expression:
        if kind == "LITERAL":
            return self._terminals.literal(text, offset)
        if kind == "TOKEN":
            return self._terminals.token(text, offset)
        if kind == "NAME":
            self.mentioned.add(text)
            return RuleReference(text, self._source.locate(offset))
        if kind == "DOT":
            return Characters(ANY_CHARACTER.ranges, self._source.locate(offset))
        # The next rule's ] can close it, so a missing bracket need not be a syntax error.
        if _RULE_HEAD.search(text):
            message = "this character class runs on into the next rule; is its ] missing?"
            self.warnings.append(GrammarWarning(message, self._source.locate(offset)))
        return self._terminals.characters(text, offset)

    def _join(self, make: Callable[..., Expression], parts: list[_Nested]) -> _Nested:
        if len(parts) == 1:
            return parts[0]
        inner, depth = self._one_level_down(parts)
        return make(*inner), depth

    def _one_level_down(self, parts: list[_Nested]) -> tuple[list[Expression], int]:
        """The parts as children of a new expression, and the depth of that expression."""
        parts = [part if part[1] < MAX_DEPTH else self._hoist(part[0]) for part in parts]
        return [expression for expression, _ in parts], 1 + max((depth for _, depth in parts), default=0)

    def _hoist(self, expression: Expression) -> _Nested:
        # No name in a grammar can hold a space.
        name = f"group {len(self.rules)}"
        self.rules[name] = Rule(expression)
        return RuleReference(name), 1


def _check_references(rules: dict[str, Rule]) -> None:
    names = [name for name, rule in rules.items() if rule.label]
    for rule in rules.values():
        for part in walk(rule.body):
            if isinstance(part, RuleReference) and part.rule not in rules:
                advice = did_you_mean(part.rule, names, f'define it, or write "{part.rule}" for text')
                if part.location and part.location.column == 1:
                    advice = "; if this line is to define it, write ::= after the name"
                raise GrammarError(f"the rule {part.rule} is not defined{advice}", part.location)


def _check_start(rules: dict[str, Rule], start: str, source: Source) -> None:
    names = [name for name, rule in rules.items() if rule.label]
    if not names:
        raise source.error(f'the grammar is empty; it needs at least a rule such as {start} ::= "text"', 0)
    if start not in names:
        other = nearest(start, names) or names[0]
        advice = f"add {start} ::= {other}, or start there with --start {other} (start={other!r} in Python)"
        raise GrammarError(f"there is no rule named {start} to start from; {advice}", rules[other].location)
