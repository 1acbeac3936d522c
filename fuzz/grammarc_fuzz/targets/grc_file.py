"""The `.grc` loader, and the kernels on whatever it lets through.

An input is a file's body: its description, a newline, then its arrays with their padding. The header is
added here, so the checksum is always right and only the validation of the tables guards the kernels.
"""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from grammarc.compiling.compiler import compile
from grammarc.grammar import Grammar, Rule
from grammarc.grammar.expressions import NO_MEMBER, Arc, Selection, Text, sequence
from grammarc.grammar.source import Source
from grammarc_fuzz.targets.schema import reshape_json
from grammarc_fuzz.targets.target import Target
from grammarc_runtime.base.errors import BudgetError
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.masks import artifact
from grammarc_runtime.masks.compiled import CompiledGrammar
from grammarc_runtime.masks.matcher import Matcher
from grammarc_runtime.tokens.tables import mask_words
from grammarc_runtime.tokens.vocabulary import Vocabulary

_VOCABULARY = Vocabulary(
    [b"a", b"b", b"(", b")", b"ab", b"a)", b"))", b"(a", b"\xc3", b"\xa9", b"", b""],
    end_tokens=[10],
    special_tokens={"<end>": 10, "<t>": 11},
)
# A required "a", "b" only if "ab", and "(" any number of times, with ")" between them.
_SELECTION = Selection(
    members=tuple(map(Text, ["a", "b", "ab", "("])),
    slots=(0, 1, 2, 3),
    separator=Text(")"),
    arcs=(
        *(Arc(0, 0, 0, 1), Arc(1, 1, 1, 2), Arc(1, 1, NO_MEMBER, 3)),
        *(Arc(2, 2, 2, 4), Arc(3, 2, 2, 4), Arc(3, 2, NO_MEMBER, 4)),
        *(Arc(4, 3, 3, 5), Arc(4, 3, NO_MEMBER, 5)),
    ),
    repeatable=frozenset({3}),
    most=4,
)
_GRAMMARS: tuple[str | Grammar, ...] = (
    Grammar({"root": Rule(sequence(Text("("), _SELECTION, Text("))")))}, "root", "gbnf", Source("")),
    'root ::= "(" root* ")" | [abé]+',
    'root ::= x{2,900} ")"\nx ::= "a" | "(" x "b"',
    'root ::= <t> !<t>{0,3} x <end>\nx ::= x x | "ab"',
)
_LIMITS = Limits(max_cache_bytes=1 << 16)
_STEPS = 8
_ARRAYS: dict[str, Any] = artifact._ARRAYS


def _padding(description: bytes) -> int:
    return -(artifact.HEADER.size + len(description)) % artifact.ALIGNMENT


def _check(data: bytes) -> None:
    """The tables may now mean any language, so nothing is asserted of the answers."""
    description, _, arrays = data.partition(b"\n")
    sealed = artifact.seal(description + bytes(_padding(description)) + arrays, len(description))
    compiled, random = CompiledGrammar(artifact.decode(sealed, "input"), _LIMITS), Random(data)
    json.dumps(compiled.describe())
    for budget in (None, 4, 40):
        with suppress(BudgetError):
            _walk(compiled.matcher(max_tokens=budget), len(compiled.vocabulary), random)


def _walk(matcher: Matcher, size: int, random: Random) -> None:
    bitmask = np.zeros((1, mask_words(size)), np.int32)
    # Only once, since a text that never ends makes it slow.
    forced_at = random.randrange(3)
    for step in range(_STEPS):
        matcher.fill_bitmask(bitmask)
        matcher.apply(np.zeros(size, np.float32))
        if step == forced_at:
            matcher.forced_bytes()
        if matcher.is_finished or not any(map(matcher.advance, random.sample(range(size), size))):
            break
    matcher.reset()


def _seeds() -> list[bytes]:
    seeds = []
    for grammar in _GRAMMARS:
        # With no room for it, the table is left to be computed on demand.
        for limits in (_LIMITS, replace(_LIMITS, max_table_bytes=0)):
            data = artifact.encode(compile(grammar, _VOCABULARY, limits=limits).contents)
            end = artifact.HEADER.size + artifact.HEADER.unpack_from(data)[2]
            description = data[artifact.HEADER.size : end]
            seeds.append(description + b"\n" + data[end + _padding(description) :])
    return seeds


def _reshape(data: bytes, random: Random) -> bytes:
    """Change the description, or one element of one array."""
    description, _, arrays = data.partition(b"\n")
    if random.random() < 0.1:
        return reshape_json(description, random, {"complete": False, "start": 1, "<u>": 0}) + b"\n" + arrays
    edited, offset, views = bytearray(arrays), 0, []
    with suppress(ValueError, TypeError, LookupError, OverflowError, AttributeError):
        lengths = json.loads(description)["lengths"]
        for name, dtype in _ARRAYS.items():
            offset += -offset % artifact.ALIGNMENT
            views.append(np.frombuffer(edited, dtype, lengths.get(name, 0), offset))
            offset += views[-1].nbytes
    if views := [view for view in views if view.size]:
        view = random.choice(views)
        index, extremes = random.randrange(view.size), np.iinfo(view.dtype)
        old, bit = int(view[index]), 1 << random.randrange(extremes.bits - 1)
        near = [
            old - 1,
            old + 1,
            old ^ bit,
            old + (1 << 32),
            int(random.choice(view)),
            random.randint(-2, 12),
        ]
        view[index] = min(
            max(random.choice([*near, *near, extremes.min, extremes.max]), extremes.min), extremes.max
        )
    return description + b"\n" + edited


GRC = Target(_check, _seeds, reshape=_reshape)
