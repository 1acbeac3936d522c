"""Keeps compiled grammars in the user's cache folder, so that a grammar is compiled once for a vocabulary.

A file's name is a digest of all that decides its content. Writers replace files atomically and readers
validate them, so processes need no lock: at worst two compile the same grammar. The cache is only ever
a shortcut, and a folder that cannot be read or written costs time and nothing else.
"""

from __future__ import annotations

import hashlib
import json
import os
import pickle
import time
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import grammarc_runtime
from grammarc.grammar import Grammar
from grammarc.syntax import GrammarInput, ReadOptions, parse, source_of, syntax_of
from grammarc_runtime.base.errors import ArtifactError
from grammarc_runtime.base.files import cache_folder, replacing
from grammarc_runtime.base.limits import Limits, checked_limits
from grammarc_runtime.masks.artifact import Contents, encode
from grammarc_runtime.tokens.vocabulary import Vocabulary

if TYPE_CHECKING:
    from grammarc_runtime.masks.compiled import CompiledGrammar

MAX_CACHE_BYTES = 512 << 20
# A draft this old belongs to a writer that was killed.
_ABANDONED_SECONDS = 3600


def compile_cached(
    source: GrammarInput | Grammar,
    vocabulary: Vocabulary,
    *,
    syntax: str | None = None,
    limits: Limits | None = None,
    progress: bool = False,
    **options: Unpack[ReadOptions],
) -> CompiledGrammar:
    """`grammarc.compile` for generating with, as soon as may be.

    A text meets few of a grammar's masks, and a model is far slower than computing them. So none is
    precomputed, and what the cache saves is reading the grammar and building its automaton.
    """
    from grammarc.compiling.compiler import compile

    limits = checked_limits(limits)
    setting = _digest(_code_digest(), _vocabulary_digest(vocabulary), repr(limits))
    given = {name: value for name, value in options.items() if value is not None}
    if isinstance(source, Grammar):
        if syntax not in (None, source.syntax) or given:
            # The compiler explains why a grammar that is already read takes no options.
            return compile(source, vocabulary, syntax=syntax, limits=limits, progress=progress, **options)
        grammar, key = source, _key_of_grammar(setting, source)
    else:
        syntax = syntax_of(source, syntax)
        key = _key_of_text(setting, syntax, source_of(source, limits).text, given)
        if found := _find(key, limits):
            return found
        grammar = parse(source, syntax=syntax, limits=limits, **options)
        key = _key_of_text(setting, syntax, grammar.source.text, given)
        if key is None:
            # An option holds a grammar or names a file, as `rules` may, so only the result says what it is.
            key = _key_of_grammar(setting, grammar)
        elif grammar.imports or grammar.warnings:
            # Such a grammar is never stored under its text alone, so it is read every time: to learn what
            # it imports now, and to warn again.
            key = _key_with_imports(key, grammar.imports)
    if found := _find(key, limits):
        return found
    compiled = compile(grammar, vocabulary, limits=limits, progress=progress, precompute=False)
    if key is not None:
        _store(key, compiled.contents)
    return compiled


# A key is None when the inputs cannot be digested; such a grammar is compiled every time.
def _key_of_text(setting: str, syntax: str, text: str, options: dict[str, object]) -> str | None:
    try:
        return _digest(setting, syntax, text, json.dumps(sorted(options.items())))
    except (TypeError, ValueError, RecursionError):
        return None


def _key_with_imports(key: str | None, imports: tuple[Path, ...]) -> str | None:
    try:
        return key and _digest(key, "imports", *(path.read_bytes() for path in imports))
    except OSError:
        return None


def _key_of_grammar(setting: str, grammar: Grammar) -> str | None:
    """A Grammar no longer knows its options, so its rules are digested. The pickle is never loaded."""
    try:
        rules = {name: (rule.body, rule.label) for name, rule in grammar.rules.items()}
        return _digest(setting, "rules", grammar.root, pickle.dumps(rules))
    except RecursionError:
        return None


def _digest(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
        digest.update(len(data).to_bytes(8, "little") + data)
    return digest.hexdigest()[:32]


@lru_cache(maxsize=2)
def _vocabulary_digest(vocabulary: Vocabulary) -> str:
    names = json.dumps([vocabulary.end_tokens, dict(vocabulary.special_tokens)])
    return _digest(vocabulary.text_bytes, vocabulary.offsets.tobytes(), names)


@cache
def _code_digest() -> str:
    """The version alone would miss an install from a newer commit."""
    folders = (Path(__file__).parents[1], Path(grammarc_runtime.__file__).parent)
    sources = (path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py")))
    return _digest(grammarc_runtime.__version__, *sources)


def _path_of(key: str) -> Path:
    return cache_folder("grammars") / f"{key}.grc"


def _find(key: str | None, limits: Limits) -> CompiledGrammar | None:
    if key is None:
        return None
    path = _path_of(key)
    try:
        status = path.stat()
        compiled = _load(path, limits, status.st_ino, status.st_size)
    except (OSError, ArtifactError):
        return None
    with suppress(OSError):
        os.utime(path)
    return compiled


@lru_cache(maxsize=4)
def _load(path: Path, limits: Limits, _inode: int, _size: int) -> CompiledGrammar:
    from grammarc_runtime.masks.compiled import load

    return load(path, limits=limits)


def _store(key: str, contents: Contents) -> None:
    path = _path_of(key)
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(encode(contents))
        _evict(path.parent)


def _evict(folder: Path) -> None:
    """Delete the least recently used files beyond the size bound. Others may be deleting them too."""
    entries = []
    for path in folder.iterdir():
        with suppress(OSError):
            status = path.stat()
            if path.suffix == ".grc":
                entries.append((status.st_mtime_ns, status.st_size, path))
            elif path.suffix == ".tmp" and time.time() - status.st_mtime > _ABANDONED_SECONDS:
                path.unlink()
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > MAX_CACHE_BYTES:
            with suppress(OSError):
                path.unlink()
