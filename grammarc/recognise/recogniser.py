"""Whether a text is a sentence, without a vocabulary: Earley's algorithm, arranged so that it can be cached.

An *item* is (state, count, frame): a place in a routine (see `rule_states`), and what called that routine.
Where Earley's item holds the position at which its rule began, ours holds a *frame*: the routine that was
called there, and its *exits*, the items that go on when it ends. With `root ::= "(" x ")"`, the frame of `x`
has one exit, which reads ")". It is the same frame wherever in the text that happens.

The routines that a routine calls before reading anything (its left corners) share its frame, and how they
return to one another is worked out once, in a `_Prediction`. So frames form no cycles, even under left
recursion, and can be interned by content. So can the *configuration*, the set of items after a character, and
most characters cost one dict lookup.

A call in tail position takes over its caller's exits, which keeps right recursion linear. No routine returns
without having read something: a call of one that may be empty is also a jump past it.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from grammarc.grammar import Grammar
from grammarc.grammar.analysis import reachable_parts
from grammarc.grammar.expressions import LAST_CODE_POINT, Token, merge_ranges
from grammarc.recognise.mismatch import END_OF_TEXT, Mismatch, show_class, show_literal
from grammarc.recognise.rule_states import Letter, Readable, Routine, RuleState, RuleStates
from grammarc_runtime.base.errors import VocabularyError

# About 50 MB. Past it the caches start afresh, which costs time and changes no answer.
_MAX_CACHED_ITEMS = 200_000
_LABELS_KEPT = 6

# A place is an item without its frame. Plain tuples are several times quicker to make than named ones.
_Place: TypeAlias = tuple[RuleState, int]
Item: TypeAlias = tuple[RuleState, int, "_Frame"]
_Labels: TypeAlias = tuple[str, ...]

_recognisers: WeakKeyDictionary[Grammar, Recogniser] = WeakKeyDictionary()


def find_mismatch(grammar: Grammar, text: str) -> Mismatch | None:
    """Why `text` is not a sentence, or None if it is one. Named tokens are read by their spelling."""
    return _recogniser_of(grammar).find_mismatch(text)


class Stay(NamedTuple):
    """For this many characters in a row, the rule or terminal of this label was the innermost one open."""

    characters: int
    label: str


def longest_stay(grammar: Grammar, text: str) -> Stay | None:
    """Of an ambiguous text, any reading counts. It need only begin a sentence."""
    recogniser, stays, lengths = _recogniser_of(grammar), [], dict[str, int]()
    configuration = recogniser.start()
    for character in text:
        readers = (item for what, item in configuration.reads() if _matches(what, character))
        labels = {label for state, _, frame in readers for label in frame.labels_at(state.routine)[-1:]}
        lengths = {label: lengths.get(label, 0) + 1 for label in labels}
        stays += [Stay(length, label) for label, length in lengths.items()]
        if (following := recogniser.step(configuration, character)) is None:
            break
        configuration = following
    return max(stays, default=None)


def _recogniser_of(grammar: Grammar) -> Recogniser:
    if grammar not in _recognisers:
        _refuse_unspelled_tokens(grammar)
        _recognisers[grammar] = Recogniser(RuleStates(grammar))
    return _recognisers[grammar]


def _refuse_unspelled_tokens(grammar: Grammar) -> None:
    for part in reachable_parts(grammar):
        if isinstance(part, Token) and (part.negated or part.spelling is None):
            message = (
                f"a {'negated' if part.negated else 'numeric'} token terminal needs a vocabulary, so text "
                "cannot be checked against this grammar; compile it and give tokens to a matcher"
            )
            raise VocabularyError(part.location.describe(message) if part.location else message)


class _Prediction:
    """All that follows from calling a routine, before anything is read."""

    def __init__(self, called: Routine) -> None:
        self.called = called
        self.reads: list[tuple[Readable, RuleState, int]] = []
        # For each routine that has begun, the labels from `called` down to it.
        self.labels = {called: _extended((), [called.label])}
        self._callers: defaultdict[Routine, list[_Place]] = defaultdict(list)
        self._returns: dict[Routine, tuple[list[_Place], bool]] = {}
        pending, seen = [called.start], {called.start}
        for state in pending:
            self.reads += _reads(state, 0)
            following = list(state.moves.jumps) if state.minimum == 0 else []
            for callee, target in state.moves.calls:
                if (count := target.count_on_arrival(0)) is not None:
                    self._callers[callee].append((target, count))
                    self.labels.setdefault(callee, _extended(self.labels[state.routine], [callee.label]))
                    following.append(callee.start)
            for target in following:
                if target not in seen:
                    seen.add(target)
                    pending.append(target)

    def returns(self, ended: Routine) -> tuple[list[_Place], bool]:
        """The places in this frame that go on when `ended` ends, and whether the called routine ends too."""
        if ended not in self._returns:
            places, pending, seen = [], [ended], {ended}
            for routine in pending:
                for state, count in self._callers[routine]:
                    if state is not state.routine.end:
                        places.append((state, count))
                    elif state.routine not in seen:
                        seen.add(state.routine)
                        pending.append(state.routine)
            self._returns[ended] = places, self.called in seen
        return self._returns[ended]


@dataclass(eq=False, slots=True)
class _Frame:
    prediction: _Prediction
    exits: frozenset[Item]
    # The innermost labelled rules around the call, outermost first; only for messages.
    labels: _Labels

    def after(self, ended: Routine) -> list[Item]:
        places, leaves_frame = self.prediction.returns(ended)
        items = [(state, count, self) for state, count in places]
        return [*items, *self.exits] if leaves_frame else items

    def labels_at(self, routine: Routine) -> _Labels:
        return _extended(self.labels, self.prediction.labels[routine])


@dataclass(eq=False, slots=True)
class Configuration:
    """`waiting` items are about to read or call; `called` holds the frames of those calls."""

    waiting: list[Item]
    called: list[_Frame]
    is_complete: bool
    successors: dict[str, Configuration] = field(default_factory=dict)

    def reads(self) -> Iterator[tuple[Readable, Item]]:
        for state, count, frame in self.waiting:
            for what, target, new_count in _reads(state, count):
                yield what, (target, new_count, frame)
        for frame in self.called:
            for what, target, new_count in frame.prediction.reads:
                yield what, (target, new_count, frame)


class Recogniser:
    def __init__(self, states: RuleStates, *, forgets: bool = True) -> None:
        """Unless it `forgets`, equal configurations are always the same object."""
        self._forgets = forgets
        self._accept = states.accept
        self._first_item = (states.start, 0, _Frame(_Prediction(states.accept.routine), frozenset(), ()))
        self._predictions: dict[Routine, _Prediction] = {}
        self._start_afresh()

    def start(self) -> Configuration:
        return self._configuration(frozenset([self._first_item]))

    def find_mismatch(self, text: str) -> Mismatch | None:
        configuration = self.start()
        for offset, character in enumerate(text):
            following = configuration.successors.get(character) or self.step(configuration, character)
            if following is None:
                return _mismatch(configuration, offset, character)
            configuration = following
        return None if configuration.is_complete else _mismatch(configuration, len(text), "")

    def _start_afresh(self) -> None:
        self._frames: dict[tuple[Routine, frozenset[Item], _Labels], _Frame] = {}
        self._configurations: dict[frozenset[Item], Configuration] = {}
        self._cached_items = 0

    def step(self, configuration: Configuration, character: str) -> Configuration | None:
        if "\ud800" <= character <= "\udfff":
            return None
        items = frozenset(item for what, item in configuration.reads() if _matches(what, character))
        if not items:
            return None
        if self._forgets and self._cached_items > _MAX_CACHED_ITEMS:
            self._start_afresh()
        self._cached_items += 1
        following = configuration.successors[character] = self._configuration(items)
        return following

    def _configuration(self, items: frozenset[Item]) -> Configuration:
        if known := self._configurations.get(items):
            return known
        closure = _close(items)
        waiting = [
            (state, count, frame) for state, count, frame in closure if state.moves.reads or state.moves.calls
        ]
        is_complete = any(state is self._accept for state, _, _ in closure)
        made = self._configurations[items] = Configuration(waiting, self._call(waiting), is_complete)
        self._cached_items += len(closure)
        return made

    def _call(self, waiting: list[Item]) -> list[_Frame]:
        """One frame for each routine that the items call."""
        exits: defaultdict[Routine, list[Item]] = defaultdict(list)
        labels: defaultdict[Routine, list[_Labels]] = defaultdict(list)
        for state, count, frame in waiting:
            for callee, target in state.moves.calls:
                if (new_count := target.count_on_arrival(count)) is not None:
                    is_tail = target is state.routine.end
                    exits[callee] += frame.after(state.routine) if is_tail else [(target, new_count, frame)]
                    labels[callee].append(frame.labels_at(state.routine))
        return [self._frame(callee, frozenset(exits[callee]), min(labels[callee])) for callee in exits]

    def _frame(self, callee: Routine, exits: frozenset[Item], labels: _Labels) -> _Frame:
        if known := self._frames.get((callee, exits, labels)):
            return known
        if callee not in self._predictions:
            self._predictions[callee] = _Prediction(callee)
        made = self._frames[callee, exits, labels] = _Frame(self._predictions[callee], exits, labels)
        self._cached_items += len(exits)
        return made


def _close(items: Iterable[Item]) -> list[Item]:
    """The items, and all that they lead to by jumps and returns."""
    # Of two counts that have both reached the minimum, the lower can do all that the higher can.
    lowest: dict[Item, int] = {}
    pending = list(items)
    while pending:
        state, count, frame = pending.pop()
        key = (state, min(count, state.minimum), frame)
        if key in lowest:
            lowest[key] = min(lowest[key], count)
            continue
        lowest[key] = count
        if state is state.routine.end:
            pending += frame.after(state.routine)
        elif count >= state.minimum:
            pending += [(target, 0, frame) for target in state.moves.jumps]
    return [(state, count, frame) for (state, _, frame), count in lowest.items()]


def _reads(state: RuleState, count: int) -> Iterator[tuple[Readable, RuleState, int]]:
    for what, target in state.moves.reads:
        if (new_count := target.count_on_arrival(count)) is not None:
            yield what, target, new_count


def _matches(what: Readable, character: str) -> bool:
    if isinstance(what, Letter):
        return what.literal[what.position] == character
    index = bisect_right(what.ranges, (ord(character), LAST_CODE_POINT))
    if index == 0:
        return False
    _, high = what.ranges[index - 1]
    return ord(character) <= high


def _extended(outer: _Labels, inner: Iterable[str | None]) -> _Labels:
    """Each label once, at its innermost place, so that recursion soon stops changing the result."""
    for label in inner:
        if label is not None:
            outer = (*(other for other in outer if other != label), label)[-_LABELS_KEPT:]
    return outer


def _mismatch(configuration: Configuration, offset: int, found: str) -> Mismatch:
    literals: set[str] = set()
    ranges: list[tuple[int, int]] = []
    for what, _ in configuration.reads():
        if isinstance(what, Letter):
            literals.add(what.literal[what.position :])
        else:
            ranges += what.ranges
    expected = [
        *([show_class(merge_ranges(ranges))] if ranges else []),
        *map(show_literal, sorted(literals)),
        *([END_OF_TEXT] if configuration.is_complete else []),
    ]
    nests = {
        frame.labels_at(state.routine)
        for state, count, frame in configuration.waiting
        if any(end.count_on_arrival(count) is not None for _, end in (*state.moves.reads, *state.moves.calls))
    }
    deepest_first = sorted({(-depth, label) for nest in nests for depth, label in enumerate(nest)})
    open_rules = dict.fromkeys(label for _, label in deepest_first)
    return Mismatch(offset, found, tuple(dict.fromkeys(expected)), tuple(open_rules))
