"""The one thread that drives the model's scheduler, so that no request needs a thread of its own."""

from __future__ import annotations

import threading
from concurrent.futures import Future
from itertools import islice
from typing import Any

from grammarc_runtime.search.backend import Outcome, Steps
from grammarc_runtime.search.scheduler import Job, Scheduler


class Runner:
    """Runs up to `parallel` searches at once, in order of arrival."""

    def __init__(self, scheduler: Scheduler, parallel: int) -> None:
        self._scheduler, self._parallel = scheduler, parallel
        self._changed = threading.Condition()
        self._futures: dict[Job[Any], Future[Any]] = {}
        self._has_news = self._is_closed = False
        self._thread = threading.Thread(target=self._drive, name="grammarc runner", daemon=True)
        self._thread.start()

    def __len__(self) -> int:
        """The searches that are running or waiting."""
        return len(self._futures)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def submit(self, steps: Steps[Outcome]) -> Future[Outcome]:
        """Cancelling the future stops the search before its next step, and frees its sequences."""
        job, future = Job(steps), Future[Outcome]()
        future.add_done_callback(lambda _: self._stop(job))
        with self._changed:
            self._futures[job] = future
            self._has_news = True
            self._changed.notify()
        return future

    def close(self) -> None:
        with self._changed:
            self._is_closed = self._has_news = True
            self._changed.notify()
        self._thread.join()

    def _stop(self, job: Job[Any]) -> None:
        job.cancel()
        with self._changed:
            self._futures.pop(job, None)
            self._has_news = True

    def _drive(self) -> None:
        while running := self._running():
            self._scheduler.wait(list(running), lambda: self._has_news or any(job.done for job in running))
            # This also frees those that were cancelled since the last step.
            self._scheduler.cancel([])
            for job, future in running.items():
                if job.done and future.set_running_or_notify_cancel():
                    try:
                        future.set_result(job.outcome())
                    except Exception as error:
                        future.set_exception(error)

    def _running(self) -> dict[Job[Any], Future[Any]]:
        """Empty only once it is closed."""
        with self._changed:
            while not (self._futures or self._is_closed):
                self._scheduler.cancel([])
                self._changed.wait()
            self._has_news = False
            return {} if self._is_closed else dict(islice(self._futures.items(), self._parallel))
