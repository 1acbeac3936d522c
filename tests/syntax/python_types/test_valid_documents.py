"""What the masks of a Python type allow, Pydantic accepts."""

import json
from random import Random

import pytest
from pydantic import TypeAdapter

from grammarc.syntax import read_quietly
from support.python_types import SIMPLE, having, random_type
from support.schemas import draw_documents


@pytest.mark.parametrize("case", SIMPLE, ids=[f"{number}-{case[1]}" for number, case in enumerate(SIMPLE)])
def test_a_simple_type(case):
    kind, *texts = case
    adapter = TypeAdapter(kind)
    grammar = read_quietly(adapter)
    assert not grammar.warnings
    assert [text for text in texts if not grammar.accepts(text)] == []
    for text in (*texts, *draw_documents(grammar, Random(0), 25)):
        adapter.validate_json(text)


def check_generated_types(seeds):
    drawn = 0
    for seed in seeds:
        adapter = TypeAdapter(random_type(rng := Random(seed)))
        options = {"key_order": rng.choice(["schema", "any"]), "closed_objects": rng.random() < 0.5}
        grammar = read_quietly(adapter, **options)
        for text in () if grammar.warnings else draw_documents(grammar, rng, 6):
            adapter.validate_json(text)
            drawn += 1
    assert drawn > 5 * len(seeds)


def test_generated_types():
    check_generated_types(range(25))


@pytest.mark.slow
def test_more_generated_types():
    check_generated_types(range(25, 150))


def test_patterns_mean_what_they_do_in_pydantic():
    items = [*"ak.é|", r"\w", r"\d", r"\S", r"\b", r"\pL", "[^a]", "[[:digit:]]", r"[\w--a]", "^", "$", r"\z"]
    items += ["(?i)", "(?s)", "(?m)", "(a|k1)", "(?i:k)", "a*", ".?", r"\d{2}"]
    rng, verdicts = Random(0), []
    for _ in range(40):
        adapter = TypeAdapter(having(str, pattern="".join(rng.choices(items, k=rng.randint(1, 4)))))
        grammar = read_quietly(adapter)
        for _ in range(25):
            text = "".join(rng.choices("aakK\u212aé1٤ \n\r", k=rng.randint(0, 3)))
            verdicts.append(valid := adapter.validator.isinstance_python(text))
            assert grammar.accepts(json.dumps(text, ensure_ascii=False)) == valid, (adapter.core_schema, text)
    assert 0.1 < sum(verdicts) / len(verdicts) < 0.9
