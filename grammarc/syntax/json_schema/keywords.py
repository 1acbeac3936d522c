"""Reads the keywords of one schema object into a formula, by the rules of its draft."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from grammarc.grammar.nesting import deeply_recursive
from grammarc.regular.work import spend
from grammarc.syntax.json_schema import deep_json
from grammarc.syntax.json_schema.documents import WITH_LENIENT, Draft, JsonNode, Library
from grammarc.syntax.json_schema.formats import format_formula
from grammarc.syntax.json_schema.formulas import (
    FALSE,
    TRUE,
    Disputed,
    Formula,
    Gap,
    InShape,
    Kinds,
    OneOf,
    Schema,
    Unenforced,
    all_of,
    any_of,
    negate,
)
from grammarc.syntax.json_schema.patterns import UnsupportedPattern, pattern_formula
from grammarc.syntax.json_schema.repairs import Repairs, lacks_null, standard_types
from grammarc.syntax.json_schema.shapes import (
    ANY_COUNT,
    ArrayShape,
    BooleanShape,
    Listing,
    Members,
    NullShape,
    Number,
    NumberShape,
    ObjectShape,
    Shape,
    Span,
    StringShape,
    Tally,
    Uniqueness,
    as_written,
)
from grammarc.syntax.json_schema.slips import slips_in, unwrapping, wrapped_at
from grammarc.syntax.json_schema.sources import Place, TypeSource
from grammarc.syntax.json_schema.unevaluated import unevaluated_formula
from grammarc.syntax.json_schema.vocabulary import (
    KEYWORDS,
    KNOWN_KEYS,
    REFERENCES,
    keywords_in_force,
    tuple_keywords,
)
from grammarc_runtime.base.errors import GrammarError, LimitError
from grammarc_runtime.base.limits import Limits

KIND_BY_TYPE: dict[str, type[Shape]] = {
    "object": ObjectShape,
    "array": ArrayShape,
    "string": StringShape,
    "number": NumberShape,
    "integer": NumberShape,
    "boolean": BooleanShape,
    "null": NullShape,
}
_TYPE_OF_CONSTANT = {str: "string", int: "integer"}
_MANY_OPTIONS = 200
_FOR_NULL = f"; remove it, {WITH_LENIENT}"
_OBJECT_KEYWORDS = frozenset(
    {"properties", "patternProperties", "additionalProperties", "propertyNames"}
    | {"required", "minProperties", "maxProperties"}
)


class KeywordReader:
    """Makes the `Schema` of each node once. `ignored` collects the keys that were meant to have an effect."""

    def __init__(self, library: Library, limits: Limits, lenient: bool = False) -> None:
        self.library = library
        self.limits = limits
        self.ignored: list[Gap] = []
        self._lenient = lenient
        self._repairs = Repairs(library)
        self._schemas: dict[JsonNode, Schema] = {}
        self._checked_for_slips: set[Place] = set()

    def schema(self, node: JsonNode, *steps: str | int) -> Formula:
        node = self.library.child(node, *steps)
        # Bare references are skipped in a loop, so that a long chain of them needs no recursion.
        seen: set[JsonNode] = set()
        while isinstance(node.value, dict) and node not in seen:
            if not KNOWN_KEYS.issuperset(node.value):
                self._note_slips(node)
            if node.value.keys() & KEYWORDS != {"$ref"} or not self._is_plain_reference(node.value):
                break
            seen.add(node)
            node = self.library.follow(node, "$ref")
        if isinstance(node.value, bool):
            return TRUE if node.value else FALSE
        if not isinstance(node.value, dict):
            raise node.error(f"a schema is an object or a boolean, not {_shown(node.value)}")
        if KEYWORDS.isdisjoint(node.value):
            return TRUE
        return self._schemas.setdefault(node, Schema(node, self._read))

    def schemas(self, node: JsonNode, keyword: str) -> list[Formula]:
        count = len(expect(node, keyword, list, "an array of schemas"))
        return [self.schema(node, keyword, index) for index in range(count)]

    def pattern(self, node: JsonNode, keyword: str, pattern: str) -> Formula | Gap:
        source = node.resource.document.source
        language = source.languages.get(pattern) if isinstance(source, TypeSource) else None
        try:
            return language.formula(self.limits) if language else pattern_formula(pattern, self.limits)
        except UnsupportedPattern as error:
            return Gap(node, keyword, f"in {_shown(pattern)}, {error}")
        except LimitError as error:
            # If the grammar as a whole has run out of work, leaving this pattern out is no remedy.
            spend(0, f"the pattern {_shown(pattern)}")
            return Gap(node, keyword, str(error), over_limit=True)

    def as_meant(self, node: JsonNode) -> JsonNode:
        return self._repairs.repaired(node) if self._lenient else node

    def repairs_made(self) -> Iterator[Gap]:
        yield from self._repairs.made
        for (node, keyword), pointer in self.library.redirected.items():
            yield Gap(node, keyword, f"it points to nothing, so it is read as {pointer!r}; write that")

    def _note_slips(self, node: JsonNode) -> None:
        if node.place not in self._checked_for_slips:
            self._checked_for_slips.add(node.place)
            is_root = node.place is self.library.root.place
            self.ignored += slips_in(node, is_root=is_root, lenient=self._lenient)

    def _is_plain_reference(self, schema: dict[str, Any]) -> bool:
        return schema["$ref"] is not None and not self._gains_null(schema)

    def _gains_null(self, schema: Any) -> bool:
        return self._lenient and lacks_null(schema)

    def _read(self, node: JsonNode) -> Formula:
        formula = self._keywords(self.as_meant(node))
        if not self._gains_null(node.value):
            return formula
        advice = 'write "type": [..., "null"] or an anyOf'
        self._repairs.made.append(Gap(node, "nullable", f"null is allowed too; {advice}"))
        return any_of(formula, _exactly(NullShape()))

    def _keywords(self, node: JsonNode) -> Formula:
        written = node.value
        node, ignored = keywords_in_force(node)
        self.ignored += ignored
        keywords = node.value
        # Cheap conditions come first, since they rule branches out. The rest keeps the author's order,
        # which becomes the order of the keys.
        parts = [*self._types(node, written), *_numbers(node), *self._strings(node), *self._arrays(node)]
        members = [] if _OBJECT_KEYWORDS.isdisjoint(keywords) else [*self._members(node)]
        if "properties" not in keywords:
            parts += members
        for keyword in keywords:
            parts += members if keyword == "properties" else self._applicator(node, keyword)
        for keyword in ("unevaluatedProperties", "unevaluatedItems"):
            if keyword in keywords:
                parts.append(unevaluated_formula(self, node, keyword))
        return all_of(*parts)

    def _types(self, node: JsonNode, written: dict[str, Any]) -> Iterator[Formula]:
        if "type" in node.value:
            names = node.value["type"] if isinstance(node.value["type"], list) else [node.value["type"]]
            for name in names:
                if not isinstance(name, str) or name not in KIND_BY_TYPE:
                    raise node.error(f"unknown type {_shown(name)}; {_type_advice(name, written)}", "type")
            yield Kinds(frozenset(KIND_BY_TYPE[name] for name in names))
            if "integer" in names and "number" not in names:
                bare = True if node.draft == Draft.DRAFT_4 else None
                yield InShape(NumberShape(multiple=Fraction(1), bare=bare))
        if "enum" in node.value:
            yield _one_of_values(node, "enum", expect(node, "enum", list, "an array"))
        if "const" in node.value:
            yield _one_of_values(node, "const", [node.value["const"]])

    def _strings(self, node: JsonNode) -> Iterator[Formula]:
        if (length := _span(node, "minLength", "maxLength")) is not ANY_COUNT:
            yield InShape(StringShape(length=length))
        if "pattern" in node.value:
            strings = self.pattern(node, "pattern", expect(node, "pattern", str, "a string"))
            yield Unenforced(StringShape, strings) if isinstance(strings, Gap) else strings
        if "format" in node.value:
            yield format_formula(node, expect(node, "format", str, "a string"))

    def _arrays(self, node: JsonNode) -> Iterator[Formula]:
        keywords = node.value
        first, later = tuple_keywords(node)
        prefix = tuple(self.schemas(node, first)) if first in keywords else ()
        rest = self.schema(node, later) if later in keywords else TRUE
        length = _span(node, "minItems", "maxItems")
        tallies: tuple[Tally, ...] = ()
        if "contains" in keywords:
            count = _span(node, "minContains", "maxContains")
            count = count if "minContains" in keywords else Span(1, count.most)
            tallies = (Tally(self.schema(node, "contains"), count),)
        unique = None
        if "uniqueItems" in keywords and expect(node, "uniqueItems", bool, "true or false"):
            gap = Gap(node, "uniqueItems", "the items are not from a finite set of values")
            unique = Uniqueness(must_differ=True, gap=gap)
        if prefix or rest is not TRUE or length is not ANY_COUNT or tallies or unique:
            yield InShape(ArrayShape(prefix, rest, length, tallies, unique))

    def _members(self, node: JsonNode) -> Iterator[Formula]:
        keywords = node.value
        listings: tuple[Listing, ...] = ()
        if "properties" in keywords:
            names = expect(node, "properties", dict, "an object of schemas")
            listings = (Listing({name: self.schema(node, "properties", name) for name in names}),)
        rules = []
        others: StringShape | None = StringShape(excluded=frozenset(keywords.get("properties", ())))
        if "patternProperties" in keywords:
            for pattern in expect(node, "patternProperties", dict, "an object of schemas"):
                keys = self.pattern(node, "patternProperties", pattern)
                if isinstance(keys, Gap):
                    others = None
                    yield Unenforced(ObjectShape, keys)
                else:
                    rules.append(Members(keys, self.schema(node, "patternProperties", pattern)))
        if "additionalProperties" in keywords and others is None:
            reason = "it depends on a pattern in patternProperties that cannot be enforced"
            yield Unenforced(ObjectShape, Gap(node, "additionalProperties", reason))
        elif "additionalProperties" in keywords and others is not None:
            unmatched = all_of(InShape(others), *(negate(rule.keys) for rule in rules))
            rules.append(Members(unmatched, self.schema(node, "additionalProperties")))
        if "propertyNames" in keywords:
            rules.append(Members(negate(self.schema(node, "propertyNames")), FALSE))
        required = _names(node, "required") if "required" in keywords else ()
        size = _span(node, "minProperties", "maxProperties")
        sized_by = None
        if size is not ANY_COUNT:
            keyword = "minProperties" if "minProperties" in keywords else "maxProperties"
            sized_by = Gap(node, keyword, "a grammar cannot tell whether unlisted keys repeat each other")
        yield InShape(ObjectShape(listings, tuple(rules), required, size, sized_by=sized_by))

    def _applicator(self, node: JsonNode, keyword: str) -> Iterator[Formula]:
        match keyword:
            case _ if keyword in REFERENCES:
                yield self.schema(self.library.follow(node, keyword))
            case "allOf":
                yield from self.schemas(node, keyword)
            case "anyOf":
                yield any_of(*self._options(node, keyword))
            case "oneOf":
                yield OneOf(tuple(self._options(node, keyword)))
            case "not":
                yield negate(self.schema(node, keyword))
            case "if" if "then" in node.value or "else" in node.value:
                test, then, otherwise = (
                    self.schema(node, name) if name in node.value else TRUE for name in ("if", "then", "else")
                )
                yield any_of(all_of(test, then), all_of(negate(test), otherwise))
            case "dependencies" if node.draft >= Draft.DRAFT_2019:
                # The later drafts renamed it, but authors go on writing it and many validators enforce it.
                yield Disputed(all_of(*self._dependencies(node, keyword)), TRUE)
            case "dependencies" | "dependentRequired" | "dependentSchemas":
                yield from self._dependencies(node, keyword)

    def _options(self, node: JsonNode, keyword: str) -> list[Formula]:
        """A long list of constants becomes one option, as if it were an `enum`."""
        options = expect(node, keyword, list, "an array of schemas")
        if len(options) < _MANY_OPTIONS:
            return self.schemas(node, keyword)
        constants = [None if self._gains_null(each) else _constant(each, node.draft) for each in options]
        for index, value in enumerate(constants):
            if value is not None and not KNOWN_KEYS.issuperset(options[index]):
                self._note_slips(self.library.child(node, keyword, index))
        counts = Counter(value for value in constants if value is not None)
        # Those that are listed twice must fail a `oneOf`.
        lists = list(counts), [value for value, count in counts.items() if count > 1]
        return [
            *(_one_of_values(node, keyword, values) for values in lists if values),
            *(self.schema(node, keyword, index) for index, value in enumerate(constants) if value is None),
        ]

    def _dependencies(self, node: JsonNode, keyword: str) -> Iterator[Formula]:
        for name, value in expect(node, keyword, dict, "an object").items():
            if keyword == "dependentRequired" or (keyword == "dependencies" and isinstance(value, list)):
                for needed in _names(node, keyword, name):
                    broken = ObjectShape((Listing({needed: FALSE}, sets_order=False),), required=(name,))
                    yield negate(_exactly(broken))
            else:
                present = _exactly(ObjectShape(required=(name,)))
                yield any_of(negate(present), all_of(present, self.schema(node, keyword, name)))


def expect(node: JsonNode, keyword: str, kind: type, description: str) -> Any:
    if not isinstance(value := node.value[keyword], kind):
        raise _malformed(node, keyword, description)
    return value


def _constant(schema: Any, draft: Draft) -> str | int | None:
    """The one string or integer that a schema allows, if that is all that it says."""
    if not isinstance(schema, dict) or "$schema" in schema:
        return None
    keyword = "const" if "const" in schema and draft >= Draft.DRAFT_6 else "enum"
    values = [schema[keyword]] if keyword == "const" else schema.get(keyword)
    if not isinstance(values, list) or len(values) != 1 or type(values[0]) not in _TYPE_OF_CONSTANT:
        return None
    constant: str | int = values[0]
    # Draft 4's integers are fewer than the numbers that equal them.
    is_typed = schema.get("type") == _TYPE_OF_CONSTANT[type(constant)] and (
        isinstance(constant, str) or draft > Draft.DRAFT_4
    )
    return constant if len(KEYWORDS.intersection(schema)) == 1 + is_typed else None


def _type_advice(name: Any, schema: dict[str, Any]) -> str:
    if way := wrapped_at(schema):
        return f"this only wraps a schema, so {unwrapping(way)}"
    if types := standard_types([name]):
        return f"{f'write {_shown(types[0])}' if len(types) == 1 else 'leave the type out'}, {WITH_LENIENT}"
    return f"use {', '.join(KIND_BY_TYPE)}"


def _malformed(node: JsonNode, keyword: str, description: str) -> GrammarError:
    advice = _FOR_NULL if node.value[keyword] is None else ""
    return node.error(f"{keyword} must be {description}, not {_shown(node.value[keyword])}{advice}", keyword)


def _shown(value: Any) -> str:
    text = deep_json.dumps(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _names(node: JsonNode, keyword: str, *inner: str) -> tuple[str, ...]:
    names = node.value[keyword][inner[0]] if inner else node.value[keyword]
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        advice = _FOR_NULL if names is None and not inner else ""
        if isinstance(names, bool) and not inner:
            advice = f"; name the property in its parent's required, {WITH_LENIENT}"
        raise node.error(f"{keyword} takes an array of names, not {_shown(names)}{advice}", keyword, *inner)
    return tuple(dict.fromkeys(names))


def _is_number(value: Any) -> bool:
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _number(node: JsonNode, keyword: str) -> Number:
    if not _is_number(node.value[keyword]):
        raise _malformed(node, keyword, "a finite number")
    number: Number = node.value[keyword]
    return number


def _span(node: JsonNode, lower: str, upper: str) -> Span:
    if lower not in node.value and upper not in node.value:
        return ANY_COUNT
    for keyword in (lower, upper):
        count = node.value.get(keyword, 0)
        if not _is_number(count) or count < 0 or count % 1:
            raise _malformed(node, keyword, "a whole number that is not negative")
    return Span(int(node.value.get(lower, 0)), int(node.value[upper]) if upper in node.value else None)


def _numbers(node: JsonNode) -> Iterator[Formula]:
    keywords = node.value
    for inclusive, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        # Draft 4 has a flag where the later drafts have a bound. Neither can be mistaken for the other.
        flag = keywords.get(exclusive)
        for keyword in (inclusive,) if isinstance(flag, bool) else (inclusive, exclusive):
            if keyword in keywords:
                bound = _number(node, keyword)
                excluded = frozenset({bound} if keyword == exclusive or flag is True else ())
                low, high = (bound, math.inf) if inclusive == "minimum" else (-math.inf, bound)
                yield InShape(NumberShape(low=low, high=high, excluded=excluded))
    if "multipleOf" in keywords:
        if _number(node, "multipleOf") <= 0:
            raise _malformed(node, "multipleOf", "greater than 0")
        yield InShape(NumberShape(multiple=as_written(keywords["multipleOf"])))


def _exactly(shape: Shape) -> Formula:
    return all_of(Kinds(frozenset({type(shape)})), InShape(shape))


@deeply_recursive
def _equal_to(node: JsonNode, keyword: str, value: Any) -> Formula:
    formula = _one_of_values(node, keyword, [value])
    # A Schema compares by identity, so a deep constant is not hashed again at each of its levels.
    return Schema(node, lambda _: formula) if isinstance(value, list | dict) else formula


def _one_of_values(node: JsonNode, keyword: str, values: list[Any]) -> Formula:
    shapes: list[Shape] = []
    if strings := frozenset(value for value in values if isinstance(value, str)):
        shapes.append(StringShape(strings))
    if numbers := frozenset(filter(_is_number, values)):
        shapes.append(NumberShape(numbers))
    if booleans := frozenset(value for value in values if isinstance(value, bool)):
        shapes.append(BooleanShape(booleans))
    for value in values:
        if value is None:
            shapes.append(NullShape())
        elif isinstance(value, list):
            items = tuple(_equal_to(node, keyword, item) for item in value)
            shapes.append(ArrayShape(items, length=Span(len(value), len(value))))
        elif isinstance(value, dict):
            listing = Listing({name: _equal_to(node, keyword, item) for name, item in value.items()})
            closed = Members(InShape(StringShape(excluded=frozenset(value))), FALSE)
            shapes.append(ObjectShape((listing,), (closed,), tuple(value)))
        elif isinstance(value, float) and not math.isfinite(value):
            raise node.error(f"{keyword} holds {_shown(value)}, which is not a JSON number", keyword)
    return any_of(*map(_exactly, shapes))
