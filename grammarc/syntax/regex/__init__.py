"""Regexes in Python's syntax, with the meaning that `re` gives them."""

from grammarc.syntax.regex.reader import read

__all__ = ["read"]
