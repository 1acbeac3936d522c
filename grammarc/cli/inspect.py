"""`grammarc inspect`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

import grammarc
from grammarc.cli.options import FILE


@click.command("inspect")
@click.argument("path", metavar="FILE.grc", type=FILE)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(path: Path, as_json: bool) -> None:
    """Describe a compiled grammar: its source, vocabulary and sizes, and how complete its tables are."""
    description = grammarc.load(path).describe()
    click.echo(json.dumps(description, indent=2) if as_json else "\n".join(_lines(description)))


def _lines(description: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for key, value in description.items():
        heading = f"{indent}{key.replace('_', ' ')}:"
        if isinstance(value, Mapping):
            yield heading
            yield from _lines(value, indent + "  ")
        else:
            yield f"{heading} {_show(value)}"


def _show(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_show, value)) or "none"
    # A file's text must not reach the terminal as escape codes.
    return str(value) if str(value).isprintable() else json.dumps(value)
