"""A logits processor for llama-cpp-python, whose hook swallows exceptions and then samples unconstrained."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.base.errors import ArgumentError, BudgetError, ModelError, VocabularyError
from grammarc_runtime.integrations.host import running_generation
from grammarc_runtime.llama.context import check_open
from grammarc_runtime.llama.tokenizer import suppressed_tokens
from grammarc_runtime.masks.compiled import CompiledGrammar
from grammarc_runtime.sources.live_llama import is_llama
from grammarc_runtime.tokens.vocabulary import Vocabulary

if TYPE_CHECKING:
    from llama_cpp import Llama


# `Llama.detokenize`, and so the text of a completion, silently loses any token of more bytes.
_LONGEST_KEPT = 32

_log = logging.getLogger("grammarc.processors")
# A server makes a processor for each request, and reading a vocabulary asks llama.cpp about every token.
_vocabularies: WeakKeyDictionary[Any, Vocabulary] = WeakKeyDictionary()


class LlamaLogitsProcessor:
    """Keeps the completions of `llm` within `grammar`, one completion at a time.

        with processor:
            llm.create_completion(prompt, logits_processor=processor, max_tokens=None)

    After any fault it allows only an end token, in later completions too, until the error has been raised:
    on leaving or entering the `with` block, or by `raise_if_failed`.
    """

    def __init__(self, grammar: CompiledGrammar, llm: Llama, *, max_tokens: int | None = None) -> None:
        """With `max_tokens`, the text is a whole sentence by that many tokens."""
        if not isinstance(grammar, CompiledGrammar):
            raise ArgumentError(
                f"grammar must be a compiled grammar, not a {type(grammar).__name__}; see grammarc.compile"
            )
        if not is_llama(llm):
            raise ArgumentError(f"llm must be a llama_cpp.Llama, not a {type(llm).__name__}")
        self._llm: Any = llm
        self._check_no_drafts()
        check_open(llm)
        if (vocabulary := _vocabularies.get(llm)) is None:
            vocabulary = _vocabularies[llm] = Vocabulary.load(llm)
        self._grammar = grammar.for_vocabulary(vocabulary)
        if needed := set(vocabulary.end_tokens) - set(self._grammar.vocabulary.end_tokens):
            raise VocabularyError(
                f"the grammar has {vocabulary.decode([min(needed)])} in the middle of a text, but llama.cpp "
                "ends a completion there; use grammarc.generate, or a Matcher in a loop of your own"
            )
        self._max_tokens = max_tokens
        self._end_token = vocabulary.end_tokens[0]
        self._long_tokens = np.flatnonzero(np.diff(vocabulary.offsets) > _LONGEST_KEPT)
        self._suppressed_tokens = list(suppressed_tokens(llm))
        self._matcher = self._grammar.matcher(max_tokens=max_tokens)
        self._generation: object = None
        # The ids that `_matcher` has followed, prompt included; None before the first call.
        self._seen: NDArray[np.intc] | None = None
        self._error: BaseException | None = None

    def __call__(self, input_ids: NDArray[np.intc], scores: NDArray[np.float32]) -> NDArray[np.float32]:
        if self._error is None:
            try:
                self._follow(np.array(input_ids))
                return self._masked(scores)
            except BaseException as error:  # The hook would swallow even a KeyboardInterrupt.
                self._error = error
        ending = np.full(len(scores), -np.inf, np.float32)
        ending[self._end_token : self._end_token + 1] = 0
        _log.error("ending the completion, because its grammar cannot be enforced: %r", self._error)
        return ending

    @property
    def forced(self) -> bool:
        """Whether, in the last completion, `max_tokens` ruled out the likeliest token of the grammar."""
        return self._matcher.forced

    def raise_if_failed(self) -> None:
        """Raise the fault that ended a completion, if any. The processor can then be used again."""
        error, self._error = self._error, None
        if error is not None:
            self._seen = None
            raise error

    def __enter__(self) -> Self:
        self.raise_if_failed()
        self._seen = None
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.raise_if_failed()
        if kind is None and self._seen is None:
            raise ArgumentError(
                "the logits processor was never called, so nothing was constrained; pass it as "
                "logits_processor=processor (llama-cpp-python drops a list of processors when logit_bias "
                "is given), and read a stream inside the with block"
            )

    def __iter__(self) -> Iterator[Self]:
        """The hook iterates over what it is given, so a processor also serves as a list of itself."""
        yield self

    def extend(self, others: Iterable[Any]) -> list[Any]:
        """Internal: for `logit_bias`, llama-cpp-python goes on with what this returns; a list gives None."""
        return [*others, self]

    def _check_no_drafts(self) -> None:
        if self._llm.draft_model is not None:
            raise ModelError(
                "with a draft_model, llama-cpp-python does not show a logits processor which tokens were "
                "accepted; make the Llama without one"
            )

    def _follow(self, ids: NDArray[np.intc]) -> None:
        generation = running_generation("llama_cpp.")
        identity, seen = generation and generation.identity, self._seen
        if generation is not None and generation.model is not self._llm:
            self._end_token = generation.model.token_eos()
            raise ArgumentError("this logits processor was made for another Llama; make one for each")
        if seen is None or identity is not self._generation:
            self._begin(len(ids))
        elif np.array_equal(ids[: len(seen)], seen) and (generation or len(ids) <= len(seen) + 1):
            for token in ids[len(seen) :].tolist():
                if not self._matcher.advance(token):
                    raise ModelError(
                        f"token {token} was generated although the grammar forbids it; "
                        "put this logits processor after any that raise logits"
                    )
        elif generation is None:
            self._begin(len(ids))
        else:
            raise ModelError("the Llama's tokens changed during the completion; run one at a time on it")
        self._generation, self._seen = identity, ids

    def _begin(self, prompt_length: int) -> None:
        self._check_no_drafts()
        # The end token takes a place in the context too.
        room = max(self._llm.n_ctx() - prompt_length - 1, 0)
        try:
            budget = None if self._max_tokens is None else min(self._max_tokens, room)
            self._matcher = self._grammar.matcher(max_tokens=budget)
        except BudgetError as error:
            raise ModelError(
                f"the prompt is too long: its {prompt_length:,} tokens leave room for {room:,} more, "
                "which is too few for a sentence; shorten it, or raise n_ctx"
            ) from error

    def _masked(self, scores: NDArray[np.float32]) -> NDArray[np.float32]:
        masked = np.array(scores, np.float32)
        masked[self._suppressed_tokens] = -np.inf
        self._matcher.apply(masked)
        # With no finite logit, llama.cpp would sample any token at all.
        if not np.isfinite(masked.max()):
            raise ModelError(
                "the tokens that the grammar allows here have no usable logits: logit_bias, another "
                "processor or the model's file bans them all, the model gave NaN, "
                "or no token has a byte that the text needs"
            )
        masked[self._long_tokens] = -np.inf
        if masked.max() == -np.inf:
            raise ModelError(
                f"only a token of over {_LONGEST_KEPT} bytes can come next, and llama-cpp-python would "
                "drop it from the text; raise max_tokens, or use grammarc.generate"
            )
        return masked
