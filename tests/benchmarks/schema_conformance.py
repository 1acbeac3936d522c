"""How many MaskBench schemas pass: they compile, and each instance gets the verdict that it is labelled with.

python tests/benchmarks/schema_conformance.py maskbench.jsonl.gz [--sample N] [--vocab FILE]
"""

import argparse
import gzip
import json
import random
import sys
import time
from collections import Counter

import grammarc
from grammarc.syntax import read_quietly

WORST_FIRST = ("accepts invalid", "rejects valid", "refused", "passes")


def byte_vocabulary():
    return grammarc.Vocabulary([*(bytes([byte]) for byte in range(256)), b""], end_tokens=[256])


def mask_judge(grammar, vocabulary):
    """Feeds the compiled matcher one byte at a time."""
    compiled = grammarc.compile(grammar, vocabulary)
    tokens = {vocabulary.token_bytes(token): token for token in range(len(vocabulary))}

    def accepts(text):
        matcher = compiled.matcher()
        return all(matcher.advance(tokens[bytes([byte])]) for byte in text.encode()) and matcher.is_complete

    return accepts


def judge(case, vocabulary):
    """The outcome, what led to it, and the processor time that compiling took."""
    start = time.process_time()
    try:
        grammar = read_quietly(case["schema"])
        accepts = grammar.accepts if vocabulary is None else mask_judge(grammar, vocabulary)
    except grammarc.GrammarcError as error:
        return "refused", str(error), time.process_time() - start
    seconds = time.process_time() - start
    for valid, outcome in ((False, "accepts invalid"), (True, "rejects valid")):
        for index, test in enumerate(case["tests"]):
            if test["valid"] == valid and accepts(json.dumps(test["data"], ensure_ascii=False)) != valid:
                return outcome, f"instance {index}", seconds
    return "passes", "", seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", help="a .jsonl.gz file of objects with id, schema and tests")
    parser.add_argument("--sample", type=int, metavar="N", help="only N schemas, the same on every run")
    parser.add_argument("--vocab", help="compile for this vocabulary, not for one of single bytes")
    parser.add_argument("--no-masks", action="store_true", help="judge by Grammar.accepts, without compiling")
    arguments = parser.parse_args()
    with gzip.open(arguments.cases, "rt", encoding="utf-8") as lines:
        cases = [json.loads(line) for line in lines]
    if arguments.sample:
        cases = random.Random(0).sample(cases, min(arguments.sample, len(cases)))
    vocabulary = None
    if not arguments.no_masks:
        vocabulary = grammarc.Vocabulary.load(arguments.vocab) if arguments.vocab else byte_vocabulary()

    outcomes, times = Counter(), []
    for case in cases:
        outcome, detail, seconds = judge(case, vocabulary)
        outcomes[outcome] += 1
        times.append((seconds, case["id"]))
        if outcome != "passes":
            print(f"{case['id']}: {outcome}: {detail[:200]}", flush=True)
    for outcome in WORST_FIRST:
        print(f"{outcome:16}{outcomes[outcome]:6}{outcomes[outcome] / len(cases):8.1%}")
    times.sort()
    slowest = ", ".join(f"{name} {seconds:.2f} s" for seconds, name in times[:-6:-1])
    print(f"median {times[len(times) // 2][0] * 1000:.1f} ms; slowest: {slowest}")
    return 1 if outcomes["accepts invalid"] else 0


if __name__ == "__main__":
    sys.exit(main())
