"""Reasoning on a budget of its own, with a model that follows a script."""

import numpy as np
import pytest

import grammarc
from grammarc_runtime.search.options import checked_settings
from grammarc_runtime.search.reasoning import OpenReasoning
from grammarc_runtime.search.running import Stream, run_search
from grammarc_runtime.search.scheduler import Scheduler
from support.masks import byte_vocabulary
from support.search_models import FakeBackend

VOCABULARY = byte_vocabulary(".</t", special=["<|x|>"])
STRADDLING, CONTROL = 256, VOCABULARY.special_tokens["<|x|>"]
START = OpenReasoning((0,), "</t>", tuple(b"\n</t>\n"))
GRAMMAR = grammarc.compile('root ::= "yes" | "no"', VOCABULARY)


def following(script):
    def bias(tokens):
        return 50 * (np.arange(len(VOCABULARY)) == script[min(len(tokens), len(script) - 1)])

    return FakeBackend(VOCABULARY, bias=bias)


def prompts_of(backend):
    seen, decode = [], backend.decode
    backend.decode = lambda asks: seen.extend(ask.session.prompt for ask in asks) or decode(asks)
    return seen


@pytest.mark.parametrize(
    ("script", "budget", "reasoning"),
    [
        (b"\nHm.\n</t>more", 20, "Hm."),
        ([*b"Hm", STRADDLING, *b">more"], 20, "Hm."),
        ([*b"Hm.", CONTROL], 20, "Hm."),
        ([*b"Hm.", *VOCABULARY.end_tokens], 20, "Hm."),
        (b"a<b and on", 5, "a<b a"),
        (b"Hm.</t>", 5, "Hm."),
        ("aé".encode(), 2, "a"),
        (b"</t>", 20, None),
    ],
)
@pytest.mark.parametrize("search", [{}, {"beams": 2}], ids=str)
def test_it_is_closed_and_the_answer_gets_its_whole_budget(script, budget, reasoning, search):
    prompts = prompts_of(backend := following(script))
    settings = checked_settings({"max_reasoning_tokens": budget, "max_tokens": 3, **search})
    for result in run_search(Scheduler(backend), GRAMMAR, START, settings):
        assert (result.reasoning, result.text in ("yes", "no"), result.forced) == (reasoning, True, False)
    assert VOCABULARY.decode(prompts[-1][1:]).lstrip("\n") == f"{reasoning or ''}\n</t>\n".lstrip("\n")
    assert not backend.sessions


def test_the_answer_comes_first_in_a_small_context():
    backend = following(b"a")
    backend.context_length = 1 + 4 + len(START.closing) + 3
    settings = checked_settings({"max_reasoning_tokens": 100, "max_tokens": 3})
    assert run_search(Scheduler(backend), GRAMMAR, START, settings)[0].reasoning == "aaaa"


def test_each_sample_reasons_for_itself_and_a_seed_repeats_them():
    settings = checked_settings({"max_reasoning_tokens": 9, "temperature": 1, "n": 3, "seed": 1})
    first, second = (run_search(Scheduler(FakeBackend(VOCABULARY)), GRAMMAR, START, settings) for _ in "ab")
    assert first == second and len({result.reasoning for result in first}) == 3
    assert sum(result.probability for result in first) == pytest.approx(1)


def test_a_stream_yields_only_the_answer_but_has_the_reasoning_as_it_comes():
    settings = checked_settings({"max_reasoning_tokens": 20})
    stream, other = (Stream(Scheduler(following(b" a </b \n</t>")), GRAMMAR, START, settings) for _ in "ab")
    assert "".join(stream) == stream.result.text
    thoughts = [thought for thought, _ in other.with_reasoning() if thought]
    assert "".join(thoughts) == stream.result.reasoning == "a </b" and len(thoughts) > 1
