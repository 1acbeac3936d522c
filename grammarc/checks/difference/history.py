"""Grammars as they were in a Git revision, with the files that they imported then."""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from grammarc.syntax.python_types.names import names_type
from grammarc_runtime.base.errors import ArgumentError

# What a grammar may import: Lark grammars, and schemas, which often have no suffix.
_IMPORTABLE = {".lark", ".json", ".schema", ".jsonschema", ""}
_SELF_CONTAINED = {".gbnf", ".regex"}
_LARGEST_IMPORT = 4 << 20
_LINK_MODE = b"120000"


class _GitFile(NamedTuple):
    blob: bytes
    is_link: bool


@dataclass(frozen=True)
class Checkout:
    """`copy` is a temporary folder that stands for `top`, the top of the repository, as it was."""

    top: Path
    copy: Path
    revision: str

    def covers(self, path: Path) -> bool:
        return path.resolve().is_relative_to(self.top)

    def copy_of(self, path: Path) -> Path:
        """Where the file is, if the revision has it."""
        if not self.covers(path):
            raise ArgumentError(f"{path} is outside the repository in {self.top}; compare two files instead")
        return self.copy / path.resolve().relative_to(self.top)

    def with_short_paths(self, message: str) -> str:
        """With each path in the copy written as Git does: `HEAD:grammars/order.gbnf`."""
        return message.replace(f"{self.copy}{os.sep}", f"{self.revision}:")


@contextmanager
def checked_out(paths: Collection[Path], revision: str, project: Path | None = None) -> Iterator[Checkout]:
    """A copy of the files at `paths`, of those that they could import, and of the folder `project`.

    The repository is the one that holds `project`, or else the first path. It is not changed.
    """
    inside = project or next(iter(paths)).resolve().parent
    top = Path(os.fsdecode(_git(inside, "rev-parse", "--show-toplevel").removesuffix(b"\n"))).resolve()
    try:
        tree = _git(top, "rev-parse", "--verify", "--quiet", "--end-of-options", revision).decode().strip()
        listing = _git(top, "ls-tree", "-r", "-z", "--long", tree)
    except ArgumentError:
        raise ArgumentError(
            f"{revision!r} is not a revision of the repository in {top}; in a shallow clone, fetch it first"
        ) from None
    wanted = {path.resolve() for path in paths}
    may_import = project is not None or any(path.suffix not in _SELF_CONTAINED for path in wanted)
    importable = _IMPORTABLE | ({".py"} if any(map(names_type, paths)) else set())
    folder_wanted = project and project.resolve()

    def is_needed(name: PurePosixPath, size: int) -> bool:
        if top / name in wanted or size > _LARGEST_IMPORT:
            return top / name in wanted
        if folder_wanted and (name.suffix in _SELF_CONTAINED or (top / name).is_relative_to(folder_wanted)):
            return True
        return may_import and name.suffix.lower() in importable

    files = _files(listing, is_needed)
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
        yield Checkout(top, copy, revision)


def _files(listing: bytes, is_needed: Callable[[PurePosixPath, int], bool]) -> dict[str, _GitFile]:
    """The files to copy, by name."""
    files = {}
    for line in filter(None, listing.split(b"\0")):
        details, _, raw_name = line.partition(b"\t")
        mode, kind, blob, size = details.split()
        name = PurePosixPath(os.fsdecode(raw_name))
        if kind != b"blob" or ".." in name.parts or name.is_absolute():
            continue
        if is_needed(name, int(size)):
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
