"""Number grammars against plain arithmetic, on both the written decimal and the float that it rounds to."""

import json
import math
import operator
import random
from fractions import Fraction

import pytest

import grammarc
from grammarc.syntax import read_quietly
from support.schemas import draw_documents

COMPARISONS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
BOUNDS = [
    0,
    1,
    -1,
    0.1,
    -12.5,
    99,
    100,
    0.001,
    2.5e-7,
    -3e-30,
    1e21,
    2**53 + 1,
    2**63 - 1,
    -(2**63),
    1234.5678,
]


def holds(schema, value):
    exact = Fraction(repr(value))
    return (
        all(compare(value, schema[keyword]) for keyword, compare in COMPARISONS.items() if keyword in schema)
        and ("multipleOf" not in schema or exact % Fraction(repr(schema["multipleOf"])) == 0)
        and (schema.get("type") != "integer" or exact.denominator == 1)
        and ("not" not in schema or not holds(schema["not"], value))
    )


def neighbours(bound):
    near = float(bound)
    return [
        *(math.floor(bound) + step for step in (-1, 0, 1)),
        *(near * factor for factor in (1, -1, 10, 0.1, 1e-9, 1e17) if near),
        *(math.nextafter(near, side) for side in (math.inf, -math.inf)),
    ]


@pytest.mark.parametrize("seed", range(40))
def test_bounds_are_exact(seed):
    rng = random.Random(seed)
    low, high = sorted(rng.sample(BOUNDS, 2))
    sides = [
        (rng.choice(["minimum", "exclusiveMinimum"]), low),
        (rng.choice(["maximum", "exclusiveMaximum"]), high),
    ]
    schema = {"type": "number", **dict(rng.sample(sides, rng.randint(1, 2)))}
    grammar = read_quietly(schema)
    for value in [*neighbours(low), *neighbours(high), 0, 0.0, 5e-324, 1.7976931348623157e308]:
        assert grammar.accepts(json.dumps(value)) == holds(schema, value), (schema, value)
        # Digits too fine for a float must not carry a number over a bound, whichever way it rounds.
        text = f"{value:.30f}"
        for finer in (text, text + "1", text[:-14] + "9" * 14, text[:-14] + "0" * 13 + "1"):
            assert not grammar.accepts(finer) or holds(schema, float(finer)), (schema, finer)


@pytest.mark.parametrize("negated", [False, True])
@pytest.mark.parametrize("divisor", [1, 3, 7, 20, 1000, 0.5, 0.01, 0.25, 2.5, 0.3])
def test_multiples_are_exact(divisor, negated):
    rule = {"multipleOf": divisor}
    schema = {"type": "number", "minimum": -30, **({"not": rule} if negated else rule)}
    grammar = read_quietly(schema)
    for value in [*range(-40, 45), 1000, 21000, 10**13, *(n / 20 for n in range(-30, 70)), 0.07, 0.075, 60.0]:
        assert grammar.accepts(json.dumps(value)) == holds(schema, value), value
    for text in draw_documents(schema, random.Random(0), 15):
        assert holds(schema, json.loads(text)), text


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"type": "number"}, "1e999"),
        ({"type": "number"}, "-1.8e+308"),
        ({"exclusiveMaximum": 1}, "0.99999999999999999"),
        ({"exclusiveMinimum": 0}, "1e-400"),
        ({"exclusiveMinimum": 0}, "0." + "0" * 400 + "1"),
        ({"maximum": 2**63 - 1}, f"{2**63 - 1}.0"),
        ({"not": {"type": "integer"}}, "1.00000000000000001"),
        ({"not": {"type": "integer"}}, "0.99999999999999999"),
        ({"not": {"type": "integer"}}, "9007199254740992.5"),
        ({"not": {"const": 0.1}}, "0.10000000000000001"),
        ({"multipleOf": 3}, "9007199254740993.0"),
        ({"multipleOf": 3}, "9007199254740993"),
        ({"not": {"multipleOf": 1.5}}, "-991999999999919999999999"),
        ({"type": "integer"}, "9" * 400 + ".0"),
    ],
)
def test_rounding_gets_nothing_past(schema, text):
    assert not read_quietly(schema).accepts(text)


@pytest.mark.parametrize("text", ["-0", "12.50E3", "1e-400", "1e+099", "1e+100", "-1.7976931348623157e+308"])
def test_an_unbounded_number_has_many_spellings(text):
    assert read_quietly({"type": "number"}).accepts(text)


def test_a_large_round_divisor_is_cheap_and_a_large_prime_is_refused():
    assert read_quietly({"multipleOf": 3 * 10**9}).accepts("6000000000")
    with pytest.raises(grammarc.LimitError, match="max_regex_states"):
        read_quietly({"multipleOf": 1_000_003}, limits=grammarc.Limits(max_regex_states=500))
