"""The dimensions and position encoding that a Llama model's `config.json` gives."""

import math
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.folders import Folder

USE_A_GGUF = "use a GGUF file of this model (owner/repo:Q4_0), or make one with llama.cpp's converter"
_MAX_LAYERS = 512  # llama.cpp aborts beyond this
# Dynamic scaling changes nothing within the model's own context length.
_ROPE_KINDS = ("default", "dynamic", "linear", "llama3", "yarn")
# The values that llama.cpp's YaRN uses.
_YARN_DEFAULTS = {
    "beta_fast": 32,
    "beta_slow": 1,
    "truncate": True,
    "attention_factor": None,
    "mscale": None,
    "mscale_all_dim": None,
}


class LlamaConfig:
    """Refuses whatever llama.cpp's Llama would compute differently. Defaults are those of transformers."""

    def __init__(self, folder: Folder) -> None:
        self._label = f"{folder.label}/config.json"
        config = folder.json("config.json")
        self._check_architecture(config)
        self.vocabulary_size = self._count(config, "vocab_size")
        self.layers = self._count(config, "num_hidden_layers", most=_MAX_LAYERS)
        self.width = self._count(config, "hidden_size")
        self.feed_forward = self._count(config, "intermediate_size")
        self.heads = self._count(config, "num_attention_heads")
        self.key_heads = self._count(config, "num_key_value_heads", self.heads)
        self.head_size = self._count(config, "head_dim", self.width // self.heads, most=1 << 16)
        if self.heads % self.key_heads or self.head_size % 2:
            raise SourceError(
                f"{self._label}: num_key_value_heads must divide num_attention_heads, "
                f"and head_dim must be even"
            )
        self.tied_embeddings = bool(config.get("tie_word_embeddings"))
        self.attention_bias = bool(config.get("attention_bias"))
        self.feed_forward_bias = bool(config.get("mlp_bias"))
        self._context_length = self._count(config, "max_position_embeddings", 2048)
        self._epsilon = self._positive(config, "rms_norm_eps", 1e-6)
        self._read_rope(config)

    def write(self, writer: gguf.GGUFWriter) -> None:
        writer.add_vocab_size(self.vocabulary_size)
        writer.add_block_count(self.layers)
        writer.add_context_length(self._context_length)
        writer.add_embedding_length(self.width)
        writer.add_feed_forward_length(self.feed_forward)
        writer.add_head_count(self.heads)
        writer.add_head_count_kv(self.key_heads)
        writer.add_key_length(self.head_size)
        writer.add_value_length(self.head_size)
        writer.add_layer_norm_rms_eps(self._epsilon)
        writer.add_rope_dimension_count(self.head_size)
        writer.add_rope_freq_base(self._rope_base)
        if self._rope_kind in ("linear", "yarn"):
            writer.add_rope_scaling_type(gguf.RopeScalingType(self._rope_kind))
            writer.add_rope_scaling_factor(self._rope_factor)
            writer.add_rope_scaling_orig_ctx_len(self._original_length)

    def rope_divisors(self) -> NDArray[np.float32] | None:
        """Llama 3 slows the rotations of long wavelength, keeps the short ones, and blends those between."""
        if self._rope_kind != "llama3":
            return None
        frequencies = self._rope_base ** (-np.arange(0, self.head_size, 2) / self.head_size)
        turns = self._original_length * frequencies / (2 * math.pi)
        low, high = self._blended_turns
        kept = np.clip((turns - low) / (high - low), 0, 1)
        return np.asarray(1 / (kept + (1 - kept) / self._rope_factor), np.float32)

    def _check_architecture(self, config: dict[str, Any]) -> None:
        names = config.get("architectures") or [config.get("model_type")]
        if names not in (["LlamaForCausalLM"], ["LLaMAForCausalLM"], ["llama"]):
            name = names[0] if isinstance(names, list) else names
            raise SourceError(
                f"{self._label} names the architecture {name!r}, "
                f"and only LlamaForCausalLM is converted; {USE_A_GGUF}"
            )
        if config.get("quantization_config"):
            raise self._unsupported("a quantization_config")
        if (activation := config.get("hidden_act", "silu")) not in ("silu", "swish"):
            raise self._unsupported(f"the activation {activation!r}")
        if config.get("rope_interleaved"):
            raise self._unsupported("rope_interleaved")

    def _read_rope(self, config: dict[str, Any]) -> None:
        scaling = config.get("rope_scaling") or config.get("rope_parameters") or {}
        if not isinstance(scaling, dict):
            raise self._unsupported(f"the rope scaling {scaling!r}")
        rope = config | scaling
        self._rope_kind = scaling.get("rope_type") or scaling.get("type") or "default"
        if self._rope_kind not in _ROPE_KINDS:
            raise self._unsupported(f"the rope scaling {self._rope_kind!r}")
        for key, usual in {
            "partial_rotary_factor": 1,
            **(_YARN_DEFAULTS if self._rope_kind == "yarn" else {}),
        }.items():
            if rope.get(key) not in (None, usual):
                raise self._unsupported(f"a {key} of {rope[key]!r}")
        self._rope_base = self._positive(rope, "rope_theta", 10000.0)
        self._rope_factor = self._positive(scaling, "factor", 1.0 if self._rope_kind == "default" else None)
        self._original_length = self._count(rope, "original_max_position_embeddings", self._context_length)
        if self._rope_kind == "llama3":
            low, high = (self._positive(scaling, f"{end}_freq_factor") for end in ("low", "high"))
            if low >= high:
                raise SourceError(f"{self._label}: low_freq_factor must be below high_freq_factor")
            self._blended_turns = low, high

    def _count(
        self, values: dict[str, Any], key: str, default: int | None = None, most: int = 2**31 - 1
    ) -> int:
        value = default if values.get(key) is None else values[key]
        if type(value) is not int or not 0 < value <= most:
            raise SourceError(
                f"{self._label}: {key} must be a whole number from 1 to {most:,}, not {value!r}"
            )
        return value

    def _positive(self, values: dict[str, Any], key: str, default: float | None = None) -> float:
        value = default if values.get(key) is None else values[key]
        if not isinstance(value, int | float) or not 0 < value < 1e38:
            raise SourceError(f"{self._label}: {key} must be a positive number, not {value!r}")
        return float(value)

    def _unsupported(self, feature: str) -> SourceError:
        return SourceError(f"{self._label} has {feature}, which cannot be converted; {USE_A_GGUF}")
