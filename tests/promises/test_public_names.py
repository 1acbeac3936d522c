"""tests/data/public-names.txt lists what has been released, a line for each name, parameter and flag.

No line may leave that file. To record new ones, run this module as a script.
"""

import dataclasses
import importlib
import inspect
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest

from grammarc.cli import main

RECORD = Path(__file__).parents[1] / "data" / "public-names.txt"
MODULES = ["grammarc", "grammarc.beamsearch", "grammarc_runtime", "grammarc_fuzz"]
# Shared between the project's own packages. Each class's docstring says so.
INTERNAL = {
    "Grammar": {"__init__", "imports", "root", "rules", "source"},
    "CompiledGrammar": {"__init__"},
    "Matcher": {"__init__", "names_end_token", "without_budget"},
    "Model": {"chat_renderer", "prompt_tokens"},
    "ToolCalls": {"definitions", "parser", "reasoning"},
    "Vocabulary": {
        "from_flat_unchecked",
        "longest_token",
        "pieces",
        "spellings",
        "text_bytes",
        "with_controls",
    },
}
PROTOCOLS = {"__init__", "__call__", "__enter__", "__iter__", "__len__"}


def parameters(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name == "self":
            continue
        if options := re.fullmatch(r"Unpack\[(\w+)\]", str(parameter.annotation)):
            keys = getattr(sys.modules[function.__module__], options[1]).__annotations__
            yield from (f"{name}(*, {key})" for key in keys)
        else:
            place = "*" if parameter.kind is parameter.KEYWORD_ONLY else position
            default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
            yield f"{name}({place}, {parameter.name}{default})"


def members(name, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("grammarc")]
    found = {member for base in ours for member in vars(base)}
    found |= {field.name for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else set()
    for member in found - INTERNAL.get(cls.__name__, set()):
        if member in PROTOCOLS or not member.startswith("_"):
            yield f"{name}.{member}"
            if callable(value := getattr(cls, member, None)):
                yield from parameters(f"{name}.{member}", value)
    yield from (f"{name} is a {base.__name__}" for base in cls.__mro__[1:-1] if base.__name__[0] != "_")


def flags(name, command):
    yield name
    arguments = [parameter for parameter in command.params if isinstance(parameter, click.Argument)]
    yield from (f"{name} argument {position}" for position in range(len(arguments)))
    for parameter in command.params:
        if isinstance(parameter, click.Option):
            for flag in (*parameter.opts, *parameter.secondary_opts):
                yield f"{name} {flag}" + ("" if parameter.is_flag else " VALUE")
                yield from (f"{name} {flag} {choice}" for choice in getattr(parameter.type, "choices", ()))


def public_lines():
    described = set()
    for module in map(importlib.import_module, MODULES):
        for short_name in module.__all__:
            name, value = f"{module.__name__}.{short_name}", getattr(module, short_name)
            yield name
            if callable(value) and value not in described:
                described.add(value)
                yield from members(name, value) if inspect.isclass(value) else parameters(name, value)
    yield from flags("$ grammarc", main)
    context = click.Context(main)
    for name in main.list_commands(context):
        yield from flags(f"$ grammarc {name}", main.get_command(context, name))


def recorded_lines():
    return set(RECORD.read_text(encoding="utf-8").splitlines())


def test_nothing_that_was_released_has_gone():
    assert sorted(recorded_lines() - set(public_lines())) == []


def test_all_that_is_public_is_recorded():
    assert sorted(set(public_lines()) - recorded_lines()) == []


@pytest.mark.parametrize("name", MODULES)
def test_dir_lists_the_names_before_they_are_used(name):
    listed = subprocess.check_output([sys.executable, "-c", f"import {name}; print(*dir({name}))"], text=True)
    assert set(importlib.import_module(name).__all__) <= set(listed.split())


if __name__ == "__main__":
    RECORD.write_text("\n".join(sorted({*recorded_lines(), *public_lines()})) + "\n", encoding="utf-8")
