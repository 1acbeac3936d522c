"""The look-ahead search, under the names that the `llama-cpp-beam-search` package gives it.

Each round grows a tree from the committed text, one batch a level, and commits its best path. Tokens come
from the masks of a matcher with a budget, so every path can be finished within `max_tokens`.
"""

from __future__ import annotations

import logging
import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from grammarc.inference import AnyGrammar, compiled_for
from grammarc_runtime.base.arguments import whole_number
from grammarc_runtime.base.errors import ArgumentError, LimitError
from grammarc_runtime.base.extras import import_extra
from grammarc_runtime.llama.model import Model, Prompt
from grammarc_runtime.search.backend import Backend, Logits, Request, Tokens
from grammarc_runtime.search.options import Settings, checked_settings
from grammarc_runtime.search.ranker import rank
from grammarc_runtime.search.running import plant_tree

if TYPE_CHECKING:
    from llama_cpp import Llama
    from llama_cpp.llama_grammar import LlamaGrammar

    from grammarc_runtime.masks.compiled import CompiledGrammar
    from grammarc_runtime.masks.matcher import Matcher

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
        self.top_k = whole_number("top_k", self.top_k, 1)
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
        backend = self._model.backend
        search = _LookAhead(backend, self._grammar, self._model.prompt_tokens(prompt), config, settings)
        with backend.lock:
            text = search.run().decode(errors="replace")
        _log.info("completed %r", text)
        return text


def _checked_config(config: object) -> BeamSearchConfig:
    if not isinstance(config, BeamSearchConfig):
        raise ArgumentError(f"config must be a BeamSearchConfig, not a {type(config).__name__}")
    return config


def _compiled(grammar: Any, model: Model) -> CompiledGrammar:
    if isinstance(grammar, import_extra("llama_cpp").LlamaGrammar):
        return compiled_for(grammar._grammar, model.vocabulary, syntax="gbnf", start=grammar._root)
    return compiled_for(grammar, model.vocabulary)


class _Node(NamedTuple):
    """`path` and `score` count from the round's root, and `text` from the start of the completion."""

    path: Tokens
    score: float
    text: bytes
    matcher: Matcher


class _LookAhead:
    def __init__(
        self,
        backend: Backend,
        grammar: CompiledGrammar,
        prompt: Tokens,
        config: BeamSearchConfig,
        settings: Settings,
    ) -> None:
        self._backend, self._prompt, self._config = backend, prompt, config
        self._tree = plant_tree(backend, grammar, prompt, settings)
        self._path_ending = (config.end_token or "").encode(errors="surrogatepass")
        self._counts = _counts_by_depth(config, self._tree.max_tokens)
        self._widest_level = min(math.prod(self._counts[:-1]), config.max_nodes)

    def run(self) -> bytes:
        config, matcher = self._config, self._tree.root.budgeted
        assert matcher is not None
        committed = _Node((), 0.0, b"", matcher)
        while not committed.matcher.is_finished:
            best = self._best_path(committed._replace(path=()))
            kept = best.path if config.k_progress else best.path[: config.skip_tokens or 1]
            for token in kept:
                committed = self._child(committed, token, 0.0)
            _log.debug("committed %r, from a path that scores %.3f", committed.text, best.score)
        return committed.text

    def _best_path(self, root: _Node) -> _Node:
        # The committed text joins the prompt, so each round decodes only what the one before it added.
        committed = root.matcher.tokens
        session = self._backend.open(
            self._prompt + committed,
            width=self._widest_level,
            max_tokens=min(len(self._counts) - 1, self._tree.max_tokens - len(committed)),
            reuse_prefix=bool(committed),
        )
        level, best, decoded = [root], None, 0
        while level:
            decoded += len(level)
            following = []
            for node, rows in zip(level, session.logits([Request(n.path) for n in level]), strict=True):
                for child in self._children(node, rows[0]):
                    if not self._is_leaf(child):
                        following.append(child)
                    elif best is None or child.score > best.score:
                        best = child
                self._check_size(decoded + len(following))
            level = following
            # Unless length is rewarded, a score only falls along a path.
            if best is not None and self._config.length_cost >= 0:
                level = [node for node in level if node.score > best.score]
        assert best is not None, "a mask with a budget is never empty"
        return best

    def _children(self, node: _Node, logits: Logits) -> Iterator[_Node]:
        ranking = rank(logits, self._tree.mask_of(node.matcher), self._counts[len(node.path)])
        for token, logprob in zip(ranking.tokens.tolist(), ranking.logprobs.tolist(), strict=True):
            yield self._child(node, token, logprob - self._config.length_cost)

    def _child(self, node: _Node, token: int, gain: float) -> _Node:
        vocabulary, matcher = self._tree.vocabulary, node.matcher.fork()
        if not matcher.advance(token):
            raise AssertionError(f"the matcher refused token {token}, which its mask allows")
        silent = matcher.is_finished and not node.matcher.names_end_token(token)
        piece = b"" if silent else vocabulary.pieces[token] or vocabulary.spellings.get(token, b"")
        return _Node((*node.path, token), node.score + gain, node.text + piece, matcher)

    def _is_leaf(self, node: _Node) -> bool:
        ends_path = bool(self._path_ending) and node.text.endswith(self._path_ending)
        return ends_path or node.matcher.is_finished or len(node.path) == len(self._counts)

    def _check_size(self, nodes: int) -> None:
        if nodes > self._config.max_nodes:
            raise LimitError(
                f"one round of the search needs more than max_nodes = {self._config.max_nodes:,}; lower "
                "max_depth, top_k or k_progress, or raise the limit with BeamSearchConfig(max_nodes=N)"
            )


def _counts_by_depth(config: BeamSearchConfig, max_tokens: int) -> list[int]:
    """How many children a node keeps, for each depth that is expanded. The last token may be an end token."""
    entries = config.k_progress or [config.top_k]
    counts: list[int] = []
    # The children of the nodes at max_depth are still expanded.
    for depth in range(min(config.max_depth + 1, max_tokens) + 1):
        count = entries[min(depth, len(entries) - 1)]
        if count == _FOLLOW:
            return counts + [1] * (max_tokens + 1 - depth)
        counts.append(count)
    return counts
