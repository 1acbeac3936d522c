"""The user's own parser, as a judge of sentences."""

from __future__ import annotations

import inspect
from pathlib import Path
from typing import Any

from grammarc.syntax.python_types.names import imported
from grammarc_runtime.base.errors import ArgumentError


class Oracle:
    """A function that refuses a text by raising. What it returns says nothing: `json.loads` returns False."""

    def __init__(self, name: str, folder: Path) -> None:
        """`name` is `module:function`. The module is sought in `folder` first."""
        self.name = name
        self._kinds_returned: set[type] = set()
        self._has_returned_false = False
        if not all(name.partition(":")):
            raise ArgumentError(f"write the oracle as module:function, such as json:loads, not {name!r}")
        try:
            self._function: Any = imported(name, folder)
        except (Exception, SystemExit) as error:
            raise ArgumentError(
                f"cannot load the oracle {name} ({type(error).__name__}: {error}); "
                f"write module:function, with a module that is installed or lies in {folder.resolve()}"
            ) from None
        self._check_callable()

    def objection(self, text: str) -> str | None:
        """Why it refuses the text, or None. A failed import says nothing of the text, so it is an error."""
        try:
            returned = self._function(text)
        except (Exception, SystemExit) as error:
            # Not `__context__`: a parser may fall back on another while it handles the ImportError.
            for cause in (error, error.__cause__):
                if isinstance(cause, ImportError):
                    raise ArgumentError(
                        f"the oracle {self.name} could not run ({type(cause).__name__}: {cause}); "
                        "install what it imports"
                    ) from None
            return f"{type(error).__name__}: {error}"
        self._kinds_returned.add(type(returned))
        self._has_returned_false |= returned is False
        return None

    @property
    def seems_a_predicate(self) -> bool:
        return self._has_returned_false and self._kinds_returned == {bool}

    def _check_callable(self) -> None:
        """Each of these would return at once without parsing, and so pass every text."""
        deferring = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
        if not callable(self._function) or any(test(self._function) for test in deferring):
            raise ArgumentError(
                f"the oracle {self.name} must be a plain function that takes a text and raises if it is "
                "wrong; wrap an async function or a generator in one that runs it"
            )
