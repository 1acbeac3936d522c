"""What to suggest for a name that was mistyped."""

import difflib
from collections.abc import Iterable


def nearest(name: str, known: Iterable[str], *, likeness: float = 0.6) -> str | None:
    """The known name most like `name`, whatever the case, if it is at least that alike (1 is equal)."""
    by_lower_case = {other.lower(): other for other in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=likeness)
    return by_lower_case[close[0]] if close else None


def did_you_mean(name: str, known: Iterable[str], otherwise: str = "", *, likeness: float = 0.6) -> str:
    """The end of a message, from its semicolon: the nearest known name, or else the advice `otherwise`."""
    found = nearest(name, known, likeness=likeness)
    advice = otherwise if found is None else f"did you mean {found}?"
    return advice and f"; {advice}"
