"""Members in any order: masks, budgets, the recogniser and the sampler, against plainer forms."""

from itertools import islice, product

import pytest
from hypothesis import given, reject, settings, strategies as st

import grammarc
from grammarc.checks.sampling.coverage import Coverage
from grammarc.checks.sampling.plan import Plan
from grammarc.checks.sampling.random_sentences import random_sentences
from grammarc.grammar import expressions as ex
from grammarc_fuzz import Reference, vocabularies
from grammarc_runtime.kernels import matching
from support.exactness import check_against_reference, walks
from support.masks import allowed, byte_vocabulary, compile_or_reject, taken_by_advance
from support.selections import grammar_of, problems, valid_orders

endings = st.sampled_from([ex.EMPTY, ex.Text("c"), ex.optional(ex.Text("a")), ex.Token("<end>")])
BYTES = byte_vocabulary()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("selections")


@settings(max_examples=2 * settings().max_examples)
@given(problems(), endings, vocabularies(), walks)
def test_every_mask_is_the_references(folder, problem, ending, vocabulary, choices):
    # A member that recursed would hold the end token.
    recurses = any(
        isinstance(part, ex.RuleReference)
        for slot in problem[0]
        for text, _ in slot.fillings
        for part in ex.walk(text)
    )
    grammar = grammar_of(problem, ex.EMPTY if recurses and isinstance(ending, ex.Token) else ending)
    check_against_reference(grammar, vocabulary, choices, folder)


@given(problems([ex.Text(letter) for letter in "abd"]))
def test_the_sentences_are_the_valid_orders(problem):
    problem = (*problem[:3], ex.EMPTY, problem[4])
    grammar = grammar_of(problem)
    reference = Reference(grammar, BYTES)
    valid = {"".join(part.text for part in order) for order in valid_orders(problem, 4)}
    for text in ("".join(letters) for length in range(5) for letters in product("abd", repeat=length)):
        assert grammar.accepts(text) == reference.is_complete(text.encode()) == (text in valid)


@given(problems(), endings.filter(lambda ending: not isinstance(ending, ex.Token)))
def test_sampled_sentences_are_sentences_and_the_shortest_is_the_distance(problem, ending):
    grammar = grammar_of(problem, ending)
    compiled, plan = compile_or_reject(grammar, BYTES), Plan(grammar)
    shortest = plan.shortest.text(plan.root)
    for text in (shortest, *Coverage(plan).sentences(20), *islice(random_sentences(plan, 0, 20), 5)):
        matcher = compiled.matcher()
        assert all(map(matcher.advance, text.encode())) and matcher.is_complete
        assert grammar.accepts(text)
    matcher = compiled.matcher()
    distance = matching.distance_of(matcher._address, matcher._state)
    assert len(shortest) <= distance <= len(shortest.encode())


@given(problems(), vocabularies(missing_bytes=False), st.integers(1, 12), walks)
def test_any_walk_finishes_within_its_budget(problem, vocabulary, budget, choices):
    grammar = grammar_of(problem, ex.Text("c"))
    try:
        matcher = compile_or_reject(grammar, vocabulary).matcher(max_tokens=budget)
    except grammarc.BudgetError:
        reject()
    reference = Reference(grammar, vocabulary)
    for choice in (choices * 2)[:budget]:
        mask = allowed(matcher, vocabulary)
        assert (
            mask
            and mask <= reference.allowed(matcher.tokens)
            and mask <= taken_by_advance(matcher, vocabulary)
        )
        if not (options := sorted(mask - set(vocabulary.end_tokens))):
            break
        assert matcher.advance(options[choice % len(options)])
    assert matcher.is_complete
