"""The keys under which Pydantic looks for the fields of a model, a dataclass or a TypedDict.

A *lookup* is one place where a field may be: its name, an alias, or a path such as `["tags", 0]`. While
Pydantic describes a class, each field has one property, as the hooks of its author expect, and the lookups
are only noted. `lay_out_fields` rewrites the objects once all hooks have run.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

from grammarc.syntax.json_schema.sources import FIELD_NAME
from grammarc.syntax.python_types.context import Context, Core, Json, also

Lookup: TypeAlias = list[str | int]

NOTED_FIELDS = "x-noted-fields"


class NotedField(NamedTuple):
    """It is kept in a schema as a list. `name` is such as `Item.price`, and `key` is its property's."""

    name: str
    key: str
    lookups: list[Lookup]


def alias_lookups(alias: Any) -> list[Lookup]:
    """An alias is a key, a path, or a list of paths."""
    if isinstance(alias, str):
        return [[alias]]
    return list(map(list, alias)) if isinstance(alias[0], list) else [list(alias)]


def reads_names(config: Mapping[str, Any]) -> bool:
    """Whether a field that has an alias is also found under its name."""
    return bool(config.get("validate_by_name") or config.get("populate_by_name"))


def note_fields(fields: dict[str, Core], context: Context) -> list[NotedField]:
    config, lookups = context.scope.config, {}
    for name, field in fields.items():
        alias = field.get("validation_alias") if config.get("validate_by_alias", True) else None
        found = [] if alias is None else alias_lookups(alias)
        found += [[name]] * ([name] not in found and (not found or reads_names(config)))
        # A plain key comes before any path, as it does in Pydantic's own schema.
        lookups[name] = sorted(found, key=lambda lookup: len(lookup) > 1)
    plain = Counter(lookup[0] for found in lookups.values() for lookup in found if len(lookup) == 1)
    noted = []
    for name, found in lookups.items():
        is_own_key = len(found[0]) == 1 and plain[found[0][0]] == 1
        key = str(found[0][0]) if is_own_key else name if name not in plain else f"{name} (field)"
        noted.append(NotedField(f"{context.scope.owner}.{name}", key, found))
    heads = Counter(head for found in lookups.values() for head in {lookup[0] for lookup in found})
    for field in noted:
        if len(field.lookups) > 1 and any(
            heads[lookup[0]] > 1 and lookup[0] in plain for lookup in field.lookups
        ):
            with context.within(field_name=field.name):
                context.unenforced("which of its aliases is read, as another field has one of them too")
    return noted


def lay_out_fields(document: Any) -> None:
    """Rewrite, in place, every object that has `NOTED_FIELDS`."""
    nodes = [document]
    for node in nodes:
        if isinstance(node, dict | list):
            nodes += node.values() if isinstance(node, dict) else node
    # Inner objects come first, as the outer ones copy them.
    for node in reversed(nodes):
        if isinstance(node, dict) and isinstance(node.get(NOTED_FIELDS), list):
            _lay_out(node, [NotedField(*field) for field in node.pop(NOTED_FIELDS)])


def _lay_out(schema: Json, fields: list[NotedField]) -> None:
    """With several lookups, all fields use their first, or all their second, and so on.

    That takes one object for each, where any mixture would take one for each subset of the fields.
    """
    if not isinstance(schema.get("properties"), dict):
        return
    ways = max((len(field.lookups) for field in fields), default=1)
    objects = [_object(schema, fields, way) for way in range(ways)]
    if ways == 1:
        schema.update(objects[0])
        return
    shared = (
        {"additionalProperties": schema.pop("additionalProperties")}
        if "additionalProperties" in schema
        else {}
    )
    del schema["properties"]
    schema.pop("required", None)
    schema.update(also(schema, {"anyOf": [each | shared for each in objects]}))


def _object(schema: Json, fields: list[NotedField], way: int) -> Json:
    by_key = {field.key: field for field in fields}
    heads: dict[str, Any] = {}
    properties: dict[str, Any] = {}
    for key, value in schema["properties"].items():
        head: Any = key
        if field := by_key.get(key):
            head, *path = field.lookups[min(way, len(field.lookups) - 1)]
            value = _at(path, _named(value, field.name))
        heads[key] = head
        properties[head] = {"allOf": [properties[head], value]} if head in properties else value
    if schema.get("additionalProperties") is not False:
        # Pydantic would read a field from any of these, and so they cannot hold just anything.
        properties |= {head: False for head in _heads(fields) if head not in properties}
    required = list(dict.fromkeys(heads.get(key, key) for key in schema.get("required", ())))
    return {"properties": properties, "required": required}


def _heads(fields: list[NotedField]) -> Iterator[str]:
    return (str(lookup[0]) for field in fields for lookup in field.lookups)


def _named(value: Any, name: str) -> Any:
    """A default such as the time of day would make each run's schema another, and means nothing to masks."""
    if not isinstance(value, dict):
        return value
    return {key: each for key, each in value.items() if key != "default"} | {FIELD_NAME: name}


def _at(path: Lookup, value: Any) -> Any:
    """The schema of what has `value` at the end of `path`."""
    for step in reversed(path):
        if isinstance(step, str):
            value = {"type": "object", "properties": {step: value}, "required": [step]}
        elif step >= 0:
            value = {"type": "array", "prefixItems": [*[True] * step, value], "minItems": step + 1}
        else:
            # A schema cannot count from the end, but in the shortest array that is the first item.
            value = {"type": "array", "prefixItems": [value], "minItems": -step, "maxItems": -step}
    return value
