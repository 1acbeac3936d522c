"""Many searches on one backend: shared batches, admission, faults, threads and cancelling."""

import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from grammarc import ModelError
from grammarc_runtime.search.backend import Ask, Request, Session
from grammarc_runtime.search.many import Searches
from grammarc_runtime.search.options import checked_settings
from grammarc_runtime.search.running import Stream
from grammarc_runtime.search.scheduler import Job, Scheduler
from support.search_cases import VOCABULARY, compile_
from support.search_models import FakeBackend


def counting(steps, fault=None):
    """A search of that many steps, in which each request holds the number."""
    session = Session((0,), width=1, max_tokens=1)
    for _ in range(steps):
        yield Ask(session, [Request((steps,))])
    if fault is not None:
        raise fault
    return steps


def batches(backend):
    return [[request.tokens[0] for request in batch] for batch in backend.batches]


@pytest.fixture
def backend():
    return FakeBackend(VOCABULARY)


def test_the_next_starts_as_one_ends_and_outcomes_keep_their_order(backend):
    assert list(Searches(Scheduler(backend), counting, [4, 1, 2, 3], parallel=2)) == [4, 1, 2, 3]
    assert batches(backend) == [[4, 1], [4, 2], [4, 2], [4, 3], [3], [3]] and not backend.sessions


def test_searches_wait_until_they_fit(backend):
    backend.admitted = lambda asks: 2
    assert list(Searches(Scheduler(backend), counting, [2, 1, 3], parallel=9)) == [2, 1, 3]
    assert batches(backend) == [[2, 1], [2, 3], [3], [3]]


def test_items_are_read_lazily_and_closing_frees_all(backend):
    items = itertools.count(1)
    outcomes = Searches(Scheduler(backend), counting, items, parallel=3)
    assert (next(items), next(outcomes), next(items)) == (1, 2, 5) and backend.sessions
    outcomes.close()
    assert not backend.sessions and list(outcomes) == []


def test_each_fault_is_raised_in_its_turn_and_leaves_the_others_alone(backend):
    def items():
        yield from (3, 4, 5, 6, 2)
        raise OSError("the prompts")

    def search(steps):
        if steps == 4:
            raise ValueError("the prompt")
        return counting(steps, KeyError("the search") if steps == 5 else None)

    def bias(tokens):
        if tokens == (6,):
            raise ModelError("the decode")
        return 0

    backend.bias = bias
    outcomes = Searches(Scheduler(backend), search, items(), parallel=8)
    assert next(outcomes) == 3
    for kind in (ValueError, KeyError, ModelError):
        with pytest.raises(kind):
            next(outcomes)
    assert next(outcomes) == 2
    with pytest.raises(OSError, match="the prompts"):
        next(outcomes)
    assert list(outcomes) == [] and not backend.sessions


def test_threads_share_batches(backend):
    scheduler, decode = Scheduler(backend), backend.decode

    def once_all_have_come(asks):
        while not backend.batches and len(scheduler._jobs) < 4:
            time.sleep(0.001)
        return decode(asks)

    backend.decode = once_all_have_come
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda steps: scheduler.run(counting(steps)), [5, 6, 7, 8])) == [5, 6, 7, 8]
    assert len(backend.batches) <= 9 and max(map(len, backend.batches)) == 4


def test_an_interrupt_during_a_decode_spares_the_other_searches(backend):
    scheduler, other, interrupts = Scheduler(backend), Job(counting(3)), [KeyboardInterrupt()]
    scheduler.wait([other], lambda: bool(backend.batches))

    def bias(tokens):
        if interrupts:
            raise interrupts.pop()
        return 0

    backend.bias = bias
    with pytest.raises(KeyboardInterrupt):
        scheduler.run(counting(9))
    scheduler.wait([other], lambda: other.done)
    assert other.outcome() == 3 and not backend.sessions


def long_stream(scheduler):
    return Stream(scheduler, compile_("root ::= [ab]{200}"), (0,), checked_settings({}))


def test_a_stream_that_nobody_reads_pauses_and_one_that_is_dropped_ends(backend):
    scheduler = Scheduler(backend)
    stream = long_stream(scheduler)
    next(stream)
    scheduler.run(counting(9))
    assert [len(batch) for batch in backend.batches] == [1, 2, 2, *[1] * 7] and backend.sessions
    del stream
    scheduler.run(counting(1))
    assert not backend.sessions


def test_another_thread_can_cancel_between_steps(backend):
    stream, decode = long_stream(Scheduler(backend)), backend.decode

    def closing(asks):
        if len(backend.batches) == 3:
            (thread := threading.Thread(target=stream.close)).start()
            thread.join()
        return decode(asks)

    backend.decode = closing
    assert len(list(stream)) == 3 and len(backend.batches) == 4 and stream.result is None
    assert not backend.sessions
