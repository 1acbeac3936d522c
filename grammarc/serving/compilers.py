"""Compiles grammars that arrive in requests: in other processes, within a time limit, and each only once.

In a thread, a compile would hold the GIL against the loop that makes everyone's tokens, and could not be
stopped.
"""

from __future__ import annotations

import hashlib
import multiprocessing
import os
import threading
import warnings
from collections import OrderedDict
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pebble

from grammarc.compiling.compiler import compile
from grammarc.compiling.processes import follow_parent
from grammarc.compiling.warming import warm_up
from grammarc.grammar import Grammar
from grammarc.serving.bounds import CompileBounds
from grammarc_runtime.base.errors import GrammarWarning, LimitError
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.masks.artifact import Contents, Origin
from grammarc_runtime.masks.closing import close_table
from grammarc_runtime.masks.compiled import CompiledGrammar
from grammarc_runtime.tokens.tables import Automaton, MaskTable
from grammarc_runtime.tokens.vocabulary import Vocabulary

# Workers give way to the process that decodes.
_NICENESS = 10

_worker_vocabulary: list[Vocabulary] = []
_worker_shelf_names: dict[bytes, str] = {}


class Order(NamedTuple):
    """`read(limits)` runs in a worker, and gives a grammar and whatever else the caller wants of it.

    It is pickled, so it is a `partial` of a module's function. Its `repr` must show all that matters.
    """

    read: Callable[[Limits], tuple[Grammar, Any]]
    end_tokens: tuple[int, ...] | None = None
    """In place of the vocabulary's own."""


class Compiled(NamedTuple):
    grammar: CompiledGrammar
    extra: Any = None
    warnings: tuple[GrammarWarning, ...] = ()
    shelf_name: str | None = None
    """Of the precompiled grammar whose table it has."""


class _Built(NamedTuple):
    """What a worker sends back. The vocabulary is far the largest part of a grammar, and stays behind."""

    origin: Origin
    automaton: Automaton
    table: MaskTable
    extra: Any
    warnings: tuple[GrammarWarning, ...]
    shelf_name: str | None


@dataclass
class _Task:
    work: Future[_Built]
    waiters: set[Future[Compiled]] = field(default_factory=set)


