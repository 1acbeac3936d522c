"""What commands say on standard error."""

from __future__ import annotations

import click

from grammarc_runtime.base.errors import GrammarWarning


def tell(message: str) -> None:
    click.echo(message, err=True)


def show_warning(warning: Warning | str) -> None:
    if isinstance(warning, GrammarWarning) and warning.location:
        tell(warning.location.describe(f"warning: {warning.message}"))
    else:
        tell(f"warning: {warning}")
