"""`grammarc build`."""

from __future__ import annotations

import sys

import click

from grammarc.cli.messages import show_warning, tell
from grammarc.project.building import Build
from grammarc.project.settings import Project, find_project
from grammarc_runtime.base.display import counted
from grammarc_runtime.base.errors import GrammarcError
from grammarc_runtime.base.locks import sole_writer


@click.command("build")
@click.option(
    "--check", is_flag=True, help="Write nothing, and exit with 1 if an output is stale, missing or damaged."
)
@click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many grammars to compile at once. [default: one for each processor]",
)
def command(check: bool, jobs: int | None) -> None:
    """Compile each grammar that [tool.grammarc] in pyproject.toml lists, for each of its vocabularies.

    Outputs that are current are skipped. A failure does not stop the rest.
    """
    project = find_project()
    if check:
        _check(project)
    else:
        with sole_writer(project.output, wait=True):
            _build(project, jobs)


def _check(project: Project) -> None:
    build = Build(project)
    problems = build.stale | dict.fromkeys(build.leftovers, "no longer listed")
    for name, problem in sorted(problems.items()):
        click.echo(f"{project.output / name}: {problem}")
    _report_errors(build, "not every output was checked")
    if problems:
        tell(f"{counted(len(problems), 'output')} not current; run `grammarc build`")
        sys.exit(1)
    tell(f"{counted(len(build.current), 'output')} current")


def _build(project: Project, workers: int | None) -> None:
    build = Build(project)
    written = build.run(workers)
    for warning in build.warnings:
        show_warning(warning)
    for verb, names in (("removed", build.leftovers), ("wrote", written)):
        for name in names:
            click.echo(f"{verb} {project.output / name}")
    summary = f"{counted(len(written), 'output')} built, {len(build.current):,} already current"
    _report_errors(build, summary)
    tell(summary)


def _report_errors(build: Build, summary: str) -> None:
    if build.errors:
        raise GrammarcError("\n".join([*build.errors, f"{counted(len(build.errors), 'failure')}; {summary}"]))
