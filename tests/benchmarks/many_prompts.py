"""`generate_many` against one `generate` after another, with `reuse_prefix=True`, on 12 greedy extractions.

    python tests/benchmarks/many_prompts.py [--model SOURCE] [--threads N] [--repeat N]

The two take turns, and the ratio is the median of the rounds. Exits with 1 if it is above 0.85.
"""

import argparse
import statistics
import sys
import time

from extractions import MAX_TOKENS, SCHEMA, extractions

import grammarc

TARGET = 0.85


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeat", type=int, default=3)
    arguments = parser.parse_args()
    grammarc.warm_up()
    prompts, options = (
        [case.prompt for case in extractions(12)],
        {"max_tokens": MAX_TOKENS, "reuse_prefix": True},
    )

    def timed(search):
        """On a model that has decoded nothing yet."""
        with grammarc.Model.load(arguments.model, n_threads=arguments.threads) as model:
            grammar = grammarc.compile(SCHEMA, model.vocabulary)
            started = time.perf_counter()
            texts = [results[0].text for results in search(model, grammar)]
            return time.perf_counter() - started, texts

    ratios = []
    for _ in range(arguments.repeat):
        alone, expected = timed(
            lambda *given: (grammarc.generate(*given, each, **options) for each in prompts)
        )
        together, texts = timed(lambda *given: grammarc.generate_many(*given, prompts, **options))
        ratios.append(together / alone)
        same = sum(map(str.__eq__, texts, expected))
        print(
            f"alone {alone:.1f} s, together {together:.1f} s: {ratios[-1]:.2f}; {same} of 12 texts equal",
            flush=True,
        )
    print(f"median ratio {statistics.median(ratios):.2f} (target: at most {TARGET})")
    return int(statistics.median(ratios) > TARGET)


if __name__ == "__main__":
    sys.exit(main())
