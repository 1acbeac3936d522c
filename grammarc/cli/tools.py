"""The flags for tool calls and lazy grammars, which `compile` and `generate` share."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from grammarc.cli.options import FILE, Reading
from grammarc.grammar import Grammar
from grammarc.syntax.python_types.names import type_or_file
from grammarc_runtime.base.limits import Limits

if TYPE_CHECKING:
    from grammarc.tools.tool_calls import ToolCalls, ToolOptions

Command = Callable[..., None]


@dataclass(frozen=True)
class Tooling:
    """What `--tools` and its flags asked for. `given` holds only the options of `ToolCalls` that were set."""

    path: Path
    given: ToolOptions

    def options(self, reading: Reading) -> ToolOptions:
        """Also refuses a faulty file of tools, so that this is known before a model is loaded."""
        from grammarc.tools.definitions import read_tools

        if unused := [
            name for name in (*reading.options, *["syntax"] * bool(reading.syntax)) if name != "lenient"
        ]:
            flag = unused[0].replace("documents", "document").replace("_", "-")
            raise click.UsageError(f"--{flag} has no effect on --tools; leave it out")
        read_tools(self.path, reading.limits)
        options: ToolOptions = {
            **self.given,
            "lenient": bool(reading.options.get("lenient")),
            "limits": reading.limits,
        }
        if isinstance(schema := options.get("response_schema"), Path):
            options["response_schema"] = type_or_file(schema)
        return options

    def for_vocabulary(self, source: str, reading: Reading) -> ToolCalls:
        from grammarc.tools.definitions import read_tools
        from grammarc.tools.formats.families import FORMATS
        from grammarc.tools.tool_calls import ToolCalls
        from grammarc_runtime.sources import read_chat_template

        options = self.options(reading)
        _, declared = read_tools(self.path, reading.limits)
        template = (
            None
            if options.get("format") in FORMATS
            else read_chat_template(source, with_tools=bool(declared))
        )
        return ToolCalls(self.path, chat_template=template, **options)

    @property
    def inputs(self) -> list[Path]:
        return [path for path in (self.path, self.given.get("response_schema")) if isinstance(path, Path)]


@dataclass(frozen=True)
class Triggers:
    """What the `--trigger` flags asked for."""

    triggers: tuple[str | int | re.Pattern[str], ...]
    required: bool
    control_tokens: tuple[str, ...]

    def before(self, grammar: Grammar, limits: Limits) -> Grammar:
        from grammarc.syntax.lazy import lazy

        return lazy(
            grammar,
            trigger=self.triggers,
            required=self.required,
            control_tokens=self.control_tokens,
            limits=limits,
        )


def _regexes(
    context: click.Context, parameter: click.Parameter, patterns: tuple[str, ...]
) -> tuple[Any, ...]:
    try:
        return tuple(map(re.compile, patterns))
    except (re.error, OverflowError, RecursionError, ValueError) as error:
        raise click.BadParameter(f"bad regex: {error}") from None


_TOOL_FLAGS = {
    "format": "--tool-format",
    "choice": "--tool-choice",
    "parallel": "--parallel",
    "response_schema": "--response-schema",
    "reasoning": "--reasoning",
}
_OPTIONS = (
    click.option(
        "--tools",
        metavar="FILE.json",
        type=FILE,
        help="A list of tools, such as OpenAI's or MCP's: the grammar is a reply that may call them.",
    ),
    click.option(
        "--tool-format",
        "format",
        metavar="NAME",
        help="Such as hermes, qwen3-coder, llama3 or harmony. [default: detected from the chat template]",
    ),
    click.option(
        "--tool-choice", "choice", metavar="CHOICE", help="auto (default), required, none or a tool's name."
    ),
    click.option(
        "--parallel/--no-parallel",
        "--parallel-tool-calls/--no-parallel-tool-calls",
        "parallel",
        default=None,
        help="Allow several calls in a reply. [default: yes]",
    ),
    click.option(
        "--response-schema",
        metavar="FILE.json",
        type=FILE,
        help="A JSON Schema or module:Type for the final message.",
    ),
    click.option(
        "--reasoning",
        type=click.Choice(["auto", "none", "started"]),
        help="Whether a reply may begin with reasoning, may not, or begins inside it.",
    ),
    click.option(
        "--trigger",
        metavar="TEXT",
        multiple=True,
        help="Leave the text free up to this, and apply GRAMMAR after it. Repeatable.",
    ),
    click.option(
        "--trigger-token",
        metavar="ID",
        type=click.IntRange(min=0),
        multiple=True,
        help="A token as a trigger.",
    ),
    click.option(
        "--trigger-regex", metavar="REGEX", multiple=True, callback=_regexes, help="A regex as a trigger."
    ),
    click.option("--require-trigger", is_flag=True, help="The text may not end before a trigger."),
    click.option(
        "--control-token",
        metavar="SPELLING",
        multiple=True,
        help="A control token that the text before a trigger may hold. Repeatable.",
    ),
)


def tool_options(command: Command) -> Command:
    """Add the flags. `command` gets `tooling` and `triggers`, of which at most one is not None."""

    @functools.wraps(command)
    def with_tools(
        *, tools: Path | None, require_trigger: bool, control_token: tuple[str, ...], **others: Any
    ) -> None:
        given: Any = {name: value for name in _TOOL_FLAGS if (value := others.pop(name)) is not None}
        triggers = (*others.pop("trigger"), *others.pop("trigger_token"), *others.pop("trigger_regex"))
        if given and not tools:
            raise click.UsageError(f"{_TOOL_FLAGS[next(iter(given))]} needs --tools FILE.json")
        if (require_trigger or control_token) and not triggers:
            raise click.UsageError(
                f"{'--require-trigger' if require_trigger else '--control-token'} needs a --trigger"
            )
        if tools and triggers:
            raise click.UsageError("--tools and --trigger do not go together: a format has its own triggers")
        command(
            tooling=Tooling(tools, given) if tools else None,
            triggers=Triggers(triggers, require_trigger, control_token) if triggers else None,
            **others,
        )

    decorated: Command = with_tools
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
