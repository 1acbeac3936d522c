"""How JSON text is spelled: whitespace, escapes, and the table of rules that all schemas share."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache, lru_cache
from json.encoder import encode_basestring

from grammarc.grammar import Rule
from grammarc.grammar.expressions import (
    EMPTY,
    MAX_COUNT,
    NOTHING,
    Characters,
    Expression,
    Ranges,
    Repeat,
    RuleReference,
    Text,
    choice,
    complement_ranges,
    merge_ranges,
    optional,
    sequence,
)
from grammarc.regular.dfa import ENCODABLE, common_ranges
from grammarc.syntax.json_schema.shapes import Span
from grammarc_runtime.base.errors import ArgumentError

MAX_INDENT = 96
QUOTE = Text('"')
NON_ASCII: Ranges = common_ranges(ENCODABLE, complement_ranges(((0, 0x7F),)))
_MUST_ESCAPE: Ranges = ((0, 0x1F), (ord('"'), ord('"')), (ord("\\"), ord("\\")))
PLAIN: Ranges = common_ranges(ENCODABLE, complement_ranges(_MUST_ESCAPE))
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, kw_only=True)
class Style:
    """The choices that narrow how valid values are written."""

    whitespace: str = "flexible"
    closed_objects: bool = False
    key_order: str = "schema"
    # In any order, an object with at most this many listed keys has a state for each set of them.
    unrolled_keys: int = 3
    # Integers are digits only, although since draft 6 `1.0` is an integer too.
    bare_integers: bool = False
    # `True`, `False` and `None` will do too.
    python_constants: bool = False
    # With `closed_objects`, a tool that lists no parameters takes none, but a value with no keys takes any.
    for_tools: bool = False
    # The most spaces and tabs after a line feed, where whitespace is flexible.
    max_indent: int = MAX_INDENT

    def __post_init__(self) -> None:
        if self.whitespace not in ("flexible", "compact"):
            raise ArgumentError(f'whitespace must be "flexible" or "compact", not {self.whitespace!r}')
        if self.key_order not in ("schema", "any"):
            raise ArgumentError(f'key_order must be "schema" or "any", not {self.key_order!r}')


class RuleTable:
    """Rules by key. A body is made after its name is handed out, so rules may refer to each other freely."""

    def __init__(self, prefix: str) -> None:
        self.rules: dict[str, Rule] = {}
        self._prefix = prefix
        self._references: dict[Hashable, RuleReference] = {}
        self._unmade: list[tuple[str, Callable[[], Expression]]] = []

    def shared(self, name: str, key: Hashable, make: Callable[[], Expression]) -> RuleReference:
        reference = self._references.get((name, key))
        if reference is None:
            reference = self._references[name, key] = RuleReference(
                f"{self._prefix}{name}-{len(self._references)}"
            )
            self._unmade.append((reference.rule, make))
        return reference

    def make_bodies(self) -> None:
        while self._unmade:
            name, make = self._unmade.pop()
            self.rules[name] = Rule(make())


class Spelling:
    """The lexemes of JSON in one style."""

    def __init__(self, table: RuleTable, style: Style) -> None:
        self.table = table
        self.style = style
        flexible = style.whitespace == "flexible"
        self.space = table.shared("space", None, lambda: _space(style.max_indent)) if flexible else EMPTY
        self.comma = sequence(Text(","), self.space)
        self.colon = sequence(Text(":"), optional(Text(" "))) if flexible else Text(":")

    def literal(self, text: str) -> Text:
        return Text(f'"{inside(text)}"')

    def constant(self, value: bool | None) -> Expression:
        python = Text(repr(value)) if self.style.python_constants else NOTHING
        return choice(Text(json.dumps(value)), python)

    def character(self, ranges: Ranges) -> Expression:
        """One character of a string, which decodes to one of `ranges`."""
        if common_ranges(ranges, PLAIN) == ranges and not _holds(ranges, NON_ASCII):
            return Characters(ranges)
        return self.table.shared("character", ranges, lambda: _character(ranges))

    def string_rest(self) -> RuleReference:
        """Any characters, and the closing quote."""
        return self.table.shared(
            "string-rest", None, lambda: sequence(Repeat(self.character(ENCODABLE), 0, None), QUOTE)
        )


def inside(text: str) -> str:
    """The one spelling of a listed string, without its quotes."""
    return _SURROGATE.sub(lambda found: f"\\u{ord(found[0]):04x}", encode_basestring(text)[1:-1])


# The same object each time, which lets the compiler know a rule that it has met before.
@lru_cache(maxsize=256)
def _character(ranges: Ranges) -> Expression:
    plain = common_ranges(ranges, PLAIN)
    if ranges == ENCODABLE:
        escapes = [_one_of('"\\/bfnrt'), sequence(Text("u00"), _one_of("01234567"), _HEX)]
    else:
        # Only the escapes that json.dumps writes, by what comes before their last character.
        endings: dict[str, str] = {}
        for low, high in common_ranges(ranges, _MUST_ESCAPE):
            for escape in map(inside, map(chr, range(low, high + 1))):
                endings[escape[1:-1]] = endings.get(escape[1:-1], "") + escape[-1]
        escapes = [
            sequence(Text(start) if start else EMPTY, _one_of(last)) for start, last in endings.items()
        ]
    if _holds(ranges, NON_ASCII):
        escapes.append(_NON_ASCII_ESCAPE)
    return choice(Characters(plain) if plain else NOTHING, sequence(Text("\\"), choice(*escapes)))


def ranges_of(characters: str) -> Ranges:
    return merge_ranges((point, point) for point in map(ord, characters))


def repeated(item: Expression, count: Span) -> Expression:
    """A count past `MAX_COUNT` is more than any generation reaches."""
    if count.is_empty or count.least > MAX_COUNT:
        return NOTHING
    if count.most == 0 or item is NOTHING:
        return NOTHING if count.least else EMPTY
    return Repeat(item, count.least, None if count.most is None else min(count.most, MAX_COUNT))


def _holds(ranges: Ranges, part: Ranges) -> bool:
    return common_ranges(ranges, part) == part


def _one_of(characters: str) -> Characters:
    return Characters(ranges_of(characters))


def _hex(digits: str) -> Characters:
    return _one_of(digits + digits.upper())


@cache
def _space(max_indent: int) -> Expression:
    return optional(choice(Text(" "), sequence(Text("\n"), Repeat(_one_of(" \t"), 0, max_indent))))


_HEX = _hex("0123456789abcdef")
# Surrogates come only in pairs: a lone one makes a string that cannot be saved as UTF-8.
_NON_ASCII_ESCAPE = sequence(
    Text("u"),
    choice(
        sequence(Text("00"), _hex("89abcdef")),
        sequence(Text("0"), _hex("123456789abcdef"), _HEX),
        sequence(_hex("123456789abcef"), _HEX, _HEX),
        sequence(_hex("d"), _hex("01234567"), _HEX),
        sequence(_hex("d"), _hex("89ab"), _HEX, _HEX, Text("\\u"), _hex("d"), _hex("cdef"), _HEX),
    ),
    _HEX,
)
