"""The guards that the words of a list leave, found without making an automaton of the list."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from grammarc.grammar.expressions import Ranges, complement_ranges, merge_ranges
from grammarc.regular.dfa import Dfa, follow
from grammarc.regular.guards.lexemes import Lexeme, WordList
from grammarc.regular.regex.tree import alphabet
from grammarc.regular.work import spend
from grammarc_runtime.base.limits import Limits

# Every follower will be scanned from each guard. That is paid for first, so that too many are refused soon.
_STEPS_PER_GUARD = 1_000


def word_guards(listed: WordList, followers: Sequence[Lexeme | WordList], limits: Limits) -> dict[str, Dfa]:
    """Where the longest word wins, "in" must not be followed by "k" if "ink" is listed too.

    That can be left unsaid if none of the `followers`, which may come after the list, begins with a "k".
    """
    guards = dict.fromkeys(listed.words, Dfa.anything())
    if not listed.takes_longest:
        return guards
    beginnings = [((merge_ranges(span for each in followers for span in _beginnings(each)), 0),)]
    may_follow = cache(lambda character: follow(beginnings, 0, character) is not None)
    rests: dict[str, list[str]] = defaultdict(list)
    for shorter, word in _extensions(sorted(listed.words)):
        if may_follow(word[len(shorter)]):
            rests[shorter].append(word[len(shorter) :])
    spend(len(set(map(frozenset, rests.values()))) * _STEPS_PER_GUARD, "a long list of strings")
    guard = cache(lambda texts: _not_beginning_with(texts, limits))
    return guards | {word: guard(frozenset(texts)) for word, texts in rests.items()}


def _beginnings(lexeme: Lexeme | WordList) -> Ranges:
    if isinstance(lexeme, Lexeme):
        return alphabet(lexeme.node, first=True)
    return merge_ranges((point, point) for point in {ord(word[0]) for word in lexeme.words})


def _extensions(ordered: list[str]) -> Iterator[tuple[str, str]]:
    """Each word that begins with another, after the longest such one.

    A guard against "ink" after "in" also rules out "inkling", so no other pair is needed.
    """
    prefixes: list[str] = []
    for word in ordered:
        while prefixes and not word.startswith(prefixes[-1]):
            prefixes.pop()
        if prefixes:
            yield prefixes[-1], word
        prefixes.append(word)


def _not_beginning_with(texts: frozenset[str], limits: Limits) -> Dfa:
    """A state is what is left of the texts that may still be next."""

    def successors(left: frozenset[str]) -> Iterator[tuple[Ranges, frozenset[str]]]:
        rests = defaultdict(set)
        for text in left:
            rests[ord(text[0])].add(text[1:])
        yield complement_ranges(merge_ranges((point, point) for point in rests)), frozenset()
        yield from (
            (((point, point),), frozenset(rests[point])) for point in sorted(rests) if "" not in rests[point]
        )

    return Dfa.build(texts, successors, lambda _: True, limits=limits, what="a long list of strings")
