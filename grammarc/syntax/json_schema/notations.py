"""The ways in which models write a call's arguments, as data. `framed` makes their grammars.

The arguments are either `Members` of one object, or `Elements` with a pair of tags each.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, kw_only=True)
class Notation:
    """How values are spelled, if not just as in JSON."""

    python_constants: bool = False
    """Whether `True`, `False` and `None` will do too."""
    python_strings: bool = False
    """Whether a string may stand in single quotes, and hold a line break as it is."""
    fence: str = ""
    """If there is one, it stands for the quotes. Strings then have no escapes, and keys need no fence."""

    @property
    def quotes(self) -> tuple[str, ...]:
        return (self.fence,) if self.fence else ('"', "'") if self.python_strings else ('"',)

    @property
    def punctuation(self) -> str:
        return ":,{}[]" if self.fence else ":,{}[]=()"

    @property
    def kept_out_of_bare_keys(self) -> str:
        return self.punctuation + "".join(quote[0] for quote in self.quotes) + "\r\n"

    def is_bare_key(self, key: str) -> bool:
        """Whether it can do without quotes."""
        unfit = re.search(f"[{re.escape(self.kept_out_of_bare_keys)}\ud800-\udfff]", key)
        return bool(key) and key == key.strip() and not unfit


JSON = Notation()
JSON_WITH_PYTHON_CONSTANTS = Notation(python_constants=True)
PYTHON = Notation(python_constants=True, python_strings=True)
GEMMA = Notation(python_constants=True, fence='<|"|>')


@dataclass(frozen=True)
class Members:
    """`{"city": "Graz"}`. With `as_keywords`, `(city="Graz")`."""

    notation: Notation = JSON
    as_keywords: bool = False

    @property
    def brackets(self) -> str:
        return "()" if self.as_keywords else "{}"


@dataclass(frozen=True)
class Elements:
    """Each argument is `opening`, its key, `before_value`, its value and `closing`.

    A string is written as it is, and any other value in the notation. Line breaks next to the value are not
    part of it. If `before_other` is given, it replaces `before_value` for a value that is no string.
    """

    opening: str
    before_value: str
    closing: str
    before_other: str = ""
    notation: Notation = JSON


Arguments: TypeAlias = Members | Elements

QWEN_ELEMENTS = Elements("<parameter=", ">\n", "\n</parameter>\n", notation=JSON_WITH_PYTHON_CONSTANTS)
MINIMAX_ELEMENTS = Elements('<parameter name="', '">', "</parameter>\n")
GLM_ELEMENTS = Elements("<arg_key>", "</arg_key>\n<arg_value>", "</arg_value>\n")


def dsml_elements(tag: str) -> Elements:
    return Elements(f'<{tag} name="', '" string="true">', f"</{tag}>\n", before_other='" string="false">')
