"""Checking a compiled grammar against the vocabulary of the model that will use it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from grammarc_runtime.base.errors import VocabularyError
from grammarc_runtime.masks.artifact import Contents
from grammarc_runtime.tokens.tables import NO_CLASS, Automaton, MaskTable, empty_table, mask_words
from grammarc_runtime.tokens.vocabulary import Vocabulary


def adapt(contents: Contents, model: Vocabulary) -> Contents:
    """The contents for the model's ids and end tokens. Tokens that only the model has are never text."""
    compiled, automaton = contents.vocabulary, contents.automaton
    symbols = np.repeat(automaton.class_run_symbol, np.diff(automaton.class_run_starts))
    listed = np.repeat(automaton.class_run_listed, np.diff(automaton.class_run_starts))
    no_longer_text = _check_tokens(compiled, model, symbols)
    size, old_ends = len(model), {token for token in compiled.end_tokens if token < len(model)}
    padding = max(size - len(compiled), 0)
    symbols = np.pad(symbols, (0, padding), constant_values=NO_CLASS)[:size]
    ends, reclassified = set(old_ends), False
    for token in sorted(set(model.end_tokens) - old_ends):
        # The only token of its class is one that the grammar needs mid-text, so there it ends nothing.
        if symbols[token] == NO_CLASS or np.count_nonzero(symbols == symbols[token]) > 1:
            reclassified |= symbols[token] != NO_CLASS
            symbols[token] = NO_CLASS
            ends.add(token)
    special = {spelling: token for spelling, token in compiled.special_tokens.items() if token < size}
    vocabulary = compiled.with_controls(size, ends, {**special, **model.special_tokens})
    automaton = _with_classes(automaton, symbols, np.pad(listed, (0, padding))[:size])
    if no_longer_text or reclassified:
        table = empty_table()
    else:
        table = _resized(contents.table, mask_words(len(compiled)), mask_words(size))
    return Contents(contents.origin, vocabulary, automaton, table)


def _check_tokens(compiled: Vocabulary, model: Vocabulary, symbols: np.typing.NDArray[np.int32]) -> bool:
    """Raise on any real difference, and return whether the model treats some text token as control."""
    sizes = f"{len(compiled):,} tokens in the grammar's, {len(model):,} in the model's"

    def mismatch(token: int, ours: object, theirs: object) -> VocabularyError:
        return VocabularyError(
            f"the grammar was compiled for another tokenizer ({sizes}): token {token} is {ours} there, "
            f"but {theirs} in the model; compile it again with this model as the vocabulary"
        )

    control = {*model.end_tokens, *model.special_tokens.values()}
    no_longer_text = False
    suspects = _differing_tokens(compiled, model)
    suspects[list(compiled.spellings)] = True
    for token in map(int, np.flatnonzero(suspects)):
        piece, spelling = compiled.token_bytes(token), compiled.spellings.get(token)
        if not (piece or spelling or symbols[token] != NO_CLASS or token in compiled.end_tokens):
            continue  # Padding, which some files fill with made-up text.
        if token >= len(model):
            raise mismatch(token, piece or spelling or "in use", "missing")
        if piece != (theirs := model.token_bytes(token)):
            if theirs and _are_alike(spelling, theirs):
                continue  # The grammar keeps it out of the text, which is the safer reading.
            if theirs or token not in control or not _are_alike(model.spellings.get(token, piece), piece):
                raise mismatch(
                    token, piece or "a control token", theirs or model.spellings.get(token, "unused")
                )
            no_longer_text = True
        elif spelling and model.spellings.get(token, spelling) != spelling and symbols[token] != NO_CLASS:
            raise mismatch(token, spelling, model.spellings[token])
    return no_longer_text


def _are_alike(spelling: bytes | None, piece: bytes) -> bool:
    """Whether they are one token, as control and as text. SentencePiece's `▁` is a space only in text."""
    return spelling is not None and piece in (spelling, spelling.replace("▁".encode(), b" "))


def _differing_tokens(compiled: Vocabulary, model: Vocabulary) -> np.typing.NDArray[np.bool_]:
    """For each of the grammar's tokens, whether the model lacks it or gives it other bytes."""
    common = min(len(compiled), len(model))
    differing = np.ones(len(compiled), bool)
    differing[:common] = np.diff(compiled.offsets[: common + 1]) != np.diff(model.offsets[: common + 1])
    # The tokens that are as long in both then lie at the same offsets.
    (ours, offsets), (theirs, _) = compiled.text.only(~differing), model.text.only(~differing)
    differing[np.searchsorted(offsets, np.flatnonzero(ours != theirs), side="right") - 1] = True
    return differing


def _with_classes(
    automaton: Automaton, symbols: np.typing.NDArray[np.int32], listed: np.typing.NDArray[np.uint8]
) -> Automaton:
    changes = (symbols[1:] != symbols[:-1]) | (listed[1:] != listed[:-1])
    starts = np.concatenate([[0], np.flatnonzero(changes) + 1, [symbols.size]]).astype(np.int32)
    return replace(
        automaton,
        class_run_starts=starts,
        class_run_symbol=symbols[starts[:-1]],
        class_run_listed=listed[starts[:-1]],
    )


def _resized(table: MaskTable, old_words: int, words: int) -> MaskTable:
    """The table with masks of another width. The words that it loses hold no token."""
    if words == old_words:
        return table
    bases = np.pad(table.bases.reshape(-1, old_words)[:, :words], ((0, 0), (0, max(words - old_words, 0))))
    return replace(table, bases=bases.reshape(-1))
