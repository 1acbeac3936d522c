"""Reads tool definitions as OpenAI, MCP, Anthropic and Gemini spell them, and places faults in them."""

from __future__ import annotations

import os
import re
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from grammarc.grammar.source import Source
from grammarc.regular.dfa import Dfa
from grammarc.syntax.json_schema import source_from_object
from grammarc.syntax.json_schema.sources import ObjectSource, Steps, dump_json, load_json, locate, pointer_to
from grammarc.syntax.python_types import is_type
from grammarc.tools.spellings import as_entry, is_gemini_schema, restate_gemini_schema
from grammarc_runtime.base.errors import ArgumentError, GrammarError, Location
from grammarc_runtime.base.limits import Limits

ToolsInput: TypeAlias = Sequence[Any] | Mapping[str, Any] | os.PathLike[str]

_EXAMPLE = '{"type": "function", "function": {"name": "forecast", "parameters": {...}}}'
_SCHEMA_KEYS = ("parameters", "inputSchema", "input_schema", "parametersJsonSchema", "parameters_json_schema")
# A schema under one of these would be overlooked, and the tool left with no arguments.
_OTHER_SCHEMA_KEYS = re.compile(
    "(?i)params|arguments|args|properties|(?!output|response).*schema|parameter.*"
)
_DECLARATIONS = ("functionDeclarations", "function_declarations")
# Where a saved request, or an answer to MCP's `tools/list`, has the tools.
_WAYS_TO_LIST: tuple[Steps, ...] = (("tools",), ("result", "tools"))


@dataclass(frozen=True)
class Tool:
    name: str
    # The definition as chat templates expect it under "function". It always has "parameters".
    function: dict[str, Any]
    # The document that lists the tools, and the way to this one's "function" in it.
    source: Source
    steps: Steps
    has_schema: bool
    # If "parameters" was a Python type, the schema for masks. The one in `function` is what a model is shown.
    type_source: Source | None = None
    schema_key: str = "parameters"

    @property
    def schema_name(self) -> str:
        """The path that locations within `schema` have, until `relocate` replaces it."""
        return f"{self.source.name}#{pointer_to(self.steps)}"

    def schema(self, limits: Limits) -> Source:
        if self.type_source:
            return self.type_source
        return source_from_object(self.function["parameters"], name=self.schema_name, limits=limits)

    def locate(self, *steps: str | int) -> Location:
        return locate(self.source, (*self.steps, *steps))

    def relocate(self, location: Location | None) -> Location:
        """A place in the tool's schema, as a place in the list of tools."""
        if self.type_source and location:
            return location
        if not self.has_schema:
            return self.locate()
        value, steps = self.function["parameters"], []
        pointer = location.pointer if location and location.path == self.schema_name else None
        for part in (pointer or "").split("/")[1:]:
            step = int(part) if isinstance(value, list) else part.replace("~1", "/").replace("~0", "~")
            steps.append(step)
            value = value[step]
        return self.locate(self.schema_key, *steps)


@dataclass(frozen=True)
class _TypedTools(ObjectSource):
    """A list of tools, with the `type_source` of some by their place in it."""

    type_sources: Mapping[int, Source] = field(default_factory=dict, compare=False)


def read_tools(given: ToolsInput, limits: Limits) -> tuple[Source, list[Tool]]:
    source = Source.read(Path(given)) if isinstance(given, os.PathLike) else _source_of_list(given, limits)
    return source, tools_in(source, limits)


def tools_in(source: Source, limits: Limits) -> list[Tool]:
    document = load_json(source, limits, "the tools", "are not valid JSON")
    tools: dict[str, Tool] = {}
    for entry, steps in _entries(document, source):
        tool = _read_tool(entry, source, steps)
        if isinstance(source, _TypedTools) and len(steps) == 1:
            tool = replace(tool, type_source=source.type_sources.get(int(steps[0])))
        if tools.setdefault(tool.name, tool) is not tool:
            raise GrammarError(f"two tools are named {tool.name!r}; rename one", tool.locate("name"))
    return list(tools.values())


def _entries(document: Any, source: Source) -> Iterator[tuple[Any, Steps]]:
    """Each tool, and the way to it."""
    steps = next((way for way in _WAYS_TO_LIST if _at(document, way) is not None), ())
    listed = _at(document, steps)
    if isinstance(listed, list):
        groups = [(entry, (*steps, index)) for index, entry in enumerate(listed)]
    elif isinstance(listed, dict) and listed.keys() & _DECLARATIONS:
        groups = [(listed, steps)]
    else:
        raise GrammarError(f"the tools must be a list, such as [{_EXAMPLE}]", locate(source, steps))
    for entry, steps in groups:
        key = next((key for key in _DECLARATIONS if isinstance(_at(entry, (key,)), list)), None)
        if key is None:
            yield entry, steps
            continue
        if other := next((other for other in entry if other != key), None):
            message = f"only functions can be called, not {other!r:.40}; leave it out"
            raise GrammarError(message, locate(source, (*steps, other)))
        yield from ((each, (*steps, key, index)) for index, each in enumerate(entry[key]))


