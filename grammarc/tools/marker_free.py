"""Text that holds no marker: none of the fixed texts, such as `<tool_call>`, that frame a reply's parts.

Every marker has one `<`, at its start, and the markup that follows a text never continues one. So a text that
is free of markers by itself cannot form one with its neighbours.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from grammarc.grammar.expressions import Ranges, complement_ranges
from grammarc.regular.dfa import Dfa, follow
from grammarc.regular.string_search import StringSearch
from grammarc.regular.work import remembered
from grammarc.syntax.json_schema.shapes import StringShape
from grammarc.syntax.json_schema.spelling import ranges_of
from grammarc_runtime.base.limits import Limits

# Each state of a string costs a walk over the vocabulary when compiling. A length bound multiplies them,
# because masks differ for each distance to the bound up to the length of the longest token.
_MOST_STATES_FOR_MARKERS, _MOST_STATES_FOR_OPENINGS = 1500, 6000
_MOST_DISTANCES = 100
# Enough to tell a marker from nearly all ordinary markup: `<|`, or three letters of a tag.
_OPENING_LETTERS = 3


@remembered(32)
def text_without(markers: tuple[str, ...]) -> Dfa:
    return StringSearch(markers, Limits(), "the markers").texts_without()


def not_starting_with(prefix: str) -> Dfa:
    """The non-empty texts that do not begin with `prefix`. A state is the length matched, or else -1."""

    def successors(matched: int) -> Iterator[tuple[Ranges, int]]:
        expected = ranges_of(prefix[matched]) if matched >= 0 else ()
        yield complement_ranges(expected), -1
        if expected and matched + 1 < len(prefix):
            yield expected, matched + 1

    return Dfa.build(0, successors, lambda matched: matched != 0)


def strings_without(
    shape: StringShape, markers: tuple[str, ...], limits: Limits
) -> tuple[StringShape, tuple[str, ...]]:
    """The strings of `shape` that hold no marker, and what else they had to lose to stay cheap to compile."""
    if shape.values is not None:
        kept = frozenset(value for value in shape.values if not any(marker in value for marker in markers))
        return replace(shape, values=kept), ()
    language = shape.language or Dfa.anything()
    opening = sum(
        follow(language.transitions, at, "<") is not None for at in range(len(language.transitions))
    )
    if not opening:
        return shape, ()
    copies = opening * (shape.length.least + 1)
    if shape.length.most is not None:
        copies *= min(shape.length.most, _MOST_DISTANCES)
    openings = tuple(dict.fromkeys(map(_opening, markers)))
    ways = ((markers, _MOST_STATES_FOR_MARKERS), (openings, _MOST_STATES_FOR_OPENINGS))
    affordable = (each for each, most in ways if copies * len(text_without(each).transitions) <= most)
    kept_out = next(affordable, ("<",))
    narrowed = language.intersect(
        text_without(kept_out), limits=limits, what="a string that must hold no marker"
    )
    return replace(shape, language=narrowed), () if kept_out == markers else kept_out


def _opening(marker: str) -> str:
    """The start of a marker, which is cheaper to keep out than the whole: `<|`, `<too` or `</too`."""
    if marker.startswith("<|"):
        return "<|"
    bracket = "</" if marker.startswith("</") else "<"
    return marker[: len(bracket) + _OPENING_LETTERS]
