"""Logits processors for other libraries' decoding loops. Importing them imports neither library."""

from grammarc_runtime.processors.for_llama import LlamaLogitsProcessor
from grammarc_runtime.processors.for_transformers import TransformersLogitsProcessor

__all__ = ["LlamaLogitsProcessor", "TransformersLogitsProcessor"]
