"""Bounds the work that all the regexes and DFAs of one grammar take together.

`max_regex_states` bounds each automaton, but a grammar may need hundreds, and one state may have thousands
of edges. So the work is also counted, in *steps* of about a microsecond, while `metered` runs a reader.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

from grammarc_runtime.base.errors import LimitError
from grammarc_runtime.base.limits import Limits, limit_error

Result = TypeVar("Result")
Function = TypeVar("Function", bound=Callable[..., Any])

# The fixed part lets many small automata through when the limit is set low.
_FIXED_STEPS, _STEPS_PER_STATE, _STEPS_PER_CHARACTER = 500_000, 70, 4


@dataclass
class _Meter:
    limits: Limits
    steps_left: int
    # The last job that gave its name.
    what: str = "a regex"
    # The results and errors of the `remembered` calls that have been paid for.
    outcomes: dict[Hashable, Any] = field(default_factory=dict)


_current: ContextVar[_Meter | None] = ContextVar("meter", default=None)


def metered(read: Callable[[], Result], limits: Limits, characters: int) -> Result:
    """Call `read`, which reads a grammar of so many characters."""
    steps = _FIXED_STEPS + limits.max_regex_states * _STEPS_PER_STATE + characters * _STEPS_PER_CHARACTER
    token = _current.set(_Meter(limits, steps))
    try:
        return read()
    finally:
        _current.reset(token)


def spend(steps: int, what: str | None = None) -> None:
    if (meter := _current.get()) is not None:
        meter.steps_left -= steps
        meter.what = what or meter.what
        if meter.steps_left < 0:
            whole = f"{meter.what}, together with the rest of the grammar,"
            raise limit_error(meter.limits, "max_regex_states", whole)


def remembered(maxsize: int) -> Callable[[Function], Function]:
    """`lru_cache` for a function that spends steps.

    Each grammar pays once for a call, whether or not its result was known. Otherwise a grammar could be
    refused or not, depending on what the process had read before it.
    """

    def decorate(function: Function) -> Function:
        @lru_cache(maxsize)
        def priced(*arguments: Hashable) -> tuple[Any, int]:
            """The result and its price, which is the same for every grammar. A failure is paid for here."""
            meter = _current.get()
            assert meter is not None
            before, paid_for, meter.outcomes = meter.steps_left, meter.outcomes, {}
            try:
                result = function(*arguments)
            finally:
                meter.outcomes = paid_for
            price, meter.steps_left = before - meter.steps_left, before
            return result, price

        @wraps(function)
        def paying(*arguments: Hashable) -> Any:
            if (meter := _current.get()) is None:
                return function(*arguments)
            key = (function, arguments)
            if (outcome := meter.outcomes.get(key)) is None:
                try:
                    outcome, price = priced(*arguments)
                    spend(price)
                except LimitError as error:
                    outcome = error
                meter.outcomes[key] = outcome
            if isinstance(outcome, LimitError):
                raise outcome
            return outcome

        return cast(Function, paying)

    return decorate
