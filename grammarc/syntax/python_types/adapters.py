"""What the rest of grammarc asks of a type: its schema for masks, its schema for prompts, and its values."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, cast, get_args, get_origin

from grammarc.syntax.json_schema.deep_models import describe_deeply
from grammarc.syntax.json_schema.sources import TypeSource, json_source
from grammarc.syntax.python_types.context import Context
from grammarc.syntax.python_types.fields import lay_out_fields
from grammarc_runtime.base.errors import (
    ArgumentError,
    GrammarcError,
    GrammarError,
    GrammarLimitError,
    Location,
)
from grammarc_runtime.base.limits import Limits


def source_from_type(given: Any, limits: Limits) -> TypeSource:
    name, context = name_of(given), Context()
    schema = _described(given, partial(_enforcing, context))
    lay_out_fields(schema)
    # The text stands for the type in caches and manifests, so it holds the warnings too.
    if context.problems and isinstance(schema, dict):
        schema["x-warnings"] = list(map(list, context.problems))
    text = json_source(schema, name, limits).text
    return TypeSource(text, title=name, languages=context.languages, problems=tuple(context.problems))


def usual_schema(given: Any) -> object:
    """Pydantic's own, with its titles and formats, which is what a model is shown."""
    return _described(given, _describer)


class Validator:
    """Makes the value of a JSON text, or raises ValueError. With `as_json`, the value is dumped again."""

    def __init__(self, given: Any, *, as_json: bool = False) -> None:
        self._given, self._as_json = given, as_json
        own = getattr(given, "model_validate_json", None) if isinstance(given, type) else None
        self._adapter = None if _describes_itself(given) and not as_json else _adapter_of(given)
        self._validate = own or (self._adapter.validate_json if self._adapter else None)

    def __call__(self, text: str) -> Any:
        value = self._validate(text) if self._validate else None
        if not (self._as_json and self._adapter):
            return value
        with suppress(ValueError):
            return self._adapter.dump_python(value, mode="json", by_alias=True, warnings=False)
        return None

    def __repr__(self) -> str:
        """It goes into the digest of a result file."""
        return "Validator()"


def name_of(given: Any) -> str:
    if get_origin(given) is Annotated:
        return name_of(get_args(given)[0])
    is_named = get_origin(given) is None and hasattr(given, "__name__")
    return given.__name__ if is_named else f"{repr(given).replace('typing.', ''):.60}"


def _describes_itself(given: Any) -> bool:
    return isinstance(given, type) and hasattr(given, "model_json_schema")


def _adapter_of(given: Any) -> Any:
    try:
        import pydantic
        from pydantic import TypeAdapter
    except ImportError:
        raise ArgumentError(
            f"{name_of(given)} is a Python type, which needs Pydantic 2; run: pip install -U pydantic"
        ) from None
    if isinstance(given, type) and any(base.__module__ == "pydantic.v1.main" for base in given.__mro__):
        raise ArgumentError(
            f"{given.__name__} is not a Pydantic 2 model; pass {given.__name__}.schema() instead"
        )
    try:
        return given if isinstance(given, TypeAdapter) else TypeAdapter(given)
    except pydantic.PydanticSchemaGenerationError as error:
        problem = error.message.partition(". ")[0]
        raise ArgumentError(
            f"Pydantic cannot validate {name_of(given)} ({problem}); use a model, a dataclass or a TypedDict"
        ) from None


def _describer(given: Any) -> Callable[..., Any]:
    describe = given.model_json_schema if _describes_itself(given) else _adapter_of(given).json_schema
    return cast(Callable[..., Any], describe)


def _enforcing(context: Context, given: Any) -> Callable[..., Any]:
    """The type's way to describe itself, with the generator that it would use extended."""
    describe: Callable[..., Any] = _describer(given)
    parameters = inspect.signature(describe).parameters
    passes_options = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if "schema_generator" not in parameters and not passes_options:
        if hasattr(given, "__pydantic_core_schema__"):
            context.unenforced("more than its own model_json_schema says, as that takes no schema_generator")
        return describe
    from pydantic.json_schema import GenerateJsonSchema

    from grammarc.syntax.python_types.generator import Enforcing

    usual = getattr(parameters.get("schema_generator"), "default", None)
    usual = usual if isinstance(usual, type) and issubclass(usual, GenerateJsonSchema) else GenerateJsonSchema

    class Generator(Enforcing, usual):  # type: ignore[misc, valid-type]
        def generate(self, *arguments: Any, **options: Any) -> Any:
            self.context = context
            # An adapter keeps its config only in its validator and serializer, which are built by now.
            adapter = None if _describes_itself(given) else describe.__self__  # type: ignore[attr-defined]
            config = adapter and adapter.serializer.__reduce__()[1][1]
            with context.within(config=config or {}):
                return super().generate(*arguments, **options)

    return partial(describe, schema_generator=Generator)


def _described(given: Any, describer: Callable[[Any], Callable[..., Any]]) -> Any:
    place = Location(name_of(given))
    try:
        describe = describer(given)
        with suppress(RecursionError):
            return describe()
        return describe_deeply(describe)
    except RecursionError:
        problem = "the type is nested too deeply for Pydantic to describe; pass its JSON Schema as a dict"
        raise GrammarLimitError(problem, place) from None
    except GrammarcError:
        raise
    except Exception as error:  # Pydantic's own errors, and whatever the type's hooks raise.
        raise GrammarError(f"the type has no JSON Schema: {error}", place) from error
