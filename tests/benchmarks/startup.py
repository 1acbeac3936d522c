"""Time a new process from its start to its first mask, against the least that a Numba program can take.

Also measure what each further load of a file adds to a process that has it already.

python tests/benchmarks/startup.py GRAMMAR --vocab llama3.gguf [--repeat 9] [--first-run]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from engines import describe_setting, print_table

import grammarc

NUMBA_ALONE = """
import numba

@numba.njit(cache=True)
def successor(number):
    return number + 1

assert successor(1) == 2
"""
FIRST_MASK = """
import sys
import numpy
import grammarc

compiled = {}
bitmask = numpy.zeros((1, (len(compiled.vocabulary) + 31) // 32), numpy.int32)
compiled.matcher().fill_bitmask(bitmask, 0)
assert bitmask.any()
"""
LOADING = FIRST_MASK.format("grammarc.load(sys.argv[1])")
COMPILING = "from pathlib import Path" + FIRST_MASK.format(
    "grammarc.compile(Path(sys.argv[1]), grammarc.Vocabulary.load(sys.argv[2]))"
)
EVERY_KERNEL = f"""{COMPILING}
from grammarc_runtime.search.ranker import rank

logits = numpy.zeros(len(compiled.vocabulary), numpy.float32)
rank(logits, bitmask[0], 4)
compiled.matcher().apply(logits)
compiled.matcher().forced_bytes()
compiled.matcher().advance(token=0)
compiled = grammarc.compile('root ::= "one two three"', compiled.vocabulary)
try:
    compiled.matcher(max_tokens=0)
except grammarc.BudgetError as error:
    compiled.matcher(max_tokens=error.needed).fill_bitmask(bitmask, 0)
"""


def run(script, *arguments, **environment):
    """The seconds that a new process takes, and what it says on standard error."""
    began = time.perf_counter()
    process = subprocess.run(
        [sys.executable, script, *arguments], env=os.environ | environment, capture_output=True, text=True
    )
    if process.returncode:
        raise SystemExit(f"{script.name} failed:\n{process.stderr}")
    return time.perf_counter() - began, process.stderr


def cached_runs(numba_alone, loading, saved, repeats):
    pairs = [(run(numba_alone)[0], run(loading, saved)[0]) for _ in range(repeats + 1)]
    # The first pair fills the caches.
    least, ours = (statistics.median(seconds) for seconds in zip(*pairs[1:], strict=True))
    header = ["load to first mask, s", "import numba and one cached call, s", "ratio"]
    print_table("A new process, kernels cached", header, [[ours, least, ours / least]])


def under_tight_budget(saved, model):
    compiled = grammarc.load(saved).for_vocabulary(model)
    try:
        matcher = compiled.matcher(max_tokens=0)
    except grammarc.BudgetError as error:
        matcher = compiled.matcher(max_tokens=error.needed)
    matcher.fill_bitmask(np.empty((1, (len(model) + 31) // 32), np.int32), 0)
    return matcher


def further_loads(saved, vocabulary, repeats):
    pieces = [vocabulary.token_bytes(token) for token in range(len(vocabulary))]
    padded = grammarc.Vocabulary(
        [*pieces, *[b""] * 64],
        end_tokens=[*vocabulary.end_tokens, len(pieces)],
        special_tokens=vocabulary.special_tokens,
    )
    rows = []
    for name, model in {"the file's": vocabulary, "padded, with another end token": padded}.items():
        kept = [under_tight_budget(saved, model)]
        began = time.process_time()
        kept += [under_tight_budget(saved, model) for _ in range(repeats)]
        seconds = time.process_time() - began
        tracemalloc.start()
        kept += [under_tight_budget(saved, model) for _ in range(repeats)]
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        rows.append([name, held / repeats / 1e6, seconds / repeats * 1e3])
    header = ["the model's vocabulary", "MB held", "ms of processor time"]
    print_table("Each further load, for_vocabulary and mask under the tightest budget", header, rows)


def first_runs(jobs, folder):
    rows = []
    for number, (name, command) in enumerate(jobs.items()):
        cache = str(folder / f"cache-{number}")
        row = [name]
        for _ in range(2):
            seconds, said = run(*command, GRAMMARC_CACHE=cache)
            row += [seconds, said.count("compiling kernels")]
        rows.append(row)
    header = ["job", "first run, s", "notices of compiling", "second run, s", "notices"]
    print_table("The first run ever, with an empty cache", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("grammar", type=Path)
    parser.add_argument("--vocab", type=Path, required=True)
    parser.add_argument("--repeat", type=int, default=9, metavar="N")
    parser.add_argument("--first-run", action="store_true", help="also time compiling the kernels")
    arguments = parser.parse_args()
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")
    print(describe_setting(arguments.vocab, ["grammarc", "numba"]))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        numba_alone, loading, compiling, everything = scripts = [folder / f"job{n}.py" for n in range(4)]
        for script, text in zip(scripts, (NUMBA_ALONE, LOADING, COMPILING, EVERY_KERNEL), strict=True):
            script.write_text(text)
        saved = folder / "grammar.grc"
        vocabulary = grammarc.Vocabulary.load(arguments.vocab)
        grammarc.compile(arguments.grammar, vocabulary).save(saved)
        cached_runs(numba_alone, loading, saved, arguments.repeat)
        further_loads(saved, vocabulary, arguments.repeat)
        if arguments.first_run:
            jobs = {
                "load to first mask": (loading, saved),
                "compile to first mask": (compiling, arguments.grammar, arguments.vocab),
                "also budgets and searches": (everything, arguments.grammar, arguments.vocab),
            }
            first_runs(jobs, folder)


if __name__ == "__main__":
    main()
