"""Counts that stay counts, in each syntax that has regexes, against `re`."""

import json
import random
import re

import pytest

import grammarc
from grammarc.grammar.analysis import reachable_parts
from grammarc.grammar.expressions import Graph
from grammarc.regular.regex import lengths, machine
from grammarc.regular.regex.language import regex_dfa
from grammarc.syntax import read_quietly
from grammarc.syntax.json_schema import shapes
from grammarc.syntax.regex import structure
from support.regexes import random_length_regex, random_regex, seeds, texts_up_to

TEXTS = texts_up_to(3, "ab-\n") + texts_up_to(5, "ab")[15:] + ["a-a-a", "aaa\n", "abab\n", "a\nab"]
LIMITS = grammarc.Limits()


@pytest.fixture
def every_count_is_large(monkeypatch):
    monkeypatch.setattr(lengths, "SHORTEST_COUNT", 1)
    monkeypatch.setattr(lengths, "MAX_UNCOUNTED_STATES", 0)


def graphs(grammar):
    return [part for part in reachable_parts(grammar) if isinstance(part, Graph)]


def is_counted(grammar):
    return any(graph.max_edges is not None for graph in graphs(grammar))


def assert_same(accepts, oracle, pattern):
    assert [text for text in TEXTS if accepts(text) != bool(oracle(text))] == [], pattern


def test_a_regex_agrees_with_fullmatch(every_count_is_large):
    counted = 0
    for seed in seeds(200):
        pattern = random_length_regex(random.Random(seed))
        grammar = read_quietly(pattern, syntax="regex")
        assert_same(grammar.accepts, re.compile(pattern).fullmatch, pattern)
        counted += is_counted(grammar)
    assert counted > 20


def matches_then(pattern, rest):
    return lambda text: (found := re.match(pattern, text)) and re.fullmatch(rest, text[found.end() :])


def test_a_terminal_agrees_with_match(every_count_is_large):
    counted = 0
    for seed in seeds(200):
        pattern = random_length_regex(random.Random(seed))
        if re._parser.parse(pattern).getwidth()[0]:
            grammar = read_quietly(f"start: /{pattern}/ /[^b]/*", syntax="lark")
            assert_same(grammar.accepts, matches_then(pattern, "[^b]*"), pattern)
            counted += is_counted(grammar)
    assert counted > 10


@pytest.mark.parametrize("lexer", ["dynamic", "dynamic_complete"])
def test_a_loop_that_its_ending_overlaps_agrees_with_match(monkeypatch, lexer):
    monkeypatch.setattr(structure, "MAX_UNROLLED_COPIES", 1)
    items, tails = ["[ab]", ".", "(?:a.)", "a"], ["b", "ab", "b+", "(?:a|ab)", "b?-", "b-?"]
    if lexer == "dynamic":
        items, tails = [*items, "(?:(?!ab).)", r"(?:\b.)"], [*tails, "$", "(?=b)", r"\b", "(?<=a)b", "b$"]
    for seed in seeds(120):
        rng = random.Random(seed)
        loop = (
            rng.choice(items) + rng.choice(["{1,2}", "{1,3}", "{2,4}", "{2,}"]) + rng.choice(["", "?", "?"])
        )
        pattern = rng.choice(["", "", "a", "-?", "a?"]) + loop + rng.choice(tails)
        grammar = read_quietly(f"start: /{pattern}/ /[^b]/*", syntax="lark", lexer=lexer)

        def oracle(text, pattern=pattern):
            if not (found := re.match(pattern, text)):
                return False
            shorter = [re.match(pattern, text[:end]) for end in range(found.end())]
            matches = [found, *(shorter if lexer == "dynamic_complete" else ())]
            return any(each and "b" not in text[each.end() :] for each in matches)

        assert_same(grammar.accepts, oracle, pattern)


