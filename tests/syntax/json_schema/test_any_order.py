"""`key_order="any"`, and the other things that a selection keeps in its frame."""

import itertools
import json
import random
from dataclasses import replace

import pytest

import grammarc
from grammarc.grammar.analysis import reachable_parts
from grammarc.grammar.expressions import Selection
from grammarc.syntax import json_schema, read_quietly
from grammarc.syntax.json_schema import algebra, objects
from support.commands import run
from support.masks import byte_vocabulary, feed
from support.schemas import KEYS, draw_documents, dumps, is_valid, key_orders, random_schema, random_value

BYTES = byte_vocabulary()
SEEDS = 100


def closed(properties, **keywords):
    return {"type": "object", "properties": properties, "additionalProperties": False, **keywords}


def verdicts(schema, values, **options):
    """Whether each value is accepted, on which the masks and the recogniser must agree."""
    grammar = grammarc.parse(schema, **options)
    compiled, found = grammarc.compile(grammar, BYTES), []
    assert compiled.describe()["masks"]["complete"]
    for value in values:
        text, matcher = value if isinstance(value, str) else dumps(value), compiled.matcher()
        found.append(feed(matcher, text) and matcher.is_complete)
        assert grammar.accepts(text) == found[-1], text
    return found


@pytest.fixture
def always_selections(monkeypatch):
    """Even the small objects of generated schemas, and the conditions on them."""
    style = json_schema.Style
    monkeypatch.setattr(json_schema, "Style", lambda **options: replace(style(**options), unrolled_keys=0))
    monkeypatch.setattr(objects, "_SPARE_STATES", -100)
    monkeypatch.setattr(algebra, "_FEW_OBJECTS", 1)


def conditional_schema(rng):
    """An object with several conditions, which few generated schemas have."""

    def part():
        values = [
            {"const": 1},
            {"type": "integer"},
            {"enum": ["a", 1]},
            {"type": "object", "required": ["a"]},
        ]
        tested = {"properties": {rng.choice(KEYS): rng.choice(values)}} if rng.random() < 0.6 else {}
        return tested | ({"required": rng.sample(KEYS, rng.randint(1, 2))} if rng.random() < 0.6 else {})

    conditions = [
        lambda: {"if": part(), "then": part()},
        lambda: {"if": part(), "then": part(), "else": part()},
        lambda: {rng.choice(["anyOf", "oneOf"]): [part(), part()]},
        lambda: {"dependentSchemas": {rng.choice(KEYS): part()}},
        lambda: {"maxProperties": rng.randint(1, 3)},
    ]
    return {"type": "object", "allOf": [rng.choice(conditions)() for _ in range(4)]}


def generated(key_order):
    for seed in range(SEEDS):
        rng = random.Random(seed)
        schema = (conditional_schema if seed % 3 == 0 else random_schema)(rng)
        try:
            yield rng, schema, read_quietly(schema, key_order=key_order)
        except grammarc.GrammarError as error:
            assert error.pointer.endswith(("/uniqueItems", "/minProperties", "/maxProperties")), schema


@pytest.mark.parametrize("key_order", ["schema", "any"])
def test_generated_schemas_mean_what_jsonschema_says(key_order, always_selections):
    selections = 0
    for rng, schema, grammar in generated(key_order):
        selections += any(isinstance(part, Selection) for part in reachable_parts(grammar))
        for value in (random_value(rng) for _ in range(30)):
            valid = is_valid(schema, value)
            accepted = [grammar.accepts(dumps(order)) for order in itertools.islice(key_orders(value), 24)]
            assert valid or not any(accepted), (schema, value)
            # Only the last of several unlisted keys can meet a clause, and they count as one.
            is_exact = key_order == "any" and len(str(value)) < 40 and not grammar.warnings
            assert not valid or not is_exact or any(accepted), (schema, value)
            if valid and is_exact and "not" not in str(schema) and "Properties" not in str(schema):
                assert all(accepted), (schema, value)
    assert selections > SEEDS // 2


