"""What commands say on standard error."""

from __future__ import annotations

import click

from grammarc_runtime.base.errors import GrammarWarning, Location

_ANNOTATING = "grammarc.annotating"


def annotate_messages(context: click.Context) -> None:
    """For the rest of this run, make each message an annotation for GitHub Actions, so it can forge none."""
    context.meta[_ANNOTATING] = True


def tell(message: str, place: Location | None = None, level: str = "error") -> None:
    """`place` and `level` are for the annotation, if the message becomes one."""
    context = click.get_current_context(silent=True)
    if context and context.meta.get(_ANNOTATING):
        from grammarc.checks.lint.formats import annotation

        message = annotation(level, message, place)
    click.echo(message, err=True)


def show_warning(warning: Warning | str) -> None:
    if isinstance(warning, GrammarWarning) and warning.location:
        tell(warning.location.describe(f"warning: {warning.message}"), warning.location, "warning")
    else:
        tell(f"warning: {warning}", level="warning")
