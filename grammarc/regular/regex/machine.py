"""Runs every path of a backtracking matcher at once, so that its states can be listed.

- A *todo* is what is left of a regex: a number for a linked list of *frames*, each a node of the regex or a
  note of how far a loop or an atomic group has got. `DONE` is the empty list.
- A *thread* is (todo, conditions), where the todo begins with a character set, or is `DONE`.
- A *condition* is (wanted, threads): one of those threads will reach `DONE` on the text to come or, if it is
  not `wanted`, none will. Lookahead adds one, and each character moves its threads on until it is settled.
- A *context* holds, for each lookbehind, the threads begun at all earlier positions. The lookbehind is true
  where one of them is `DONE`.
- A *part* is a mask of `CharacterClasses`: characters that all the threads at hand treat alike.

`(?!ab)[a-z]+` begins with one thread, which has `[a-z]+` to do on condition that `ab` fails. After "a" the
condition is that `b` fails. Then a "b" ends the thread, and any other letter frees it of its condition.

Threads in a tuple are in the order in which `re` would try them. They and their conditions are plain tuples,
which are several times quicker to make than named ones.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from operator import le
from typing import NamedTuple, TypeAlias

from grammarc.grammar.expressions import Ranges
from grammarc.grammar.nesting import deeply_recursive
from grammarc.regular.dfa import CharacterClasses, Dfa
from grammarc.regular.regex.tree import Atomic, Branch, Concat, Look, Loop, Node, Set, most_copies, nodes
from grammarc.regular.work import spend
from grammarc_runtime.base.limits import Limits, limit_error

Conditions: TypeAlias = frozenset[tuple[bool, "ThreadSet"]]
Thread: TypeAlias = tuple[int, Conditions]
ThreadSet: TypeAlias = frozenset[Thread]
Threads: TypeAlias = tuple[Thread, ...]
Context: TypeAlias = tuple[ThreadSet, ...]

DONE = 0
ALWAYS: Conditions = frozenset()
MATCHED: Thread = (DONE, ALWAYS)
_SUCCESS: ThreadSet = frozenset({MATCHED})
# A few states with very many threads cost as much as many states, so steps count against the limit too.
_STEPS_PER_STATE = 40
_CONDITIONS_PER_STEP = 4
# Further costs, which count only towards the work of the whole grammar.
_STEPS_PER_MOVE, _THREADS_PER_STEP = 6, 2
_FEW_ROUNDS = 4


class _Round(NamedTuple):
    """The end of a round of a loop, after `count` rounds.

    `re` leaves a loop after an optional round that read nothing, so a round that might is *watched*.
    """

    loop: Loop
    count: int  # type: ignore[assignment]
    watched: bool


class _InAtomicGroup(NamedTuple):
    """What is left of an atomic group."""

    todo: int


class _Rounds(NamedTuple):
    """A todo as it would be had its loops made no more rounds than they must, and how many more they have."""

    bare: int
    extra: tuple[int, ...]


_Frame: TypeAlias = Node | _Round | _InAtomicGroup
_Attempt: TypeAlias = tuple[int, Conditions | None, int | None]
"""(todo, conditions, fresh): a thread on its way to its next character set.

