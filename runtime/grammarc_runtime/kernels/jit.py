"""The decorators that compile kernels, and the choice between the quick and the plain way to do so.

The cache (`cache.py`), linking without machine code (`link_only.py`) and the native methods (`methods.py`)
lean on internals of Numba and CPython. None of them changes a result, so each is used only if it passes a
self-test in this process. The self-tests are kernels too, and once cached they take a few milliseconds.
"""

import sys
import threading
import warnings
from collections.abc import Callable
from functools import cache, wraps
from typing import Annotated, Any, TypeAlias, TypeVar, cast, get_args, get_origin, get_type_hints

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from grammarc_runtime.base.errors import GrammarcError
from grammarc_runtime.kernels.cache import attach_cache, unsaved

Function = TypeVar("Function", bound=Callable[..., Any])

# A kernel's arrays are contiguous, writable and of one dimension, unless they are annotated otherwise.
Int32Rows: TypeAlias = Annotated[NDArray[np.int32], {"ndim": 2}]
Int64Rows: TypeAlias = Annotated[NDArray[np.int64], {"ndim": 2}]
ReadOnlyBytes: TypeAlias = Annotated[NDArray[np.uint8], {"readonly": True}]

KERNELS: list[Any] = []
"""Numba's dispatcher for each kernel that has been imported."""

HAS_GIL: bool = getattr(sys, "_is_gil_enabled", lambda: True)()

_PLAIN_OPTIONS: dict[str, Any] = {"error_model": "numpy"}
_instead_of_gil = threading.RLock()


def kernel(function: Function) -> Function:
    """Compile, on first use, a function that Python calls. Only one runs at a time, so each call is atomic.

    Call it with exactly the types that it is annotated with: any others would be compiled for anew.
    """
    dispatcher = _dispatcher(function, OPTIONS, cached=IS_CACHED)
    KERNELS.append(dispatcher)

    @wraps(function)
    def locked(*arguments: Any) -> Any:
        with _instead_of_gil:
            return dispatcher(*arguments)

    return cast(Function, dispatcher if HAS_GIL else locked)


def inner(function: Function) -> Function:
    """Let kernels call a function, with positional arguments. Python cannot call it."""
    _register_inner(function)
    return function


def callback(function: Callable[..., int], signature: Any) -> Any:
    """Compile a function now, to be called as C calls one, at the result's `address`."""
    from numba.core import ccallback, sigutils

    compiled: Any = ccallback.CFunc(
        function, sigutils.normalize_signature(signature), locals={}, options=OPTIONS
    )
    if IS_CACHED:
        attach_cache(compiled, function)
    compiled.compile()
    return compiled


@cache
def argument_types(dispatcher: Any) -> tuple[Any, ...]:
    """Numba's types for the annotations of a kernel."""

    def numba_type(hint: Any) -> Any:
        if hint is int:
            return numba.int64
        array, changes = get_args(hint) if get_origin(hint) is Annotated else (hint, {})
        [element] = get_args(get_args(array)[-1]) or get_args(array)
        return numba.from_dtype(np.dtype(element))[::1].copy(**changes)

    hints = get_type_hints(dispatcher.py_func, include_extras=True)
    return tuple(numba_type(hint) for name, hint in hints.items() if name != "return")


def works(self_test: Callable[[], bool], what: str, consequence: str) -> bool:
    """Whether `self_test` returns True. If it does not, warn that `what` is done without."""
    try:
        if self_test():
            return True
        cause = "a self-test gave a wrong answer"
    except Exception as error:  # A changed internal can raise anything.
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
    warnings.warn(
        f"grammarc cannot use {what} with numba {numba.__version__} on Python {sys.version.split()[0]} "
        f"({cause}). Masks are the same, but {consequence}; upgrade grammarc, or go back to an earlier numba",
        RuntimeWarning,
        stacklevel=2,
    )
    return False


def _dispatcher(function: Callable[..., Any], options: dict[str, Any], *, cached: bool) -> Any:
    dispatcher = numba.njit(no_cfunc_wrapper=True, **options)(function)
    if cached:
        attach_cache(dispatcher, function)
    return dispatcher


def _test_cache() -> bool:
    def cached_square(number: int) -> int:
        return number * number

    # If the first has to compile it, the second loads it, unless there is nowhere to keep it.
    first, second = (_dispatcher(cached_square, _PLAIN_OPTIONS, cached=True) for _ in range(2))
    return bool(first(7) == second(7) == 49 and (second.stats.cache_hits or unsaved))


def _test_linking() -> bool:
    from grammarc_runtime.kernels import link_only

    def both_ends(numbers: NDArray[np.int64]) -> tuple[int, int]:
        return numbers[0], numbers[-1]

    def span(numbers: NDArray[np.int64]) -> int:
        first, last = both_ends(numbers)
        return last - first

    def linked_span(numbers: NDArray[np.int64]) -> int:
        return span(numbers[1:])

    link_only.register(both_ends)
    link_only.register(span)
    return bool(_dispatcher(linked_span, link_only.OPTIONS, cached=IS_CACHED)(np.array([1, 3, 10])) == 7)


if numba.config.DISABLE_JIT:
    raise GrammarcError(
        "Numba's JIT is turned off, and grammarc's kernels cannot run as plain Python; "
        "unset NUMBA_DISABLE_JIT, or remove disable_jit from .numba_config.yaml"
    )
if not HAS_GIL:
    warnings.warn(
        "this Python is free-threaded, and grammarc's kernels rely on the GIL, so they will take turns under "
        "a lock. Masks are the same, but each step is slower; set PYTHON_GIL=1, or use a usual build",
        RuntimeWarning,
        stacklevel=1,
    )

IS_CACHED = works(_test_cache, "its cache of kernels", "every process compiles them again")
if works(_test_linking, "its quick way to compile kernels", "compiling them takes three times as long"):
    from grammarc_runtime.kernels import link_only

    OPTIONS, _register_inner = link_only.OPTIONS, link_only.register
else:
    OPTIONS, _register_inner = _PLAIN_OPTIONS, register_jitable(**_PLAIN_OPTIONS)
