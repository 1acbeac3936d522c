"""Checks shared by the public functions."""

import operator
from typing import Any

from grammarc_runtime.base.errors import ArgumentError, TokenRangeError


def whole_number(name: str, value: Any, minimum: int | None = 0) -> int:
    """Return `value` as an int, or say what is wrong with the argument called `name`."""
    try:
        number = operator.index(value)
    except TypeError:
        raise ArgumentError(f"{name} must be a whole number, not {value!r}") from None
    if minimum is not None and number < minimum:
        raise ArgumentError(f"{name} must be at least {minimum}, not {number}")
    return number


def checked_switch(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise ArgumentError(f"{name} must be True or False, not {value!r}")
    return value


def token_id(value: Any, vocabulary_size: int) -> int:
    token = whole_number("a token id", value, minimum=None)
    if not 0 <= token < vocabulary_size:
        raise TokenRangeError(
            f"token id {token} is out of range: the vocabulary has ids 0 to {vocabulary_size - 1}"
        )
    return token
