"""The text of the strings in a shape, quoted as JSON or raw."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, lru_cache

from grammarc.grammar.expressions import (
    EMPTY,
    NOTHING,
    Characters,
    Expression,
    Graph,
    Ranges,
    Text,
    choice,
    complement_ranges,
    sequence,
)
from grammarc.regular.dfa import ENCODABLE, Dfa, common_ranges
from grammarc.regular.work import remembered
from grammarc.syntax.json_schema.shapes import ANY_COUNT, Span, StringShape
from grammarc.syntax.json_schema.spelling import PLAIN, QUOTE, Spelling, inside, ranges_of, repeated
from grammarc_runtime.base.limits import Limits

_USUAL = common_ranges(PLAIN, ((0, 0x7F),))
_UNUSUAL = common_ranges(ENCODABLE, complement_ranges(_USUAL))
# The first states of `_all_but`: at the trie's root, having left the trie, and after the closing quote.
_START, _LEFT, _END = range(3)


def quoted_strings(shape: StringShape, spelling: Spelling, limits: Limits) -> Expression:
    if shape.values is not None:
        return choice(*map(spelling.literal, sorted(shape.values)))
    if shape.language is None and shape.length == ANY_COUNT:
        return sequence(
            QUOTE, _all_but(shape.excluded, spelling) if shape.excluded else spelling.string_rest()
        )
    language, length = _language(shape, limits)
    if length == ANY_COUNT:
        return sequence(QUOTE, _through_the_quote(language, spelling))
    return sequence(QUOTE, _counted(language, length, spelling.character), QUOTE)


def raw_strings(
    shape: StringShape, limits: Limits, character: Callable[[Ranges], Expression] = Characters
) -> Expression:
    """The strings themselves, with no quotes. Unless `character` spells them, they have no escapes either."""
    if shape.values is None:
        return _counted(*_language(shape, limits), character)
    encodable = (value for value in sorted(shape.values) if Dfa.anything().matches(value))
    if character is Characters:
        return choice(*(Text(value) if value else EMPTY for value in encodable))
    return choice(*(sequence(*map(character, map(ranges_of, value))) for value in encodable))


@remembered(256)
def _language(shape: StringShape, limits: Limits) -> tuple[Dfa, Span]:
    """The shape as an automaton and a length, which has a minimum only if the automaton has one state."""
    language, length = shape.language or Dfa.anything(), shape.length
    what = "a string with both a pattern and a minLength or excluded values"
    if excluded := [value for value in shape.excluded if shape.language is None or language.matches(value)]:
        others = Dfa.of_strings(excluded, limits=limits).complement()
        language = language.intersect(others, limits=limits, what=what)
    if len(language.transitions) == 1:
        return language, length
    if len(language.shortest() or "") < length.least:
        language = language.at_least(length.least, what)
    if length.most is not None and not _exceeds(language, length.most):
        return language, ANY_COUNT
    return language, replace(length, least=0)


def _exceeds(language: Dfa, most: int) -> bool:
    """Whether some string is longer than `most`."""
    ways_in = Counter(target for row in language.transitions for _, target in row)
    # Each layer is the states whose longest way in has one more character. Those on a loop are in none.
    layer, left = [] if ways_in[0] else [0], len(language.transitions)
    for _ in range(min(most + 1, left)):
        left -= len(layer)
        targets = [target for state in layer for _, target in language.transitions[state]]
        ways_in.subtract(targets)
        if not (layer := list({target for target in targets if not ways_in[target]})):
            break
    return left > 0


def _counted(language: Dfa, length: Span, character: Callable[[Ranges], Expression]) -> Expression:
    body = language.to_expression(character, length.most)
    if isinstance(body, Graph) and len(language.transitions) == 1:
        return repeated(body.edges[0][1] if body.edges else NOTHING, length)
    return body


def _through_the_quote(language: Dfa, spelling: Spelling) -> Expression:
    """Once a search has succeeded, the rest is the shared rule, whose masks are computed only once."""
    end, character = len(language.transitions), cache(spelling.character)
    edges: list[tuple[int, Expression, int]] = []
    for state, row in enumerate(language.transitions):
        if state in language.accepting and row == ((ENCODABLE, state),):
            edges.append((state, spelling.string_rest(), end))
            continue
        edges += ((state, character(ranges), target) for ranges, target in row)
        if state in language.accepting:
            edges.append((state, QUOTE, end))
    return Graph(tuple(edges), frozenset({end})) if edges else NOTHING


def _all_but(excluded: Iterable[str], spelling: Spelling) -> Expression:
    """A trie of the excluded strings, which is left by any character that decodes to none of its branches."""
    trie: dict[int, dict[str, int]] = {_START: {}}
    ends = set()
    for string in sorted(excluded):
        node = _START
        for character in string:
            node = trie[node].setdefault(character, _END + len(trie))
            trie.setdefault(node, {})
        ends.add(node)
    edges: list[tuple[int, Expression, int]] = [(_LEFT, spelling.string_rest(), _END)]
    exits: dict[str, list[tuple[Expression, int]]] = {}
    for node, branches in trie.items():
        for character, child in branches.items():
            # Half of a surrogate pair would spell the start of some other character.
            if not "\ud800" <= character <= "\udfff":
                edges.append((node, _spelled(character), child))
        if (taken := "".join(branches)) not in exits:
            exits[taken] = _ways_out(taken, spelling)
        for label, target in exits[taken]:
            edges.append((node, label, target))
        if node not in ends:
            edges.append((node, QUOTE, _END))
    return Graph(tuple(edges), frozenset({_END}))


@lru_cache(maxsize=1024)
def _spelled(character: str) -> Text:
    return Text(inside(character))


def _ways_out(taken: str, spelling: Spelling) -> list[tuple[Expression, int]]:
    others = _usual_but(taken)
    if others is None:
        return [(spelling.character(common_ranges(ENCODABLE, complement_ranges(ranges_of(taken)))), _LEFT)]
    # Escapes and multi-byte characters take several states, so all the nodes share one rule for them.
    unusual = spelling.character(_UNUSUAL)
    rest = spelling.table.shared("unusual-rest", None, lambda: sequence(unusual, spelling.string_rest()))
    return [(others, _LEFT), (rest, _END)]


@lru_cache(maxsize=1024)
def _usual_but(taken: str) -> Expression | None:
    """The usual characters that are not taken; None unless some are taken, and all of those are usual."""
    ranges = ranges_of(taken)
    if not taken or common_ranges(ranges, _USUAL) != ranges:
        return None
    others = common_ranges(_USUAL, complement_ranges(ranges))
    return Characters(others) if others else NOTHING
