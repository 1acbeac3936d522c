"""What a schema says, as a Boolean formula over JSON values.

`{"type": "string", "minLength": 1}` is `AllOf` a `Kinds` (it is a string) and an `InShape` (if it is a
string, it is not empty). See `shapes` for kinds and shapes.

A subschema is a `Schema`, whose own formula is read only when it is needed, so references may be recursive.
Formulas compare by structure, and `Schema`s by identity.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from grammarc.syntax.json_schema.documents import JsonNode

if TYPE_CHECKING:
    from grammarc.syntax.json_schema.shapes import Shape


@dataclass(frozen=True, slots=True)
class Gap:
    """A keyword that cannot be enforced, such as `uniqueItems` over all strings.

    It matters only if a value that it applies to can occur, so shapes carry it until they are written.
    """

    node: JsonNode
    keyword: str
    reason: str
    over_limit: bool = False


@dataclass(eq=False)
class Schema:
    node: JsonNode
    read: Callable[[JsonNode], Formula]

    @cached_property
    def formula(self) -> Formula:
        return self.read(self.node)


@dataclass(frozen=True, slots=True)
class AllOf:
    parts: tuple[Formula, ...]


@dataclass(frozen=True, slots=True)
class AnyOf:
    parts: tuple[Formula, ...]


@dataclass(frozen=True, slots=True)
class OneOf:
    parts: tuple[Formula, ...]


@dataclass(frozen=True, slots=True)
class Not:
    part: Formula


@dataclass(frozen=True, slots=True)
class Kinds:
    """The value is of one of these kinds."""

    kinds: frozenset[type[Shape]]


@dataclass(frozen=True, slots=True)
class InShape:
    """The value is in `shape` if it is of that kind. Like most keywords, this lets other kinds pass."""

    shape: Shape


@dataclass(frozen=True, slots=True)
class Disputed:
    """Something that validators disagree on: all accept `narrow`, and all reject what is outside `wide`.

    A value between the two counts neither as valid nor as invalid, so it cannot pass by way of a `not`.
    """

    narrow: Formula
    wide: Formula


@dataclass(frozen=True, slots=True)
class Unenforced:
    """A condition on one kind of value, which any value of that kind is taken both to pass and to fail."""

    kind: type[Shape]
    gap: Gap


Formula: TypeAlias = Schema | AllOf | AnyOf | OneOf | Not | Kinds | InShape | Disputed | Unenforced

TRUE: Formula = AllOf(())
FALSE: Formula = AnyOf(())


def all_of(*parts: Formula) -> Formula:
    """Flat and free of repeats, so that only finitely many conjunctions arise from a recursive schema."""
    kept: dict[Formula, None] = {}
    for part in parts:
        if part is FALSE:
            return FALSE
        if isinstance(part, AllOf):
            kept.update(dict.fromkeys(part.parts))
        else:
            kept[part] = None
    return AllOf(tuple(kept)) if len(kept) > 1 else next(iter(kept), TRUE)


def any_of(*parts: Formula) -> Formula:
    kept = tuple(part for part in parts if part is not FALSE)
    return AnyOf(kept) if len(kept) > 1 else next(iter(kept), FALSE)


def negate(formula: Formula) -> Formula:
    if isinstance(formula, Not):
        return formula.part
    if formula is TRUE:
        return FALSE
    return TRUE if formula is FALSE else Not(formula)
