"""Race the mask engines over a folder of grammars, each with its sentences in NAME.docs.jsonl.

python tests/benchmarks/workloads.py FOLDER --vocab llama3.gguf [--repeat 5] [--json FILE]

A step is one mask and one token taken, timed on the first pass over the documents. Each repeat compiles
the grammar again, so each is a first pass, and a step's time is its median over the repeats.
Ratios are grammarc's time over the other engine's, on the steps that both of them took.
"""

import argparse
import json
import pickle
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import engines
import numpy as np
from engines import PEERS, print_table

import grammarc

# A budget that is not tight is this many times the tokens of the document.
_SPARE_BUDGET = 4


@dataclass
class Workload:
    name: str
    syntax: str
    source: str
    documents: list[list[int]]


@dataclass
class Run:
    """All that one engine did on one workload. `passes[repeat][document]` is a `Walk`."""

    compiled: object = None
    refusal: str | None = None
    cut_short: bool = False
    seconds: float = 0.0
    compile_seconds: list[float] = field(default_factory=list)
    passes: list[list[engines.Walk]] = field(default_factory=list)

    def step_ns(self):
        """For each document, the median time of each step."""
        by_document = zip(*self.passes, strict=True)
        return [np.median([walk.step_ns for walk in walks], axis=0) for walks in by_document]


def read_workloads(folder, only, tokenizer):
    paths = {path.name: path for suffix in ("gbnf", "lark") for path in sorted(folder.glob(f"*.{suffix}"))}
    if not paths or set(only or ()) - set(paths):
        raise SystemExit(f"the grammars in {folder} are: {', '.join(paths) or 'none'}")
    for path in (paths[name] for name in only or paths):
        with path.with_suffix(".docs.jsonl").open(encoding="utf-8") as lines:
            documents = [tokenizer.tokenize(text) for text in engines.read_json_lines(lines)]
        yield Workload(path.name, path.suffix[1:], path.read_text(encoding="utf-8"), documents)


def race(workload, racers, repeats, patience):
    """The engines take turns, so that a change in the machine's load falls on all of them."""
    runs = {name: Run() for name in racers}
    for _ in range(repeats):
        for name, engine in racers.items():
            run = runs[name]
            if run.refusal or run.cut_short or run.seconds > patience:
                continue
            run.compiled = None
            began = time.process_time()
            try:
                run.compiled = engine.compile(workload.source, workload.syntax)
            except engine.refusals as error:
                run.refusal = engines.first_line(error)
                continue
            run.compile_seconds.append(time.process_time() - began)
            walks = []
            for tokens in workload.documents:
                walks.append(engine.walk(run.compiled, tokens))
                if not run.passes and sum(sum(walk.step_ns) for walk in walks) > patience * 1e9:
                    run.cut_short = len(walks) < len(workload.documents)
                    break
            run.passes.append(walks)
            run.seconds += time.process_time() - began
    return runs


def summarize(run, engine):
    if run.refusal:
        return {"refusal": run.refusal}
    steps = np.concatenate(run.step_ns())
    return {
        **(engines.step_summary(steps) if steps.size else {}),
        "steps": steps.size,
        "documents": len(run.passes[0]),
        "repeats": len(run.passes),
        "compile_ms": statistics.median(run.compile_seconds) * 1e3,
        "first_matcher_us": statistics.median(walks[0].start_ns for walks in run.passes) / 1e3,
        "matcher_us": statistics.median(walk.start_ns for walks in run.passes for walk in walks) / 1e3,
        "saved_bytes": engine.saved_size(run.compiled),
        "rejected": {
            number: len(walk.step_ns) for number, walk in enumerate(run.passes[0], 1) if not walk.accepted
        },
    }


