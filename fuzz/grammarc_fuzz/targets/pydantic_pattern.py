"""The translation of a Pydantic field's pattern, compared with Pydantic's own engine."""

from __future__ import annotations

import json
from random import Random
from typing import Annotated

from pydantic import Field, TypeAdapter
from pydantic_core import SchemaError

from grammarc.syntax import read_quietly
from grammarc_fuzz.targets.grammar_text import LIMITS
from grammarc_fuzz.targets.target import Target, words
from grammarc_runtime.base.errors import ArgumentError

_SEEDS = [
    r"^[a-c]+(\.[0-9]{1,2})?$",
    r"(?i)(?P<n>a|é)*?k\z",
    r"(?m)^[[:alpha:]&&[^b]]$",
    r"(?x) a{2} \x62 # c",
]
_WORDS = (
    r"( ) (?: (?i) (?s) (?-u) (?R) [ ] [^ - -- ~~ | * + ? {2} {0,1} ^ $ . \A \z \b \< \d \pL \u{e9} \n a é"
)
_PROBES = 20


def _check(data: bytes) -> None:
    try:
        adapter: TypeAdapter[str] = TypeAdapter(Annotated[str, Field(pattern=data.decode())])
    except (SchemaError, UnicodeDecodeError) as error:
        raise ArgumentError("Pydantic does not take this pattern") from error
    grammar, random = read_quietly(adapter, limits=LIMITS), Random(data)
    for _ in range(0 if grammar.warnings else _PROBES):
        text = "".join(random.choices("aabckKé1. \n\r", k=random.randint(0, 4)))
        is_valid = adapter.validator.isinstance_python(text)
        assert grammar.accepts(json.dumps(text, ensure_ascii=False)) == is_valid, f"they differ on {text!r}"


PATTERN = Target(_check, lambda: [seed.encode() for seed in _SEEDS], words(_WORDS))
