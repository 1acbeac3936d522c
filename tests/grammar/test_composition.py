"""`sequence`, `one_of`, `repeat` and `substring`, against the sets of texts that they should make."""

import enum
import itertools
import pickle
import random
import re
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

import grammarc
from grammarc import one_of, repeat, sequence, substring
from grammarc.compiling.cache import compile_cached
from support.exactness import check_against_reference, walks
from support.expression_grammars import SHORT_TEXTS, expression_grammars
from support.masks import allowed, byte_vocabulary, every_word_vocabulary, feed

TEXTS = [text for text in SHORT_TEXTS if len(text) <= 5]
VOCABULARY = every_word_vocabulary("ab", 3)


def sentences(part):
    return {part} if isinstance(part, str) else set(filter(part.accepts, TEXTS))


def joined(*languages):
    texts = {""}
    for language in languages:
        texts = {first + second for first in texts for second in language if len(first + second) <= 5}
    return texts


@st.composite
def compositions(draw):
    """A grammar and its short sentences. Every part calls its rules root and x, and may be used again."""
    parts = [
        draw(expression_grammars()),
        draw(expression_grammars()),
        *draw(st.sampled_from([["a", ""], ["ba"]])),
    ]
    made = [(part, sentences(part)) for part in parts]
    for _ in range(draw(st.integers(1, 3))):
        (first, ones), (second, others) = draw(st.sampled_from(made[::-1])), draw(st.sampled_from(made))
        least, most = draw(st.sampled_from([(0, None), (1, None), (2, 3), (0, 0), (0, 1), (1, 1)]))
        counts = range(least, 12 if most is None else most + 1)
        repeated = set().union(*(joined(*([ones, others] * count)[:-1]) for count in counts))
        ways = [
            (sequence(first, second), joined(ones, others)),
            (one_of(first, second), ones | others),
            (repeat(first, minimum=least, maximum=most, separator=second), repeated),
        ]
        made.append(draw(st.sampled_from(ways)))
    return made[-1]


@given(compositions())
def test_a_composition_has_the_sentences_that_its_parts_make(made):
    grammar, expected = made
    assert sentences(grammar) == expected
    assert sentences(pickle.loads(pickle.dumps(grammar))) == expected


@settings(max_examples=15)
@given(compositions(), walks)
def test_the_masks_of_a_composition(tmp_path_factory, made, choices):
    check_against_reference(made[0], VOCABULARY, choices, tmp_path_factory.getbasetemp())


def test_each_part_keeps_its_own_whitespace():
    record = grammarc.parse({"type": "array", "items": {"type": "integer"}})
    words = grammarc.parse('start: "a"+\n%ignore " "', syntax="lark")
    grammar = sequence("<", record, "|", words, "|", grammarc.parse("^[0-9]+$", syntax="regex"), ">")
    assert grammar.accepts("<[1, 2]| a a |12>")
    assert not any(map(grammar.accepts, ["< [1]|a|1>", "<[1]|a| 1>", "<[1]|a|1> "]))


def test_keys_in_any_order_survive_embedding():
    schema = {"properties": {key: {"type": "null"} for key in "abcdefgh"}, "required": ["a", "h"]}
    grammar = repeat(grammarc.parse({"type": "object", **schema}, key_order="any"), separator="\n")
    matcher = grammarc.compile(grammar, byte_vocabulary(), precompute=False).matcher()
    assert feed(matcher, '{"h":null,"a":null}\n{"c":null,"a":null')
    assert not feed(matcher, "}")


def test_a_str_is_only_text():
    class Table(str, enum.Enum):  # noqa: UP042 (this kind prints as its name)
        USERS = "users"

    texts = ['root ::= "a"', "a|b", "\\n", "<tag>", "\0"]
    grammar = one_of(*texts, Table.USERS)
    assert all(map(grammar.accepts, [*texts, "users"]))
    assert not any(map(grammar.accepts, ["a", "\n", ""]))
    vocabulary = byte_vocabulary(special=["<tag>"])
    assert max(allowed(grammarc.compile(grammar, vocabulary).matcher(), vocabulary)) < 256


def test_an_end_token_of_a_part_can_only_come_last():
    vocabulary, ended = byte_vocabulary(), grammarc.parse('root ::= "a" <end>?')
    matcher = grammarc.compile(sequence(ended, "b", ended), vocabulary).matcher()
    assert feed(matcher, "a") and allowed(matcher, vocabulary) == {ord("b")}
    assert feed(matcher, "ba") and allowed(matcher, vocabulary) == set(vocabulary.end_tokens)
    with pytest.raises(grammarc.GrammarError, match="end token before its end"):
        grammarc.compile(sequence(grammarc.parse("root ::= <end>"), "b"), vocabulary)


def test_a_token_that_one_part_lists_is_spelled_out_by_the_others():
    vocabulary = byte_vocabulary("ab")
    matcher = grammarc.compile(sequence("ab", grammarc.parse("root ::= <[256]>")), vocabulary).matcher()
    assert allowed(matcher, vocabulary) == {ord("a")}
    assert feed(matcher, "ab") and allowed(matcher, vocabulary) == {256}


