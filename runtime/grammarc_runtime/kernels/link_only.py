"""The quick way to let kernels call a function.

Numba would make machine code of the function, with all that it calls, and again for each constant argument.
This stops at LLVM's IR, which is optimized once, in the kernel that it ends up in, in a third of the time.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.core import codegen, compiler
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

# Kernels never allocate arrays, so reference counting (_nrt) would only cost time.
OPTIONS = {"_nrt": False, "error_model": "numpy"}
_NO_ENTRY_POINT = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def register(function: Callable[..., Any]) -> None:
    @cache
    def lowered(*arguments: Any) -> Any:
        flags, target = compiler.Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, {**OPTIONS, **_NO_ENTRY_POINT})
        flags.no_compile = True
        library = _LinkOnlyLibrary(target.codegen(), function.__name__)
        typing = cpu_target.typing_context
        return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library)

    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return None if keywords else lowered(*map(_widened, arguments)).signature

    @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        callee = lowered(*signature.args)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, signature, values)

    templates.infer_global(function, types.Function(Typing))


def _widened(argument: Any) -> Any:
    """One version of a function serves for constants and for the elements of arrays."""
    plain = types.unliteral(argument)
    return types.int64 if plain in (types.int32, types.uint8) else plain


class _LinkOnlyLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