class Compilers:
    """Any thread may use it.

    With `precompute`, each grammar gets its whole table. That is taken from the `shelf` if one there has the
    same automaton, so a file can make an answer come sooner, but never change it.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        limits: Limits,
        bounds: CompileBounds,
        *,
        precompute: bool = False,
        shelf: Mapping[str, CompiledGrammar] | None = None,
    ) -> None:
        self._vocabulary, self._limits, self._precompute = vocabulary, limits, precompute
        self._workers, self._seconds = bounds.compile_workers, bounds.max_compile_seconds
        self._most_cached = bounds.max_cached_grammars
        self._shelf = shelf or {}
        names = {_masks_digest(grammar.contents): name for name, grammar in self._shelf.items()}
        self._lock = threading.RLock()
        self._cache: OrderedDict[bytes, Compiled] = OrderedDict()
        self._tasks: dict[bytes, _Task] = {}
        self.compile_count = 0
        # Forking a process that has threads and a model is not safe.
        context: Any = multiprocessing.get_context("spawn")
        self._pool = pebble.ProcessPool(
            self._workers, initializer=_start_worker, initargs=[vocabulary, names], context=context
        )

    def __len__(self) -> int:
        return len(self._cache)

    def wait_until_ready(self) -> None:
        for started in [self._pool.schedule(os.getpid) for _ in range(self._workers)]:
            started.result()

    def submit(self, order: Order) -> Future[Compiled]:
        """Equal orders share one compile, which is dropped if all are cancelled before it has begun."""
        key = hashlib.sha256(repr(order).encode(errors="surrogatepass")).digest()
        waiter: Future[Compiled] = Future()
        with self._lock:
            if key in self._cache:
                self._cache.move_to_end(key)
                waiter.set_result(self._cache[key])
                return waiter
            is_new = key not in self._tasks
            if is_new:
                self.compile_count += 1
                arguments = [order, self._limits, self._precompute]
                self._tasks[key] = _Task(self._pool.schedule(_build, arguments, timeout=self._seconds))
            task = self._tasks[key]
            task.waiters.add(waiter)
            waiter.add_done_callback(lambda _: self._leave(task, waiter))
            if is_new:
                task.work.add_done_callback(lambda _: self._deliver(key, order))
        return waiter

    def close(self) -> None:
        self._pool.stop()  # type: ignore[no-untyped-call]
        self._pool.join()

    def _leave(self, task: _Task, waiter: Future[Compiled]) -> None:
        with self._lock:
            task.waiters.discard(waiter)
            # Stopping one that has begun would cost its worker's life.
            if not task.waiters and not task.work.running():
                task.work.cancel()

    def _deliver(self, key: bytes, order: Order) -> None:
        with self._lock:
            task = self._tasks.pop(key)
            if task.work.cancelled():
                return
            outcome = self._outcome(task.work, order)
            if isinstance(outcome, Compiled):
                self._cache[key] = outcome
                while len(self._cache) > self._most_cached:
                    self._cache.popitem(last=False)
            for waiter in list(task.waiters):
                if not waiter.set_running_or_notify_cancel():
                    continue
                if isinstance(outcome, Compiled):
                    waiter.set_result(outcome)
                else:
                    waiter.set_exception(outcome)

    def _outcome(self, work: Future[_Built], order: Order) -> Compiled | BaseException:
        match work.exception():
            case TimeoutError():
                return LimitError(
                    f"compiling the grammar took more than {self._seconds:g} seconds; simplify it"
                )
            case pebble.ProcessExpired() | MemoryError():
                return LimitError(
                    "compiling the grammar ended its process, perhaps for want of memory; simplify it"
                )
            case BaseException() as error:
                return error
        built = work.result()
        table = built.table if built.shelf_name is None else self._shelf[built.shelf_name].contents.table
        vocabulary = _with_ends(self._vocabulary, order.end_tokens)
        contents = Contents(built.origin, vocabulary, built.automaton, table)
        grammar = CompiledGrammar(contents, self._limits, self._precompute)
        return Compiled(grammar, built.extra, built.warnings, built.shelf_name)


def _with_ends(vocabulary: Vocabulary, end_tokens: tuple[int, ...] | None) -> Vocabulary:
    if end_tokens is None:
        return vocabulary
    return vocabulary.with_controls(len(vocabulary), end_tokens, vocabulary.special_tokens)


def _masks_digest(contents: Contents) -> bytes:
    """Of all that a table is made from. End tokens are not in it, but join each mask as it is filled."""
    text = contents.vocabulary.text
    arrays = map(np.asarray, (*vars(contents.automaton).values(), text.array, text.offsets))
    return b"".join(hashlib.sha256(array.tobytes()).digest() for array in arrays)


def _start_worker(vocabulary: Vocabulary, shelf_names: dict[bytes, str]) -> None:
    follow_parent()
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    _worker_vocabulary.append(vocabulary)
    _worker_shelf_names.update(shelf_names)
    warm_up()
    # The first compile indexes the vocabulary, which must not count towards anyone's time.
    with warnings.catch_warnings(action="ignore"):
        compile({}, vocabulary, precompute=False)


def _build(order: Order, limits: Limits, precompute: bool) -> _Built:
    with warnings.catch_warnings(record=True, action="always", category=GrammarWarning) as caught:
        grammar, extra = order.read(limits)
        vocabulary = _with_ends(_worker_vocabulary[0], order.end_tokens)
        contents = compile(grammar, vocabulary, limits=limits, precompute=False).contents
    name = _worker_shelf_names.get(_masks_digest(contents)) if _worker_shelf_names else None
    table = contents.table
    if precompute and name is None:
        table = close_table(contents.automaton, vocabulary, limits, progress=False)
    others = (each.message for each in caught or () if isinstance(each.message, GrammarWarning))
    return _Built(contents.origin, contents.automaton, table, extra, (*grammar.warnings, *others), name)
