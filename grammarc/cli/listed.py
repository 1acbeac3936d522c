"""The project's grammars, which a command takes when it is given none, and how each is to be read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import cast

from grammarc.cli.messages import show_warning
from grammarc.cli.options import Reading
from grammarc.project.settings import ListedGrammar, Project, find_project, project_around
from grammarc.syntax import OPTIONS_BY_SYNTAX, ReadOptions
from grammarc.syntax.python_types.names import names_type
from grammarc_runtime.base.errors import GrammarcError
from grammarc_runtime.base.limits import Limits


def project_grammars(given: Reading) -> list[tuple[Path, Reading]]:
    return [(listed.path, reading_of(listed, given)) for listed in find_project().grammars]


def listings(paths: Iterable[Path]) -> dict[Path, tuple[Project, ListedGrammar]]:
    """Those of the files that a project lists: the working folder's, or else the one that they lie in."""
    known: dict[Path, dict[Path, tuple[Project, ListedGrammar]]] = {}
    problems: dict[str, None] = {}
    found = {}
    for path in (path for path in paths if path.is_file() or names_type(path)):
        for folder in (Path.cwd(), path.resolve().parent):
            if folder not in known:
                try:
                    known[folder] = _by_file(project_around(folder))
                except GrammarcError as error:
                    known[folder], problems[str(error)] = {}, None
            if listing := known[folder].get(path.resolve()):
                found[path] = listing
                break
    for problem in problems:
        show_warning(f"the project's options are not used: {problem}")
    return found


def _by_file(project: Project | None) -> dict[Path, tuple[Project, ListedGrammar]]:
    return {listed.path.resolve(): (project, listed) for listed in project.grammars} if project else {}


def reading_of(listed: ListedGrammar, given: Reading) -> Reading:
    """The project's settings, overridden by those options of the command that fit the grammar's syntax."""
    options = options_for(given.syntax or listed.syntax, given.options)
    return overridden(listed, replace(given, options=options))


def overridden(listed: ListedGrammar, given: Reading) -> Reading:
    """The project's settings, overridden by all the options of the command."""
    syntax, defaults = given.syntax or listed.syntax, asdict(Limits())
    own = listed.options if syntax == listed.syntax else options_for(syntax, listed.options)
    limits = {name: value for name, value in asdict(given.limits).items() if value != defaults[name]}
    options = own | given.options
    if (rules := own.get("rules")) and (given_rules := given.options.get("rules")):
        options["rules"] = {**rules, **given_rules}
    return Reading(syntax, replace(listed.limits, **limits), options)


def options_for(syntax: str, options: ReadOptions) -> ReadOptions:
    wanted = OPTIONS_BY_SYNTAX[syntax]
    return cast(ReadOptions, {name: value for name, value in options.items() if name in wanted})
