"""The strategies: what they give is right, they find things, and they shrink well."""

from random import Random

import pytest
from hypothesis import Phase, find, given, settings, strategies as st

import grammarc
from grammarc_fuzz import Reference, near_misses, sentences, token_paths
from support.expression_grammars import JSON, chain
from support.masks import byte_vocabulary

GRAMMAR = grammarc.parse(JSON)
SYNTAXES = {
    "gbnf": JSON,
    "lark": 'start: NAME "=" value\nvalue: NAME | "[" value+ "]"\nNAME: /[a-z]+/\n%ignore " "',
    "regex": r"(ab|c\d){1,3}é?",
    "json-schema": '{"type": "array", "items": {"type": "string", "pattern": "^a+b", "maxLength": 4}}',
}
# Only the check on speed stays off, as the tests share their machine.
quick = settings(max_examples=30)


def smallest(strategy, condition):
    searching = settings(max_examples=500, database=None, phases=[Phase.generate, Phase.shrink])
    return find(strategy, condition, settings=searching, random=Random(0))


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_sentences_are_accepted_and_near_misses_are_not(syntax):
    grammar = grammarc.parse(SYNTAXES[syntax], syntax=syntax)

    @quick
    @given(sentences(grammar), near_misses(grammar))
    def check(sentence, miss):
        assert grammar.accepts(sentence)
        assert not grammar.accepts(miss)

    check()


@quick
@given(near_misses(grammarc.parse('root ::= "cat"')))
def test_a_near_miss_is_one_edit_away(miss):
    def without_one(text):
        return [text[:index] + text[index + 1 :] for index in range(len(text))]

    is_replaced = len(miss) == 3 and sum(a != b for a, b in zip(miss, "cat", strict=True)) == 1
    assert is_replaced or miss in without_one("cat") or "cat" in without_one(miss)


@quick
@given(near_misses(grammarc.parse('root ::= [^"]*')))
def test_a_lenient_grammar_has_near_misses(miss):
    assert miss.count('"') == 1


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (lambda text: True, "0"),
        (lambda text: "null" in text, "null"),
        (lambda text: text.startswith("[") and "{" in text, "[{}]"),
        (lambda text: "\\u" in text, '"\\uaaaa"'),
        (lambda text: text.startswith('{"'), '{"":0}'),
    ],
)
def test_sentences_shrink_to_the_minimum(condition, expected):
    assert smallest(sentences(GRAMMAR), condition) == expected


def test_sentences_of_one_rule():
    assert smallest(sentences(GRAMMAR, rule="pair"), lambda text: True) == '"":0'
    lark = grammarc.parse(SYNTAXES["lark"], syntax="lark")
    assert smallest(sentences(lark, rule="value"), lambda text: "[" in text) == "[a]"
    with pytest.raises(grammarc.ArgumentError, match="did you mean pair"):
        sentences(GRAMMAR, rule="pairs")


@pytest.mark.parametrize(
    "text",
    [
        'root ::= root root root root | "(" root ")" | "a"',
        'root ::= root root | ""',
        "root ::= [ab]{5000}",
        chain(3000),
    ],
    ids=["bushy", "empty", "long", "deep"],
)
def test_recursive_and_long_grammars_pass_the_health_checks(text):
    grammar = grammarc.parse(text)
    shortest = smallest(sentences(grammar, size=0), lambda text: True)

    @settings(max_examples=20)
    @given(sentences(grammar))
    def check(sentence):
        assert len(shortest) <= len(sentence) <= len(shortest) + 83

    check()


def test_token_paths_are_sentences_in_odd_tokenizations():
    grammar = grammarc.parse('root ::= <t> ("é" | "ab" root)+')
    vocabulary = byte_vocabulary("é", "ab", "éa", special=["<t>"])
    paths, reference = token_paths(grammarc.compile(grammar, vocabulary)), Reference(grammar, vocabulary)

    @quick
    @given(paths)
    def check(path):
        assert reference.is_finished(path)

    check()
    assert vocabulary.decode(smallest(paths, lambda path: True)) == "<t>é<end>"
    assert smallest(paths, lambda path: 0xC3 in path)[1:3] == [0xC3, 0xA9]
    assert vocabulary.decode(smallest(paths, lambda path: 258 in path)) == "<t>éab<t>é<end>"


@pytest.mark.parametrize("strategy", [sentences, near_misses, token_paths])
def test_text_is_not_taken_for_a_grammar(strategy):
    with pytest.raises(grammarc.ArgumentError, match="see grammarc"):
        strategy('root ::= "a"')


@settings(max_examples=5)
@given(st.data())
def test_numeric_tokens_are_written_with_a_vocabulary(data):
    grammar = grammarc.parse("root ::= <[97-98]>")
    assert data.draw(sentences(grammar, vocabulary=byte_vocabulary())) in ("a", "b")
