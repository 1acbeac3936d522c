"""Running the command, and a small vocabulary for it to read."""

import json
import os
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from grammarc.cli import main

WORDS = 'root ::= "yes" | "no" | "abc" "é"?'
MANY = ("g.gbnf", "--input", "in.jsonl", "-o", "out.jsonl")


def run(*arguments, stdin=b""):
    return CliRunner().invoke(main, list(map(str, arguments)), input=stdin)


def start(*arguments, before="", **options):
    """The command in a process of its own, after the Python statements `before`."""
    program = f"import sys\n{before}\nfrom grammarc.cli import main\nmain()"
    options["env"] = os.environ | options.get("env", {})
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", program, *map(str, arguments)], **pipes, **options)


def write(name, text):
    (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def commit():
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Step"]):
        subprocess.run(["git", *arguments], check=True, capture_output=True)


def write_prompts(*values):
    Path("in.jsonl").write_text("".join(json.dumps(value) + "\n" for value in values))


def written_results():
    return [json.loads(line) for line in Path("out.jsonl").read_bytes().splitlines()]


def write_tokenizer(name="tokenizer.json", extra=()):
    """The characters from `!`, which is token 0, to `~`; then `extra`, and an end token."""
    tokens = [*map(chr, range(33, 127)), *extra]
    tokenizer = {
        "model": {
            "type": "BPE",
            "vocab": {token: number for number, token in enumerate(tokens)},
            "merges": [],
        },
        "decoder": {"type": "ByteLevel"},
        "pre_tokenizer": {"type": "ByteLevel"},
        "added_tokens": [{"id": len(tokens), "content": "<|endoftext|>", "special": True}],
    }
    return write(name, json.dumps(tokenizer))
