"""Text that arrives in chunks, for a parser that is written as if it had all of it.

Such a parser is a generator. It pauses in these methods until enough text has come to settle their answer,
so nothing that it finds can depend on where the chunks were cut.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Generator, Iterable
from functools import lru_cache
from typing import TypeAlias, TypeVar

from grammarc_runtime.templates.markup import atoms

Found = TypeVar("Found")
Scanning: TypeAlias = Generator[None, None, Found]
Sink: TypeAlias = Callable[[str], object]

SPACE = " \t\r\n"


class Scanner:
    def __init__(self, text: str = "", *, is_whole: bool = False) -> None:
        self.text, self.is_whole = text, is_whole
        self.position = 0
        self.ran_out = False
        """Whether the last `take` failed only because the text ended."""

    def next_is(self, options: Iterable[str]) -> Scanning[str | None]:
        """The longest of the options that comes next. It is not taken."""
        pattern, starts, longest = _search_for(tuple(options))
        while longest and not self.is_whole and self.text[self.position : self.position + longest] in starts:
            yield
        found = pattern.match(self.text, self.position)
        return found[0] if found else None

    def skip(self, characters: str = SPACE) -> Scanning[None]:
        while character := (yield from self.next_is(characters)):
            self.position += len(character)

    def take_exactly(self, text: str) -> Scanning[bool]:
        is_next = not text or bool((yield from self.next_is([text])))
        self.position += len(text) * is_next
        return is_next

    def take(self, markup: str) -> Scanning[bool]:
        """Take it if it is next, with any whitespace before each of its words and tags, and none after."""
        start = self.position
        for atom in filter(str.strip, atoms(markup)):
            yield from self.skip()
            if not (yield from self.take_exactly(atom)):
                self.ran_out = self.is_whole and atom.startswith(
                    self.text[self.position : self.position + len(atom)]
                )
                self.position = start
                return False
        return True

    def is_at(self, markup: str) -> Scanning[bool]:
        start = self.position
        is_next = yield from self.take(markup)
        self.position = start
        return is_next

    def until(self, stops: Iterable[str], sink: Sink = len) -> Scanning[str | None]:
        """Pass text on up to the first stop, and return that without taking it.

        At the end of the text it returns None, and leaves what may have been the start of a stop.
        """
        pattern, starts, longest = _search_for(tuple(stops))
        while True:
            found = pattern.search(self.text, self.position)
            unsure = range(max(self.position, len(self.text) - longest), len(self.text) + 1)
            end = next(place for place in unsure if self.text[place:] in starts)
            is_settled = found is not None and (self.is_whole or found.start() < end)
            end = found.start() if found and is_settled else end
            passed, self.position = self.text[self.position : end], end
            if passed:
                sink(passed)
            if is_settled or self.is_whole:
                return found[0] if found else None
            yield

    def rest(self) -> Scanning[str]:
        """All that is left, once it has come. It is not taken."""
        while not self.is_whole:
            yield
        return self.text[self.position :]


@lru_cache(maxsize=256)
def _search_for(texts: tuple[str, ...]) -> tuple[re.Pattern[str], frozenset[str], int]:
    """A pattern that prefers the longer texts, all that they begin with, and the greatest length."""
    pattern = "|".join(map(re.escape, sorted(filter(None, texts), key=len, reverse=True))) or "(?!)"
    starts = {"", *(text[:length] for text in texts for length in range(len(text)))}
    return re.compile(pattern), frozenset(starts), max(map(len, texts), default=0)
