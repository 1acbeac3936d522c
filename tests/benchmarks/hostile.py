"""Time and memory on large and awkward input, at a tenth of the size and at all of it; then a server's life.

Each case runs in a process of its own, under a cap on memory and processor time.

    python tests/benchmarks/hostile.py --vocab llama3.gguf
"""

import argparse
import multiprocessing
import os
import random
import resource
import sys
import time
from pathlib import Path

import numpy as np

import grammarc

sys.path.insert(0, str(Path(__file__).parent.parent))
from support.hostile import SIZES

MEMORY_CAP = 6 << 30
SECONDS_CAP = 120
LIMITS = grammarc.Limits(max_nesting=25_000)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def processor_seconds():
    """With those of the child process that reads a deep grammar."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def tokenize(text, pieces):
    """Longest match, up to four bytes a token."""
    data, tokens, start = text.encode(), [], 0
    while start < len(data):
        length = next(size for size in (4, 3, 2, 1) if data[start : start + size] in pieces)
        tokens.append(pieces[data[start : start + length]])
        start += length
    return tokens


def run_case(vocabulary, pieces, bitmask, case, size):
    syntax, grammar, text = case(size)
    tokens = tokenize(text, pieces)
    memory, started = peak_megabytes(), processor_seconds()
    try:
        compiled = grammarc.compile(grammar, vocabulary, syntax=syntax, limits=LIMITS)
    except grammarc.LimitError:
        outcome = f"LimitError in {processor_seconds() - started:.2f} | - | -"
    else:
        compiling = processor_seconds() - started
        matcher, started = compiled.matcher(), time.perf_counter()
        for token in tokens:
            matcher.fill_bitmask(bitmask, 0)
            assert matcher.advance(token)
        assert matcher.is_complete
        step = (time.perf_counter() - started) / len(tokens) * 1e6
        partial = "" if compiled.describe()["masks"]["complete"] else " (partial table)"
        outcome = f"{compiling:.2f}{partial} | {len(tokens):,} | {step:,.1f}"
    print(f"| {case.__name__} | {size:,} | {outcome} | {peak_megabytes() - memory:.0f} |", flush=True)


def serve(vocabulary, pieces, bitmask, steps):
    """Random nestings of four kinds of bracket, so that nearly every parser state is new."""
    grammar = 'root ::= ("(" root ")" | "[" root "]" | "{" root "}" | "<" root ">")*'
    compiled, chooser = grammarc.compile(grammar, vocabulary), random.Random(0)
    openers, memory, readings = [pieces[bytes([byte])] for byte in b"([{<"], peak_megabytes(), []
    for _ in range(10):
        for _ in range(steps // 10 // 200):
            matcher = compiled.matcher()
            for token in chooser.choices(openers, k=200):
                matcher.fill_bitmask(bitmask, 0)
                assert matcher.advance(token)
        readings.append(f"{peak_megabytes() - memory:.0f}")
    print(
        f"\nPeak MB added after each tenth of {steps:,} steps over new states: {', '.join(readings)}",
        flush=True,
    )


def run_capped(label, function, *arguments):
    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_CAP, SECONDS_CAP))
        function(*arguments)

    process = multiprocessing.get_context("fork").Process(target=capped)
    process.start()
    process.join()
    if process.exitcode:
        print(f"| {label} | failed with status {process.exitcode} | | | |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vocab", required=True)
    parser.add_argument("--only", nargs="*", help="names of cases, or server")
    parser.add_argument("--server-steps", type=int, default=5_000_000)
    arguments = parser.parse_args()
    vocabulary = grammarc.Vocabulary.load(arguments.vocab)
    pieces = {vocabulary.token_bytes(token): token for token in range(len(vocabulary))}
    bitmask = np.zeros((1, (len(vocabulary) + 31) // 32), np.int32)
    # Loads the kernels and indexes the vocabulary before any process is forked.
    assert not grammarc.compile('root ::= "a"', vocabulary).matcher().is_complete
    print(
        "| case | size | compile, s | tokens | step, µs | memory added, MB |\n|---|--:|--:|--:|--:|--:|",
        flush=True,
    )
    for case, largest in SIZES.items():
        for size in (largest // 10, largest) if case.__name__ in (arguments.only or [case.__name__]) else ():
            run_capped(f"{case.__name__} | {size:,}", run_case, vocabulary, pieces, bitmask, case, size)
    if "server" in (arguments.only or ["server"]):
        run_capped("server | -", serve, vocabulary, pieces, bitmask, arguments.server_steps)


if __name__ == "__main__":
    main()
