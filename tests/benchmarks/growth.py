"""How a step and compiling grow with the vocabulary. The two vocabularies take turns.

python tests/benchmarks/growth.py FOLDER llama3.gguf gemma4.gguf [--repeat 9]
"""

import argparse
import statistics
from pathlib import Path

import engines
import numpy as np
from workloads import race, read_workloads


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("vocabularies", type=Path, nargs=2, metavar="FILE.gguf")
    parser.add_argument("--repeat", type=int, default=9, metavar="N")
    arguments = parser.parse_args()
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")
    racers = [engines.Grammarc(engines.Tokenizer(path)) for path in arguments.vocabularies]
    for racer in racers:
        racer.warm_up()

    def costs(workload, racer):
        run = race(workload, {"grammarc": racer}, repeats=1, patience=float("inf"))["grammarc"]
        return np.array([np.concatenate(run.step_ns()).mean(), run.compile_seconds[0]])

    rows = []
    for first, second in zip(
        *(read_workloads(arguments.folder, None, r.tokenizer) for r in racers), strict=True
    ):
        ratios = [costs(second, racers[1]) / costs(first, racers[0]) for _ in range(arguments.repeat)]
        rows.append([first.name, *map(statistics.median, zip(*ratios, strict=True))])
    sizes = [len(racer.tokenizer.pieces) for racer in racers]
    title = f"The second vocabulary over the first, which is {sizes[1] / sizes[0]:.2f} in tokens"
    engines.print_table(title, ["workload", "mean step", "compiling"], rows)


if __name__ == "__main__":
    main()
