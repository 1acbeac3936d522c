"""Showing generated text, which may hold any character."""

import json


def quoted(text: str) -> str:
    """A JSON string in which all that is invisible, ends a line or steers a terminal is an escape."""
    return "".join(
        c if c.isprintable() else json.dumps(c)[1:-1] for c in json.dumps(text, ensure_ascii=False)
    )


def printable(text: str) -> str:
    """`text` with its control characters, other than line breaks and tabs, spelled as escapes."""
    return "".join(
        ascii(c)[1:-1] if c not in "\n\t" and (c < " " or "\x7f" <= c < "\xa0") else c for c in text
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
