"""The precompiled grammars in a folder."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from grammarc.project.settings import MANIFEST
from grammarc_runtime.base.errors import ArgumentError, VocabularyError
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.masks.compiled import CompiledGrammar, load
from grammarc_runtime.tokens.vocabulary import Vocabulary


def load_shelf(folder: Path, vocabulary: Vocabulary, limits: Limits) -> dict[str, CompiledGrammar]:
    """Each by its name, and checked against the vocabulary.

    A build's output folder has a folder for each vocabulary, of which the first that fits is taken.
    """
    if not (folder / MANIFEST).is_file():
        return _load_all(folder, vocabulary, limits)
    error: Exception = ArgumentError(f"{folder} holds no .grc file; run `grammarc build`")
    for inner in sorted(path for path in folder.iterdir() if path.is_dir()):
        try:
            return _load_all(inner, vocabulary, limits)
        except (VocabularyError, ArgumentError) as mismatch:
            error = mismatch
    raise error


def _load_all(folder: Path, vocabulary: Vocabulary, limits: Limits) -> dict[str, CompiledGrammar]:
    """`sql/select.grc` is named `sql.select`, and also `select` if no other has that stem."""
    paths = sorted(path for path in folder.rglob("*.grc") if not path.name.startswith("."))
    if not paths:
        raise ArgumentError(f"{folder} holds no .grc file; `grammarc build` writes them")
    shelf: dict[str, CompiledGrammar] = {}
    stems = Counter(path.stem for path in paths)
    for path in paths:
        try:
            grammar = load(path, limits=limits).for_vocabulary(vocabulary)
        except VocabularyError as error:
            raise VocabularyError(f"{path}: {error}") from None
        name = ".".join(path.relative_to(folder).with_suffix("").parts)
        shelf |= dict.fromkeys([name, *[path.stem] * (stems[path.stem] == 1)], grammar)
    return shelf