@pytest.mark.parametrize("key_order", ["schema", "any"])
def test_documents_drawn_from_the_masks_are_valid(key_order, always_selections):
    def with_no_listed_key_twice(pairs):
        listed = [key for key, _ in pairs if key in schema.get("properties", ())]
        assert len(listed) == len(set(listed)) or pairs != top, text
        return dict(pairs)

    drawn = 0
    for rng, schema, _ in generated(key_order):
        try:
            texts = list(draw_documents(schema, rng, 5, key_order=key_order))
        except grammarc.GrammarError:
            continue
        for text in texts:
            top = json.loads(text, object_pairs_hook=list)
            assert is_valid(schema, json.loads(text, object_pairs_hook=with_no_listed_key_twice)), (
                schema,
                text,
            )
        drawn += len(texts)
    assert drawn > SEEDS * 3


def test_each_key_comes_at_most_once_and_the_required_ones_come():
    names = [f"key{number}" for number in range(70)]
    schema = {"properties": {name: {"type": "integer"} for name in names}, "required": names[::2]}
    random.Random(0).shuffle(names)
    full = dict.fromkeys(names, 1)
    lacking = {name: 1 for name in names if name != "key50"}
    extra = {"other": "x", **full, "key": None}
    twice = dumps(full)[:-1] + ', "key7": 1}'
    found = verdicts(schema, [full, extra, lacking, twice, full | {"key7": "x"}], key_order="any")
    assert found == [True, True, False, False, False]
    assert verdicts(schema, [full]) == [False]


def test_objects_within_constants_come_in_any_order():
    value = {"a": 1, "b": [dict.fromkeys("vwxyz", 0)], "c": 3, "d": 4}
    orders = list(itertools.islice(key_orders(value), 0, None, 97))
    assert all(verdicts({"enum": [value, 5]}, orders, key_order="any"))
    assert not any(verdicts({"const": value}, [value | {"e": 5}, {"a": 1}], key_order="any"))


def test_the_automaton_grows_in_proportion_to_the_keys():
    def size(count):
        schema = {"properties": {f"{number * 7919:07}": {"type": "string"} for number in range(count)}}
        described = grammarc.compile(schema, BYTES, key_order="any").describe()
        return described["automaton"]["edges"] + described["masks"]["entries"]

    assert size(200) <= 10 * size(20)


def test_the_one_key_left_is_forced():
    schema = closed({side: {"const": "x"} for side in ("north", "south", "east", "west")}, minProperties=4)
    matcher = grammarc.compile(schema, BYTES, key_order="any", whitespace="compact").matcher()
    assert feed(matcher, '{"west":"x","north":"x","east":"x"')
    assert matcher.forced_bytes() == b',"south":"x"}'


@pytest.mark.parametrize("key_order", ["schema", "any"])
@pytest.mark.parametrize("in_pairs", [True, False])
def test_conditions_do_not_multiply(key_order, in_pairs):
    names = [f"{kind}{n}" for n in range(30) for kind in "kv"]
    properties = {name: {"type": "boolean"} for name in (names if in_pairs else sorted(names))}
    tests = [{"properties": {f"k{n}": {"const": True}}, "required": [f"k{n}"]} for n in range(30)]
    conditions = [{"if": test, "then": {"required": [f"v{n}"]}} for n, test in enumerate(tests)]
    values = [
        {},
        {"k3": False},
        {"k3": True, "v3": False},
        {"k3": True},
        {"k3": True, "k4": True, "v4": True},
    ]
    found = verdicts(closed(properties, allOf=conditions), values, key_order=key_order)
    assert found == [True, True, True, False, False]


