"""Keys that are not keywords, but whose author thought that they constrain a value.

The specification makes every unknown key an annotation, so `{"maxlength": 3}` allows any string.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from grammarc.syntax.json_schema.documents import WITH_LENIENT, JsonNode
from grammarc.syntax.json_schema.formulas import Gap
from grammarc.syntax.json_schema.repairs import lacks_null, standard_types
from grammarc.syntax.json_schema.vocabulary import KEYWORDS, KNOWN_KEYS

# A key that starts otherwise was set apart on purpose, as `x-format` and `_format` are.
_MAY_BE_SLIP = re.compile(r" ?(?![xX]-)\$?[A-Za-z][\w :-]{0,30}", re.ASCII)
_WRAPPING_KEY = re.compile(r"(?i)\w*schema|function|parameters|params|arguments|response_?format", re.ASCII)
_WRAPPER_TYPES = ("object", "function", "json_schema")
_DEEPEST_WRAPPER = 3
# One letter away from these lie ordinary words, such as `count`, `id` and `note`.
_ONLY_IN_ANOTHER_CASE = {"const", "if", "then", "else", "not"}


def slips_in(node: JsonNode, *, is_root: bool, lenient: bool) -> Iterator[Gap]:
    """The keys of a schema object that have no effect, although they were meant to."""
    schema = node.value
    if way := wrapped_at(schema):
        yield Gap(node, way[0], f"it is not a keyword, so the schema in it is not read; {unwrapping(way)}")
        return
    if not lenient and lacks_null(schema):
        advice = f'allow null with "type": [..., "null"] or an anyOf, {WITH_LENIENT}'
        yield Gap(node, "nullable", f"it is OpenAPI's, and not JSON Schema's; {advice}")
    unknown = [key for key in schema if key not in KNOWN_KEYS and _MAY_BE_SLIP.fullmatch(key)]
    misspelt = [(key, meant) for key in unknown if (meant := _keyword_meant(key, schema))]
    for key, meant in misspelt:
        yield Gap(node, key, f"it is not a keyword; did you mean {meant}?")
    if is_root and unknown and not misspelt and KEYWORDS.isdisjoint(schema):
        advice = 'describe an object as {"type": "object", "properties": {NAME: SCHEMA}}'
        yield Gap(node, unknown[0], f"no key here is a keyword, so any JSON is allowed; {advice}")


def wrapped_at(value: dict[str, Any], depth: int = _DEEPEST_WRAPPER) -> tuple[str, ...]:
    """The keys that lead to the schema, if `value` only wraps one, as a function's definition does."""
    if not depth or not _says_little(value):
        return ()
    # MCP's tools also have a schema for what they return.
    for key in sorted(value.keys() - KNOWN_KEYS, key=lambda key: (key.startswith("output"), key)):
        if isinstance(inner := value[key], dict) and _WRAPPING_KEY.fullmatch(key):
            way = wrapped_at(inner, depth - 1)
            if way or not KEYWORDS.isdisjoint(inner):
                return key, *way
    return ()


def unwrapping(way: tuple[str, ...]) -> str:
    return "give only the value of " + " in ".join(f'"{key}"' for key in reversed(way))


def _says_little(value: dict[str, Any]) -> bool:
    """Whether it has no keywords but those that people put beside a wrapped schema."""
    keywords = KEYWORDS.intersection(value)
    is_wrapper_type = value.get("type", "object") in _WRAPPER_TYPES
    return is_wrapper_type and keywords <= {"type", "required", "additionalProperties"}


def _keyword_meant(key: str, schema: dict[str, Any]) -> str | None:
    keyword = _nearest_keyword(key)
    if keyword is None or keyword in schema:
        return None
    is_only_restyled = _letters(key) == _letters(keyword) and "$" not in key + keyword
    return keyword if is_only_restyled or _could_be_value_of(keyword, schema[key]) else None


def _letters(key: str) -> str:
    return re.sub("[^a-z]", "", key.lower())


def _shortenings(letters: str) -> list[str]:
    """Two words share one of these if a letter after the first was added, dropped, changed or moved."""
    letters = letters.replace("property", "properties").replace("dependency", "dependencies")
    return [letters, *(letters[:at] + letters[at + 1 :] for at in range(1, len(letters)))]


_KEYWORD_BY_LETTERS = {
    letters: keyword
    for keyword in sorted(KEYWORDS - _ONLY_IN_ANOTHER_CASE)
    for letters in _shortenings(_letters(keyword))
} | {_letters(keyword): keyword for keyword in KEYWORDS}


@lru_cache(maxsize=4096)
def _nearest_keyword(key: str) -> str | None:
    for letters in _shortenings(_letters(key)):
        keyword = _KEYWORD_BY_LETTERS.get(letters)
        if keyword and (keyword not in _ONLY_IN_ANOTHER_CASE or letters == _letters(key)):
            return keyword
    return None


def _could_be_value_of(keyword: str, value: Any) -> bool:
    """This tells a slip from an annotation with a like name, such as `"item": "sword"`."""
    match keyword:
        case "type":
            return value is not None and bool(standard_types(value))
        case "$ref" | "$dynamicRef" | "$recursiveRef":
            return isinstance(value, str) and value.startswith("#")
        case "format" | "pattern":
            return isinstance(value, str)
        case "enum":
            return isinstance(value, list)
        case "required":
            return value is True or isinstance(value, list)
        case "allOf" | "anyOf" | "oneOf" | "prefixItems":
            return isinstance(value, list) and all(isinstance(item, dict) for item in value)
        case "items" | "contains":
            return isinstance(value, dict) and not KEYWORDS.isdisjoint(value)
        case _ if keyword.startswith(("min", "max", "exclusive", "multiple")):
            return isinstance(value, int | float)
    return isinstance(value, dict | bool)
