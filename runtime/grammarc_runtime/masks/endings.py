"""Ways to finish a text from a parser state: greedy endings, and the search for a short sentence."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from grammarc_runtime.kernels import endings, matching, shortest, successors
from grammarc_runtime.kernels.machine import DEAD
from grammarc_runtime.masks.engine import Engine
from grammarc_runtime.tokens.tables import LONE_BYTE_COST, UNBOUNDED, UNREACHABLE, Int32s, Int64s, mask_words

# What one mask may spend on finding where its tokens lead, and on the endings from there.
SUCCESSORS_EFFORT = 2_500_000
ENDINGS_EFFORT = 4_000_000

# The search for a short sentence is as wide and as deep as `max_budget_work` pays for, at these prices.
_WORK_PER_STATE = 50_000
_WORK_PER_TOKEN = 24_414
_LONG_COUNT = 128

NO_STATES: Int32s = np.zeros(0, np.int32)


class Successors(NamedTuple):
    """The distinct states that some tokens lead to. Tokens that it was too costly to follow lead to DEAD."""

    states: Int32s
    first_tokens: Int32s
    # For each of the tokens, by id, its place in `states`.
    choices: Int32s


class Plan(NamedTuple):
    """A state whose greedy ending is followed for up to `most` tokens, whatever that costs."""

    state: int
    most: int


class Measured(NamedTuple):
    """What `kernels.endings.measure_endings` found."""

    plan_length: int
    plan_tokens: Int32s
    lengths: Int64s
    effort: int


def successors_of(engine: Engine, state: int, mask: Int32s) -> Successors:
    engine.need_trie()
    size = len(engine.vocabulary)
    choices, found = np.zeros(size, np.int32), np.empty((2, size), np.int32)
    count = successors.list_successors(engine.address, state, mask, SUCCESSORS_EFFORT, choices, found)
    return Successors(found[0, :count], found[1, :count], choices)


def measure(
    engine: Engine,
    plan: Plan,
    states: Int32s = NO_STATES,
    most: int = 0,
    *,
    tokens_wanted: int = 1,
    give_up_after: int = UNREACHABLE,
) -> Measured:
    """If the effort passes `give_up_after`, the plan counts as having no ending."""
    engine.need_trie()
    tokens, lengths = np.zeros(tokens_wanted, np.int32), np.empty(states.size, np.int64)
    while True:
        length, effort = endings.measure_endings(
            engine.address, *plan, tokens, states, most, ENDINGS_EFFORT, lengths
        )
        if effort > give_up_after:
            return Measured(UNREACHABLE, tokens, lengths, effort)
        if length != endings.PAUSED:
            return Measured(length, tokens, lengths, effort)


def ending_length(engine: Engine, state: int, most: int, work: int) -> int:
    """The length of the state's greedy ending, or more than `most` if it is not found within the work."""
    if most * engine.vocabulary.longest_token < matching.distance_of(engine.address, state) < LONE_BYTE_COST:
        return UNREACHABLE
    return measure(engine, Plan(state, most), give_up_after=max(work, ENDINGS_EFFORT)).plan_length


def ending_tokens(engine: Engine, state: int, length: int) -> tuple[int, ...]:
    """The state's greedy ending, which has that length."""
    return tuple(measure(engine, Plan(state, length), tokens_wanted=length).plan_tokens.tolist())


def find_short_sentence(engine: Engine, work: int) -> tuple[int, ...] | None:
    """The shortest sentence that a bounded breadth-first search finds; the very shortest, if it is small.

    Each level keeps the states nearest to an end. The result depends only on the grammar and vocabulary.
    """
    longest = min(work // _WORK_PER_TOKEN, UNBOUNDED)
    length = ending_length(engine, engine.start, longest, work)
    best = ending_tokens(engine, engine.start, length) if length <= longest else None
    most = longest if best is None else len(best) - 1
    level: list[tuple[int, tuple[int, ...], int]] = [(0, (), engine.start)]
    seen, states_left = {DEAD, engine.start}, work // _WORK_PER_STATE
    every_token = np.full(mask_words(len(engine.vocabulary)), -1, np.int32)
    while level and states_left > 0 and (depth := len(level[0][1])) < most:
        following = []
        for _, tokens, state in sorted(level)[: max(states_left // min(most - depth, 8), 1)]:
            states_left -= 1
            found = successors_of(engine, state, every_token)
            for token, target in zip(found.first_tokens.tolist(), found.states.tolist(), strict=True):
                if engine.work_done > work:
                    return best
                if target in seen:
                    continue
                distance, room = matching.distance_of(engine.address, target), most - depth - 1
                if room * engine.vocabulary.longest_token < distance < LONE_BYTE_COST:
                    continue
                seen.add(target)
                # Within a long count there are very many states, and little to choose between them.
                if distance <= _LONG_COUNT or not shortest.requires_many(engine.address, target):
                    following.append((distance, (*tokens, token), target))
                if (length := ending_length(engine, target, room, work - engine.work_done)) <= room:
                    best = (*tokens, token, *ending_tokens(engine, target, length))
                    most = len(best) - 1
        level = following
    return best
