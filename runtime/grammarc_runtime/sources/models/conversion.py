"""Converts a Llama model from safetensors to GGUF, holding one tensor in memory at a time."""

import math
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.base.progress import progress_bar
from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.folders import Folder
from grammarc_runtime.sources.models.llama_config import USE_A_GGUF, LlamaConfig
from grammarc_runtime.sources.models.tokenizer import TokenizerMetadata
from grammarc_runtime.sources.models.weights import StoredTensor, stored_tensors
from grammarc_runtime.sources.tokenizer_json import TOKENIZER_FILE, TokenizerFiles

_OUTPUT = "lm_head.weight"


@dataclass(frozen=True, slots=True)
class _Tensor:
    """`rotated_heads` is the number of heads of a query or key projection, and 0 for any other tensor."""

    source_name: str
    name: str
    shape: tuple[int, ...]
    rotated_heads: int = 0


class Conversion:
    """Construction checks the model and fetches its files. The weights come last, after cheap refusals."""

    def __init__(self, folder: Folder) -> None:
        self._label = folder.label
        self._config = LlamaConfig(folder)
        if TOKENIZER_FILE not in folder.names:
            raise SourceError(
                f"{folder.label} has no {TOKENIZER_FILE}; "
                f"`save_pretrained` on its transformers tokenizer writes one"
            )
        self._tokenizer = TokenizerMetadata(TokenizerFiles(folder), self._config.vocabulary_size)
        self._stored = stored_tensors(folder)
        self._tensors = list(_expected_tensors(self._config, _OUTPUT in self._stored))
        self._check_tensors()

    def write(self, path: Path) -> None:
        divisors = self._config.rope_divisors()
        with closing(gguf.GGUFWriter(path, "llama")) as writer:
            self._config.write(writer)
            self._tokenizer.write(writer)
            for tensor in self._tensors:
                number_type = _written_type(self._stored[tensor.source_name])
                size = math.prod(tensor.shape) * number_type.itemsize
                writer.add_tensor_info(tensor.name, tensor.shape, number_type, size)
            if divisors is not None:
                writer.add_tensor_info("rope_freqs.weight", divisors.shape, divisors.dtype, divisors.nbytes)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            with progress_bar(f"Converting {self._label}", len(self._tensors), "tensors") as bar:
                for tensor in self._tensors:
                    writer.write_tensor_data(self._values(tensor))
                    bar.update()
            if divisors is not None:
                writer.write_tensor_data(divisors)

    def _check_tensors(self) -> None:
        for tensor in self._tensors:
            if (stored := self._stored.get(tensor.source_name)) is None:
                raise SourceError(
                    f"{self._label} lacks the tensor {tensor.source_name}, which config.json implies"
                )
            if stored.shape != tensor.shape:
                raise SourceError(
                    f"{self._label}: {tensor.source_name} has the shape {stored.shape}, "
                    f"but config.json implies {tensor.shape}"
                )
        # Some files also store the rotary frequencies, which follow from the config.
        known = {tensor.source_name for tensor in self._tensors}
        for name in self._stored:
            if name not in known and not name.endswith("rotary_emb.inv_freq"):
                raise SourceError(
                    f"{self._label} has the tensor {name!r}, which a Llama does not; {USE_A_GGUF}"
                )

    def _values(self, tensor: _Tensor) -> NDArray[Any]:
        stored = self._stored[tensor.source_name]
        with np.errstate(over="ignore", invalid="ignore"):
            values = stored.read().astype(_written_type(stored), copy=False)
        if not np.isfinite(values).all():
            raise SourceError(
                f"{self._label}: {tensor.source_name} has values that are not finite as {values.dtype}; "
                f"{USE_A_GGUF}"
            )
        if tensor.rotated_heads:
            # transformers rotates row i of a head with row i + half; llama.cpp rotates neighbouring rows.
            halves = values.reshape(tensor.rotated_heads, 2, self._config.head_size // 2, -1)
            values = halves.swapaxes(1, 2).reshape(tensor.shape)
        return values


def _written_type(stored: StoredTensor) -> np.dtype[Any]:
    """llama.cpp needs vectors in float32, and on most processors runs float16 faster than bfloat16."""
    return np.dtype(np.float32 if stored.number_type == "F32" or len(stored.shape) == 1 else np.float16)


def _expected_tensors(config: LlamaConfig, stores_output: bool) -> Iterator[_Tensor]:
    width, hidden = config.width, config.feed_forward
    queries, keys = config.heads * config.head_size, config.key_heads * config.head_size
    yield _Tensor("model.embed_tokens.weight", "token_embd.weight", (config.vocabulary_size, width))
    yield _Tensor("model.norm.weight", "output_norm.weight", (width,))
    if stores_output or not config.tied_embeddings:
        yield _Tensor(_OUTPUT, "output.weight", (config.vocabulary_size, width))
    attention, feed_forward = config.attention_bias, config.feed_forward_bias
    # The weights of each layer, and whether each has a bias.
    parts = [
        (_Tensor("input_layernorm", "attn_norm", (width,)), False),
        (_Tensor("post_attention_layernorm", "ffn_norm", (width,)), False),
        (_Tensor("self_attn.q_proj", "attn_q", (queries, width), rotated_heads=config.heads), attention),
        (_Tensor("self_attn.k_proj", "attn_k", (keys, width), rotated_heads=config.key_heads), attention),
        (_Tensor("self_attn.v_proj", "attn_v", (keys, width)), attention),
        (_Tensor("self_attn.o_proj", "attn_output", (width, queries)), attention),
        (_Tensor("mlp.gate_proj", "ffn_gate", (hidden, width)), feed_forward),
        (_Tensor("mlp.up_proj", "ffn_up", (hidden, width)), feed_forward),
        (_Tensor("mlp.down_proj", "ffn_down", (width, hidden)), feed_forward),
    ]
    for layer in range(config.layers):
        for part, has_bias in parts:
            source, name = f"model.layers.{layer}.{part.source_name}", f"blk.{layer}.{part.name}"
            yield _Tensor(f"{source}.weight", f"{name}.weight", part.shape, part.rotated_heads)
            if has_bias:
                yield _Tensor(f"{source}.bias", f"{name}.bias", part.shape[:1], part.rotated_heads)
