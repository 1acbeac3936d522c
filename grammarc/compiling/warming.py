"""`warm_up`, for the compiler's kernels as well as the runtime's."""

import importlib

import grammarc_runtime


def warm_up() -> None:
    """Compile every kernel now, or load it from the cache, so that no later call in this process has to."""
    importlib.import_module("grammarc.compiling.automaton")
    grammarc_runtime.warm_up()
