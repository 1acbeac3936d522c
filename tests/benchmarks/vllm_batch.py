"""Filling a batch of masks through vLLM's own structured-output manager, under each back end.

    .ci/engines python tests/benchmarks/vllm_batch.py maskbench.jsonl.gz --vocab llama3.gguf [--batch 256]

Each request follows a valid instance of one of `--schemas` MaskBench schemas, from its own place, a token
at each step. Instances that some back end refuses are left out, so the peers' caches are warm. The back ends
take turns, and only `grammar_bitmask` is timed: what the engine's loop waits for.
"""

import argparse
import gzip
import json
import os
import random
import statistics
import tempfile
import time
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import engines

os.environ["GRAMMARC_VLLM"] = "1"


def write_model(folder, vocab):
    """All of a model that the manager reads: its tokenizer and its config."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(vocab.parent, gguf_file=vocab.name)
    tokenizer.save_pretrained(folder)
    settings = {"architectures": ["LlamaForCausalLM"], "max_position_embeddings": 8192}
    transformers.LlamaConfig(vocab_size=len(tokenizer), **settings).save_pretrained(folder)
    return tokenizer


def managers_for(folder, batch):
    """For each back end, a manager and the `grammar_init` that goes with it."""
    from vllm.engine.arg_utils import EngineArgs
    from vllm.v1.structured_output import StructuredOutputManager as Manager

    unpatched = Manager.__init__, Manager.grammar_init
    config = EngineArgs(model=folder, max_num_seqs=batch, dtype="float32").create_engine_config()
    managers = {"grammarc": (Manager(config), Manager.grammar_init)}
    assert "grammarc" in managers["grammarc"][0].backends
    for name in ("xgrammar", "guidance"):
        unpatched[0](manager := object.__new__(Manager), config)
        managers[name] = manager, unpatched[1]
    return managers


def request_for(name, manager, grammar_init, schema, end_token):
    """None if the schema is refused."""
    from vllm.sampling_params import SamplingParams, StructuredOutputsParams
    from vllm.v1.request import Request

    params = SamplingParams(max_tokens=4096, structured_outputs=StructuredOutputsParams(json=schema))
    params.structured_outputs._backend = name
    params.update_from_generation_config({}, end_token)
    grammar_init(manager, request := Request("id", [0], params, None))
    while (grammar := request.structured_output_request.grammar) is None:
        time.sleep(0.001)
    return None if isinstance(grammar, Exception) else request


def fills(manager, request, tokens):
    for token in tokens:
        manager.grammar_bitmask({"": request}, [""], {})
        if not manager.accept_tokens(request, [token]):
            return False
    return True


def shared_cases(cases, managers, tokenizer):
    for case in cases:
        schema = json.dumps(case["schema"])
        for test in [each for each in case["tests"] if each["valid"]][:1]:
            tokens = tokenizer.encode(json.dumps(test["data"], ensure_ascii=False), add_special_tokens=False)
            if len(tokens) <= 1000 and all(
                (request := request_for(name, *pair, schema, tokenizer.eos_token_id))
                and fills(pair[0], request, tokens)
                for name, pair in managers.items()
            ):
                yield schema, tokens


def start_runs(name, pair, cases, batch, end_token):
    runs, rng = [], random.Random(0)
    for number in range(batch):
        schema, tokens = cases[number % len(cases)]
        request, place = request_for(name, *pair, schema, end_token), rng.randrange(len(tokens))
        assert pair[0].accept_tokens(request, tokens[:place])
        runs.append(SimpleNamespace(request=request, tokens=tokens, place=place))
    return runs


def step(manager, runs):
    """Milliseconds to fill the batch. A text that is over begins again."""
    requests = {str(number): run.request for number, run in enumerate(runs)}
    names, began = list(requests), time.perf_counter()
    bitmask = manager.grammar_bitmask(requests, names, {})
    milliseconds = 1000 * (time.perf_counter() - began)
    for row, run in zip(bitmask, runs, strict=True):
        token, run.place = run.tokens[run.place], (run.place + 1) % len(run.tokens)
        assert row[token >> 5] >> (token & 31) & 1 and manager.accept_tokens(run.request, [token])
        if run.place == 0:
            run.request.structured_output_request.grammar.reset()
    return milliseconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--vocab", type=Path, required=True)
    for name, default in (("batch", 256), ("schemas", 32), ("steps", 100)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    with gzip.open(arguments.cases, "rt", encoding="utf-8") as lines:
        random.Random(0).shuffle(listed := engines.read_json_lines(lines))
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = write_model(folder, arguments.vocab)
        managers = managers_for(folder, arguments.batch)
    found = shared_cases(listed, managers, tokenizer)
    cases = [case for _, case in zip(range(arguments.schemas), found, strict=False)]
    runs = {
        name: start_runs(name, pair, cases, arguments.batch, tokenizer.eos_token_id)
        for name, pair in managers.items()
    }
    steps = [{name: step(managers[name][0], runs[name]) for name in runs} for _ in range(arguments.steps)]
    rows = [
        [
            name,
            statistics.median(each[name] for each in steps),
            statistics.mean(each[name] for each in steps),
            statistics.median(each["grammarc"] / each[name] for each in steps),
        ]
        for name in runs
    ]
    print(*(f"{name} {version(name)}" for name in ("vllm", "xgrammar", "llguidance")), sep=", ")
    title = f"A batch of {arguments.batch} over {len(cases)} schemas"
    engines.print_table(title, ["back end", "median, ms", "mean, ms", "ours / this, median"], rows)
    for manager, _ in managers.values():
        manager.clear_backend()


if __name__ == "__main__":
    main()
