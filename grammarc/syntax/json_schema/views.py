"""Several schemas in one table of rules, and their parts, for grammars that embed JSON."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from grammarc.grammar import Rule
from grammarc.grammar.expressions import Expression, choice
from grammarc.grammar.source import Source
from grammarc.syntax.json_schema.documents import GivenDocuments, Library
from grammarc.syntax.json_schema.formulas import Formula, Kinds, all_of
from grammarc.syntax.json_schema.keywords import KIND_BY_TYPE, KeywordReader
from grammarc.syntax.json_schema.objects import outermost_members
from grammarc.syntax.json_schema.shapes import NumberShape, ObjectShape, Shape, StringShape
from grammarc.syntax.json_schema.sources import TypeSource
from grammarc.syntax.json_schema.spelling import RuleTable, Style
from grammarc.syntax.json_schema.writer import Keys, KeyWriter, ShapeWriter, StringWriter
from grammarc_runtime.base.errors import GrammarWarning
from grammarc_runtime.base.limits import Limits


class JsonRules:
    """`rules` holds all that the expressions handed out so far refer to, under names that start `prefix`."""

    def __init__(
        self,
        style: Style,
        *,
        limits: Limits,
        lenient: bool = False,
        strings: StringWriter | None = None,
        keys: KeyWriter | None = None,
        prefix: str = "json:",
    ) -> None:
        self._writer = ShapeWriter(RuleTable(prefix), style, limits, lenient, strings, keys)
        self.spelling = self._writer.spelling
        self._lenient = lenient
        self._readers: list[KeywordReader] = []

    def add(
        self, source: Source, documents: GivenDocuments | None = None, *, strict: bool = False
    ) -> SchemaView:
        """A `strict` schema is not read leniently, even if the others are."""
        limits, lenient = self._writer.limits, self._lenient and not strict
        self._writer.strict_sources.update([source.name] * strict)
        reader = KeywordReader(Library(source, documents, limits, lenient), limits, lenient)
        self._readers.append(reader)
        return SchemaView(reader.schema(reader.library.root), self._writer)

    @property
    def rules(self) -> dict[str, Rule]:
        return self._writer.table.rules

    @property
    def warnings(self) -> tuple[GrammarWarning, ...]:
        for reader in self._readers:
            for source in reader.library.sources:
                if isinstance(source, TypeSource):
                    self._writer.warnings |= {str(warning): warning for warning in source.warnings}
            for gap in reader.ignored:
                self._writer.warn(gap, "has no effect")
            for gap in reader.repairs_made():
                self._writer.warn(gap, "is repaired")
        return tuple(self._writer.warnings.values())

    @property
    def imports(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(path for reader in self._readers for path in reader.library.imports))


@dataclass(frozen=True)
class ObjectView:
    """One alternative of an object schema. `properties` are in order, and only those that can occur."""

    properties: dict[str, SchemaView]
    required: frozenset[str]
    others: list[SchemaView]
    """The values of the other keys that it states, as by `additionalProperties`."""


@dataclass(frozen=True)
class SchemaView:
    """A schema or a part of one, with its references resolved."""

    _formula: Formula
    _writer: ShapeWriter

    def expression(self) -> Expression:
        """The JSON text of the valid values."""
        expression = self._writer.value(self._formula)
        self._writer.table.make_bodies()
        return expression

    def members(self, member: Callable[[Keys, SchemaView], Expression], separator: Expression) -> Expression:
        """The valid objects, as `member(keys, value)`s with no braces.

        `member` gives NOTHING for a value that it cannot write.
        """
        options = [
            outermost_members(case, self._writer, lambda key, part: member(key, self._view(part)), separator)
            for case in self._cases()
            if isinstance(case, ObjectShape)
        ]
        self._writer.table.make_bodies()
        return choice(*options)

    def strings(self) -> list[StringShape]:
        cases = [case for case in self._cases() if isinstance(case, StringShape)]
        for gap in (gap for case in cases for gap in case.gaps):
            self._writer.report(gap)
        return cases

    def types(self) -> frozenset[str]:
        """The names of the types that valid values have, with "integer" where all the numbers are whole."""
        cases = self._cases()
        kinds = set(map(type, cases))
        whole = all(_is_whole(case) for case in cases if isinstance(case, NumberShape))
        return frozenset(name for name, kind in KIND_BY_TYPE.items() if kind in kinds) - {
            "number" if whole else "integer"
        }

    def without_strings(self) -> SchemaView:
        kinds = frozenset(KIND_BY_TYPE.values()) - {StringShape}
        return self._view(all_of(Kinds(kinds), self._formula))

    def objects(self) -> list[ObjectView]:
        """Every valid object fits one of these. A plain object schema has exactly one."""
        views = (self._object(case) for case in self._cases() if isinstance(case, ObjectShape))
        return [view for view in views if view.required <= view.properties.keys()]

    def _object(self, shape: ObjectShape) -> ObjectView:
        layout = self._writer.layout(shape, is_outermost=True)
        slots = layout.declared | layout.mentioned
        properties = {name: self._view(slot.value) for name, slot in slots.items()}
        others = [self._view(region.value) for region in layout.regions]
        return ObjectView(properties, frozenset(shape.required), others)

    def _cases(self) -> tuple[Shape, ...]:
        return self._writer.algebra.cases(self._formula)

    def _view(self, formula: Formula) -> SchemaView:
        return SchemaView(formula, self._writer)


def _is_whole(shape: NumberShape) -> bool:
    if shape.values is not None:
        return all(value % 1 == 0 for value in shape.values)
    return shape.multiple is not None and shape.multiple.denominator == 1
