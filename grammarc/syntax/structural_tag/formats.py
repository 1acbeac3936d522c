"""The *formats* that a structural tag is made of, each as an expression.

Free text within a tag never holds one of the tag's `ends`, which are therefore passed down to every format.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from grammarc.grammar import Rule
from grammarc.grammar.composition import separated
from grammarc.grammar.expressions import (
    EMPTY,
    Expression,
    Repeat,
    RuleReference,
    Text,
    Token,
    choice,
    sequence,
)
from grammarc.grammar.nesting import deeply_recursive
from grammarc.regular.string_search import StringSearch
from grammarc.syntax.lazy import free_text_around
from grammarc.syntax.structural_tag.contents import Contents
from grammarc.syntax.structural_tag.fields import Field
from grammarc_runtime.base.errors import GrammarWarning
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.base.suggestions import did_you_mean

_Ends: TypeAlias = tuple[str, ...]

_UNSUPPORTED = {
    "any_tokens": "use any_text",
    "exclude_token": "use a regex, or !<token> in a grammar",
    "token_triggered_tags": "use triggered_tags, whose triggers may spell control tokens",
    "token_dispatch": "use dispatch, whose patterns may spell control tokens",
}


class _Trigger(NamedTuple):
    """`tags` begin with the trigger's text."""

    field: Field
    tags: list[Expression]


class FormatReader:
    def __init__(self, contents: Contents, limits: Limits) -> None:
        self._contents, self._limits = contents, limits
        self.rules: dict[str, Rule] = {}
        self.warnings: list[GrammarWarning] = []

    def whole(self, top: Field) -> str:
        """The name of the first rule."""
        if (kind := top.get("type", "structural_tag")).text() != "structural_tag":
            advice = 'put a format in {"type": "structural_tag", "format": ...}'
            raise kind.error(f'type must be "structural_tag" here, not {kind.value!r}; {advice}')
        if "format" in top.value or not top.value.keys() & {"structures", "triggers"}:
            top.check_keys("a structural tag", ("type", "format"))
            body = self._format(top["format"], ())
        else:
            top.check_keys("a structural tag of the old form", ("type", "structures", "triggers"))
            tags = [(each["begin"], self._structure(each)) for each in top["structures"].items()]
            body = self._free_text(_by_trigger(top["triggers"], tags), (), again=True)
        self.rules["root"] = Rule(body, None, top.locate())
        return "root"

    def _structure(self, field: Field) -> Expression:
        field.check_keys("a structure", ("begin", "schema", "end"))
        content = self._contents.schema_or_its_text(field["schema"])
        return self._name(sequence(_markup(field["begin"]), content, _markup(field["end"])))

    @deeply_recursive
    def _format(self, field: Field, ends: _Ends) -> Expression:
        is_bare_tag = "type" not in field.of_kind(dict) and "begin" in field.value
        kind = "tag" if is_bare_tag else field["type"].text()
        if kind in _UNSUPPORTED:
            raise field["type"].error(f"the type {kind!r} is not supported; {_UNSUPPORTED[kind]}")
        if kind not in _TYPES:
            advice = did_you_mean(kind, _TYPES, f"the types are {', '.join(_TYPES)}")
            raise field["type"].error(f"unknown type {kind!r}{advice}")
        read, keys = _TYPES[kind]
        field.check_keys(f"a format of the type {kind}", ("type", *keys.split()))
        return self._name(read(self, field, ends))

    def _name(self, body: Expression) -> Expression:
        """Formats may be nested more deeply than an expression may."""
        if isinstance(body, RuleReference | Text | Token):
            return body
        self.rules[name := str(len(self.rules))] = Rule(body)
        return RuleReference(name)

    def _elements(self, field: Field, ends: _Ends) -> list[Expression]:
        return [self._format(each, ends) for each in field["elements"].items()]

    def _repeated(self, field: Field, ends: _Ends, minimum: int, maximum: int | None) -> Expression:
        return Repeat(self._format(field["content"], ends), minimum, maximum)

    def _repeat(self, field: Field, ends: _Ends) -> Expression:
        minimum = field["min"].count()
        maximum = None if field["max"].of_kind(int) == -1 else field["max"].count(least=minimum)
        return self._repeated(field, ends, minimum, maximum)

    def _any_text(self, field: Field, ends: _Ends) -> Expression:
        if (tokens := field.get("max_tokens", None)).value is not None:
            raise tokens.error("max_tokens is not supported in a format; bound the text with max_chars")
        most = field.get("max_chars", None)
        texts = self._search(*_excludes(field), *ends).texts_without()
        return texts.to_expression(most=None if most.value is None else most.count())

    def _tag(self, field: Field, _: _Ends) -> Expression:
        end = field["end"]
        endings = end.items() if isinstance(end.value, list) else [end]
        closing = choice(*(_marker(each) if each is end else _markup(each) for each in endings))
        ends = tuple(each.value for each in endings if isinstance(each.value, str) and each.value)
        return sequence(_marker(field["begin"]), self._format(field["content"], ends), closing)

    def _tags(self, field: Field) -> list[tuple[Field, Expression]]:
        """Each with its `begin`."""
        for tag in (tags := field["tags"].items()):
            if (kind := tag.get("type", "tag")).text() != "tag":
                raise kind.error(f'each item of tags must have the type "tag", not {kind.value!r}')
        return [(tag["begin"], self._format(tag, ())) for tag in tags]

    def _tags_with_separator(self, field: Field, _: _Ends) -> Expression:
        tag = self._name(choice(*(tag for _, tag in self._tags(field))))
        at_least_one, only_one = _how_many(field)
        return separated(tag, _markup(field["separator"]), int(at_least_one), 1 if only_one else None)

    def _triggered_tags(self, field: Field, ends: _Ends) -> Expression:
        tags = self._tags(field)
        triggers, excludes = _by_trigger(field["triggers"], tags), (*_excludes(field), *ends)
        at_least_one, only_one = _how_many(field)
        first = choice(*(tag for _, tag in tags)) if at_least_one else EMPTY
        if at_least_one and only_one:
            return first
        return sequence(first, self._free_text(triggers, excludes, again=not only_one))

    def _dispatch(self, field: Field, ends: _Ends) -> Expression:
        triggers: dict[str, _Trigger] = {}
        for rule in field["rules"].items():
            if len(pair := rule.items()) != 2:
                raise rule.error("each item of rules must be a pair: [pattern, format]")
            pattern, content = pair
            if pattern.text(may_be_empty=False) in triggers:
                raise pattern.error(f'{pattern.value!r} is given twice; join its formats with "or"')
            triggers[pattern.value] = _Trigger(
                pattern, [sequence(_markup(pattern), self._format(content, ends))]
            )
        return self._free_text(triggers, _excludes(field), again=field.get("loop", True).of_kind(bool))

    def _free_text(self, triggers: dict[str, _Trigger], excludes: _Ends, *, again: bool) -> Expression:
        search, tags = self._search(*triggers, *excludes), {}
        for text, trigger in triggers.items():
            end, found = search.first_found(text)
            if excluded := next((each for each in found if each in excludes), None):
                problem = f"{text!r} can never come in free text, where {excluded!r} is excluded"
                self.warnings.append(GrammarWarning(f"{problem}; remove one of them", trigger.field.locate()))
            elif end < len(text):
                problem = f"{text!r} would never fire, as {found[0]!r} fires within it"
                raise trigger.field.error(f"{problem}; remove one of them")
            else:
                tags[text] = self._name(choice(*trigger.tags))
        return free_text_around(tags, search, again=again)

    def _search(self, *strings: str) -> StringSearch:
        return StringSearch(strings, self._limits, "the search for triggers and excluded texts")


