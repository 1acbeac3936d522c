"""tests/data/pickles holds a dict of one of each public object, as pickled by a released version."""

import gzip
import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

import grammarc
from support.masks import allowed, byte_vocabulary, feed
from support.tool_calls import FIRST_FORMATS, reply

SAVED = Path(__file__).parents[1] / "data" / "pickles" / "first-release.pickle.gz"
VOCABULARY = byte_vocabulary("ab", special=["<|x|>"])
GRAMMAR = 'root ::= "(" root ")" | [ab]{2,200} | <|x|>'


@pytest.fixture
def saved():
    return pickle.loads(gzip.decompress(SAVED.read_bytes()))


def test_they_load_in_a_process_that_has_imported_nothing():
    program = "import gzip, pickle, sys; print(type(pickle.load(gzip.open(sys.argv[1]))['matcher']).__name__)"
    assert subprocess.check_output([sys.executable, "-c", program, SAVED], text=True) == "Matcher\n"


def test_functions_and_classes(saved):
    assert len(saved["names"]) == 55
    for name, value in saved["names"].items():
        assert value is pkgutil.resolve_name(name)


def test_plain_values(saved):
    assert saved["vocabulary"] == VOCABULARY and saved["limits"] == grammarc.Limits(max_states=7)
    assert saved["config"].top_k == 5
    assert saved["result"] == grammarc.Result(
        text="ab", tokens=[256], logprob=-1.0, score=-1.5, complete=True
    )


def test_compiled_grammars_and_matchers(saved):
    fresh = grammarc.compile(GRAMMAR, VOCABULARY)
    assert allowed(saved["compiled"].matcher(), VOCABULARY) == allowed(fresh.matcher(), VOCABULARY)
    for name, max_tokens in (("matcher", None), ("budgeted", 3)):
        matcher = fresh.matcher(max_tokens=max_tokens)
        assert feed(matcher, "(") and allowed(saved[name], VOCABULARY) == allowed(matcher, VOCABULARY)


@pytest.mark.parametrize(
    ("name", "sentence", "other"),
    [
        ("gbnf", "((ab))", "(a)"),
        ("lark", "a b", "ab"),
        ("regex", "aa!", "aab"),
        ("schema", "[5, 5]", "[6]"),
        ("lazy", "now gob", "goa"),
    ],
)
def test_grammars(saved, name, sentence, other):
    assert saved[name].accepts(sentence) and not saved[name].accepts(other)
    matcher = grammarc.compile(saved[name], VOCABULARY).matcher()
    assert feed(matcher, sentence) and matcher.is_complete


@pytest.mark.parametrize("format", FIRST_FORMATS)
def test_tools_and_a_parser_in_the_middle_of_a_call(saved, format):
    tools, text = saved[f"tools {format}"], reply(format, ("forecast", {"city": "Graz", "days": 2}))
    [call] = tools.parse(text)["tool_calls"]
    assert tools.grammar.accepts(text) and call["function"]["arguments"] == '{"city": "Graz", "days": 2}'
    stream, deltas = saved[f"stream {format}"]
    deltas += stream.feed(text[text.index("Graz") + 2 :]) + stream.close()
    pieces = [part["function"]["arguments"] for delta in deltas for part in delta.get("tool_calls", ())]
    assert "".join(pieces) == call["function"]["arguments"]


def test_the_reference(saved):
    assert saved["reference"].allowed(b"(") == set(b"(a") and saved["reference"].is_complete(b"(a)")


def test_the_transformers_processor(saved):
    import torch

    scores = saved["processor"](torch.tensor([[1]]), torch.zeros(1, len(VOCABULARY)))
    assert scores.isfinite().nonzero()[:, 1].tolist() == [*b"(ab", 256, 257]


def test_errors(saved):
    syntax, budget, token, nesting, length = saved["errors"]
    assert isinstance(syntax, grammarc.GrammarError) and syntax.line == 1 and "root ::= (" in str(syntax)
    assert isinstance(budget, grammarc.BudgetError) and budget.needed == 1
    assert isinstance(token, grammarc.VocabularyError)
    assert isinstance(nesting, grammarc.LimitError) and isinstance(length, grammarc.LimitError)
