"""Showing generated text, which may hold any character."""

import json


def quoted(text: str) -> str:
    """A JSON string in which all that is invisible, ends a line or steers a terminal is an escape."""
    return "".join(
        c if c.isprintable() else json.dumps(c)[1:-1] for c in json.dumps(text, ensure_ascii=False)
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
