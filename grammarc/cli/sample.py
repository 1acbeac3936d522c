"""`grammarc sample`."""

from __future__ import annotations

import re
import secrets
import sys
from itertools import islice
from pathlib import Path

import click

from grammarc.checks.sampling.coverage import Coverage
from grammarc.checks.sampling.plan import Plan
from grammarc.checks.sampling.random_sentences import random_sentences
from grammarc.cli.messages import tell
from grammarc.cli.options import FILE, Reading, reading_options
from grammarc_runtime.base.display import quoted
from grammarc_runtime.tokens.vocabulary import Vocabulary

_DEFAULT_COUNT = 10
_STEERS_TERMINALS = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f]")


@click.command("sample")
@click.argument("path", metavar="GRAMMAR", type=FILE)
@click.option(
    "-n",
    "--count",
    type=click.IntRange(0, sys.maxsize),
    metavar="N",
    help=f"How many sentences to print. [default: {_DEFAULT_COUNT}, or all that --cover needs]",
)
@click.option("--seed", type=int, help="The same seed gives the same sentences. [default: a new one]")
@click.option(
    "--size",
    type=click.IntRange(min=0),
    default=80,
    show_default=True,
    metavar="N",
    help="About the most characters to add to the shortest sentence.",
)
@click.option("--cover", is_flag=True, help="Print a small set of sentences that uses every alternative.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print each as a JSON string, so that it takes one line."
)
@click.option("--vocab", metavar="SOURCE", help="Gives numeric and negated token terminals their text.")
@reading_options
def command(
    path: Path,
    count: int | None,
    seed: int | None,
    size: int,
    cover: bool,
    as_json: bool,
    vocab: str | None,
    reading: Reading,
) -> None:
    """Print random sentences of GRAMMAR."""
    plan = Plan(reading.read(path), None if vocab is None else Vocabulary.load(vocab), reading.limits)
    coverage = Coverage(plan) if cover else None
    if coverage:
        sentences = islice(coverage.sentences(size), count)
    else:
        if seed is None:
            tell(f"seed {(seed := secrets.randbelow(1_000_000))}")
        sentences = islice(random_sentences(plan, seed, size), _DEFAULT_COUNT if count is None else count)
    for sentence in sentences:
        is_quoted = as_json or (sys.stdout.isatty() and _STEERS_TERMINALS.search(sentence))
        print(quoted(sentence) if is_quoted else sentence)
    for location, problem in coverage.unused() if coverage else ():
        tell(location.describe(f"note: {problem}"))
