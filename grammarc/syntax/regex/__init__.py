"""Regexes in Python's syntax, with the meaning that `re` gives them."""

from grammarc.syntax.regex.language import regex_dfa

__all__ = ["regex_dfa"]
