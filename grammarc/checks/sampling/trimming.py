"""Shortens a counterexample by cutting pieces out of it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

_MOST_CHARACTERS_TRIED = 400_000


def trimmed(text: str, still_fails: Callable[[str], bool]) -> str:
    """A text that fails too, and from which no piece, and no pair of ends, can be cut.

    The effort is bounded, so a long text may be left less than that.
    """
    allowance = _MOST_CHARACTERS_TRIED
    while True:
        for shorter in _cuts(text):
            allowance -= len(shorter) + 10
            if allowance < 0:
                return text
            if still_fails(shorter):
                text = shorter
                break
        else:
            return text


def _cuts(text: str) -> Iterator[str]:
    """The largest cuts come first."""
    for kept in range(len(text)):
        for start in range(kept + 1):
            yield text[:start] + text[len(text) - kept + start :]
        for start in range(1, len(text) - kept if kept else 0):
            yield text[start : start + kept]
