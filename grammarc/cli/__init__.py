"""The `grammarc` command. Each subcommand is `command` in the module of its name, imported only when run.

A subcommand writes results to standard output, calls `sys.exit(1)` for findings, and lets errors rise:
they are reported here, with exit status 2.
"""

from __future__ import annotations

import importlib
import io
import os
import sys
import warnings
from typing import Any, NoReturn

import click

from grammarc.cli.messages import show_warning, tell
from grammarc_runtime.base.errors import GrammarcError, GrammarWarning
from grammarc_runtime.base.version import __version__

_SUMMARIES = {
    "compile": "Compile a grammar for a vocabulary and save it.",
    "generate": "Search a model for text that a grammar allows.",
    "match": "Check whether a text is a sentence of a grammar.",
    "inspect": "Describe a compiled grammar.",
    "lint": "Find likely mistakes in grammars.",
    "sample": "Print random sentences of a grammar.",
    "test": "Run property checks on a grammar.",
    "diff": "Find texts that only one of two grammars accepts.",
    "build": "Compile the grammars that pyproject.toml lists.",
    "serve": "Serve a model over the OpenAI API.",
    "warm-up": "Compile every kernel now, so that no later run has to.",
}
_EXTRA_BY_MODULE = {"hypothesis": "fuzz", "llama_cpp": "llama", "gguf": "llama"}
_EXTRA_BY_MODULE |= dict.fromkeys(("fastapi", "pebble", "prometheus_client", "pydantic", "uvicorn"), "serve")
_COULD_NOT_RUN = 2
# As a shell reports death by SIGINT and SIGPIPE.
_INTERRUPTED = 130
_READER_LEFT = 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_SUMMARIES.items()))

    def invoke(self, ctx: click.Context) -> Any:
        _prepare_output()
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("always", GrammarWarning)
                warnings.showwarning = lambda message, *_, **__: show_warning(message)
                try:
                    return super().invoke(ctx)
                finally:
                    sys.stdout.flush()
        except (click.ClickException, click.exceptions.Exit):
            raise
        except (KeyboardInterrupt, click.Abort):
            _stop("interrupted", _INTERRUPTED)
        except BrokenPipeError:
            _discard_output()
            sys.exit(_READER_LEFT)
        except Exception as error:
            if os.environ.get("GRAMMARC_TRACEBACK"):
                raise
            _stop(_explain(error), _COULD_NOT_RUN)


def _prepare_output() -> None:
    """Files and pipes get exact UTF-8 in any locale; a terminal gets escapes for what it cannot show."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")


def _discard_output() -> None:
    """Otherwise Python would try to write it again on exit, and report the failure its own way."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _stop(message: str, status: int) -> NoReturn:
    tell(message)
    try:
        sys.stdout.flush()
    except OSError:
        _discard_output()
    sys.exit(status)


def _explain(error: Exception) -> str:
    if isinstance(error, GrammarcError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'grammarc'}: {error.strerror or error}"
    if isinstance(error, MemoryError):
        return "out of memory; use a smaller grammar or model, or lower a limit with --limit NAME=N"
    if isinstance(error, ModuleNotFoundError) and (extra := _EXTRA_BY_MODULE.get(error.name or "")):
        return f'this needs {error.name}; in your clone of grammarc, run: pip install ".[{extra}]"'
    return (
        f"internal error: {type(error).__name__}: {error}\n"
        "This is a fault in grammarc. To see where, run the command again with GRAMMARC_TRACEBACK=1."
    )


@click.group("grammarc", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="grammarc %(version)s")
def main() -> None:
    """Compile grammars to exact token masks, and search language models under them.

    Exit status: 0 clean, 1 findings, 2 could not run.
    """
