"""Reads OpenAI-style tool definitions, and places faults in them."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from grammarc.grammar.source import Source
from grammarc.regular.dfa import Dfa
from grammarc.syntax.json_schema import source_from_object
from grammarc.syntax.json_schema.sources import ObjectSource, Steps, dump_json, load_json, locate, pointer_to
from grammarc.syntax.python_types import is_type
from grammarc_runtime.base.errors import ArgumentError, GrammarError, Location
from grammarc_runtime.base.limits import Limits

ToolsInput: TypeAlias = Sequence[Mapping[str, Any]] | os.PathLike[str]

_EXAMPLE = '{"type": "function", "function": {"name": "forecast", "parameters": {...}}}'
# A schema under one of these would be overlooked, and the tool left with no arguments.
_OTHER_SCHEMA_KEYS = ("input_schema", "inputSchema", "schema", "params", "arguments", "properties")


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
        return self.locate("parameters", *steps)


@dataclass(frozen=True)
class _TypedTools(ObjectSource):
    """A list of tools, with the `type_source` of some by their place in it."""

    type_sources: Mapping[int, Source] = field(default_factory=dict, compare=False)


def read_tools(given: ToolsInput, limits: Limits) -> tuple[Source, list[Tool]]:
    source = Source.read(Path(given)) if isinstance(given, os.PathLike) else _source_of_list(given, limits)
    return source, tools_in(source, limits)


def tools_in(source: Source, limits: Limits) -> list[Tool]:
    document = load_json(source, limits, "the tools", "are not valid JSON")
    # A saved request body holds the list under "tools".
    steps: Steps = ("tools",) if isinstance(document, dict) and "tools" in document else ()
    entries = document["tools"] if steps else document
    if not isinstance(entries, list):
        raise GrammarError(f"the tools must be a list, such as [{_EXAMPLE}]", locate(source, steps))
    tools: dict[str, Tool] = {}
    for index, entry in enumerate(entries):
        tool = _read_tool(entry, source, (*steps, index))
        if isinstance(source, _TypedTools):
            tool = replace(tool, type_source=source.type_sources.get(index))
        if tools.setdefault(tool.name, tool) is not tool:
            raise GrammarError(f"two tools are named {tool.name!r}; rename one", tool.locate("name"))
    return list(tools.values())


def _read_tool(entry: Any, source: Source, steps: Steps) -> Tool:
    def fault(message: str, *keys: str) -> GrammarError:
        return GrammarError(message, locate(source, (*steps, *keys)))

    if isinstance(entry, dict) and entry.get("type", "function") != "function":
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
    parameters = entry.get("parameters")
    if parameters is None and (misplaced := [key for key in _OTHER_SCHEMA_KEYS if key in entry]):
        raise fault(f'tool {name!r}: its JSON Schema belongs under "parameters"', misplaced[0])
    if parameters is not None and not isinstance(parameters, dict):
        raise fault(f'tool {name!r}: "parameters" must be a JSON Schema object', "parameters")
    function = {key: value for key, value in entry.items() if key != "type"}
    function["parameters"] = parameters or {"type": "object", "properties": {}}
    return Tool(name, function, source, steps, has_schema=bool(parameters))


def is_one_line(name: str) -> bool:
    return "\n" not in name and Dfa.anything().matches(name)


def _source_of_list(given: Any, limits: Limits) -> Source:
    if isinstance(given, str | bytes) or not isinstance(given, Sequence):
        raise ArgumentError(
            f"tools must be a list such as [{_EXAMPLE}], or the Path of a JSON file, "
            f"not a {type(given).__name__}"
        )
    source = dump_json(list(given), _plain, limits, "<tools>", "the tools are not JSON")
    types = {place: each for place, each in enumerate(map(_parameters_of, given)) if is_type(each)}
    type_sources = {place: source_from_object(each, limits=limits) for place, each in types.items()}
    return _TypedTools(source.text, title=source.name, type_sources=type_sources) if types else source


def _parameters_of(entry: Any) -> Any:
    function = entry.get("function", entry) if isinstance(entry, Mapping) else None
    return function.get("parameters") if isinstance(function, Mapping) else None


def _plain(value: object) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if is_type(value):
        from grammarc.syntax.python_types.adapters import usual_schema

        return usual_schema(value)
    raise TypeError(f"they hold a {type(value).__name__}; use only dicts, lists, strings, numbers and None")
