"""Restates a `tokenizer.json` as GGUF metadata.

llama.cpp does not run a tokenizer's pipeline: it picks one of its own by name. With the wrong one a model
still loads, and babbles. So a pipeline is either recognised step by step, or refused.
"""

import json
from typing import Any, NamedTuple

import gguf

from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.models.llama_config import USE_A_GGUF
from grammarc_runtime.sources.token_table import END_SPELLINGS, TokenType, byte_level_bytes
from grammarc_runtime.sources.tokenizer_json import TokenizerFiles

_CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_WORDS = _CONTRACTIONS + r"|[^\r\n\p{L}\p{N}]?\p{L}+|"
_SYMBOLS_AND_SPACES = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_LLAMA3_SPLIT = _WORDS + r"\p{N}{1,3}" + _SYMBOLS_AND_SPACES
_QWEN2_SPLIT = _WORDS + r"\p{N}" + _SYMBOLS_AND_SPACES
# llama.cpp's name for each series of splits, by whether a word that is a token skips the merges.
_PRE_TOKENIZERS = {
    (("gpt-2",), False): "gpt-2",
    (("digits", "gpt-2"), False): "smollm",
    ((_LLAMA3_SPLIT,), True): "llama-bpe",
    ((_LLAMA3_SPLIT,), False): "smaug-bpe",
    ((_QWEN2_SPLIT,), False): "qwen2",
}


class _StartToken(NamedTuple):
    """`is_added` says whether encoding puts it before a text."""

    token: int | None
    is_added: bool