@pytest.mark.parametrize("key_order", ["schema", "any"])
def test_counts_of_properties_do_not_multiply(key_order):
    names = [f"k{number}" for number in range(150)]
    schema = closed(
        {name: {"type": "null"} for name in names}, minProperties=2, maxProperties=75, required=["k149"]
    )
    values = [dict.fromkeys(names[-count:]) for count in (1, 2, 75, 76)]
    assert verdicts(schema, values, key_order=key_order) == [False, True, True, False]


def test_entangled_conditions_are_refused_by_name():
    rng, names = random.Random(0), [f"k{number}" for number in range(80)]
    conditions = [{"not": {"required": rng.sample(names, 3)}} for _ in range(120)]
    with pytest.raises(grammarc.LimitError, match="max_schema_cases"):
        grammarc.parse({"type": "object", "allOf": conditions}, key_order="any")


@pytest.mark.parametrize(
    ("items", "first", "second", "same_as_first", "other"),
    [
        ({"enum": [f"w{number}" for number in range(1000)]}, "w1", "w10", "w1", "w1000"),
        ({"type": "integer", "minimum": -5, "maximum": 100}, 1, 10, 1.0, 101),
        ({"type": "string", "pattern": "^[A-Z]{2}$"}, "DE", "FR", "DE", "D"),
        ({"enum": [*range(20), True, [1], {"a": 1}, {"a": 1.0}]}, {"a": 1}, [1], {"a": 1.0}, [2]),
        ({"enum": [*range(20), True]}, 1, True, 1, False),
    ],
    ids=["enum", "range", "pattern", "constants", "true-is-not-1"],
)
def test_unique_items_of_a_finite_set(items, first, second, same_as_first, other):
    schema = {"type": "array", "uniqueItems": True, "items": items, "maxItems": 3}
    values = [[], [second, first], [first, second, same_as_first], [other]]
    assert verdicts(schema, values) == [True, True, False, False]


def test_unique_items_keep_their_bounds_and_contains():
    items = {"type": "integer", "minimum": 0, "maximum": 50}
    schema = {"uniqueItems": True, "items": items, "minItems": 2, "maxItems": 3, "contains": {"minimum": 40}}
    assert verdicts(schema, [[45], [1, 45], [1, 2], [1, 2, 40], [1, 2, 40, 41]]) == [
        False,
        True,
        False,
        True,
        False,
    ]
    assert not feed(grammarc.compile(schema, BYTES).matcher(), "[1, 2, 3,")
    for open_set in ({"type": "string"}, {"type": "integer"}, {"type": "object"}):
        with pytest.raises(grammarc.GrammarError, match="uniqueItems cannot be enforced"):
            grammarc.parse({"uniqueItems": True, "items": open_set})


def test_an_unknown_order_is_refused():
    with pytest.raises(grammarc.ArgumentError, match="key_order"):
        grammarc.parse({}, key_order="sorted")


def test_the_commands_follow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [f"k{number}" for number in range(24)]
    schema = closed({name: {"type": "boolean"} for name in names}, required=names[:20])
    (tmp_path / "old.json").write_text(json.dumps(schema))
    (tmp_path / "new.json").write_text(json.dumps(schema | {"required": names[:21]}))
    order = ("--key-order", "any")
    backwards = dumps(dict.fromkeys(reversed(names), True))
    assert run("match", "old.json", *order, stdin=backwards.encode()).exit_code == 0
    assert run("match", "old.json", stdin=backwards.encode()).exit_code == 1
    samples = [
        json.loads(json.loads(line))
        for line in run("sample", "old.json", *order, "--json").stdout.splitlines()
    ]
    assert all(is_valid(schema, sample) for sample in samples)
    assert any(list(sample) != sorted(sample, key=names.index) for sample in samples)
    assert run("lint", "old.json", *order).exit_code == 0
    assert run("test", "old.json", *order, "-n", 5).exit_code == 0
    assert run("diff", "old.json", "old.json", *order, "--breaking").exit_code == 0
    assert run("diff", "old.json", "new.json", *order, "--breaking").exit_code == 1
