"""`grammarc match`. The text is checked as it is: nothing is trimmed or converted without saying so."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from grammarc.checks.invisible_faults import invisible_fault, without_final_newline
from grammarc.cli.messages import tell
from grammarc.cli.options import FILE, Reading, reading_options
from grammarc.grammar.analysis import require_sentences
from grammarc.grammar.source import Source
from grammarc.recognise.recogniser import find_mismatch
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.text import EncodingError, decode

_FIRST_BYTES = "a byte-order mark or NUL at its start was taken to give its encoding; with --utf8 it is text"


@click.command("match")
@click.argument("path", metavar="GRAMMAR", type=FILE)
@click.argument("file", required=False, type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--strip-newline", is_flag=True, help="Leave out one final newline, as echo and editors add.")
@click.option("--utf8", is_flag=True, help="Read UTF-8 in which a leading byte-order mark or NUL is text.")
@reading_options
def command(path: Path, file: str | None, strip_newline: bool, utf8: bool, reading: Reading) -> None:
    """Check whether FILE, or standard input, is a sentence of GRAMMAR.

    If it is not, say where it fails, what was expected there and which rules were open, and exit with 1.
    """
    if path.suffix == ".grc" and reading.syntax is None:
        raise ArgumentError(f"{path}: match reads a grammar's source, not a compiled file")
    grammar = reading.read(path)
    require_sentences(grammar)
    if file is None or file == "-":
        name, data = "<stdin>", sys.stdin.buffer.read()
    else:
        name, data = file, Path(file).read_bytes()
    try:
        text = decode(data, name, "utf-8" if utf8 else None)
    except EncodingError:
        if b"\0" in data[:2] and not utf8:
            tell(f"{name}: note: {_FIRST_BYTES}")
        raise
    # A sentence may hold any character, so the user must hear if these bytes could be another text.
    if text.encode() != data:
        tell(f"{name}: note: {_FIRST_BYTES}")
    if strip_newline:
        text = without_final_newline(text)
    mismatch = find_mismatch(grammar, text)
    if mismatch is None:
        click.echo(f"{name}: matches")
        return
    tell(Source(text, Path(name)).locate(mismatch.offset).describe(mismatch.message))
    if advice := invisible_fault(grammar, text):
        tell(f"{name}: note: {advice}")
    click.echo(f"{name}: does not match")
    sys.exit(1)
