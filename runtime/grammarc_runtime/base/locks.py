"""Keeps two processes from writing to the same place."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.files import cache_folder


@contextmanager
def sole_writer(path: Path, *, wait: bool) -> Iterator[None]:
    """Wait for any other writer of a file or folder, or refuse. The lock needs a writable cache."""
    from filelock import FileLock, Timeout

    name = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:16]
    with ExitStack() as stack:
        with suppress(OSError):
            folder = cache_folder("locks")
            folder.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(folder / f"{name}.lock", timeout=-1 if wait else 0))
            except Timeout:
                raise ArgumentError(
                    f"{path} is being written by another run; wait, or choose another file"
                ) from None
        yield
