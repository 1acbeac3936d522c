"""The reader of Mistral's `tekken.json`."""

from __future__ import annotations

import json
from base64 import b64encode
from functools import partial

from grammarc_fuzz.targets.gguf_file import check_vocabulary_file
from grammarc_fuzz.targets.target import Target, words


def _seeds() -> list[bytes]:
    pieces = [b"a", b" b", b"\xe2", b"</s>"]
    vocab = [{"rank": rank, "token_bytes": b64encode(piece).decode()} for rank, piece in enumerate(pieces)]
    special = [{"rank": rank, "token_str": text} for rank, text in enumerate(["<unk>", "</s>", "[ARGS]"])]
    files = [
        {"config": {"default_vocab_size": 24, "default_num_special_tokens": 20}, "vocab": vocab},
        {
            "config": {"default_vocab_size": 7, "default_num_special_tokens": 4},
            "vocab": vocab,
            "special_tokens": special,
        },
    ]
    return [json.dumps(file).encode() for file in files]


TEKKEN = Target(
    partial(check_vocabulary_file, "tekken.json"),
    _seeds,
    words(r'null true [] {} -1 1e9 "" = \ud800 é </s> 0'),
)