def ratios(ours, theirs):
    pairs = [(a[: len(b)], b[: len(a)]) for a, b in zip(ours.step_ns(), theirs.step_ns(), strict=False)]
    mine, other = (np.concatenate(side) for side in zip(*pairs, strict=True))
    if not mine.size:
        return {}
    mine, other = engines.step_summary(mine), engines.step_summary(other)
    return {"mean_ratio": mine["mean_us"] / other["mean_us"], "p99_ratio": mine["p99_us"] / other["p99_us"]}


def saved_file(compiled, bitmask, repeats):
    """The size of the `.grc`, and the time from `load` to the first mask."""
    with tempfile.TemporaryDirectory() as folder:
        path, seconds = Path(folder) / "workload.grc", []
        compiled.save(path)
        for _ in range(max(repeats, 5)):
            began = time.perf_counter()
            matcher = grammarc.load(path).matcher()
            matcher.fill_bitmask(bitmask, 0)
            seconds.append(time.perf_counter() - began)
            del matcher
        return {"saved_bytes": path.stat().st_size, "load_ms": statistics.median(seconds) * 1e3}


def under_a_budget(workload, compiled, tokenizer, repeats):
    """The mean first-pass step with a budget that is not tight, over the same with none."""
    engine, data = engines.Grammarc(tokenizer), pickle.dumps(compiled)
    runs = {spare: Run() for spare in (None, _SPARE_BUDGET)}
    for _ in range(max(repeats, 5)):
        for spare, run in runs.items():
            fresh, walks = pickle.loads(data), []
            for tokens in workload.documents:
                engine.max_tokens = spare and spare * len(tokens)
                walks.append(engine.walk(fresh, tokens))
            run.passes.append(walks)
    return {"budget_ratio": ratios(runs[_SPARE_BUDGET], runs[None]).get("mean_ratio")}


def agreement(workload, tokenizer, our_masks, peer, run):
    """How the peer's masks compare with ours on text tokens, with the first difference in each direction."""
    pieces = tokenizer.pieces
    is_text = np.array([bool(piece) for piece in pieces])
    counts = {"compared": 0, "equal": 0, "only_ours": 0, "only_theirs": 0}
    examples = {}
    for tokens, masks in zip(workload.documents[: len(run.passes[0])], our_masks, strict=False):
        for step, pair in enumerate(zip(masks, peer.masks(run.compiled, tokens), strict=False)):
            ours, theirs = (
                np.unpackbits(mask.view(np.uint8), count=len(pieces), bitorder="little").view(bool) & is_text
                for mask in pair
            )
            counts["compared"] += 1
            counts["equal"] += np.array_equal(ours, theirs)
            for side, extra in (("only_ours", ours & ~theirs), ("only_theirs", theirs & ~ours)):
                if extra.any():
                    counts[side] += 1
                    before = tokenizer.vocabulary.decode(tokens[:step])[-20:]
                    examples.setdefault(side, f"`{pieces[extra.argmax()]!r}` after `{before!r}`")
    return {**counts, "examples": examples}


def measure(workload, racers, tokenizer, arguments):
    runs = race(workload, racers, arguments.repeat, arguments.patience)
    results = {name: summarize(run, racers[name]) for name, run in runs.items()}
    ours = runs.pop("grammarc", None)
    if ours is None or ours.refusal:
        return results
    results["grammarc"] |= saved_file(ours.compiled, racers["grammarc"].bitmask, arguments.repeat)
    results["grammarc"] |= under_a_budget(workload, ours.compiled, tokenizer, arguments.repeat)
    our_masks = [list(racers["grammarc"].masks(ours.compiled, tokens)) for tokens in workload.documents]
    for name, run in runs.items():
        if not run.refusal:
            results[name] |= ratios(ours, run)
            if name in PEERS and not arguments.no_agreement:
                results[name]["masks"] = agreement(workload, tokenizer, our_masks, racers[name], run)
    return results


