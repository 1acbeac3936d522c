"""Two recognisers, reading the same texts.

A recogniser survives a prefix exactly when some sentence begins with it. So once only one of them is left,
a difference is certain, and its shortest ending is looked up. Only prefixes that both survive are searched.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import count, islice
from typing import NamedTuple, TypeAlias

from grammarc.checks.sampling.shortest import Shortest
from grammarc.checks.sampling.terminals import Terminals
from grammarc.grammar import Grammar
from grammarc.grammar.expressions import Expression, Ranges, Text
from grammarc.grammar.graphs import cheapest_paths
from grammarc.recognise.recogniser import Configuration, Item, Recogniser
from grammarc.recognise.rule_states import Letter, RuleStates
from grammarc.regular.dfa import CharacterClasses, readable_character, set_bits

# A text as (all but its last character, that character), so that texts with a common start share it.
_Prefix: TypeAlias = "tuple[_Prefix, str] | None"

# A step is one pair of configurations, or this many items visited.
_ITEMS_PER_STEP = 100
_MOST_ENDING_ITEMS = 200_000
_LONGEST_ENDING = 2_000_000


class _Pair(NamedTuple):
    """Where the two recognisers are after the same text."""

    old: Configuration
    new: Configuration


class Example(NamedTuple):
    text: str
    is_whole: bool = True
    """Otherwise the ending was too long to write, and the example is any sentence that begins with `text`."""


class Side:
    """One grammar, and the shortest `examples` so far of what only it accepts."""

    def __init__(self, grammar: Grammar, wanted: int) -> None:
        self.grammar, self._wanted = grammar, wanted
        self.examples: list[Example] = []
        self.items_visited = 0
        states = RuleStates(grammar)
        self._accept = states.accept
        self._recogniser = Recogniser(states, forgets=False)
        self._shortest = Shortest(grammar, Terminals(None))
        self._endings: dict[Configuration, str | None] = {}
        self.start = self._recogniser.start()

    def step(self, configuration: Configuration, character: str) -> Configuration | None:
        return configuration.successors.get(character) or self._recogniser.step(configuration, character)

    def wants(self, length: int) -> bool:
        """Whether an example this long would be kept."""
        return len(self.examples) < self._wanted or _rank(self.examples[-1]) > (False, length)

    def offer(self, example: Example) -> None:
        if example not in self.examples:
            self.examples = sorted([*self.examples, example], key=_rank)[: self._wanted]

    def offer_ending(self, text: str, configuration: Configuration) -> None:
        if configuration not in self._endings:
            self._endings[configuration] = "" if configuration.is_complete else self._ending(configuration)
        ending = self._endings[configuration]
        self.offer(Example(text + (ending or ""), is_whole=ending is not None))

    def _ending(self, configuration: Configuration) -> str | None:
        """The shortest text that completes a sentence, unless it is too long or too hard to find."""
        for path in islice(cheapest_paths(configuration.waiting, 0, self._moves), _MOST_ENDING_ITEMS):
            state, _, _ = path.end
            if state is self._accept:
                return "".join(
                    p.text if isinstance(p, Text) else self._shortest.text(p) for p in path.steps()
                )
            self.items_visited += 1
        return None

    def _moves(self, item: Item, length: int) -> Iterator[tuple[int, Item, Expression | None]]:
        """A call is not entered: it costs its callee's shortest text."""
        state, taken, frame = item
        if state is state.routine.end:
            yield from ((length, following, None) for following in frame.after(state.routine))
        if taken >= state.minimum:
            yield from ((length, (target, 0, frame), None) for target in state.moves.jumps)
        for what, target in state.moves.reads:
            if length < _LONGEST_ENDING and (after := target.count_on_arrival(taken)) is not None:
                read = Text(what.literal[what.position]) if isinstance(what, Letter) else what
                yield length + 1, (target, after, frame), read
        for callee, target in state.moves.calls[: 1 if state.moves.first_is_surest else None]:
            # A call that may be empty has a jump beside it.
            more, after = self._shortest.lengths[id(callee.body)], target.count_on_arrival(taken)
            if 0 < more <= _LONGEST_ENDING - length and after is not None:
                yield length + more, (target, after, frame), callee.body


