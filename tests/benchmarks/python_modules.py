"""Compile Lark's python.lark with indent=4, and take modules of the standard library through its masks.

python tests/benchmarks/python_modules.py --vocab llama3.gguf [--modules NAME ...] [--walks N]

No other engine reads indentation, so the peer is Lark itself: building its LALR parser, and parsing each
module. Lark's verdict is also the reference, for the modules and for the random walks under a budget.
"""

import argparse
import importlib.util
import sys
import time
from pathlib import Path

import engines
import lark
import numpy as np

import grammarc

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.lark_grammars import PYTHON, ExactIndenter, lark_judge

MODULES = ["colorsys", "bisect", "heapq", "textwrap", "json.decoder", "fractions", "dataclasses", "argparse"]
WALK_TOKENS = 60


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def random_text(compiled, tokenizer, rng):
    """Tokens are drawn by their length, or nearly every text would be one long name or comment."""
    matcher, text = compiled.matcher(max_tokens=WALK_TOKENS), b""
    lengths = np.array([max(len(piece), 1) for piece in tokenizer.pieces], np.float32)
    while not matcher.is_finished:
        logits = (rng.gumbel(size=lengths.size) - 6 * np.log(lengths)).astype(np.float32)
        matcher.apply(logits)
        if not matcher.advance(token := int(logits.argmax())):
            raise SystemExit(f"token {token} was refused, though the mask allows it or is empty")
        text += tokenizer.pieces[token]
    return text.decode()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--vocab", type=Path, required=True, help="a GGUF file; it needs no weights")
    parser.add_argument("--modules", nargs="+", metavar="NAME", default=MODULES)
    parser.add_argument("--walks", type=int, default=20)
    arguments = parser.parse_args()

    tokenizer = engines.Tokenizer(arguments.vocab)
    engine = engines.Grammarc(tokenizer)
    engine.warm_up()
    options = {"start": "file_input", "lexer": "basic", "postlex": ExactIndenter(4)}
    source = PYTHON.read_text(encoding="utf-8")
    compiled, ours = timed(grammarc.compile, PYTHON, tokenizer.vocabulary, start="file_input", indent=4)
    lalr, theirs = timed(lark.Lark, source, parser="lalr", **options)
    parses = lark_judge(source, **options)

    rows, agreed = [], True
    for name in arguments.modules:
        text = Path(importlib.util.find_spec(name).origin).read_text(encoding="utf-8")
        tokens = tokenizer.tokenize(text)
        walk, walking = timed(engine.walk, compiled, tokens)
        try:
            expected, parsing = True, timed(lalr.parse, text)[1]
        except lark.LarkError:
            expected, parsing = parses(text), None
        agreed &= walk.accepted == expected
        steps = np.percentile(walk.step_ns, [50, 99, 100]) / 1e3
        rows.append(
            [name, len(tokens), str(walk.accepted), str(expected), *steps, parsing and walking / parsing]
        )
    rng = np.random.default_rng(0)
    parsed = sum(parses(random_text(compiled, tokenizer, rng)) for _ in range(arguments.walks))

    print(engines.describe_setting(arguments.vocab, ["grammarc"]))
    print(f"Compiling takes {ours:.1f} s, which is {ours / theirs:.1f} times Lark's building of its parser.")
    print(f"Lark parses {parsed} of {arguments.walks} random texts of up to {WALK_TOKENS} tokens.")
    header = [
        "module",
        "tokens",
        "taken",
        "by Lark",
        "median, µs",
        "p99",
        "slowest",
        "all, times Lark's parse",
    ]
    engines.print_table("A step, with the modules in this order", header, rows)
    sys.exit(0 if agreed and parsed == arguments.walks else 1)


if __name__ == "__main__":
    main()
