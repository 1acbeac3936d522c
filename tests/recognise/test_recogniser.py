"""The recogniser and the analysis of rules, against the plain reference."""

import pytest
from hypothesis import given, strategies as st

import grammarc
from grammarc.grammar import Grammar, Rule
from grammarc.grammar.analysis import productive_rules, reachable_rules, require_sentences
from grammarc.grammar.expressions import NOTHING, Characters, Graph, Repeat, RuleReference, Sequence, Text
from grammarc.grammar.source import Source
from grammarc.recognise import recogniser
from grammarc.recognise.recogniser import find_mismatch
from grammarc_fuzz import grammars, reference
from grammarc_fuzz.generated import ALPHABET

BYTES = grammarc.Vocabulary([*(bytes([byte]) for byte in range(256)), b""], end_tokens=[256])


@st.composite
def graph_grammars(draw):
    """Graphs with and without `max_edges`, which GBNF cannot write. No rule but `root` may be empty."""
    a, b = Text("a"), Characters(((98, 99),))
    never_empty = [
        a,
        b,
        Text("ab"),
        NOTHING,
        RuleReference("x"),
        Sequence((a, RuleReference("root"))),
        Repeat(b, 1, 2),
    ]

    def graph(may_be_empty):
        max_edges = draw(st.none() | st.integers(0, 4))
        empty = [Text(""), RuleReference("root")] if may_be_empty and max_edges is None else []
        edge = st.tuples(st.integers(0, 2), st.sampled_from(never_empty + empty), st.integers(0, 3))
        accepting = draw(st.frozensets(st.integers(0 if may_be_empty else 1, 3), min_size=1))
        return Rule(Graph(tuple(draw(st.lists(edge, min_size=4, max_size=9))), accepting, max_edges))

    return Grammar({"root": graph(True), "x": graph(False)}, "root", "gbnf", Source(""))


def check_a_walk(grammar, alphabet, choices):
    plain, text = reference.Reference(grammar, BYTES), ""
    assert ("root" in productive_rules(grammar)) == bool(plain.allowed([]))
    for choice in choices:
        assert grammar.accepts(text) == plain.is_complete(text.encode())
        viable = [
            c for c in alphabet if (m := find_mismatch(grammar, text + c)) is None or m.offset > len(text)
        ]
        assert viable == [c for c in alphabet if plain.allowed((text + c).encode())]
        if not viable:
            return
        text += viable[choice % len(viable)]


WALKS = st.lists(st.integers(0, 7), min_size=8, max_size=8)


@given(grammars(), WALKS)
def test_agrees_with_the_reference(text, choices):
    check_a_walk(grammarc.parse(text), ALPHABET, choices)


@given(graph_grammars(), WALKS)
def test_agrees_with_the_reference_on_graphs(grammar, choices):
    check_a_walk(grammar, "abc", choices)


@pytest.mark.parametrize(
    ("body", "unit", "count"),
    [
        ('"a" root | ""', "a", 100_000),
        ('root "a" | ""', "a", 100_000),
        ('"a" ("," root)? | root ","', "a,", 200),
        ('root root | "a"', "a", 80),
        ('"a" root*', "a", 60),
        ('("a" | "aa" |){5,1000000}', "a", 3000),
        ('([a-z]+ " "?){0,1000000}', "abc", 3000),
    ],
)
def test_long_texts(body, unit, count):
    grammar = grammarc.parse(f"root ::= {body}")
    assert grammar.accepts(unit * count)
    assert find_mismatch(grammar, unit * count + "!").offset == len(unit) * count


def test_emptying_the_caches_changes_no_answer(monkeypatch):
    monkeypatch.setattr(recogniser, "_MAX_CACHED_ITEMS", 5)
    grammar = grammarc.parse('root ::= "(" root{0,2} ")"')
    assert grammar.accepts("(" * 50 + "()()" + ")" * 50)
    assert find_mismatch(grammar, "(" * 50 + "()()()").offset == 54


@pytest.mark.parametrize(
    ("text", "offset", "expected", "open_rules"),
    [
        ("", 0, ('"["',), ()),
        ("[tx", 2, ('"rue"',), ("value", "root")),
        ("[12x", 3, ("[0-9]", '"]"'), ("number", "value", "root")),
        ("[!", 1, ("[0-9]", '"true"'), ("root",)),
        ("[1]]", 3, ("the end of the text",), ()),
    ],
)
def test_mismatches(text, offset, expected, open_rules):
    grammar = grammarc.parse(
        'root ::= "[" value "]"\nvalue ::= "true" | number | "!" never\nnumber ::= [0-9]+\nnever ::= never'
    )
    mismatch = find_mismatch(grammar, text)
    assert (mismatch.offset, mismatch.expected, mismatch.open_rules) == (offset, expected, open_rules)


@pytest.mark.parametrize("terminal", ["<[3]>", "!<t>"])
def test_tokens_with_no_spelling_need_a_vocabulary(terminal):
    with pytest.raises(grammarc.VocabularyError, match="needs a vocabulary"):
        grammarc.parse(f'root ::= "a" | {terminal}').accepts("a")
    assert grammarc.parse(f'root ::= "a"\nunused ::= {terminal}').accepts("a")


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('root ::= "a" list\nlist ::= "b" list', 2, "the rule list can never end"),
        ('root ::= x\nx ::= "a" y\ny ::= x "b"', 2, "the rule x can never end"),
        ("root ::= x+\nx ::= [^\\x00-\\U0010FFFF]", 2, "the rule x needs a character"),
    ],
)
def test_an_empty_language_is_blamed_on_a_rule(text, line, words):
    with pytest.raises(grammarc.GrammarError, match=f"empty language: {words}") as raised:
        require_sentences(grammarc.parse(text))
    assert raised.value.line == line


def test_long_chains_of_rules():
    chain = "".join(f"r{number} ::= r{number + 1}\n" for number in range(3000))
    grammar = grammarc.parse(f'root ::= r0\n{chain}r3000 ::= "a"\nlost ::= lost')
    assert productive_rules(grammar) == reachable_rules(grammar) == set(grammar.rules) - {"lost"}
    assert grammar.accepts("a")
