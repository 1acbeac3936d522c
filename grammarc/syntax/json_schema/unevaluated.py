"""Rewrites `unevaluatedProperties` and `unevaluatedItems` without annotations.

Each subschema that applies to the same value evaluates some members, under a condition such as "this branch
of the anyOf holds". More evaluated members can only help. So the keyword holds exactly when, for some set of
conditions that all hold, it holds for the members that their subschemas leave over.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations
from typing import TYPE_CHECKING

from grammarc.syntax.json_schema.documents import Draft, JsonNode
from grammarc.syntax.json_schema.formulas import (
    TRUE,
    Disputed,
    Formula,
    Gap,
    InShape,
    Schema,
    Unenforced,
    all_of,
    any_of,
    negate,
)
from grammarc.syntax.json_schema.shapes import ArrayShape, Members, ObjectShape, StringShape
from grammarc.syntax.json_schema.vocabulary import REFERENCES, keywords_in_force, tuple_keywords
from grammarc_runtime.base.limits import limit_error

if TYPE_CHECKING:
    from grammarc.syntax.json_schema.keywords import KeywordReader


@dataclass
class _Evaluated:
    everything: bool = False
    names: set[str] = field(default_factory=set)
    patterns: list[Formula | Gap] = field(default_factory=list)
    first_items: int = 0
    contained: list[Formula] = field(default_factory=list)


def unevaluated_formula(reader: KeywordReader, node: JsonNode, keyword: str) -> Formula:
    leftover = reader.schema(node, keyword)
    is_object = keyword == "unevaluatedProperties"
    found: dict[Formula, _Evaluated] = {}
    for condition, applied in _applied_in_place(reader, node, keyword):
        note = _note_properties if is_object else _note_items
        note(reader, applied, found.setdefault(condition, _Evaluated()))
        found[condition].everything |= applied is not node and keyword in applied.value
    always = found.pop(TRUE)
    conditions = [condition for condition, evaluated in found.items() if evaluated != _Evaluated()]
    kind = ObjectShape if is_object else ArrayShape
    for evaluated in (always, *found.values()):
        if any(isinstance(pattern, Gap) for pattern in evaluated.patterns):
            return Unenforced(kind, Gap(node, keyword, "it depends on a pattern that cannot be enforced"))
    if 2 ** len(conditions) > reader.limits.max_schema_cases:
        reason = str(limit_error(reader.limits, "max_schema_cases", "each choice of the branches beside it"))
        return Unenforced(kind, Gap(node, keyword, reason, over_limit=True))
    options = []
    for count in range(len(conditions) + 1):
        for chosen in combinations(conditions, count):
            parts = [always, *(found[condition] for condition in chosen)]
            if any(part.everything for part in parts):
                rest = TRUE
            else:
                rest = _other_properties(parts, leftover) if is_object else _other_items(parts, leftover)
            options.append(all_of(*chosen, rest))
    return any_of(*options)


def _applied_in_place(
    reader: KeywordReader, top: JsonNode, keyword: str
) -> Iterator[tuple[Formula, JsonNode]]:
    """The schemas whose annotations reach `top`, each with the condition under which they do."""
    pending: list[tuple[Formula, JsonNode]] = [(TRUE, top)]
    seen = set(pending)
    for condition, node in pending:
        yield condition, node
        if node is not top and keyword in node.value:
            continue  # It evaluates every member, so those within it add nothing.
        for extra, inner in _branches(reader, node):
            if isinstance(inner, Schema):
                entry = (all_of(condition, extra), keywords_in_force(reader.as_meant(inner.node))[0])
                if entry not in seen:
                    seen.add(entry)
                    pending.append(entry)
        if len(pending) > reader.limits.max_schema_cases:
            raise limit_error(reader.limits, "max_schema_cases", "a schema with an unevaluated keyword")


def _branches(reader: KeywordReader, node: JsonNode) -> Iterator[tuple[Formula, Formula]]:
    for keyword, value in node.value.items():
        if keyword in REFERENCES:
            yield TRUE, reader.schema(reader.library.follow(node, keyword))
        elif keyword in ("allOf", "anyOf", "oneOf"):
            yield from (
                (TRUE if keyword == "allOf" else part, part) for part in reader.schemas(node, keyword)
            )
        elif keyword == "if":
            test = reader.schema(node, "if")
            for name, condition in (("if", test), ("then", test), ("else", negate(test))):
                if name in node.value:
                    yield condition, reader.schema(node, name)
        elif keyword == "dependentSchemas" and isinstance(value, dict):
            for name in value:
                yield InShape(ObjectShape(required=(name,))), reader.schema(node, keyword, name)


def _note_properties(reader: KeywordReader, node: JsonNode, evaluated: _Evaluated) -> None:
    evaluated.everything |= "additionalProperties" in node.value
    # A malformed keyword is reported when its own schema is read.
    if isinstance(names := node.value.get("properties"), dict):
        evaluated.names.update(names)
    if isinstance(patterns := node.value.get("patternProperties"), dict):
        evaluated.patterns += (reader.pattern(node, "patternProperties", pattern) for pattern in patterns)


def _note_items(reader: KeywordReader, node: JsonNode, evaluated: _Evaluated) -> None:
    first, later = tuple_keywords(node)
    evaluated.everything |= later in node.value
    if first in node.value:
        evaluated.first_items = max(evaluated.first_items, len(reader.schemas(node, first)))
    if "contains" in node.value:
        contained = reader.schema(node, "contains")
        # 2019-09 gives `contains` no annotation, but some validators count it there too.
        evaluated.contained.append(
            contained if node.draft >= Draft.DRAFT_2020 else Disputed(negate(TRUE), contained)
        )


def _other_properties(parts: list[_Evaluated], leftover: Formula) -> Formula:
    unlisted = InShape(StringShape(excluded=frozenset(name for part in parts for name in part.names)))
    patterns = (pattern for part in parts for pattern in part.patterns if not isinstance(pattern, Gap))
    keys = all_of(unlisted, *map(negate, patterns))
    return InShape(ObjectShape(rules=(Members(keys, leftover),)))


def _other_items(parts: list[_Evaluated], leftover: Formula) -> Formula:
    rest = any_of(leftover, *(formula for part in parts for formula in part.contained))
    return InShape(ArrayShape((TRUE,) * max(part.first_items for part in parts), rest))
