"""Reads a vocabulary or a chat template from a file, a folder, the hub or a loaded model."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from grammarc_runtime.base.errors import VocabularyError
from grammarc_runtime.sources.chat_templates import ChatTemplates, chosen_template, templates_in_metadata
from grammarc_runtime.sources.errors import SourceError, reported_as
from grammarc_runtime.sources.folders import Folder, gguf_parts
from grammarc_runtime.sources.gguf_header import MAGIC, Header, describe_foreign_file, read_header
from grammarc_runtime.sources.gguf_tokens import gguf_token_table
from grammarc_runtime.sources.live_llama import is_llama, llama_chat_templates, llama_tokens
from grammarc_runtime.sources.live_transformers import live_files, mistral_file
from grammarc_runtime.sources.names import open_source
from grammarc_runtime.sources.tekken import TEKKEN_FILE, tokenizer_files
from grammarc_runtime.sources.token_table import VocabularyParts
from grammarc_runtime.sources.tokenizer_json import TOKENIZER_FILE, TokenizerFiles
from grammarc_runtime.tokens.vocabulary import Vocabulary

__all__ = ["read_chat_template", "read_vocabulary"]


def read_vocabulary(source: Any, end_tokens: Iterable[int | str] | None = None) -> Vocabulary:
    """`end_tokens`, as ids or spellings, replaces the end tokens that the source implies."""
    with reported_as(VocabularyError):
        if (held := _held_vocabulary(source)) is not None:
            if end_tokens is None:
                return held
            tokens = VocabularyParts(
                "the vocabulary", held.pieces, list(held.end_tokens), dict(held.special_tokens)
            )
        elif is_llama(source):
            tokens = llama_tokens(source)
        else:
            with _open_tokenizer(source) as tokenizer:
                table = gguf_token_table(tokenizer) if isinstance(tokenizer, Header) else tokenizer.table
                tokens = table.tokens()
    return Vocabulary(
        tokens.pieces, end_tokens=_choose_ends(tokens, end_tokens), special_tokens=tokens.special_tokens
    )


def read_chat_template(source: Any, *, with_tools: bool = False) -> str | None:
    """The Jinja source of the template that the model's prompts would use. A bare `Vocabulary` has none."""
    with reported_as(VocabularyError):
        return chosen_template(_chat_templates(source), with_tools=with_tools)


def _chat_templates(source: Any) -> ChatTemplates:
    if is_llama(source):
        return llama_chat_templates(source)
    if _held_vocabulary(source) is not None:
        model_file = getattr(source, "path", None)
        return {} if model_file is None else _chat_templates(Path(model_file))
    with _open_tokenizer(source) as tokenizer:
        if isinstance(tokenizer, Header):
            return templates_in_metadata(tokenizer.metadata, tokenizer.label)
        return tokenizer.chat_templates()


def _held_vocabulary(source: object) -> Vocabulary | None:
    held = getattr(source, "vocabulary", source)
    return held if isinstance(held, Vocabulary) else None


def _choose_ends(tokens: VocabularyParts, given: Iterable[int | str] | None) -> list[int]:
    if given is None:
        if not tokens.end_tokens:
            raise VocabularyError(
                f"{tokens.label} names no end token; keep the model's tokenizer_config.json beside a "
                f"tokenizer.json, or name one, as in Vocabulary.load(..., end_tokens=['</s>'])"
            )
        return tokens.end_tokens
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise VocabularyError(f"end_tokens must be a list of ids or spellings, such as [{given!r}]")
    return [tokens.find(token) if isinstance(token, str) else token for token in given]


@contextmanager
def _open_tokenizer(source: object) -> Iterator[Header | TokenizerFiles]:
    if (files := live_files(source)) is not None:
        yield TokenizerFiles(files)
        return
    source = mistral_file(source) or source
    if not isinstance(source, str | os.PathLike):
        raise SourceError(
            f"cannot read a vocabulary from a value of type {type(source).__name__}; give a GGUF file, "
            f"a tokenizer.json, a model folder, a hub id, a llama_cpp.Llama or a fast transformers tokenizer"
        )
    with open_source(source) as place:
        yield _tokenizer_in_file(place) if isinstance(place, Path) else _tokenizer_in_folder(place)


def _tokenizer_in_file(path: Path) -> Header | TokenizerFiles:
    with path.open("rb") as file:
        start = file.read(100)
    if start.startswith(MAGIC) or path.suffix.lower() == ".gguf":
        first_part = path.with_name(gguf_parts(path.name)[0])
        return read_header(first_part if first_part.is_file() else path)
    if path.suffix.lower() == ".json" or start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
        return tokenizer_files(Folder.local(path.parent), path.name)
    problem = describe_foreign_file(start) or "is neither a GGUF file nor a tokenizer.json; give one of those"
    raise SourceError(f"{path} {problem}")


def _tokenizer_in_folder(folder: Folder) -> Header | TokenizerFiles:
    if TOKENIZER_FILE in folder.names and not folder.quantization:
        return TokenizerFiles(folder)
    if folder.quantization or folder.gguf_models():
        return folder.header(folder.chosen_gguf()[0])
    if TEKKEN_FILE in folder.names:
        return tokenizer_files(folder, TEKKEN_FILE)
    raise SourceError(
        f"{folder.label} has neither a tokenizer.json nor a GGUF file; "
        f"`save_pretrained` on a transformers tokenizer writes the former"
    )
