"""From words to `Definitions`.

statement: NAME attributes? ":" options | "%ignore" options | "%import" ... | "%llguidance" JSON
options: conjunction ("|" conjunction)*
conjunction: item* ("&" item*)* ("->" NAME)?
item: "~"? atom count?
atom: NAME | STRING | STRING ".." STRING | REGEX | TOKEN | "%json" JSON | "%regex" JSON
    | "(" options ")" | "[" options "]"
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import replace

from grammarc.grammar import Rule
from grammarc.grammar.expressions import (
    EMPTY,
    Characters,
    Choice,
    Expression,
    Repeat,
    RuleReference,
    Text,
    Token,
    choice,
    sequence,
)
from grammarc.grammar.nesting import nesting_error
from grammarc.grammar.source import Source
from grammarc.regular.regex.classes import in_any_case
from grammarc.syntax.gbnf_terminals import TerminalReader
from grammarc.syntax.llguidance.common import COMMON_REGEXES
from grammarc.syntax.llguidance.definitions import Definitions, Excerpt, Operation, Stop, is_terminal_name
from grammarc.syntax.llguidance.directives import options_in, substrings_in
from grammarc.syntax.llguidance.regexes import checked_count, regex_node
from grammarc.syntax.llguidance.words import Word, encodable, text_of, words_of
from grammarc.syntax.regex.structure import as_plain_expression
from grammarc_runtime.base.errors import GrammarError
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.base.suggestions import did_you_mean

_COUNTS = {"?": (0, 1), "*": (0, None), "+": (1, None)}
_CLOSERS = {"(": ")", "[": "]"}
_AFTER_ITEMS = {"|", "&", "->", ")", "]", "BREAK", "END"}
_ATTRIBUTES = ("capture", "lazy", "stop", "stop_capture", "suffix")
_PARAMETRIC = (
    "parametric rules are not supported; write the cases out, or use a %json schema with uniqueItems"
)
_REFUSALS = {
    "::": _PARAMETRIC,
    "%if": _PARAMETRIC,
    "@": "a reference to a grammar with @ is not supported; use a plain name, and supply it with rules=",
    "%lark": "a nested %lark grammar is not supported; use a plain name, and supply it with rules=",
    "%int_ranges": "%int_ranges is not supported; use a regex, and check the order of the numbers afterwards",
    "%override": "llguidance has no %override; change the definition itself",
    "%extend": "llguidance has no %extend; add to the definition itself",
}
_REFUSED_ATTRIBUTES = {
    "temperature": "a mask cannot change how tokens are sampled; set the temperature when you generate",
    "max_tokens": "a rule cannot count tokens; bound its length with {m,n}, or give the search a budget",
}


def parse_definitions(source: Source, limits: Limits) -> Definitions:
    return _Parser(source, limits).statements()


class _Parser:
    def __init__(self, source: Source, limits: Limits) -> None:
        self._source, self._limits = source, limits
        self._found = Definitions()
        # Words are read only when asked for, so that the first fault in the text is the one reported.
        self._words, self._ahead = words_of(source), deque[Word]()
        self._open_brackets: list[Word] = []
        self._in_pattern = False

    def statements(self) -> Definitions:
        while self._peek().kind != "END":
            if self._peek().kind != "BREAK":
                self._statement()
            if self._peek().kind != "END":
                self._expect("BREAK", "the end of the line")
        return self._found

    def _statement(self) -> None:
        if directive := self._take("%ignore"):
            self._in_pattern = True
            if (body := self._options()) is EMPTY:
                raise self._unexpected("what to ignore")
            self._found.ignored.append(self._named(body, directive, directive.text).rule)
        elif self._take("%import"):
            self._import()
        elif self._take("%llguidance"):
            self._found.options |= options_in(self._json(), self._limits)
        elif self._take("%declare"):
            while name := self._take("NAME"):
                self._found.declared.add(name.text)
        else:
            # These two marks only shape Lark's trees.
            self._take("!")
            self._take("?")
            self._definition(self._expect("NAME", "a rule, as in name: ..."))

    def _definition(self, name: Word) -> None:
        if sign := self._take("{") or self._take("."):
            feature = "templates; write out each use" if sign.kind == "{" else "priorities; remove this one"
            raise self._source.error(f"llguidance has no {feature}", sign.offset)
        ending = None if is_terminal_name(name.text) else self._attributes(name.text)
        self._expect(":", f"a : after the name {name.text}")
        self._in_pattern = ending is not None or is_terminal_name(name.text)
        body = self._options()
        self._define(name, body if ending is None else sequence(self._named(body, name), ending))

    def _define(self, name: Word, body: Expression) -> None:
        if name.text in self._found.rules or name.text in self._found.patterns:
            raise self._source.error(
                f"{name.text} is defined twice; rename one, or join them with |", name.offset
            )
        self._table()[name.text] = Rule(body, name.text, self._source.locate(name.offset))

    def _attributes(self, rule: str) -> Expression | None:
        """If they make the rule a terminal, what must come after its body."""
        if not self._take("["):
            return None
        self._in_pattern, ending, is_lazy = True, None, False
        while not self._take("]"):
            key = self._expect("NAME", "an attribute, such as lazy")
            if reason := _REFUSED_ATTRIBUTES.get(key.text):
                raise self._source.error(f"{key.text}= is not supported, as {reason}", key.offset)
            if key.text not in _ATTRIBUTES:
                advice = did_you_mean(key.text, _ATTRIBUTES, f"use {', '.join(_ATTRIBUTES)}")
                raise self._source.error(f"there is no attribute {key.text}{advice}", key.offset)
            if key.text in ("stop", "suffix"):
                if ending is not None:
                    raise self._source.error("a rule takes only one stop= or suffix=", key.offset)
                self._expect("=", f"an = after {key.text}")
                ending = self._stop(rule, key) if key.text == "stop" else self._atom()
            elif key.text == "lazy":
                is_lazy = True
            elif self._take("="):
                self._expect("STRING", "the capture's name in double quotes")
            if self._peek().kind != "]":
                self._expect(",", "a comma or ]")
        if is_lazy or ending not in (None, EMPTY):
            self._found.operations[rule] = Operation.LAZY
            return ending or EMPTY
        return ending

    def _stop(self, rule: str, key: Word) -> Expression:
        string = self._take("STRING")
        if not string or string.text.endswith("i"):
            problem = "a stop= that is not a plain string needs backtracking, which is not supported"
            raise self._source.error(f"{problem}; use suffix=, which keeps the text", key.offset)
        text = text_of(string, self._source)
        self._found.stops[rule] = Stop(text, self._source.locate(key.offset))
        return Text(text) if text else EMPTY

    def _import(self) -> None:
        library = self._peek()
        if not self._take("NAME") or library.text != "common":
            problem = (
                "llguidance imports only from common; copy the definitions here, or supply them with rules="
            )
            raise self._source.error(problem, library.offset)
        if self._take("("):
            self._import_as(name := self._expect("NAME", "a name"), name)
            while self._take(","):
                self._import_as(name := self._expect("NAME", "a name"), name)
            self._expect(")", "a comma or )")
        else:
            self._expect(".", "a dot and a name, as in common.INT")
            name = self._expect("NAME", "a name")
            self._import_as(name, self._expect("NAME", "a name") if self._take("->") else name)

    def _import_as(self, name: Word, alias: Word) -> None:
        if name.text not in COMMON_REGEXES:
            advice = did_you_mean(name.text, COMMON_REGEXES, "define it here")
            raise self._source.error(f"llguidance's common has no {name.text}{advice}", name.offset)
        self._in_pattern = True
        node = regex_node(Source(COMMON_REGEXES[name.text]), "", self._limits)
        self._define(alias, as_plain_expression(node, self._found.patterns))

    def _options(self) -> Expression:
        options = [self._conjunction()]
        while self._continues_with_bar():
            options.append(self._conjunction())
        return choice(*options)

    def _continues_with_bar(self) -> bool:
        """A line that begins with | goes on with the last."""
        line_break = self._take("BREAK")
        while self._take("BREAK"):
            pass
        if self._take("|"):
            return True
        if line_break:
            self._ahead.appendleft(line_break)
        return False

    def _conjunction(self) -> Expression:
        parts, first_sign = [self._items()], self._peek()
        while sign := self._take("&"):
            self._require_pattern(sign)
            parts.append(self._items())
        if self._take("->"):
            self._expect("NAME", "an alias")
        if len(parts) == 1:
            return parts[0]
        return self._operation(Operation.INTERSECTION, Choice(tuple(parts)), first_sign)

    def _items(self) -> Expression:
        items = []
        while self._peek().kind not in _AFTER_ITEMS:
            if sign := self._take("~"):
                self._require_pattern(sign)
            item = self._operation(Operation.COMPLEMENT, self._atom(), sign) if sign else self._atom()
            start = self._peek()
            count = self._count()
            items.append(Repeat(item, *count, self._source.locate(start.offset)) if count else item)
        return sequence(*items)

    def _count(self) -> tuple[int, int | None] | None:
        start = self._peek()
        if start.kind in _COUNTS:
            return _COUNTS[self._next().kind]
        if start.kind == "~" and self._peek(1).kind == "NUMBER":
            self._next()
            least = self._digits()
            most = self._digits() if self._take("..") else least
        elif self._take("{"):
            if self._peek().kind in ("NAME", "STRING", "REGEX"):
                raise self._source.error("llguidance has no templates; write out each use", start.offset)
            least = most = "0" if self._peek().kind == "," else self._digits()
            if self._take(","):
                most = "" if self._peek().kind == "}" else self._digits()
            self._expect("}", "a } after the count")
        else:
            return None
        return checked_count(least, most, self._source, start.offset)

    def _digits(self) -> str:
        if not self._peek().text.isdigit():
            raise self._unexpected("a whole number")
        return self._next().text

    def _atom(self) -> Expression:
        if self._peek().kind in _CLOSERS:
            return self._group(self._next())
        if name := self._take("NAME"):
            reference = RuleReference(name.text, self._source.locate(name.offset))
            (self._found.used_in_patterns if self._in_pattern else self._found.used_in_rules).append(
                reference
            )
            return reference
        if string := self._take("STRING"):
            return self._range(string) if self._take("..") else self._string(string)
        if regex := self._take("REGEX"):
            return self._literal(regex, lambda: self._regex(regex), label=regex.text)
        if directive := self._take("%regex"):
            body = substrings_in(self._json(), self._limits)
            return self._literal(directive, lambda: body, label="%regex", key=str(directive.offset))
        if word := self._take("TOKEN") or self._take("%json"):
            if self._in_pattern:
                problem = f"{word.text} cannot be part of a terminal or a lazy rule; use it in a plain rule"
                raise self._source.error(problem, word.offset)
            if word.kind == "TOKEN":
                return self._literal(word, lambda: self._token(word))
            self._found.schemas[schema := f"%json at {word.offset}"] = self._json()
            return RuleReference(schema, self._source.locate(word.offset))
        raise self._unexpected("a name, a string, a regex or a group")

    def _group(self, bracket: Word) -> Expression:
        self._open_brackets.append(bracket)
        if len(self._open_brackets) > self._limits.max_nesting:
            raise nesting_error(self._limits, self._source.locate(bracket.offset))
        body = self._options()
        self._expect(_CLOSERS[bracket.kind], f"a {_CLOSERS[bracket.kind]}")
        self._open_brackets.pop()
        return self._named(body if bracket.kind == "(" else choice(body, EMPTY), bracket)

    def _string(self, string: Word) -> Expression:
        text, place = text_of(string, self._source), self._source.locate(string.offset)
        if not text:
            return EMPTY
        if not string.text.endswith("i"):
            return self._literal(string, lambda: Text(text, location=place))
        letters = [Characters(in_any_case(((point, point),)), place) for point in map(ord, text)]
        return self._literal(string, lambda: sequence(*letters), label=string.text)

    def _range(self, first: Word) -> Expression:
        last = self._expect("STRING", "a string after ..")
        low, high = (text_of(end, self._source) for end in (first, last))
        if len(low) != 1 or len(high) != 1 or low > high or "i" in (first.text[-1], last.text[-1]):
            problem = 'a range goes from one character up to another, as in "a".."z"'
            raise self._source.error(problem, first.offset)
        characters = Characters(((ord(low), ord(high)),), self._source.locate(first.offset))
        return self._literal(first, lambda: characters, key=f"{first.text}..{last.text}")

    def _regex(self, regex: Word) -> Expression:
        text, _, flags = regex.text[1:].rpartition("/")
        if "l" in flags:
            raise self._source.error("llguidance has no flag l; remove it", regex.offset + len(text) + 2)
        self._found.regexes.append(pattern := self._excerpt(text, regex.offset + 1))
        return as_plain_expression(regex_node(pattern, flags, self._limits), self._found.patterns)

    def _token(self, word: Word) -> Token:
        place = self._source.locate(word.offset)
        if word.text == "<[*]>":
            return Token(negated=True, location=place)
        if not word.text.startswith("<["):
            return Token(encodable(word.text, self._source, word.offset), location=place)
        negated = word.text.startswith("<[^")
        listed = TerminalReader(self._source, []).token(f"<[{word.text[2 + negated :]}", word.offset)
        return replace(listed, negated=negated)

    def _literal(
        self, word: Word, make: Callable[[], Expression], label: str | None = None, key: str | None = None
    ) -> RuleReference:
        """Literals that are written alike are one terminal."""
        name, place = f"%literal {key or word.text}", self._source.locate(word.offset)
        if name not in self._found.patterns:
            self._found.patterns[name] = Rule(make(), label, place)
        return RuleReference(name, place)

    def _operation(self, operation: Operation, body: Expression, sign: Word) -> RuleReference:
        reference = self._named(body, sign)
        self._found.operations[reference.rule] = operation
        return reference

    def _named(self, body: Expression, word: Word, label: str | None = None) -> RuleReference:
        name, place = f"%group at {word.offset}", self._source.locate(word.offset)
        self._table()[name] = Rule(body, label, place)
        return RuleReference(name, place)

    def _table(self) -> dict[str, Rule]:
        return self._found.patterns if self._in_pattern else self._found.rules

    def _require_pattern(self, sign: Word) -> None:
        if not self._in_pattern:
            problem = f"{sign.text} works only within a terminal; move this part to a name in UPPER CASE"
            raise self._source.error(problem, sign.offset)

    def _json(self) -> Excerpt:
        value = self._next()
        return self._excerpt(value.text, value.offset)

    def _excerpt(self, text: str, offset: int) -> Excerpt:
        return Excerpt(text, self._source.path, whole=self._source, offset=offset)

    def _peek(self, distance: int = 0) -> Word:
        """Line breaks within brackets are passed over."""
        while len(self._ahead) <= distance:
            word = next(self._words)
            if word.kind != "BREAK" or not self._open_brackets:
                self._ahead.append(word)
        return self._ahead[distance]

    def _next(self) -> Word:
        self._peek()
        return self._ahead.popleft()

    def _take(self, kind: str) -> Word | None:
        return self._next() if self._peek().kind == kind else None

    def _expect(self, kind: str, description: str) -> Word:
        if self._peek().kind != kind:
            raise self._unexpected(description)
        return self._next()

    def _unexpected(self, description: str) -> GrammarError:
        kind, text, offset = self._peek()
        if self._source.text.startswith("::=", offset):
            return self._source.error('::= is GBNF; write name: ..., or use syntax="gbnf"', offset)
        if kind in _REFUSALS:
            return self._source.error(_REFUSALS[kind], offset)
        if self._open_brackets and kind in (":", "END", "%ignore", "%import"):
            _, bracket, opened_at = self._open_brackets[-1]
            return self._source.error(f"this {bracket} is never closed; add a {_CLOSERS[bracket]}", opened_at)
        found = "the end of the line" if kind in ("BREAK", "END") else repr(text[:40])
        return self._source.error(f"expected {description}, not {found}", offset)