def _at(value: Any, steps: Steps) -> Any:
    for step in steps:
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _read_tool(entry: Any, source: Source, steps: Steps) -> Tool:
    def fault(message: str, *keys: str) -> GrammarError:
        return GrammarError(message, locate(source, (*steps, *keys)))

    # Anthropic calls any tool with a schema "custom". To OpenAI, that is one that takes free text.
    kinds = ("function", None, *["custom"] * (_at(entry, ("input_schema",)) is not None))
    if isinstance(entry, dict) and entry.get("type") not in kinds:
        # The `repr` of a list or an object would recurse as deep as it is nested.
        shown = repr(entry["type"]) if isinstance(entry["type"], str) else reprlib.repr(entry["type"])
        raise fault(f'only tools of the type "function" can be called, not {shown:.40}', "type")
    if isinstance(entry, dict) and "function" in entry:
        entry, steps = entry["function"], (*steps, "function")
    if not isinstance(entry, dict) or "name" not in entry:
        raise fault(f"a tool must be an object with a name, such as {_EXAMPLE}")
    name = entry["name"]
    if not isinstance(name, str) or not name or name != name.strip() or not is_one_line(name):
        raise fault("a tool's name must be one line of text, with no space at either end", "name")
    key, *others = [key for key in _SCHEMA_KEYS if entry.get(key) is not None] or ["parameters"]
    if others:
        raise fault(f'tool {name!r} has a schema under both "{key}" and "{others[0]}"; keep one', others[0])
    parameters = entry.get(key)
    misplaced = [each for each in entry if _OTHER_SCHEMA_KEYS.fullmatch(each) and entry[each] is not None]
    if parameters is None and misplaced:
        raise fault(f'tool {name!r}: its JSON Schema belongs under "parameters"', misplaced[0])
    if parameters is not None and not isinstance(parameters, dict):
        raise fault(f'tool {name!r}: "{key}" must be a JSON Schema object', key)
    is_declared = any(each in steps for each in _DECLARATIONS)
    if parameters and key == "parameters" and (is_declared or is_gemini_schema(parameters)):
        restate_gemini_schema(parameters)
    # The rest of what MCP and the others say of a tool, such as its icons, is not for the model.
    is_openai = key == "parameters" and not is_declared
    shown_keys = entry.keys() - {"type"} if is_openai else ("name", "description")
    function = {each: value for each, value in entry.items() if each in shown_keys}
    function["parameters"] = parameters or {"type": "object", "properties": {}}
    return Tool(name, function, source, steps, has_schema=bool(parameters), schema_key=key)


def is_one_line(name: str) -> bool:
    return "\n" not in name and Dfa.anything().matches(name)


def _source_of_list(given: Any, limits: Limits) -> Source:
    if isinstance(whole := as_entry(given), Mapping) and whole.keys() & {"tools", "result", *_DECLARATIONS}:
        return dump_json(whole, _plain, limits, "<tools>", "the tools are not JSON")
    if isinstance(given, str | bytes) or not isinstance(given, Sequence):
        raise ArgumentError(
            f"tools must be a list such as [{_EXAMPLE}], or the Path of a JSON file, "
            f"not a {type(given).__name__}"
        )
    given = list(map(as_entry, given))
    source = dump_json(given, _plain, limits, "<tools>", "the tools are not JSON")
    types = {place: each for place, each in enumerate(map(_parameters_of, given)) if is_type(each)}
    type_sources = {place: source_from_object(each, limits=limits) for place, each in types.items()}
    return _TypedTools(source.text, title=source.name, type_sources=type_sources) if types else source


def _parameters_of(entry: Any) -> Any:
    function = entry.get("function", entry) if isinstance(entry, Mapping) else None
    return (
        next(filter(None, map(function.get, _SCHEMA_KEYS)), None) if isinstance(function, Mapping) else None
    )


def _plain(value: object) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return as_entry(value)
    if is_type(value):
        from grammarc.syntax.python_types.adapters import usual_schema

        return usual_schema(value)
    raise TypeError(f"they hold a {type(value).__name__}; use only dicts, lists, strings, numbers and None")
