"""Compile once, then mask the logits of any decoding loop. Needs no model: these logits are random.

python examples/own_loop.py
"""

import tempfile
from pathlib import Path

import numpy as np

import grammarc
import grammarc_runtime

words = [b" and ", b"small ", b"large ", b"coffee", b"tea", b"lemon"]
tokens = [*(bytes([byte]) for byte in range(256)), *words, b""]
vocabulary = grammarc.Vocabulary(tokens, end_tokens=[len(tokens) - 1])

with tempfile.TemporaryDirectory() as folder:
    saved = Path(folder) / "order.grc"
    grammarc.compile(Path(__file__).with_name("order.gbnf"), vocabulary).save(saved)
    compiled = grammarc_runtime.load(saved)

random = np.random.default_rng(0)
for _ in range(3):
    matcher = compiled.matcher(max_tokens=24)
    while not matcher.is_finished:
        logits = random.normal(size=len(vocabulary))
        matcher.apply(logits)
        matcher.advance(int(logits.argmax()))
    print(compiled.vocabulary.decode(matcher.tokens))
