"""Hypothesis strategies for the texts of a grammar, and for the token sequences of a compiled one.

Every choice is drawn with its shortest outcome first, so examples shrink toward the shortest text.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
from hypothesis import reject, strategies as st

from grammarc.checks.sampling.plan import Fork, Loop, Plan, WayThrough
from grammarc.checks.sampling.writer import Chooser, SentenceWriter
from grammarc.grammar import Grammar, Rule
from grammarc.grammar.analysis import reachable_parts
from grammarc.grammar.expressions import (
    LAST_CODE_POINT,
    Characters,
    Choice,
    RuleReference,
    Text,
    Token,
    choice,
)
from grammarc_runtime.base.arguments import whole_number
from grammarc_runtime.base.errors import ArgumentError, BudgetError
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.base.suggestions import did_you_mean
from grammarc_runtime.masks.compiled import CompiledGrammar
from grammarc_runtime.tokens.vocabulary import Vocabulary

# Hypothesis gives up on an example after about 8,000 bytes of choices, or 100 nested strategies.
_DECISIONS = 300
_DEEPEST_GROUP = 20
# Of the numbers drawn for a choice, each way has this many, and its shortest text has one.
_SHARE = 6
_EDITS_TRIED = 500


class _DrawnChooser(Chooser):
    deepest_group = _DEEPEST_GROUP

    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def below(self, count: int) -> int:
        return self._draw(st.integers(0, count - 1))

    def goes_on(self, loop: Loop, ways: list[WayThrough]) -> bool:
        # Runs of characters cannot multiply as nested loops do, so they may be longer.
        return self.below(4 if isinstance(ways[0].label, Characters) else 2) > 0

    def way(self, fork: Fork, ways: list[WayThrough]) -> WayThrough | None:
        if not isinstance(fork, Choice) or isinstance(ways[0].label, Text):
            return super().way(fork, ways)
        # Hypothesis prefers fewer draws, so without this it would shrink to `true`, not to `0`.
        drawn = self.below(_SHARE * len(ways) + 1)
        return ways[(drawn - 1) // _SHARE] if drawn else None

    def group(self, write_rule: Callable[[], None]) -> None:
        self._draw(_rule(write_rule))


@st.composite
def _rule(draw: st.DrawFn, write_rule: Callable[[], None]) -> None:
    """Makes a rule's draws one unit, which the shrinker can delete, or put in place of a rule around it."""
    draw(st.none())
    write_rule()


def sentences(
    grammar: Grammar,
    *,
    rule: str | None = None,
    size: int = 80,
    vocabulary: Vocabulary | None = None,
    limits: Limits | None = None,
) -> st.SearchStrategy[str]:
    """Sentences of the grammar, or texts of one `rule`, at most about `size` longer than the shortest.

    Named tokens are written by their spelling; numeric and negated ones need the `vocabulary`.
    """
    if vocabulary is not None and not isinstance(vocabulary, Vocabulary):
        raise ArgumentError(f"the vocabulary must be a Vocabulary, not {type(vocabulary).__name__}")
    return sentences_of(Plan(_rooted(grammar, rule), vocabulary, limits), whole_number("size", size))


def sentences_of(plan: Plan, size: int) -> st.SearchStrategy[str]:
    @st.composite
    def sentences(draw: st.DrawFn) -> str:
        draw(st.none())
        return SentenceWriter(plan, _DrawnChooser(draw), size=size, decisions=_DECISIONS).sentence()

    return sentences()


def near_misses(
    grammar: Grammar, *, rule: str | None = None, size: int = 80, limits: Limits | None = None
) -> st.SearchStrategy[str]:
    """Texts that are not sentences, though one character inserted, deleted or replaced would make them so."""
    grammar = _rooted(grammar, rule)
    # Raises now, not in the middle of a test, for token terminals that need a vocabulary.
    grammar.accepts("")
    originals, characters = sentences(grammar, size=size, limits=limits), ["", *_telling_characters(grammar)]

    @st.composite
    def near_misses(draw: st.DrawFn) -> str:
        offset, removed = draw(st.integers(0, len(characters) - 1)), draw(st.booleans())
        sentence = draw(originals)
        position = draw(st.integers(0, len(sentence)))
        # Going on to the next edit, where a filter would start afresh, keeps lenient grammars healthy.
        edits = _edits(sentence, position, not removed, characters[offset:] + characters[:offset])
        for edited in islice(edits, _EDITS_TRIED):
            if not grammar.accepts(edited):
                return edited
        reject()

    return near_misses()


