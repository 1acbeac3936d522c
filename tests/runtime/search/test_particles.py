"""Particles against the exactly enumerated distribution over sentences."""

from collections import Counter

import pytest

from support.search_cases import VOCABULARY, compile_
from support.search_models import FakeBackend, distance, every_sequence, search, text_distribution

GRAMMAR = 'root ::= "a" [ab]{2} | "b" "()"? | "(" [ab ]'


@pytest.mark.parametrize("options", [{}, {"count_end": False}])
@pytest.mark.parametrize("max_tokens", [2, 9])
def test_the_estimate_converges_where_masked_sampling_does_not(options, max_tokens):
    compiled, backend = compile_(GRAMMAR), FakeBackend(VOCABULARY, seed=3)
    exact = text_distribution(every_sequence(compiled, backend.row, max_tokens, **options))
    options = {**options, "max_tokens": max_tokens, "seed": 0}
    few, many = (
        distance(
            exact, {r.text: r.probability for r in search(backend, compiled, particles=count, **options)}
        )
        for count in (20, 20_000)
    )
    samples = Counter(result.text for result in search(backend, compiled, n=2000, **options))
    assert many < min(few, 0.03) and distance(exact, {text: n / 2000 for text, n in samples.items()}) > 0.2


def test_forking_keeps_the_particles_on_a_long_text():
    """Without it one particle would end with nearly all the weight."""
    compiled = compile_('root ::= ("a" "(" | "b" ")"){12}')
    backend = FakeBackend(VOCABULARY, noise=0, bias=lambda _: [0, 0, 0, -3, *[0] * 11])
    results = search(backend, compiled, particles=400, seed=0)
    # Each pair is "b)" with a probability of 1 / (1 + e^3).
    assert sum(r.probability * r.text.count("b") for r in results) / 12 == pytest.approx(0.047, abs=0.02)


def test_a_seed_repeats_it_and_n_keeps_the_heaviest():
    compiled, backend = compile_(GRAMMAR), FakeBackend(VOCABULARY)
    every, two = (search(backend, compiled, particles=99, seed=1, n=n) for n in (None, 2))
    assert len(every) > 2 and two == every[:2] and two[0].probability + two[1].probability == pytest.approx(1)
    assert max(map(len, backend.batches)) < 20
