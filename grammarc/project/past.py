"""A project as it was in a Git revision: which grammars it listed, and with which options."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

from grammarc.checks.difference.history import Checkout
from grammarc.project.settings import FILE_TABLES, ListedGrammar, Project, project_in
from grammarc.syntax import ReadOptions
from grammarc.syntax.python_types.names import names_type
from grammarc_runtime.base.errors import GrammarcError


class PastProject:
    """The paths of its grammars lie in the checkout. `problem` is why its settings could not be read."""

    def __init__(self, present: Project, checkout: Checkout) -> None:
        self._present, self._checkout = present, checkout
        self.problem: str | None = None
        past = None
        try:
            # Files that a build generates are not in the revision.
            past = project_in(checkout.copy_of(present.folder), may_lack_files=True)
        except GrammarcError as error:
            self.problem = checkout.with_short_paths(str(error))
        self._by_path = {each.path.resolve(): each for each in past.grammars} if past else {}
        kept = {checkout.copy_of(each.path) for each in present.grammars if checkout.covers(each.path)}
        self._gone = {each.name: each for path, each in self._by_path.items() if path not in kept}

    def version_of(self, listed: ListedGrammar) -> ListedGrammar | None:
        """The same file or, if it has moved, the one that was built under its name. None if it is new.

        Whether a type is new shows only once it is imported.
        """
        path = self._checkout.copy_of(listed.path)
        if known := self._by_path.get(path) or self._gone.get(listed.name):
            return known
        if not path.exists() and not names_type(path):
            return None
        return replace(listed, path=path, options=self._with_past_files(listed))

    def removed(self) -> list[ListedGrammar]:
        """The grammars of which the present project has no version."""
        versions = [
            self.version_of(each) for each in self._present.grammars if self._checkout.covers(each.path)
        ]
        return [each for each in self._gone.values() if each not in versions]

    def _with_past_files(self, listed: ListedGrammar) -> ReadOptions:
        checkout, options = self._checkout, dict[str, Any](listed.options)
        for option in FILE_TABLES.keys() & options.keys():
            files = options[option].items()
            past = {key: checkout.copy_of(path) for key, path in files if checkout.covers(path)}
            options[option] = options[option] | past
        return cast(ReadOptions, options)