def report(workloads, names):
    def each(key, among=names, scale=1.0):
        return lambda results: [
            None if (value := results.get(name, {}).get(key)) is None else value * scale for name in among
        ]

    def to_fastest_peer(key):
        return lambda results: [max(filter(None, each(key, PEERS)(results)), default=None)]

    def table(title, header, *columns):
        rows = [
            [name, *(value for column in columns for value in column(results))]
            for name, results in workloads.items()
        ]
        print_table(title, ["workload", *header], rows)

    grammars = [name for name in names if name != "floor"]
    table(
        "Mean step, µs",
        [*names, "ours / fastest peer", "ours / floor"],
        each("mean_us"),
        to_fastest_peer("mean_ratio"),
        each("mean_ratio", ["floor"]),
    )
    table(
        f"Mean step with max_tokens at {_SPARE_BUDGET} times the document's tokens",
        ["with it / without it"],
        each("budget_ratio", ["grammarc"]),
    )
    table(
        "99th percentile step, µs",
        [*names, "ours / fastest peer"],
        each("p99_us"),
        to_fastest_peer("p99_ratio"),
    )
    table(
        "Making a matcher, µs",
        [*grammars, *(f"{name}, first" for name in grammars)],
        each("matcher_us", grammars),
        each("first_matcher_us", grammars),
    )
    table(
        "Compiling, ms of processor time",
        [*grammars, "grammarc, load to first mask"],
        each("compile_ms", grammars),
        each("load_ms", ["grammarc"]),
    )
    table(
        "Saved size, MB",
        ["grammarc, with the vocabulary", "glrmask, without it"],
        each("saved_bytes", ["grammarc", "glrmask"], 1e-6),
    )
    outcomes = [
        [workload, name, *outcome(results[name])]
        for workload, results in workloads.items()
        for name in grammars
    ]
    header = ["workload", "engine", "documents", "steps", "repeats", "failures", "equal masks", "differences"]
    print_table("Failures, and agreement on text tokens", header, outcomes)


def outcome(result):
    if "refusal" in result:
        return [None, None, None, f"refuses the grammar: {result['refusal']}", None, None]
    failures = "; ".join(
        f"rejects document {number} after {n} tokens" for number, n in result["rejected"].items()
    )
    row = [result["documents"], result["steps"], result["repeats"], failures or None]
    if (masks := result.get("masks")) is None:
        return [*row, None, None]
    differences = "; ".join(
        f"{'lacks' if side == 'only_ours' else 'adds'} tokens at {masks[side]} steps, as {example}"
        for side, example in masks["examples"].items()
    )
    return [*row, f"{masks['equal']} of {masks['compared']}", differences or None]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    engines.add_engine_options(parser)
    parser.add_argument("--only", nargs="+", metavar="GRAMMAR", help="file names, such as json.gbnf")
    parser.add_argument("--repeat", type=int, default=1, metavar="N")
    parser.add_argument(
        "--patience",
        type=float,
        default=20,
        metavar="SECONDS",
        help="after this long on a workload, an engine starts no more documents or repeats (default: 20)",
    )
    parser.add_argument("--no-agreement", action="store_true", help="do not compare the masks")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures, for plot.py")
    arguments = parser.parse_args()
    if arguments.repeat < 1:
        parser.error("--repeat must be at least 1")

    tokenizer = engines.Tokenizer(arguments.vocab)
    workloads = list(read_workloads(arguments.folder, arguments.only, tokenizer))
    racers = {name: engines.ENGINES[name](tokenizer) for name in arguments.engines}
    for engine in racers.values():
        engine.warm_up()
    figures = {"setting": engines.describe_setting(arguments.vocab, racers), "workloads": {}}
    for workload in workloads:
        print(workload.name, file=sys.stderr, flush=True)
        figures["workloads"][workload.name] = measure(workload, racers, tokenizer, arguments)
        if arguments.json:
            arguments.json.write_text(json.dumps(figures, indent=1) + "\n")
    print(figures["setting"])
    report(figures["workloads"], list(racers))


if __name__ == "__main__":
    main()
