"""`grammarc match`. The text is checked as it is: nothing is trimmed or converted without saying so."""

from __future__ import annotations

import sys
import unicodedata
from pathlib import Path

import click

from grammarc.cli.messages import tell
from grammarc.cli.options import FILE, Reading, reading_options
from grammarc.grammar import Grammar
from grammarc.grammar.analysis import require_sentences
from grammarc.grammar.saved_text import BYTE_ORDER_MARK, encoding_of, looks_like_unmarked_utf16, with_lf
from grammarc.grammar.source import Source
from grammarc.recognise.recogniser import find_mismatch
from grammarc_runtime.base.errors import ArgumentError

_UNMARKED = "this looks like UTF-16 with no byte-order mark"
_SAVE_AS = "save the text as UTF-8, or as UTF-16 with a byte-order mark"


@click.command("match")
@click.argument("path", metavar="GRAMMAR", type=FILE)
@click.argument("file", required=False, type=click.Path(dir_okay=False, allow_dash=True))
@click.option("--strip-newline", is_flag=True, help="Leave out one final newline, as echo and editors add.")
@reading_options
def command(path: Path, file: str | None, strip_newline: bool, reading: Reading) -> None:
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
    text = _decode(data, name)
    if strip_newline:
        text = _without_final_newline(text)
    if text.startswith(BYTE_ORDER_MARK) and (marked := find_mismatch(grammar, text)) and marked.offset == 0:
        tell(f"{name}: note: the byte-order mark is not counted as part of the text")
        text = text[1:]
    mismatch = find_mismatch(grammar, text)
    if mismatch is None:
        click.echo(f"{name}: matches")
        return
    tell(Source(text, Path(name)).locate(mismatch.offset).describe(mismatch.message))
    # A sentence may hold NUL, so this is said only of a text that fails.
    if looks_like_unmarked_utf16(data):
        tell(f"{name}: note: {_UNMARKED}; {_SAVE_AS}")
    elif advice := _advice_on_saving(grammar, text):
        tell(f"{name}: note: {advice}")
    click.echo(f"{name}: does not match")
    sys.exit(1)


def _decode(data: bytes, name: str) -> str:
    encoding = encoding_of(data)
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        if looks_like_unmarked_utf16(data):
            raise ArgumentError(f"{name}: {_UNMARKED}; {_SAVE_AS}") from None
        before = with_lf(data[: error.start].decode(encoding)).removeprefix(BYTE_ORDER_MARK)
        problem = f"byte 0x{data[error.start]:02x} is not valid {encoding.upper()}"
        location = Source(before, Path(name)).locate(len(before))
        raise ArgumentError(location.describe(f"{problem}; {_SAVE_AS}")) from None


def _without_final_newline(text: str) -> str:
    return text[:-2] if text.endswith("\r\n") else text.removesuffix("\n")


def _advice_on_saving(grammar: Grammar, text: str) -> str | None:
    unix = with_lf(text)
    repairs = (
        (_without_final_newline(text), "only the final newline is at fault; --strip-newline leaves it out"),
        (unix, "it would match with LF line ends in place of CRLF or CR"),
        (unix.removesuffix("\n"), "it would match with LF line ends and no final newline"),
        (unix + "\n", "it would match with a final newline" + " and LF line ends" * (unix != text)),
        (text.rstrip(" \t\r\n"), "only the blanks and line breaks at its end are at fault"),
        (unicodedata.normalize("NFC", text), "it would match with accents joined to their letters (NFC)"),
        (unicodedata.normalize("NFD", text), "the grammar has accents as separate characters (NFD)"),
    )
    return next(
        (advice for repaired, advice in repairs if repaired != text and grammar.accepts(repaired)), None
    )
