"""Text that holds no *marker*: none of the fixed texts, such as `<tool_call>`, that frame a reply's parts."""

from __future__ import annotations

import re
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
_OPENING = re.compile(r"<[|｜]|./?.{0,3}", re.DOTALL)


@remembered(32)
def text_without(markers: tuple[str, ...], followers: tuple[str, ...] = ()) -> Dfa:
    """Nor does it end in a way that one of `followers` would make a marker of, as `[e~` before `[e~[`."""
    return StringSearch(markers, Limits(), "the markers").texts_without(followers)


def not_starting_with(prefix: str, skipped: str = "") -> Dfa:
    """The non-empty texts that do not begin with `prefix`, even without the characters in `skipped`."""

    def successors(state: tuple[int, bool]) -> Iterator[tuple[Ranges, tuple[int, bool]]]:
        """A state is the length matched, or else -1, and whether there is any text."""
        matched = state[0]
        expected = prefix[matched] if matched >= 0 else ""
        yield complement_ranges(ranges_of(expected and expected + skipped)), (-1, True)
        if expected and skipped:
            yield ranges_of(skipped), (matched, True)
        if expected and matched + 1 < len(prefix):
            yield ranges_of(expected), (matched + 1, True)

    start: tuple[int, bool] = (0, False)
    return Dfa.build(start, successors, lambda state: state[1])


def strings_without(
    shape: StringShape, markers: tuple[str, ...], limits: Limits
) -> tuple[StringShape, tuple[str, ...]]:
    """The strings of `shape` that hold no marker, and what else they had to lose to stay cheap to compile."""
    if shape.values is not None:
        kept = frozenset(value for value in shape.values if not any(marker in value for marker in markers))
        return replace(shape, values=kept), ()
    language = shape.language or Dfa.anything()
    firsts = tuple(dict.fromkeys(marker[0] for marker in markers))
    copies = sum(
        any(follow(language.transitions, at, first) is not None for first in firsts)
        for at in range(len(language.transitions))
    )
    if not copies:
        return shape, ()
    copies *= shape.length.least + 1
    # Only within a token's length of the maximum does the count matter, and the minimum is long past by then.
    if shape.length.most is not None:
        copies += copies // (shape.length.least + 1) * min(shape.length.most, _MOST_DISTANCES)
    openings = tuple(dict.fromkeys(_OPENING.findall(marker)[0] for marker in markers))
    pairs = tuple(dict.fromkeys(marker[:2] for marker in markers))
    ways = (
        (markers, _MOST_STATES_FOR_MARKERS),
        (openings, _MOST_STATES_FOR_OPENINGS),
        (pairs, limits.max_regex_states),
    )
    affordable = (each for each, most in ways if copies * len(text_without(each).transitions) <= most)
    kept_out = next(affordable, firsts)
    narrowed = language.intersect(
        text_without(kept_out), limits=limits, what="a string that must hold no marker"
    )
    return replace(shape, language=narrowed), () if kept_out in (markers, openings) else kept_out
