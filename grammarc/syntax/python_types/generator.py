"""Extends Pydantic's generator of JSON Schemas, so that a schema allows only what validation accepts.

Pydantic calls the method that is named after each node's type, within the *hooks* of that node: functions
such as `json_schema_extra` that edit the result. A user's hooks still run, and see much what they usually do.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from enum import Enum
from typing import Any

from pydantic import PydanticInvalidForJsonSchema, WithJsonSchema
from pydantic_core import PydanticOmit, SchemaValidator, ValidationError, to_jsonable_python

from grammarc.syntax.python_types import addresses, numbers, strings, times
from grammarc.syntax.python_types.constraints import (
    COLLECTIONS,
    MAPPINGS,
    alternatives,
    hashable,
    later_constraints,
    resolved,
    unchained,
    with_constraints,
)
from grammarc.syntax.python_types.context import Context, Core, Json, also, either
from grammarc.syntax.python_types.fields import NOTED_FIELDS, alias_lookups, note_fields, reads_names
from grammarc.syntax.python_types.shipped import function_of, is_shipped, shipped_schema

_SCALARS: dict[str, Callable[[Core, Context], Json]] = {
    "int": numbers.integer_schema,
    "float": numbers.float_schema,
    "decimal": numbers.decimal_schema,
    "fraction": numbers.fraction_schema,
    "complex": numbers.complex_schema,
    "str": strings.text_schema,
    "bytes": strings.bytes_schema,
    "date": times.date_schema,
    "time": times.clock_schema,
    "datetime": times.clock_schema,
    "timedelta": times.duration_schema,
    "uuid": addresses.uuid_schema,
    "url": addresses.url_schema,
    "multi-host-url": addresses.url_schema,
}
_CLASSES = ("model", "dataclass", "typed-dict")
_NEVER_STRINGS = (*COLLECTIONS, "model-fields", "dataclass", "typed-dict", "named-tuple", "call")
_HOOK_LISTS = ("pydantic_js_functions", "pydantic_js_annotation_functions")
# The items of a set are kept distinct if they have so few values, whether or not that is needed.
_FEW_VALUES = 10


class Enforcing:
    """A mixin for `GenerateJsonSchema`. A subclass sets `context`, and so serves for one type."""

    context: Context
    ignored_warning_kinds = frozenset({"skipped-choice", "non-serializable-default", "skipped-discriminator"})

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._usual: Any = super()
        self._begun: set[str] = set()
        self._configs: list[Any] = []

    def build_schema_type_to_method(self) -> dict[str, Callable[[Core], Json]]:
        methods: dict[str, Callable[[Core], Json]] = super().build_schema_type_to_method()  # type: ignore[misc]
        return (
            methods
            | dict.fromkeys(_SCALARS, lambda core: _SCALARS[core["type"]](core, self.context))
            | dict.fromkeys(("literal", "enum"), self._listed_values)
            | dict.fromkeys(("set", "frozenset"), self._set)
            | dict.fromkeys(MAPPINGS, self._mapping)
            | dict.fromkeys(("model-fields", "typed-dict", "dataclass-args"), self._fields)
            | {kind: self._function for kind in methods if kind.startswith("function-")}
        )

    def generate_inner(self, core: Core) -> Json:
        context, kind = self.context, core["type"]
        if kind.endswith("-field") and "noted_as" in core:
            with context.within(field_name=core["noted_as"]):
                return self._field(core)
        if context.scope.is_key and kind in _NEVER_STRINGS:
            if not context.scope.is_converted:
                context.warn("Pydantic cannot read such a key from JSON, so none is allowed; use a str")
            return {} if context.scope.is_converted else either()
        core = self._without_shipped_hooks(self._with_own_ref(core))
        if kind in _CLASSES:
            owner = getattr(core.get("cls"), "__name__", context.scope.owner)
            with context.within(config=core.get("config", {}), owner=owner):
                return self._hooked(core)
        return self._hooked(core)

    # References. Each definition is described where it is first used, as an alias takes the config there.

    def definitions_schema(self, core: Core) -> Json:
        self.context.definitions |= {each["ref"]: each for each in core["definitions"]}
        return self.generate_inner(core["schema"])

    def definition_ref_schema(self, core: Core) -> Json:
        target = resolved(core, self.context)
        ref = self._with_own_ref(target).get("ref")
        if ref in self._begun:
            reference: Json = self._usual.definition_ref_schema({"schema_ref": ref})
            return reference
        self._begun |= {ref} - {None}
        try:
            return self.generate_inner(target)
        finally:
            self._begun.discard(ref)

    def _with_own_ref(self, core: Core) -> Core:
        """A node that is described once for each config gets a `ref` for each. As a key, it gets none."""
        if "ref" not in core or (core["type"] in (*_CLASSES, "enum") and not self.context.scope.is_key):
            return core
        if self.context.scope.is_key:
            return {key: value for key, value in core.items() if key != "ref"}
        config = {name: value for name, value in self.context.scope.config.items() if name != "title"}
        if not config or any(node["type"] in _CLASSES for node in alternatives(core, self.context)):
            return core
        if config not in self._configs:
            self._configs.append(config)
        return core | {"ref": f"{core['ref']}x{self._configs.index(config)}"}

    # Hooks.

    def _without_shipped_hooks(self, core: Core) -> Core:
        """Those of a few of Pydantic's types would replace what is worked out here."""
        metadata = core.get("metadata") or {}
        function = function_of(core)
        if function and later_constraints(core):
            metadata = {key: value for key, value in metadata.items() if key != "pydantic_js_updates"}
        elif core["type"] == "lax-or-strict" or (is_shipped(function) and core["type"] == "function-plain"):
            hooks = [hook for hook in metadata.get(_HOOK_LISTS[0], ()) if not is_shipped(hook)]
            metadata = metadata | {_HOOK_LISTS[0]: hooks}
        return core | {"metadata": metadata}

    def _hooked(self, core: Core) -> Json:
        """A user's hook may narrow a schema. Where it replaces a part, both versions must hold."""
        declared: Json = self._usual.generate_inner(core)
        metadata, function = core["metadata"], function_of(core)
        bare = {key: [hook for hook in metadata.get(key, ()) if not _is_users(hook)] for key in _HOOK_LISTS}
        has_hooks = "pydantic_js_extra" in metadata or any(
            len(bare[key]) < len(metadata.get(key, ())) for key in _HOOK_LISTS
        )
        sees_input = function and not is_shipped(function) and core["type"] != "function-after"
        if not has_hooks or "ref" in core or sees_input or self.context.scope.is_converted:
            return declared
        try:
            plain: Json = self._usual.generate_inner(core | {"metadata": bare})
        except PydanticInvalidForJsonSchema:
            return declared
        plain.pop("default", None)
        if all(declared.get(key) == value for key, value in plain.items()):
            return declared
        kinds = [
            str(each["type"]).replace("integer", "number") for each in (plain, declared) if "type" in each
        ]
        if len(kinds) == 2 and kinds[0] not in kinds[1]:
            self.context.unenforced("both the type and the JSON Schema that is declared for it")
            return declared
        return also(declared, plain)

    # Wrappers.

    def _function(self, core: Core) -> Json:
        context, function = self.context, function_of(core)
        if constraints := later_constraints(core):
            return self.generate_inner(with_constraints(core["schema"], constraints, context))
        if is_shipped(function):
            if (schema := shipped_schema(core, context)) is not None:
                return schema
            return self.generate_inner(core["schema"]) if "schema" in core else {"type": "string"}
        describe = getattr(self._usual, f"{core['type'].replace('-', '_')}_schema")
        with context.within(is_converted=context.scope.is_converted or core["type"] != "function-after"):
            described: Json = describe(core)
        return described

    def chain_schema(self, core: Core) -> Json:
        return self.generate_inner(unchained(core, self.context))

    def lax_or_strict_schema(self, core: Core) -> Json:
        return self.generate_inner(
            core["strict_schema" if self.context.setting(core, "strict") else "lax_schema"]
        )

    def json_schema(self, core: Core) -> Json:
        self.context.unenforced("that the string holds JSON of its type")
        return {"type": "string"}

    def is_subclass_schema(self, core: Core) -> Json:
        if self.context.scope.is_converted:
            return {}
        raise PydanticInvalidForJsonSchema("Pydantic cannot read a class from JSON")

    # Values.

    def bool_schema(self, core: Core) -> Json:
        return {"enum": ["true", "false"]} if self.context.scope.is_key else {"type": "boolean"}

    def _listed_values(self, core: Core) -> Json:
        """Pydantic is asked which it can read. It cannot read `Literal[b"x"]`, or `Literal[1]` as a key."""
        scope = self.context.scope
        listed = core["members" if core["type"] == "enum" else "expected"]
        values = [to_jsonable_python(each.value if isinstance(each, Enum) else each) for each in listed]
        schema: Json = getattr(self._usual, f"{core['type']}_schema")(core)
        reader = {key: value for key, value in core.items() if key not in ("ref", "missing")}
        if scope.is_key:
            values = [value if isinstance(value, str) else json.dumps(value) for value in values]
            schema, reader = {"enum": values}, {"type": "dict", "keys_schema": reader}
        if scope.is_converted or all(type(each) is str for each in listed):
            return schema
        validator = SchemaValidator(reader)
        readable = [value for value in values if _is_valid(validator, {value: 0} if scope.is_key else value)]
        if len(readable) == len(values):
            return schema
        example = next(value for value in values if value not in readable or not readable)
        outcome = "it is left out" if readable else "it will reject the result"
        self.context.warn(
            f"Pydantic cannot read the value {example!r:.60} from JSON, so {outcome}; use a StrEnum"
        )
        return {"enum": readable} if readable else schema

    # Collections.

    def tuple_schema(self, core: Core) -> Json:
        """Pydantic lets `min_length` and `max_length` replace the bounds that the items set."""
        items, variadic = core["items_schema"], core.get("variadic_item_index")
        if variadic is not None and variadic < len(items) - 1:
            self.context.unenforced("the items of a tuple that follow a part of any length")
        schema: Json = self._usual.tuple_schema(core)
        schema["minItems"] = max(len(items) - (variadic is not None), core.get("min_length", 0))
        if variadic is None:
            schema["maxItems"] = min(len(items), core.get("max_length", len(items)))
        return schema

    def _set(self, core: Core) -> Json:
        """Pydantic folds repeats, so they matter only to a minimum size."""
        items = hashable(core.get("items_schema", {"type": "any"}), self.context)
        schema: Json = self._usual.list_schema(core | {"items_schema": items})
        count = _count_values(items, self.context)
        if core.get("min_length", 0) > 1 and count is None:
            self.context.unenforced("min_length on a set whose items may repeat")
        elif count is not None and (count <= _FEW_VALUES or core.get("min_length", 0) > 1):
            schema["uniqueItems"] = True
        return schema

    def _mapping(self, core: Core) -> Json:
        schema: Json = self._usual.dict_schema(
            {key: each for key, each in core.items() if key != "keys_schema"}
        )
        keys = self._keys(core.get("keys_schema", {"type": "any"}))
        return schema if keys in ({}, {"type": "string"}) else schema | {"propertyNames": keys}

    def _keys(self, core: Core) -> Json:
        with self.context.within(is_key=True):
            return self.generate_inner(core)

    def tagged_union_schema(self, core: Core) -> Json:
        """Pydantic needs the tag even if its field has a default."""
        schema: Json = self._usual.tagged_union_schema(core)
        if callable(core["discriminator"]):
            self.context.unenforced("that the discriminator's function picks the choice that was written")
            return {"anyOf": schema["oneOf"]}
        lookups = alias_lookups(core["discriminator"])
        if any(len(lookup) > 1 for lookup in lookups):
            self.context.unenforced("that a tag which lies further in is present")
            return schema
        name, *aliases = dict.fromkeys(lookup[0] for lookup in lookups)
        configs = [choice.get("config", {}) for choice in alternatives(core, self.context)]
        if not aliases or not any(config.get("validate_by_alias", True) for config in configs):
            return schema | {"required": [name]}
        if all(map(reads_names, configs)):
            return also(schema, either(*({"required": [key]} for key in (name, *aliases))))
        # The tag is sought under its name first, where a class that reads only aliases would allow anything.
        return also(schema, either(*({"required": [key]} for key in aliases)), {"not": {"required": [name]}})

    # Fields.

    def _fields(self, core: Core) -> Json:
        context, fields = self.context, core["fields"]
        by_name = fields if isinstance(fields, dict) else {field["name"]: field for field in fields}
        if core.get("extra_behavior", context.scope.config.get("extra_fields_behavior")) == "forbid":
            by_name = {name: field for name, field in by_name.items() if field.get("init", True)}
        noted = note_fields(by_name, context)
        renamed = {
            note.key: {**field, "name": note.key, "validation_alias": note.key, "noted_as": note.name}
            for note, field in zip(noted, by_name.values(), strict=True)
        }
        describe = getattr(self._usual, f"{core['type'].replace('-', '_')}_schema")
        schema: Json = describe(
            core | {"fields": renamed if isinstance(fields, dict) else [*renamed.values()]}
        )
        for note in noted:
            if note.key not in schema.get("properties", renamed) and _is_required(renamed[note.key]):
                with context.within(field_name=note.name):
                    context.unenforced("a required field that is left out of the JSON Schema")
        if "extras_keys_schema" in core:
            listed = {"enum": [lookup[0] for note in noted for lookup in note.lookups]}
            schema["propertyNames"] = either(listed, self._keys(core["extras_keys_schema"]))
        return schema | {NOTED_FIELDS: list(map(list, noted))}

    def _field(self, core: Core) -> Json:
        try:
            return self._hooked(self._without_shipped_hooks(core))
        except PydanticInvalidForJsonSchema as error:
            if _is_required(core):
                raise PydanticInvalidForJsonSchema(f"{core['noted_as']}: {error.message}") from None
            self.context.warn(
                "Pydantic cannot read this field from JSON, so it is left out; use SkipJsonSchema"
            )
            raise PydanticOmit from None


