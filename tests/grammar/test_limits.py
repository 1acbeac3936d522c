"""Each limit refuses by name just past its value, and raising it lets the same job through."""

import re

import pytest
from hypothesis import find

import grammarc
from grammarc import Limits
from grammarc.checks.lint import find_mistakes
from grammarc_fuzz import near_misses, sentences
from support.masks import byte_vocabulary

DEPTH = 1_200
# (syntax, what comes first, one level's opening, the middle, its closing, a sentence, a text that is none)
NESTINGS = {
    "regex groups": ("regex", "", "(a", "", ")?", "a" * DEPTH, "a" * (DEPTH + 1)),
    "regex choices": ("regex", "", "(?:a|b", "c", ")", "b" * DEPTH + "c", "b" * DEPTH + "a"),
    "lookahead": ("regex", "", "(?=", "a", ").?", "a", "b"),
    "lark rule": ("lark", "start: ", '["a" ', '"b"', "]", "a" * DEPTH + "b", "ab"),
    "lark template": ("lark", 't{x}: "a" x\nstart: ', "t{", '"b"', "}", "a" * DEPTH + "b", "ab"),
    "items": ("json-schema", "", '{"items":', "false", "}", "[" * DEPTH + "]" * DEPTH, "[" * 9),
    "not": ("json-schema", "", '{"not":', "false", "}", None, "1"),
}


def refused(name):
    return pytest.raises(grammarc.LimitError, match=re.escape(f"--limit {name}=N"))


def deep_schema(depth):
    schema = {"const": 1}
    for _ in range(depth):
        schema = {"type": "object", "properties": {"a": schema}, "required": ["a"]}
    return schema


@pytest.mark.parametrize("case", NESTINGS)
def test_nesting(case):
    syntax, first, opening, middle, closing, sentence, other = NESTINGS[case]
    text = first + opening * DEPTH + middle + closing * DEPTH
    for limits in (None, Limits(max_nesting=DEPTH - 1)):
        with refused("max_nesting") as caught:
            grammarc.parse(text, syntax=syntax, limits=limits)
        assert isinstance(caught.value, grammarc.GrammarError) and caught.value.column > 1_000
    grammar = grammarc.parse(text, syntax=syntax, limits=Limits(max_nesting=DEPTH))
    assert not grammar.accepts(other) and (sentence is None or grammar.accepts(sentence))


@pytest.mark.parametrize(
    ("syntax", "text"),
    [
        ("regex", r"(\(\([((]\[(?#(()x)"),
        ("regex", "(?x) # (((\n(a)"),
        ("lark", '// ((\n# ((\nstart: ("((\\"(" /\\/[[(]/) "{{"'),
        ("json-schema", '{"const": "[[\\"{{"}'),
    ],
)
def test_brackets_that_are_text_do_not_count(syntax, text):
    assert grammarc.parse(text, syntax=syntax, limits=Limits(max_nesting=1)).syntax == syntax
    with refused("max_nesting"):
        grammarc.parse(text, syntax=syntax, limits=Limits(max_nesting=0))


@pytest.mark.parametrize(
    "read",
    [
        lambda deep, limits: grammarc.parse(f"start: /{deep}/", syntax="lark", limits=limits),
        lambda deep, limits: find_mistakes(f"start: /{deep}/", syntax="lark", limits=limits),
        lambda deep, limits: grammarc.parse({"type": "string", "pattern": deep}, limits=limits),
    ],
    ids=["terminal", "lint", "pattern"],
)
def test_nesting_of_a_regex_within_another_syntax(read):
    deep = "(" * DEPTH + "a" + ")" * DEPTH
    with refused("max_nesting"):
        read(deep, None)
    read(deep, Limits(max_nesting=DEPTH))


def test_nesting_of_a_trigger():
    trigger = re.compile("(((a)))")
    with refused("max_nesting"):
        grammarc.lazy('root ::= "b"', trigger=trigger, limits=Limits(max_nesting=2))
    assert grammarc.lazy('root ::= "b"', trigger=trigger, limits=Limits(max_nesting=3)).accepts("xab")


def test_nesting_of_schemas_applied_through_references():
    chain = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}]} for n in range(DEPTH)}
    schema = {"$ref": "#/$defs/d0", "$defs": {**chain, f"d{DEPTH}": {"type": "null"}}}
    with refused("max_nesting") as caught:
        grammarc.parse(schema)
    assert caught.value.pointer == "/$defs/d1000"
    grammar = grammarc.parse(schema, limits=Limits(max_nesting=DEPTH + 1))
    assert grammar.accepts("null") and not grammar.accepts("1")


def test_nesting_of_python_objects():
    for depth in (600, 50_000):
        with refused("max_nesting"):
            grammarc.parse(deep_schema(depth))
        with refused("max_nesting"):
            grammarc.ToolCalls([{"name": "f", "parameters": deep_schema(depth)}], format="hermes")
    limits, value = Limits(max_nesting=2_000), '{"a": ' * 600 + "1" + "}" * 600
    assert grammarc.parse(deep_schema(600), limits=limits).accepts(value)
    tools = grammarc.ToolCalls(
        [{"name": "f", "parameters": deep_schema(600)}], format="hermes", limits=limits
    )
    assert tools.grammar.accepts(f'<tool_call>\n{{"name": "f", "arguments": {value}}}\n</tool_call>')


def test_a_fault_deep_in_a_schema_is_placed():
    text = '{"items":\n' * 900 + '{"type": "nul"}' + "}" * 900
    with pytest.raises(grammarc.GrammarError, match="unknown type") as caught:
        grammarc.parse(text, syntax="json-schema")
    assert (caught.value.line, caught.value.pointer) == (901, "/items" * 900 + "/type")


def test_terminal_length():
    text = 'start: A\nA: B B\nB: "abc" "d"'
    with refused("max_terminal_length") as caught:
        grammarc.parse(text, syntax="lark", limits=Limits(max_terminal_length=15))
    assert caught.value.line == 2
    assert grammarc.parse(text, syntax="lark", limits=Limits(max_terminal_length=16)).accepts("abcdabcd")


def test_template_instances():
    text = 'start: t{"a"} t{"b"} t{"a"}\nt{x}: x x'
    with refused("max_template_instances"):
        grammarc.parse(text, syntax="lark", limits=Limits(max_template_instances=1))
    assert grammarc.parse(text, syntax="lark", limits=Limits(max_template_instances=2)).accepts("aabbaa")


def test_sentence_length():
    grammar = grammarc.parse('root ::= "a"{5}')
    for strategy in (sentences, near_misses):
        with refused("max_sentence_length"):
            strategy(grammar, limits=Limits(max_sentence_length=4))
    assert find(sentences(grammar, limits=Limits(max_sentence_length=5)), bool) == "aaaaa"


def test_budget_work():
    # The shortest text has four tokens, and only a search finds the longer text of one.
    text, vocabulary = 'root ::= "abcd" | "xxxxxx"', byte_vocabulary("xxxxxx")
    with pytest.raises(grammarc.BudgetError, match="4 tokens are enough"):
        grammarc.compile(text, vocabulary, limits=Limits(max_budget_work=0)).matcher(max_tokens=1)
    assert grammarc.compile(text, vocabulary).matcher(max_tokens=1).advance(256)
