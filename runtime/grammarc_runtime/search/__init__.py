"""Searches for the sentences of a grammar that a model likes best."""

from grammarc_runtime.search.entry import generate, stream
from grammarc_runtime.search.results import Result

__all__ = ["Result", "generate", "stream"]
