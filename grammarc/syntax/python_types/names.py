"""`package.module:Type`, which the commands and `[tool.grammarc]` take in place of a grammar's file.

They carry it as a path, like any other grammar, and `type_or_file` tells the two apart where one is read. The
path's folder is where the module is sought first, so `src/shop.models:Order` works too.
"""

from __future__ import annotations

import importlib
import os
import pkgutil
import sys
from dataclasses import dataclass, replace
from importlib.machinery import PathFinder
from pathlib import Path

from grammarc.grammar.source import Source
from grammarc.syntax.python_types import is_type
from grammarc_runtime.base.errors import GrammarError, Location
from grammarc_runtime.base.limits import Limits

# `notes:words.gbnf` is more likely a file that is missing.
_FILE_SUFFIXES = (".gbnf", ".lark", ".regex", ".json", ".grc")


class MissingType(GrammarError):
    """There is no such module, or it has no such name."""


@dataclass(frozen=True)
class TypeName:
    """A type that is yet to be imported."""

    name: str
    folder: Path

    @property
    def module(self) -> str:
        return self.name.partition(":")[0]

    @property
    def stem(self) -> str:
        return self.name.partition(":")[2]

    def source(self, limits: Limits) -> Source:
        from grammarc.syntax.python_types.adapters import source_from_type

        return replace(source_from_type(self.load(), limits), title=self.name)

    def load(self) -> object:
        place = Location(self.name)
        try:
            found = imported(self.name, self.folder)
        except (Exception, SystemExit) as error:
            if isinstance(error, ModuleNotFoundError) and f"{self.module}.".startswith(f"{error.name}."):
                problem = f"no module {self.module} is installed or lies in {self.folder.resolve()}"
                raise MissingType(f"there is no such file, and {problem}", place) from None
            if isinstance(error, AttributeError) and self.module in sys.modules:
                raise MissingType(f"the module {self.module} has no {self.stem}", place) from None
            problem = f"importing {self.module} failed ({type(error).__name__}: {error})"
            raise GrammarError(problem, place) from error
        if not is_type(found):
            raise GrammarError(f"this is a {type(found).__name__}; name a type or a TypeAdapter", place)
        return found


def imported(name: str, folder: Path) -> object:
    """What `module:attribute` names. The module is sought in `folder` first."""
    if (place := str(folder.resolve())) not in sys.path:
        sys.path.insert(0, place)
    importlib.invalidate_caches()
    package = name.partition(":")[0].partition(".")[0]
    own = getattr(PathFinder.find_spec(package, [place]), "origin", None)
    loaded = getattr(sys.modules.get(package), "__file__", None)
    if own and loaded and Path(own).resolve() != Path(loaded).resolve():
        raise ImportError(f"{own} has the name of {loaded}, which is already imported; rename it")
    # Python takes cached bytecode for current after an edit within the same second.
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return pkgutil.resolve_name(name)
    finally:
        sys.dont_write_bytecode = wrote_bytecode


def type_or_file(path: Path) -> TypeName | Path:
    """A file that exists is never taken for a type."""
    module, _, attribute = path.name.partition(":")
    is_name = all(word.isidentifier() for word in (*module.split("."), *attribute.split(".")))
    if not is_name or attribute.endswith(_FILE_SUFFIXES) or os.path.lexists(path):
        return path
    return TypeName(path.name, path.parent)


def names_type(path: Path) -> bool:
    return isinstance(type_or_file(path), TypeName)


def beside(grammar: Path, suffix: str) -> Path:
    """The file that goes with a grammar, as `order.grc` does with `order.json` and `shop:order`."""
    named = type_or_file(grammar)
    return (
        grammar.with_name(named.stem + suffix) if isinstance(named, TypeName) else grammar.with_suffix(suffix)
    )
