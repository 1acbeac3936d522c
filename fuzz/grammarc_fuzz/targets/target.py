"""What a fuzzing target is, and the blind mutations of the seeded pass."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from random import Random

from grammarc_runtime.base.errors import GrammarcError, GrammarWarning


@dataclass(frozen=True)
class Target:
    """`words` are worth inserting anywhere. `reshape` makes an edit that respects the input's structure."""

    check: Callable[[bytes], None]
    seeds: Callable[[], list[bytes]]
    words: Sequence[bytes] = ()
    reshape: Callable[[bytes, Random], bytes] | None = None

    def run(self, data: bytes) -> bool:
        """Whether the input was taken, and not refused."""
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", GrammarWarning)
            try:
                self.check(data)
            except GrammarcError as error:
                assert str(error), "a refusal must say why"
                return False
        return True

    def mutants(self, count: int, seed: int) -> Iterator[bytes]:
        """Inputs an edit or two from the seeds. They need no fuzzer."""
        random, seeds = Random(seed), self.seeds()
        for _ in range(count):
            data = random.choice(seeds)
            for _ in range(random.randint(1, 2)):
                reshape = self.reshape if random.random() < 0.8 else None
                data = reshape(data, random) if reshape else splice(data, random, self.words)
            yield data


def splice(data: bytes, random: Random, stock: Sequence[bytes]) -> bytes:
    start, copied = random.randint(0, len(data)), random.randint(0, len(data))
    word = random.choice(stock or [b"\0"])
    inserted = random.choice([b"", word, word, random.randbytes(1), data[copied : copied + 8]])
    return data[:start] + inserted + data[start + random.choice([0, 1, len(inserted), 5]) :]


def words(text: str) -> list[bytes]:
    return text.encode().split()
