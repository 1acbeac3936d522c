"""What llama.cpp itself says of a GGUF file's tokens, asked without any of grammarc's code."""

import ctypes
from contextlib import closing

import llama_cpp


def open_llama(path, **options):
    return closing(llama_cpp.Llama(str(path), verbose=False, n_threads=1, n_threads_batch=1, **options))


def bytes_and_end_tokens(llm):
    vocab, buffer = llama_cpp.llama_model_get_vocab(llm.model), ctypes.create_string_buffer(1024)
    pieces = []
    for token in range(llm.n_vocab()):
        length = llama_cpp.llama_token_to_piece(vocab, token, buffer, len(buffer), 0, False)
        pieces.append(buffer.raw[:length])
    return pieces, tuple(token for token in range(len(pieces)) if llama_cpp.llama_vocab_is_eog(vocab, token))


def all_bytes(vocabulary):
    return [vocabulary.token_bytes(token) for token in range(len(vocabulary))]