class TokenizerMetadata:
    """Everything is checked on construction, before any weights are downloaded."""

    def __init__(self, files: TokenizerFiles, vocabulary_size: int) -> None:
        self._files = files
        self._table = table = files.table
        if files.kind != "BPE":
            raise self._unsupported(f"a {files.kind} model")
        if len(table.texts) > vocabulary_size:
            raise SourceError(
                f"{files.label} has {len(table.texts):,} tokens, "
                f"but the model has weights for {vocabulary_size:,}"
            )
        if not table.declared_ends:
            raise SourceError(f"{files.label} has no end token; name an eos_token in tokenizer_config.json")
        self._texts = self._distinct_texts()
        self._merges = self._read_merges()
        self._pre_tokenizer = self._pre_tokenizer_name() if table.decode is byte_level_bytes else None
        self._space_prefix = self._pre_tokenizer is None and self._sentencepiece_adds_space()
        self._start = self._read_start()
        self._chat_templates = files.chat_templates()

    def write(self, writer: gguf.GGUFWriter) -> None:
        writer.add_token_list(self._texts)
        writer.add_token_types(self._table.types)
        if self._pre_tokenizer is None:
            writer.add_tokenizer_model("llama")
            writer.add_token_scores(self._scores())
        else:
            writer.add_tokenizer_model("gpt2")
            writer.add_tokenizer_pre(self._pre_tokenizer)
            writer.add_token_merges([" ".join(pair) for pair in self._merges])
        writer.add_add_space_prefix(self._space_prefix)
        writer.add_add_bos_token(self._start.is_added)
        writer.add_add_eos_token(False)
        first_end, *other_ends = self._table.declared_ends
        # With no start token named, llama.cpp would take some ordinary token for it.
        writer.add_bos_token_id(first_end if self._start.token is None else self._start.token)
        writer.add_eos_token_id(first_end)
        unrecognised = (token for token in other_ends if self._texts[token] not in END_SPELLINGS)
        for add, token in zip((writer.add_eot_token_id, writer.add_eom_token_id), unrecognised, strict=False):
            add(token)
        for token in self._files.declared("unk")[:1]:
            writer.add_unk_token_id(token)
        writer.add_chat_template(
            [{"name": name, "template": text} for name, text in self._chat_templates.items()]
        )

    def _distinct_texts(self) -> list[str]:
        """llama.cpp aborts on a repeated token, cuts one at a NUL, and fills in an empty one."""
        seen: dict[str, int] = {}
        for token, text in enumerate(self._table.texts):
            if "\0" in text:
                raise self._unsupported(f"a NUL character in the token {text!r}")
            if seen.setdefault(text or f"[grammarc unused {token}]", token) != token:
                raise self._unsupported(f"two ids for the token {text!r}")
        return list(seen)

    def _read_merges(self) -> list[tuple[str, str]]:
        merges = self._files.definition["model"].get("merges")
        tokens, pairs = self._files.definition["model"]["vocab"], []
        for merge in merges if isinstance(merges, list) else ():
            match merge.split(" ") if isinstance(merge, str) else merge:
                case [str(left), str(right)] if left in tokens and right in tokens and left + right in tokens:
                    pairs.append((left, right))
                case _:
                    raise SourceError(
                        f"{self._files.label} is damaged: the merge {merge!r:.60} "
                        f"is not a pair of tokens that make a token"
                    )
        if not pairs:
            raise self._unsupported("no merges")
        return pairs

    def _scores(self) -> list[float]:
        """SentencePiece joins the pair whose result scores highest, so an earlier merge scores more."""
        ranks = {left + right: rank for rank, (left, right) in reversed(list(enumerate(self._merges)))}
        return [-float(ranks.get(text, len(self._merges))) for text in self._texts]

    def _pre_tokenizer_name(self) -> str:
        for step in self._files.steps("normalizer"):
            # NFC changes only text that spells an accent as a separate character.
            if step["type"] != "NFC":
                raise self._unsupported_step("normalizer", step)
        splits = []
        for step in self._files.steps("pre_tokenizer"):
            match step:
                case {"type": "ByteLevel", "add_prefix_space": False}:
                    splits += ["gpt-2"] if step.get("use_regex", True) else []
                case {"type": "Digits", "individual_digits": True}:
                    splits.append("digits")
                case {
                    "type": "Split",
                    "pattern": {"Regex": str(regex)},
                    "behavior": "Isolated",
                    "invert": False,
                }:
                    splits.append(regex)
                case _:
                    raise self._unsupported_step("pre-tokenizer", step)
        whole_words = bool(self._files.definition["model"].get("ignore_merges"))
        if (name := _PRE_TOKENIZERS.get((tuple(splits), whole_words))) is None:
            raise self._unsupported(
                f"a pre-tokenizer that splits by {splits} with ignore_merges={whole_words}"
            )
        return name

    def _sentencepiece_adds_space(self) -> bool:
        if self._table.types.count(TokenType.BYTE) != 256:
            raise self._unsupported("byte fallback for only some of the 256 bytes")
        adds_space = marks_spaces = False
        for step in (*self._files.steps("normalizer"), *self._files.steps("pre_tokenizer")):
            match step:
                case {"type": "Prepend", "prepend": "▁"}:
                    adds_space = True
                case {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}:
                    marks_spaces = True
                case {"type": "Metaspace", "replacement": "▁"} if not (
                    step.get("split", True) and any(right.startswith("▁") for _, right in self._merges)
                ):
                    marks_spaces = True
                    adds_space |= (
                        step.get("prepend_scheme") != "never" and step.get("add_prefix_space") is not False
                    )
                case _:
                    raise self._unsupported_step("normalizer or pre-tokenizer", step)
        if not marks_spaces:
            raise self._unsupported("no step that writes a space as '▁'")
        return adds_space

    def _read_start(self) -> _StartToken:
        for step in self._files.steps("post_processor"):
            match step:
                case {"single": [{"SpecialToken": {"id": str(text)}}, *_]} if text in self._texts:
                    return _StartToken(self._texts.index(text), is_added=True)
        token = next(iter(self._files.declared("bos")), None)
        return _StartToken(token, token is not None and self._files.settings.get("add_bos_token") is True)

    def _unsupported_step(self, stage: str, step: dict[str, Any]) -> SourceError:
        return self._unsupported(f"the {stage} {json.dumps(step):.200}")

    def _unsupported(self, feature: str) -> SourceError:
        return SourceError(f"{self._files.label} has {feature}, which cannot be converted; {USE_A_GGUF}")
