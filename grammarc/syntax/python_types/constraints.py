"""Walks over core schemas: moving constraints to where they can be enforced, and what a set can hold.

A constraint that follows a validator, or stands on a union, is not stored on the node that it is about.
`Annotated[int | float, Field(gt=0)]` is a function that checks `gt`, around the union. `with_constraints`
makes that into a union of an `int` and a `float` that each have `gt`.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from grammarc.syntax.python_types.context import BOUNDS, Context, Core
from grammarc.syntax.python_types.shipped import function_of, is_shipped, keeps_value, name_of, takes_lengths

MAPPINGS = ("dict", "frozendict", "ordered-dict", "counter")
COLLECTIONS = ("list", "deque", "tuple", "set", "frozenset", "generator", *MAPPINGS)

_LENGTHS = ("min_length", "max_length")
_TEXT_SWITCHES = ("strip_whitespace", "to_lower", "to_upper", "ascii_only", "coerce_numbers_to_str")
_CONSTRAINTS_BY_TYPE = {
    "int": (*BOUNDS, "multiple_of"),
    "decimal": (*BOUNDS, "multiple_of", "max_digits", "decimal_places"),
    "str": (*_LENGTHS, *_TEXT_SWITCHES, "pattern"),
    **dict.fromkeys(("float", "fraction", "date", "time", "datetime", "timedelta"), BOUNDS),
    **dict.fromkeys(("bytes", *COLLECTIONS), _LENGTHS),
}
# The nodes that only pass their input on, and the keys of the nodes that they pass it to.
_INNER_KEYS = {
    "lax-or-strict": ("lax_schema", "strict_schema"),
    "json-or-python": ("json_schema",),
    **dict.fromkeys(("nullable", "default", "custom-error"), ("schema",)),
    **dict.fromkeys(("function-before", "function-after", "function-wrap"), ("schema",)),
}
_UNHASHABLE = ("any", "list", "deque", "set", "dict", "ordered-dict", "counter", "typed-dict", "json")


def later_constraints(core: Core) -> dict[str, Any]:
    """The constraints that this node checks, if it is one of Pydantic's functions for that."""
    function = function_of(core)
    if not is_shipped(function):
        return {}
    if name_of(function).endswith("_apply_constraint_with_incompatibility_info"):
        return {name: value for name, value in core["schema"].items() if name != "type"}
    bound = core["function"]["function"]
    is_check = isinstance(bound, partial) and core["type"] == "function-after"
    return dict(bound.keywords) if is_check and name_of(function).endswith("_validator") else {}


def with_constraints(core: Core, constraints: dict[str, Any], context: Context) -> Core:
    """A copy of the node that also has the constraints. One that it cannot take gets a warning."""
    core = {key: value for key, value in resolved(core, context).items() if key != "ref"}
    kind, function = core["type"], function_of(core)
    if kind == "union":
        return core | {"choices": [with_constraints(each, constraints, context) for each in _choices(core)]}
    if kind == "chain":
        return with_constraints(unchained(core, context), constraints, context)
    if function and (earlier := later_constraints(core)):
        return with_constraints(with_constraints(core["schema"], earlier, context), constraints, context)
    if kind in _INNER_KEYS and (function is None or keeps_value(function)):
        return core | {key: with_constraints(core[key], constraints, context) for key in _INNER_KEYS[kind]}
    for name, value in constraints.items():
        if not _add(core, name, value, context):
            context.unenforced(f"{name}={value!r} where it stands in the annotation")
    return core


def _add(core: Core, name: str, value: Any, context: Context) -> bool:
    kind = core["type"]
    if kind in ("url", "multi-host-url") and name == "max_length":
        name = "later_max_length"
    elif name not in (_LENGTHS if takes_lengths(core) else _CONSTRAINTS_BY_TYPE.get(kind, ())):
        return False
    if name in _TEXT_SWITCHES:
        core[name] = value or context.setting(core, name, "str_")
        return True
    changes_case = kind == "str" and any(context.setting(core, to, "str_") for to in ("to_lower", "to_upper"))
    if changes_case and name != "min_length":
        # It is checked on the changed text, of which all that is known is that it is no shorter.
        return False
    if kind in ("datetime", "time") and hasattr(value, "utcoffset"):
        # Python refuses to compare one that has an offset with one that has none.
        core.setdefault("tz_constraint", "naive" if value.utcoffset() is None else "aware")
    known = context.setting(core, name, "str_") if kind == "str" else core.get(name)
    if name == "pattern":
        core["later_patterns"] = [*core.get("later_patterns", ()), value]
    elif known is None:
        core[name] = value
    elif name != "multiple_of":
        core[name] = max(known, value) if name in ("gt", "ge", "min_length") else min(known, value)
    elif isinstance(known, int) and isinstance(value, int):
        core[name] = math.lcm(known, value)
    else:
        return False
    return True


def unchained(core: Core, context: Context) -> Core:
    """The first step of a chain, with what the later ones ask of it."""
    first, *later = core["steps"]
    for step in later:
        function = function_of(step)
        if function and (constraints := later_constraints(step)):
            first = with_constraints(first, constraints, context)
        elif step["type"] == "is-instance" and step["cls"].__name__ == "Hashable":
            first = hashable(first, context)
        elif not function or not keeps_value(function):
            context.unenforced("the later steps of a chain of validators")
    return first


def resolved(core: Core, context: Context) -> Core:
    while core["type"] == "definition-ref":
        core = context.definitions[core["schema_ref"]]
    return core


def alternatives(core: Core, context: Context) -> Iterator[Core]:
    """The nodes that do the work, beneath references, unions and wrappers."""
    pending, seen = [core], set()
    while pending:
        node = resolved(pending.pop(), context)
        if id(node) in seen:
            continue
        seen.add(id(node))
        if node["type"] in ("union", "tagged-union"):
            pending += _choices(node)
        elif node["type"] in _INNER_KEYS:
            pending += [node[key] for key in _INNER_KEYS[node["type"]]]
        else:
            yield node


def _choices(core: Core) -> list[Core]:
    """A union's choice may come with a label."""
    choices = core["choices"].values() if isinstance(core["choices"], dict) else core["choices"]
    return [choice[0] if isinstance(choice, tuple) else choice for choice in choices]


def hashable(core: Core, context: Context) -> Core:
    """The node for a value that must be hashed, as the items of a set are."""
    if core["type"] == "any":
        return {"type": "union", "choices": [{"type": kind} for kind in ("str", "float", "bool", "none")]}
    if not _can_be_hashed(core, context, set()):
        context.unenforced(
            "that each item can be hashed, which lists, dicts and models that are not frozen cannot"
        )
    return core


def _can_be_hashed(core: Core, context: Context, seen: set[int]) -> bool:
    for node in alternatives(core, context):
        if id(node) in seen:
            continue
        seen.add(id(node))
        parts = []
        if node["type"] in _UNHASHABLE:
            return False
        if node["type"] in ("model", "dataclass"):
            if node["cls"].__hash__ is None:
                return False
            # A frozen class hashes its fields. Any other has a hash of its own.
            is_frozen = node.get("frozen") or getattr(node["cls"], "model_config", {}).get("frozen")
            parts = [node["schema"]] if is_frozen else []
        elif node["type"] == "tuple":
            parts = node["items_schema"]
        elif node["type"] in ("model-fields", "dataclass-args", "named-tuple"):
            fields = node["fields"].values() if isinstance(node["fields"], dict) else node["fields"]
            parts = [field["schema"] for field in fields]
        if not all(_can_be_hashed(part, context, seen) for part in parts):
            return False
    return True
