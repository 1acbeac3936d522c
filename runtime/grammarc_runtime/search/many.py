"""Searching many prompts at once."""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from grammarc_runtime.search.backend import Outcome, Steps
from grammarc_runtime.search.scheduler import Job, Scheduler

Item = TypeVar("Item")

DEFAULT_PARALLEL = 8


class Searches(Iterator[Outcome]):
    """The outcome of `search(item)` for each item, in order, with up to `parallel` searches under way.

    An item is read only when there is room for it. An error is raised in its item's turn, and the iterator
    then goes on with the next, which a generator could not do.
    """

    def __init__(
        self,
        scheduler: Scheduler,
        search: Callable[[Item], Steps[Outcome]],
        items: Iterable[Item],
        parallel: int,
    ) -> None:
        self._scheduler, self._parallel = scheduler, parallel
        self._unstarted = _jobs_for(search, iter(items))
        self._jobs: deque[Job[Outcome]] = deque()
        weakref.finalize(self, _cancel, self._jobs)

    def __next__(self) -> Outcome:
        while not self._jobs or not self._jobs[0].done:
            self._run_until_one_ends()
        return self._jobs.popleft().outcome()

    def close(self) -> None:
        """Cancel the searches that are under way, and read no more."""
        self._unstarted = iter(())
        self._scheduler.cancel(list(self._jobs))
        self._jobs.clear()

    def _run_until_one_ends(self) -> None:
        running = [job for job in self._jobs if not job.done]
        for job in islice(self._unstarted, self._parallel - len(running)):
            running.append(job)
            self._jobs.append(job)
        if not self._jobs:
            raise StopIteration
        self._scheduler.wait(running, lambda: not running or any(job.done for job in running))


def _jobs_for(search: Callable[[Item], Steps[Outcome]], items: Iterator[Item]) -> Iterator[Job[Outcome]]:
    try:
        for item in items:
            try:
                steps = search(item)
            except Exception as error:
                steps = _failing(error)
            yield Job(steps)
    except Exception as error:  # From the items themselves. The results before it are not to be lost.
        yield Job(_failing(error))


def _failing(error: Exception) -> Steps[Any]:
    yield from ()
    raise error


def _cancel(jobs: Iterable[Job[Any]]) -> None:
    for job in jobs:
        job.cancel()
