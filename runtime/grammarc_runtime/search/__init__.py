"""Searches for the sentences of a grammar that a model likes best."""
