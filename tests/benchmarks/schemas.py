"""Run the mask engines over MaskBench: JSON Schemas, each with valid and invalid instances.

python tests/benchmarks/schemas.py maskbench.jsonl.gz --vocab llama3.gguf --results FILE.jsonl [--sample N]

A schema passes when it compiles, the masks let every valid instance through, and they stop every invalid
one. Steps are timed on the first pass over the valid instances. A *one-off request* is compiling, and then
every mask of the first valid instance. `grammarc-lazy` is `precompute=False`, and `grammarc-any` is
`key_order="any"`. Each engine runs in a worker process, which is replaced when it crashes or runs out of time
or memory. Each outcome is appended to the results file, and a later run does only what is missing there, or
all of an engine that `--redo` names.
"""

import argparse
import gzip
import json
import multiprocessing
import random
import resource
import statistics
import sys
import time
from collections import Counter
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import engines
from engines import print_table
from tqdm import tqdm

OUTCOMES = ("passes", "accepts invalid", "rejects valid", "refuses", "crashes", "times out")
_START_SECONDS = 300


def judge(engine, schema, valid, invalid):
    began = time.process_time()
    try:
        compiled = engine.compile(schema, "json-schema")
    except engine.refusals as error:
        outcome = {"outcome": "refuses", "detail": engines.first_line(error)}
        return {**outcome, "compile_s": time.process_time() - began}
    record = {"compile_s": time.process_time() - began}
    walks = [engine.walk(compiled, tokens) for tokens in valid[:1]]
    if walks and walks[0].accepted:
        record["one_off_s"] = time.process_time() - began
    walks += [engine.walk(compiled, tokens) for tokens in valid[1:]]
    if isinstance(engine, engines.Grammarc):
        record["whole_table"] = compiled.describe()["masks"]["complete"]
    let_through = [n for n, tokens in enumerate(invalid) if engine.walk(compiled, tokens).accepted]
    if let_through and not isinstance(engine, engines.Floor):
        detail = f"invalid instances {let_through}"
        return {**record, "outcome": "accepts invalid", "detail": detail, "let_through": len(let_through)}
    for number, walk in enumerate(walks):
        if not walk.accepted:
            detail = f"valid instance {number}, after {len(walk.step_ns)} tokens"
            return {**record, "outcome": "rejects valid", "detail": detail}
    return {**record, "outcome": "passes", "step_ns": [ns for walk in walks for ns in walk.step_ns]}


def serve(connection, name, vocab, memory_bytes):
    engine = engines.ENGINES[name](engines.Tokenizer(vocab))
    engine.warm_up()
    limit_memory(memory_bytes)
    connection.send("ready")
    while True:
        job = connection.recv()
        try:
            record = judge(engine, *job)
        except BaseException as error:  # A panic in Rust is no Exception.
            record = {"outcome": "crashes", "detail": f"{type(error).__name__}: {engines.first_line(error)}"}
        connection.send(record)


def limit_memory(more_bytes):
    """Counted from what the libraries have mapped already, which is gigabytes for torch. Linux only."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if (statm := Path("/proc/self/statm")).exists():
        most = int(statm.read_text().split()[0]) * resource.getpagesize() + more_bytes
        resource.setrlimit(resource.RLIMIT_AS, (most, most))


class Worker:
    def __init__(self, name, arguments):
        self.name, self.arguments, self.process = name, arguments, None

    def run(self, job):
        if self.process is None:
            self.start()
        try:
            self.connection.send(job)
            if self.connection.poll(self.arguments.timeout):
                record = self.connection.recv()
            else:
                record = {"outcome": "times out", "detail": f"over {self.arguments.timeout:g} s"}
        except (EOFError, OSError):
            self.process.join()
            record = {"outcome": "crashes", "detail": f"exit status {self.process.exitcode}"}
        if record["outcome"] in ("crashes", "times out"):
            self.stop()
        return record

    def start(self):
        context = multiprocessing.get_context("spawn")
        self.connection, far_end = context.Pipe()
        settings = (far_end, self.name, self.arguments.vocab, int(self.arguments.memory * 2**30))
        self.process = context.Process(target=serve, args=settings, daemon=True)
        self.process.start()
        far_end.close()
        try:
            ready = self.connection.poll(_START_SECONDS) and self.connection.recv()
        except EOFError:
            ready = False
        if not ready:
            raise SystemExit(f"{self.name} does not start")

    def stop(self):
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.connection.close()
            self.process = None


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


def job_of(case, tokenizer, shuffles):
    def instances(valid):
        values = [test["data"] for test in case["tests"] if test["valid"] == valid]
        values = shuffled(values, random.Random(case["id"])) if shuffles else values
        return [tokenizer.tokenize(json.dumps(value, ensure_ascii=False)) for value in values]

    return json.dumps(case["schema"]), instances(True), instances(False)


def read_results(path, vocab):
    """The last record of each (engine, schema). A line that an interruption cut short is dropped."""
    records = {}
    for line in path.read_text().splitlines() if path.exists() else ():
        try:
            record = json.loads(line)
        except json.JSONDecodeError:
            continue
        if record["vocab"] == vocab.name:
            records[record["engine"], record["id"]] = record
    return records


def run_missing(cases, records, arguments):
    """The engines take turns at each schema, so that a change in the machine's load falls on all of them."""
    tokenizer = engines.Tokenizer(arguments.vocab)
    workers = {name: Worker(name, arguments) for name in arguments.engines}
    with arguments.results.open("a") as results, ExitStack() as cleanup:
        for worker in workers.values():
            cleanup.callback(worker.stop)
        for case in tqdm(cases, disable=None):
            missing = [
                name for name in workers if name in arguments.redo or (name, case["id"]) not in records
            ]
            job = missing and job_of(case, tokenizer, arguments.shuffle)
            for name in missing:
                record = {"engine": name, "id": case["id"], "vocab": arguments.vocab.name}
                records[name, case["id"]] = record = record | workers[name].run(job)
                # The line break comes first, to end any line that was cut short.
                print("\n" + json.dumps(record, separators=(",", ":")), end="", file=results, flush=True)


