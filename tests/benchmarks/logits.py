"""Time the work on one row of logits: `Matcher.apply` against XGrammar, and ranking against `np.exp`.

python tests/benchmarks/logits.py --vocab llama3.gguf [--repeat 31]

Our `apply` makes its mask, while XGrammar's is given one. The two sides take turns, a few calls at a time,
and each figure is the median over the turns, in processor time.
"""

import argparse
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
import xgrammar
from engines import Tokenizer, describe_setting, print_table

import grammarc
from grammarc_runtime.search.ranker import rank

PLACES = {"in a string": '{"name": "Ada', "outside one": '{"name":'}
CALLS_A_TURN = 10


def race(ours, theirs, turns):
    """The microseconds that a call of each takes, and their ratio."""
    times = {ours: [], theirs: []}
    for _ in range(turns):
        for call, taken in times.items():
            call()
            began = time.thread_time()
            for _ in range(CALLS_A_TURN):
                call()
            taken.append((time.thread_time() - began) * 1e6 / CALLS_A_TURN)
    mine, other = map(statistics.median, times.values())
    return [mine, other, mine / other]


def applying(matcher, budgeted, bitmask, logits, turns):
    kinds = {
        "float32 array": logits,
        "float32 tensor": logits,
        "float32 tensor, under a loose budget": logits,
        "bfloat16 tensor": logits.bfloat16(),
        "float16 tensor": logits.half(),
        "8 rows of float32": logits.repeat(8, 1),
    }
    for kind, values in kinds.items():
        ours, theirs = values.clone(), values.clone()
        bitmasks = torch.from_numpy(bitmask).repeat(values.numel() // len(logits), 1)
        apply = budgeted.apply if kind.endswith("budget") else matcher.apply
        figures = race(
            partial(apply, ours.numpy() if kind.endswith("array") else ours),
            partial(xgrammar.apply_token_bitmask_inplace, theirs, bitmasks),
            turns,
        )
        if not torch.equal(ours, theirs):
            raise SystemExit(f"the two sides left different logits in a {kind}")
        yield [kind, *figures]


def ranking(mask, logits, turns):
    # Beam search asks for twice its width.
    for count in (8, 32):
        yield [count, *race(partial(rank, logits, mask, count), partial(np.exp, logits), turns)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--vocab", type=Path, required=True, help="a GGUF file; it needs no weights")
    parser.add_argument("--repeat", type=int, default=31, metavar="N")
    arguments = parser.parse_args()
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")
    torch.set_num_threads(1)
    print(describe_setting(arguments.vocab, ["grammarc", "xgrammar", "numpy", "torch"]))
    tokenizer = Tokenizer(arguments.vocab)
    compiled = grammarc.compile({"type": "object"}, tokenizer.vocabulary)
    logits = 3 * np.random.default_rng(0).standard_normal(len(tokenizer.vocabulary), np.float32)
    applied, ranked = [], []
    for place, text in PLACES.items():
        matcher, budgeted = compiled.matcher(), compiled.matcher(max_tokens=1000)
        bitmask = np.empty((1, tokenizer.mask_words), np.int32)
        if not all(matcher.advance(token) and budgeted.advance(token) for token in tokenizer.tokenize(text)):
            raise SystemExit(f"the grammar refused {text}")
        matcher.fill_bitmask(bitmask, 0)
        where = [place, int(np.unpackbits(bitmask.view(np.uint8)).sum())]
        applied += [
            where + row
            for row in applying(matcher, budgeted, bitmask, torch.tensor(logits), arguments.repeat)
        ]
        ranked += [where + row for row in ranking(bitmask[0], logits, arguments.repeat)]
    header = ["place", "tokens allowed"]
    print_table("Masking logits, µs", [*header, "logits", "grammarc", "xgrammar", "ratio"], applied)
    print_table("Ranking one beam, µs", [*header, "tokens wanted", "grammarc", "np.exp", "ratio"], ranked)


if __name__ == "__main__":
    main()
