"""Why a text that looks like a sentence is not one: its line ends, its last blanks or its accents."""

import unicodedata

from grammarc.grammar import Grammar
from grammarc_runtime.base.text import with_lf


def without_final_newline(text: str) -> str:
    return text[:-2] if text.endswith("\r\n") else text.removesuffix("\n")


def invisible_fault(grammar: Grammar, text: str) -> str | None:
    unix = with_lf(text)
    repairs = (
        (without_final_newline(text), "only the final newline is at fault; --strip-newline leaves it out"),
        (unix, "it would match with LF line ends in place of CRLF or CR"),
        (unix.removesuffix("\n"), "it would match with LF line ends and no final newline"),
        (unix + "\n", "it would match with a final newline" + " and LF line ends" * (unix != text)),
        (text.rstrip(" \t\r\n"), "only the blanks and line breaks at its end are at fault"),
        (unicodedata.normalize("NFC", text), "it would match with accents joined to their letters (NFC)"),
        (unicodedata.normalize("NFD", text), "the grammar has accents as separate characters (NFD)"),
    )
    return next(
        (advice for repaired, advice in repairs if repaired != text and grammar.accepts(repaired)), None
    )
