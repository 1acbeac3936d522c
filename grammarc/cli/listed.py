"""The grammars that a command takes when it is given none: those of the project."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

from grammarc.cli.options import Reading
from grammarc.project.settings import ListedGrammar, find_project
from grammarc.syntax import OPTIONS_BY_SYNTAX, ReadOptions
from grammarc_runtime.base.limits import Limits


def project_grammars(given: Reading) -> list[tuple[Path, Reading]]:
    return [(listed.path, reading_of(listed, given)) for listed in find_project().grammars]


def reading_of(listed: ListedGrammar, given: Reading) -> Reading:
    """The project's settings, overridden by those options of the command that fit the grammar's syntax."""
    syntax, defaults = given.syntax or listed.syntax, asdict(Limits())
    options = {name: value for name, value in given.options.items() if name in OPTIONS_BY_SYNTAX[syntax]}
    limits = {name: value for name, value in asdict(given.limits).items() if value != defaults[name]}
    return Reading(syntax, replace(listed.limits, **limits), cast(ReadOptions, {**listed.options, **options}))
