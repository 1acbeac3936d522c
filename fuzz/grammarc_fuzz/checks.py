"""The property checks of `grammarc test`. Each gives a `Verdict`, with its smallest counterexample."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

import hypothesis
import numpy as np
from hypothesis import strategies as st

from grammarc.checks.sampling.coverage import Coverage
from grammarc.checks.sampling.plan import Plan
from grammarc.checks.sampling.trimming import trimmed
from grammarc.grammar import Grammar
from grammarc_fuzz.reference import Reference
from grammarc_fuzz.strategies import paths_of, sentences_of
from grammarc_runtime.base.errors import GrammarcError, VocabularyError
from grammarc_runtime.masks.compiled import CompiledGrammar
from grammarc_runtime.masks.matcher import Matcher

Example = TypeVar("Example", str, tuple[int, ...])

_SIZE = 80
_PATH_SIZE = 32
_LONGEST_PATH = 1_000
# Past this much text, the alternatives that are left are reported as never covered.
_MOST_COVERING_CHARACTERS = 1_000_000
# The reference tries every token for each mask.
_MOST_TOKENS_TRIED = 15_000_000
_MOST_MASKS = 3_000


@dataclass(frozen=True)
class Verdict(Generic[Example]):
    """`tried` counts distinct examples. `problem` is what is wrong with the `counterexample`."""

    tried: int
    counterexample: Example | None = None
    problem: str | None = None


class _Falsified(Exception):
    pass


def _search(
    strategy: st.SearchStrategy[Example], fails: Callable[[Example], bool], seed: int, count: int
) -> None:
    """Have Hypothesis look for a failure and shrink it. `fails` keeps what it is shown."""

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=count,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(strategy)
    def holds(example: Example) -> None:
        if fails(example):
            raise _Falsified

    with suppress(_Falsified):
        holds()


def _smallest(problems: dict[Example, str | None]) -> Verdict[Example]:
    failing = [example for example, problem in problems.items() if problem is not None]
    if not failing:
        return Verdict(len(problems))
    example = min(failing, key=lambda example: (len(example), example))
    return Verdict(len(problems), example, problems[example])


def covering_sentences(coverage: Coverage) -> Iterator[str]:
    room = _MOST_COVERING_CHARACTERS
    for sentence in coverage.sentences(_SIZE):
        yield sentence
        if (room := room - len(sentence)) < 0:
            return


def check_sentences(
    plan: Plan, first: Sequence[str], objection: Callable[[str], str | None], *, seed: int, count: int
) -> Verdict[str]:
    """Show `objection` the sentences given, then generated ones. It is asked once about each.

    If it raises a GrammarcError, the check stops there.
    """
    problems: dict[str, str | None] = {}

    def fails(sentence: str) -> bool:
        if sentence not in problems:
            try:
                problems[sentence] = objection(sentence)
            except GrammarcError as error:
                raise _Enough(error) from None
        return problems[sentence] is not None

    try:
        any(map(fails, first))
        _search(sentences_of(plan, _SIZE), fails, seed, count)
        if (found := _smallest(problems).counterexample) is not None:
            # With token terminals that need a vocabulary, a cut cannot be known to be a sentence.
            with suppress(VocabularyError):
                trimmed(found, lambda text: plan.grammar.accepts(text) and fails(text))
    except _Enough as stop:
        raise stop.args[0] from None
    return _smallest(problems)


def check_masks(
    grammar: Grammar, compiled: CompiledGrammar, *, seed: int, count: int
) -> Verdict[tuple[int, ...]]:
    """Compare each mask along generated paths with the reference's. A counterexample is the tokens before."""
    reference = Reference(grammar, compiled.vocabulary)
    most_masks = min(_MOST_MASKS, _MOST_TOKENS_TRIED // len(compiled.vocabulary))
    problems: dict[tuple[int, ...], str | None] = {}
    has_failed = False

    def fails(path: tuple[int, ...]) -> bool:
        nonlocal has_failed
        matcher = compiled.matcher()
        for token in (*path, None):
            if (before := matcher.tokens) not in problems:
                if len(problems) >= most_masks and not has_failed:
                    raise _Enough
                problems[before] = _mask_problem(matcher, reference, compiled)
            if problems[before] is not None:
                has_failed = True
                return True
            if token is not None:
                matcher.advance(token)
        return False

    with suppress(_Enough):
        if not fails(()):
            _search(paths_of(compiled, _PATH_SIZE, cut_at=_LONGEST_PATH).map(tuple), fails, seed, count)
    return _smallest(problems)


class _Enough(BaseException):
    """Not an Exception, so that Hypothesis stops, and does not take it for a failure."""


def _mask_problem(matcher: Matcher, reference: Reference, compiled: CompiledGrammar) -> str | None:
    vocabulary = compiled.vocabulary
    logits = np.zeros(len(vocabulary), np.float32)
    matcher.apply(logits)
    allowed = set(np.flatnonzero(logits == 0).tolist())
    if not (wrong := allowed ^ reference.allowed(matcher.tokens)):
        return None
    token = min(wrong)
    shown = vocabulary.token_bytes(token) or vocabulary.decode([token])
    verdict = "allows" if token in allowed else "forbids"
    return f"the mask wrongly {verdict} token {token} ({shown!r}); this is a fault in grammarc"
