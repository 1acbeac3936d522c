"""Python types, read as Pydantic means them; docs/python-types.md is the manual.

A type becomes a JSON Schema that allows only what `validate_json` accepts, for the usual reader. Pydantic's
own schema allows more in places and less in others, so `generator` extends its generator. It works from the
*core schema*: the tree of dicts from which Pydantic builds its validator.

Pydantic is optional. This module and `names` do not import it, and the others are imported only for a type.
"""

from __future__ import annotations

import sys
from types import FunctionType
from typing import get_origin

_MODULES_OF_TYPE_FORMS = ("typing", "typing_extensions")


def is_type(value: object) -> bool:
    """Whether it is a class, a form such as `list[int]` or `int | None`, a function or a `TypeAdapter`."""
    adapters = sys.modules.get("pydantic.type_adapter")
    return (
        isinstance(value, type | FunctionType)
        or get_origin(value) is not None
        or type(value).__module__ in _MODULES_OF_TYPE_FORMS
        or (adapters is not None and isinstance(value, adapters.TypeAdapter))
    )
