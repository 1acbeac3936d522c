import random
import re

import pytest

from grammarc import LimitError, Limits
from grammarc.grammar.expressions import NOTHING, Characters, Graph
from grammarc.regular.dfa import Dfa
from grammarc.regular.regex.language import regex_dfa
from support.regexes import random_regex, texts_up_to

TEXTS = texts_up_to(3, "ab-\n")


def dfa(pattern):
    return regex_dfa(pattern, limits=Limits())


@pytest.mark.parametrize("seed", range(30))
def test_set_operations_agree_with_re_and_give_canonical_results(seed):
    rng = random.Random(seed)
    one, two = (random_regex(rng, 2, assertions=False) for _ in range(2))
    first, second = dfa(one), dfa(two)
    both, either, other = first.intersect(second), first.union(second), first.complement()
    for text in TEXTS:
        in_one, in_two = bool(re.fullmatch(one, text)), bool(re.fullmatch(two, text))
        assert (both.matches(text), either.matches(text)) == (in_one and in_two, in_one or in_two)
        assert other.matches(text) != in_one
    assert either == dfa(f"{two}|{one}") == other.intersect(second.complement()).complement()
    assert first.intersect(other) == Dfa.nothing()
    assert first.union(other) == Dfa.anything()


def test_equal_languages_are_equal_and_minimal():
    assert len({dfa("(a|b)*"), dfa("(a*b*)*"), dfa("[ab]*?")}) == 1
    assert len(dfa("[ab]*a[ab]{3}").transitions) == 16
    assert Dfa.of_strings(["to", "tea", "", "to"]) == dfa("|t(o|ea)")


def test_shortest_is_short_and_readable():
    assert dfa(r"[^a]{2}|xyz").shortest() == "bb"
    assert dfa(r"\d+\s").shortest() == "0 "
    assert dfa("a*").shortest() == ""
    assert dfa("a(?=b)").shortest() is None


def test_surrogates_are_in_no_language():
    assert dfa("\ud800").is_empty
    assert Dfa.of_strings(["\ud800"]).is_empty
    assert not Dfa.anything().matches("\ud800")


def test_the_builder_trims_and_stops_at_the_limit():
    def count_up(number):
        return [(((97, 97),), number + 1)]

    assert Dfa.build(0, lambda n: count_up(n) if n < 9 else [], lambda n: n == 2) == dfa("aa")
    with pytest.raises(LimitError, match="counting needs more than max_regex_states = 5"):
        Dfa.build(0, count_up, bool, limits=Limits(max_regex_states=5), what="counting")


def test_to_expression():
    letter = Characters(((97, 97),))
    assert dfa("a+").to_expression() == Graph(((0, letter, 1), (1, letter, 1)), frozenset({1}))
    assert Dfa.nothing().to_expression() is NOTHING
