"""Keeps llama.cpp's log off standard error."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from grammarc_runtime.base.extras import import_extra

_ERROR_LEVEL = 4


class _LogCatcher:
    """llama.cpp has one log callback for the process. Ours is in place only while a thread is catching,
    and passes the lines of every other thread to the callback that it replaced."""

    def __init__(self) -> None:
        self._library = import_extra("llama_cpp")
        # Re-entrant, because the garbage collector may free a context at any point.
        self._lock = threading.RLock()
        self._errors_by_thread: dict[int, list[str]] = {}
        self._callback = self._library.llama_log_callback(self._receive)
        self._replaced = self._library.llama_log_callback()
        self._replaced_data = ctypes.c_void_p()

    def _receive(self, level: int, text: bytes, _: object) -> None:
        errors = self._errors_by_thread.get(threading.get_ident())
        if errors is None:
            if self._replaced:
                self._replaced(level, text, self._replaced_data)
        elif level == _ERROR_LEVEL:
            errors.append(text.decode(errors="replace").strip())

    @contextmanager
    def catching(self) -> Iterator[list[str]]:
        thread = threading.get_ident()
        if thread in self._errors_by_thread:
            yield self._errors_by_thread[thread]
            return
        errors: list[str] = []
        with self._lock:
            self._errors_by_thread[thread] = errors
            if len(self._errors_by_thread) == 1:
                self._library.llama_log_get(ctypes.byref(self._replaced), ctypes.byref(self._replaced_data))
                self._library.llama_log_set(self._callback, None)
        try:
            yield errors
        finally:
            with self._lock:
                if len(self._errors_by_thread) == 1:
                    self._library.llama_log_set(self._replaced, self._replaced_data)
                del self._errors_by_thread[thread]


_catcher = cache(_LogCatcher)
_first_use = threading.RLock()


@contextmanager
def quiet_log() -> Iterator[list[str]]:
    """Drop what llama.cpp logs from this thread, but collect its errors in the list that is yielded."""
    with _first_use:
        catcher = _catcher()
    with catcher.catching() as errors:
        yield errors


def reason(errors: list[str]) -> str:
    """The first error is the cause; the rest report its way up the call stack."""
    return f" (llama.cpp: {errors[0]})" if errors else ""
