"""Integers, floats, decimals, fractions and complex numbers, as JSON numbers and within strings."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import reduce
from typing import Any

from grammarc.grammar.expressions import Ranges
from grammarc.regular.dfa import Dfa, follow
from grammarc.syntax.json_schema.digits import SAFE_DIGITS, Divisor, decimal_language
from grammarc.syntax.json_schema.formulas import Formula
from grammarc.syntax.json_schema.spelling import ranges_of
from grammarc.syntax.python_types.context import Context, Core, Json, also, bounds_of, either, matching
from grammarc.syntax.python_types.strings import in_language
from grammarc_runtime.base.limits import Limits

_KEYWORDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}
_WHOLE = "(?:0|[1-9][0-9]*)"
_UNSIGNED = rf"{_WHOLE}(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{{1,2}})?"
_ANY_DECIMAL = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})?"
_LARGEST_EXACT_INTEGER = 2**53
# Pydantic lets a float miss a multiple by 1e-9. Up to here, rounding cannot make it miss by more.
_LARGEST_INEXACT_MULTIPLE = 4_000_000
# A whole multiple comes out exact if rounding has changed the divisor by less than this share.
_HARMLESS_ROUNDING = Fraction(1, 2**54)


def integer_schema(core: Core, context: Context) -> Json:
    bounds, multiple = _finite_bounds(core), core.get("multiple_of")
    if context.scope.is_key:
        return also(_strings(bounds, multiple, context), matching("0|-?[1-9][0-9]*"))
    schema = {"type": "integer", **_keywords(bounds, multiple)}
    if not context.setting(core, "strict"):
        return schema
    # Only in draft 4 is 1.0 no integer.
    return also(
        schema, {"$schema": "http://json-schema.org/draft-04/schema#", "id": "int", "type": "integer"}
    )


def float_schema(core: Core, context: Context) -> Json:
    bounds, multiple = _finite_bounds(core), core.get("multiple_of")
    for exclusive, inclusive, inwards in (("gt", "ge", max), ("lt", "le", min)):
        # A long integer, or the digits of a key, could be rounded onto the bound.
        bound = bounds.get(exclusive)
        if bound is not None and (abs(bound) >= _LARGEST_EXACT_INTEGER or (bound and context.scope.is_key)):
            inside = math.nextafter(bounds.pop(exclusive), inwards(math.inf, -math.inf))
            bounds[inclusive] = inwards(inside, bounds.get(inclusive, inside))
    exact = Fraction(_decimal(multiple or 1))
    rounding = abs(Fraction(float(exact)) / exact - 1)
    if context.scope.is_key:
        if not bounds and not multiple:
            return matching(f"-?{_UNSIGNED}")
        if multiple:
            context.unenforced("multiple_of on a key that is a float")
        return _strings(bounds, multiple, context)
    schema = {"type": "number", **_keywords(bounds, multiple)}
    if not multiple or _reach(bounds) <= _LARGEST_INEXACT_MULTIPLE:
        return schema
    # Past this, a float holds neither every multiple nor every quotient.
    held = _within(min(_LARGEST_EXACT_INTEGER, int(_LARGEST_EXACT_INTEGER * abs(exact))))
    if not rounding:
        return also(schema, held)
    small = _within(_LARGEST_INEXACT_MULTIPLE)
    return also(schema, either(small, held | {"type": "integer"}) if rounding < _HARMLESS_ROUNDING else small)


def decimal_schema(core: Core, context: Context) -> Json:
    bounds, multiple = _finite_bounds(core), core.get("multiple_of")
    digits, places = core.get("max_digits"), core.get("decimal_places")
    numbers = {"type": "number", **_keywords(bounds, multiple)}
    if digits is None and places is None:
        if bounds or multiple:
            return either(numbers, _strings(bounds, multiple, context))
        unusual = "|-?Infinity|NaN" if context.setting(core, "allow_inf_nan") else ""
        return either(numbers, matching(_ANY_DECIMAL + unusual))
    # Each is the most digits that may come before the point, and after it.
    if places is None:
        splits = [(digits - after, after) for after in range(digits + 1)]
    else:
        splits = [(None, places) if digits is None else (max(0, digits - places), min(digits, places))]
    short_numbers = either(*(_short_numbers(*split) for split in splits[: SAFE_DIGITS + 1]))
    short_strings = matching(f"-?(?:{'|'.join(_short_text(*split) for split in splits)})")
    if bounds or multiple:
        short_strings = also(short_strings, _strings(bounds, multiple, context))
    return either(also(numbers, short_numbers), short_strings)


def fraction_schema(core: Core, context: Context) -> Json:
    bounds = _finite_bounds(core)
    if any(bounds.values()) or core.get("multiple_of"):
        context.unenforced("the bounds or multiple_of of a Fraction")
    sign = "-" if min(bounds.get("lt", 1), bounds.get("le", 1)) <= 0 else "-?"
    sign = "" if max(bounds.get("gt", -1), bounds.get("ge", -1)) >= 0 else sign
    zero = "|0" if bounds.get("gt", -1) < 0 < bounds.get("lt", 1) else ""
    strings = matching(rf"{sign}(?:[1-9][0-9]*(?:/[1-9][0-9]*|\.[0-9]+)?|0\.0*[1-9][0-9]*){zero}")
    return either({"type": "number", **_keywords(bounds, None)}, strings)


def complex_schema(core: Core, context: Context) -> Json:
    strings = matching(f"-?{_UNSIGNED}(?:j|[+-]{_UNSIGNED}j)?")
    return strings if context.setting(core, "strict") else either(strings, {"type": "number"})


def _finite_bounds(core: Core) -> dict[str, Any]:
    return {name: bound for name, bound in bounds_of(core).items() if abs(bound) != math.inf}


def _within(reach: int) -> Json:
    return {"minimum": -reach, "maximum": reach}


def _reach(bounds: dict[str, Any]) -> float:
    """How far from zero a number within the bounds can be."""
    low = max(bounds.get("gt", -math.inf), bounds.get("ge", -math.inf))
    high = min(bounds.get("lt", math.inf), bounds.get("le", math.inf))
    return float(max(-low, high))


def _decimal(number: Any) -> Decimal:
    """A float stands for the digits that it is shown with, as it does for Pydantic."""
    if isinstance(number, Fraction):
        return Decimal(number.numerator) / number.denominator
    return Decimal(str(number))


def _keywords(bounds: dict[str, Any], multiple: Any) -> Json:
    keywords = {_KEYWORDS[name]: _json_number(bound, name.startswith("g")) for name, bound in bounds.items()}
    return keywords | ({"multipleOf": _json_number(abs(multiple), True)} if multiple else {})


def _json_number(number: Any, upwards: bool) -> int | float:
    """One that a float cannot hold is rounded in the given direction."""
    if isinstance(number, float) or number == int(number):
        return number if isinstance(number, float) else int(number)
    nearest = float(number)
    error = Fraction(repr(nearest)) - Fraction(number)
    if error and (error > 0) != upwards:
        return math.nextafter(nearest, math.inf if upwards else -math.inf)
    return nearest


def _short_numbers(before: int | None, after: int) -> Json:
    schema: Json = {"multipleOf": float(f"1e-{min(after, SAFE_DIGITS)}") if after else 1}
    if before is not None:
        limit = 10 ** min(before, sys.float_info.max_10_exp)
        schema |= {"exclusiveMinimum": -limit, "exclusiveMaximum": limit}
    # Pydantic counts a lone 0 as a digit before the point.
    return schema | ({"not": {"const": 0}} if before == 0 else {})


def _short_text(before: int | None, after: int) -> str:
    fraction = rf"\.[0-9]{{1,{after}}}"
    if before == 0:
        return f"0{fraction}" if after else "(?!)"
    whole = _WHOLE if before is None else f"(?:0|[1-9][0-9]{{0,{before - 1}}})"
    return f"{whole}(?:{fraction})?" if after else whole


def _strings(bounds: dict[str, Any], multiple: Any, context: Context) -> Json:
    exact = tuple((name, _decimal(bound)) for name, bound in bounds.items())
    return context.strings_in(DecimalText(exact, abs(_decimal(multiple)) if multiple else None))


@dataclass(frozen=True)
class DecimalText:
    """Decimals with no exponent and no leading zero. Each bound has the name that Pydantic gives it."""

    bounds: tuple[tuple[str, Decimal], ...]
    multiple: Decimal | None

    def formula(self, limits: Limits) -> Formula:
        lows = [bound for name, bound in self.bounds if name.startswith("g")]
        highs = [bound for name, bound in self.bounds if name.startswith("l")]
        excluded = [bound for name, bound in self.bounds if name.endswith("t")]
        positive = self._unsigned(lows, highs, excluded, limits)
        negative = self._unsigned(_negated(highs), _negated(lows), [*_negated(excluded), Decimal(0)], limits)
        return in_language(positive.union(_after_minus(negative), limits=limits))

    def _unsigned(
        self, lows: list[Decimal], highs: list[Decimal], excluded: list[Decimal], limits: Limits
    ) -> Dfa:
        def between(low: Decimal, high: Decimal | None, divisors: tuple[Divisor, ...]) -> Dfa:
            if high is not None and high < low:
                return Dfa.nothing()
            # Without their signs, since either may be -0.
            ends = low.copy_abs(), None if high is None else high.copy_abs()
            whole, with_point = (decimal_language(*ends, point, divisors, limits) for point in (False, True))
            return whole.union(_with_trailing_zeros(with_point), limits=limits)

        divisors = (Divisor.of(Fraction(self.multiple), True),) if self.multiple else ()
        if self.multiple:
            # Pydantic divides with 28 digits.
            highs = [*highs, Decimal(10**SAFE_DIGITS)]
        language = between(max([Decimal(0), *lows]), min(highs, default=None), divisors)
        others = (between(point, point, ()).complement() for point in excluded if point >= 0)
        return reduce(lambda kept, other: kept.intersect(other, limits=limits), others, language)


def _negated(numbers: list[Decimal]) -> list[Decimal]:
    """Unlike `-`, this does not round."""
    return [number.copy_negate() for number in numbers]


def _after_minus(language: Dfa) -> Dfa:
    def successors(state: int) -> Any:
        return [(ranges_of("-"), 0)] if state < 0 else language.transitions[state]

    return Dfa.build(-1, successors, language.accepting.__contains__)


def _with_trailing_zeros(language: Dfa) -> Dfa:
    """A state is that of `language`, or None, and whether only zeros have followed one of its texts."""

    def successors(key: tuple[int | None, bool]) -> Iterator[tuple[Ranges, tuple[int | None, bool]]]:
        state, is_padded = key
        for character in ".0123456789":
            target = None if state is None else follow(language.transitions, state, character)
            stays_padded = character == "0" and (is_padded or state in language.accepting)
            if target is not None or stays_padded:
                yield ranges_of(character), (target, stays_padded)

    start: tuple[int | None, bool] = (0, False)
    return Dfa.build(start, successors, lambda key: key[1] or key[0] in language.accepting)