def test_errors_warnings_and_imports_are_those_of_the_parts(tmp_path):
    (tmp_path / "lib.lark").write_text('x: "x"')
    (tmp_path / "a.lark").write_text("start: x\n%import .lib.x")
    (tmp_path / "b.gbnf").write_text('root ::= "a"\nroot ::= "b" <lost>')
    with pytest.warns(grammarc.GrammarWarning):
        warned = grammarc.parse(tmp_path / "b.gbnf")
    grammar = one_of(sequence(grammarc.parse(tmp_path / "a.lark"), warned), warned)
    assert (grammar.warnings, grammar.imports) == (warned.warnings, (tmp_path / "lib.lark",))
    with pytest.raises(grammarc.GrammarError, match=r"b\.gbnf:2:14: <lost> is not a single token"):
        grammarc.compile(grammar, byte_vocabulary())
    endless = grammarc.parse('root ::= loop\nloop ::= "a" loop')
    with pytest.raises(grammarc.GrammarError, match=r"2:1: .* the rule loop can never end"):
        grammarc.compile(sequence("a", endless), byte_vocabulary())


def test_a_grammar_built_up_in_a_loop():
    grammar = sequence()
    for _ in range(3000):
        grammar = sequence(grammar, "a")
    compiled = grammarc.compile(pickle.loads(pickle.dumps(grammar)), byte_vocabulary(), precompute=False)
    assert feed(matcher := compiled.matcher(), "a" * 3000) and matcher.is_complete
    assert not feed(matcher, "a")


def test_a_part_is_held_once_however_it_is_reached():
    grammar = grammarc.parse('root ::= "x"')
    for _ in range(40):
        grammar = one_of(sequence("a", grammar), sequence("b", grammar))
    assert len(grammar.rules) == 1 + 3 * 40
    assert grammar.accepts("ab" * 20 + "x")


def test_very_many_parts():
    parts = [
        sequence(f"name{number}", ";") if number % 10 == 0 else f"name{number}" for number in range(10_000)
    ]
    matcher = grammarc.compile(one_of(*parts), byte_vocabulary(), precompute=False).matcher()
    assert feed(matcher, "name9990") and not matcher.is_complete
    assert feed(matcher, ";") and matcher.is_complete


def test_a_large_count_is_not_unrolled():
    grammar = repeat("ab", minimum=3, maximum=10**9, separator=",")
    assert grammarc.compile(grammar, byte_vocabulary()).contents.automaton.edge_starts.size < 30
    assert grammar.accepts("ab,ab,ab") and not grammar.accepts("ab,ab")


def test_the_cache_tells_compositions_apart():
    vocabulary = byte_vocabulary()
    for text in "aba":
        compiled = compile_cached(sequence(one_of(text), "!"), vocabulary)
        assert allowed(compiled.matcher(), vocabulary) == {ord(text)}


@pytest.mark.parametrize("seed", range(30))
def test_substring_has_every_run_and_no_other(seed):
    rng = random.Random(seed)
    document = "".join(rng.choices("ab ", k=rng.randint(1, 14)))
    cuts = [
        at for at in range(len(document) + 1) if not re.fullmatch(r"\w\w", document[max(at - 1, 0) : at + 1])
    ]
    runs = {document[start:end] for start, end in itertools.combinations(range(len(document) + 1), 2)}
    candidates = {"", *runs, *(run + letter for run in runs for letter in "ab ")}
    assert set(filter(substring(document).accepts, candidates)) == runs
    whole = {document[start:end] for start, end in itertools.combinations(cuts, 2)}
    assert set(filter(substring(document, words=True).accepts, candidates)) == whole


@pytest.mark.parametrize("words", [False, True])
def test_the_masks_of_a_substring(tmp_path, words):
    grammar = substring("ab abé,aab b😀a", words=words)
    for seed in range(3):
        check_against_reference(grammar, VOCABULARY, random.Random(seed).choices(range(1000), k=8), tmp_path)


def test_a_word_keeps_its_marks():
    grammar = substring("cafe\u0301 हिन्दी", words=True)
    assert grammar.accepts("cafe\u0301") and grammar.accepts("हिन्दी")
    assert not grammar.accepts("cafe") and not grammar.accepts("ह")


@pytest.mark.parametrize("document", ["a" * 2000, "a" + "b" * 2000, "".join(map("{:b}".format, range(300)))])
def test_substring_is_linear_in_the_document(document):
    grammar = substring(document)
    assert len(grammar.rules[grammar.root].body.edges) <= 3 * len(document)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (one_of, "no parts"),
        (lambda: one_of(["a", "b"]), r"one_of\(\*items\)"),
        (lambda: sequence("a", {"type": "null"}), "grammarc.parse first"),
        (lambda: sequence(Path("a.gbnf")), "grammarc.parse first"),
        (lambda: sequence(b"a"), "not bytes$"),
        (lambda: one_of("a\ud800"), "lone surrogate U.D800 at index 1"),
        (lambda: repeat("a", minimum=3, maximum=2), "more than maximum"),
        (lambda: repeat("a", minimum=-1), "at least 0"),
        (lambda: repeat("a", maximum=2**40), "at most"),
        (lambda: repeat("a", separator=None), "separator must be"),
        (lambda: substring(""), "empty"),
        (lambda: substring(["a"]), "must be a str"),
        (lambda: substring("a", words="yes"), "True or False"),
    ],
)
def test_a_bad_argument_is_named(make, message):
    with pytest.raises(grammarc.ArgumentError, match=message):
        make()
