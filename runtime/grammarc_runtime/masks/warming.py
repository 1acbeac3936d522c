"""`warm_up`: compiling kernels before they are needed."""

import importlib


def warm_up() -> None:
    """Compile every kernel now, or load it from the cache, so that no later call in this process has to."""
    # The matchers import all other kernels, and compile their native methods.
    for module in ("masks.budget", "kernels.ranking"):
        importlib.import_module(f"grammarc_runtime.{module}")
    from grammarc_runtime.kernels.finishes import solver
    from grammarc_runtime.kernels.jit import KERNELS, argument_types

    for dispatcher in KERNELS:
        dispatcher.compile(argument_types(dispatcher))
    solver()
