"""Keeps converted models, so that each is converted once however many processes ask for it."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from grammarc_runtime.base.files import cache_folder, replacing
from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.folders import Folder
from grammarc_runtime.sources.models.conversion import Conversion
from grammarc_runtime.sources.models.gguf_check import checked_gguf

# Raise this whenever the same input would convert to a different file. It names the folder and not the
# file, because a file of results resumes only with a model of the same name and size.
_CONVERTER_VERSION = 3


def converted_model(folder: Folder) -> Path:
    identity = folder.identity()
    readable = re.sub(r"[^\w.-]", "_", Path(identity.place).name, flags=re.ASCII)[:60]
    stem = f"{readable}-{_digest(identity.place)}"
    # The 1 is part of the names that were given first, which must stay.
    name = f"{stem}-{_digest(f'1 {identity.version}')}.gguf"
    target = cache_folder("models") / f"v{_CONVERTER_VERSION}" / name
    if _is_whole(target):
        return target
    conversion = Conversion(folder)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name(f".{stem}.lock")):
            if not _is_whole(target):
                with replacing(target) as draft:
                    conversion.write(draft)
                _remove_leftovers(target, stem)
    except OSError as error:
        raise SourceError(
            f"cannot write the converted model in {target.parent}: {error.strerror or error}; "
            f"GRAMMARC_CACHE chooses another folder"
        ) from error
    return target


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:10]


def _is_whole(path: Path) -> bool:
    try:
        checked_gguf(path)
    except (OSError, SourceError):
        return False
    return True


def _remove_leftovers(target: Path, stem: str) -> None:
    """Remove conversions of earlier models or converters, and the drafts of processes that were killed."""
    for path in (*cache_folder("models").rglob(f"{stem}-*.gguf"), *target.parent.glob(f".{stem}-*.tmp")):
        if path != target:
            with suppress(OSError):
                path.unlink()
