"""Compile time and step time for many tools, beside XGrammar's structural tags and llguidance's.

python tests/benchmarks/tool_calls.py --vocab qwen2.gguf [--tools 50] [--replies 40]

The peers are given the Hermes format, which all three can express. They keep arguments in the declared
order and let any text hold a marker, so their task is the smaller one. Every engine reads the same replies.
"""

import argparse
import json
import random
import time
from pathlib import Path

import engines

import grammarc
from grammarc.tools.formats.families import FORMATS

VERBS = ["get", "list", "create", "update", "delete", "search", "send", "cancel", "export", "check"]
NOUNS = ["order", "invoice", "ticket", "event", "file", "user", "route", "report", "device", "message"]
KEYS = ["query", "title", "limit", "status", "owner", "tags", "address", "urgent", "amount", "body", "since"]
WORDS = ["the", "late", "parcel", "from", "Graz", "needs", "a", "new", "label", "before", "Friday", "café"]


def sentence(rng, length):
    return " ".join(rng.choices(WORDS, k=length))


def random_type(rng):
    """A schema, and a function that draws its values."""
    labels, string = rng.sample(WORDS, 4), {"type": "string"}
    address = {"street": string, "city": string, "floor": {"type": "integer"}}
    return rng.choice(
        [
            *[(string, lambda: sentence(rng, rng.randint(1, 12)))] * 4,
            ({"type": "integer", "minimum": 1, "maximum": 100}, lambda: rng.randint(1, 100)),
            ({"type": "number"}, lambda: round(rng.uniform(0, 500), 2)),
            ({"type": "boolean"}, lambda: rng.random() < 0.5),
            ({"type": "string", "enum": labels}, lambda: rng.choice(labels)),
            ({"type": "array", "items": string}, lambda: rng.sample(WORDS, 3)),
            (
                closed_object(address, ["city"]),
                lambda: {"street": sentence(rng, 2), "city": "Graz", "floor": 2},
            ),
        ]
    )


def closed_object(properties, required):
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def make_workload(tool_count, reply_count):
    """Tools of one to eight arguments, and for each reply some text and its calls."""
    rng, tools, drawers = random.Random(0), [], {}
    for number in range(tool_count):
        name = f"{VERBS[number % 10]}_{NOUNS[number // 10 % 10]}{number // 100 or ''}"
        types = {key: random_type(rng) for key in rng.sample(KEYS, rng.randint(1, 8))}
        properties = {key: schema for key, (schema, _) in types.items()}
        tools.append({"name": name, "parameters": closed_object(properties, list(types)[:2])})
        drawers[name] = {key: draw for key, (_, draw) in types.items()}
    replies = []
    for _ in range(reply_count):
        names = rng.sample(list(drawers), min(tool_count, rng.randint(1, 2)))
        calls = [(name, {key: draw() for key, draw in drawers[name].items()}) for name in names]
        replies.append((sentence(rng, 30), calls))
    return tools, replies


def written(format, text, calls):
    texts = [
        FORMATS[format].write_calls([{"id": "", "function": {"name": name, "arguments": arguments}}])
        for name, arguments in calls
    ]
    if "harmony" not in format:
        return "\n".join([text, *texts])
    messages = [f"<|channel|>analysis<|message|>{text}", *(each.removesuffix("<|call|>") for each in texts)]
    return "<|end|><|start|>assistant".join(messages) + "<|call|>"


def tags(tools):
    for tool in tools:
        yield f'<tool_call>\n{{"name": "{tool["name"]}", "arguments": ', tool["parameters"], "}\n</tool_call>"


def compile_grammarc(engine, tools, format):
    return grammarc.compile(grammarc.ToolCalls(tools, format=format).grammar, engine.tokenizer.vocabulary)


def compile_xgrammar(engine, tools, format):
    listed = [
        {"type": "tag", "begin": begin, "content": {"type": "json_schema", "json_schema": schema}, "end": end}
        for begin, schema, end in tags(tools)
    ]
    triggered = {"type": "triggered_tags", "triggers": ["<tool_call>"], "tags": listed}
    return engine.compiler.compile_structural_tag(json.dumps({"type": "structural_tag", "format": triggered}))


def compile_llguidance(engine, tools, format):
    tag = engine.library.StructTag
    listed = [
        tag(trigger="<tool_call>", begin=begin, grammar=schema, end=end) for begin, schema, end in tags(tools)
    ]
    return engine.compile(tag.to_grammar(listed, assume_special=False), "llguidance")


RUNS = [
    ("grammarc", "hermes", compile_grammarc),
    ("xgrammar", "hermes", compile_xgrammar),
    ("llguidance", "hermes", compile_llguidance),
    ("grammarc", "harmony", compile_grammarc),
    ("grammarc", "harmony-xml", compile_grammarc),
    ("grammarc", "qwen3-coder", compile_grammarc),
]


def measure(engine, compile, tools, format, replies):
    texts = [engine.tokenizer.tokenize(written(format, *reply)) for reply in replies]
    engine.warm_up()
    began = time.process_time()
    compiled = compile(engine, tools, format)
    seconds = time.process_time() - began
    walks = [engine.walk(compiled, tokens) for tokens in texts]
    if not all(walk.accepted for walk in walks):
        raise SystemExit(f"{type(engine).__name__} rejects a valid {format} reply")
    steps = [step for walk in walks for step in walk.step_ns]
    return {"compile_s": seconds, "steps": len(steps), **engines.step_summary(steps)}


def compile_list(path, vocab):
    """Reading the file counts too. XGrammar is given the same tools in the Hermes format."""
    tokenizer = engines.Tokenizer(vocab)
    made = {name: engines.ENGINES[name](tokenizer) for name in ("grammarc", "xgrammar")}
    print(engines.describe_setting(vocab, made))
    tools = [tool.function for tool in grammarc.ToolCalls(path, format="hermes").definitions]
    runs = [("xgrammar", "hermes", compile_xgrammar, tools)]
    runs += [("grammarc", format, compile_grammarc, path) for format in FORMATS]
    rows = []
    for name, format, compile, given in runs:
        made[name].warm_up()
        began = time.process_time()
        compile(made[name], given, format)
        rows.append([name, format, time.process_time() - began])
    rows = [[*row, row[2] / rows[0][2]] for row in rows]
    engines.print_table(f"{len(tools)} tools", ["engine", "format", "compile s", "ratio"], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--vocab", type=Path, required=True, help="a GGUF file in which the tags are text")
    parser.add_argument("--tools", type=int, default=50)
    parser.add_argument("--replies", type=int, default=40)
    parser.add_argument("--list", type=Path, help="only compile the tools in this file, in each format")
    arguments = parser.parse_args()
    if arguments.list:
        return compile_list(arguments.list, arguments.vocab)
    tools, replies = make_workload(arguments.tools, arguments.replies)
    tokenizer = engines.Tokenizer(arguments.vocab)
    made = {name: engines.ENGINES[name](tokenizer) for name in dict.fromkeys(name for name, _, _ in RUNS)}
    print(engines.describe_setting(arguments.vocab, made))
    results = [measure(made[name], compile, tools, format, replies) for name, format, compile in RUNS]
    rows = [
        [name, format, *result.values(), *(result[key] / results[0][key] for key in ("compile_s", "mean_us"))]
        for (name, format, _), result in zip(RUNS, results, strict=True)
    ]
    header = ["engine", "format", "compile s", "steps", "mean µs", "p99 µs", "compile ratio", "step ratio"]
    engines.print_table(f"{len(tools)} tools, first pass over {len(replies)} replies", header, rows)


if __name__ == "__main__":
    main()
