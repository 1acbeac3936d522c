"""Lazy package exports, so that importing a package costs nothing until a name is used."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any


def lazy_getattr(package: str, names_by_module: Mapping[str, list[str]]) -> Callable[[str], Any]:
    """A module `__getattr__` that imports each name from its module on first use."""
    homes = {name: module for module, names in names_by_module.items() for name in names}

    def load(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(importlib.import_module(homes[name]), name)
        setattr(sys.modules[package], name, value)
        return value

    return load
