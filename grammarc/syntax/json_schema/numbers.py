"""The text of the numbers in a shape.

A number must be valid both as the decimal that is written and as the float that a parser rounds it to.
Rounding keeps order, so it is enough to move each bound inwards to a float. Divisibility survives rounding
for up to 15 digits. Bare integers are compared with bounds exactly.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from grammarc.grammar.expressions import (
    NOTHING,
    Characters,
    Expression,
    Graph,
    Repeat,
    Text,
    choice,
    optional,
    sequence,
)
from grammarc.regular.work import remembered
from grammarc.syntax.json_schema.digits import SAFE_DIGITS, Divisor, decimals_between
from grammarc.syntax.json_schema.shapes import Number, NumberShape, as_written
from grammarc.syntax.json_schema.spelling import ranges_of
from grammarc_runtime.base.limits import Limits

_LARGEST = sys.float_info.max
_SMALLEST = math.ulp(0.0)
# json.dumps writes an exponent for these magnitudes, and for no others.
_WITH_EXPONENT = ((_SMALLEST, math.nextafter(1e-4, 0)), (1e16, _LARGEST))
# Spelling out a smaller bound, such as the float next to 0, would take hundreds of states.
_SMALLEST_PLAIN = 1e-12
# Above this, `.0` after a multiple is not worth the states that counting its digits takes.
_LARGEST_MODULUS_WITH_POINT = 100


class _Endpoint(NamedTuple):
    """One end of a range of numbers."""

    value: Number
    is_exclusive: bool

    def negated(self) -> _Endpoint:
        return _Endpoint(-self.value, self.is_exclusive)


@remembered(512)
def number_text(shape: NumberShape, bare_integers: bool, limits: Limits) -> Expression:
    whole = shape.multiple is not None and shape.multiple.denominator == 1
    with_point = shape.bare is not True and not (whole and bare_integers)
    if shape.values is not None:
        texts = (
            text for value in sorted(shape.values) for text in _spellings(value, shape.bare, bare_integers)
        )
        return choice(*map(Text, texts))
    if shape == NumberShape():
        return _any_number(limits)
    divisors = [Divisor.of(divisor, False) for divisor in sorted(shape.non_multiples)]
    if shape.multiple:
        divisors.append(Divisor.of(shape.multiple, True))
        with_point &= not whole or divisors[-1].modulus <= _LARGEST_MODULUS_WITH_POINT
    signs: dict[Expression, set[str]] = {}
    cuts = (shape.low, *sorted(shape.excluded), shape.high)
    for low, high in pairwise(_Endpoint(cut, cut in shape.excluded) for cut in cuts):
        bounds_by_sign = {"": (low, high)}
        # A minus sign is offered only where a negative number can follow it.
        if low.value < 0:
            bounds_by_sign["-"] = (high.negated(), low.negated())
        for sign, bounds in bounds_by_sign.items():
            magnitudes = []
            if shape.bare is not False:
                magnitudes.append(_integers(*bounds, divisors=tuple(divisors), limits=limits))
            if with_point:
                magnitudes += _floats(*bounds, shape=shape, divisors=tuple(divisors), limits=limits)
            signs.setdefault(choice(*magnitudes), set()).add(sign)
    return choice(
        *(_signed(magnitude, used) for magnitude, used in signs.items() if magnitude is not NOTHING)
    )


def few_numbers(shape: NumberShape, most: int) -> list[Number] | None:
    """All the numbers of the shape, if they are listed or are at most `most` integers."""
    if shape.values is not None:
        return sorted(shape.values)
    if not shape.multiple or shape.multiple.denominator > 1 or math.inf in (-shape.low, shape.high):
        return None
    first, last = math.ceil(as_written(shape.low) / shape.multiple), as_written(shape.high) // shape.multiple
    if last - first >= most:
        return None
    return list(filter(shape.admits, (int(shape.multiple * factor) for factor in range(first, last + 1))))


def _any_number(limits: Limits) -> Expression:
    """Exponents from 100 up are written as json.dumps does, so that none overflows a float."""
    digit = Characters(ranges_of("0123456789"))
    digits = Repeat(digit, 1, None)
    exponent = choice(
        sequence(Text("-"), digits), sequence(optional(Text("+")), optional(Text("0")), Repeat(digit, 1, 2))
    )
    usual = sequence(
        choice(Text("0"), sequence(Characters(ranges_of("123456789")), optional(digits))),
        optional(sequence(Text("."), digits)),
        optional(sequence(Characters(ranges_of("eE")), exponent)),
    )
    return sequence(
        optional(Text("-")), choice(usual, _scientific(_decimal(1e100), _decimal(_LARGEST), limits))
    )


def _spellings(value: Number, bare: bool | None, bare_integers: bool) -> Iterator[str]:
    whole = value % 1 == 0
    if whole and bare is not False:
        yield str(int(value))
    wanted = bare is False or not (whole and (bare or bare_integers))
    if wanted and abs(value) <= _LARGEST and float(value) == value:
        yield repr(float(value))


def _signed(magnitude: Expression, signs: set[str]) -> Expression:
    if "-" not in signs:
        return magnitude
    return sequence(optional(Text("-")) if "" in signs else Text("-"), magnitude)


def _integers(
    lower: _Endpoint, upper: _Endpoint, *, divisors: tuple[Divisor, ...], limits: Limits
) -> Expression:
    low, high = lower.value, upper.value
    if high < 0 or low == math.inf:
        return NOTHING
    first, last = 0, None
    if low >= 0:
        first = math.floor(low) + 1 if lower.is_exclusive else math.ceil(low)
    if high < math.inf:
        last = Decimal(math.ceil(high) - 1 if upper.is_exclusive else math.floor(high))
    digits = decimals_between(Decimal(first), last, False, divisors, limits)
    # A long integer may be rounded, which leaves it whole but changes what else divides it.
    may_be_rounded = last is None or last >= 10**SAFE_DIGITS
    if isinstance(digits, Graph) and may_be_rounded and divisors not in ((), (Divisor(1, 0, 0, True),)):
        return replace(digits, max_edges=SAFE_DIGITS)
    return digits


def _floats(
    lower: _Endpoint,
    upper: _Endpoint,
    *,
    shape: NumberShape,
    divisors: tuple[Divisor, ...],
    limits: Limits,
) -> Iterator[Expression]:
    low = max(0.0, _float_inside(*lower, math.inf))
    high = _float_inside(*upper, -math.inf) + 0.0  # Adding zero turns -0.0 into 0.0.
    if low > high:
        return
    first = _decimal(low and max(low, _SMALLEST_PLAIN))
    last = None if upper.value == math.inf else _decimal(high if high >= _SMALLEST_PLAIN else 0.0)
    yield decimals_between(first, last, True, divisors, limits)
    if shape.multiple is None:
        # Below a divisor there is no multiple of it but 0.
        high = min([high, *(float(min(divisor, Fraction(1)) / 2) for divisor in shape.non_multiples)])
        for least, most in _WITH_EXPONENT:
            if max(low, least) <= min(high, most):
                yield _scientific(_decimal(max(low, least)), _decimal(min(high, most)), limits)


def _float_inside(bound: Number, exclusive: bool, inwards: float) -> float:
    """The outermost finite float that satisfies the bound, or `inwards` if there is none."""
    nearest = float(max(-_LARGEST, min(bound, _LARGEST)))
    outside = nearest < bound if inwards > 0 else nearest > bound
    return math.nextafter(nearest, inwards) if outside or (exclusive and nearest == bound) else nearest


def _decimal(value: float) -> Decimal:
    return Decimal(repr(value))


def _mantissa(value: Decimal) -> Decimal:
    """The same digits, with the point after the first."""
    digits = value.as_tuple().digits
    return Decimal((0, digits, 1 - len(digits)))


@remembered(64)
def _scientific(low: Decimal, high: Decimal, limits: Limits) -> Expression:
    """One digit before the point, and a signed exponent. Both bounds lie on the same side of 1."""

    def part(least: Decimal, most: Decimal, first: int, last: int) -> Expression:
        if first > last:
            return NOTHING
        mantissa = choice(*(decimals_between(least, most, point, (), limits) for point in (False, True)))
        smaller, larger = sorted(map(Decimal, (abs(first), abs(last))))
        exponent = decimals_between(smaller, larger, False, (), limits)
        return sequence(mantissa, Text("e-" if first < 0 else "e+"), optional(Text("0")), exponent)

    bottom, top = low.adjusted(), high.adjusted()
    least, most = _mantissa(low), _mantissa(high)
    if bottom == top:
        return part(least, most, top, top)
    one, under_ten = Decimal(1), Decimal("9.9999999999999999")
    return choice(
        part(least, under_ten, bottom, bottom),
        part(one, under_ten, bottom + 1, top - 1),
        part(one, most, top, top),
    )
