"""The texts that only one of two grammars accepts.

Grammars with the same rules are equal. For others, `search` runs both recognisers side by side, breadth
first. Regular grammars have finitely many pairs of configurations, so that ends with a proof. If it has to
stop short, it also looks along sentences of each grammar, which finds deep changes but proves nothing.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice

from grammarc.checks.difference.search import Example, Search, Side
from grammarc.checks.difference.structure import as_plain_text, have_same_rules, is_regular
from grammarc.checks.sampling.coverage import Coverage
from grammarc.checks.sampling.plan import Plan
from grammarc.checks.sampling.random_sentences import random_sentences
from grammarc.checks.sampling.terminals import needs_vocabulary
from grammarc.checks.sampling.trimming import trimmed
from grammarc.grammar import Grammar
from grammarc.grammar.analysis import reachable_parts
from grammarc.grammar.expressions import Selection
from grammarc_runtime.base.errors import GrammarError, LimitError
from grammarc_runtime.base.progress import progress_bar

REGULAR_STEPS = 500_000
RECURSIVE_STEPS = 20_000
_RANDOM_SENTENCES = 100


@dataclass(frozen=True)
class Difference:
    lost: list[Example]
    gained: list[Example]
    depth: int | None = None
    """Every text of up to this many characters was compared. None if the comparison is exact."""
    sentences: int = 0
    """How many sentences were compared besides."""
    is_regular: bool = False
    has_opaque_tokens: bool = False
    """Token terminals that need a vocabulary were compared as they are written, which proves nothing."""

    def is_shortest(self, example: Example) -> bool:
        """Whether the first example of a list is known to be a shortest one."""
        return example.is_whole and (self.depth is None or len(example.text) <= self.depth + 1)


def compare(old: Grammar, new: Grammar, *, count: int = 5, max_steps: int | None = None) -> Difference:
    """Up to `count` examples each way, shortest first."""
    if have_same_rules(old, new):
        return Difference([], [])
    is_opaque = any(needs_vocabulary(part) for grammar in (old, new) for part in reachable_parts(grammar))
    old, new = as_plain_text(old), as_plain_text(new)
    are_regular = is_regular(old) and is_regular(new)
    # A selection has a state for each set of its members, so a longer search would not end either.
    has_selection = any(isinstance(part, Selection) for each in (old, new) for part in reachable_parts(each))
    steps = max_steps or (REGULAR_STEPS if are_regular and not has_selection else RECURSIVE_STEPS)
    search = Search(Side(old, count), Side(new, count))
    sentences = 0
    with progress_bar("Comparing", None, "steps") as bar:
        search.report = bar.update
        if (depth := search.breadth_first(steps)) is not None:
            for grammar in (old, new):
                sentences += _look_along_sentences(search, grammar, min(steps, RECURSIVE_STEPS))
    difference = Difference([], [], depth, sentences, are_regular, is_opaque)
    for side, other in ((search.old, new), (search.new, old)):
        if (found := side.examples) and found[0].is_whole and not difference.is_shortest(found[0]):
            side.offer(Example(_shortened(found[0].text, side.grammar, other)))
    return replace(difference, lost=search.old.examples, gained=search.new.examples)


def _look_along_sentences(search: Search, grammar: Grammar, steps: int) -> int:
    compared, end = 0, search.steps + steps
    # A grammar may have no sentence, or none short enough to write.
    with suppress(GrammarError, LimitError):
        plan = Plan(grammar)
        varied = islice(random_sentences(plan, seed=0, size=40), _RANDOM_SENTENCES)
        for sentence in chain(Coverage(plan).sentences(size=20), varied):
            if not search.look_along(sentence, probe_until=end, read_until=end + 4 * steps):
                break
            compared += 1
    return compared


def _shortened(text: str, accepting: Grammar, refusing: Grammar) -> str:
    return trimmed(text, lambda cut: accepting.accepts(cut) and not refusing.accepts(cut))
