"""Budgets on grammars with long counts or many parses, where the work for a mask is reduced and bounded."""

import pickle
import random
from functools import cache

import numpy as np
import pytest
from hypothesis import given, reject, strategies as st

import grammarc
from grammarc_fuzz import Reference, grammars, vocabularies
from grammarc_runtime.kernels import endings as ending_kernels
from grammarc_runtime.masks import endings
from support.masks import allowed, byte_vocabulary, compile_or_reject, every_word_vocabulary, feed

VOCABULARY = every_word_vocabulary("ab ", 5)
WORD = "\nw ::= [ab]{1,6}"
COSTLY = [
    'root ::= (w " "?){60,100}' + WORD,
    'root ::= (w " "?){60,60}' + WORD,
    'root ::= (w " "?){500,}' + WORD,
    'root ::= ((w " "?){9,12} "."?){10,14}' + WORD,
    'root ::= "<" [^>]{900,2000} ">"',
    'root ::= (x | y){40}\nx ::= "a" x "b" | "aab"\ny ::= "a" y " " | "aba" | "ab "',
    'root ::= e "."\ne ::= e e | e " " e | "a" e "b" | [ab]',
    'root ::= "." | "a" root "a" | "b" root "b" | " " root " "',
]


@cache
def saved(text, max_table_bytes):
    limits = grammarc.Limits(max_table_bytes=max_table_bytes, max_budget_work=10**7)
    return pickle.dumps(grammarc.compile(text, VOCABULARY, limits=limits))


def fresh(text, max_table_bytes=0):
    return pickle.loads(saved(text, max_table_bytes))


def tightest(compiled):
    with pytest.raises(grammarc.BudgetError) as refusal:
        compiled.matcher(max_tokens=0)
    return refusal.value.needed


def effort_of(matcher):
    machine = matcher._engine._machine
    return machine.work + machine.stacks.overhead


def items_of(matcher):
    """How many items the matcher's state has, with those of the sets directly beneath them."""
    sets = matcher._engine._machine.stacks.sets
    starts, values = sets.starts.copy(), sets.values.copy()
    beneath = values[starts[matcher._state] : starts[matcher._state + 1]] & 0xFFFFFFFF
    return beneath.size + np.diff(starts)[beneath].sum()


def walk(compiled, budget, rng):
    """Choose from the masks at random, never stopping early, and check each promise. Returns the masks."""
    vocabulary, masks = compiled.vocabulary, []
    matcher, free, spent = compiled.matcher(max_tokens=budget), compiled.matcher(), 0
    while not matcher.is_finished:
        was_forced, mask, whole = matcher.forced, allowed(matcher, vocabulary), allowed(free, vocabulary)
        assert mask and mask <= whole and matcher.forced == (was_forced or mask != whole)
        assert all(matcher.fork().advance(token) for token in rng.sample(sorted(mask), min(len(mask), 8)))
        token = rng.choice(sorted(mask - set(vocabulary.end_tokens) or mask))
        spent += token not in vocabulary.end_tokens or matcher.names_end_token(token)
        assert matcher.advance(token) and free.advance(token)
        masks.append(mask)
    assert spent <= budget
    matcher.rollback(rng.randint(1, len(masks)))
    assert allowed(matcher, vocabulary) == masks[len(matcher.tokens)]
    assert pickle.loads(pickle.dumps(matcher)).tokens == matcher.tokens
    return masks


@pytest.fixture(params=[None, 20_000, 0], ids=["usual", "cut short", "no effort"])
def allowance(request, monkeypatch):
    if request.param is not None:
        monkeypatch.setattr(endings, "SUCCESSORS_EFFORT", request.param)
        monkeypatch.setattr(endings, "ENDINGS_EFFORT", request.param)


@pytest.mark.parametrize("text", COSTLY)
@pytest.mark.parametrize("spare", [0, 12])
def test_walks_finish_and_repeat_whatever_is_memoized(text, spare, allowance):
    cold, warm = fresh(text), fresh(text)
    budget = tightest(fresh(text)) + spare
    walk(warm, budget + 7, random.Random(1))
    first = walk(warm, budget, random.Random(2))
    assert first == walk(cold, budget, random.Random(2)) == walk(warm, budget, random.Random(2))


@given(
    grammars(tokens=True), vocabularies(), st.integers(0, 12), st.sampled_from([0, 700, 3000]), st.randoms()
)
def test_any_grammar_finishes_however_little_effort_a_mask_gets(text, vocabulary, budget, effort, rng):
    compiled = compile_or_reject(text, vocabulary, limits=grammarc.Limits(max_budget_work=10**6))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(endings, "SUCCESSORS_EFFORT", effort)
        patch.setattr(endings, "ENDINGS_EFFORT", effort)
        try:
            compiled.matcher(max_tokens=budget)
        except grammarc.BudgetError:
            reject()
        walk(compiled, budget, rng)


