"""Automata that compare and divide unsigned decimals digit by digit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from enum import IntEnum, auto
from fractions import Fraction
from functools import cache
from typing import NamedTuple, TypeAlias

from grammarc.grammar.expressions import NOTHING, Expression, Ranges
from grammarc.regular.dfa import Dfa
from grammarc.regular.work import remembered
from grammarc.syntax.json_schema.spelling import ranges_of
from grammarc_runtime.base.limits import Limits

# A float holds any decimal of this many digits without loss.
SAFE_DIGITS = 15
_DIGITS = [(digit, ranges_of(digit)) for digit in "0123456789"]


class _Phase(IntEnum):
    START = auto()
    ZERO = auto()
    WHOLE = auto()
    POINT = auto()
    FRACTION = auto()


class _Comparison(NamedTuple):
    """`read` digits of the current part have been compared; `order` is the sign of the first difference."""

    read: int = 0
    order: int = 0


@dataclass(frozen=True, slots=True)
class _Bound:
    whole: str
    fraction: str

    @staticmethod
    def of(value: Decimal) -> _Bound:
        whole, _, fraction = f"{value:f}".partition(".")
        return _Bound(whole, fraction.rstrip("0"))

    def after_whole_digit(self, state: _Comparison, digit: str) -> _Comparison:
        if state.read >= len(self.whole):
            return _Comparison(len(self.whole) + 1, 1)
        return _Comparison(state.read + 1, state.order or _order(digit, self.whole[state.read]))

    def after_point(self, state: _Comparison) -> _Comparison:
        return _Comparison(0, -1 if state.read < len(self.whole) else state.order)

    def after_fraction_digit(self, state: _Comparison, digit: str) -> _Comparison:
        if order := state.order or _order(digit, self.fraction[state.read : state.read + 1] or "0"):
            return _Comparison(0, order)
        return _Comparison(min(state.read + 1, len(self.fraction)), 0)

    def verdict(self, state: _Comparison) -> int:
        """How a number that ends here, after its point, compares with the bound."""
        return state.order or (-1 if state.read < len(self.fraction) else 0)


class _Division(NamedTuple):
    remainder: int
    # Trailing zeros of the whole part that are held back from the remainder, to match the divisor's own.
    zeros: int
    # Digits after the point that have entered the remainder.
    places: int = 0
    # The digits after those: "" for none, "0" or "9" if all are that digit, and "mixed" otherwise.
    tail: str = ""


@dataclass(frozen=True, slots=True)
class Divisor:
    """The number `modulus * 10**zeros / 10**places`, which must divide, or must not."""

    modulus: int
    zeros: int
    places: int
    divides: bool

    @staticmethod
    def of(value: Fraction, divides: bool) -> Divisor:
        zeros = places = 0
        while value.denominator > 1:
            value, places = value * 10, places + 1
        while value % 10 == 0:
            value, zeros = value / 10, zeros + 1
        return Divisor(int(value), zeros, places, divides)

    def after_whole_digit(self, state: _Division, digit: int) -> _Division:
        if digit:
            return _Division((state.remainder * 10 ** (state.zeros + 1) + digit) % self.modulus, 0)
        if state.zeros < self.zeros:
            return _Division(state.remainder, state.zeros + 1)
        return _Division(state.remainder * 10 % self.modulus, state.zeros)

    def after_fraction_digit(self, state: _Division, digit: int) -> _Division | None:
        if state.places < self.places:
            return _Division((state.remainder * 10 + digit) % self.modulus, state.zeros, state.places + 1)
        if self.divides and (digit or state.tail or self.places):
            return None
        uniform = digit in (0, 9) and state.tail in ("", str(digit))
        return state._replace(tail=str(digit)) if uniform else _Division(0, 0, self.places, "mixed")

    def is_met(self, state: _Division, is_cut_short: bool) -> bool:
        """With digits left unread, only a tail that is far from both neighbouring multiples is safe."""
        if is_cut_short:
            return not self.divides and state.tail == "mixed"
        remainder = state.remainder * 10 ** (self.places - state.places) % self.modulus
        return self.divides == (not remainder and state.zeros == self.zeros and state.tail in ("", "0"))


_Divisions: TypeAlias = tuple[_Division | None, ...]


class _NumberState(NamedTuple):
    phase: _Phase
    comparisons: tuple[_Comparison, ...]
    divisions: _Divisions
    # Counted only where rounding could change divisibility.
    digits: int = 0


@remembered(512)
def decimals_between(
    low: Decimal, high: Decimal | None, with_point: bool, divisors: tuple[Divisor, ...], limits: Limits
) -> Expression:
    """The unsigned decimals from `low` to `high` inclusive, all with a fraction or all without."""
    if high is not None and high < low:
        return NOTHING
    return decimal_language(low, high, with_point, divisors, limits).to_expression()


def decimal_language(
    low: Decimal, high: Decimal | None, with_point: bool, divisors: tuple[Divisor, ...], limits: Limits
) -> Dfa:
    bounds = [_Bound.of(end) for end in (low, high) if end is not None]
    counts = with_point and bool(divisors)

    # States are every mix of comparisons, divisions and digits, so each of those parts comes up often.
    @cache
    def compared(comparisons: tuple[_Comparison, ...], whole: bool, digit: str) -> tuple[_Comparison, ...]:
        compare = _Bound.after_whole_digit if whole else _Bound.after_fraction_digit
        return tuple(compare(*pair, digit) for pair in zip(bounds, comparisons, strict=True))

    @cache
    def divided(divisions: _Divisions, whole: bool, digit: str) -> _Divisions:
        divide = Divisor.after_whole_digit if whole else Divisor.after_fraction_digit
        return tuple(old and divide(by, old, int(digit)) for by, old in zip(divisors, divisions, strict=True))

    def after_digits(state: _NumberState) -> Iterator[tuple[Ranges, _NumberState]]:
        phase, comparisons, divisions, read = state
        whole = phase in (_Phase.START, _Phase.WHOLE)
        usual, counted = _Phase.WHOLE if whole else _Phase.FRACTION, min(read + counts, SAFE_DIGITS + 1)
        for digit, ranges in _DIGITS:
            following, digits = (
                (_Phase.ZERO, read) if digit == "0" and phase is _Phase.START else (usual, counted)
            )
            left = divisions if digits > SAFE_DIGITS else divided(divisions, whole, digit)
            if None not in left:
                yield ranges, _NumberState(following, compared(comparisons, whole, digit), left, digits)

    def after_point(state: _NumberState) -> _NumberState:
        comparisons = tuple(map(_Bound.after_point, bounds, state.comparisons))
        return state._replace(phase=_Phase.POINT, comparisons=comparisons)

    def successors(state: _NumberState) -> Iterator[tuple[Ranges, _NumberState]]:
        if state.phase is not _Phase.ZERO:
            yield from after_digits(state)
        if with_point and state.phase in (_Phase.ZERO, _Phase.WHOLE):
            yield ranges_of("."), after_point(state)

    def accepts(state: _NumberState) -> bool:
        if state.phase not in ((_Phase.FRACTION,) if with_point else (_Phase.ZERO, _Phase.WHOLE)):
            return False
        orders = list(map(_Bound.verdict, bounds, (state if with_point else after_point(state)).comparisons))
        return (
            orders[0] >= 0
            and (high is None or orders[1] <= 0)
            and all(
                division is not None and divisor.is_met(division, state.digits > SAFE_DIGITS)
                for divisor, division in zip(divisors, state.divisions, strict=True)
            )
        )

    start = _NumberState(
        _Phase.START, (_Comparison(),) * len(bounds), tuple(_Division(0, d.zeros) for d in divisors)
    )
    what = "a number with a multipleOf or long bounds"
    return Dfa.build(start, successors, accepts, limits=limits, what=what)


def _order(digit: str, other: str) -> int:
    return (digit > other) - (digit < other)
