"""Beam search: each step decodes every beam in one batch, and keeps the likeliest extensions.

Under a JSON Schema the likeliest are often one value in several layouts. They must all live, because the
layout that starts behind often wins. So *extra* beams are added for the next likeliest values, until as many
are under way as results are wanted. Their descendants never displace a main beam, so they cost no answer.
"""

from __future__ import annotations

import heapq
from collections import ChainMap
from collections.abc import Iterator, MutableMapping
from dataclasses import replace
from enum import Enum, auto
from operator import itemgetter
from typing import NamedTuple, TypeAlias

from grammarc_runtime.search.backend import Steps
from grammarc_runtime.search.results import Findings, Result, ranked, with_shares
from grammarc_runtime.search.tree import Candidate, Candidates, Hypothesis, Position, Tree
from grammarc_runtime.search.values import Variety

_OFFERS_PER_PLACE = 16


class _Fate(Enum):
    MAIN = auto()
    SPARE = auto()  # A main beam with a better rival, in a place that no other wanted.
    EXTRA = auto()
    SETTLED = auto()  # It has ended or been cut off, and takes no place.
    NO_PLACE = auto()  # It has a better rival, and no place was spare.


class _Pick(NamedTuple):
    hypothesis: Hypothesis
    fate: _Fate


class _Offer(NamedTuple):
    parent: _Pick
    candidates: Candidates


class _Progress(NamedTuple):
    length: int
    merit: float


_Rivals: TypeAlias = MutableMapping[bytes, tuple[_Progress, ...]]
"""How far the main beams so far have got, by the text that the grammar commits them to."""


def beam_search(tree: Tree, width: int, wanted: int) -> Steps[list[Result]]:
    """The `wanted` best distinct answers. With a width that holds every prefix, nothing is missed."""
    search = _BeamSearch(tree, width, wanted)
    session = tree.open(width + search.values_wanted)
    while search.beams:
        yield from tree.evaluate(session, [beam.hypothesis for beam in search.beams], search.visit)
        search.choose_beams()
    best = ranked(search.found.best.values())[:wanted]
    weights = [search.found.log_weights[tree.meaning(result)] for result in best]
    return with_shares([replace(r, forced=r.forced or tree.might_have_lost(r)) for r in best], weights)