def _is_users(hook: Any) -> bool:
    return not is_shipped(hook) or isinstance(getattr(hook, "__self__", None), WithJsonSchema)


def _is_required(field: Core) -> bool:
    return bool(field.get("required", field["schema"]["type"] != "default"))


def _is_valid(validator: SchemaValidator, value: Any) -> bool:
    try:
        validator.validate_json(json.dumps(value))
    except ValidationError:
        return False
    return True


def _count_values(core: Core, context: Context) -> int | None:
    """How many values a node has, if they are finitely many and no two that differ in JSON are equal."""
    count, kinds = int(resolved(core, context)["type"] == "nullable"), set[type]()
    for node in alternatives(core, context):
        if node["type"] in ("literal", "enum"):
            values = [getattr(each, "value", each) for each in node.get("members") or node["expected"]]
        elif node["type"] in ("bool", "none"):
            values = [False, True] if node["type"] == "bool" else [None]
        elif node["type"] == "int" and node.keys() & {"gt", "ge"} and node.keys() & {"lt", "le"}:
            span = node.get("le", node.get("lt", 0) - 1) - node.get("ge", node.get("gt", 0) + 1)
            values, count = [0], count + span // node.get("multiple_of", 1)
        else:
            return None
        count += len(values)
        kinds.update(map(type, values))
    # To Python, True is 1.
    return None if bool in kinds and kinds & {int, float} else count
