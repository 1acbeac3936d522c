"""Tokens as a file lists them, and the rules that turn them into bytes, control tokens and end tokens.

The rules are llama.cpp's, so that every source of one tokenizer gives the same vocabulary as the running
model. The exception: what the file marks as control stays control, even where llama.cpp prints it as text.
"""

import re
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from enum import IntEnum

from grammarc_runtime.base.errors import VocabularyError
from grammarc_runtime.sources.errors import SourceError


class TokenType(IntEnum):
    """The numbering is GGUF's."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    USER_DEFINED = 4
    UNUSED = 5
    BYTE = 6


BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_LIKE_CONTROL = re.compile(r"<\|.*\|>|<｜.*｜>|<unused.*>|<pad>|<mask>|<2mass>|\[@BOS@\]", re.DOTALL)
CONTROL_TYPES = (TokenType.CONTROL, TokenType.UNKNOWN)
HARMONY_MARKERS = ("<|start|>", "<|channel|>", "<|message|>", "<|constrain|>", "<|end|>")

# A GGUF names one end token. llama.cpp knows the others by their spelling.
END_SPELLINGS = frozenset(
    """
    </s> <eos> <EOT> _<EOT> [EOT] [EOS] [e~[ <turn|> <end_of_turn> <end_of_utterance> <|tool_response>
    <|endoftext|> <|end_of_text|> <|end|> <|eot|> <|eot_id|> <|eom_id|> <|im_end|> <|ifm|im_end|>
    <|return|> <|call|> <|calls|> <|flush|> <｜end▁of▁sentence｜>
    """.split()  # noqa: SIM905
)
# Where the file names no token for one of these roles, a token so spelled takes it and becomes control.
FILL_IN_SPELLINGS = {
    "fim_pre": "<|fim_prefix|> <fim-prefix> <fim_prefix> <｜fim▁begin｜> <PRE> ▁<PRE> <|code_prefix|> "
    "<|prefix|> <|plamo:fim_prefix|>",
    "fim_suf": "<|fim_suffix|> <fim-suffix> <fim_suffix> <｜fim▁hole｜> <SUF> ▁<SUF> <|code_suffix|> "
    "<|suffix|> <|plamo:fim_suffix|>",
    "fim_mid": "<|fim_middle|> <fim-middle> <fim_middle> <｜fim▁end｜> <MID> ▁<MID> <|code_middle|> "
    "<|middle|> <|plamo:fim_middle|>",
    "fim_pad": "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]",
    "fim_rep": "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>",
    "fim_sep": "<|file_sep|> <|plamo:file_separator|>",
}
_ENDING_ROLES = ("fim_pad", "fim_rep", "fim_sep")


def _byte_level_alphabet() -> dict[int, int]:
    """Byte-level BPE writes a visible Latin-1 byte as itself, and the other bytes in order from U+0100."""
    hidden = [byte for byte in range(256) if byte == 0x20 or not chr(byte).isprintable()]
    # Mapping a hidden byte's own character beyond Latin-1 makes a token that holds one fail to encode.
    return dict.fromkeys(hidden, 0xFFFD) | {0x100 + index: byte for index, byte in enumerate(hidden)}


_BYTE_LEVEL_ALPHABET = _byte_level_alphabet()


def literal_bytes(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def sentencepiece_bytes(text: str) -> bytes:
    return text.replace("▁", " ").encode("utf-8", "surrogateescape")


def byte_level_bytes(text: str) -> bytes:
    """A token with a character outside the byte alphabet stands for itself, as in `tokenizers`."""
    try:
        return text.translate(_BYTE_LEVEL_ALPHABET).encode("latin-1")
    except UnicodeEncodeError:
        return literal_bytes(text)


@dataclass(frozen=True, slots=True)
class VocabularyParts:
    """What a `Vocabulary` is made of. Unlike one, it may lack end tokens, which the user can still name."""

    label: str
    pieces: list[bytes]
    end_tokens: list[int]
    special_tokens: dict[str, int]

    def find(self, spelling: str) -> int:
        if spelling in self.special_tokens:
            return self.special_tokens[spelling]
        piece = spelling.encode(errors="replace")
        if not piece or piece not in self.pieces:
            raise VocabularyError(f"{self.label} has no token {spelling!r} to use as an end token")
        return self.pieces.index(piece)


@dataclass(frozen=True, slots=True)
class TokenTable:
    """`decode` gives a normal token's bytes. `roles` holds the fill-in tokens that the file names."""

    label: str
    texts: list[str]
    types: list[int]
    decode: Callable[[str], bytes]
    declared_ends: list[int]
    roles: dict[str, int] = field(default_factory=dict)

    def tokens(self) -> VocabularyParts:
        ids = {text: token for token, text in enumerate(self.texts)}
        guessed_roles = self._guess_roles(ids)
        roles = self.roles | guessed_roles
        spelled_ends = {ids[text] for text in END_SPELLINGS if text in ids}
        ends = {*self.declared_ends, *spelled_ends, *(roles[role] for role in _ENDING_ROLES if role in roles)}
        ends -= {ids[text] for text in _false_ends({self.texts[end] for end in ends}, ids) if text in ids}
        control = {token for token, kind in enumerate(self.types) if kind in CONTROL_TYPES}
        control |= ends | set(guessed_roles.values())

        decode, normal = self.decode, int(TokenType.NORMAL)
        pieces = [
            decode(text) if kind == normal else self._uncommon_piece(text, kind)
            for text, kind in zip(self.texts, self.types, strict=True)
        ]
        for token in control:
            pieces[token] = b""
        special = {spelling(self.texts[token]): token for token in sorted(control) if self.texts[token]}
        return VocabularyParts(self.label, pieces, sorted(ends), special)

    def _guess_roles(self, ids: dict[str, int]) -> dict[str, int]:
        guessed = {}
        for role, spellings in FILL_IN_SPELLINGS.items():
            found = [ids[text] for text in spellings.split() if text in ids]
            if len(found) > 1:
                # llama.cpp's choice among several follows a hash order, so take none away from the text.
                found = [token for token in found if self.types[token] in CONTROL_TYPES]
            if found and role not in self.roles:
                guessed[role] = min(found)
        return guessed

    def _uncommon_piece(self, text: str, kind: int) -> bytes:
        if kind == TokenType.USER_DEFINED:
            return literal_bytes(text)
        if kind != TokenType.BYTE:
            return b""
        if match := BYTE_TOKEN.fullmatch(text):
            return bytes.fromhex(match[1])
        raise SourceError(f"{self.label} is damaged: its byte token {text[:40]!r} is not written as <0xNN>")


def looks_like_control(text: str) -> bool:
    """Whether llama.cpp's converter makes an added token control although it is not marked as special."""
    return bool(_LIKE_CONTROL.fullmatch(text))


def spelling(text: str) -> str:
    """A control token's text, with U+FFFD for any bytes that were not UTF-8."""
    return literal_bytes(text).decode(errors="replace")


def _false_ends(ends: set[str], texts: Container[str]) -> list[str]:
    """The spellings that end a generation in other vocabularies, but not in this one."""
    false_ends = []
    # In Harmony, <|end|> closes one message of several.
    if ends & {"<|call|>", "<|calls|>"} and ends & {"<|return|>", "<|flush|>"}:
        false_ends.append("<|end|>")
    # Gemma 4, PLaMo and Beam, each known by one token, have </s> only as an HTML tag.
    if ends & {"<|tool_response>", "<|plamo:eos|>"} or '<rfl:parameter name="' in texts:
        false_ends.append("</s>")
    return false_ends
