"""The JSON after `%llguidance`, `%regex` and `%json`."""

from __future__ import annotations

from itertools import groupby
from typing import Any

from grammarc.grammar import Grammar
from grammarc.grammar.expressions import EMPTY, Expression, optional
from grammarc.grammar.substrings import runs_of
from grammarc.syntax import json_schema
from grammarc.syntax.json_schema.sources import load_json, locate
from grammarc.syntax.llguidance.definitions import Excerpt
from grammarc.syntax.llguidance.words import encodable
from grammarc_runtime.base.errors import GrammarError
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.base.suggestions import did_you_mean

_OPTIONS = ("allow_initial_skip", "allow_invalid_utf8", "ignore_once", "no_forcing")
_SUBSTRINGS = ("substring_chars", "substring_chunks", "substring_words")
_SCHEMA_SETTINGS = "x-guidance"
# With these values, a setting asks for nothing but what the schema reader does anyway.
_IDLE_SETTINGS = {
    "item_separator": ",",
    "key_separator": ":",
    "coerce_one_of": False,
    "whitespace_pattern": None,
}


def options_in(json: Excerpt, limits: Limits) -> dict[str, bool]:
    options = _object_in(json, "%llguidance", _OPTIONS, limits)
    for name, value in options.items():
        if not isinstance(value, bool):
            raise GrammarError(f"{name} must be true or false", locate(json, (name,)))
        if name == "allow_invalid_utf8" and value:
            problem = f"{name} is not supported, as every sentence here is text; remove it"
            raise GrammarError(problem, locate(json, (name,)))
    return options


def substrings_in(json: Excerpt, limits: Limits) -> Expression:
    fields = _object_in(json, "%regex", _SUBSTRINGS, limits)
    if len(fields) != 1:
        raise json.error(f"%regex takes exactly one of {', '.join(_SUBSTRINGS)}", 0)
    [(name, value)] = fields.items()
    is_list = name == "substring_chunks"
    if not isinstance(value, list if is_list else str) or not all(isinstance(each, str) for each in value):
        raise GrammarError(
            f"{name} must be a {'list of strings' if is_list else 'string'}", locate(json, (name,))
        )
    encodable("".join(value), json, 0)
    pieces = ["".join(run) for _, run in groupby(value, _kind_of)] if name == "substring_words" else value
    return optional(runs_of(filter(None, pieces))) if any(pieces) else EMPTY


def schema_in(json: Excerpt, limits: Limits, options: dict[str, Any]) -> Grammar:
    """`options` are those of the schema reader. The schema's own settings for llguidance override them."""
    schema = load_json(json, limits)
    settings = schema.get(_SCHEMA_SETTINGS, {}) if isinstance(schema, dict) else {}
    if not isinstance(settings, dict):
        raise GrammarError(f"{_SCHEMA_SETTINGS} must be an object", locate(json, (_SCHEMA_SETTINGS,)))
    own: dict[str, Any] = {}
    for name, value in settings.items():
        if name == "whitespace_flexible" and isinstance(value, bool):
            own["whitespace"] = "flexible" if value else "compact"
        elif name == "lenient" and isinstance(value, bool):
            own["lenient"] = value
        elif (name, value) not in list(_IDLE_SETTINGS.items()):
            problem = (
                f"this {name} is not supported; {_SCHEMA_SETTINGS} may set whitespace_flexible and lenient"
            )
            raise GrammarError(f"{problem} to true or false", locate(json, (_SCHEMA_SETTINGS, name)))
    return json_schema.read(json, limits=limits, **options | own)


def _object_in(json: Excerpt, directive: str, known: tuple[str, ...], limits: Limits) -> dict[str, Any]:
    fields = load_json(json, limits, f"what follows {directive}")
    if not isinstance(fields, dict):
        raise json.error(f"{directive} must be followed by a JSON object", 0)
    for name in fields:
        if name not in known:
            advice = did_you_mean(name, known, f"it takes {', '.join(known)}")
            raise GrammarError(f"{directive} has no field {name!r}{advice}", locate(json, (name,)))
    return fields


def _kind_of(character: str) -> str:
    """For `substring_words`, a word is a run of characters of one kind."""
    return "space" if character.isspace() else "word" if character.isalnum() or character == "_" else "other"
