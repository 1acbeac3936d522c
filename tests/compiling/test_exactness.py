"""Every bit of every mask, against the plain reference."""

import pytest
from hypothesis import given, settings, strategies as st

import grammarc
from grammarc.grammar import Grammar, Rule, expressions as ex
from grammarc.grammar.source import Source
from grammarc_fuzz import Reference, grammars, vocabularies
from support.exactness import check_against_reference, walks
from support.masks import allowed, byte_vocabulary, every_word_vocabulary

SCHEMAS = [
    {"type": "string"},
    {"type": "number"},
    {"type": "integer", "minimum": 7},
    {"type": "string", "format": "date"},
    {"type": "array", "items": {"type": "string", "maxLength": 3}},
    {"properties": {"a": {"type": "integer"}}},
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("exactness")


@pytest.mark.slow
@settings(max_examples=3 * settings().max_examples)
@given(grammars(), vocabularies(), walks)
def test_grammars_over_text(folder, text, vocabulary, choices):
    check_against_reference(grammarc.parse(text), vocabulary, choices, folder)


@pytest.mark.slow
@settings(max_examples=3 * settings().max_examples)
@given(grammars(tokens=True), vocabularies(), walks)
def test_grammars_with_token_terminals(folder, text, vocabulary, choices):
    check_against_reference(grammarc.parse(text), vocabulary, choices, folder)


labels = st.sampled_from(
    [ex.Text("a"), ex.Text("b"), ex.Text("aé"), ex.ANY_CHARACTER, ex.RuleReference("loop"), ex.Token("<end>")]
)
graphs = st.builds(
    ex.Graph,
    st.lists(st.tuples(st.integers(0, 3), labels, st.integers(0, 3)), min_size=3, max_size=9).map(tuple),
    st.frozensets(st.integers(0, 3), min_size=1),
    st.none() | st.integers(0, 14),
)


@settings(max_examples=2 * settings().max_examples)
@given(graphs, vocabularies(missing_bytes=False), walks)
def test_graphs_with_a_bound_on_their_length(folder, graph, vocabulary, choices):
    rules = {
        "root": Rule(ex.sequence(ex.RuleReference("graph"), ex.optional(ex.Text("c")))),
        "graph": Rule(graph),
        "loop": Rule(ex.choice(ex.sequence(ex.RuleReference("graph"), ex.Text("b")), ex.Text("c"))),
    }
    check_against_reference(Grammar(rules, "root", "gbnf", Source("")), vocabulary, choices, folder)


# Whole characters of each length, and bytes that begin, continue or can be no character.
FRAGMENTS = [
    *(text.encode() for text in 'abZ7 "\\\n\r<>~\0é中\ud7ff😀'),
    b"\xe4",
    b"\xb8",
    b"\xed\xa0",
    b"\xf4\x90",
    b"\xc0",
]
MEMBERS = [
    "a",
    "a-z",
    "A-Z0-9",
    " ",
    '\\"',
    "\\\\",
    "\\n",
    "\\r\\n",
    "<",
    "<>",
    "\\x00-\\x1F",
    "é",
    "\\u0080-\\uFFFF",
    "😀",
]
classes = st.builds(
    lambda sign, members: f"[{sign}{''.join(members)}]",
    st.sampled_from(["^", "^", ""]),
    st.lists(st.sampled_from(MEMBERS), min_size=1, max_size=4),
)
loops = st.builds(
    str.format,
    st.sampled_from(["root ::= {}* {}", 'root ::= x+ "b"\nx ::= {}+ | "<" x {}', "root ::= {}{{0,40}} {}*"]),
    classes,
    classes,
)
fragment_tokens = st.lists(
    st.lists(st.sampled_from(FRAGMENTS), min_size=2, max_size=5).map(b"".join), min_size=30
)


@given(loops, fragment_tokens, walks)
def test_subtrees_that_a_loop_accepts_whole(folder, text, longer, choices):
    # These make subtrees large enough to be passed over.
    pieces = [
        start + piece for start in (b"", b"a", b"aa", b"\xc3", "é".encode(), b"\xe4\xb8") for piece in longer
    ]
    pieces += (bytes([byte]) for byte in range(256))
    vocabulary = grammarc.Vocabulary([*pieces, b""], end_tokens=[len(pieces)])
    check_against_reference(grammarc.parse(text), vocabulary, choices[:3], folder)


def test_a_loop_is_walked_by_its_stops_which_grammars_share():
    vocabulary, stops = every_word_vocabulary('aé"', 5), []
    for text in ('root ::= [^"]* "\\""', 'root ::= "a" [^"]+ "\\"a"'):
        grammar = grammarc.parse(text)
        matcher = grammarc.compile(grammar, vocabulary, precompute=False).matcher()
        assert allowed(matcher, vocabulary) == Reference(grammar, vocabulary).allowed([])
        stops.append(matcher._engine._stops)
    assert stops[0] is stops[1] and stops[0].struct.starts.size == 1


@settings(max_examples=settings().max_examples // 4)
@given(st.lists(st.sampled_from(SCHEMAS), min_size=2, max_size=3), vocabularies(), walks)
def test_compiles_that_follow_others(folder, schemas, vocabulary, choices):
    """The rules that schemas have in common were last lowered for other grammars and vocabularies."""
    for schema in schemas:
        grammarc.compile(schema, byte_vocabulary(), precompute=False)
    check_against_reference(grammarc.parse(schemas[0]), vocabulary, choices[:4], folder)


# 22,000 tokens: enough that walks of subtrees are split and memoized, and token sets share bitsets.
LARGE = every_word_vocabulary("abcé", 7)


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 3)
@given(grammars(), walks)
def test_a_large_vocabulary(text, choices):
    grammar = grammarc.parse(text)
    reference, tokens = Reference(grammar, LARGE), []
    if not reference.allowed([]):
        return
    matcher = grammarc.compile(grammar, LARGE).matcher()
    for choice in choices[:4]:
        expected = sorted(reference.allowed(tokens))
        assert sorted(allowed(matcher, LARGE)) == expected
        tokens.append(expected[choice % len(expected)])
        assert matcher.advance(tokens[-1])


@pytest.mark.parametrize(
    "text",
    [
        'root ::= [abé]{12,40} "c" [ab]*',
        'root ::= ([ab]+ "c"?){0,12} "é"',
        'root ::= ("a" | "aa" | [bé]){20} "c"',
        'root ::= ([ab]{33,35} "c"){9,}',
    ],
)
def test_counts_on_the_way_to_both_bounds(text):
    grammar = grammarc.parse(text)
    matcher, reference, tokens = grammarc.compile(grammar, LARGE).matcher(), Reference(grammar, LARGE), []
    for byte in b"aab" * 14:
        assert allowed(matcher, LARGE) == reference.allowed(tokens)
        if not matcher.advance(byte):
            break
        tokens.append(byte)
    assert len(tokens) >= 20