def report_outcomes(by_engine, count):
    outcome_rows, compile_rows = [], []
    for name, records in by_engine.items():
        if name == "floor":
            continue
        outcomes = Counter(record["outcome"] for record in records)
        shares = [f"{outcomes[outcome]} ({outcomes[outcome] / count:.1%})" for outcome in OUTCOMES]
        outcome_rows.append([name, *shares, sum(record.get("let_through", 0) for record in records)])
        timed = [record for record in records if "compile_s" in record]
        if compiled := [record["compile_s"] for record in timed if record["outcome"] != "refuses"]:
            slowest = max(timed, key=lambda record: record["compile_s"])
            compile_rows.append(
                [name, statistics.median(compiled) * 1e3, slowest["compile_s"], slowest["id"]]
            )
    print_table(
        f"Outcomes on {count} schemas", ["engine", *OUTCOMES, "invalid instances accepted"], outcome_rows
    )
    header = ["engine", "median, ms", "maximum, s", "slowest schema"]
    print_table("Compiling, in processor time (time-outs and crashes left out)", header, compile_rows)


def report_medians(by_engine, ours, field, title):
    """Each peer is compared on the schemas that both it and `ours` have the figure for."""
    rows = []
    for peer in (name for name in engines.PEERS if {name, ours} <= by_engine.keys()):
        pairs = [
            (mine[field], theirs[field])
            for mine, theirs in zip(by_engine[ours], by_engine[peer], strict=True)
            if field in mine and field in theirs and "refuses" not in (mine["outcome"], theirs["outcome"])
        ]
        if pairs:
            mine, theirs = (statistics.median(times) * 1e3 for times in zip(*pairs, strict=True))
            rows.append([peer, len(pairs), mine, theirs, mine / theirs])
    if rows:
        print_table(title, ["peer", "schemas", f"{ours}, ms", "the peer, ms", "ratio"], rows)


def report_steps(by_engine):
    """Print and return the step times on the schemas that every engine passes."""
    rows = zip(*by_engine.values(), strict=True)
    shared = [row for row in rows if all(record["outcome"] == "passes" for record in row)]
    steps = {name: [ns for row in shared for ns in row[n]["step_ns"]] for n, name in enumerate(by_engine)}
    summaries = {name: engines.step_summary(step_ns) for name, step_ns in steps.items() if step_ns}
    ours = summaries.get("grammarc")
    table = [
        [name, *summary.values(), *(ours and ours[key] / value for key, value in summary.items())]
        for name, summary in summaries.items()
    ]
    count = min(map(len, steps.values()))
    title = f"Steps on the {len(shared)} schemas that all these engines pass ({count:,} steps)"
    print_table(title, ["engine", "mean, µs", "p99, µs", "our mean / theirs", "our p99 / theirs"], table)
    return summaries


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path, help="a .jsonl.gz file of objects with id, schema and tests")
    engines.add_engine_options(parser, variants=True)
    parser.add_argument("--results", type=Path, required=True, metavar="FILE.jsonl")
    parser.add_argument("--sample", type=int, metavar="N", help="only N schemas; a larger N includes them")
    parser.add_argument("--redo", nargs="+", choices=engines.ENGINES, default=[], help="run these again")
    parser.add_argument(
        "--shuffle", action="store_true", help="shuffle keys; give it a results file of its own"
    )
    parser.add_argument("--timeout", type=float, default=30, help="seconds for each schema (default: 30)")
    parser.add_argument("--memory", type=float, default=4, help="GiB for each worker (default: 4)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the step times, for plot.py")
    arguments = parser.parse_args()
    with gzip.open(arguments.cases, "rt", encoding="utf-8") as lines:
        cases = engines.read_json_lines(lines)
    random.Random(0).shuffle(cases)
    cases = cases[: arguments.sample]
    if not cases:
        parser.error("there are no schemas to run")

    records = read_results(arguments.results, arguments.vocab)
    run_missing(cases, records, arguments)
    by_engine = {name: [records[name, case["id"]] for case in cases] for name in arguments.engines}
    setting = engines.describe_setting(arguments.vocab, by_engine)
    print(setting)
    report_outcomes(by_engine, len(cases))
    report_medians(by_engine, "grammarc", "compile_s", "The median compile, with the whole table")
    report_medians(by_engine, "grammarc-lazy", "one_off_s", "The median one-off request")
    for name in by_engine.keys() & {"grammarc", "grammarc-any"}:
        partial = [record["id"] for record in by_engine[name] if record.get("whole_table") is False]
        print(f"\n{len(partial)} tables of {name} are partial", *partial, sep="\n- ")
    summaries = report_steps(by_engine)
    if arguments.json:
        figures = {"setting": setting, "workloads": {"JSON Schemas": summaries}}
        arguments.json.write_text(json.dumps(figures, indent=1) + "\n")
    for record in chain(by_engine.get("grammarc", ()), by_engine.get("grammarc-any", ())):
        if record["outcome"] != "passes":
            print(
                f"{record['id']}: {record['engine']} {record['outcome']}: {record['detail']}", file=sys.stderr
            )


if __name__ == "__main__":
    main()
