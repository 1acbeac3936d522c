"""JSON values and arguments that stand between markers: in any notation, and holding no marker themselves."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial

from grammarc.grammar.expressions import (
    EMPTY,
    NOTHING,
    Characters,
    Expression,
    Ranges,
    RuleReference,
    Text,
    choice,
    complement_ranges,
    sequence,
)
from grammarc.regular.dfa import ENCODABLE, Dfa, common_ranges
from grammarc.syntax.json_schema.marker_free import strings_without
from grammarc.syntax.json_schema.notations import Elements, Members, Notation
from grammarc.syntax.json_schema.shapes import StringShape
from grammarc.syntax.json_schema.spelling import Style, inside, ranges_of
from grammarc.syntax.json_schema.strings import quoted_strings, raw_strings
from grammarc.syntax.json_schema.views import JsonRules, SchemaView
from grammarc.syntax.json_schema.writer import Keys
from grammarc_runtime.base.errors import GrammarError
from grammarc_runtime.base.limits import Limits

_CONTROL_CHARACTERS = "".join(map(chr, range(0x20)))
_WHITESPACE = "".join(filter(str.isspace, map(chr, range(0x3001))))


def marker(text: str) -> Expression:
    """Markup, whose markers may be control tokens or spelled out. Never for a user's text."""
    return Text(text, spells_tokens=True) if text else EMPTY


class FramedValues:
    """Its rules are those of `json`. `warn` is told of the valid values that it has to leave out."""

    def __init__(
        self,
        style: Style,
        notation: Notation,
        markers: tuple[str, ...],
        *,
        limits: Limits,
        lenient: bool,
        warn: Callable[[str], None],
        prefix: str = "json:",
    ) -> None:
        self._notation, self._markers, self._limits, self._warn = notation, markers, limits, warn
        style = replace(style, python_constants=notation.python_constants)
        keys = partial(self._keys, may_be_bare=bool(notation.fence))
        self.json = JsonRules(
            style, limits=limits, lenient=lenient, strings=self._quoted, keys=keys, prefix=prefix
        )
        self._spelling = self.json.spelling

    def members(self, schema: SchemaView, shape: Members) -> RuleReference:
        spelling = self._spelling
        colon = Text("=") if shape.as_keywords else spelling.colon
        may_be_bare = shape.as_keywords or bool(self._notation.fence)

        def member(keys: Keys, value: SchemaView) -> Expression:
            return self._shared(
                "argument", sequence(self._keys(keys, may_be_bare), colon, value.expression())
            )

        members = self._shared("members", schema.members(member, spelling.comma))
        opening, closing = map(Text, shape.brackets)
        return self._whole(sequence(opening, spelling.space, members, spelling.space, closing))

    def elements(
        self,
        schema: SchemaView,
        shape: Elements,
        markup: Callable[[str], Expression],
        padding: Expression = EMPTY,
    ) -> RuleReference:
        """`markup` gives the ways to write a part of `shape`. `padding` may surround a value."""

        def before(text: str) -> Expression:
            return sequence(markup(tags := text.rstrip("\n")), marker(text.removeprefix(tags)))

        end_tags = shape.closing.lstrip("\n")
        closing = sequence(marker(shape.closing.removesuffix(end_tags)), markup(end_tags))
        padded_closing = self._shared("closing", sequence(padding, closing))
        named: list[str] = []

        def raw(strings: StringShape) -> Expression:
            # Around any string at all, padding would only be a second way to write it. Where the tag says
            # that a string follows, it would be read as part of the string.
            around = EMPTY if strings == StringShape() or shape.before_other else padding
            text = raw_strings(self._narrowed(strings), self._limits)
            return self._shared("raw", sequence(around, text, around, closing), (strings, closing))

        def element(keys: Keys, value: SchemaView) -> Expression:
            named.extend([keys] if isinstance(keys, str) else [""])
            strings = choice(*map(raw, value.strings()))
            others = value.without_strings().expression()
            others = NOTHING if others is NOTHING else sequence(padding, others, padded_closing)
            if shape.before_other:
                pairs = ((shape.before_value, strings), (shape.before_other, others))
                rest = choice(*(sequence(before(text), each) for text, each in pairs if each is not NOTHING))
            else:
                rest = sequence(before(shape.before_value), choice(strings, others))
            return self._shared(
                "argument", sequence(markup(shape.opening), self._tag_keys(keys, shape), rest)
            )

        elements = self._whole(schema.members(element, EMPTY))
        _refuse_confusable(set(named), shape)
        return elements

    def _shared(self, name: str, body: Expression, key: Hashable = None) -> RuleReference:
        return self._spelling.table.shared(name, key or body, lambda: body)

    def _whole(self, body: Expression) -> RuleReference:
        rule = self._shared("arguments", body)
        self._spelling.table.make_bodies()
        return rule

    def _keys(self, keys: Keys, may_be_bare: bool) -> Expression:
        if isinstance(keys, str):
            self._refuse_markers(keys)
            is_bare = may_be_bare and self._notation.is_bare_key(keys)
            return Text(keys) if is_bare else self._quoted(StringShape(values=frozenset({keys})))
        quoted = (self._shared("string", self._quoted(each), each) for each in keys)
        bare = self._unquoted_keys(keys, self._notation.kept_out_of_bare_keys) if may_be_bare else NOTHING
        return choice(*quoted, bare)

    def _tag_keys(self, keys: Keys, shape: Elements) -> Expression:
        if not isinstance(keys, str):
            return self._unquoted_keys(keys, f'<>"\r\n{shape.before_value[0]}')
        self._refuse_markers(keys)
        if "\n" in keys or not Dfa.anything().matches(keys):
            raise GrammarError(f"the argument {keys!r} cannot be named in a tag; rename it")
        return Text(keys) if keys else EMPTY

    def _unquoted_keys(self, keys: tuple[StringShape, ...], kept_out: str) -> Expression:
        plain = StringShape(language=_trimmed_text(kept_out))
        shapes = filter(None, (each.meet(plain, self._limits) for each in keys))
        return choice(
            *(self._shared("key", raw_strings(self._narrowed(each), self._limits), each) for each in shapes)
        )

    def _quoted(self, given: StringShape) -> Expression:
        shape, notation = self._narrowed(given), self._notation
        if notation.fence:
            fence = marker(notation.fence)
            return sequence(fence, raw_strings(shape, self._limits), fence)
        if not notation.python_strings:
            return quoted_strings(shape, self._spelling, self._limits)
        return choice(
            *(
                sequence(
                    Text(quote),
                    raw_strings(shape, self._limits, partial(self._character, quote)),
                    Text(quote),
                )
                for quote in notation.quotes
            )
        )

    def _character(self, quote: str, ranges: Ranges) -> Expression:
        """One character of a Python string: as it is, or escaped as Python or JSON would."""
        plain = common_ranges(ranges, complement_ranges(ranges_of(f"{_CONTROL_CHARACTERS}\\{quote}")))
        special = common_ranges(ranges, ranges_of(f"{_CONTROL_CHARACTERS}\\'\""))
        characters = (chr(point) for low, high in special for point in range(low, high + 1))
        spellings = {text for each in characters for text in _spellings(each)} - {quote}
        body = choice(Characters(plain) if plain else NOTHING, *map(Text, sorted(spellings)))
        return self._shared("character", body, (quote, ranges)) if spellings else body

    def _narrowed(self, shape: StringShape) -> StringShape:
        narrowed, kept_out = strings_without(shape, self._markers, self._limits)
        if narrowed.values != shape.values:
            self._warn("a listed string holds one of the format's markers, so it is left out")
        if kept_out:
            self._warn(
                "a string's pattern and length bounds are so large "
                f"that it cannot hold {' or '.join(kept_out)}"
            )
        return narrowed

    def _refuse_markers(self, key: str) -> None:
        if found := next((marker for marker in self._markers if marker in key), None):
            raise GrammarError(f"a key holds the format's marker {found}; rename it")


