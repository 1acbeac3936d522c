"""Dates, times and durations, in ISO 8601.

A date or a time has a fixed width, so its order is that of its text. A bound is thus a lookahead that
compares digit by digit.
"""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import Any

from pydantic_core import SchemaValidator

from grammarc.syntax.json_schema.formats import narrow_pattern
from grammarc.syntax.python_types.context import Context, Core, Json, bounds_of, either, matching

_HOUR_MINUTE = "(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_ANY_OFFSET = f"(?:[Zz]|[+-]{_HOUR_MINUTE})"
_MICROSECOND = timedelta(microseconds=1)
_DAY = timedelta(days=1)
_SECOND = 10**6
# In microseconds. Pydantic writes a duration with all but weeks.
_UNITS = {"Y": 365 * 86400 * _SECOND, "W": 7 * 86400 * _SECOND, "D": 86400 * _SECOND}
_UNITS |= {"H": 3600 * _SECOND, "M": 60 * _SECOND, "S": _SECOND}
# The counts are short enough that no sum of them overflows.
_COUNT = "(?:0|[1-9][0-9]{0,5})"
_ANY_DURATION = (
    "P(?=.)(?:[0-9]{1,6}Y)?(?:[0-9]{1,6}M)?(?:[0-9]{1,6}W)?(?:[0-9]{1,8}D)?"
    "(?:T(?=.)(?:[0-9]{1,5}H)?(?:[0-9]{1,7}M)?(?:[0-9]{1,9}FRACTIONS)?)?"
)
_UNDER_60 = "[1-5]?[0-9]"
_USUAL_DURATION = (
    f"P(?=.)(?:{_COUNT}Y)?(?:(?:3[0-5][0-9]|36[0-4]|[12][0-9][0-9]|[1-9]?[0-9])D)?"
    rf"(?:T(?=.)(?:(?:1?[0-9]|2[0-3])H)?(?:{_UNDER_60}M)?(?:{_UNDER_60}(?:\.[0-9]{{1,6}})?S)?)?"
)


def date_schema(core: Core, context: Context) -> Json:
    _warn_of_now(core, context)
    schema = {"type": "string", "format": "date"}
    checks = "".join(_check(name, bound.isoformat()) for name, bound in _typed_bounds(core).items())
    return schema | ({"pattern": f"^{checks}"} if checks else {})


def clock_schema(core: Core, context: Context) -> Json:
    """A time, or a datetime."""
    _warn_of_now(core, context)
    bounds = _typed_bounds(core)
    day = f"{narrow_pattern('date')}[Tt ]" if core["type"] == "datetime" else ""
    seconds = f":[0-5][0-9]{_fraction(core)}"
    text = day + _HOUR_MINUTE + (seconds if bounds else f"(?:{seconds})?")
    options = (
        "".join(_check(name, bound.isoformat(timespec="microseconds")) for name, bound in on_clock.items())
        + text
        + offset
        for offset, on_clock in _offsets(core.get("tz_constraint"), bounds)
    )
    return either(*map(matching, options))


