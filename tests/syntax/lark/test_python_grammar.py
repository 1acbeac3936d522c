"""Lark's own python.lark, unchanged, with indent=4."""

import bisect
import colorsys
import inspect
import json.scanner
import random
import re

import pytest

import grammarc
from support.lark_grammars import PYTHON, ExactIndenter, lark_judge
from support.masks import allowed, byte_vocabulary

KEYWORDS = "if else elif for in while def class try except finally with as match case lambda not return pass"
PIECES = [*(f"{word} " for word in KEYWORDS.split()), *KEYWORDS.split(), ":\n", "):\n    ", "\n    ", "    "]
VOCABULARY = byte_vocabulary(*PIECES)
TOKENS = {VOCABULARY.token_bytes(token): token for token in range(len(VOCABULARY))}
LONGEST_FIRST = re.compile(b"|".join(map(re.escape, sorted(TOKENS, key=len, reverse=True)[:-1])))
(END,) = VOCABULARY.end_tokens


@pytest.fixture(scope="module")
def grammar():
    return grammarc.parse(PYTHON, start="file_input", indent=4)


@pytest.fixture(scope="module")
def compiled(grammar):
    return grammarc.compile(grammar, VOCABULARY)


@pytest.fixture(scope="module")
def parses():
    source = PYTHON.read_text(encoding="utf-8")
    return lark_judge(source, start="file_input", lexer="basic", postlex=ExactIndenter(4))


def masks_allow(compiled, text):
    matcher = compiled.matcher()
    tokens = [*(TOKENS[piece] for piece in LONGEST_FIRST.findall(text.encode())), END]
    return all(token in allowed(matcher, VOCABULARY) and matcher.advance(token) for token in tokens)


@pytest.mark.parametrize("module", [bisect, colorsys, json.scanner], ids=lambda module: module.__name__)
def test_a_module_of_the_standard_library_goes_through_the_masks(compiled, module):
    text = inspect.getsource(module)
    assert masks_allow(compiled, text)
    assert not masks_allow(compiled, text.replace("    return", "     return"))


@pytest.mark.slow
def test_damaged_code_gets_the_same_verdict_as_from_lark(grammar, compiled, parses):
    text = (
        'class A(B):\n    def f(x=[1,\n  2]):  # y\n        if x: return 0x1f, .5, r"\\""\n\n    z = a<-1\n'
    )
    rng, verdicts = random.Random(0), []
    for _ in range(80):
        at = rng.randrange(len(text))
        damaged = (
            text[:at] + rng.choice(["", " ", "\n", "    ", "#", "\\\n", "(", '"', "if"]) + text[at + 1 :]
        )
        verdicts.append(parses(damaged))
        assert grammar.accepts(damaged) == masks_allow(compiled, damaged) == verdicts[-1], damaged
    assert 10 < sum(verdicts) < 70


@pytest.mark.slow
def test_budgeted_walks_end_in_a_text_that_lark_parses(compiled, parses):
    # Drawn evenly, nearly every text would be one long name, string or comment.
    weights = {token: 40 if token >= 256 else 1 for token in range(END)} | {END: 0.01}
    weights |= dict.fromkeys(b"a1():,=\n", 100) | dict.fromkeys(range(128, 256), 0.05)
    rng, indented = random.Random(0), 0
    for beginning in ["", "if a:\n", "try:\n    for a in b:\n", "class A:\n    def f(", "match a:\n"] * 8:
        matcher, written = compiled.matcher(max_tokens=len(beginning) + 40), list(beginning.encode())
        assert all(map(matcher.advance, written))
        while not matcher.is_finished:
            options = sorted(allowed(matcher, VOCABULARY))
            written += rng.choices(options, [weights[token] for token in options])
            assert matcher.advance(written[-1])
        text = VOCABULARY.decode(written[:-1])
        assert parses(text), text
        indented += "\n    " in text[len(beginning) :]
    assert indented > 5
