"""Inference from the built file alone: `python take_order.py [MODEL.gguf "what the customer said"]`."""

import sys
from pathlib import Path

import numpy as np
from cafe import parse_order

import grammarc

MAX_TOKENS = 40


def with_model(compiled: grammarc.CompiledGrammar, source: str, request: str) -> str:
    prompt = f"Customer: {request}\nOrder:\n"
    return grammarc.generate(grammarc.Model.load(source), compiled, prompt, max_tokens=MAX_TOKENS)[0].text


def with_noise(compiled: grammarc.CompiledGrammar) -> str:
    """The loop of any inference engine. Noise stands in for a model's logits, and the order still parses."""
    matcher, noise = compiled.matcher(max_tokens=MAX_TOKENS), np.random.default_rng(0)
    while not matcher.is_finished:
        logits = noise.random(len(compiled.vocabulary), np.float32)
        matcher.apply(logits)
        matcher.advance(logits.argmax())
    return compiled.vocabulary.decode(matcher.tokens[:-1])


if __name__ == "__main__":
    order = grammarc.load(Path(__file__).parent / "build/grammars/main/order.grc")
    text = with_model(order, *sys.argv[1:]) if sys.argv[1:] else with_noise(order)
    print(f"{text}: {sum(item.cents for item in parse_order(text))} cents")