The conditions are None if they contradict each other. `fresh` counts the watched rounds that began at this
position, and is None once the thread has arrived.
"""


class RegexMachine:
    """The states of some regexes that read one text. `what` names them in a LimitError."""

    def __init__(self, roots: Sequence[Node], limits: Limits, what: str) -> None:
        self.limits, self.what = limits, what
        if any(most_copies(root) > limits.max_regex_states for root in roots):
            raise limit_error(limits, "max_regex_states", what)
        every = [node for root in roots for node in nodes(root)]
        self._classes = CharacterClasses(node.ranges for node in every if isinstance(node, Set))
        self._masks = {node: self._classes.masks[node.ranges] for node in every if isinstance(node, Set)}
        # Inner lookbehinds come first, because outer ones read their value at the same position.
        behind = dict.fromkeys(
            node.item for node in reversed(every) if isinstance(node, Look) and node.behind
        )
        self._lookbehinds = {item: index for index, item in enumerate(behind)}
        self._frames: list[tuple[_Frame, int]] = [(Concat(()), DONE)]
        self._numbers: dict[tuple[_Frame, int], int] = {}
        self._reads: dict[int, tuple[int, int]] = {DONE: (0, DONE)}
        self._closures: dict[tuple[int, Context], Threads] = {}
        self._moved: dict[tuple[ThreadSet, int, Context], ThreadSet] = {}
        self._rounds: dict[int, _Rounds] = {DONE: _Rounds(DONE, ())}
        self._has_spare_rounds = any(
            isinstance(node, Loop) and (node.maximum or 0) - node.minimum > _FEW_ROUNDS for node in every
        )
        self._steps_left = limits.max_regex_states * _STEPS_PER_STATE
        self.text_start = self._next_context(tuple(frozenset() for _ in behind), 0)

    def begin(self, node: Node, context: Context) -> Threads:
        return self._closure(self._push(node, DONE), context)

    def moves(self, threads: Threads, context: Context) -> Iterator[tuple[Ranges, tuple[Threads, Context]]]:
        """The threads and the context after each class of characters, also where no thread is left."""
        for part in self._classes.split(self._masks_read([threads, *context])):
            following = self._next_context(context, part)
            yield self._classes.ranges(part), (self._step(threads, part, following), following)

    def language(self, threads: Iterable[Thread], context: Context) -> Dfa:
        """The texts on which one of the threads gets done, at the end or before it."""

        def successors(key: tuple[ThreadSet, Context]) -> Iterator[tuple[Ranges, tuple[ThreadSet, Context]]]:
            running, here = key
            for ranges, (moved, following) in self.moves(tuple(running), here):
                if moved:
                    yield ranges, (_unordered(self._with_most_room(moved)), following)

        def accepts(key: tuple[ThreadSet, Context]) -> bool:
            running, _ = key
            return _done_at_end(running)

        start = (_unordered(threads), context)
        return Dfa.build(start, successors, accepts, limits=self.limits, what=self.what)

    def _with_most_room(self, threads: Threads) -> Iterable[Thread]:
        """Without those that differ from another only in having fewer rounds left, and so match no more.

        After "abc", `(\\w+ ?){1,50}` may be in its first, second or third round, but the first will do.
        """
        if len(threads) < 3 or not self._has_spare_rounds:
            return threads
        alike: dict[Thread, list[tuple[tuple[int, ...], int]]] = {}
        for todo, conditions in threads:
            bare, extra = self._rounds_of(todo)
            alike.setdefault((bare, conditions), []).append((extra, todo))
        if len(alike) == len(threads):
            return threads
        kept = []
        for (_, conditions), group in alike.items():
            best: list[tuple[int, ...]] = []
            for extra, todo in sorted(group):
                self._spend(1 + len(best) // 2)
                if not any(all(map(le, other, extra)) for other in best):
                    best.append(extra)
                    kept.append((todo, conditions))
        return kept

    def _rounds_of(self, todo: int) -> _Rounds:
        unknown = []
        while todo not in self._rounds:
            unknown.append(todo)
            _, todo = self._frames[todo]
        rounds = self._rounds[todo]
        for todo in reversed(unknown):
            frame, extra = self._frames[todo][0], rounds.extra
            if isinstance(frame, _Round) and frame.count >= frame.loop.minimum:
                extra += (frame.count - frame.loop.minimum,)
                frame = _Round(frame.loop, frame.loop.minimum, frame.watched)
            rounds = self._rounds[todo] = _Rounds(self._push(frame, rounds.bare), extra)
        return rounds

    def _masks_read(self, groups: list[Iterable[Thread]]) -> set[int]:
        masks, seen = set(), set()
        while groups:
            for todo, conditions in groups.pop():
                mask, _ = self._read(todo)
                masks.add(mask)
                for _, inner in conditions:
                    if inner not in seen:
                        seen.add(inner)
                        groups.append(inner)
        return masks

    def _next_context(self, context: Context, part: int) -> Context:
        following: Context = ()
        for item, threads in zip(self._lookbehinds, context, strict=True):
            running = ((todo, conditions) for todo, conditions in threads if todo != DONE)
            moved, begun = self._step(running, part, following), self.begin(item, following)
            following = (*following, frozenset(moved + begun))
        return following

    def _step(self, threads: Iterable[Thread], part: int, context: Context) -> Threads:
        """The threads after a character of `part`. `context` is the one after that character."""
        moved: dict[Thread, None] = {}
        tried, steps = 0, 1
        for todo, conditions in threads:
            tried += 1
            mask, rest = self._reads.get(todo) or self._read(todo)
            if todo != DONE and not mask & part:
                continue
            kept = self._step_conditions(conditions, part, context) if conditions else ALWAYS
            if kept is not None:
                reached = self._closures.get((rest, context)) or self._closure(rest, context)
                steps += len(reached)
                if steps > self._steps_left:
                    break
                for target, assumed in reached:
                    if (target, ALWAYS) not in moved:
                        moved[target, kept | assumed if kept else assumed] = None
        self._spend(steps)
        spend(_STEPS_PER_MOVE + tried // _THREADS_PER_STEP, self.what)
        return tuple(moved)

    def _step_conditions(self, conditions: Conditions, part: int, context: Context) -> Conditions | None:
        self._spend(len(conditions))
        kept: Conditions | None = ALWAYS
        for wanted, threads in conditions:
            key = (threads, part, context)
            if key not in self._moved:
                self._moved[key] = _unordered(self._step(threads, part, context))
            kept = assume(kept, wanted, self._moved[key])
        return kept

    def _read(self, todo: int) -> tuple[int, int]:
        """The characters that a thread takes, and what it has to do after one."""
        if todo not in self._reads:
            frame, rest = self._frames[todo]
            if isinstance(frame, _InAtomicGroup):
                mask, inner = self._read(frame.todo)
                self._reads[todo] = mask, self._push(_InAtomicGroup(inner), rest)
            else:
                assert isinstance(frame, Set)
                self._reads[todo] = self._masks[frame], rest
        return self._reads[todo]

    @deeply_recursive
    def _closure(self, start: int, context: Context) -> Threads:
        """The threads that `start` leads to without reading."""
        if (known := self._closures.get((start, context))) is not None:
            return known
        threads: dict[Thread, None] = {}
        seen = set()
        pending: list[_Attempt] = [(start, ALWAYS, 0)]
        while pending:
            attempt = pending.pop()
            todo, conditions, fresh = attempt
            if conditions is None or attempt in seen:
                continue
            seen.add(attempt)
            self._spend(4)
            frame, _ = self._frames[todo]
            if fresh is None or todo == DONE or isinstance(frame, Set):
                threads[todo, conditions] = None
            else:
                pending.extend(reversed(list(self._expand(todo, conditions, fresh, context))))
        self._closures[start, context] = tuple(threads)
        return self._closures[start, context]

    def _expand(self, todo: int, conditions: Conditions, fresh: int, context: Context) -> Iterator[_Attempt]:
        """The ways past a todo's first frame, in order of preference."""
        frame, rest = self._frames[todo]
        match frame:
            case Concat(items):
                for item in reversed(items):
                    rest = self._push(item, rest)
                yield rest, conditions, fresh
            case Branch(items):
                yield from ((self._push(item, rest), conditions, fresh) for item in items)
            case Loop():
                yield self._push(_Round(frame, count=0, watched=False), rest), conditions, fresh
            case _Round(watched=True) if fresh:
                yield rest, conditions, fresh - 1
            case _Round(loop, count):
                optional = count >= loop.minimum
                if optional and loop.lazy:
                    yield rest, conditions, fresh
                if count != loop.maximum:
                    watched = optional and loop.item.min_width == 0
                    after = _Round(loop, count if optional and loop.maximum is None else count + 1, watched)
                    yield self._push(loop.item, self._push(after, rest)), conditions, fresh + watched
                if optional and not loop.lazy:
                    yield rest, conditions, fresh
            case Look(item, behind=True):
                begun_earlier = context[self._lookbehinds[item]]
                ended = ((left, assumed) for left, assumed in begun_earlier if left == DONE)
                yield rest, assume(conditions, not frame.negated, ended), fresh
            case Look(item):
                yield rest, assume(conditions, not frame.negated, self.begin(item, context)), fresh
            case Atomic(item):
                yield self._push(_InAtomicGroup(self._push(item, DONE)), rest), conditions, fresh
            case _InAtomicGroup(inner):
                threads = self._closure(inner, context)
                for rank, (target, assumed) in enumerate(threads):
                    self._spend(rank + (len(conditions) + len(assumed)) // _CONDITIONS_PER_STEP)
                    first = assume(conditions | assumed, False, threads[:rank])
                    if target == DONE:
                        yield rest, first, fresh
                    else:
                        yield self._push(_InAtomicGroup(target), rest), first, None

    def _push(self, frame: _Frame, rest: int) -> int:
        number = self._numbers.setdefault((frame, rest), len(self._frames))
        if number == len(self._frames):
            self._frames.append((frame, rest))
        return number

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise limit_error(self.limits, "max_regex_states", self.what)
        spend(steps, self.what)


def assume(conditions: Conditions | None, wanted: bool, threads: Iterable[Thread]) -> Conditions | None:
    """Add that one of `threads` gets done, or that none does. None stands for a contradiction."""
    group = _unordered(threads)
    if conditions is None or (not wanted, group) in conditions:
        return None
    if not group or group is _SUCCESS:
        return conditions if wanted == bool(group) else None
    return conditions | {(wanted, group)}


def _unordered(threads: Iterable[Thread]) -> ThreadSet:
    group = frozenset(threads)
    return _SUCCESS if MATCHED in group else group


@deeply_recursive
def _done_at_end(threads: ThreadSet) -> bool:
    return any(
        todo == DONE and all(_done_at_end(inner) == wanted for wanted, inner in conditions)
        for todo, conditions in threads
    )