def _spellings(character: str) -> tuple[str, ...]:
    if character in "'\"":
        return (f"\\{character}",)
    return repr(character)[1:-1], inside(character), *[character] * (character in "\n\t")


def _trimmed_text(kept_out: str) -> Dfa:
    """Non-empty, with no whitespace at either end. A state is whether it may end there, or None at first."""
    allowed = common_ranges(ENCODABLE, complement_ranges(ranges_of(kept_out)))
    space = common_ranges(allowed, ranges_of(_WHITESPACE))
    other = common_ranges(allowed, complement_ranges(space))

    def successors(state: bool | None) -> list[tuple[Ranges, bool | None]]:
        return [(other, True)] if state is None else [(other, True), (space, False)]

    return Dfa.build(None, successors, bool)


def _refuse_confusable(keys: set[str], shape: Elements) -> None:
    """With the keys `a` and `a">b`, the text `a">b">` could be either. An empty key stands for any other."""
    befores = tuple(filter(None, (shape.before_value, shape.before_other)))
    for key in keys:
        for at in range(len(key)):
            rest = key[at:] + shape.before_value[0]
            is_alike = any(rest.startswith(each) or each.startswith(rest) for each in befores)
            if is_alike and keys & {key[:at], ""}:
                raise GrammarError(
                    f"the argument {key!r} cannot be told from {key[:at]!r} in a tag; rename it"
                )
