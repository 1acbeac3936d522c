"""A plug-in has no flags of its own, so its settings are environment variables."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, fields
from typing import Any, Self

from grammarc.serving.bounds import CompileBounds
from grammarc.serving.vllm import SWITCH, is_on
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.suggestions import did_you_mean


@dataclass(frozen=True, kw_only=True)
class Settings(CompileBounds):
    grammars: str = ""
    finish: bool = False
    lenient: bool = False

    @classmethod
    def from_environment(cls) -> Self:
        known = {f"{SWITCH}_{each.name.upper()}": each for each in fields(cls)}
        given = {}
        for variable in os.environ:
            if variable in known:
                given[known[variable].name] = _value(variable, type(known[variable].default))
            elif variable.startswith(f"{SWITCH}_"):
                advice = did_you_mean(variable, known, f"use one of {', '.join(known)}")
                raise ArgumentError(f"unknown setting {variable}{advice}")
        return cls(**given)


def _value(variable: str, kind: type) -> Any:
    text = os.environ[variable]
    if kind in (bool, str):
        return is_on(variable) if kind is bool else text
    try:
        if 0 < (number := kind(text)) < math.inf:
            return number
    except ValueError:
        pass
    raise ArgumentError(f"{variable} must be a {'whole ' * (kind is int)}number above 0, not {text!r}")