def duration_schema(core: Core, context: Context) -> Json:
    if core.get("multiple_of"):
        context.unenforced("multiple_of on a timedelta")
    bounds = {name: bound // _MICROSECOND for name, bound in _typed_bounds(core).items()}
    lows = [bound + (name == "gt") for name, bound in bounds.items() if name.startswith("g")]
    highs = [bound - (name == "lt") for name, bound in bounds.items() if name.startswith("l")]
    low, high = max(lows, default=None), min(highs, default=None)
    options = []
    if high is None or high >= 0:
        options.append(_durations(max(low or 0, 0), high, core))
    if low is None or low < 0:
        options.append("-" + _durations(max(-(high or 0), 0), None if low is None else -low, core))
    schemas = list(map(matching, options))
    if context.scope.config.get("ser_json_timedelta") == "float" and not context.setting(core, "strict"):
        farthest = 10**9 * _SECOND
        ends = (-farthest if low is None else low, farthest if high is None else high)
        schemas.append({"type": "number", "minimum": ends[0] / _SECOND, "maximum": ends[1] / _SECOND})
    return either(*schemas)


def _warn_of_now(core: Core, context: Context) -> None:
    if "now_op" in core:
        context.unenforced(f"that it lies in the {core['now_op']}, which changes as time passes")


def _typed_bounds(core: Core) -> dict[str, Any]:
    """A bound may be given as anything that the type accepts, such as a string."""
    convert = SchemaValidator({"type": core["type"]}).validate_python
    return {name: convert(bound) for name, bound in bounds_of(core).items()}


def _fraction(core: Core) -> str:
    return r"(?:\.[0-9]{1,6})?" if core.get("microseconds_precision") == "error" else r"(?:\.[0-9]{1,9})?"


def _offsets(constraint: str | int | None, bounds: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Patterns for the offset from UTC, each with the bounds as a clock with that offset shows them.

    Pydantic compares two moments only if both have an offset, and otherwise what their clocks show.
    """
    as_shown = {name: bound.replace(tzinfo=None) for name, bound in bounds.items()}
    own = {offset for bound in bounds.values() if (offset := bound.utcoffset()) is not None}
    options = [("", as_shown)] if constraint in (None, "naive") else []
    if constraint == "naive":
        return options
    if isinstance(constraint, int):
        exact = {timedelta(seconds=constraint)}
    elif not own:
        return [(_ANY_OFFSET if constraint else f"{_ANY_OFFSET}?", as_shown)]
    else:
        exact = {timedelta(0), *own}
        # Whatever its offset, a datetime is within the bounds if its clock is a day inside them.
        with suppress(OverflowError):
            inside = {
                name: _on_clock(bound, timedelta(0)) + (_DAY if name.startswith("g") else -_DAY)
                for name, bound in bounds.items()
                if isinstance(bound, datetime)
            }
            options += [(_ANY_OFFSET, inside)] * bool(inside)
    for offset in sorted(exact):
        with suppress(OverflowError):
            shown = {name: _on_clock(bound, offset) for name, bound in bounds.items()}
            options += [(_offset_pattern(offset), shown)] * (not offset % timedelta(minutes=1))
    return options


def _on_clock(bound: Any, offset: timedelta) -> Any:
    """Raises OverflowError if that is on no day that a datetime can have, or for a time, on another day."""
    own = bound.utcoffset()
    shift = timedelta(0) if own is None else offset - own
    if not isinstance(bound, time):
        return bound.replace(tzinfo=None) + shift
    shifted = datetime.combine(date.min, bound, tzinfo=None) + shift
    if shifted.date() != date.min:
        raise OverflowError
    return shifted.time()


def _offset_pattern(offset: timedelta) -> str:
    zone = timezone(offset)
    return "(?:[Zz]|[+-]00:00)" if zone == UTC else re.escape(time(tzinfo=zone).isoformat()[8:])


def _check(name: str, bound: str) -> str:
    """A lookahead. `name` is `gt`, `ge`, `lt` or `le`."""
    if name in ("gt", "le"):
        after = _after(bound, or_equal=False)
    else:
        after = _after(bound.rstrip("0").rstrip(".") if "." in bound else bound, or_equal=True)
    return f"(?={after})" if name.startswith("g") else f"(?!{after})"


def _after(text: str, *, or_equal: bool) -> str:
    """Matches the start of a text of the same layout whose digits are greater."""
    pattern = "" if or_equal else "(?!)"
    for character in reversed(text):
        if not character.isdigit():
            pattern = ("[Tt ]" if character == "T" else re.escape(character)) + pattern
        elif character == "9":
            pattern = character + pattern
        else:
            pattern = f"(?:[{int(character) + 1}-9]|{character}{pattern})"
    return pattern


def _count_above(count: int) -> str:
    """A lookahead for a greater whole number, which has no leading zero."""
    width = len(digits := str(count))
    return f"(?=[0-9]{{{width + 1}}}|(?=[0-9]{{{width}}}){_after(digits, or_equal=False)})"


def _durations(low: int, high: int | None, core: Core) -> str:
    """Those with no sign, from `low` to `high` microseconds.

    Within bounds, a duration is written as Pydantic writes it, or in one unit, as `PT90M` is.
    """
    if not low and high is None:
        return _ANY_DURATION.replace("FRACTION", _fraction(core))
    checks = f"(?={_longer_than(low - 1)})" if low else ""
    checks += "" if high is None else f"(?!{_longer_than(high)})"
    options = [checks + _USUAL_DURATION]
    for letter in "WDHMS":
        least = -(-low // _UNITS[letter])
        checks = _count_above(least - 1) if least else ""
        checks += "" if high is None else f"(?!{_count_above(high // _UNITS[letter])})"
        options.append(f"{'P' if letter in 'WD' else 'PT'}{checks}{_COUNT}{letter}")
    return f"(?:{'|'.join(options)})"


def _longer_than(microseconds: int) -> str:
    """Matches the start of a usual duration that is longer. A unit that is left out counts as zero."""
    counts = {}
    for letter in "YDHMS":
        counts[letter], microseconds = divmod(microseconds, _UNITS[letter])
    seconds = counts.pop("S")
    fraction = _after(f".{microseconds:06}", or_equal=False)
    pattern = f"T?(?:{_count_above(seconds)}[0-9.]+S|{seconds}{fraction})"
    for letter, count in reversed(counts.items()):
        same = f"{count}{letter}" if count else f"(?:0{letter})?"
        pattern = f"T?(?:{_count_above(count)}[0-9]+{letter}|{same}{pattern})"
    return "P" + pattern