@pytest.mark.parametrize("when", ["always", "beside another pattern"])
def test_a_schema_pattern_agrees_with_search(monkeypatch, when):
    monkeypatch.setattr(lengths, "SHORTEST_COUNT", 1)
    monkeypatch.setattr(lengths, "MAX_UNCOUNTED_STATES", 0 if when == "always" else 15)
    monkeypatch.setattr(shapes, "_LARGEST_PRODUCT", 0)
    # Shapes are remembered by their limits, and these must not be taken for the usual ones.
    limits, counted = grammarc.Limits(max_states=1_000_000 + len(when)), 0
    for seed in seeds(120):
        rng = random.Random(seed)
        pattern = rng.choice(["^", "^", "^", ""]) + random_length_regex(rng, ["$"]).replace("(?>", "(?:")
        other, holds = "" if when == "always" else "a", rng.random() < 0.7
        keywords = {"pattern": pattern} if holds else {"not": {"pattern": pattern}}
        grammar = read_quietly({"type": "string", "allOf": [keywords, {"pattern": other}]}, limits=limits)
        search = re.compile(pattern.replace("$", r"\Z")).search
        for text in TEXTS:
            assert grammar.accepts(json.dumps(text)) == (bool(search(text)) == holds and other in text), (
                pattern
            )
        counted += is_counted(grammar)
    assert counted > 10


def test_dropping_threads_with_less_room_changes_no_language(monkeypatch):
    for seed in seeds(150):
        rng = random.Random(seed)
        pattern = (
            f"(?:{random_regex(rng, 2)}){rng.choice(['{0,3}', '{2,5}', '{1,4}?'])}{random_regex(rng, 1)}"
        )
        found = []
        for few_rounds in (0, 10):
            monkeypatch.setattr(machine, "_FEW_ROUNDS", few_rounds)
            found.append(regex_dfa(pattern, search=seed % 2 == 0, limits=LIMITS))
        assert found[0] == found[1], pattern


def test_a_minimum_length_gives_the_same_dfa_as_an_intersection():
    for seed in seeds(200):
        rng = random.Random(seed)
        language, least = regex_dfa(random_regex(rng), limits=LIMITS), rng.randrange(7)
        assert language.at_least(least) == language.intersect(regex_dfa(f"(?s).{{{least},}}", limits=LIMITS))


HOST = r"[a-z0-9]{1,60}(\.[a-z0-9]{1,60})*$"


@pytest.mark.parametrize(
    ("pattern", "longest"),
    [
        ("^(?=.{1,250}$)" + HOST, "a." * 124 + "aa"),
        ("^(?!.{256,})" + HOST, "a." * 127 + "a"),
        (r"^(?=.*[a-z])(?=.*\d).{8,3000}$", "1" + "a" * 2999),
        ("^[a-z][a-z0-9-]{0,2000}$", "a" * 2001),
        ("^https?://.{1,2048}$", "http://" + "a" * 2048),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("syntax", ["json-schema", "regex", "lark"])
def test_a_length_is_not_multiplied_out(syntax, pattern, longest):
    source = {
        "json-schema": json.dumps({"pattern": pattern}),
        "lark": f"start: /{pattern.replace('/', '[-]')}/",
    }
    grammar = read_quietly(source.get(syntax, pattern), syntax=syntax)
    spell = {"json-schema": json.dumps, "lark": lambda text: text.replace("/", "-")}.get(syntax, str)
    assert sum(len(graph.edges) for graph in graphs(grammar)) < 400
    assert grammar.accepts(spell(longest))
    assert not grammar.accepts(spell(longest + "a"))


def test_a_lazy_count_is_not_multiplied_out():
    grammar = read_quietly('start: T "!"\nT: /.{1,2000}?<\\/think>/s', syntax="lark")
    assert sum(len(graph.edges) for graph in graphs(grammar)) < 200
    assert grammar.accepts("<" * 2000 + "</think>!")
    assert not grammar.accepts("<" * 2001 + "</think>!")
    assert not grammar.accepts("a</think></think>!")


def test_a_format_does_not_multiply_a_pattern_s_count():
    grammar = read_quietly({"format": "uri", "pattern": "^https?://.{1,500}$"})
    assert grammar.accepts(json.dumps("https://" + "a" * 500))
    assert not grammar.accepts(json.dumps("http://" + "a" * 501))