def _edits(sentence: str, position: int, replaces: bool, characters: list[str]) -> Iterator[str]:
    for start in dict.fromkeys([position, 0, len(sentence)]):
        for character in characters:
            for removed in (replaces, not replaces):
                yield sentence[:start] + character + sentence[start + removed :]


def _telling_characters(grammar: Grammar) -> list[str]:
    """Those that the grammar spells, and those on either side of each end of its ranges."""
    points = set(b"a0 \n")
    for part in reachable_parts(grammar):
        if isinstance(part, Text | Token):
            points.update(map(ord, (part.text if isinstance(part, Text) else part.spelling) or ""))
        elif isinstance(part, Characters):
            for low, high in (*part.ranges[:8], *part.ranges[-1:]):
                points.update((low - 1, low, high, high + 1))
    characters = (chr(p) for p in points if 0 <= p <= LAST_CODE_POINT and not 0xD800 <= p <= 0xDFFF)
    return sorted(characters, key=lambda c: (not c.isascii(), not c.isalnum(), not c.isprintable(), c))


def _rooted(grammar: Grammar, rule: str | None) -> Grammar:
    if not isinstance(grammar, Grammar):
        raise ArgumentError(f"expected a Grammar, not {type(grammar).__name__}; see grammarc.parse")
    if rule is None:
        return grammar
    # A reader may make several rules of one, each for some of its texts.
    names = [name for name, each in grammar.rules.items() if each.label == rule]
    if not names:
        labels = sorted({each.label for each in grammar.rules.values() if each.label})
        advice = did_you_mean(str(rule), labels, f"it has {', '.join(labels[:20]) or 'no rules'}")
        raise ArgumentError(f"{grammar.source.name} has no rule {rule!r}{advice}")
    root = "any " + max(grammar.rules, key=len)
    body = choice(*map(RuleReference, names))
    return replace(grammar, rules={**grammar.rules, root: Rule(body)}, root=root)


def token_paths(compiled: CompiledGrammar, *, size: int = 32) -> st.SearchStrategy[list[int]]:
    """Token ids that the masks allow one after another, the last being an end token.

    They favour what no tokenizer would write: single bytes, parts of characters, and the longest tokens.
    At most `size` tokens are added to the fewest that the matcher finds a sentence in.
    """
    if not isinstance(compiled, CompiledGrammar):
        raise ArgumentError(
            f"expected a CompiledGrammar, not {type(compiled).__name__}; see grammarc.compile"
        )
    return paths_of(compiled, whole_number("size", size))


def paths_of(compiled: CompiledGrammar, size: int, cut_at: int | None = None) -> st.SearchStrategy[list[int]]:
    fewest = _fewest_tokens(compiled)
    # Keeping to a budget is slow far from the end, and of no use to a path that is cut before it.
    can_finish = cut_at is None or fewest < cut_at
    pieces, ends = compiled.vocabulary.pieces, compiled.vocabulary.end_tokens
    lengths = np.array([len(piece) for piece in pieces])
    is_fragment = np.array([piece.decode(errors="ignore").encode() != piece for piece in pieces])
    is_end = np.isin(np.arange(len(pieces)), ends)
    simplest_first = np.lexsort((lengths, ~is_end))

    def kinds(allowed: np.ndarray) -> list[np.ndarray]:
        others = allowed[~is_end[allowed]]
        longest = others[lengths[others] >= lengths[others].max(initial=0) - 1]
        found = [others, others[lengths[others] <= 1], others[is_fragment[others]], longest]
        return [kind for kind in (allowed[is_end[allowed]], *found) if kind.size]

    @st.composite
    def token_paths(draw: st.DrawFn) -> list[int]:
        matcher = compiled.matcher(max_tokens=fewest + draw(st.integers(0, size)) if can_finish else None)
        decisions, taken = _DECISIONS, 0
        while not matcher.is_finished and taken != cut_at:
            taken += 1
            logits = np.zeros(len(pieces), np.float32)
            matcher.apply(logits)
            allowed = simplest_first[logits[simplest_first] == 0]
            if not allowed.size and not can_finish:
                break
            if allowed.size > 1 and (decisions := decisions - 2) > 0:
                offered = kinds(allowed)
                allowed = offered[draw(st.integers(0, len(offered) - 1))]
                allowed = allowed[draw(st.integers(0, allowed.size - 1)) :]
            is_taken = matcher.advance(int(allowed[0]))
            assert is_taken, (
                f"the mask allows token {allowed[0]} after {matcher.tokens}, but advance does not"
            )
        return list(matcher.tokens)

    return token_paths()


def _fewest_tokens(compiled: CompiledGrammar) -> int:
    try:
        compiled.matcher(max_tokens=0)
    except BudgetError as error:
        if error.needed is None:
            raise
        return error.needed
    return 0
