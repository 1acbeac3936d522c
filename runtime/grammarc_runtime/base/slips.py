"""Words for the slips in people's files that parsers stop at, but do not name."""

from __future__ import annotations

import json
import unicodedata

_CURLY_QUOTES = "“”„‘’"


def pasting_slip(text: str, offset: int) -> str | None:
    """What came along from a web page, a chat or a word processor, if a parser stopped at such a thing."""
    found = text[offset : offset + 1]
    if text.startswith("```", offset):
        return "remove the Markdown fence"
    if found and found in _CURLY_QUOTES:
        return f"{found} is a curly quote; write a straight one"
    if not found.isprintable() and found not in "\t\r\n":
        name = f"U+{ord(found):04X} {unicodedata.name(found, '')}".rstrip()
        return f"there is an invisible character, {name}; remove it"
    return None


def json_problem(error: json.JSONDecodeError) -> str:
    """The cause of the error. For most of these, `error.msg` says only what was expected instead."""
    text, offset = error.doc, error.pos
    if not text.strip():
        return "it is empty"
    if text.startswith(("//", "/*", "#"), offset):
        return "comments are not allowed; remove this one"
    if text.startswith(("]", "}"), offset) and text[:offset].rstrip().endswith(","):
        return "a trailing comma is not allowed; remove the one before this bracket"
    if text.startswith("\t", offset):
        return "a string holds a tab; write it as \\t"
    if text.startswith(("\r", "\n"), offset):
        return "a string runs past the end of its line; close it, or write the line break as \\n"
    return pasting_slip(text, offset) or error.msg.removesuffix(" at").removesuffix(" starting")
