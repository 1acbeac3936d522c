"""Mistral's `tekken.json`. The special tokens have the first ids, and the rest follow in order of rank."""

from base64 import b64decode
from functools import cached_property
from typing import Any

from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.folders import Folder, HeldFolder
from grammarc_runtime.sources.token_table import TokenTable, TokenType
from grammarc_runtime.sources.tokenizer_json import MAX_TOKENS, TokenizerFiles

TEKKEN_FILE = "tekken.json"
_END = "</s>"
# Early files list no special tokens, and mean these.
_EARLY_SPECIAL_TOKENS = """
    <unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS]
    [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] [SYSTEM_PROMPT] [/SYSTEM_PROMPT]
    [TOOL_CONTENT]
    """.split()  # noqa: SIM905


def tokenizer_files(folder: Folder, name: str) -> TokenizerFiles:
    """The reader for a JSON file of either kind, which is told by its fields."""
    content = folder.json(name)
    is_tekken = isinstance(content.get("vocab"), list) and "config" in content
    return (_Tekken if is_tekken else TokenizerFiles)(HeldFolder(folder.label, {name: content}, folder), name)


class _Tekken(TokenizerFiles):
    @cached_property
    def table(self) -> TokenTable:
        try:
            special, ordinary = _tokens(self._folder.json(self._name))
        except KeyError as error:
            raise SourceError(f"{self.label} is damaged: it lacks the field {error}") from None
        except (TypeError, ValueError) as error:
            raise SourceError(f"{self.label} is damaged: {error}") from None
        types = [int(TokenType.CONTROL)] * len(special) + [int(TokenType.NORMAL)] * len(ordinary)
        ends = [special.index(_END)] if _END in special else []
        # In base64 no ordinary token is spelled like a control token, and so none is taken for one.
        return TokenTable(self.label, special + ordinary, types, b64decode, ends)


def _tokens(content: dict[str, Any]) -> tuple[list[str], list[str]]:
    size, count = content["config"]["default_vocab_size"], content["config"]["default_num_special_tokens"]
    if not (type(size) is type(count) is int and 0 <= count <= size <= MAX_TOKENS):
        raise ValueError(f"it cannot have {size!r:.40} tokens, of which {count!r:.40} are special")
    listed = content.get("special_tokens")
    named = _EARLY_SPECIAL_TOKENS if listed is None else _in_order(listed, "token_str")
    ordinary = _in_order(content["vocab"][: size - count], "token_bytes")
    if len(named) > count or len(ordinary) < size - count:
        raise ValueError("its lists of tokens do not have the lengths that its config gives")
    for text in ordinary:
        b64decode(text, validate=True)
    return [*named, *(f"<SPECIAL_{token}>" for token in range(len(named), count))], ordinary


def _in_order(entries: list[Any], field: str) -> list[str]:
    for rank, entry in enumerate(entries):
        if entry["rank"] != rank or not isinstance(entry[field], str):
            raise ValueError(f"{entry!r:.80} is not a token of rank {rank}")
        entry[field].encode()  # A lone surrogate raises a ValueError too.
    return [entry[field] for entry in entries]
