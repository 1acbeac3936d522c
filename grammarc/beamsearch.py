"""The look-ahead search, under the names that the `llama-cpp-beam-search` package gives it."""

from __future__ import annotations

import logging
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from grammarc.inference import AnyGrammar, compiled_for
from grammarc_runtime.base.arguments import whole_number
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.extras import import_extra
from grammarc_runtime.llama.model import Model, Prompt
from grammarc_runtime.search.look_ahead import RoundShape, look_ahead
from grammarc_runtime.search.options import checked_settings
from grammarc_runtime.search.running import plant_tree

if TYPE_CHECKING:
    from llama_cpp import Llama
    from llama_cpp.llama_grammar import LlamaGrammar

    from grammarc_runtime.masks.compiled import CompiledGrammar

__all__ = ["BeamSearchCompletion", "BeamSearchConfig"]

_FOLLOW = -1

_log = logging.getLogger(__name__)


@dataclass
class BeamSearchConfig:
    """The shape of each round's tree; docs/integrations.md has the rules."""

    top_k: int = 3
    max_depth: int = 4
    end_token: str | None = "\n"
    skip_tokens: int | None = 1
    oversample: int = 8129
    """Has no effect: the likeliest allowed tokens are found exactly."""
    k_progress: Sequence[int] | None = field(default_factory=lambda: [4, 2, _FOLLOW])
    length_cost: float = 0
    _: KW_ONLY
    max_nodes: int = 100_000
    """The most nodes that one round may decode."""

    def __post_init__(self) -> None:
        self.top_k = whole_number("top_k", self.top_k, _FOLLOW)
        if self.top_k == 0:
            raise ArgumentError("top_k must be at least 1, or -1 for the likeliest token alone, not 0")
        self.max_depth = whole_number("max_depth", self.max_depth)
        self.max_nodes = whole_number("max_nodes", self.max_nodes, 1)
        if self.skip_tokens is not None:
            self.skip_tokens = whole_number("skip_tokens", self.skip_tokens, 1)
        if not isinstance(self.end_token, str | None):
            raise ArgumentError(f"end_token must be text or None, not {self.end_token!r}")
        cost: Any = self.length_cost
        if not isinstance(cost, numbers.Real) or not abs(self.length_cost) < 1e300:
            raise ArgumentError(f"length_cost must be a finite number, not {cost!r}")
        if self.k_progress is not None:
            given = self.k_progress if isinstance(self.k_progress, Sequence) else ()
            counts = [whole_number("each entry of k_progress", count, _FOLLOW) for count in given]
            if not counts or 0 in counts:
                raise ArgumentError(
                    f"k_progress must be None, or a list of counts that are positive or -1, "
                    f"such as [4, 2, -1], not {self.k_progress!r}"
                )
            self.k_progress = counts


class BeamSearchCompletion:
    """Completes prompts with sentences of `grammar`. `config` may be changed between completions."""

    forced: bool = False
    """Whether `max_tokens` changed the last completion."""

    def __init__(
        self,
        model: Llama | Model,
        grammar: LlamaGrammar | AnyGrammar,
        config: BeamSearchConfig | None = None,
        loglevel: int | str = logging.INFO,
    ) -> None:
        """`grammar` may also be anything that `grammarc.generate` takes."""
        self.config = _checked_config(BeamSearchConfig() if config is None else config)
        try:
            _log.setLevel(loglevel)
        except (TypeError, ValueError):
            raise ArgumentError(f"loglevel must be a level such as logging.INFO, not {loglevel!r}") from None
        self._model = model if isinstance(model, Model) else Model(model)
        self._grammar = _compiled(grammar, self._model).for_vocabulary(self._model.vocabulary)

    def completion_beam_search(self, input_message: str, max_tokens: int = 128) -> str:
        """A whole sentence of at most `max_tokens` tokens that continues raw text, or BudgetError."""
        if not isinstance(input_message, str):
            raise ArgumentError(
                f"input_message must be a str, not a {type(input_message).__name__}; "
                "for chat messages, use completion_beam_search_messages"
            )
        return self._complete(input_message, max_tokens)

    def completion_beam_search_messages(
        self, messages: Sequence[Mapping[str, Any]], max_tokens: int = 128
    ) -> str:
        """`completion_beam_search` for chat messages, which go through the model's own template."""
        if isinstance(messages, str):
            raise ArgumentError("messages must be a list; for raw text, use completion_beam_search")
        return self._complete(messages, max_tokens)

    def _complete(self, prompt: Prompt, max_tokens: int) -> str:
        settings = checked_settings({"max_tokens": whole_number("max_tokens", max_tokens)})
        config = replace(_checked_config(self.config))
        tree = plant_tree(self._model.backend, self._grammar, self._model.prompt_tokens(prompt), settings)
        shape = RoundShape(
            counts=_counts_by_depth(config, tree.max_tokens),
            path_ending=(config.end_token or "").encode(errors="surrogatepass"),
            length_cost=config.length_cost,
            most_committed=None if config.k_progress else config.skip_tokens or 1,
            max_nodes=config.max_nodes,
        )
        result = self._model.scheduler.run(look_ahead(tree, shape, partial(_log.debug, "committed %r")))
        self.forced = result.forced
        _log.info("completed %r", result.text)
        if result.forced:
            _log.warning("the ending of %.60r was forced by max_tokens=%d; raise it", result.text, max_tokens)
        return result.text


def _checked_config(config: object) -> BeamSearchConfig:
    if not isinstance(config, BeamSearchConfig):
        raise ArgumentError(f"config must be a BeamSearchConfig, not a {type(config).__name__}")
    return config


def _compiled(grammar: Any, model: Model) -> CompiledGrammar:
    if isinstance(grammar, import_extra("llama_cpp").LlamaGrammar):
        return compiled_for(grammar._grammar, model.vocabulary, syntax="gbnf", start=grammar._root)
    return compiled_for(grammar, model.vocabulary)


def _counts_by_depth(config: BeamSearchConfig, max_tokens: int) -> list[int]:
    """How many children a node keeps, for each depth that is expanded. The last token may be an end token."""
    entries = config.k_progress or [max(config.top_k, 1)]
    counts = []
    for depth in range(max_tokens + 1):
        count = entries[min(depth, len(entries) - 1)]
        counts.append(max(count, 1))
        # The children of the nodes at max_depth are still expanded, and so are those that -1 chooses.
        if depth > config.max_depth and count != _FOLLOW:
            break
    return counts
