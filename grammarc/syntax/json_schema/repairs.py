"""What `lenient` makes of a schema that breaks the specification, where its author's meaning is plain."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from grammarc.syntax.json_schema.documents import JsonNode, Library
from grammarc.syntax.json_schema.formulas import Gap
from grammarc.syntax.json_schema.sources import Place
from grammarc.syntax.json_schema.vocabulary import KEYWORDS, REFERENCES

# The names that programming languages have for each type, in any case.
_NAMES_BY_TYPE = {
    "object": r"(object|dict|dictionary|map|hashmap|mapping)(\[.*\]|<.*>)?",
    "array": r"(array|list|arraylist|tuple|sequence)(\[.*\]|<.*>)?|\w+\[\]",
    "string": "string|str|text",
    "number": "number|float(32|64)?|double|decimal",
    "integer": "integer|u?int(8|16|32|64)?|long",
    "boolean": "boolean|bool",
    "null": "null|none|nonetype",
}


def standard_types(written: Any) -> list[str] | None:
    """What a `type` such as "int" or ["STRING", null] stands for, or None if some name is unknown."""
    types: list[str] = []
    for name in _as_list(written):
        if not isinstance(name := "null" if name is None else name, str):
            return None
        name = name.strip().lower()
        meant = [own for own, names in _NAMES_BY_TYPE.items() if name == "any" or re.fullmatch(names, name)]
        if not meant:
            return None
        types += meant
    return list(dict.fromkeys(types))


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def lacks_null(schema: Any) -> bool:
    """Whether it has OpenAPI's `nullable`, and does not plainly allow null in JSON Schema's way too."""
    if not isinstance(schema, dict) or schema.get("nullable") is not True:
        return False
    return not all(_passes_null(keyword, value) for keyword, value in schema.items())


def _passes_null(keyword: str, value: Any) -> bool:
    match keyword:
        case "type":
            return "null" in _as_list(value)
        case "enum":
            return None in _as_list(value)
        case "const":
            return value is None
        case "anyOf" | "oneOf":
            return any(
                isinstance(option, dict) and option.get("type") == "null" for option in _as_list(value)
            )
    return keyword not in (*REFERENCES, "allOf", "not", "if")


class Repairs:
    """`made` says what was repaired. `nullable` needs a formula, so `keywords` repairs that one."""

    def __init__(self, library: Library) -> None:
        self.made: list[Gap] = []
        self._library = library
        self._required_properties: set[Place] = set()

    def repaired(self, node: JsonNode) -> JsonNode:
        """The schema as it should have been written. Its subschemas are repaired when they are read."""
        schema = {key: value for key, value in node.value.items() if not self._is_dropped(node, key)}
        written = _as_list(schema.get("type", []))
        is_standard = all(isinstance(name, str) and name in _NAMES_BY_TYPE for name in written)
        if not is_standard and (types := standard_types(written)):
            schema["type"] = types[0] if len(types) == 1 else types
            self.made.append(Gap(node, "type", f"it is read as {json.dumps(schema['type'])}; write that"))
        if isinstance(listed := schema.get("required", []), list) and (names := [*self._marked(node)]):
            schema["required"] = listed + names
        return replace(node, value=schema)

    def _is_dropped(self, node: JsonNode, key: str) -> bool:
        value = node.value[key]
        if key == "required" and isinstance(value, bool):
            if node.place not in self._required_properties:
                reason = f"{json.dumps(value)} is left out, as it is not an array of names; remove it"
                self.made.append(Gap(node, key, reason))
            return True
        if value is not None or key == "const" or key not in KEYWORDS:
            return False
        # YAML makes this of `type: null`. Beside other keywords, it is a field that was never set.
        if key == "type" and len(KEYWORDS.intersection(node.value)) == 1:
            return False
        self.made.append(Gap(node, key, "it is null, so it is left out; remove it"))
        return True

    def _marked(self, node: JsonNode) -> Iterator[str]:
        """The properties that say of themselves that they are required, as in draft 3."""
        properties = node.value.get("properties")
        for name, schema in properties.items() if isinstance(properties, dict) else ():
            if isinstance(schema, dict) and schema.get("required") is True:
                inner = self._library.child(node, "properties", name)
                self._required_properties.add(inner.place)
                reason = "true makes this property required; name it in its parent's required"
                self.made.append(Gap(inner, "required", reason))
                yield name
