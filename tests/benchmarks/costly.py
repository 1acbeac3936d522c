"""Time small grammars that are costly: compiling each, and the slowest step under several budgets.

python tests/benchmarks/costly.py CASES.jsonl --vocab llama3.gguf [--only ID ...] [--skip ID ...]

A case is a line of JSON with `id`, `syntax`, `grammar` and `accept`, a list of sentences. A step is one mask
and one token taken, in processor time. Each budget starts from a fresh copy of the compiled grammar, so a
step includes any masks that a partial table leaves to be computed.

Where a mask leaves out the sentence's next token, the text goes on with the first token that it has, and the
time is marked with *. A dash is a budget that was refused.
"""

import argparse
import gc
import pickle
import sys
import time
from pathlib import Path

import engines
import numpy as np

import grammarc

# Each makes a budget from the number of tokens in the sentence.
BUDGETS = {
    "none": lambda tokens: None,
    "just enough": lambda tokens: tokens,
    "5 more": lambda tokens: tokens + 5,
    "twice": lambda tokens: 2 * tokens,
    "256": lambda tokens: 256,
    "1,000": lambda tokens: 1000,
}


def timed(function, *arguments, **options):
    began = time.process_time()
    return function(*arguments, **options), time.process_time() - began


def slowest_step(matcher, tokens, tokenizer):
    """The seconds of the slowest step, and whether the text is these tokens."""
    bitmask, slowest, as_given = np.zeros((1, tokenizer.mask_words), np.int32), 0.0, True
    for token in tokens:
        _, filling = timed(matcher.fill_bitmask, bitmask, 0)
        if not bitmask[0, token >> 5] >> (token & 31) & 1:
            token, as_given = int(np.unpackbits(bitmask.view(np.uint8), bitorder="little").argmax()), False
        taken, advancing = timed(matcher.advance, token)
        if not taken:
            raise SystemExit(f"token {token} was refused, though the mask allows it or is empty")
        slowest = max(slowest, filling + advancing)
        if matcher.is_finished:
            break
    return slowest, as_given


def measure(case, tokenizer):
    """The cells of one row."""
    try:
        compiled, compiling = timed(
            grammarc.compile, case["grammar"], tokenizer.vocabulary, syntax=case["syntax"]
        )
    except grammarc.GrammarcError as error:
        return [engines.first_line(error), *[None] * (len(BUDGETS) + 2)]
    data, sentences = pickle.dumps(compiled), [tokenizer.tokenize(text) for text in case["accept"]]
    making, cells = 0.0, []
    for budget in BUDGETS.values():
        fresh, outcomes = pickle.loads(data), []
        index_vocabulary(fresh.vocabulary)
        for tokens in sentences:
            began = time.process_time()
            try:
                matcher = fresh.matcher(max_tokens=budget(len(tokens)))
            except grammarc.BudgetError:
                matcher = None
            making = max(making, time.process_time() - began)
            if matcher is not None:
                outcomes.append(slowest_step(matcher, tokens, tokenizer))
        mark = "" if all(as_given for _, as_given in outcomes) else "*"
        cells.append(f"{max(outcomes)[0] * 1e3:.1f}{mark}" if outcomes else None)
    return [compiling, "yes" if compiled.describe()["masks"]["complete"] else "no", making * 1e3, *cells]


def index_vocabulary(vocabulary):
    """The first tight budget indexes the vocabulary, which is no cost of the case that comes to have it."""
    grammarc.compile('root ::= "the"', vocabulary).matcher(max_tokens=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--vocab", type=Path, required=True, help="a GGUF file; it needs no weights")
    parser.add_argument("--only", nargs="+", metavar="ID")
    parser.add_argument("--skip", nargs="+", metavar="ID", default=[])
    arguments = parser.parse_args()
    with arguments.cases.open(encoding="utf-8") as lines:
        cases = {case["id"]: case for case in engines.read_json_lines(lines)}
    if {*(arguments.only or ()), *arguments.skip} - set(cases):
        parser.error(f"the cases in {arguments.cases} are: {', '.join(cases)}")

    tokenizer = engines.Tokenizer(arguments.vocab)
    grammarc.warm_up()
    index_vocabulary(tokenizer.vocabulary)
    # Otherwise a step may be charged with a collection of everything that has been imported.
    gc.freeze()
    rows = []
    for name in arguments.only or cases:
        if name not in arguments.skip:
            print(name, file=sys.stderr, flush=True)
            rows.append([name, *measure(cases[name], tokenizer)])
    print(engines.describe_setting(arguments.vocab, ["grammarc"]))
    header = ["case", "compiling, s", "whole table", "slowest matcher, ms", *BUDGETS]
    engines.print_table("The slowest step under each budget, ms", header, rows)


if __name__ == "__main__":
    main()
