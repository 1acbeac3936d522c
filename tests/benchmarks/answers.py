"""How many fields each search gets right, on extractions whose truth is known.

    python tests/benchmarks/answers.py [--model SOURCE] [--texts N] [--threads N] [--json FILE]

Intervals are 95%, by resampling the texts. Exits with 1 if under 7 in 8 beams are distinct values.
"""

import argparse
import json
import sys
from contextlib import contextmanager
from pathlib import Path

import llama_cpp
import numpy as np
from extractions import MAX_TOKENS, SCHEMA, extractions

import grammarc

BEAMS, DISTINCT_TARGET = 4, 7 / 8
PEER = "llama.cpp's grammar sampler"
SEARCHES = {"greedy": {}, f"beams={BEAMS}": {"beams": BEAMS}, "particles=16": {"particles": 16, "seed": 0}}


@contextmanager
def counting_tokens(counts):
    """Count the tokens that are decoded for their logits, which leaves out all of a prompt but its last."""
    decode = llama_cpp.llama_decode

    def counted(context, batch):
        counts.append(sum(map(bool, batch.logits[: batch.n_tokens])))
        return decode(context, batch)

    llama_cpp.llama_decode = llama_cpp.llama_cpp.llama_decode = counted
    try:
        yield
    finally:
        llama_cpp.llama_decode = llama_cpp.llama_cpp.llama_decode = decode


def by_llama_cpp(model, cases, threads):
    llm = llama_cpp.Llama(
        str(model.path), n_threads=threads, n_threads_batch=threads, flash_attn=True, verbose=False
    )
    grammar = llama_cpp.LlamaGrammar.from_json_schema(json.dumps(SCHEMA), verbose=False)
    for case in cases:
        prompt = list(model.prompt_tokens(case.prompt))
        [choice] = llm.create_completion(prompt, grammar=grammar, temperature=0, max_tokens=MAX_TOKENS)[
            "choices"
        ]
        yield {"texts": [choice["text"]], "forced": choice["finish_reason"] == "length"}


def by_grammarc(model, cases, options):
    prompts = [case.prompt for case in cases]
    for results in grammarc.generate_many(model, SCHEMA, prompts, max_tokens=MAX_TOKENS, **options):
        yield {"texts": [result.text for result in results], "forced": results[0].forced}


def with_interval(per_text, sign=""):
    means = np.random.default_rng(0).choice(per_text, (10_000, len(per_text))).mean(axis=1)
    low, high = 100 * np.percentile(means, [2.5, 97.5])
    return f"{100 * np.mean(per_text):{sign}.1f} ({low:{sign}.1f} to {high:{sign}.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--texts", type=int, default=60)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--json", type=Path, help="Where to keep every answer.")
    arguments = parser.parse_args()
    model, cases = (
        grammarc.Model.load(arguments.model, n_threads=arguments.threads),
        extractions(arguments.texts),
    )
    runs = {PEER: by_llama_cpp(model, cases, arguments.threads)}
    runs |= {name: by_grammarc(model, cases, options) for name, options in SEARCHES.items()}

    print(f"{arguments.model}, {len(cases)} texts of {len(SCHEMA['properties'])} fields\n")
    print(
        f"{'':28}{'fields right, %':>22}{'against llama.cpp':>24}{'tokens a text':>15}{'forced or cut':>15}"
    )
    answers, right = {}, {}
    for name, run in runs.items():
        with counting_tokens(counts := []):
            answers[name] = list(run)
        pairs = zip(cases, answers[name], strict=True)
        right[name] = np.array(
            [case.fields_right(each["texts"][0]) / len(case.truth) for case, each in pairs]
        )
        print(
            f"{name:28}{with_interval(right[name]):>22}{with_interval(right[name] - right[PEER], '+'):>24}"
            f"{sum(counts) / len(cases):15.1f}{sum(each['forced'] for each in answers[name]):15}",
            flush=True,
        )
    if arguments.json:
        arguments.json.write_text(json.dumps(answers), encoding="utf-8")
    distinct = sum(
        len({tuple(json.loads(text).values()) for text in each["texts"]})
        for each in answers[f"beams={BEAMS}"]
    )
    print(f"\n{distinct} of the {BEAMS * len(cases)} beams asked for came back as distinct values")
    return int(distinct < DISTINCT_TARGET * BEAMS * len(cases))


if __name__ == "__main__":
    sys.exit(main())
