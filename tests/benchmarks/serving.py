"""`grammarc serve` beside llama.cpp's own server and `generate_many`, on one GGUF file and one schema.

    python tests/benchmarks/serving.py [--llama-server PATH] [--model SOURCE] [--threads N] [--repeat N]

Each client streams one greedy extraction after another. The servers take turns, and each figure is the median
of the rounds. Every round has new prompts, which share their instruction. Both servers listen on loopback.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import httpx
from engines import print_table
from extractions import MAX_TOKENS, SCHEMA, extractions

import grammarc

CLIENTS = (1, 4, 16)
FORMAT = {"type": "json_schema", "json_schema": {"name": "purchase", "schema": SCHEMA, "strict": True}}


@contextmanager
def running(*command):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # llama-server takes settings from these variables too.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    command = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with (
        subprocess.Popen(
            command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as process,
        # A server may close a kept connection just as it is used again.
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            trust_env=False,
            timeout=600,
            limits=httpx.Limits(max_keepalive_connections=0),
        ) as client,
    ):
        try:
            while not is_ready(client):
                if process.poll() is not None:
                    raise SystemExit(f"{command[0]} ended with status {process.returncode}")
                time.sleep(0.2)
            yield client
        finally:
            process.terminate()


def is_ready(client):
    with suppress(httpx.TransportError):
        return client.get("/health").is_success
    return False


def ask(client, prompt):
    """Seconds to the first text, and the length of the whole."""
    body = {
        "messages": prompt,
        "response_format": FORMAT,
        "temperature": 0,
        "max_tokens": MAX_TOKENS,
        "stream": True,
    }
    began, first, characters = time.perf_counter(), None, 0
    with client.stream("POST", "/v1/chat/completions", json=body) as response:
        for line in response.raise_for_status().iter_lines():
            if line.startswith("data: {") and (
                text := json.loads(line[6:])["choices"][0]["delta"].get("content")
            ):
                first, characters = first or time.perf_counter() - began, characters + len(text)
    return first, characters


def load(client, prompts, clients):
    began = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        firsts, lengths = zip(*pool.map(lambda prompt: ask(client, prompt), prompts), strict=True)
    return (
        len(prompts) / (time.perf_counter() - began),
        1000 * statistics.median(firsts),
        statistics.mean(lengths),
    )


def in_process(model, grammar, prompts, clients):
    began = time.perf_counter()
    results = list(grammarc.generate_many(model, grammar, prompts, parallel=clients, max_tokens=MAX_TOKENS))
    return (
        len(prompts) / (time.perf_counter() - began),
        0.0,
        statistics.mean(len(each[0].text) for each in results),
    )


def race(ways, clients, repeat):
    rounds = []
    for number in range(repeat):
        prompts = [case.prompt for case in extractions(max(8, 2 * clients), seed=100 * clients + number)]
        rounds.append({name: way(prompts, clients) for name, way in ways.items()})
    for name in ways:
        rate, first, length = map(statistics.median, zip(*(each[name] for each in rounds), strict=True))
        ratio = statistics.median(each["grammarc serve"][0] / each[name][0] for each in rounds)
        yield [clients, name, rate, first or None, float(length), ratio]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--llama-server")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeat", type=int, default=3)
    arguments = parser.parse_args()
    threads, most = arguments.threads, max(CLIENTS)
    model = grammarc.Model.load(arguments.model, n_threads=threads)
    grammar = grammarc.compile(SCHEMA, model.vocabulary)
    ours = [sys.executable, "-m", "grammarc", "serve", "--model", model.path, "--n-threads", threads]
    theirs = [arguments.llama_server, "-m", model.path, "-t", threads, "-tb", threads, "--offline", "--no-ui"]
    with ExitStack() as stack:
        ways = {
            "grammarc serve": partial(load, stack.enter_context(running(*ours))),
            "generate_many": partial(in_process, model, grammar),
        }
        if arguments.llama_server:
            peer = stack.enter_context(running(*theirs, "-np", most, "-c", 512 * most))
            ways["llama-server"] = partial(load, peer)
        for way in ways.values():
            way([case.prompt for case in extractions(most, seed=-1)], most)
        rows = [row for clients in CLIENTS for row in race(ways, clients, arguments.repeat)]
    header = ["clients", "way", "requests/s", "first token, ms", "characters", "ours / this"]
    print_table("Serving", header, rows)


if __name__ == "__main__":
    main()
