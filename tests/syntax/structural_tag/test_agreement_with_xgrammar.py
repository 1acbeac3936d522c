"""Generated structural tags, and those that XGrammar makes for models, against its verdict on whole texts."""

import itertools
import json
import random

import pytest
import xgrammar

import grammarc
from grammarc.checks.sampling.plan import Plan
from grammarc.checks.sampling.random_sentences import random_sentences

pytestmark = pytest.mark.filterwarnings("ignore::grammarc.GrammarWarning")

COMPILER = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1, cache_enabled=False)
# Few letters, so that triggers, ends and excluded texts overlap with each other and with themselves.
LETTERS = "ab<"
SHORT_TEXTS = ["".join(text) for size in range(4) for text in itertools.product(LETTERS, repeat=size)]
CONTENTS = [
    {"type": "regex", "pattern": "a+.?"},
    {"type": "grammar", "grammar": 'root ::= "a" root "b" | "<"'},
    {"type": "json_schema", "json_schema": {"enum": [1, "a"]}},
]
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": schema, "strict": True}}
    for name, schema in {
        "get": {"type": "object", "properties": {"n": {"enum": [1, 2]}}, "required": ["n"]},
        "get_all": {"type": "object", "properties": {"b": {"type": "boolean"}}},
    }.items()
]


def word(rng, shortest=1):
    return "".join(rng.choices(LETTERS, k=rng.randint(shortest, 3)))


def words(rng, fewest):
    return list(dict.fromkeys(word(rng) for _ in range(rng.randint(fewest, 2))))


def random_tag(rng, depth, trigger=""):
    end = rng.choice([word(rng), words(rng, 1)])
    return {"type": "tag", "begin": trigger + word(rng, 0), "content": random_format(rng, depth), "end": end}


def random_format(rng, depth):
    def inner():
        return random_format(rng, depth - 1)

    def switches():
        return {"at_least_one": rng.random() < 0.3, "stop_after_first": rng.random() < 0.3}

    triggers = words(rng, 1)
    leaves = {
        "const_string": lambda: {"value": word(rng, 0)},
        "any_text": lambda: {"excludes": words(rng, 0)},
        "content": lambda: rng.choice(CONTENTS),
    }
    others = {
        "sequence": lambda: {"elements": [inner(), inner()]},
        "or": lambda: {"elements": [inner(), inner()]},
        rng.choice(["optional", "star", "plus"]): lambda: {"content": inner()},
        "repeat": lambda: {"min": rng.randint(0, 2), "max": rng.choice([-1, 2, 3]), "content": inner()},
        "tag": lambda: random_tag(rng, depth - 1),
        "tags_with_separator": lambda: (
            {"tags": [random_tag(rng, depth - 1) for _ in triggers], "separator": word(rng, 0)} | switches()
        ),
        "triggered_tags": lambda: {
            "triggers": triggers,
            "tags": [random_tag(rng, depth - 1, trigger) for trigger in [*triggers, triggers[0]]],
            "excludes": words(rng, 0),
            **switches(),
        },
        "dispatch": lambda: {
            "rules": [[trigger, inner()] for trigger in triggers],
            "loop": rng.random() < 0.5,
            "excludes": words(rng, 0),
        },
    }
    kind, fields = rng.choice(list((others if rng.random() < depth * 0.5 else leaves).items()))
    return {"type": kind, **fields()}


def hides_a_trigger(value, ends=()):
    """Whether an excluded text holds a trigger and goes on after it, where XGrammar lets it pass."""
    if isinstance(value, list):
        return any(hides_a_trigger(each, ends) for each in value)
    if not isinstance(value, dict):
        return False
    if "end" in value:
        ends = value["end"] if isinstance(value["end"], list) else [value["end"]]
    triggers = value.get("triggers") or [pattern for pattern, _ in value.get("rules", ())]
    excluded = [*value.get("excludes", ()), *ends]
    is_hidden = any(trigger in text[:-1] for trigger in triggers for text in excluded)
    return is_hidden or hides_a_trigger(list(value.values()), ends)


def judge(tag):
    compiled = COMPILER.compile_structural_tag(json.dumps(tag))

    def accepts(text):
        matcher = xgrammar.GrammarMatcher(compiled, terminate_without_stop_token=True)
        return matcher.accept_string(text) and matcher.is_completed()

    return accepts


