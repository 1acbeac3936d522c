"""The tokenizer that a Hugging Face `tokenizer.json` and the config files beside it describe."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from grammarc_runtime.sources.chat_templates import ChatTemplates, templates_in_folder
from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.folders import Folder
from grammarc_runtime.sources.token_table import (
    BYTE_TOKEN,
    TokenTable,
    TokenType,
    byte_level_bytes,
    looks_like_control,
    sentencepiece_bytes,
)

TOKENIZER_FILE = "tokenizer.json"
# Sixteen times the largest published vocabulary. An absurd id must not make us allocate a table for it.
MAX_TOKENS = 1 << 22
_SEQUENCE_KEYS = ("normalizers", "pretokenizers", "processors", "decoders")


class _ListedToken(NamedTuple):
    token: int
    text: str
    kind: TokenType


class TokenizerFiles:
    def __init__(self, folder: Folder, name: str = TOKENIZER_FILE) -> None:
        self.label = f"{folder.label}/{name}"
        self._folder = folder
        self._name = name

    @cached_property
    def definition(self) -> dict[str, Any]:
        definition = self._folder.json(self._name)
        model = definition.get("model")
        if not isinstance(model, dict) or not isinstance(model.get("vocab"), dict | list):
            raise SourceError(
                f"{self.label} is not a tokenizer: give the model's tokenizer.json or its folder"
            )
        return definition

    @cached_property
    def settings(self) -> dict[str, Any]:
        given = self._folder.json("tokenizer_config.json")
        return self._folder.json("special_tokens_map.json") | {
            k: v for k, v in given.items() if v is not None
        }

    @cached_property
    def _model_config(self) -> dict[str, Any]:
        config = self._folder.json("config.json")
        # A model that also takes images describes its language model one level down.
        text_config = config.get("text_config")
        return config | text_config if isinstance(text_config, dict) else config

    @property
    def kind(self) -> str:
        """The algorithm. Old files leave it out, and are known by their fields."""
        model = self.definition["model"]
        guess = "BPE" if "merges" in model else "Unigram" if isinstance(model["vocab"], list) else "WordPiece"
        return str(model.get("type") or guess)

    def steps(self, stage: str) -> list[dict[str, Any]]:
        """The steps of "normalizer", "pre_tokenizer", "post_processor" or "decoder", out of any sequences."""
        steps, pending = [], [self.definition.get(stage)]
        while pending:
            match pending.pop():
                case None:
                    pass
                case {"type": "Sequence", **rest}:
                    for inner in map(rest.get, _SEQUENCE_KEYS):
                        pending += inner[::-1] if isinstance(inner, list) else []
                case {"type": str()} as step:
                    steps.append(dict(step))
                case _:
                    raise SourceError(f"{self.label} is damaged: a step of its {stage} has no type")
        return steps

    @cached_property
    def table(self) -> TokenTable:
        decode = self._decoder()
        entries = {entry.token: entry for entry in self._entries(decode is sentencepiece_bytes)}
        if not entries:
            raise SourceError(f"{self.label} lists no tokens")
        size = max(max(entries) + 1, self._declared_size())
        listed = [entries.get(token) or _ListedToken(token, "", TokenType.UNUSED) for token in range(size)]
        texts = [entry.text for entry in listed]
        try:
            "".join(texts).encode()
        except UnicodeEncodeError:
            raise SourceError(f"{self.label} is damaged: a token holds a lone surrogate") from None
        ends = self._declared("eos", texts)
        return TokenTable(self.label, texts, [int(entry.kind) for entry in listed], decode, ends)

    def declared(self, role: str) -> list[int]:
        """The ids that the config files give to a role such as "bos", the tokenizer's own choice first."""
        return self._declared(role, self.table.texts)

    def chat_templates(self) -> ChatTemplates:
        return templates_in_folder(self._folder, self.settings.get("chat_template"))

    def _decoder(self) -> Callable[[str], bytes]:
        model, kind = self.definition["model"], self.kind
        steps = [step for stage in ("normalizer", "pre_tokenizer", "decoder") for step in self.steps(stage)]
        step_types = {step["type"] for step in steps}
        if model.get("end_of_word_suffix") or (kind == "BPE" and model.get("continuing_subword_prefix")):
            kind += " with word markers"
        elif kind == "BPE" and "ByteLevel" in step_types:
            return byte_level_bytes
        elif kind in ("BPE", "Unigram"):
            if model.get("byte_fallback") or "ByteFallback" in step_types:
                return sentencepiece_bytes
            kind += " without byte fallback"
        raise SourceError(
            f"{self.label} is a tokenizer of the kind {kind!r}; "
            f"only byte-level BPE and SentencePiece with byte fallback are read"
        )

    def _entries(self, sentencepiece: bool) -> Iterator[_ListedToken]:
        """A later entry for an id replaces an earlier one."""
        model = self.definition["model"]
        if isinstance(model["vocab"], dict):
            listed = list(model["vocab"].items())
        else:
            listed = [
                (entry[0] if isinstance(entry, list) and entry else None, token)
                for token, entry in enumerate(model["vocab"])
            ]
        for text, token in listed:
            self._check_entry(token, text)
            if text == model.get("unk_token") or token == model.get("unk_id"):
                yield _ListedToken(token, text, TokenType.UNKNOWN)
            else:
                is_byte = sentencepiece and BYTE_TOKEN.fullmatch(text)
                yield _ListedToken(token, text, TokenType.BYTE if is_byte else TokenType.NORMAL)
        for added in self._added_tokens():
            token, text = added.get("id"), added.get("content")
            self._check_entry(token, text)
            assert isinstance(token, int) and isinstance(text, str)
            if sentencepiece and BYTE_TOKEN.fullmatch(text):
                yield _ListedToken(token, text, TokenType.BYTE)
            elif added.get("special") or looks_like_control(text):
                yield _ListedToken(token, text, TokenType.CONTROL)
            else:
                yield _ListedToken(
                    token, text.replace("▁", " ") if sentencepiece else text, TokenType.USER_DEFINED
                )

    def _added_tokens(self) -> list[dict[str, Any]]:
        added = self.definition.get("added_tokens") or []
        configured = self.settings.get("added_tokens_decoder") or {}
        if not (
            isinstance(added, list)
            and isinstance(configured, dict)
            and all(isinstance(entry, dict) for entry in (*added, *configured.values()))
            and all(key.isdecimal() and len(key) < 10 for key in configured)
        ):
            raise SourceError(f"{self.label} is damaged: its added tokens are not a list of objects")
        # The config file can add tokens, but where both files list an id, tokenizer.json is the one in use.
        return [entry | {"id": int(key)} for key, entry in configured.items()] + added

    def _check_entry(self, token: object, text: object) -> None:
        if not (isinstance(text, str) and type(token) is int and 0 <= token < MAX_TOKENS):
            raise SourceError(
                f"{self.label} is damaged: it gives the token {text!r:.40} the id {token!r:.40}"
            )

    def _declared_size(self) -> int:
        size = self._model_config.get("vocab_size") or 0
        if not (isinstance(size, int) and 0 <= size <= MAX_TOKENS):
            raise SourceError(
                f"{self._folder.label}/config.json: vocab_size must be a whole number "
                f"up to {MAX_TOKENS:,}, not {size!r:.40}"
            )
        return size

    def _declared(self, role: str, texts: list[str]) -> list[int]:
        named = self.settings.get(f"{role}_token")
        text = named.get("content") if isinstance(named, dict) else named
        tokens: list[Any] = [texts.index(text)] if text and text in texts else []
        # Configs often keep a stale id, so each is read only if the ones that outrank it are silent.
        numbered = self._folder.json("generation_config.json").get(f"{role}_token_id")
        if numbered is None and not tokens:
            numbered = self._model_config.get(f"{role}_token_id")
        tokens += numbered if isinstance(numbered, list) else [numbered]
        return list(dict.fromkeys(t for t in tokens if type(t) is int and 0 <= t < len(texts)))
