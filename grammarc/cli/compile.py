"""`grammarc compile`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import click

import grammarc
from grammarc.cli.messages import tell
from grammarc.cli.options import FILE, Reading, reading_options
from grammarc.cli.tools import Tooling, Triggers, tool_options
from grammarc.grammar.analysis import require_sentences
from grammarc.syntax.python_types.names import beside
from grammarc_runtime.base.errors import ArgumentError


@click.command("compile")
@click.argument("path", metavar="[GRAMMAR]", type=FILE, required=False)
@click.option(
    "--vocab",
    required=True,
    metavar="SOURCE",
    help="A GGUF file, a tokenizer.json, a model folder or a hub id.",
)
@click.option("-o", "--output", type=FILE, help="The file to write. [default: GRAMMAR with the suffix .grc]")
@click.option(
    "--end-token",
    "end_tokens",
    metavar="TOKEN",
    multiple=True,
    help="The id or spelling of a token that ends a generation, replacing the vocabulary's own. Repeatable.",
)
@tool_options
@reading_options
def command(
    path: Path | None,
    vocab: str,
    output: Path | None,
    end_tokens: tuple[str, ...],
    tooling: Tooling | None,
    triggers: Triggers | None,
    reading: Reading,
) -> None:
    """Compile GRAMMAR, or a reply with --tools, and save it. If that fails, the output is left as it was."""
    # What is quick to check comes before what is slow to do.
    if tooling and not path:
        grammar, inputs = tooling.for_vocabulary(vocab, reading).grammar, tooling.inputs
    elif path and not tooling:
        grammar, inputs = reading.read(path), [path]
        require_sentences(grammar)
        grammar = triggers.before(grammar, reading.limits) if triggers else grammar
    else:
        raise click.UsageError("give either GRAMMAR or --tools FILE.json")
    output = output or beside(inputs[0], ".grc")
    _check_output(output, [*inputs, Path(vocab), *grammar.imports, *reading.document_paths])
    ends = [int(token) if token.isascii() and token.isdigit() else token for token in end_tokens]
    vocabulary = grammarc.Vocabulary.load(vocab, end_tokens=ends or None)
    compiled = grammarc.compile(grammar, vocabulary, limits=reading.limits, progress=True)
    compiled.save(output)
    tell(f"wrote {output} ({output.stat().st_size:,} bytes, for {len(vocabulary):,} tokens)")
    if not compiled.describe()["masks"]["complete"]:
        tell(
            "note: some masks were left to be computed when first needed, and are the same; "
            "to precompute more, raise the limit with --limit max_table_bytes=N"
        )


def _check_output(output: Path, inputs: Iterable[Path]) -> None:
    if not output.parent.is_dir():
        raise ArgumentError(f"{output}: there is no folder {output.parent}; create it, or change -o")
    if not output.exists():
        return
    for path in inputs:
        # A model folder is read through the tokenizer's files in it.
        read = [*path.glob("*.json"), *path.glob("*.gguf")] if path.is_dir() else [path]
        if any(file.exists() and output.samefile(file) for file in read):
            raise ArgumentError(f"{output}: this is one of the inputs; give -o another file")