@pytest.mark.parametrize("text", COSTLY[:5])
def test_a_long_count_loses_no_token_while_there_is_room(text):
    compiled = fresh(text)
    matcher, free = compiled.matcher(max_tokens=tightest(compiled) + 12), compiled.matcher()
    for byte in b"<ab ab" if "<" in text else b"ab ab":
        assert allowed(matcher, VOCABULARY) == allowed(free, VOCABULARY)
        assert matcher.advance(byte) and free.advance(byte)
    assert not matcher.forced


def test_a_long_count_needs_about_as_many_tokens_as_it_could():
    # One more token for each stop, where five bytes a token do not come out even.
    assert 200 <= tightest(fresh("root ::= [ab]{1000}")) <= 202


def test_the_effort_of_a_mask_does_not_grow_with_the_count():
    efforts = []
    for count in (1000, 100_000):
        compiled = grammarc.compile(f'root ::= (w " "?){{{count},}}' + WORD, VOCABULARY)
        allowed(compiled.matcher(), VOCABULARY)
        matcher = compiled.matcher(max_tokens=count // 2)
        before = effort_of(matcher)
        assert allowed(matcher, VOCABULARY)
        efforts.append(effort_of(matcher) - before)
    assert 0 < efforts[1] < 2 * efforts[0]


def test_a_mask_that_is_cut_short_keeps_to_its_allowance_and_to_the_lowest_ids(monkeypatch):
    vocabulary = every_word_vocabulary("ab ", 8)
    compiled = grammarc.compile(COSTLY[-1], vocabulary, limits=grammarc.Limits(max_table_bytes=0))
    whole = sorted(allowed(compiled.matcher(), vocabulary))
    monkeypatch.setattr(endings, "SUCCESSORS_EFFORT", 300_000)
    monkeypatch.setattr(endings, "ENDINGS_EFFORT", 100_000)
    matcher = compiled.matcher(max_tokens=8)
    before = effort_of(matcher)
    mask = allowed(matcher, vocabulary)
    assert effort_of(matcher) - before < 500_000
    assert set(whole[:40]) < mask < set(whole) and matcher.forced


def test_a_long_ending_is_followed_in_short_calls(monkeypatch):
    compiled = grammarc.compile("root ::= [ab]{100000}", VOCABULARY)
    free, measure, efforts = compiled.matcher(), ending_kernels.measure_endings, [0]

    def watched(*arguments):
        outcome = measure(*arguments)
        efforts.append(effort_of(free))
        return outcome

    monkeypatch.setattr(ending_kernels, "measure_endings", watched)
    compiled.matcher(max_tokens=30_000)
    assert efforts[-1] > 10_000_000 and np.diff(efforts).max() < 1_100_000


def test_an_ending_too_long_to_follow_is_refused_and_its_bytes_are_enough():
    limits = grammarc.Limits(max_budget_work=10**6)
    compiled = grammarc.compile("root ::= [ab]{2000000000}", VOCABULARY, limits=limits)
    with pytest.raises(grammarc.BudgetError) as refusal:
        compiled.matcher(max_tokens=10**9)
    assert refusal.value.needed == 2 * 10**9
    assert allowed(compiled.matcher(max_tokens=2 * 10**9), VOCABULARY) >= set(b"ab")


def test_a_budget_outlives_its_engine():
    limits = grammarc.Limits(max_table_bytes=0, max_cache_bytes=0)
    forgetful = grammarc.compile(COSTLY[0], VOCABULARY, limits=limits)
    assert walk(forgetful, 20, random.Random(3)) == walk(fresh(COSTLY[0]), 20, random.Random(3))


@pytest.mark.parametrize(
    ("counts", "max_table_bytes"), [("300,300", 0), ("300,500", 1 << 26), ("300,", 1 << 26)]
)
def test_the_counts_of_an_ambiguous_repeat_are_joined(counts, max_table_bytes):
    matcher = fresh(f'root ::= ([ab]+ " "?){{{counts}}}', max_table_bytes).matcher()
    assert feed(matcher, "ab" * 100) and items_of(matcher) <= 4


@pytest.mark.slow
@given(
    st.sampled_from(
        ['[ab]+ " "?', '"a" | "aaa" | "b"', '"a" "b"? | "b" | "ab" "a"', '("a" "b"?){9,11} | "b"']
    ),
    st.integers(9, 14),
    st.sampled_from([0, 1, 2, 3, 4, 9, None]),
    st.sampled_from([0, 1 << 26]),
    st.randoms(),
)
def test_joined_counts_give_the_masks_of_the_reference(item, minimum, width, max_table_bytes, rng):
    vocabulary = byte_vocabulary("aa", "ab", "aab", "b a")
    text = f'root ::= item{{{minimum},{"" if width is None else minimum + width}}} "."\nitem ::= {item}'
    compiled = grammarc.compile(text, vocabulary, limits=grammarc.Limits(max_table_bytes=max_table_bytes))
    matcher, reference = compiled.matcher(), Reference(grammarc.parse(text), vocabulary)
    for _ in range(30):
        mask = allowed(matcher, vocabulary)
        assert mask == reference.allowed(matcher.tokens)
        if not (choices := sorted(mask - {ord("."), *vocabulary.end_tokens})):
            break
        assert matcher.advance(rng.choice(choices))
