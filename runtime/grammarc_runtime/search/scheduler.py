"""Runs all the searches on one model, with the requests of each step in one batch.

It has no thread of its own. One of the threads that wait for a search is the *driver*: it takes one step for
every search that is wanted, other threads' too, and then lets any waiting thread drive the next step.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Any, Generic, cast

from grammarc_runtime.base.errors import ModelError
from grammarc_runtime.search.backend import Ask, Backend, Logits, Outcome, Steps

# A search stays in the batches this long after the last wait for it. A stream is not waited for while its
# reader handles a piece, and would otherwise miss every other batch.
_STEPS_AHEAD = 2


class Job(Generic[Outcome]):
    """One search. It starts when it is first waited for, and only the driver runs it."""

    def __init__(self, steps: Steps[Outcome]) -> None:
        self.done = False
        self._steps = steps
        self._ask: Ask | None = None
        self._outcome: Outcome | None = None
        self._error: BaseException | None = None
        self._is_cancelled = False
        self._waiters = self._steps_ahead = 0

    def cancel(self) -> None:
        """Stop before the next step. It takes no lock, so any thread or finalizer may call it."""
        self._is_cancelled = True

    def outcome(self) -> Outcome:
        """What the search returned, or raise what it raised. It must be `done`."""
        if self._error is not None:
            raise self._error
        return cast(Outcome, self._outcome)


class Scheduler:
    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        # Guards the fields below, and each job's waiters. It is never held during a step.
        self._changed = threading.Condition()
        # In order of arrival, which is the order of admission, so that none waits for ever.
        self._jobs: dict[Job[Any], None] = {}
        self._driver: int | None = None

    def run(self, steps: Steps[Outcome]) -> Outcome:
        job = Job(steps)
        try:
            self.wait([job], lambda: job.done)
        finally:
            self.cancel([job])
        return job.outcome()

    def wait(self, jobs: Sequence[Job[Any]], until: Callable[[], bool]) -> None:
        """Keep `jobs` running until the condition holds, which it must once they are all done."""
        with self._changed:
            for job in jobs:
                job._waiters += 1
                self._jobs.setdefault(job)
        try:
            while self._take_turn(until):
                self._step()
                self._end_turn()
        finally:
            self._end_turn()
            with self._changed:
                for job in jobs:
                    job._waiters -= 1

    def cancel(self, jobs: Sequence[Job[Any]]) -> None:
        """Stop the jobs and free what they hold: now, or if a step is under way, when it ends."""
        for job in jobs:
            job.cancel()
        with self._changed:
            if self._driver is None:
                self._forget_ended_jobs()

    def _take_turn(self, until: Callable[[], bool]) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: until() or self._driver is None)
            if not until():
                self._driver = threading.get_ident()
            return self._driver == threading.get_ident()

    def _end_turn(self) -> None:
        with self._changed:
            if self._driver == threading.get_ident():
                self._driver = None
                self._forget_ended_jobs()

    def _forget_ended_jobs(self) -> None:
        """Only between steps, and holding `_changed`."""
        for job in list(self._jobs):
            if job._is_cancelled and not job.done:
                self._finish(job, error=ModelError("the search was cancelled"))
            if job.done:
                self._jobs.pop(job, None)
        self._changed.notify_all()

    def _step(self) -> None:
        with self._changed:
            self._forget_ended_jobs()
            jobs = [job for job in self._jobs if job._waiters or job._steps_ahead]
        for job in jobs:
            job._steps_ahead = _STEPS_AHEAD if job._waiters else max(job._steps_ahead - 1, 0)
            if job._ask is None:
                self._resume(job, None)
        if asks := {job: job._ask for job in jobs if job._ask is not None}:
            self._answer(list(asks.items())[: self.backend.admitted(list(asks.values()))])

    def _answer(self, batch: list[tuple[Job[Any], Ask]]) -> None:
        try:
            answers = self.backend.decode([ask for _, ask in batch])
        except Exception as error:
            if len(batch) == 1:
                self._finish(batch[0][0], error=error)
            else:
                # Alone, only those that caused the fault will meet it again.
                for each in batch:
                    self._answer([each])
        else:
            for (job, _), logits in zip(batch, answers, strict=True):
                self._resume(job, logits)

    def _resume(self, job: Job[Any], logits: list[Logits] | None) -> None:
        try:
            ask = next(job._steps) if logits is None else job._steps.send(logits)
        except StopIteration as stop:
            self._finish(job, outcome=stop.value)
        except Exception as error:
            self._finish(job, error=error)
        except BaseException:
            # Ctrl-C belongs to the driver, but it has ended this search, which may be another thread's.
            self._finish(job, error=ModelError("the search was interrupted; run it again"))
            raise
        else:
            if job._ask is not None and job._ask.session is not ask.session:
                self.backend.release(job._ask.session)
            job._ask = ask

    def _finish(self, job: Job[Any], outcome: Any = None, error: BaseException | None = None) -> None:
        ask, job._ask = job._ask, None
        job._outcome, job._error, job.done = outcome, error, True
        job._steps.close()
        if ask is not None:
            self.backend.release(ask.session)
