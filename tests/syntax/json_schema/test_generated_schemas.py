"""Generated schemas against `jsonschema`. Set GRAMMARC_SCHEMA_SEEDS to try more than CI does."""

import itertools
import json
import os
import random

import pytest

import grammarc
from grammarc.syntax import read_quietly
from support.schemas import draw_documents, dumps, is_valid, key_orders, random_schema, random_value

SEEDS = int(os.environ.get("GRAMMARC_SCHEMA_SEEDS", "150"))


def compiled_schemas():
    for seed in range(SEEDS):
        rng = random.Random(seed)
        schema = random_schema(rng)
        try:
            yield rng, schema, read_quietly(schema)
        except grammarc.GrammarError as error:
            assert error.pointer.endswith(("/uniqueItems", "/minProperties", "/maxProperties")), schema


def test_documents_drawn_from_the_masks_are_valid():
    drawn = 0
    for rng, schema, _ in compiled_schemas():
        try:
            texts = list(draw_documents(schema, rng, 8))
        except grammarc.GrammarError:
            # The schema is unsatisfiable, which the next test checks.
            continue
        for text in texts:
            assert is_valid(schema, json.loads(text)), (schema, text)
        drawn += len(texts)
    assert drawn > SEEDS * 5


def test_a_value_can_be_written_exactly_when_it_is_valid():
    verdicts = []
    for rng, schema, grammar in compiled_schemas():
        for value in (random_value(rng) for _ in range(30)):
            valid = is_valid(schema, value)
            orders = itertools.islice(key_orders(value), None if valid else 6)
            accepted = any(grammar.accepts(dumps(order)) for order in orders)
            # A warning says that the grammar is narrower than the schema.
            assert accepted == valid or (valid and grammar.warnings), (schema, value)
            verdicts.append(valid)
    assert 0.1 < sum(verdicts) / len(verdicts) < 0.9


@pytest.mark.parametrize("options", [{"closed_objects": True}, {"whitespace": "compact"}], ids=str)
def test_options_only_narrow(options):
    for rng, schema, _ in itertools.islice(compiled_schemas(), SEEDS // 3):
        grammar = read_quietly(schema, **options)
        for value in (random_value(rng) for _ in range(30)):
            text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
            assert not grammar.accepts(text) or is_valid(schema, value), (schema, value)
