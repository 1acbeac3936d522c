"""Lark grammars, with the language that Lark's Earley parser accepts."""

from grammarc.syntax.lark.reader import read

__all__ = ["read"]
