"""The fixed texts of a `Layout`, which have *slots* for what varies from call to call."""

from __future__ import annotations

import re

from grammarc_runtime.templates.markup import TAG

# Each is a character for private use. INDEX is a call's number.
SLOTS = "\ue000\ue001\ue002\ue003\ue004"
NAME, QUOTED_NAME, ARGUMENTS, ID, INDEX = tuple(SLOTS)

# A tag, or the start of one that has an attribute, such as `<function=` or `<invoke name=`.
_MARKER = re.compile(rf"{TAG.pattern}|<[^\s<>={SLOTS}]+(?: \w+)?=")


def markers_in(*texts: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(found for text in texts for found in _MARKER.findall(text)))


def pieces_of(text: str, slots: str = SLOTS) -> list[str]:
    """Fixed texts, which may be empty, and between each two a slot."""
    return re.split(f"([{slots}])", text)
