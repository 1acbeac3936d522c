"""Reading grammars that are nested more deeply than Python's recursion limit allows.

The readers of regexes, Lark and JSON Schema recurse, as do the parsers of `re` and lark beneath them. So
`check_brackets` first holds a text to `max_nesting`, and `with_deep_stack` finds the stack for what passes.
The recursion limit and the size of a thread's stack belong to the whole process, so they are raised only in a
child process.

From Python 3.12, recursion that passes through C, as it does through `map`, a generator or a cached property,
has a second limit that nothing raises. Each thread counts towards it anew, which `deeply_recursive` uses.
"""

from __future__ import annotations

import functools
import os
import pickle
import re
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from typing import NoReturn, ParamSpec, TypeVar

from grammarc_runtime.base.errors import GrammarcError, GrammarLimitError, Location, NestingError
from grammarc_runtime.base.limits import Limits, past_limit

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")

# The readers take up to 12 frames a level. Python's own frames lie on the heap, so a wide margin is free.
_FRAMES_PER_LEVEL, _SPARE_FRAMES, _MOST_FRAMES = 128, 1 << 15, 1 << 30
_FIRST_STACK_BYTES, _LATER_STACK_BYTES = 256 << 20, 8 << 20
# This many levels of any `deeply_recursive` function stay well within both default limits.
_LEVELS_PER_THREAD = 50

_CHILD_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
# Start-up scripts may print, so the child's answer is only what follows this.
_ANSWER = b"\0grammarc answers\0"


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


def with_deep_stack(read: functools.partial[Result], limits: Limits, name: str) -> Result:
    """Call `read`, and again in a child process if it runs out of stack.

    It must be safe to start over. It and its result are pickled, so neither may itself be deeply nested.
    """
    with suppress(RecursionError):
        return read()
    outcome = _ask_child(
        read, min(_SPARE_FRAMES + limits.max_nesting * _FRAMES_PER_LEVEL, _MOST_FRAMES), name
    )
    if isinstance(outcome, RecursionError):
        raise nesting_error(limits, Location(name))
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def _ask_child(read: Callable[[], Result], frames: int, name: str) -> Result | BaseException:
    import subprocess

    def failure(cause: str) -> GrammarLimitError:
        problem = f"this is nested so deeply that it is read in a second Python process, {cause}"
        return GrammarLimitError(f"{problem}; nest it less, by giving its inner parts names", Location(name))

    if not sys.executable or getattr(sys, "frozen", False):
        raise failure("but this program has no Python to start")
    command = [sys.executable, "-c", _CHILD_PROGRAM, *map(str, sys.path)]
    try:
        request = pickle.dumps(frames) + pickle.dumps(read)
        child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
    except (OSError, pickle.PicklingError, AttributeError) as error:
        raise failure(f"which could not start ({error})") from error
    with child:
        try:
            output, errors = child.communicate(request)
        finally:
            child.kill()
            child.wait()
    _, marker, answer = output.partition(_ANSWER)
    if child.returncode or not marker:
        last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
        cause = last_line or "it may have run out of memory"
        raise failure(f"which ended with status {child.returncode} ({cause})")
    outcome: Result | BaseException = pickle.loads(answer)
    return outcome


def serve() -> NoReturn:
    """The child's whole life: call what standard input holds, and answer with its result or its error."""
    parent = os.getppid()
    sys.setrecursionlimit(pickle.load(sys.stdin.buffer))

    def answer() -> bytes:
        threading.stack_size(_LATER_STACK_BYTES)
        # Unpickling a regex compiles it, which needs the deep stack too.
        read = pickle.load(sys.stdin.buffer)
        try:
            return pickle.dumps(read())
        except Exception as error:
            if not isinstance(error, GrammarcError):
                error.add_note("In the process that reads deep grammars:\n" + traceback.format_exc(-20))
            return pickle.dumps(error)

    threading.stack_size(_FIRST_STACK_BYTES)
    outcome = _start(answer)
    while not wait([outcome], timeout=0.1).done:
        if os.getppid() != parent:
            sys.exit("the process that asked was killed")
    sys.stdout.buffer.write(_ANSWER + outcome.result())
    sys.exit()


class _Depth(threading.local):
    """How many calls of `deeply_recursive` functions are open. Only threads from `_start` keep count."""

    levels: int | None = None


_depth = _Depth()


def deeply_recursive(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Within the child or `on_new_thread`, have a function go on in another thread every so many levels.

    It must not recurse through a `cached_property`, whose lock in Python 3.11 the first thread would hold.
    """

    @functools.wraps(function)
    def counted(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        levels = _depth.levels
        if levels is None:
            return function(*arguments, **keywords)
        if levels == _LEVELS_PER_THREAD:
            return on_new_thread(lambda: function(*arguments, **keywords))
        _depth.levels = levels + 1
        try:
            return function(*arguments, **keywords)
        finally:
            _depth.levels = levels

    return counted


def on_new_thread(call: Callable[[], Result]) -> Result:
    """Wait for `call` to run on an empty stack."""
    return _start(call).result()


def _start(call: Callable[[], Result]) -> Future[Result]:
    outcome: Future[Result] = Future()

    def run() -> None:
        _depth.levels = 0
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(
            target=copy_context().run, args=[run], name="grammarc deep reader", daemon=True
        ).start()
    except RuntimeError as error:
        raise MemoryError("there is no room for the stack that this grammar's nesting needs") from error
    return outcome
