"""The tokenizer of a `llama_cpp.Llama`, as llama.cpp itself reports it."""

import ctypes
import sys
from pathlib import Path
from typing import Any

from grammarc_runtime.sources.chat_templates import ChatTemplates, templates_in_metadata
from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.gguf_header import read_header
from grammarc_runtime.sources.gguf_tokens import check_tokenizer_kind, gguf_token_table
from grammarc_runtime.sources.token_table import CONTROL_TYPES, HARMONY_MARKERS, VocabularyParts

# The tokens that llama.cpp may report as text although the file marks them as control.
_OVERRIDDEN = frozenset(text.encode() for text in (*HARMONY_MARKERS, "</s>"))


def is_llama(source: object) -> bool:
    # Whoever holds a Llama has imported its package, so nothing needs importing here.
    llama_class = getattr(sys.modules.get("llama_cpp"), "Llama", None)
    return llama_class is not None and isinstance(source, llama_class)


def llama_chat_templates(llm: Any) -> ChatTemplates:
    _check_open(llm)
    return templates_in_metadata(llm.metadata, llm.model_path)


def llama_tokens(llm: Any) -> VocabularyParts:
    import llama_cpp

    _check_open(llm)
    check_tokenizer_kind(llm.metadata.get("tokenizer.ggml.model"), llm.model_path)
    vocab = llama_cpp.llama_model_get_vocab(llm.model)
    if vocab is None:
        raise SourceError(f"{llm.model_path} holds no tokenizer")
    pieces = _pieces(vocab, llama_cpp.llama_vocab_n_tokens(vocab))
    control_flags = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
    ends = [token for token in range(len(pieces)) if llama_cpp.llama_vocab_is_eog(vocab, token)]
    control = {*ends, *_control_in_file(Path(llm.model_path), pieces)}
    for token, piece in enumerate(pieces):
        if not piece and llama_cpp.llama_vocab_get_attr(vocab, token) & control_flags:
            control.add(token)
        elif piece.startswith(b"[EMPTY_") and piece == b"[EMPTY_%d]" % token:
            # llama.cpp's placeholders, here and below, are nothing that the model means to write.
            pieces[token] = b""
        elif b"[UNK_BYTE_0x" in piece:
            pieces[token] = llama_cpp.llama_vocab_get_text(vocab, token)
    special = {}
    for token in sorted(control):
        pieces[token] = b""
        if (text := llama_cpp.llama_vocab_get_text(vocab, token)) != b"[EMPTY_%d]" % token:
            special[text.decode(errors="replace")] = token
    return VocabularyParts(llm.model_path, pieces, ends, special)


def _check_open(llm: Any) -> None:
    if getattr(llm, "model", None) is None:
        raise SourceError("this Llama has been closed; load it again, or give the path of its GGUF file")


def _pieces(vocab: Any, size: int) -> list[bytes]:
    """`Llama.detokenize` would drop every piece longer than 32 bytes."""
    from llama_cpp import llama_token_to_piece

    buffer = ctypes.create_string_buffer(64)
    pieces = []
    for token in range(size):
        while (length := llama_token_to_piece(vocab, token, buffer, len(buffer), 0, False)) < 0:
            buffer = ctypes.create_string_buffer(-length)
        pieces.append(buffer.raw[:length])
    return pieces


def _control_in_file(path: Path, pieces: list[bytes]) -> list[int]:
    """The tokens that llama.cpp prints as text, but that the model's file marks as control."""
    doubtful = {token: piece.decode() for token, piece in enumerate(pieces) if piece in _OVERRIDDEN}
    if not doubtful:
        return []
    try:
        table = gguf_token_table(read_header(path))
        if len(table.texts) == len(pieces) and all(table.texts[t] == text for t, text in doubtful.items()):
            return [token for token in doubtful if table.types[token] in CONTROL_TYPES]
    except (OSError, SourceError):
        pass
    # The file has gone or changed since it was loaded. The safe guess keeps markers out of free text.
    return [token for token, text in doubtful.items() if text in HARMONY_MARKERS]
