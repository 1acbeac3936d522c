"""grammarc as vLLM's back end for structured outputs. Only `patches` imports vLLM."""

import os
from importlib.metadata import version
from importlib.util import find_spec

from grammarc_runtime.base.errors import ArgumentError

SWITCH = "GRAMMARC_VLLM"
# The releases that `.ci/engines` has passed on.
TESTED_RELEASES = ("0.36.0",)


def register() -> None:
    """The entry point, which vLLM calls in each of its processes whether or not grammarc is wanted.

    vLLM would only log a failure to import this module, and go on without it. One in here stops it.
    """
    if not is_on(SWITCH):
        return
    # A local part, such as +cu130, names only the build.
    if (release := version("vllm").partition("+")[0]) not in TESTED_RELEASES:
        raise ArgumentError(
            f"grammarc patches private parts of vLLM, and has not been tested with vLLM {release}; "
            f"install vllm=={TESTED_RELEASES[-1]}, or unset {SWITCH}"
        )
    if find_spec("pebble") is None:
        raise ArgumentError(f'{SWITCH} needs pebble; in a clone of grammarc, run: pip install ".[vllm]"')
    from grammarc.serving.vllm.patches import install

    install()


def is_on(variable: str) -> bool:
    if (value := os.environ.get(variable, "")) not in ("", "0", "1"):
        raise ArgumentError(f"{variable} must be 1 or 0, not {value!r}")
    return value == "1"
