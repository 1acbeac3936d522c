"""Compiled kernels on disk, one file for each: a checksum, and then Numba's own pickle of the machine code.

Numba's cache would not do. It watches only the file that defines a function, and so misses a change to a
callee; it needs a writable install; and it runs whatever bytes it finds, so that a damaged file crashes every
process. Ours is keyed on every source in this folder and in the kernel's own, and lives in the user's cache.
A file that fails its checksum is compiled again and replaced, and a cache that is read-only is still used.
"""

import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import xxhash

from grammarc_runtime.base.files import cache_folder, replacing

_CHECKSUM_BYTES = 16

unsaved: set[str] = set()
"""The kernels that this process compiled, but could not keep."""


def attach_cache(compiler: Any, function: Callable[..., Any]) -> None:
    """Have a dispatcher or a C callback of `function` look here before it compiles."""
    if not hasattr(compiler, "_cache"):
        raise AttributeError(f"{type(compiler).__name__} has no _cache to replace")
    name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
    compiler._cache = _KernelCache(name, Path(function.__code__.co_filename).parent)


def kernel_folder() -> Path:
    return cache_folder("kernels") / _sources_digest()


@cache
def _sources_digest() -> str:
    versions = (sys.version_info[:2], numba.__version__, llvmlite.__version__)
    digest = xxhash.xxh3_64(repr((versions, numba.config.BOUNDSCHECK, object.__basicsize__)).encode())
    folder = Path(__file__).parent
    # The records and constants of `tables` are compiled into the kernels too.
    digest.update(_folder_digest(folder).encode() + (folder.parent / "tokens" / "tables.py").read_bytes())
    return digest.hexdigest()


@cache
def _folder_digest(folder: Path) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(source.read_bytes() for source in sorted(folder.glob("*.py"))))


class _KernelCache:
    """What Numba expects of a function's `_cache`."""

    def __init__(self, name: str, folder: Path) -> None:
        self._name, self._folder = name, folder

    @property
    def cache_path(self) -> str:
        return str(kernel_folder())

    def load_overload(self, signature: Any, context: Any) -> Any:
        from numba.core.compiler import CompileResult

        context.refresh()
        path = self._path(signature, context.codegen())
        with suppress(OSError):
            data = path.read_bytes()
            if data[:_CHECKSUM_BYTES] == _checksum(path, payload := data[_CHECKSUM_BYTES:]):
                return CompileResult._rebuild(context, *pickle.loads(payload))
        _notify_once(f"compiling kernels, once (about a minute), into {path.parent}")
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        from numba.core.serialize import dumps

        if compiled.library.has_dynamic_globals:  # Addresses that mean nothing in another process.
            unsaved.add(self._name)
            return
        path, payload = self._path(signature, compiled.codegen), dumps(compiled._reduce())
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(_checksum(path, payload) + payload)
        except OSError:
            unsaved.add(self._name)
            _notify_once("cannot keep the compiled kernels; set GRAMMARC_CACHE to a writable folder")

    def _path(self, signature: Any, codegen: Any) -> Path:
        """Machine code is for one signature and one kind of processor, and machines may share a cache."""
        setting = f"{signature} {codegen.magic_tuple()} {_folder_digest(self._folder)}"
        variant = xxhash.xxh3_64_hexdigest(setting.encode())
        return kernel_folder() / f"{self._name}-{variant}.kernel"


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the name too, so that a whole file in another's place is not run."""
    return xxhash.xxh3_128_digest(f"{path.parent.name}/{path.name}".encode() + payload)


@cache
def _notify_once(message: str) -> None:
    print(f"grammarc: {message}", file=sys.stderr, flush=True)
