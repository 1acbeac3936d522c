"""The record of what each output was built from, which is kept beside the outputs.

It holds only digests and paths relative to the project, so it is the same wherever it is built. Nothing
here parses a grammar or imports Numba. A Python type is recorded by its schema, so it has to be imported.
"""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeAlias

from grammarc.grammar.source import Source
from grammarc.project.settings import FILE_TABLES, MANIFEST, ListedGrammar, Project
from grammarc.syntax import source_of
from grammarc.syntax.python_types.names import type_or_file
from grammarc_runtime.base.errors import GrammarcError
from grammarc_runtime.base.files import replacing
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.base.version import __version__
from grammarc_runtime.masks.artifact import FORMAT_VERSION
from grammarc_runtime.tokens.vocabulary import Vocabulary

Entry: TypeAlias = dict[str, Any]

_REASONS = {
    "version": "it was built by another version of grammarc",
    "grammar": "it was built from another grammar",
    "options": "its options changed",
    "vocabulary": "its vocabulary changed",
}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def text_digest(source: Source) -> str:
    """Of the text as it is read, so that a checkout with other line ends is still current."""
    return digest(source.text.encode(errors="surrogatepass"))


def vocabulary_digest(vocabulary: Vocabulary) -> str:
    names = json.dumps([len(vocabulary), vocabulary.end_tokens, dict(vocabulary.special_tokens)])
    return digest(names.encode() + vocabulary.offsets.astype("<i4").tobytes() + vocabulary.text_bytes)


class Manifest:
    """`entries` is keyed by the path of each output within the output folder."""

    def __init__(self, project: Project) -> None:
        self._project, self._path = project, project.output / MANIFEST
        self._digests: dict[str, str | None] = {}
        try:
            recorded = json.loads(self._path.read_bytes())["outputs"].items()
        except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
            # Without a record every output is stale, which the next build mends.
            recorded = []
        self.entries: dict[str, Entry] = {name: entry for name, entry in recorded if _is_sound(name, entry)}
        self._saved = dict(self.entries)

    def why_stale(self, name: str, grammar: ListedGrammar, vocabulary: str) -> str | None:
        """None if the output is current. `vocabulary` is a digest."""
        entry = self.entries.get(name)
        if not (self._project.output / name).exists():
            return "missing"
        if entry is None:
            return f"stale: {MANIFEST} has no record of it"
        for key, value in self._settings(grammar, vocabulary).items():
            if entry.get(key) != value:
                return f"stale: {_REASONS[key]}"
        for file, recorded in entry["files"].items():
            if self._text_digest(file) != recorded:
                return f"stale: {os.path.normpath(self._project.folder / file)} changed"
        return None if self.is_intact(name) else "damaged, or changed since it was built"

    def is_intact(self, name: str) -> bool:
        try:
            return digest((self._project.output / name).read_bytes()) == self.entries[name].get("sha256")
        except OSError:
            return False

    def record(
        self, name: str, grammar: ListedGrammar, vocabulary: str, files: dict[Path, str], output: bytes
    ) -> None:
        self.entries[name] = {
            **self._settings(grammar, vocabulary),
            "files": {self._relative(path): value for path, value in files.items()},
            "sha256": digest(output),
        }

    def save(self) -> None:
        if self.entries != self._saved:
            text = json.dumps({"outputs": self.entries}, indent=1, sort_keys=True)
            with replacing(self._path) as draft:
                draft.write_bytes(text.encode() + b"\n")
            self._saved = dict(self.entries)

    def _settings(self, grammar: ListedGrammar, vocabulary: str) -> Entry:
        defaults = asdict(Limits())
        options: dict[str, Any] = {"syntax": grammar.syntax, **grammar.options}
        options |= {name: value for name, value in asdict(grammar.limits).items() if value != defaults[name]}
        for option in FILE_TABLES.keys() & options.keys():
            options[option] = {key: self._relative(path) for key, path in options[option].items()}
        return {
            "version": f"{__version__}, format {FORMAT_VERSION}",
            "grammar": self._relative(grammar.path),
            "options": options,
            "vocabulary": vocabulary,
        }

    def _relative(self, path: Path) -> str:
        return Path(os.path.relpath(path, self._project.folder)).as_posix()

    def _text_digest(self, file: str) -> str | None:
        if file not in self._digests:
            try:
                self._digests[file] = text_digest(source_of(type_or_file(self._project.folder / file)))
            except (GrammarcError, ValueError):
                self._digests[file] = None
        return self._digests[file]


def _is_sound(name: str, entry: Any) -> bool:
    """A build deletes outputs that are no longer listed, so no entry may name any other file."""
    is_output = name.endswith(".grc") and not Path(name).anchor and ".." not in Path(name).parts
    files = entry.get("files") if isinstance(entry, dict) else None
    return is_output and "\0" not in name and isinstance(files, dict) and entry.get("grammar") in list(files)
