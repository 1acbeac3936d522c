"""Regexes in Python's syntax, with the meaning that `re` gives them."""

from grammarc.grammar import Grammar
from grammarc.source import Source
from grammarc.syntax.regex.language import regex_dfa
from grammarc_runtime.limits import Limits

__all__ = ["read", "regex_dfa"]


def read(source: Source, *, limits: Limits) -> Grammar:
    # Late, because the reader uses the guards package, which is built on this one.
    from grammarc.syntax.regex.reader import read_regex

    return read_regex(source, limits)