class _BeamSearch:
    def __init__(self, tree: Tree, width: int, wanted: int) -> None:
        self._tree, self._width, self._wanted = tree, width, wanted
        self.values_wanted = wanted if tree.is_json and wanted > 1 else 0
        self.beams = [_Pick(tree.root, _Fate.MAIN)]
        self.found = Findings()
        self._rivals: _Rivals = {}
        # The step's offers: those that are sure to fit, those that may, and all, as if there were no budget.
        self._safe: list[_Offer] = []
        self._risky: list[_Offer] = []
        self._open: list[_Offer] = []
        self._budget_matters = self._has_diverged = False

    def visit(self, index: int, position: Position) -> None:
        tree, hypothesis = self._tree, position.hypothesis
        parent = _Pick(hypothesis, self.beams[index].fate)
        # Twice the width leaves enough after the tokenizations of one text have been set aside.
        count = 2 * self._width
        self._open.append(offer := _Offer(parent, position.best(position.open_mask, count)))
        if not position.is_narrowed:
            (self._risky if hypothesis.budgeted is None else self._safe).append(offer)
        else:
            self._safe.append(_Offer(parent, position.best(position.safe_mask, count)))
            self._risky.append(
                _Offer(parent, position.best(position.fitting_mask & ~position.safe_mask, count))
            )
        self._budget_matters |= position.is_narrowed or len(hypothesis.tokens) + 1 >= tree.max_tokens
        if ending := position.ending():
            self._record(ending)
            if position.ends != position.open_ends:
                tree.note_lost(ending.score)
        elif not position.fitting_mask.any():
            self._record(tree.result(hypothesis, None))

    def choose_beams(self) -> None:
        unbudgeted = None
        if self._budget_matters:
            unbudgeted = self._select([self._open], ChainMap({}, self._rivals), budgeted=False)
        picks = self._select([self._safe, self._risky], self._rivals, budgeted=True)
        self._note_differences(picks, picks if unbudgeted is None else unbudgeted)
        self.beams = [pick for pick in picks if pick.fate in (_Fate.MAIN, _Fate.SPARE, _Fate.EXTRA)]
        for pick in picks:
            if pick.fate is _Fate.SETTLED and (result := self._tree.settled(pick.hypothesis)):
                self._record(result)
        self._safe, self._risky, self._open, self._budget_matters = [], [], [], False

    def _select(self, rounds: list[list[_Offer]], rivals: _Rivals, *, budgeted: bool) -> list[_Pick]:
        """Each round of offers gets the places that those before it have left."""
        tree, floor = self._tree, self._score_to_beat()
        picks: list[_Pick] = []
        room, variety = self._width, Variety()
        for offers in rounds:
            outrivalled = []
            # Offers that end the text or repeat one take no place, so cap how many are looked at.
            looks = room * _OFFERS_PER_PLACE
            for merit, (parent, fate), candidate in _likeliest_first(offers):
                has_room, lacks_values = room > 0 and looks > 0, len(variety) < self.values_wanted
                if not has_room and not lacks_values:
                    break
                is_main = has_room and fate is not _Fate.EXTRA
                looks -= is_main
                if floor is not None and tree.bound(merit, len(parent.tokens) + 1) <= floor:
                    continue
                if not is_main:
                    text = tree.text_after(parent, candidate.token)
                    if not (lacks_values and variety.add(text, only_if_new=True)):
                        continue
                child = tree.extend(parent, candidate)
                if child.matcher.is_finished or (budgeted and tree.settled(child)):
                    picks.append(_Pick(child, _Fate.SETTLED))
                elif not is_main:
                    picks.append(_Pick(child, _Fate.EXTRA))
                elif _enters(child, rivals):
                    picks.append(_Pick(child, _Fate.MAIN))
                    room -= 1
                    if lacks_values:
                        variety.add(child.text)
                else:
                    outrivalled.append(child)
            picks += [_Pick(child, _Fate.SPARE) for child in outrivalled[:room]]
            picks += [_Pick(child, _Fate.NO_PLACE) for child in outrivalled[room:]]
            room -= len(outrivalled[:room])
        return picks

    def _note_differences(self, picks: list[_Pick], unbudgeted: list[_Pick]) -> None:
        """Tell the tree of each hypothesis that a search with no budget might have treated otherwise.

        A fate depends only on likelier hypotheses, so above the best of those noted, the two searches are the
        same. The exception is a spare place, which any hypothesis may take once the searches differ.
        """
        ours, theirs = ({(p.hypothesis.tokens, p.fate): p for p in each} for each in (picks, unbudgeted))
        different = ours.keys() ^ theirs.keys()
        self._has_diverged |= bool(different)
        for key, (hypothesis, fate) in (ours | theirs).items():
            if key in different or (self._has_diverged and fate in (_Fate.SPARE, _Fate.NO_PLACE)):
                self._tree.note_lost(self._tree.bound(hypothesis.merit, len(hypothesis.tokens)))

    def _record(self, result: Result) -> None:
        if not result.complete and self._tree.settings.finish:
            return
        if valid := self._tree.validation.passed(result):
            self.found.add(self._tree.meaning(valid), valid, self._tree.log_weight(valid))

    def _score_to_beat(self) -> float | None:
        scores = [result.score for result in self.found.best.values() if result.complete]
        return heapq.nlargest(self._wanted, scores)[-1] if len(scores) >= self._wanted else None


def _enters(beam: Hypothesis, rivals: _Rivals) -> bool:
    """Note `beam`, unless another that is bound for the same text has got as far with likelier tokens.

    Otherwise "L", "Lo" and "Lon" would crowd out every word but "London".
    """
    goal = beam.text + beam.matcher.forced_bytes()
    known = rivals.get(goal, ())
    if any(rival.length >= len(beam.text) and rival.merit >= beam.merit for rival in known):
        return False
    rivals[goal] = (*known, _Progress(len(beam.text), beam.merit))
    return True


def _likeliest_first(offers: list[_Offer]) -> Iterator[tuple[float, _Pick, Candidate]]:
    """Each candidate with its parent, behind the merit that the two have together."""

    def ranked_in(offer: _Offer) -> Iterator[tuple[float, _Pick, Candidate]]:
        return ((offer.parent.hypothesis.merit + each.merit, offer.parent, each) for each in offer.candidates)

    return heapq.merge(*map(ranked_in, offers), key=itemgetter(0), reverse=True)
