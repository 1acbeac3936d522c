"""Reading grammars that are nested more deeply than Python's recursion limit allows.

The readers of regexes, Lark and JSON recurse, as do the parsers of `re`, lark and `json` beneath them. So
`check_brackets` first holds a text to `max_nesting`, and `with_deep_stack` finds the stack for what passes.
"""

from __future__ import annotations

import ctypes
import re
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import TypeVar

from grammarc_runtime.base.errors import GrammarcError, Location, NestingError
from grammarc_runtime.base.limits import Limits, past_limit

Result = TypeVar("Result")

# On Python 3.11 to 3.13 the readers take up to 12 frames a level, and some 400 bytes of C stack a frame.
_FRAMES_PER_LEVEL = 32
_BYTES_PER_FRAME = 2048
_FIRST_FRAMES = 1 << 15
_STACK_MARGIN = 16 << 20

# Held while a setting of the whole process is changed.
_settings = threading.Lock()


def nesting_error(limits: Limits, location: Location) -> NestingError:
    return NestingError(past_limit(limits, "max_nesting", "this is nested too deeply: it"), location)


def check_brackets(
    text: str, pieces: re.Pattern[str], limits: Limits, locate: Callable[[int], Location]
) -> None:
    """`pieces` matches brackets as the groups `open` and `close`, and otherwise what hides them."""
    if sum(map(text.count, "([{")) <= limits.max_nesting:
        return
    depth = 0
    for piece in pieces.finditer(text):
        depth += (piece.lastgroup == "open") - (piece.lastgroup == "close")
        if depth > limits.max_nesting:
            raise nesting_error(limits, locate(piece.start()))


def with_deep_stack(read: Callable[[], Result], limits: Limits, name: str) -> Result:
    """Call `read`, and again with more stack if it runs out. It must be safe to start over."""
    with suppress(RecursionError):
        return read()
    frames = _FIRST_FRAMES
    while True:
        with suppress(RecursionError):
            return _on_new_stack(read, frames).result()
        if frames >= limits.max_nesting * _FRAMES_PER_LEVEL:
            raise nesting_error(limits, Location(name))
        frames *= 4


def _on_new_stack(read: Callable[[], Result], frames: int) -> Future[Result]:
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            with _allowing(frames):
                result = read()
        except GrammarcError as error:
            # The frames on the way to it could fill megabytes of a log.
            outcome.set_exception(error.with_traceback(None))
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(result)

    with _settings:
        usual = threading.stack_size(frames * _BYTES_PER_FRAME + _STACK_MARGIN)
        try:
            threading.Thread(target=run, name="grammarc deep reader", daemon=True).start()
        except RuntimeError as error:
            raise MemoryError("there is no room for the stack that this grammar's nesting needs") from error
        finally:
            threading.stack_size(usual)
    return outcome


@contextmanager
def _allowing(frames: int) -> Iterator[None]:
    """Let this thread go `frames` deeper, and leave the others guarded against overflowing their stacks.

    Each thread counts its own depth in C, so leaving calls that it never entered gives it credit. In 3.11
    that count covers Python frames too. Later, those use no C stack and have a limit that is safe to raise.
    """
    for _ in range(frames):
        ctypes.pythonapi.Py_LeaveRecursiveCall()
    python_frames = frames if sys.version_info >= (3, 12) else 0
    _shift_recursion_limit(python_frames)
    try:
        yield
    finally:
        _shift_recursion_limit(-python_frames)


def _shift_recursion_limit(frames: int) -> None:
    if frames:
        with _settings:
            sys.setrecursionlimit(sys.getrecursionlimit() + frames)
