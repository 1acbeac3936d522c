"""Comparing what a template writes, without cutting a tag or a word in two.

A *tag* is a text such as `</think>`, `<|im_end|>` or `[TOOL_CALLS]`.
"""

from __future__ import annotations

import re
from itertools import takewhile

TAG = re.compile(r"<[^\s<>=\ue000-\uf8ff]+>|\[/?[A-Z][A-Z_ ]+\]")
_ATOM = re.compile(rf"{TAG.pattern}|\w+|.", re.DOTALL)


def atoms(text: str) -> list[str]:
    return _ATOM.findall(text)


def common_start(first: str, second: str) -> str:
    return "".join(_common(atoms(first), atoms(second)))


def common_end(first: str, second: str) -> str:
    return "".join(reversed(_common(atoms(first)[::-1], atoms(second)[::-1])))


def first_tag(text: str) -> str:
    """Or else the whole text, without the whitespace around it."""
    found = TAG.search(text)
    return found[0] if found else text.strip()


def _common(first: list[str], second: list[str]) -> list[str]:
    pairs = zip(first, second, strict=False)
    return [atom for atom, _ in takewhile(lambda pair: pair[0] == pair[1], pairs)]
