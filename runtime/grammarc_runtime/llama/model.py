"""The public handle on a llama.cpp model."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypeAlias

import numpy as np

from grammarc_runtime.base.arguments import token_id, whole_number
from grammarc_runtime.base.errors import ArgumentError, ModelError
from grammarc_runtime.base.extras import import_extra
from grammarc_runtime.llama.backend import LlamaBackend
from grammarc_runtime.llama.chat import ChatRenderer
from grammarc_runtime.llama.context import check_open
from grammarc_runtime.llama.log import quiet_log, reason
from grammarc_runtime.search.backend import Tokens
from grammarc_runtime.search.scheduler import Scheduler
from grammarc_runtime.tokens.vocabulary import Vocabulary

if TYPE_CHECKING:
    from llama_cpp import Llama

Prompt: TypeAlias = str | Sequence[Mapping[str, Any]] | Sequence[int]

# The length of the Llama's own context caps the size of a batch.
_ONE_BATCH = 512
# ggml's GGML_MAX_N_THREADS; and llama.cpp counts tokens and layers in 32 bits.
_MAX_THREADS, _MAX_COUNT = 512, 2**31 - 1


class Model:
    """A language model to search. One may be shared between threads, whose searches then share batches.

    Public: `load`, `vocabulary`, `path`, `close` and `with`. The rest is internal.
    """

    def __init__(self, llm: Llama) -> None:
        """Wrap a `llama_cpp.Llama`. Searches run in a context of their own, and leave its state alone."""
        library = import_extra("llama_cpp")
        if not isinstance(llm, library.Llama):
            raise ArgumentError(
                f"Model wraps a llama_cpp.Llama, not a {type(llm).__name__}; "
                "for a file or a hub id, use Model.load"
            )
        self._llm: Any = llm
        check_open(self._llm)
        if self._llm.model_params.vocab_only:
            raise ModelError(f"{self._llm.model_path} was loaded with vocab_only=True, so it has no weights")
        if library.llama_model_has_encoder(llm.model) or library.llama_model_is_diffusion(llm.model):
            raise ModelError(
                f"{self._llm.model_path} is an encoder or diffusion model; use a decoder-only one"
            )
        self._path = Path(self._llm.model_path).absolute()
        self._owns_llm = False
        self.backend = LlamaBackend(llm, self._llm.context_params.n_ctx)
        self.scheduler = Scheduler(self.backend)

    @classmethod
    def load(
        cls,
        source: str | os.PathLike[str],
        *,
        n_gpu_layers: int = 0,
        n_ctx: int | None = None,
        n_threads: int | None = None,
    ) -> Self:
        """Load a GGUF file, a hub GGUF (`owner/repo:Q4_0`), or a Llama-architecture folder or hub id.

        `n_ctx` bounds a prompt and its continuation together, by default to the length that the model was
        trained for. `n_gpu_layers=-1` offloads every layer.
        """
        from grammarc_runtime.sources.models import resolve_model

        if not isinstance(source, str | os.PathLike):
            raise ArgumentError(
                f"Model.load takes a path or a hub id, not a {type(source).__name__}; "
                "to wrap a llama_cpp.Llama, use Model(llm)"
            )
        n_gpu_layers = _setting("n_gpu_layers", n_gpu_layers, -1, _MAX_COUNT)
        n_ctx = 0 if n_ctx is None else _setting("n_ctx", n_ctx, 0, _MAX_COUNT)
        n_threads = None if n_threads is None else _setting("n_threads", n_threads, 1, _MAX_THREADS)
        library = import_extra("llama_cpp")
        path = resolve_model(source)
        with quiet_log() as errors:
            try:
                llm = library.Llama(
                    str(path),
                    n_gpu_layers=n_gpu_layers,
                    n_ctx=n_ctx or _ONE_BATCH,
                    n_threads=n_threads,
                    n_threads_batch=n_threads,
                    verbose=False,
                )
            except Exception as error:  # Llama raises ValueError, RuntimeError and Jinja's errors.
                raise ModelError(f"cannot load {path}{reason(errors) or f' ({error})'}") from None
            # Searches make a context of their own, so this one has only shown that `n_ctx` fits in memory.
            llm._ctx.close()
        # llama-cpp-python has defaults of its own for these, which override what the file says.
        defaults = library.llama_context_default_params()
        for name in ("flash_attn_type", "yarn_attn_factor", "yarn_beta_fast", "yarn_beta_slow"):
            setattr(llm.context_params, name, getattr(defaults, name))
        llm.context_params.n_ctx = n_ctx or library.llama_model_n_ctx_train(llm.model)
        model = cls(llm)
        model._owns_llm = True
        return model

    @property
    def vocabulary(self) -> Vocabulary:
        """The model's tokens, to compile a grammar for."""
        return self.backend.vocabulary

    @property
    def path(self) -> Path:
        """The GGUF file in use."""
        return self._path

    def close(self) -> None:
        """Free the memory now. A `Llama` that was wrapped stays open."""
        self.backend.close()
        if self._owns_llm:
            self._llm.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(
            "a Model cannot be pickled or copied; call Model.load(model.path) in each process"
        )

    def __repr__(self) -> str:
        return f"<Model {self._path}>"

    @cached_property
    def chat_renderer(self) -> ChatRenderer:
        return ChatRenderer(self._llm.metadata, self.backend.tokenizer)

    def prompt_tokens(self, prompt: Prompt, **variables: Any) -> Tokens:
        """Raw text, token ids, which are taken as they are, or messages, whose template gets `variables`."""
        given: Any = prompt
        if isinstance(given, str):
            return self.backend.tokenizer.raw_prompt(given)
        if not isinstance(given, list | tuple) or not given:
            raise ArgumentError(
                'the prompt must be a str, a list of messages such as [{"role": "user", "content": "Hello"}] '
                f"or a list of token ids, not {given!r:.60}"
            )
        if isinstance(given[0], int | np.integer):
            return tuple(token_id(token, len(self.vocabulary)) for token in given)
        return self.chat_renderer.render_chat(given, **variables)


def checked_model(model: object) -> Model:
    if not isinstance(model, Model):
        raise ArgumentError(
            f"model must be a grammarc.Model, not a {type(model).__name__}; "
            "use Model.load(path) or Model(llm)"
        )
    return model


def _setting(name: str, value: object, minimum: int, maximum: int) -> int:
    number = whole_number(name, value, minimum)
    if number > maximum:
        raise ArgumentError(f"{name} must be at most {maximum:,}, not {number:,}")
    return number
