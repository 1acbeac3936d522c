"""A llama.cpp context of our own on the user's model: the only place that decodes or edits a KV cache.

llama.cpp aborts the process on many bad arguments, and silently gives wrong logits on others. So this class
checks every id, works out positions itself, splits long batches, and forks whole sequences only, which
is also all that sliding-window, recurrent and hybrid models support. The caller holds the model's lock.
"""

from __future__ import annotations

import ctypes
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from grammarc_runtime.base.errors import ModelError
from grammarc_runtime.base.extras import import_extra
from grammarc_runtime.llama.log import quiet_log, reason
from grammarc_runtime.search.backend import Logits, Tokens

MAX_SEQUENCES = 256
_NO_ROOM = 1


class CacheFull(ModelError):
    """The KV cache has too few free cells. The sequences are left in an unknown state."""


class Extension(NamedTuple):
    """Tokens to append to a sequence, and for how many of the last of them to return logits."""

    sequence: int
    tokens: Tokens
    rows: int


def check_open(llm: Any) -> None:
    if llm.model is None:
        raise ModelError("the model has been closed; load it again")


class Context:
    def __init__(self, llm: Any, *, sequences: int, cells: int) -> None:
        check_open(llm)
        if not 1 <= sequences <= MAX_SEQUENCES:
            raise ModelError(f"llama.cpp runs 1 to {MAX_SEQUENCES} sequences at once, not {sequences}")
        self._library = library = import_extra("llama_cpp")
        self.sequences = sequences
        self.cells = max(cells, MAX_SEQUENCES)
        with quiet_log() as errors:
            self._pointer = library.llama_init_from_model(llm.model, self._parameters(llm))
        if self._pointer is None:
            raise ModelError(
                f"cannot make a context of {self.cells:,} tokens for {sequences} sequences{reason(errors)}; "
                "use fewer beams, a smaller max_tokens or a shorter prompt"
            )
        # The finalizer holds `llm`, so that the weights outlive the context.
        self.free = weakref.finalize(self, _free, library, self._pointer, llm)
        self._memory = library.llama_get_memory(self._pointer)
        if self._memory is None:
            self.free()
            raise ModelError(f"{llm.model_path} is an embedding model, which cannot generate text")
        self._apply_lora(llm)
        self._vocabulary_size: int = llm.n_vocab()
        self._window: int = library.llama_model_n_swa(llm.model)
        self._batch_size: int = library.llama_n_batch(self._pointer)
        self._lengths = [0] * sequences
        self._ids = [ctypes.pointer(ctypes.c_int32(sequence)) for sequence in range(sequences)]
        self._batch = library.llama_batch(
            token=(ctypes.c_int32 * self._batch_size)(),
            pos=(ctypes.c_int32 * self._batch_size)(),
            n_seq_id=(ctypes.c_int32 * self._batch_size)(*[1] * self._batch_size),
            seq_id=(ctypes.POINTER(ctypes.c_int32) * self._batch_size)(),
            logits=(ctypes.c_int8 * self._batch_size)(),
        )

    def _parameters(self, llm: Any) -> Any:
        parameters = type(llm.context_params).from_buffer_copy(llm.context_params)
        parameters.n_ctx = self.cells
        parameters.n_seq_max = self.sequences
        parameters.n_batch = max(parameters.n_batch, self.sequences)
        parameters.n_ubatch = max(parameters.n_ubatch, self.sequences)
        parameters.n_outputs_max = 0  # As many as a batch has tokens.
        # Forks share cells only in a unified cache, and a sliding window recycles shared cells wrongly.
        parameters.kv_unified = parameters.swa_full = True
        parameters.embeddings = False
        parameters.pooling_type = self._library.LLAMA_POOLING_TYPE_NONE
        parameters.attention_type = self._library.LLAMA_ATTENTION_TYPE_CAUSAL
        return parameters

    def _apply_lora(self, llm: Any) -> None:
        """An adapter belongs to a context, so without this ours would run the base model."""
        if llm._lora_adapter is None:
            return
        adapters = (self._library.llama_adapter_lora_p_ctypes * 1)(llm._lora_adapter)
        with quiet_log() as errors:
            scales = (ctypes.c_float * 1)(llm.lora_scale)
            if self._library.llama_set_adapters_lora(self._pointer, adapters, 1, scales):
                self.free()
                raise ModelError(f"cannot apply the LoRA adapter {llm.lora_path}{reason(errors)}")

    def clear(self) -> None:
        self._check()
        self._library.llama_memory_clear(self._memory, False)
        self._lengths = [0] * self.sequences

    def truncate(self, sequence: int, length: int) -> bool:
        """Keep the first `length` tokens, or refuse. A recurrent model can keep only all or none."""
        self._check(sequence)
        if length < self._lengths[sequence]:
            # Cells that have left a sliding window may have been reused, and llama.cpp would not object.
            first_held = self._library.llama_memory_seq_pos_min(self._memory, sequence)
            if length and first_held > max(length - self._window, 0):
                return False
            if not self._library.llama_memory_seq_rm(self._memory, sequence, length or -1, -1):
                return False
            self._lengths[sequence] = length
        return True

    def drop(self, sequence: int) -> None:
        if not self.truncate(sequence, 0):
            raise ModelError("llama.cpp refused to drop a sequence, so this model cannot be searched")

    def fork(self, source: int, target: int) -> None:
        self._check(source, target)
        if source != target:
            # Copying onto a sequence that holds tokens would merge the two histories.
            self.drop(target)
            self._library.llama_memory_seq_cp(self._memory, source, target, -1, -1)
            self._lengths[target] = self._lengths[source]

    def extend(self, extensions: Sequence[Extension]) -> Logits:
        """Decode, in one batch if it fits, and return the rows asked for, in order, in a new array."""
        self._check(*(extension.sequence for extension in extensions))
        for extension in extensions:
            if not all(0 <= token < self._vocabulary_size for token in extension.tokens):
                raise ModelError(f"a token id is outside the model's {self._vocabulary_size:,} tokens")
        entries = []
        for sequence, tokens, rows in extensions:
            start = self._lengths[sequence]
            self._lengths[sequence] = end = start + len(tokens)
            entries += [(token, at, sequence, at >= end - rows) for at, token in enumerate(tokens, start)]
        logits = np.empty((sum(entry[3] for entry in entries), self._vocabulary_size), dtype=np.float32)
        filled = 0
        for start in range(0, len(entries), self._batch_size):
            if rows := self._decode(entries[start : start + self._batch_size]):
                # llama.cpp's own buffer is overwritten by the next decode, and freed with the model.
                target = logits[filled : filled + rows]
                ctypes.memmove(target.ctypes.data, self._logits_pointer(), target.nbytes)
                filled += rows
        return logits

    def _decode(self, entries: list[tuple[int, int, int, bool]]) -> int:
        batch = self._batch
        batch.n_tokens = len(entries)
        tokens, positions, ids, wanted = batch.token, batch.pos, batch.seq_id, batch.logits
        for index, (token, position, sequence, scored) in enumerate(entries):
            tokens[index], positions[index], wanted[index] = token, position, scored
            ids[index] = self._ids[sequence]
        with quiet_log() as errors:
            status = self._library.llama_decode(self._pointer, batch)
        if status == _NO_ROOM:
            raise CacheFull(f"the KV cache of {self.cells:,} tokens is full")
        if status != 0:
            raise ModelError(f"llama_decode failed with status {status}{reason(errors)}")
        return sum(entry[3] for entry in entries)

    def _logits_pointer(self) -> Any:
        if pointer := self._library.llama_get_logits(self._pointer):
            return pointer
        raise ModelError("the model gave no logits, so it cannot generate text")

    def _check(self, *sequences: int) -> None:
        if not self.free.alive:
            raise ModelError("the model has been closed; load it again")
        for sequence in sequences:
            if not 0 <= sequence < self.sequences:
                raise ModelError(f"sequence {sequence} is outside 0 to {self.sequences - 1}")


def _free(library: Any, pointer: Any, _owner: Any) -> None:
    with quiet_log():
        library.llama_free(pointer)
