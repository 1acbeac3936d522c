"""The tokenizer that a GGUF file's metadata describes."""

from collections.abc import Callable

import numpy as np

from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.gguf_header import Header
from grammarc_runtime.sources.token_table import (
    FILL_IN_SPELLINGS,
    TokenTable,
    TokenType,
    byte_level_bytes,
    literal_bytes,
    sentencepiece_bytes,
)

# The kinds of tokenizer that are read, each with the end token that llama.cpp assumes if none is named.
_DEFAULT_END = {"llama": 2, "gpt2": 11, "gemma4": None}
_OTHER_KINDS = {"bert": "WordPiece", "t5": "Unigram", "rwkv": "RWKV", "plamo2": "PLaMo", "plamo3": "PLaMo"}
# Pre-tokenizers of BPE files whose tokens are not written in the byte alphabet.
_DECODERS: dict[str, Callable[[str], bytes]] = {
    "domyn-small": sentencepiece_bytes,
    "gemma4": sentencepiece_bytes,
    "granite-embed-multi-311m": sentencepiece_bytes,
    "mmbert": sentencepiece_bytes,
    "sarvam-moe": sentencepiece_bytes,
    "soprano": literal_bytes,
}
_OLD_ROLE_NAMES = {"fim_pre": "prefix", "fim_suf": "suffix", "fim_mid": "middle"}


def check_tokenizer_kind(kind: str | None, label: str) -> str:
    if kind in (None, "none", "no_vocab"):
        raise SourceError(
            f"{label} holds no tokenizer; give the model's own file (the first part, if it is split), "
            f"not an adapter or a projector"
        )
    if kind not in _DEFAULT_END:
        name = f"{_OTHER_KINDS[kind]} ({kind!r})" if kind in _OTHER_KINDS else repr(kind)
        raise SourceError(
            f"{label} has a {name} tokenizer; "
            f"only byte-level BPE and SentencePiece with byte fallback are read"
        )
    return kind


def gguf_token_table(header: Header) -> TokenTable:
    kind = check_tokenizer_kind(header.get("tokenizer.ggml.model", str), header.label)
    texts = header.get("tokenizer.ggml.tokens", list)
    if not texts:
        raise SourceError(f"{header.label} is damaged: it lists no tokens")
    if "\0" in "".join(texts):
        # llama.cpp reads each token as a C string.
        texts = [text.partition("\0")[0] for text in texts]
    types = header.get("tokenizer.ggml.token_type", np.ndarray, np.full(len(texts), TokenType.NORMAL))
    if len(types) < len(texts) or types.dtype.kind not in "iu":
        raise SourceError(f"{header.label} is damaged: it lacks a type for each of its {len(texts):,} tokens")

    def named(role: str, default: int | None = None) -> int | None:
        candidates = (header.get(f"tokenizer.ggml.{role}_token_id", int), default)
        return next((token for token in candidates if token is not None and 0 <= token < len(texts)), None)

    pre_tokenizer = header.get("tokenizer.ggml.pre", str)
    ends = [named("eos", _DEFAULT_END[kind]), named("eot"), named("eom")]
    if pre_tokenizer == "flint":
        ends += [texts.index(text) for text in ("<|user|>", "<|observation|>") if text in texts]
    roles = {role: named(_OLD_ROLE_NAMES.get(role, role), named(role)) for role in FILL_IN_SPELLINGS}
    return TokenTable(
        header.label,
        texts,
        types[: len(texts)].tolist(),
        _DECODERS.get(pre_tokenizer, byte_level_bytes) if kind == "gpt2" else sentencepiece_bytes,
        [token for token in ends if token is not None],
        {role: token for role, token in roles.items() if token is not None},
    )