def sample(grammar, rng, count, size=12):
    return list(itertools.islice(random_sentences(Plan(grammar), rng.randrange(1000), size), count))


def near(sentences, rng, pieces):
    """The sentences, and each with a few characters cut out and a piece put in."""
    for sentence in sentences:
        yield sentence
        for _ in range(2):
            at = rng.randint(0, len(sentence))
            yield sentence[:at] + rng.choice(pieces) + sentence[at + rng.choice([0, 0, 1, 3]) :]


def differences(grammar, tag, texts):
    accepts = judge(tag)
    return [text for text in dict.fromkeys(texts) if grammar.accepts(text) != accepts(text)]


@pytest.mark.parametrize("seed", range(120))
def test_a_generated_tag(seed):
    rng = random.Random(seed)
    while True:
        tag = {"type": "structural_tag", "format": random_format(rng, 2)}
        if hides_a_trigger(tag["format"]):
            continue
        try:
            grammar = grammarc.parse(tag, syntax="structural-tag")
            break
        except grammarc.GrammarError as error:
            assert "exactly one trigger" in error.message or "would never fire" in error.message
    sentences = sample(grammar, rng, 12)
    assert differences(grammar, tag, [*SHORT_TEXTS, *near(sentences, rng, SHORT_TEXTS[:13])]) == []


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize(
    "model",
    [
        "llama",
        "qwen_3",
        "kimi",
        "deepseek_r1",
        "deepseek_v3_1",
        "exaone",
        "harmony",
        "qwen_3_coder",
        "deepseek_v4",
        "minimax",
        "glm_4_7",
        "gemma_4",
    ],
)
def test_the_tag_for_a_model(model, choice):
    tag = xgrammar.get_model_structural_tag(model, TOOLS, choice).model_dump()
    grammar, rng = grammarc.parse(tag, syntax="structural-tag"), random.Random(0)
    sentences = sample(grammar, rng, 20, size=200)
    assert any("get_all" in sentence for sentence in sentences)
    assert differences(grammar, tag, near(sentences, rng, ["", "x", "<think>", "</think>"])) == []


def test_a_trigger_fires_where_xgrammar_overlooks_it():
    format = {
        "type": "dispatch",
        "rules": [["b", {"type": "const_string", "value": "1"}]],
        "excludes": ["abc"],
    }
    tag = {"type": "structural_tag", "format": format}
    grammar = grammarc.parse(tag, syntax="structural-tag")
    assert grammar.accepts("ab1") and not grammar.accepts("ab2") and judge(tag)("ab2")


def test_the_old_form():
    structures = [
        {"begin": "ab", "schema": {"const": 1}, "end": "<"},
        {"begin": "a<", "schema": "true", "end": ""},
    ]
    grammar = grammarc.parse({"structures": structures, "triggers": ["a"]}, syntax="structural-tag")
    items = [xgrammar.StructuralTagItem(**each) for each in structures]
    tag = xgrammar.StructuralTag.from_legacy_structural_tag(items, ["a"]).model_dump()
    texts = ["".join(text) for text in itertools.product(["", "a", "b", "<", "1", "ab1<"], repeat=3)]
    assert grammar.accepts("bab1<a<[]") and differences(grammar, tag, texts) == []


@pytest.mark.parametrize(
    "style", ["qwen_xml", "minimax_xml", "glm_xml", "deepseek_xml", "deepseek_v4_1_xml", "gemma", None]
)
def test_the_styles_of_arguments(style):
    properties = {
        "a": {"type": "string"},
        "e": {"enum": ["x"]},
        "n": {"type": "array", "items": {"const": 1}},
    }
    schema = {"type": "object", "properties": properties, "required": ["a"]}
    format = {"type": "json_schema", "style": style} if style else {"type": "qwen_xml_parameter"}
    tag = {"type": "structural_tag", "format": format | {"json_schema": schema}}
    grammar, rng = grammarc.parse(tag, syntax="structural-tag"), random.Random(0)
    sentences = sample(grammar, rng, 30, size=250)
    assert any("1" in sentence and "x" in sentence for sentence in sentences)
    assert differences(grammar, tag, near(sentences, rng, ["", "x", "<", "1"])) == []
