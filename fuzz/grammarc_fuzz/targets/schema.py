"""The JSON Schema reader, followed by the compiler. Its mutations put any keyword's value anywhere."""

from __future__ import annotations

import json
from functools import partial
from random import Random
from typing import Any

from grammarc_fuzz.targets.grammar_text import check_grammar
from grammarc_fuzz.targets.target import Target

_SCHEMAS: list[dict[str, Any]] = [
    {
        "type": "object",
        "properties": {"a": {"type": "null"}},
        "required": ["a"],
        "additionalProperties": False,
    },
    {"type": "array", "prefixItems": [{"const": 1}], "items": {"$ref": "#"}, "minItems": 1, "maxItems": 3},
    {"type": "string", "pattern": "^a+b?$", "minLength": 1, "maxLength": 5},
    {"type": "integer", "minimum": -3, "exclusiveMaximum": 120, "multipleOf": 3},
    {"type": "number", "maximum": 2.5, "exclusiveMinimum": 0},
    {
        "oneOf": [{"enum": [1, "a", None, [True]]}, {"type": "string", "format": "date"}],
        "not": {"const": "a"},
    },
    {"$defs": {"x": {"$anchor": "x", "type": "boolean"}}, "anyOf": [{"$ref": "#x"}, {"$ref": "#/$defs/x"}]},
    {"type": ["null", "boolean"], "if": {"const": True}, "then": False, "else": {}, "allOf": [True]},
    {"type": "object", "patternProperties": {"^a": {"const": 0}}, "unevaluatedProperties": False},
    {"type": "array", "items": {"enum": [1, 2]}, "contains": {"const": 2}, "maxContains": 1},
]
_KEYWORDS: dict[str, Any] = {
    **{keyword: value for schema in _SCHEMAS for keyword, value in schema.items()},
    "$schema": "http://json-schema.org/draft-04/schema#",
    "$id": "urn:a",
    "$ref": "#",
    "$dynamicRef": "#x",
    "$dynamicAnchor": "x",
    "additionalItems": False,
    "const": {"a": [1.0]},
    "dependencies": {"a": ["b"]},
    "dependentRequired": {"a": ["b"]},
    "dependentSchemas": {"a": {"required": ["b"]}},
    "enum": [{}, 1.5, "é"],
    "format": "uuid",
    "maxProperties": 2,
    "minContains": 2,
    "minProperties": 1,
    "propertyNames": {"maxLength": 1},
    "unevaluatedItems": False,
    "uniqueItems": True,
}
ODD_VALUES: list[Any] = [
    *(None, True, False, 0, 1, -1, 2.0, 0.1, 1e-320, 1e308, 2**31, 2**63, 10**30, float("inf"), float("nan")),
    *("", "a", "#", "#/", "\ud800", "\0", "(", "string", "object", "array", "number", [], [[]], {}, {"": {}}),
]


def reshape_json(data: bytes, random: Random, members: dict[str, Any]) -> bytes:
    """Set or remove one member of an object or array. A new one comes from `members`."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        return data
    containers: list[Any] = [[document]]
    for container in containers:
        values = container.values() if isinstance(container, dict) else container
        containers += [value for value in values if isinstance(value, dict | list)]
    chosen: Any = random.choice(containers[1:] or containers)
    keys = list(chosen) if isinstance(chosen, dict) else list(range(len(chosen)))
    keyword, value = random.choice(list(members.items()))
    roll = random.random()
    if keys and roll < 0.1:
        del chosen[random.choice(keys)]
    elif keys and roll < 0.5:
        chosen[random.choice(keys)] = random.choice([*ODD_VALUES, *_SCHEMAS])
    elif isinstance(chosen, dict):
        chosen[keyword] = value
    else:
        chosen.append({keyword: value})
    return json.dumps(containers[0][0]).encode()


SCHEMA = Target(
    partial(check_grammar, "json-schema"),
    lambda: [json.dumps(schema).encode() for schema in _SCHEMAS],
    [json.dumps(word).encode() for word in (*_KEYWORDS, *ODD_VALUES)],
    partial(reshape_json, members=_KEYWORDS),
)
