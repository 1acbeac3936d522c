"""When an internal of Numba or CPython has changed, there is one warning, and the results are the same."""

import pytest

from support.commands import start
from support.kernels import MASKS, ONE_KERNEL, run_python

CACHE_FAULTS = {
    "gone": "from numba.core.compiler import CompileResult; del CompileResult._rebuild",
    "never asked": """
from numba.core.caching import NullCache
from numba.core.dispatcher import Dispatcher
Dispatcher._cache = property(lambda self: NullCache(), lambda self, value: None)
""",
}
LINKING_FAULTS = {
    "gone": "import numba.core.codegen; del numba.core.codegen.JITCodeLibrary",
    "wrong": """
from grammarc_runtime.kernels import link_only
from numba.extending import overload
link_only.register = lambda function: overload(function)(lambda numbers: lambda numbers: -1)
""",
}
METHOD_FAULTS = {
    "gone": "from numba.core.ccallback import CFunc; del CFunc.address",
    "wrong": """
from grammarc_runtime.kernels import cpython
cpython.native_method = lambda owner, front, like: lambda *arguments: None
""",
}


def only_warning(messages):
    [warning] = [line for line in messages.splitlines() if "RuntimeWarning: " in line]
    return warning


def test_numbas_own_cache_is_not_needed():
    removal = "from numba.core import caching; del caching._CacheLocator, caching.CompileResultCacheImpl"
    assert "Warning" not in run_python(removal + MASKS)


@pytest.mark.parametrize("fault", CACHE_FAULTS)
def test_without_the_cache(fault, tmp_path):
    messages = run_python(CACHE_FAULTS[fault] + ONE_KERNEL, GRAMMARC_CACHE=str(tmp_path))
    assert "cannot use its cache of kernels" in only_warning(messages)


@pytest.mark.parametrize("fault", LINKING_FAULTS)
def test_without_linking(fault, tmp_path):
    messages = run_python(LINKING_FAULTS[fault] + ONE_KERNEL, GRAMMARC_CACHE=str(tmp_path))
    assert "cannot use its quick way to compile" in only_warning(messages)


@pytest.mark.slow
def test_masks_without_linking(tmp_path):
    messages = run_python(LINKING_FAULTS["gone"] + MASKS, GRAMMARC_CACHE=str(tmp_path))
    assert "cannot use its quick way to compile" in only_warning(messages)


@pytest.mark.parametrize("fault", METHOD_FAULTS)
def test_without_native_methods(fault):
    assert "cannot use its native matcher methods" in only_warning(run_python(METHOD_FAULTS[fault] + MASKS))


def test_without_the_gil():
    check = "assert type(grammarc.Matcher.advance).__name__ == 'function'"
    messages = run_python("import numba, sys; sys._is_gil_enabled = lambda: False" + MASKS + check)
    assert "free-threaded" in only_warning(messages)


def test_without_the_jit():
    process = start("warm-up", env={"NUMBA_DISABLE_JIT": "1"})
    [message] = process.communicate()[1].splitlines()
    assert "unset NUMBA_DISABLE_JIT" in message and process.returncode == 2
