"""The decorators that compile kernels and cache them on disk.

Numba's own cache watches only the file that defines a function, and lives beside it. Ours is keyed on
every source in this folder, and lives in the user's cache, so a read-only install works. A cache
that is itself read-only is still used.
"""

import hashlib
import pickle
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba import types
from numba.core import caching, codegen, compiler
from numba.core.ccallback import CFunc
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

from grammarc_runtime.base.files import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never allocate arrays, so reference counting (_nrt) would only cost time.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_NO_ENTRY_POINT = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def inner(function: Function) -> Function:
    """Let kernels call a function, with positional arguments.

    `njit` would make machine code of it, with all that it calls, and again for each constant argument. This
    stops at LLVM's IR, which is optimized once, in the kernel that it ends up in, in a third of the time.
    """

    @cache
    def lowered(*arguments: Any) -> Any:
        flags, target = compiler.Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, {**_OPTIONS, **_NO_ENTRY_POINT})
        flags.no_compile = True
        library = _LinkOnlyLibrary(target.codegen(), function.__name__)
        typing = cpu_target.typing_context
        return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)

    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return None if keywords else lowered(*map(types.unliteral, arguments)).signature

    @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = lowered(*signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    templates.infer_global(function, types.Function(Typing))
    return function


class _LinkOnlyLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def kernel(function: Function) -> Function:
    """Compile, on first use, a function that Python calls. It holds the GIL, so each call is atomic."""
    dispatcher = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    dispatcher._cache = _KernelCache(function)
    return cast(Function, dispatcher)


def native_function(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a function that C calls, at the result's `address`. It returns 0 if it raises."""
    compiled: Any = CFunc(function, (signature.args, signature.return_type), locals={}, options=_OPTIONS)
    compiled._cache = _KernelCache(function)
    compiled.compile()
    return compiled


@cache
def _sources_digest() -> str:
    digest = hashlib.sha256(f"{numba.__version__} {numba.config.BOUNDSCHECK} {object.__basicsize__}".encode())
    folder = Path(__file__).parent
    # The records and constants of `tables` are compiled into the kernels too.
    for source in [*sorted(folder.glob("*.py")), folder.parent / "tokens" / "tables.py"]:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:16]


def _folder() -> Path:
    return cache_folder("kernels") / _sources_digest()


@cache
def _notify_once(message: str) -> None:
    print(f"grammarc: {message}", file=sys.stderr, flush=True)


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def get_cache_path(self) -> str:
        return str(_folder())

    def get_source_stamp(self) -> str:
        return _sources_digest()

    def get_disambiguator(self) -> str:
        return "kernel"

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> "_Locator":
        locator = cls()
        locator._py_file = py_file
        return locator


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheImpl

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            compiled = super().load_overload(sig, target_context)
        except (OSError, EOFError, pickle.UnpicklingError):
            compiled = None
        if compiled is None:
            _notify_once(f"compiling kernels, once (under a minute), into {self.cache_path}")
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            try:
                super().save_overload(sig, data)
            except (EOFError, pickle.UnpicklingError):
                self.flush()  # Its index is damaged.
                super().save_overload(sig, data)
        except OSError:
            _notify_once("cannot keep the compiled kernels; set GRAMMARC_CACHE to a writable folder")
