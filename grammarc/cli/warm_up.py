"""`grammarc warm-up`."""

import click

from grammarc.compiling.warming import warm_up
from grammarc_runtime import GrammarcError


@click.command("warm-up")
def command() -> None:
    """Compile every kernel into the cache, so that no later run has to. For image builds and servers."""
    warm_up()
    from grammarc_runtime.kernels import cache, jit

    if cache.unsaved or not jit.IS_CACHED:
        raise GrammarcError(f"the kernels compile, but could not be kept in {cache.kernel_folder()}")
    click.echo(f"the kernels are ready, in {cache.kernel_folder()}")
