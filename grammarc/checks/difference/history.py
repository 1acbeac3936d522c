"""A grammar as it was in a Git revision, with the files that it imported then."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from grammarc_runtime.base.errors import ArgumentError

# What a grammar may import: Lark grammars, and schemas, which often have no suffix.
_IMPORTABLE = {".lark", ".json", ".schema", ".jsonschema", ""}
_LARGEST_IMPORT = 4 << 20
_LINK_MODE = b"120000"


class _GitFile(NamedTuple):
    blob: bytes
    is_link: bool


@contextmanager
def checked_out(path: Path, revision: str) -> Iterator[tuple[Path, Path]]:
    """Yield a temporary copy of the repository at `revision`, and where `path` is in it.

    The copy has only the files that `path` could import. The repository is not changed.
    """
    real = path.resolve()
    top = Path(os.fsdecode(_git(real.parent, "rev-parse", "--show-toplevel").removesuffix(b"\n"))).resolve()
    try:
        tree = _git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", revision).decode().strip()
        listing = _git(top, "ls-tree", "-r", "-z", "--long", tree)
    except ArgumentError:
        raise ArgumentError(
            f"{revision!r} is not a revision of the repository in {top}; in a shallow clone, fetch it first"
        ) from None
    wanted = real.relative_to(top).as_posix()
    files = _files(listing, wanted)
    if wanted not in files:
        raise ArgumentError(f"{path} does not exist in {revision}; if it was renamed, compare two files")
    blobs = _git(top, "cat-file", "--batch", given=b"".join(file.blob + b"\n" for file in files.values()))
    with tempfile.TemporaryDirectory() as folder:
        copy, links = Path(folder).resolve(), {}
        for (name, file), data in zip(files.items(), _contents(blobs), strict=True):
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            if file.is_link:
                links[name] = Path(os.path.normpath((copy / name).parent / os.fsdecode(data)))
            else:
                (copy / name).write_bytes(data)
        # Last, so that nothing is written through one.
        for name, target in links.items():
            if target.is_relative_to(copy) and not (copy / name).exists():
                (copy / name).symlink_to(target)
        yield copy, copy / wanted


def _files(listing: bytes, wanted: str) -> dict[str, _GitFile]:
    """The files to copy, by name."""
    files, may_import = {}, PurePosixPath(wanted).suffix not in (".gbnf", ".regex")
    for line in filter(None, listing.split(b"\0")):
        details, _, raw_name = line.partition(b"\t")
        mode, kind, blob, size = details.split()
        name = PurePosixPath(os.fsdecode(raw_name))
        if kind != b"blob" or ".." in name.parts or name.is_absolute():
            continue
        is_importable = name.suffix.lower() in _IMPORTABLE and int(size) <= _LARGEST_IMPORT
        if str(name) == wanted or (may_import and is_importable):
            files[str(name)] = _GitFile(blob, is_link=mode == _LINK_MODE)
    return files


def _contents(batch: bytes) -> Iterator[bytes]:
    offset = 0
    while offset < len(batch):
        start = batch.index(b"\n", offset) + 1
        _blob, _kind, size = batch[offset:start].split()
        end = start + int(size)
        yield batch[start:end]
        offset = end + 1


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    try:
        done = subprocess.run(
            ["git", "-C", folder, *arguments], input=given, capture_output=True, check=False
        )
    except FileNotFoundError:
        raise ArgumentError("--against needs git, which is not installed") from None
    if done.returncode:
        problem = done.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise ArgumentError(f"--against needs a Git repository at {folder}: {problem}")
    return done.stdout
