"""Comparing every bit of every mask with the plain reference, in each form that a compiled grammar has."""

import pickle
from unittest.mock import patch

from hypothesis import strategies as st

import grammarc
from grammarc_fuzz import Reference
from grammarc_runtime.masks import engine
from support.masks import allowed, compile_quietly, taken_by_advance

ON_DEMAND = grammarc.Limits(max_table_bytes=0)
CUT_SHORT = grammarc.Limits(max_table_bytes=600)
FORGETFUL = grammarc.Limits(max_cache_bytes=0)
walks = st.lists(st.integers(0, 1000), min_size=6, max_size=14)


def check_against_reference(grammar, vocabulary, choices, folder):
    reference = Reference(grammar, vocabulary)
    try:
        compiled = compile_quietly(grammar, vocabulary)
    except grammarc.GrammarError as error:
        assert "empty language" in str(error)
        assert not reference.allowed([])
        return
    assert compiled.describe()["masks"]["complete"]
    compiled.save(folder / "grammar.grc")
    compile_quietly(grammar, vocabulary, precompute=False).save(folder / "lazy.grc")
    assert (folder / "lazy.grc").read_bytes() == (folder / "grammar.grc").read_bytes()
    forms = [
        compiled,
        grammarc.load(folder / "grammar.grc"),
        grammarc.load(folder / "grammar.grc", limits=FORGETFUL),
        compile_quietly(grammar, vocabulary, precompute=False),
        compile_quietly(grammar, vocabulary, precompute=False, limits=FORGETFUL),
        compile_quietly(grammar, vocabulary, limits=ON_DEMAND),
        pickle.loads(pickle.dumps(compile_quietly(grammar, vocabulary, limits=CUT_SHORT))),
    ]
    matchers, tokens = [form.matcher() for form in forms], []
    hurried = compile_quietly(grammar, vocabulary, precompute=False).matcher()
    for choice in choices:
        expected = reference.allowed(tokens)
        assert taken_by_advance(matchers[0], vocabulary) == expected
        for matcher in matchers:
            assert allowed(matcher, vocabulary) == expected
            assert matcher.is_complete == reference.is_complete(tokens)
            assert matcher.is_finished == reference.is_finished(tokens)
        # With no work to spend on entries, a mask comes from one walk with the whole parser state.
        with patch.object(engine, "_WORK_PER_STEP", choice % 2 * choice):
            assert allowed(hurried, vocabulary) == expected
        if not expected:
            break
        # Mostly keep going, so that walks get deep.
        options = sorted(expected if choice % 7 == 0 else expected - set(vocabulary.end_tokens) or expected)
        tokens.append(options[choice % len(options)])
        assert all(matcher.advance(tokens[-1]) for matcher in [*matchers, hurried])
