"""Reads `[tool.grammarc]`; docs/building.md describes it."""

from __future__ import annotations

import glob
import os
import re
from contextlib import chdir
from dataclasses import dataclass, fields
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any, cast

from grammarc.project.tables import Kind, TomlTable
from grammarc.syntax import OPTIONS_BY_SYNTAX, SYNTAX_BY_SUFFIX, ReadOptions, syntax_of
from grammarc.syntax.python_types.names import TypeName, names_type, type_or_file
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.tokens.vocabulary import Vocabulary

MANIFEST = "grammarc-manifest.json"
EXAMPLES_SUFFIX = ".examples.toml"
# The options that are tables of files, and what the keys of each are.
FILE_TABLES = {"documents": "URI", "rules": "NAME"}

_PROJECT_KEYS: dict[str, Kind] = {
    "grammars": list | str,
    "exclude": list | str,
    "vocabularies": dict | list | str,
    "options": dict,
    "output": str,
}
_OPTION_KEYS: dict[str, Kind] = {
    "start": str,
    "rules": dict,
    "lexer": str,
    "max_ignored": int,
    "indent": int,
    "lenient": bool,
    "whitespace": str,
    "closed_objects": bool,
    "key_order": str,
    "documents": dict,
    "limits": dict,
}
_ENTRY_KEYS: dict[str, Kind] = {
    "files": list | str,
    "name": str,
    "syntax": str,
    "oracle": str,
    **_OPTION_KEYS,
}
_PLAIN_NAME = re.compile(r"\w[\w.+-]*")
_EXAMPLE = 'grammars = ["grammars/*.gbnf"]'


@dataclass(frozen=True)
class ListedGrammar:
    """`name` is the path of its output, without the suffix, in the folder of each vocabulary."""

    path: Path
    name: str
    syntax: str
    options: ReadOptions
    limits: Limits
    oracle: str | None


@dataclass(frozen=True)
class ListedVocabulary:
    name: str
    folder: Path
    source: str
    end_tokens: list[int | str] | None

    def load(self) -> Vocabulary:
        # Whether a source is a path or a hub id depends on the files around it.
        with chdir(self.folder):
            return Vocabulary.load(self.source, end_tokens=self.end_tokens)


@dataclass(frozen=True)
class Project:
    """All paths are as seen from the working folder."""

    folder: Path
    grammars: list[ListedGrammar]
    vocabularies: list[ListedVocabulary]
    output: Path


def find_project() -> Project:
    """The nearest project: in the working folder, or above it."""
    if project := project_around(Path()):
        return project
    raise ArgumentError(
        "no pyproject.toml here or above has a [tool.grammarc] table to list the grammars; "
        f"add one, with {_EXAMPLE}"
    )


def project_around(start: Path) -> Project | None:
    start = start.resolve()
    return next(
        filter(None, (project_in(Path(os.path.relpath(each))) for each in (start, *start.parents))), None
    )


def project_in(folder: Path, *, may_lack_files: bool = False) -> Project | None:
    if not (folder / "pyproject.toml").is_file():
        return None
    file = TomlTable.read(folder / "pyproject.toml")
    tools = file.values.get("tool")
    if not isinstance(tools, dict) or not isinstance(tools.get("grammarc"), dict):
        return None
    return _ProjectReader(file.inner("tool.grammarc", tools["grammarc"]), may_lack_files).project()


