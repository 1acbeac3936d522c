"""Generated grammars in XGrammar's EBNF, on every short text, against the `xgrammar` package."""

import json
import random

import pytest
import xgrammar

import grammarc
from support.regexes import seeds, texts_up_to

COMPILER = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]), max_threads=1, cache_enabled=False)
NAMES = ["root", "a.b", "c_d-2"]
TERMINALS = ['"a"', r'"\/"', r'"a\/"', '""', r"[\.a]", r"[^\0-\.]", r"[\.-\/]", r'"\x2e"', r"[^\/\^]"]
COUNTS = ["*", "+", "?", "{2}", "{0, 2}", "{1,}", "{2, -1}"]


def differences(text, texts):
    ours, compiled = grammarc.parse(text).accepts, COMPILER.compile_grammar(text)

    def theirs(text):
        matcher = xgrammar.GrammarMatcher(compiled, terminate_without_stop_token=True)
        return matcher.accept_string(text) and matcher.is_terminated()

    return [each for each in texts if ours(each) != theirs(each)]


def random_grammar(rng):
    def gap():
        return rng.choice([" ", " ", "\n", "\n  ", " # note\n\t", "\r\n\r\n"])

    def part(depth):
        kind = rng.random()
        if depth == 0 or kind < 0.2:
            return rng.choice(TERMINALS if rng.random() < 0.75 else NAMES)
        if kind < 0.55:
            return part(depth - 1) + gap() + part(depth - 1)
        if kind < 0.75:
            return f"({part(depth - 1)}{gap()}|{gap()}{part(depth - 1)})"
        return f"({part(depth - 1)}){rng.choice(['', gap()])}{rng.choice(COUNTS)}"

    def rule(name):
        hint = f"{gap()}(={rng.choice(TERMINALS[:3])} {rng.choice(NAMES)})" if rng.random() < 0.4 else ""
        return f"{name}{gap()}::={gap()}{part(3)}{gap()}| {rng.choice(TERMINALS)}{hint}\n"

    return "".join(map(rule, NAMES))


@pytest.mark.filterwarnings("ignore::grammarc.GrammarWarning")
@pytest.mark.parametrize("seed", seeds(40))
def test_random_grammars(seed):
    text = random_grammar(random.Random(seed))
    assert differences(text, texts_up_to(4, "a./")) == [], text


@pytest.mark.parametrize("letter", "abefnrtv\"'/?\\$()*+-.[]^{|}")
def test_escapes(letter):
    assert differences(f"root ::= [\\{letter}]", map(chr, range(1, 128))) == []


@pytest.mark.parametrize(
    "grammar",
    [
        xgrammar.Grammar.builtin_json_grammar(),
        xgrammar.Grammar.from_json_schema({"type": "object", "properties": {"a": {"type": "array"}}}),
    ],
)
def test_what_xgrammar_prints(grammar):
    whole = json.dumps({"a": [1.5e-30, "é\n", None, {"b": [True]}]}, ensure_ascii=False)
    assert grammarc.parse(str(grammar)).accepts(whole)
    assert differences(str(grammar), [whole[:cut] + whole[cut + 1 :] for cut in range(len(whole))]) == []
