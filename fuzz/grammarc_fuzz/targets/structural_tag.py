"""The reader of structural tags, followed by the compiler. Its mutations put any format's field anywhere."""

from __future__ import annotations

import json
from functools import partial
from random import Random
from typing import Any

from grammarc_fuzz.targets.grammar_text import check_grammar
from grammarc_fuzz.targets.schema import ODD_VALUES, reshape_json
from grammarc_fuzz.targets.target import Target

_TEXT = {"type": "any_text", "excludes": ["ab", "é"], "max_chars": 9, "max_tokens": None}
_JSON = {"type": "json_schema", "json_schema": {"type": "array"}, "any_order": True, "max_whitespace_cnt": 2}
_TAGS: list[dict[str, Any]] = [
    {"type": "tag", "begin": "<t>a", "content": _JSON, "end": ["b", "<end>"]},
    {"begin": "aab", "content": _TEXT, "end": "aa"},
]
_FORMATS: list[dict[str, Any]] = [
    {"type": "triggered_tags", "triggers": ["<t", "aa"], "tags": _TAGS, "excludes": ["bb"]},
    {"type": "tags_with_separator", "tags": _TAGS, "separator": ", ", "at_least_one": True},
    {"type": "dispatch", "rules": [["ab", _TEXT], ["b", {"type": "token", "token": "<t>"}]], "loop": False},
    {"type": "sequence", "elements": [{"type": "const_string", "value": "a"}, _TEXT]},
    {"type": "or", "elements": [{"type": "regex", "pattern": r"\d+"}, {"type": "star", "content": _JSON}]},
    {"type": "repeat", "min": 1, "max": 900, "content": {"type": "grammar", "grammar": 'root ::= "a" root?'}},
]
_OLD_FORM = {"structures": [{"begin": "ab", "schema": '{"type": "null"}', "end": "c"}], "triggers": ["a"]}
_SEEDS = [_OLD_FORM, *({"type": "structural_tag", "format": each} for each in _FORMATS)]
_FIELDS = {key: value for each in (_TEXT, _JSON, *_TAGS, *_FORMATS) for key, value in each.items()}


def _reshape(data: bytes, random: Random) -> bytes:
    """Most changes of structure are refused, so half of the edits put one short text in another's place."""
    if random.random() < 0.5:
        return reshape_json(data, random, _FIELDS)
    old, new = random.sample(
        [b'"a"', b'"b"', b'"c"', b'"aa"', b'"ab"', b'"bb"', b'"aab"', b'"<t>"', b'""'], 2
    )
    return data.replace(old, new, 1)


STRUCTURAL_TAG = Target(
    partial(check_grammar, "structural-tag"),
    lambda: [json.dumps(seed).encode() for seed in _SEEDS],
    [json.dumps(word).encode() for word in (*_FIELDS, *_FORMATS, *ODD_VALUES)],
    _reshape,
)
