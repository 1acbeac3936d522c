"""Decides whether a name means a file, a folder or a repository on the hub."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from grammarc_runtime.base.suggestions import nearest
from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.folders import Folder

_HUB_PREFIX = "hf://"
# The oldest repositories, such as gpt2, need no owner. A lone name with a dot is taken for a file's.
_HUB_NAME = re.compile(
    r"(?P<repository>\w[\w.-]*/\w[\w.-]*|\w[\w-]*)"
    r"(?:@(?P<revision>[\w./-]+))?(?::(?P<quantization>[\w./+-]+))?",
    re.ASCII,
)
_FILE_SUFFIXES = (".gguf", ".json", ".safetensors", ".bin", ".model", ".grc")


@contextmanager
def open_source(source: str | os.PathLike[str]) -> Iterator[Path | Folder]:
    """Yield a regular file's path, or a folder. Only a `str` can name a repository, and a local path wins."""
    text = os.fsdecode(source)
    if not text or "\0" in text:
        raise SourceError(f"{text!r} is not a path or a hub id")
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    if path.is_file():
        yield path
    elif path.is_dir():
        yield Folder.local(path)
    elif path.exists():
        raise SourceError(f"{text} is not a regular file or a folder")
    elif isinstance(source, str) and (match := _hub_name(text)):
        from grammarc_runtime.sources.hub import HubName, open_repository

        with open_repository(HubName(**match.groupdict())) as repository:
            yield repository
    else:
        raise SourceError(f"{text}: no such file or folder{_hint(text, path)}")


def _hub_name(text: str) -> re.Match[str] | None:
    match = _HUB_NAME.fullmatch(text.removeprefix(_HUB_PREFIX))
    if match is None or text.startswith(_HUB_PREFIX) or match["revision"] or match["quantization"]:
        return match
    path = Path(text)
    looks_local = path.parent.is_dir() if "/" in text else _similar_neighbour(path)
    return None if looks_local or text.lower().endswith(_FILE_SUFFIXES) else match


def _similar_neighbour(path: Path) -> Path | None:
    with suppress(OSError):
        if other := nearest(path.name, [child.name for child in path.parent.iterdir()], likeness=0.8):
            return path.with_name(other)
    return None


def _hint(text: str, path: Path) -> str:
    other = _similar_neighbour(path)
    guess = f"; did you mean {other}?" if other else ""
    if text.lower().endswith(_FILE_SUFFIXES) and "://" not in text:
        return guess
    if _HUB_NAME.fullmatch(text):
        return f"{guess or '.'} For the repository on the hub, write {_HUB_PREFIX}{text}"
    return guess or "; a model on the hub is written owner/repo or owner/repo:Q4_0"
