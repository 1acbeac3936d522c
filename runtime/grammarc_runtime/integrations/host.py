"""Which generation a processor is being called for.

Neither library tells a processor that a new generation has begun, and the token ids cannot: a prompt that
is the last output fed back looks just like one more step. The call of `generate` on the stack does tell.
"""

import inspect
from typing import Any, NamedTuple

_MARK = "__grammarc_generation__"


class Generation(NamedTuple):
    """`identity` is the same object throughout one call of `generate`, which is a method of `model`."""

    identity: object
    model: Any


def running_generation(package: str) -> Generation | None:
    """The outermost call of `package`'s `generate`, or None in a loop of the user's own."""
    frame, outermost = inspect.currentframe(), None
    while frame is not None:
        if frame.f_code.co_name == "generate" and frame.f_globals.get("__name__", "").startswith(package):
            outermost = frame
        frame = frame.f_back
    if outermost is None:
        return None
    # The frame is marked rather than kept, because keeping it would keep the KV cache alive.
    names = outermost.f_locals
    return Generation(names.setdefault(_MARK, object()), names.get("self"))