def _by_trigger(field: Field, tags: list[tuple[Field, Expression]]) -> dict[str, _Trigger]:
    triggers = {each.text(may_be_empty=False): _Trigger(each, []) for each in field.items()}
    for begin, tag in tags:
        fitting = [text for text in triggers if begin.text().startswith(text)]
        if len(fitting) != 1:
            found = " and ".join(map(repr, fitting)) or "no trigger"
            raise begin.error(f"{begin.value!r} begins with {found}; each tag needs exactly one trigger")
        triggers[fitting[0]].tags.append(tag)
    for text, trigger in triggers.items():
        if not trigger.tags:
            raise trigger.field.error(f"no tag begins with {text!r}; add one, or remove this trigger")
    return triggers


def _excludes(field: Field) -> _Ends:
    return tuple(each.text(may_be_empty=False) for each in field.get("excludes", []).items(may_be_empty=True))


def _how_many(field: Field) -> tuple[bool, bool]:
    return field.get("at_least_one", False).of_kind(bool), field.get("stop_after_first", False).of_kind(bool)


def _markup(field: Field) -> Expression:
    """A fixed text. These frame a reply, so a control token may stand for its spelling in one."""
    return Text(field.value, spells_tokens=True) if field.text() else EMPTY


def _marker(field: Field) -> Expression:
    """What a tag begins or ends with: a text, or a format of the type `token`."""
    if not isinstance(field.value, dict):
        return _markup(field)
    if (kind := field.get("type", "token")).text() != "token":
        raise kind.error(f'{field.name} must be a string or have the type "token", not {kind.value!r}')
    field.check_keys("a format of the type token", ("type", "token"))
    return _token(field["token"])


def _token(field: Field) -> Expression:
    if isinstance(field.value, str):
        return Token(field.text(may_be_empty=False), location=field.locate())
    return Token(ids=((field.count(), field.count()),), location=field.locate())


# How each type is read, and its fields.
_TYPES: dict[str, tuple[Callable[[FormatReader, Field, _Ends], Expression], str]] = {
    "const_string": (lambda _, field, __: _markup(field["value"]), "value"),
    "token": (lambda _, field, __: _token(field["token"]), "token"),
    "any_text": (FormatReader._any_text, "excludes max_chars max_tokens"),
    "json_schema": (
        lambda reader, field, _: reader._contents.json_schema(field, _excludes(field)),
        "json_schema style any_order max_whitespace_cnt excludes",
    ),
    "qwen_xml_parameter": (
        lambda reader, field, _: reader._contents.qwen_xml_parameter(field),
        "json_schema",
    ),
    "regex": (lambda reader, field, _: reader._contents.regex(field), "pattern"),
    "grammar": (lambda reader, field, _: reader._contents.grammar(field), "grammar syntax"),
    "sequence": (lambda reader, field, ends: sequence(*reader._elements(field, ends)), "elements"),
    "or": (lambda reader, field, ends: choice(*reader._elements(field, ends)), "elements"),
    "optional": (lambda reader, field, ends: reader._repeated(field, ends, 0, 1), "content"),
    "star": (lambda reader, field, ends: reader._repeated(field, ends, 0, None), "content"),
    "plus": (lambda reader, field, ends: reader._repeated(field, ends, 1, None), "content"),
    "repeat": (FormatReader._repeat, "min max content"),
    "tag": (FormatReader._tag, "begin content end"),
    "tags_with_separator": (
        FormatReader._tags_with_separator,
        "tags separator at_least_one stop_after_first",
    ),
    "triggered_tags": (FormatReader._triggered_tags, "triggers tags at_least_one stop_after_first excludes"),
    "dispatch": (FormatReader._dispatch, "rules loop excludes"),
}
