"""GBNF, llama.cpp's grammar format: text -> Grammar.

Lark's LALR parser builds a tree, which is folded into expressions from the leaves up. Neither step
recurses, so nesting may be as deep as memory allows.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import lark
from lark.visitors import Transformer_NonRecursive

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
from grammarc.syntax.gbnf_terminals import TerminalReader
from grammarc_runtime.base.errors import ArgumentError, GrammarError, GrammarWarning
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.base.suggestions import did_you_mean, nearest

# The parser sees only the line breaks that end a rule; `_GbnfParser._lexemes` drops the others.
_GBNF = r"""
start: (rule BREAK)*
rule: NAME DEFINE alternatives
alternatives: items (_BAR items)*
items: _item*
_item: reference | literal | characters | token | any | group | repeat
reference: NAME
literal: LITERAL
characters: CLASS
token: TOKEN
any: DOT
group: OPEN alternatives CLOSE
repeat: _item QUANTIFIER

NAME: /[A-Za-z0-9_-]+/
DEFINE: "::="
_BAR: "|"
OPEN: "("
CLOSE: ")"
DOT: "."
LITERAL: /"(?:[^"\\]|\\[\s\S])*"/
CLASS: /\[(?:[^\]\\]|\\[\s\S])*\]/
TOKEN: /!?<[^>\n]*>/
QUANTIFIER: /[*+?]|\{(?:[^{}"#]|#[^\n]*\n)*\}/
BREAK: /[\r\n]/
%ignore /[ \t]+/
%ignore /#[^\r\n]*/
"""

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


def read(source: Source, *, limits: Limits, start: str = "root") -> Grammar:
    """Read GBNF. The work is linear in the text, so none of the `limits` applies."""
    if not isinstance(start, str):
        raise ArgumentError(f"start must be the name of a rule, not {start!r}")
    builder = _Builder(source)
    try:
        builder.transform(_GbnfParser(source).parse())
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
    _check_names(builder.rules, start, source)
    return Grammar(builder.rules, start, "gbnf", source, tuple(builder.warnings))


@cache
def _lalr() -> lark.Lark:
    return lark.Lark(_GBNF, parser="lalr", lexer="basic")


def _offset(lexeme: lark.Token) -> int:
    return lexeme.start_pos or 0


class _GbnfParser:
    """Feeds Lark's parser, and keeps what is needed to explain a syntax error."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._open_groups: list[lark.Token] = []
        self._rule: list[lark.Token] = []
        self._spanning_lines: list[lark.Token] = []

    def parse(self) -> lark.Tree[lark.Token]:
        parser = _lalr().parse_interactive()
        try:
            for lexeme in self._lexemes():
                parser.feed_token(lexeme)
                self._note(lexeme)
        except lark.UnexpectedCharacters as error:
            raise self._blame(*self._explain_stray_text(error.pos_in_stream or 0)) from None
        except lark.UnexpectedToken as error:
            raise self._blame(*self._explain_misplaced(error.token)) from None
        tree: lark.Tree[lark.Token] = parser.feed_eof()  # type: ignore[no-untyped-call]
        return tree

    def _lexemes(self) -> Iterator[lark.Token]:
        """A line break ends a rule, except in parentheses, after `::=`, and on either side of `|`."""
        line_break = None
        for lexeme in _lalr().lex(self._source.text):
            if lexeme.type == "BREAK":
                if self._rule and not self._open_groups and self._rule[-1].type not in ("DEFINE", "_BAR"):
                    line_break = line_break or lexeme
                continue
            if line_break and lexeme.type != "_BAR":
                yield line_break
            line_break = None
            yield lexeme
        if self._rule:
            yield line_break or lark.Token("BREAK", "\n", len(self._source.text))

    def _note(self, lexeme: lark.Token) -> None:
        self._rule.append(lexeme)
        if lexeme.type == "BREAK":
            self._rule.clear()
        elif lexeme.type == "OPEN":
            self._open_groups.append(lexeme)
        elif lexeme.type == "CLOSE":
            self._open_groups.pop()
        elif lexeme.type in ("LITERAL", "CLASS") and "\n" in lexeme:
            self._spanning_lines.append(lexeme)

    def _explain_stray_text(self, offset: int) -> tuple[str, int]:
        text = self._source.text
        if text[offset] in _UNCLOSED or text.startswith("!<", offset):
            return _UNCLOSED.get(text[offset], _UNCLOSED["<"]), offset
        return next(
            (f"unexpected {found[0]!r}; {advice}", offset)
            for pattern, advice in _ADVICE_BY_STRAY_TEXT
            if (found := re.compile(pattern).match(text, offset))
        )

    def _explain_misplaced(self, lexeme: lark.Token) -> tuple[str, int]:
        offset = _offset(lexeme)
        if not self._rule:
            if lexeme.type == "TOKEN":
                return "a rule's name has no angle brackets in GBNF; write name ::= ...", offset
            if lexeme.type != "CLOSE":
                advice = "to continue a rule on another line, put its body in parentheses or break it at a |"
                return f"expected a rule, as in name ::= ...; {advice}", offset
        elif len(self._rule) == 1:
            return f"expected ::= after the rule name {self._rule[0]}", offset
        if lexeme.type == "CLOSE":
            return 'this ) closes nothing; remove it, or write ")" for the character', offset
        if lexeme.type == "QUANTIFIER":
            return f'nothing to repeat before {lexeme[0]}; write "{lexeme[0]}" for the character', offset
        if self._open_groups:
            return _UNCLOSED["("], _offset(self._open_groups[-1])
        before, name = self._rule[-2:]
        if name.type == "NAME" and before.type in ("DEFINE", "_BAR") and before.line != name.line:
            problem = (
                f"a line that ends with {before} continues on the next, but the rule {name} starts there"
            )
            return f'{problem}; write "" for the empty text', _offset(before)
        return "unexpected ::=; each rule starts on a line of its own", offset

    def _blame(self, message: str, offset: int) -> GrammarError:
        """A string may span lines, so a missing quote shows only further down: trace it back."""
        line = self._source.locate(offset).line
        for lexeme in reversed(self._spanning_lines):
            if lexeme.end_line == line and (_RULE_HEAD.search(lexeme) or message in _UNCLOSED.values()):
                message, offset, line = _UNCLOSED[lexeme[0]], _offset(lexeme), lexeme.line
        return self._source.error(message, offset)


class _Nested(NamedTuple):
    expression: Expression
    depth: int = 1


class _Builder(Transformer_NonRecursive[lark.Token, object]):
    """Fills `rules` and `warnings`. Lark calls each public method for the tree nodes of that name."""

    def __init__(self, source: Source) -> None:
        super().__init__(visit_tokens=False)
        self.rules: dict[str, Rule] = {}
        self.warnings: list[GrammarWarning] = []
        self._source = source
        self._terminals = TerminalReader(source, self.warnings)

    def rule(self, parts: tuple[lark.Token, lark.Token, _Nested]) -> None:
        name, define, body = parts
        location = self._source.locate(_offset(name))
        if (earlier := self.rules.get(name)) and earlier.location:
            message = f"the rule {name} is defined twice, and this replaces line {earlier.location.line}"
            self.warnings.append(GrammarWarning(f"{message}; join the two with | to keep both", location))
        if bar := _BAR_ON_A_LATER_LINE.match(self._source.text, _offset(define) + len(define)):
            message = f"nothing comes before this |, so {name} also matches the empty text"
            advice = 'remove the |, or put "" before it if that is meant'
            self.warnings.append(GrammarWarning(f"{message}; {advice}", self._source.locate(bar.end() - 1)))
        self.rules[str(name)] = Rule(body.expression, str(name), location)

    def alternatives(self, parts: list[_Nested]) -> _Nested:
        if len(parts) == 1:
            return parts[0]
        options, depth = self._one_level_down(parts)
        return _Nested(choice(*options), depth)

    def items(self, parts: list[_Nested]) -> _Nested:
        if len(parts) == 1:
            return parts[0]
        items, depth = self._one_level_down(parts)
        return _Nested(sequence(*items), depth)

    def group(self, parts: tuple[lark.Token, _Nested, lark.Token]) -> _Nested:
        return parts[1]

    def repeat(self, parts: tuple[_Nested, lark.Token]) -> _Nested:
        (item,), depth = self._one_level_down([parts[0]])
        offset = _offset(parts[1])
        minimum, maximum = self._terminals.bounds(parts[1], offset)
        return _Nested(Repeat(item, minimum, maximum, self._source.locate(offset)), depth)

    def reference(self, parts: list[lark.Token]) -> _Nested:
        return _Nested(RuleReference(str(parts[0]), self._source.locate(_offset(parts[0]))))

    def literal(self, parts: list[lark.Token]) -> _Nested:
        return _Nested(self._terminals.literal(parts[0], _offset(parts[0])))

    def characters(self, parts: list[lark.Token]) -> _Nested:
        offset = _offset(parts[0])
        # The next rule's ] can close it, so a missing bracket need not be a syntax error.
        if _RULE_HEAD.search(parts[0]):
            message = "this character class runs on into the next rule; is its ] missing?"
            self.warnings.append(GrammarWarning(message, self._source.locate(offset)))
        return _Nested(self._terminals.characters(parts[0], offset))

    def token(self, parts: list[lark.Token]) -> _Nested:
        return _Nested(self._terminals.token(parts[0], _offset(parts[0])))

    def any(self, parts: list[lark.Token]) -> _Nested:
        return _Nested(Characters(ANY_CHARACTER.ranges, self._source.locate(_offset(parts[0]))))

    def _one_level_down(self, parts: list[_Nested]) -> tuple[list[Expression], int]:
        """The parts as children of a new expression, and the depth of that expression."""
        parts = [part if part.depth < MAX_DEPTH else self._hoist(part.expression) for part in parts]
        return [part.expression for part in parts], 1 + max((part.depth for part in parts), default=0)

    def _hoist(self, expression: Expression) -> _Nested:
        # No name in a grammar can hold a space.
        name = f"group {len(self.rules)}"
        self.rules[name] = Rule(expression)
        return _Nested(RuleReference(name))


def _check_names(rules: dict[str, Rule], start: str, source: Source) -> None:
    names = [name for name, rule in rules.items() if rule.label]
    for rule in rules.values():
        for part in walk(rule.body):
            if isinstance(part, RuleReference) and part.rule not in rules:
                advice = did_you_mean(part.rule, names, f'define it, or write "{part.rule}" for text')
                raise GrammarError(f"the rule {part.rule} is not defined{advice}", part.location)
    if not names:
        raise source.error(f'the grammar is empty; it needs at least a rule such as {start} ::= "text"', 0)
    if start not in names:
        other = nearest(start, names) or names[0]
        advice = f"add {start} ::= {other}, or start there with --start {other} (start={other!r} in Python)"
        raise GrammarError(f"there is no rule named {start} to start from; {advice}", rules[other].location)
