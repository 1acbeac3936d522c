"""Under a JSON Schema, beams differ in value; and what `value` and `probability` hold."""

import json
import math

import pytest
from hypothesis import given, settings, strategies as st

import grammarc
from grammarc_runtime.search import tree
from grammarc_runtime.search.values import Variety, parsed, usual_spelling
from support.search_cases import JSON_SCHEMAS, JSON_VOCABULARY, VOCABULARY, compile_
from support.search_models import FakeBackend, every_sequence, search


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("n", [2, 3000])
def test_wide_beams_give_each_value_in_its_best_spelling_and_sum_the_rest(seed, n):
    compiled = grammarc.compile({"type": "array", "items": {"enum": [1, 2]}}, JSON_VOCABULARY)
    backend, spellings = FakeBackend(JSON_VOCABULARY, seed), {}
    for score, _, _, text in every_sequence(compiled, backend.row, 5):
        spellings.setdefault(tuple(json.loads(text)), []).append((score, text))
    results = search(backend, compiled, beams=3000, n=n, max_tokens=5)
    assert [(tuple(r.value), r.text) for r in results] == [(v, s[0][1]) for v, s in spellings.items()][:n]
    if n > len(spellings):
        sums = [sum(math.exp(score) for score, _ in each) for each in spellings.values()]
        assert [result.probability for result in results] == pytest.approx(
            [each / sum(sums) for each in sums]
        )


@settings(max_examples=60)
@given(st.sampled_from(JSON_SCHEMAS), st.integers(0, 999), st.integers(2, 4))
def test_results_differ_in_value_and_the_top_is_no_worse_than_among_texts(schema, seed, beams):
    compiled, backend = grammarc.compile(schema, JSON_VOCABULARY), FakeBackend(JSON_VOCABULARY, seed)
    results = search(backend, compiled, beams=beams, max_tokens=24)
    assert len({usual_spelling(result.text) for result in results}) == len(results)
    assert all(result.value == json.loads(result.text) for result in results)
    assert max(map(len, backend.batches)) <= 2 * beams
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tree, "writes_json", lambda contents: False)
        assert results[0].score >= search(backend, compiled, beams=beams, max_tokens=24)[0].score


def test_a_model_that_cares_more_for_the_value_than_the_layout_still_gives_four_values():
    bias = [-6 if piece in (b"2", b"a", b"b") else 0 for piece in JSON_VOCABULARY.pieces]
    schema = {"type": "array", "items": {"enum": [1, 2]}, "minItems": 3, "maxItems": 3}
    backend = FakeBackend(JSON_VOCABULARY, bias=lambda tokens: bias, noise=0.2)
    results = search(backend, grammarc.compile(schema, JSON_VOCABULARY), beams=4, max_tokens=99)
    assert results[0].value == [1, 1, 1] and sorted(sum(result.value) for result in results) == [3, 4, 4, 4]


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ('{"a": 1, "b": [2.0]}', '{"b":[2e0],\n"a":1}', True),
        ('"é/"', '"\\u00e9\\/"', True),
        ("[1]", "[true]", False),
        ('"a b"', '"ab"', False),
        ("0.1", "0.10", True),
    ],
)
def test_spellings_of_one_value(one, other, same):
    assert (usual_spelling(one) == usual_spelling(other)) == same


@pytest.mark.parametrize("text", ["[" * 100_000 + "]" * 100_000, "9" * 5000], ids=["deep", "long"])
def test_a_value_that_python_cannot_hold(text):
    assert parsed(text) is None and usual_spelling(text) == text


def test_texts_that_only_lag_count_once():
    variety = Variety()
    texts = [b'{"a": "x', b'{\n  "a"', b'{"a":"x y', b'{"a":"xy', b'{"a": "\\" ', b'{"a": "\\"z']
    assert [variety.add(text) for text in texts] == [True, False, False, True, True, True]


def test_other_grammars_have_no_value():
    lazy = grammarc.lazy({"const": 1}, trigger="ab")
    backend = FakeBackend(JSON_VOCABULARY, bias=lambda _: [9 * (p == b"1") for p in JSON_VOCABULARY.pieces])
    [number] = search(backend, grammarc.compile(lazy, JSON_VOCABULARY), max_tokens=1)
    [text] = search(FakeBackend(VOCABULARY), compile_('root ::= "a"'))
    assert (number.text, number.value, text.value, text.probability) == ("1", None, None, 1)