class _ProjectReader:
    def __init__(self, table: TomlTable, may_lack_files: bool) -> None:
        self._table = table
        self._may_lack_files = may_lack_files
        self._values = table.checked(_PROJECT_KEYS)
        self._folder = Path(table.source.name).parent
        self._output = self._path(table, self._values.get("output", "build/grammars"))

    def project(self) -> Project:
        return Project(self._folder, self._grammars(), self._vocabularies(), self._output)

    def _path(self, table: TomlTable, written: str) -> Path:
        if not written or "\0" in written:
            raise table.error(f"{written!r} in {table.name} is not a path")
        return self._folder / os.path.expanduser(written)  # noqa: PTH111 (Path's raises for an unknown user)

    def _grammars(self) -> list[ListedGrammar]:
        table, entries = self._table, self._values.get("grammars")
        excluded = {path for pattern in table.strings("exclude") for path in self._matches(pattern)}
        settings: dict[Path, dict[str, Any]] = {}
        for entry in [entries] if isinstance(entries, str) else entries or []:
            if not isinstance(entry, str | dict):
                raise table.error(f"grammars must hold globs and tables, not {entry!r:.60}", "grammars")
            inner = table.inner("grammars", {"files": entry} if isinstance(entry, str) else entry)
            given = self._options(inner, _ENTRY_KEYS)
            if not given.pop("files", None):
                raise inner.error('an entry of grammars names no files; add files = "GLOB"')
            for pattern in inner.strings("files"):
                if not (matches := self._matches(pattern)) and not self._may_lack_files:
                    raise inner.error(f"no file matches {pattern!r}, relative to pyproject.toml", pattern)
                for path in matches.keys() - excluded:
                    settings[path] = _merged(settings.get(path, {"name": matches[path]}), given)
        if not settings and not self._may_lack_files:
            raise table.error(f"tool.grammarc lists no grammars; add {_EXAMPLE}")
        shared = self._options(table.inner("options"), _OPTION_KEYS)
        return [self._listed(path, shared, settings[path]) for path in sorted(settings, key=Path.as_posix)]

    def _matches(self, pattern: str) -> dict[Path, str]:
        """Each file, with its path below the folders that the pattern fixes. Outputs are never grammars."""
        written = Path(os.path.normpath(self._path(self._table, pattern)))
        if isinstance(named := type_or_file(written), TypeName):
            return {written: named.stem}
        fixed = Path(*takewhile(lambda part: glob.escape(part) == part, Path(pattern).parent.parts))
        output, matches = self._output.resolve(), {}
        # Unlike Path.glob, this takes `..` and absolute patterns, and skips hidden folders such as .venv.
        for found in glob.glob(pattern, root_dir=self._folder, recursive=True):  # noqa: PTH207
            path = Path(os.path.normpath(self._folder / found))
            is_output = output in path.resolve().parents and (path.suffix == ".grc" or path.name == MANIFEST)
            if path.is_file() and not is_output and not path.name.endswith(EXAMPLES_SUFFIX):
                matches[path] = Path(os.path.relpath(found, fixed)).with_suffix("").as_posix()
        return matches

    def _options(self, table: TomlTable, keys: dict[str, Kind]) -> dict[str, Any]:
        values = table.checked(keys)
        if "limits" in values:
            values["limits"] = table.inner("limits").checked({field.name: int for field in fields(Limits)})
        for option, key in FILE_TABLES.items():
            if (files := values.get(option)) is None:
                continue
            if not all(isinstance(file, str) for file in files.values()):
                raise table.error(f'{option} must map each {key} to a file: {{ "{key}" = "FILE" }}', option)
            values[option] = {name: self._path(table, file) for name, file in files.items()}
        return values

    def _listed(self, path: Path, shared: dict[str, Any], own: dict[str, Any]) -> ListedGrammar:
        table, name = self._table, own.pop("name")
        usual = "json-schema" if names_type(path) else SYNTAX_BY_SUFFIX.get(path.suffix.lower())
        syntax = own.pop("syntax", None) or usual
        if syntax not in OPTIONS_BY_SYNTAX:
            raise table.error(
                f"{path} has no known syntax; exclude it, or list it as "
                f'{{ files = "...", syntax = "..." }} with one of {", ".join(OPTIONS_BY_SYNTAX)}',
                "grammars",
            )
        syntax = syntax if names_type(path) else syntax_of(path, syntax)
        if not name or name != PurePosixPath(name).as_posix() or re.search(r"^/|(^|/)\.\.(/|$)|[\\\0]", name):
            raise table.error(f"the name {name!r} is not a path inside the output folder", "name")
        # A shared option is for the syntaxes that have it. One of the grammar's own must fit.
        options = _merged(
            {k: v for k, v in shared.items() if k in (*OPTIONS_BY_SYNTAX[syntax], "limits")}, own
        )
        try:
            limits = Limits(**options.pop("limits", {}))
        except ArgumentError as error:
            raise table.error(str(error), "limits") from None
        oracle = options.pop("oracle", None)
        return ListedGrammar(path, name, syntax, cast(ReadOptions, options), limits, oracle)

    def _vocabularies(self) -> list[ListedVocabulary]:
        entries = self._values.get("vocabularies", {})
        if not isinstance(entries, dict):
            entries = {}
            for source in self._table.strings("vocabularies"):
                if (name := _default_name(source)) in entries:
                    raise self._table.error(
                        f"two vocabularies would both be called {name}; "
                        'name them: vocabularies = { first = "SOURCE", second = "SOURCE" }',
                        "vocabularies",
                    )
                entries[name] = source
        table = self._table.inner("vocabularies", entries)
        return [self._vocabulary(table, name, entry) for name, entry in entries.items()]

    def _vocabulary(self, table: TomlTable, name: str, entry: Any) -> ListedVocabulary:
        if not _PLAIN_NAME.fullmatch(name):
            raise table.error(f"{name!r} names a folder, so use only letters, digits and . _ + - in it", name)
        inner = table.inner(name, entry if isinstance(entry, dict) else {"source": entry})
        values = inner.checked({"source": str, "end_tokens": list})
        if "source" not in values:
            raise table.error(f'the vocabulary {name} has no source; add source = "FILE or hub id"', name)
        return ListedVocabulary(name, self._folder, values["source"], values.get("end_tokens"))


def _merged(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    tables = {
        key: earlier[key] | later[key] for key in ("limits", *FILE_TABLES) if key in earlier and key in later
    }
    return earlier | later | tables


def _default_name(source: str) -> str:
    path = PurePosixPath(source)
    if path.name == "tokenizer.json" and _PLAIN_NAME.fullmatch(path.parent.name):
        return path.parent.name
    return re.sub(r"[^\w.+-]", "-", path.stem if path.suffix in (".gguf", ".json") else path.name)
