"""The GGUF reader, from a file's bytes to a vocabulary and a chat template."""

from __future__ import annotations

import struct
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from grammarc_fuzz.targets.target import Target, words
from grammarc_runtime.sources import read_chat_template
from grammarc_runtime.tokens.vocabulary import Vocabulary

_UINT32, _INT32, _STRING, _ARRAY = 4, 5, 8, 9


def check_vocabulary_file(name: str, data: bytes) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(data)
        vocabulary = Vocabulary.load(path)
        read_chat_template(path)
    vocabulary.decode(range(len(vocabulary)))
    for token in (*vocabulary.end_tokens, *vocabulary.special_tokens.values()):
        assert not vocabulary.token_bytes(token), f"the control token {token} has text"


class _Encoded(NamedTuple):
    type_code: int
    data: bytes


def _encoded(value: Any) -> _Encoded:
    if isinstance(value, str):
        return _Encoded(_STRING, struct.pack("<Q", len(value.encode())) + value.encode())
    if isinstance(value, int):
        return _Encoded(_UINT32, struct.pack("<I", value))
    kind = _STRING if isinstance(value[0], str) else _INT32
    return _Encoded(
        _ARRAY, struct.pack("<IQ", kind, len(value)) + b"".join(_encoded(item).data for item in value)
    )


def _file(**tokenizer: Any) -> bytes:
    metadata = {f"tokenizer.ggml.{key}": value for key, value in tokenizer.items()}
    metadata["tokenizer.chat_template"] = "{{ messages }}"
    data = b"GGUF" + struct.pack("<IQQ", 3, 1, len(metadata))
    for key, value in metadata.items():
        kind, encoded = _encoded(value)
        data += _encoded(key).data + struct.pack("<I", kind) + encoded
    return data + _encoded("weight").data + struct.pack("<IQIQ", 1, 32, 0, 0)


def _seeds() -> list[bytes]:
    pieces = ["<unk>", "<s>", "</s>", "<0x41>", "▁a", "<|user|>"]
    merged = [
        "a",
        "Ġb",
        "Ã©",
        "<|endoftext|>",
        "<|im_end|>",
        "<|fim_pad|>",
        "<|end|>",
        "<|call|>",
        "<|return|>",
    ]
    return [
        _file(model="llama", tokens=pieces, token_type=[2, 3, 3, 6, 1, 4]),
        _file(model="gemma4", tokens=pieces, token_type=[2, 3, 3, 6, 5, 4], eos_token_id=2, eot_token_id=5),
        _file(model="gpt2", pre="flint", tokens=merged, token_type=[1] * 3 + [3] * 6, merges=["a b"]),
        _file(model="gpt2", pre="soprano", tokens=merged, eos_token_id=3, fim_pad_token_id=5),
    ]


GGUF = Target(
    partial(check_vocabulary_file, "model.gguf"),
    _seeds,
    [
        *(struct.pack("<I", number) for number in (*range(14), 2**31, 2**32 - 1)),
        *words("<0x <0xZZ> gpt2 bert llama gemma4 </s> <eos> eom eot"),
        b"\xed\xa0\x80",
    ],
)
