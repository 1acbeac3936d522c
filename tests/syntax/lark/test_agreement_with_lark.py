"""Random grammars against Lark itself. GRAMMARC_TEST_SCALE multiplies how many are tried."""

import random
from contextlib import suppress

import lark
import numpy as np
import pytest

import grammarc
from grammarc.regular.guards import counts
from grammarc.syntax import read_quietly
from grammarc.syntax.regex import structure
from support.lark_grammars import ALPHABET, lark_judge, random_competing_lark, random_lark, some_sentences
from support.regexes import seeds, texts_up_to

SHORT = texts_up_to(2, ALPHABET)
LONGER = texts_up_to(5, ALPHABET)[len(SHORT) :]
LEXERS = ["dynamic", "dynamic_complete", "basic"]
PIECES = [*ALPHABET, "A", "ab", "a ", " -", "--", "ba", "-a-", "aa"]
VOCABULARY = grammarc.Vocabulary([*(piece.encode() for piece in PIECES), b""], end_tokens=[len(PIECES)])


def grammars(count, lexer, salt):
    """Each random grammar that both sides load, as (text, ours, Lark's verdict, generator)."""
    for seed in seeds(count):
        rng = random.Random(f"{salt}{seed}")
        generate = random_competing_lark if lexer == "basic" and seed % 4 else random_lark
        text = generate(rng, assertions=seed % 2 == 0)
        # Lark refuses optional parts that expand to the same sequence twice.
        with suppress(lark.GrammarError):
            parses = lark_judge(text, lexer=lexer)
            try:
                yield text, read_quietly(text, syntax="lark", lexer=lexer), parses, rng
            except grammarc.GrammarError as error:
                assert lexer == "dynamic_complete" and "looks outside" in error.message


@pytest.mark.parametrize("lexer", LEXERS)
@pytest.mark.parametrize("large", [False, True], ids=["small counts", "counts treated as large"])
def test_both_accept_the_same_texts(monkeypatch, lexer, large):
    if large:
        monkeypatch.setattr(structure, "MAX_UNROLLED_COPIES", 1)
        monkeypatch.setattr(counts, "_MAX_UNROLLED_EDGES", 0)
    accepted = 0
    for text, grammar, parses, rng in grammars(30, lexer, large):
        for sample in SHORT + rng.sample(LONGER, 40) + some_sentences(grammar, 5):
            verdict = parses(sample)
            assert grammar.accepts(sample) == verdict, (text, sample)
            accepted += verdict
    assert accepted > 50


def mask_of(matcher):
    bitmask = np.zeros((1, 1), np.int32)
    matcher.fill_bitmask(bitmask, 0)
    return [token for token in range(len(VOCABULARY)) if bitmask[0, 0] >> token & 1]


def ending(compiled, written):
    """Tokens that complete the text, found under a budget so that the walk cannot wander."""
    for spare in (2, 8, 32, 512):
        with suppress(grammarc.BudgetError):
            matcher, rest = compiled.matcher(max_tokens=len(written) + spare), []
            if all(map(matcher.advance, written)):
                while not matcher.is_complete:
                    rest.append(random.Random(len(rest)).choice(mask_of(matcher)))
                    assert matcher.advance(rest[-1])
                return rest
    return None


@pytest.mark.parametrize("lexer", LEXERS)
def test_walks_through_masks_always_finish_in_a_text_that_lark_parses(lexer):
    (end,) = VOCABULARY.end_tokens
    finished = 0
    for text, grammar, parses, rng in grammars(25, lexer, "walk"):
        try:
            compiled = grammarc.compile(grammar, VOCABULARY)
        except (grammarc.GrammarError, grammarc.VocabularyError):
            assert not any(map(parses, SHORT)), text
            continue
        for _ in range(5):
            matcher, written = compiled.matcher(), []
            for _ in range(8):
                allowed = [token for token in range(len(VOCABULARY)) if matcher.fork().advance(token)]
                assert (end in allowed) == parses(VOCABULARY.decode(written)), (text, written)
                assert allowed == mask_of(matcher) != [], (text, written)
                if allowed != [end]:
                    written.append(rng.choice([token for token in allowed if token != end]))
                    assert matcher.advance(written[-1])
            assert (rest := ending(compiled, written)) is not None, (text, written)
            assert parses(VOCABULARY.decode(written + rest)), (text, written)
            finished += 1
    assert finished > 50