class Search:
    def __init__(self, old: Side, new: Side) -> None:
        self.old, self.new = old, new
        self.report: Callable[[], object] = lambda: None
        self._expanded: set[_Pair] = set()
        self._items_visited = 0

    @property
    def steps(self) -> int:
        items = self._items_visited + self.old.items_visited + self.new.items_visited
        return len(self._expanded) + items // _ITEMS_PER_STEP

    def breadth_first(self, max_steps: int) -> int | None:
        """Return the length up to which all texts were compared, or None if nothing is left to compare."""
        level: dict[_Pair, _Prefix] = {_Pair(self.old.start, self.new.start): None}
        self._compare(self.old.start, self.new.start, None, 0)
        for depth in count():
            if not level or not (self.old.wants(depth + 1) or self.new.wants(depth + 1)):
                break
            following: dict[_Pair, _Prefix] = {}
            for pair, prefix in level.items():
                if self.steps >= max_steps:
                    return depth
                for character, successor in self._expand(pair, prefix, depth):
                    following.setdefault(successor, (prefix, character))
            level = {pair: prefix for pair, prefix in following.items() if pair not in self._expanded}
        return None

    def look_along(self, sentence: str, *, probe_until: int, read_until: int) -> bool:
        """Compare a sentence and, while steps allow, each character that could follow each of its prefixes.

        Return False if the steps ran out first.
        """
        pair = _Pair(self.old.start, self.new.start)
        prefix: _Prefix = None
        for depth, character in enumerate(sentence):
            if self.steps >= read_until:
                return False
            if pair not in self._expanded and self.steps < probe_until:
                self._expand(pair, prefix, depth)
            self._items_visited += _ITEMS_PER_STEP // 10 + len(pair.old.waiting) + len(pair.new.waiting)
            old, new = self.old.step(pair.old, character), self.new.step(pair.new, character)
            prefix = (prefix, character)
            self._compare(old, new, prefix, depth + 1)
            if old is None or new is None:
                break
            pair = _Pair(old, new)
        return True

    def _expand(self, pair: _Pair, prefix: _Prefix, depth: int) -> list[tuple[str, _Pair]]:
        self._expanded.add(pair)
        self.report()
        reads = [what for configuration in pair for what, _ in configuration.reads()]
        characters = _representatives(
            frozenset(
                what.literal[what.position] if isinstance(what, Letter) else what.ranges for what in reads
            )
        )
        self._items_visited += len(reads) * len(characters)
        successors = []
        for character in characters:
            old, new = self.old.step(pair.old, character), self.new.step(pair.new, character)
            self._compare(old, new, (prefix, character), depth + 1)
            if old and new:
                successors.append((character, _Pair(old, new)))
        return successors

    def _compare(
        self, old: Configuration | None, new: Configuration | None, prefix: _Prefix, length: int
    ) -> None:
        for side, own, other in ((self.old, old, new), (self.new, new, old)):
            is_alone = own and (other is None or (own.is_complete and not other.is_complete))
            if own and is_alone and side.wants(length):
                side.offer_ending(_text_of(prefix), own)


def _rank(example: Example) -> tuple[bool, int]:
    return not example.is_whole, len(example.text)


def _text_of(prefix: _Prefix) -> str:
    characters = []
    while prefix:
        prefix, character = prefix
        characters.append(character)
    return "".join(reversed(characters))


@lru_cache(maxsize=4096)
def _representatives(readable: frozenset[str | Ranges]) -> list[str]:
    """One character of each class that the characters and ranges cannot tell apart."""
    sets = [((ord(each), ord(each)),) if isinstance(each, str) else each for each in readable]
    classes, mask = CharacterClasses(sets), 0
    for ranges in sets:
        mask |= classes.masks[ranges]
    characters = (readable_character(classes.ranges(1 << bit)) for bit in set_bits(mask))
    return sorted(
        characters, key=lambda character: (not character.isalnum(), not character.isprintable(), character)
    )
