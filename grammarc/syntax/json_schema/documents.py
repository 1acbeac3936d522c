"""Schema documents, places in them, and the resolution of references. Nothing here uses the network."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import accumulate
from pathlib import Path
from typing import Any, TypeAlias
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from grammarc.grammar.source import Source
from grammarc.syntax.json_schema.sources import (
    Place,
    Steps,
    load_json,
    locate,
    pointer_to,
    source_from_object,
)
from grammarc_runtime.base.errors import ArgumentError, GrammarcError, GrammarError, Location
from grammarc_runtime.base.limits import Limits


class Draft(IntEnum):
    DRAFT_4 = 4
    DRAFT_6 = 6
    DRAFT_7 = 7
    DRAFT_2019 = 2019
    DRAFT_2020 = 2020
    # No `$schema`: 2020-12, with the older spellings of keywords understood too.
    UNSTATED = 9999


_DRAFT_BY_NAME = {
    "draft-04": Draft.DRAFT_4,
    "draft-05": Draft.DRAFT_4,
    "draft-06": Draft.DRAFT_6,
    "draft-07": Draft.DRAFT_7,
    "2019-09": Draft.DRAFT_2019,
    "2020-12": Draft.DRAFT_2020,
}
_DRAFT_NAME = re.compile(r"json-schema\.org/(?:draft/)?(draft-0\d|\d{4}-\d\d)/")
_HOLD_DEFINITIONS = {"definitions", "$defs"}
_HOLD_MAPS = {"properties", "patternProperties", "dependencies", "dependentSchemas", *_HOLD_DEFINITIONS}
_HOLD_DATA = {"enum", "const", "default", "examples"}
_INDEX = re.compile(r"0|[1-9][0-9]{0,9}")
# `$recursiveAnchor: true` acts as a dynamic anchor with a name that no real one can have.
_RECURSIVE = ""

WITH_LENIENT = "or pass lenient=True (--lenient)"


@dataclass(frozen=True, eq=False)
class Document:
    source: Source
    value: Any


@dataclass(eq=False, slots=True)
class Resource:
    """A schema with a URI of its own, against which the references within it resolve."""

    uri: str
    draft: Draft
    document: Document
    place: Place
    value: Any
    anchors: dict[str, Place] = field(default_factory=dict)
    dynamic_anchors: set[str] = field(default_factory=set)


Scope: TypeAlias = tuple[tuple[str, Resource], ...]
"""For each dynamic anchor, by name, the outermost resource on the way here that defines it."""


@dataclass(frozen=True, slots=True)
class JsonNode:
    """A value at a place in a document."""

    value: Any = field(compare=False)
    place: Place
    resource: Resource
    scope: Scope

    @property
    def draft(self) -> Draft:
        return self.resource.draft

    def locate(self, *steps: str | int) -> Location:
        return locate(self.resource.document.source, (*self.place.steps(), *steps))

    def error(self, message: str, *steps: str | int) -> GrammarError:
        return GrammarError(message, self.locate(*steps))


class GivenDocuments:
    """The `documents` option. A document is read only when a reference names it."""

    def __init__(self, documents: Mapping[str, Any], limits: Limits) -> None:
        if not isinstance(documents, Mapping) or not all(isinstance(uri, str) for uri in documents):
            raise ArgumentError("documents must map URIs, as strings, to schemas or Paths")
        self._documents = {uri.removesuffix("#"): value for uri, value in documents.items()}
        self._limits = limits

    def get(self, uri: str) -> Source | Path | None:
        if uri not in self._documents:
            return None
        given = self._documents[uri]
        if isinstance(given, GrammarcError):
            raise given
        if isinstance(given, os.PathLike):
            return Path(given)
        return (
            given if isinstance(given, Source) else source_from_object(given, name=uri, limits=self._limits)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """A child process gets texts, as a dict may be too deep to pickle and a class may be local.

        A faulty document travels as its error, which counts only if the document is used.
        """
        texts: dict[str, object] = {}
        for uri in self._documents:
            try:
                texts[uri] = self.get(uri)
            except GrammarcError as error:
                texts[uri] = error
        return GivenDocuments, (texts, self._limits)


class Library:
    """One schema and the documents that it refers to. `imports` lists the files that were read for them.

    If `lenient`, a reference to a definition that is not at the root may find it further in. `redirected`
    has the pointer that was followed instead, for each such schema and keyword.
    """

    def __init__(
        self, source: Source, documents: GivenDocuments | None, limits: Limits, lenient: bool = False
    ) -> None:
        self.imports: list[Path] = []
        self.sources: list[Source] = []
        self.redirected: dict[tuple[JsonNode, str], str] = {}
        self._lenient = lenient
        self._definers: dict[Resource, dict[str, set[Place]]] = {}
        self._limits = limits
        self._given = documents or GivenDocuments({}, limits)
        self._by_uri: dict[str, Resource] = {}
        self._by_value: dict[int, Resource] = {}
        uri = "" if source.path is None else source.path.resolve().as_uri()
        self.root = _enter(self._add(source, uri, Draft.UNSTATED), ())

    def child(self, node: JsonNode, *steps: str | int) -> JsonNode:
        for step in steps:
            value = node.value[step]
            resource = self._by_value.get(id(value))
            if resource is None:
                node = JsonNode(value, node.place.then(step), node.resource, node.scope)
            else:
                node = _enter(resource, node.scope)
        return node

    def follow(self, node: JsonNode, keyword: str) -> JsonNode:
        """The target of the `$ref`, `$dynamicRef` or `$recursiveRef` in `node`."""
        reference = node.value[keyword]
        if not isinstance(reference, str):
            raise node.error(f"{keyword} must be a string, such as #/$defs/name", keyword)
        address, _, fragment = reference.partition("#")
        fragment = unquote(fragment)
        resource = self._resource(node, keyword, address) if address else node.resource
        if keyword != "$ref" and fragment in resource.dynamic_anchors:
            resource = dict(node.scope).get(fragment, resource)
        if not fragment or fragment.startswith("/"):
            steps = _steps(resource.value, fragment)
        else:
            steps = resource.anchors[fragment].steps(resource.place) if fragment in resource.anchors else None
        if steps is None:
            steps = self._redirect(node, keyword, resource, fragment)
        target = self.child(_enter(resource, ()), *steps)
        return JsonNode(target.value, target.place, target.resource, _widen(node.scope, target.resource))

    def _redirect(self, node: JsonNode, keyword: str, resource: Resource, pointer: str) -> Steps:
        """The way to a definition that came along when one schema was pasted into another."""
        problem = f"{keyword} {node.value[keyword]!r} points to nothing"
        definers = self._definers_of(resource, pointer)
        if node.resource is resource:
            around = accumulate(node.place.steps(resource.place), Place.then, initial=resource.place)
            definers = {*[place for place in around if place in definers][-1:]} or definers
        if len(definers) > 1:
            raise node.error(f"{problem}, and several subschemas define that name; point to one", keyword)
        way = next(iter(definers)).steps(resource.place) if definers else ()
        steps = _steps(resource.value, meant := pointer_to(way) + pointer) if way else None
        if steps is None:
            raise node.error(f"{problem}; correct it, or add its target", keyword)
        if not self._lenient:
            raise node.error(f"{problem}; write {'#' + meant!r}, {WITH_LENIENT}", keyword)
        self.redirected[node, keyword] = "#" + meant
        return steps

    def _definers_of(self, resource: Resource, pointer: str) -> set[Place]:
        """The subschemas that have the definition with which `pointer` begins."""
        if resource not in self._definers:
            definers = self._definers[resource] = {}
            pending = [(resource.value, resource.place)]
            for value, place in pending:
                for way, inner in _subschemas(value) if isinstance(value, dict) else ():
                    pending.append((inner, place.then(*way)))
                    if way[0] in _HOLD_DEFINITIONS:
                        definers.setdefault(pointer_to(way), set()).add(place)
        return self._definers[resource].get("/".join(pointer.split("/")[:3]), set())

    def _resource(self, node: JsonNode, keyword: str, address: str) -> Resource:
        try:
            uri = _join(node.resource.uri, address)
        except ValueError:
            raise node.error(f"{keyword} {address!r} is not a URI", keyword) from None
        if uri in self._by_uri:
            return self._by_uri[uri]
        for name in (uri, address):
            if (given := self._given.get(name)) is not None:
                return self._add(self._read(given) if isinstance(given, Path) else given, uri, node.draft)
        if (path := _local_file(node, uri, address)) is not None:
            return self._by_uri.get(path.as_uri()) or self._add(self._read(path), path.as_uri(), node.draft)
        raise node.error(
            f"{keyword} {address!r} names a document that was not found, and nothing is fetched; "
            f"keep it as a file beside the schema's, or pass it as documents={{{uri!r}: schema}}",
            keyword,
        )

    def _read(self, path: Path) -> Source:
        if path not in self.imports:
            self.imports.append(path)
        return Source.read(path)

    def _add(self, source: Source, uri: str, draft: Draft) -> Resource:
        """Index the resources and anchors of a document."""
        self.sources.append(source)
        document = Document(source, load_json(source, self._limits))
        top = Resource(uri, draft, document, Place(), document.value)
        self._by_uri[uri] = top
        pending: list[tuple[Any, Place, Resource]] = [(document.value, top.place, top)]
        while pending:
            value, place, resource = pending.pop()
            if isinstance(value, dict):
                resource = self._index(value, place, resource)
                pending.extend((inner, place.then(*way), resource) for way, inner in _subschemas(value))
        return top

    def _index(self, value: dict[str, Any], place: Place, resource: Resource) -> Resource:
        """Note the names that a schema declares, and return the resource that it belongs to."""
        document = resource.document
        draft, is_top = resource.draft, value is document.value
        if "$schema" in value and (is_top or "$id" in value or "id" in value):
            draft = _draft_of(value["$schema"], document, place) or draft
        identifier = value.get("id" if draft == Draft.DRAFT_4 else "$id")
        if draft == Draft.UNSTATED and identifier is None and isinstance(old_id := value.get("id"), str):
            identifier = old_id if is_top or old_id.startswith("#") else None
        if not isinstance(identifier, str) or (not is_top and "$ref" in value and draft <= Draft.DRAFT_7):
            identifier = ""
        address, _, fragment = identifier.partition("#")
        if not is_top and address:
            resource = self._by_value[id(value)] = Resource(resource.uri, draft, document, place, value)
        elif is_top:
            resource.draft = draft
        if address:
            try:
                resource.uri = _join(resource.uri, address)
            except ValueError:
                raise GrammarError(
                    f"{identifier!r} is not a URI", locate(document.source, place.steps())
                ) from None
            self._by_uri.setdefault(resource.uri, resource)
        for name in (fragment, value.get("$anchor"), value.get("$dynamicAnchor")):
            if name and isinstance(name, str):
                resource.anchors.setdefault(name, place)
        if isinstance(value.get("$dynamicAnchor"), str):
            resource.dynamic_anchors.add(value["$dynamicAnchor"])
        if value.get("$recursiveAnchor") is True and place is resource.place:
            resource.dynamic_anchors.add(_RECURSIVE)
        return resource


def _enter(resource: Resource, scope: Scope) -> JsonNode:
    return JsonNode(resource.value, resource.place, resource, _widen(scope, resource))


def _widen(scope: Scope, resource: Resource) -> Scope:
    if not resource.dynamic_anchors:
        return scope
    outermost = dict.fromkeys(resource.dynamic_anchors, resource) | dict(scope)
    return tuple((name, outermost[name]) for name in sorted(outermost))


def _draft_of(uri: Any, document: Document, place: Place) -> Draft | None:
    found = _DRAFT_NAME.search(uri) if isinstance(uri, str) else None
    if found and found[1] not in _DRAFT_BY_NAME:
        raise GrammarError(
            f"{found[1]} is not supported; rewrite the schema for one of the drafts from 4 to 2020-12",
            locate(document.source, (*place.steps(), "$schema")),
        )
    return _DRAFT_BY_NAME[found[1]] if found else None


def _subschemas(schema: dict[str, Any]) -> Iterator[tuple[Steps, Any]]:
    """What may be a schema within `schema`. Unknown keywords count, since references reach into them."""
    for keyword, value in schema.items():
        if isinstance(value, dict):
            if keyword in _HOLD_MAPS:
                yield from (((keyword, name), inner) for name, inner in value.items())
            elif keyword not in _HOLD_DATA:
                yield (keyword,), value
        elif isinstance(value, list) and keyword not in _HOLD_DATA:
            yield from (((keyword, at), inner) for at, inner in enumerate(value) if isinstance(inner, dict))


def _steps(value: Any, pointer: str) -> Steps | None:
    steps: list[str | int] = []
    for part in pointer.split("/")[1:]:
        name = part.replace("~1", "/").replace("~0", "~")
        if isinstance(value, dict) and name in value:
            steps.append(name)
            value = value[name]
        elif isinstance(value, list) and _INDEX.fullmatch(name) and int(name) < len(value):
            steps.append(int(name))
            value = value[int(name)]
        else:
            return None
    return tuple(steps)


def _join(base: str, address: str) -> str:
    return urldefrag(urljoin(base, address)).url


def _local_file(node: JsonNode, uri: str, address: str) -> Path | None:
    """Only a schema that is itself a file may read files: one that came as data may be a stranger's."""
    from urllib.request import url2pathname

    origin = node.resource.document.source.path
    if origin is None:
        return None
    for candidate in map(urlsplit, (uri, _join(origin.resolve().as_uri(), address))):
        is_local = candidate.scheme == "file" and not candidate.netloc
        # Unlike Path.is_file, this takes a name that is too long for a missing file.
        if is_local and os.path.isfile(name := url2pathname(candidate.path)):  # noqa: PTH113
            return Path(name)
    return None
