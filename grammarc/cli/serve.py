"""`grammarc serve`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from grammarc.cli.generate_options import Command, model_options
from grammarc.cli.messages import tell
from grammarc.cli.options import limit_option
from grammarc.serving.bounds import Bounds, flag_of
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.llama.model import Model


def _bound_options(command: Command) -> Command:
    for each in reversed(fields(Bounds)):
        option = click.option(
            flag_of(each.name),
            default=each.default,
            metavar="N",
            show_default=True,
            help=each.metadata["help"],
        )
        command = option(command)
    return command


@click.command("serve")
@model_options
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", default=8000, type=click.IntRange(0, 65535), show_default=True, help="0 takes a free one."
)
@click.option(
    "--grammars",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder of .grc files, which requests choose from by grammar_name.",
)
@click.option("--tool-format", metavar="NAME", help="[default: detected from the chat template]")
@click.option(
    "--api-key",
    metavar="KEY",
    envvar="GRAMMARC_API_KEY",
    show_envvar=True,
    help="Refuse requests that do not carry this key.",
)
@_bound_options
@limit_option
def command(
    load_model: Callable[[], Model],
    host: str,
    port: int,
    grammars: Path | None,
    tool_format: str | None,
    api_key: str | None,
    limits: Limits,
    **bounds: Any,
) -> None:
    """Serve a model over the OpenAI API, with grammars, tools and beam search."""
    from grammarc.serving.http.server import serve
    from grammarc.tools.detection import find_format

    if api_key is not None and (not api_key or api_key != api_key.strip()):
        raise click.UsageError("--api-key must not be empty, or have whitespace at either end")
    find_format(tool_format, None, has_tools=False)
    source = click.get_current_context().params["model"]
    serve(
        load_model,
        # A path would tell clients about this machine.
        Path(source).resolve().name.removesuffix(".gguf") if Path(source).exists() else source,
        host=host,
        port=port,
        grammars=grammars,
        tool_format=tool_format,
        api_key=api_key,
        bounds=Bounds(**bounds),
        limits=limits,
        tell=tell,
    )
