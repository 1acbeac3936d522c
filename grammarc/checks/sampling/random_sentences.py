"""Seeded random sentences."""

from __future__ import annotations

from collections.abc import Iterator
from random import Random

from grammarc.checks.sampling.plan import Loop, Plan, WayThrough
from grammarc.checks.sampling.writer import Chooser, SentenceWriter

_DECISIONS = 100_000
_TRIES_FOR_NEW = 20


class _RandomChooser(Chooser):
    """Each sentence has its own liking for each loop, so that some have long lists and others long items."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._reluctance = (0.3, 0.5, 1.0, 3.0)[self.below(4)]
        self._likings: dict[int, float] = {}

    def below(self, count: int) -> int:
        # Only `random()` is promised to give the same numbers in every version of Python.
        return int(self._random.random() * count)

    def goes_on(self, loop: Loop, ways: list[WayThrough]) -> bool:
        if id(loop) not in self._likings:
            self._likings[id(loop)] = 0.9 * self._random.random() ** self._reluctance
        return self._random.random() < self._likings[id(loop)]


def random_sentences(plan: Plan, seed: int, size: int) -> Iterator[str]:
    """Endless. A sentence is repeated only when new ones have become hard to find."""
    random, seen, tries = Random(seed), set[str](), _TRIES_FOR_NEW
    while True:
        for _ in range(tries):
            sentence = SentenceWriter(
                plan, _RandomChooser(random), size=size, decisions=_DECISIONS
            ).sentence()
            if sentence not in seen:
                tries = _TRIES_FOR_NEW
                break
        else:
            tries = max(1, tries - 1)
        seen.add(sentence)
        yield sentence
