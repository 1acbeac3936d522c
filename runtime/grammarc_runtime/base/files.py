"""Where grammarc keeps things, and how it writes them."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import platformdirs


def cache_folder(name: str) -> Path:
    """The named part of the user's cache, which `GRAMMARC_CACHE` relocates. It may not exist yet."""
    return Path(os.environ.get("GRAMMARC_CACHE") or platformdirs.user_cache_dir("grammarc")) / name


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write; it takes the place of `path` only if the block ends without an error.

    A file that is replaced passes on its permissions, and its owner where we are allowed to set that.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise OSError(f"{path} is not a regular file")
    draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    replaced = target.stat() if target.exists() else None
    try:
        if replaced:
            draft.touch(0o600)  # The file may be private, so its draft is.
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if replaced:
            with suppress(OSError, AttributeError):  # Windows has no chown.
                os.chown(draft, replaced.st_uid, replaced.st_gid)
            draft.chmod(stat.S_IMODE(replaced.st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
