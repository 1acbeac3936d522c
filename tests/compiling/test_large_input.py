"""Large and awkward input, at sizes past any recursion limit; tests/benchmarks/hostile.py goes further."""

import pytest

import grammarc
from grammarc_runtime.kernels import matching
from support import hostile
from support.masks import allowed, byte_vocabulary, feed

VOCABULARY = byte_vocabulary("xx", "xxxx", "..", "aa")
END = VOCABULARY.end_tokens[0]
SIZES = {
    hostile.literal_choices: 2_000,
    hostile.lark_choices: 1_200,
    hostile.schema_enum: 2_000,
    hostile.chain_of_rules: 1_500,
    hostile.chain_of_first_calls: 1_500,
    hostile.schema_properties: 200,
    hostile.large_count: 1_000_000,
    hostile.nested_counts: 1_000_000,
    hostile.nested_grammar: 2_000,
    hostile.nested_regex: 1_000,
    hostile.nested_lark: 1_000,
    hostile.nested_schema: 499,
    hostile.nested_applicators: 499,
    hostile.exponential_regex: 30,
    hostile.nested_text: 10_000,
    hostile.long_output: 20_000,
    hostile.ambiguous_pairs: 150,
    hostile.ambiguous_stars: 150,
    hostile.ambiguous_counts: 2_000,
}


@pytest.mark.parametrize("case", SIZES)
def test_the_sentence_is_allowed(case):
    syntax, grammar, text = case(SIZES[case])
    matcher = grammarc.compile(grammar, VOCABULARY, syntax=syntax).matcher()
    assert feed(matcher, text[:-1])
    assert ord(text[-1]) in allowed(matcher, VOCABULARY)
    assert feed(matcher, text[-1]) and END in allowed(matcher, VOCABULARY)
    assert not matcher.advance(0xFF)


def test_a_count_of_a_million_is_exact_and_small():
    compiled = grammarc.compile('root ::= "x"{999998,1000000}', VOCABULARY)
    assert compiled.describe()["automaton"]["states"] < 10
    matcher = compiled.matcher()
    assert all(matcher.advance(257) for _ in range(249_999))
    for expected in {120, 256, 257}, {120, 256}, {120, 256, END}, {120, END}:
        assert allowed(matcher, VOCABULARY) == expected
        assert matcher.advance(120)
    assert allowed(matcher, VOCABULARY) == {END}


def test_a_large_repeat_of_nothing_is_not_unrolled():
    limits = grammarc.Limits(max_states=100)
    compiled = grammarc.compile('root ::= "a"{0}{0,1000000} "b"', VOCABULARY, limits=limits)
    assert allowed(compiled.matcher(), VOCABULARY) == {ord("b")}


def test_limits_refuse_by_name():
    with pytest.raises(grammarc.LimitError, match="max_states = 1,000"):
        grammarc.compile(hostile.literal_choices(500)[1], VOCABULARY, limits=grammarc.Limits(max_states=1000))
    with pytest.raises(grammarc.LimitError, match="max_regex_states = 500"):
        limits = grammarc.Limits(max_regex_states=500)
        grammarc.compile(hostile.exponential_terminal(30)[1], VOCABULARY, syntax="lark", limits=limits)


def test_forced_bytes_stops_early_on_a_very_ambiguous_grammar():
    forced = grammarc.compile('root ::= ("a" | "aa"){100000}', VOCABULARY).matcher().forced_bytes()
    assert 100 < len(forced) < 65_536 and set(forced) == {ord("a")}


def test_memory_stays_under_the_cap_for_forks_of_one_matcher():
    cap = 50_000
    grammar = 'root ::= ("(" root ")" | "[" root "]")*'
    template = grammarc.compile(grammar, VOCABULARY, limits=grammarc.Limits(max_cache_bytes=cap)).matcher()
    assert feed(template, "[[")
    largest, engines = 0, []
    for number in range(3000):
        matcher = template.fork()
        assert feed(matcher, f"{number:012b}"[::-1].translate({48: "(", 49: "["}))
        largest = max(largest, matching.memory_used(matcher._address))
        engines.append(matcher._engine)
    assert len(set(engines)) > 5 and largest < 2 * cap
