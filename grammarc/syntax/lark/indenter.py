"""Writes the tokens of `lark.indenter` into the rules, as the symbols that `guards/layout.py` follows."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from grammarc.grammar import Rule
from grammarc.grammar.analysis import nullability
from grammarc.grammar.expressions import (
    EMPTY,
    NOTHING,
    Expression,
    RuleReference,
    Sequence,
    children,
    choice,
    sequence,
    walk,
)
from grammarc.grammar.graphs import steps_to
from grammarc.regular.guards.lexemes import LineBreak, Margin, Mark, Symbol
from grammarc.syntax.lark.basic_lexer import BasicLexer
from grammarc.syntax.lark.definitions import Definitions
from grammarc_runtime.base.errors import GrammarError

# Each Indenter is told these names in Python, where we cannot see them. These are the usual ones.
_NEWLINES = ("_NEWLINE", "_NL", "NEWLINE", "NL")
_INDENTS, _DEDENTS = ("_INDENT", "INDENT"), ("_DEDENT", "DEDENT")
_BRACKETS_BY_TEXT = dict.fromkeys("([{", Mark.OPEN_BRACKET) | dict.fromkeys(")]}", Mark.CLOSE_BRACKET)
_BRACKETS_BY_NAME = {
    **dict.fromkeys(("LPAR", "LSQB", "LBRACE"), Mark.OPEN_BRACKET),
    **dict.fromkeys(("RPAR", "RSQB", "RBRACE"), Mark.CLOSE_BRACKET),
}


def newline_of(definitions: Definitions) -> str:
    """The name of the terminal that ends a line."""
    newline = _named(definitions, _NEWLINES)
    if newline is None:
        raise definitions.files.sources[0].error(
            "with indent, the terminal that ends a line must be called _NEWLINE or _NL; rename it, "
            r"or define it: _NL: /(\r?\n *)+/",
            0,
        )
    _ = definitions.terminals[newline].pattern  # If it is only declared, that is reported here.
    return newline


class Indenter:
    """`refer` names a symbol, and `ignored` is the ignored text that may follow any token.

    `margin` reads the indentation if the text is at the start of a line, and nothing elsewhere.
    """

    def __init__(
        self,
        definitions: Definitions,
        lexer: BasicLexer,
        newline: str,
        width: int,
        refer: Callable[[Symbol], Expression],
        ignored: Expression,
    ) -> None:
        self._definitions, self._lexer, self._newline = definitions, lexer, newline
        self._refer, self._ignored = refer, ignored
        owed = sequence(refer(Margin(width, "indentation", definitions.terminals[newline].location)), ignored)
        self.margin = choice(refer(Mark.WITHIN_LINE), owed)
        indent = sequence(refer(Mark.INDENT), owed)
        dedent = choice(refer(Mark.DEDENT), sequence(self.margin, refer(Mark.LAST_DEDENT)))
        # The tokens that come from the indenter, and not from the lexer.
        self._made = {
            name: tokens
            for usual, tokens in ((_INDENTS, indent), (_DEDENTS, dedent))
            if (name := _named(definitions, usual))
        }
        self._find_line_starts()

    def needs_margin(self, rule: str, name: str) -> bool:
        """Whether `margin` must stand before a name in a rule.

        It is read as far out as can be, before `statement` and not before each token that one may begin with.
        The rules for expressions then never meet the start of a line, and need no copies for it.
        """
        return rule in self._meeting_line_starts and name not in self._left_to_read_margin

    def tokens(self, name: str, lexed: Callable[[str], Expression]) -> Expression:
        """A terminal with the ignored text after it. `lexed(name)` is the terminal as the lexer reads it."""
        terminal = self._definitions.terminals[name]
        if name in self._made:
            # Older grammars give these a pattern such as "<INDENT>", which is not meant to be written.
            return self._made[name]
        if terminal.tree is None:
            problem = f"{terminal.label} is only declared, and the indenter makes just _INDENT and _DEDENT"
            raise GrammarError(f"{problem}; rename it, or give it a pattern", terminal.location)
        kind = self._lexer.types.name_of.get(name)
        if kind == self._newline:
            return self._refer(LineBreak(self._lexer.lexemes(name), terminal.label, terminal.location))
        bracket = _BRACKETS_BY_NAME.get(kind or name)
        if terminal.is_string:
            bracket = _BRACKETS_BY_TEXT.get(terminal.pattern.value, bracket)
        return sequence(lexed(name), self._refer(bracket) if bracket else EMPTY, self._ignored)

    def _find_line_starts(self) -> None:
        rules, terminals = self._definitions.rules, self._definitions.terminals
        made = list(self._made)
        stubs = {name: Rule(EMPTY if name in made else NOTHING) for name in terminals}
        is_nullable = nullability({**rules, **stubs})
        nullable = {name for name, rule in rules.items() if is_nullable(rule.body)}
        beginnings = (
            (name, first) for name, rule in rules.items() for first in _first(rule.body, is_nullable)
        )
        self._left_to_read_margin = nullable.union(steps_to(made, beginnings))
        newlines = [own for own, kind in self._lexer.types.name_of.items() if kind == self._newline]
        uses = _uses(self._definitions)
        self._meeting_line_starts = nullable.union(steps_to([*made, *newlines], uses))


def _named(definitions: Definitions, usual: tuple[str, ...]) -> str | None:
    """The terminal with the first of these names, before which an import may have put a prefix.

    One that a rule uses goes first: `_NL: (_NEWLINE | COMMENT)+` is meant, and not its part.
    """
    used = {name for _, name in _uses(definitions)}
    found = [
        (own not in used, usual.index(terminal.label), own != terminal.label, own)
        for own, terminal in definitions.terminals.items()
        if terminal.label in usual
    ]
    return min(found)[-1] if found else None


def _uses(definitions: Definitions) -> Iterator[tuple[str, str]]:
    for name, rule in definitions.rules.items():
        yield from ((name, part.rule) for part in walk(rule.body) if isinstance(part, RuleReference))


def _first(body: Expression, is_nullable: Callable[[Expression], bool]) -> Iterator[str]:
    """The names that can come before any text has been read."""
    pending = [body]
    while pending:
        if isinstance(part := pending.pop(), RuleReference):
            yield part.rule
        for child in children(part):
            pending.append(child)
            if isinstance(part, Sequence) and not is_nullable(child):
                break
