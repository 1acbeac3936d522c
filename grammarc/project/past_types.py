"""A Python type as it was in a Git revision.

Its modules have the same names as today's, so they are imported in a process of their own.
"""

from __future__ import annotations

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from pathlib import Path

from grammarc.checks.difference.history import Checkout
from grammarc.grammar.source import Source
from grammarc.syntax.python_types.names import MissingType, TypeName
from grammarc_runtime.base.errors import ArgumentError, GrammarError, Location
from grammarc_runtime.base.limits import Limits


@dataclass(frozen=True)
class PastType(TypeName):
    """`folder` lies in the checkout. Today's version has been imported, if there is one."""

    checkout: Checkout

    def source(self, limits: Limits) -> Source:
        places = [*map(Path, sys.path), *self._todays_root()]
        copies = [str(self.checkout.copy_of(place)) for place in places if self.checkout.covers(place)]
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            try:
                return child.submit(self._describe, copies, limits).result()
            except BrokenProcessPool:
                raise GrammarError("importing its old version ended Python", Location(self.name)) from None

    def _todays_root(self) -> list[Path]:
        """The folder that holds its package, which an editable install need not have put on the path."""
        if (file := self._module_file()) is None:
            return []
        if not self.checkout.covers(file) or "site-packages" in file.parts:
            raise ArgumentError(
                f"{self.name} is imported from {file}, which Git does not track; "
                "give the folder of its package, as in src/package.module:Type"
            )
        return [file.parents[self.module.count(".") + (file.stem == "__init__")]]

    def _describe(self, copies: list[str], limits: Limits) -> Source:
        sys.path[:0] = copies
        source = TypeName.source(self, limits)
        # Where the revision lacks the module, Python goes on along its path and finds today's.
        if (file := self._module_file()) is None or not file.is_relative_to(self.checkout.copy):
            raise MissingType(f"there is no module {self.module}", Location(self.name))
        return source

    def _module_file(self) -> Path | None:
        file = getattr(sys.modules.get(self.module), "__file__", None)
        return Path(file).resolve() if file else None
