"""A logits processor for transformers.

Beam search reorders, copies and drops rows between steps, so a matcher belongs to no row: it is found by
the tokens generated so far. Those begin at the same column in every row, however the prompts are padded.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.base.errors import ArgumentError, ModelError, VocabularyError
from grammarc_runtime.integrations.host import running_generation
from grammarc_runtime.masks.compiled import CompiledGrammar
from grammarc_runtime.tokens.tables import mask_words

if TYPE_CHECKING:
    from grammarc_runtime.masks.matcher import Matcher

Tokens: TypeAlias = tuple[int, ...]


class TransformersLogitsProcessor:
    """Keeps every row of `model.generate(..., logits_processor=[processor])` within `grammar`.

    It serves one call of `generate` at a time, and starts afresh for each. Call that inside a `with` block,
    which raises if transformers has left the processor out.
    """

    # The rows, prompt included, at whose next token the budget ruled out the likeliest.
    _forced_after: frozenset[Tokens] = frozenset()

    def __init__(self, grammar: CompiledGrammar, *, max_tokens: int | None = None) -> None:
        """With `max_tokens`, each text is a whole sentence by that many tokens."""
        if not isinstance(grammar, CompiledGrammar):
            raise ArgumentError(
                f"grammar must be a compiled grammar, not a {type(grammar).__name__}; see grammarc.compile"
            )
        self._vocabulary = vocabulary = grammar.vocabulary
        self._start = grammar.matcher(max_tokens=max_tokens)
        # A tokenizer may list control tokens beyond the model's last logit.
        last_text_token = np.flatnonzero(np.diff(vocabulary.offsets)).max(initial=0)
        self._least_width = max(int(last_text_token), *vocabulary.end_tokens) + 1
        self.reset()

    def reset(self) -> None:
        """Take the next `input_ids` as prompts. Only a decoding loop of your own needs this."""
        self._generation: object = None
        self._prompts: NDArray[np.int64] | None = None
        # The rows of the last step. None stands for one that has left the grammar, and may only end.
        self._matchers: dict[Tokens, Matcher | None] = {}
        self._forced_after = frozenset()

    def __enter__(self) -> Self:
        self.reset()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None and self._prompts is None:
            raise ArgumentError(
                "the logits processor was never called, so nothing was constrained; pass it as "
                'logits_processor=[processor], and do not use cache_implementation="paged", under which '
                "transformers drops it"
            )

    @property
    def forced(self) -> bool:
        """Whether, in any row of the last call, `max_tokens` ruled out the likeliest token of the grammar."""
        return bool(self._forced_after)

    def was_forced(self, row: Iterable[int]) -> bool:
        """`forced` for one row of what `generate` returned, prompt included."""
        ids = tuple(map(int, row))
        return any(ids[: len(start)] == start for start in self._forced_after)

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        import torch

        self._check_shapes(input_ids, scores)
        ids = input_ids.cpu().numpy()
        prompts = self._prompts_of(ids)
        rows = [tuple(row) for row in ids[:, prompts.shape[1] :].tolist()]
        self._matchers = {tokens: self._matcher_after(tokens) for tokens in set(rows)}
        matchers = [self._matchers[tokens] for tokens in rows]
        allowed = torch.from_numpy(self._allowed(matchers, scores.shape[1])).to(scores.device)
        masked = scores.masked_fill(~allowed, -np.inf)
        for row, matcher in enumerate(matchers):
            # So far the matcher knows only that the budget has left some token out.
            if matcher is not None and matcher.forced:
                unbudgeted = torch.from_numpy(self._allowed([matcher.without_budget()], scores.shape[1])[0])
                if scores[row].masked_fill(~unbudgeted.to(scores.device), -np.inf).max() > masked[row].max():
                    self._forced_after |= {tuple(ids[row].tolist())}
            if matcher is None or matcher.is_finished:
                # Sampling fails on a row with no finite score, even if its token is then discarded.
                masked[row, list(self._vocabulary.end_tokens)] = 0
        _check_some_way_on(prompts, matchers, masked.amax(dim=1).isfinite().tolist())
        return masked

    def _check_shapes(self, input_ids: Any, scores: Any) -> None:
        import torch

        matrices = all(isinstance(each, torch.Tensor) and each.ndim == 2 for each in (input_ids, scores))
        if not matrices or len(input_ids) != len(scores) or not scores.is_floating_point():
            raise ArgumentError("input_ids must be a (rows, length) tensor, and scores (rows, tokens) floats")
        if scores.shape[1] < self._least_width:
            raise VocabularyError(
                f"the grammar was compiled for another tokenizer: it has {len(self._vocabulary):,} tokens, "
                f"but the model scores {scores.shape[1]:,}; compile it with this model as the vocabulary"
            )

    def _prompts_of(self, ids: NDArray[np.int64]) -> NDArray[np.int64]:
        generation = running_generation("transformers.")
        identity, prompts = generation and generation.identity, self._prompts
        if (
            prompts is None
            or identity is not self._generation
            or ids.shape[1] < prompts.shape[1]
            or (generation is None and not self._is_next_step(prompts, ids))
        ):
            self.reset()
            self._generation = identity
            self._prompts = prompts = ids.copy()
        return ids[:, : prompts.shape[1]]

    def _is_next_step(self, prompts: NDArray[np.int64], ids: NDArray[np.int64]) -> bool:
        known, length = set(map(tuple, prompts.tolist())), prompts.shape[1]
        return all(
            row[:length] in known and (row[length:] in self._matchers or row[length:-1] in self._matchers)
            for row in map(tuple, ids.tolist())
        )

    def _matcher_after(self, tokens: Tokens) -> Matcher | None:
        if tokens[:-1] in self._matchers:
            parent, rest = self._matchers[tokens[:-1]], tokens[-1:]
        else:
            # The first step, or assisted generation going back on its draft.
            parent, rest = self._start, tokens
        if parent is None:
            return None
        matcher = parent.fork()
        for token in rest:
            if matcher.is_finished:
                break  # The rest is padding.
            # Short of allowed tokens, beam search fills its beams with others, at a score of -inf.
            if not 0 <= token < len(self._vocabulary) or not matcher.advance(token):
                return None
        return matcher

    def _allowed(self, matchers: list[Matcher | None], width: int) -> NDArray[np.bool_]:
        from grammarc_runtime.masks.matcher import fill_bitmasks

        live = {row: matcher for row, matcher in enumerate(matchers) if matcher is not None}
        bitmask = np.empty((len(live), mask_words(len(self._vocabulary))), np.int32)
        fill_bitmasks(list(live.values()), bitmask)
        packed = bitmask.astype("<i4", copy=False).view(np.uint8)
        allowed = np.zeros((len(matchers), width), bool)
        allowed[list(live)] = np.unpackbits(packed, axis=1, count=width, bitorder="little").view(bool)
        return allowed


def _check_some_way_on(
    prompts: NDArray[np.int64], matchers: list[Matcher | None], usable: list[bool]
) -> None:
    """A beam may be stuck and die. A prompt with no other row would get an arbitrary token."""
    for row in np.flatnonzero(np.logical_not(usable)):
        siblings = np.flatnonzero((prompts == prompts[row]).all(axis=1))
        if not any(usable[sibling] and matchers[sibling] is not None for sibling in siblings):
            raise ModelError(
                f"in row {row}, the tokens that the grammar allows have no usable scores: an option such as "
                "min_new_tokens, bad_words_ids or no_repeat_ngram_size bans them all, the model gave NaN, "
                "or no token has a byte that the text needs"
            )
