"""A repository on the Hugging Face hub, as a folder whose files are downloaded when first needed.

The commit that a name first led to is remembered, with its list of files. So a name keeps its meaning from
run to run, and what is cached needs no network.
"""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

import huggingface_hub
from huggingface_hub import constants, errors
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, http_stream_backoff, validate_repo_id  # type: ignore[attr-defined]

from grammarc_runtime.base.files import cache_folder, replacing
from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.folders import Folder, Identity, read_json
from grammarc_runtime.sources.gguf_header import Header, parse_header, read_header

_LISTING_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 1 << 20
_RETRIES = 3
_RATE_LIMITED, _SERVER_FAULTS = 429, (500, 502, 503, 504)


@dataclass(frozen=True, slots=True)
class HubName:
    repository: str
    revision: str | None
    quantization: str | None

    @property
    def label(self) -> str:
        return f"{self.repository}@{self.revision}" if self.revision else self.repository

    def cache_file(self, suffix: str, *details: str) -> Path:
        key = json.dumps([constants.ENDPOINT, self.label, self.quantization, *details])
        digest = hashlib.sha256(key.encode()).hexdigest()[:16]
        return cache_folder("hub") / f"{self.repository.replace('/', '--')}-{digest}{suffix}"


class Repository(Folder):
    def __init__(self, name: HubName, commit: str, files: list[str]) -> None:
        super().__init__(name.label, files, name.quantization)
        self.name = name
        self.commit = commit

    def identity(self) -> Identity:
        return Identity(f"{constants.ENDPOINT}/{self.label}", self.commit)

    def describe_choice(self, quantization: str, first_file: str) -> str:
        return f"{self.label}:{quantization}"

    def path(self, name: str) -> Path:
        if cached := self._cached(name):
            return cached
        with _explaining_failure(self.name):
            # The client retries its other requests, but not a download that meets a fault of the server.
            for attempt in range(_RETRIES):
                try:
                    return self._download(name)
                except errors.HfHubHTTPError as error:
                    if error.response.status_code not in _SERVER_FAULTS:
                        raise
                time.sleep(2**attempt)
            return self._download(name)

    def header(self, name: str) -> Header:
        """Hang up once the header has arrived, because the weights behind it can be gigabytes."""
        saved = self.name.cache_file(".header", self.commit, name)
        if cached := self._cached(name) or (saved if saved.is_file() else None):
            return read_header(cached)
        url = huggingface_hub.hf_hub_url(self.name.repository, name, revision=self.commit)
        received = bytearray()
        with _explaining_failure(self.name), _get(url, constants.HF_HUB_DOWNLOAD_TIMEOUT) as response:
            chunks = response.iter_bytes(_CHUNK_BYTES)

            def read(_: int) -> bytes:
                received.extend(chunk := next(chunks, b""))
                return chunk

            header = parse_header(read, f"{self.label}/{name}")
        _remember(saved, bytes(received[: header.size]))
        return header

    def _download(self, name: str) -> Path:
        return Path(huggingface_hub.hf_hub_download(self.name.repository, name, revision=self.commit))

    def _cached(self, name: str) -> Path | None:
        found = huggingface_hub.try_to_load_from_cache(self.name.repository, name, revision=self.commit)
        return Path(found) if isinstance(found, str) else None


class _CachedPart(Repository):
    """Those files of a repository that happen to be cached. What is made of them must not pass for whole."""

    def identity(self) -> Identity:
        return Identity(super().identity().place, json.dumps([self.commit, self.names]))


@contextmanager
def open_repository(name: HubName) -> Iterator[Repository]:
    """The commit is remembered only if the block succeeds, so a mended repository is seen afresh."""
    if repository := _remembered(name):
        yield repository
        return
    try:
        repository = _listed(name)
    except SourceError as hub_failure:
        if (repository := _downloaded_by_others(name)) is None:
            raise
        try:
            yield repository
        except SourceError as error:
            raise SourceError(
                f"{hub_failure}\nIts files in the hub's cache do not suffice: {error}"
            ) from error
        return
    yield repository
    listing = {"commit": repository.commit, "files": repository.names}
    _remember(name.cache_file(".json"), json.dumps(listing).encode())


def _listed(name: HubName) -> Repository:
    """`HfApi.model_info` asks the same, but never retries."""
    revision = f"/revision/{quote(name.revision, safe='')}" if name.revision else ""
    url = f"{constants.ENDPOINT}/api/models/{name.repository}{revision}"
    with _explaining_failure(name):
        validate_repo_id(name.repository)
        with _get(url, _LISTING_TIMEOUT_SECONDS) as response:
            info = json.loads(response.read())
        return Repository(name, info["sha"], [file["rfilename"] for file in info.get("siblings") or ()])


@contextmanager
def _get(url: str, timeout: float) -> Iterator[Any]:
    """A busy hub is asked again. One that cannot be reached is not, so that work offline starts at once."""
    with http_stream_backoff(
        "GET",
        url,
        headers=build_hf_headers(),
        follow_redirects=True,
        timeout=timeout,
        max_retries=_RETRIES,
        retry_on_status_codes=(_RATE_LIMITED, *_SERVER_FAULTS),
        retry_on_exceptions=(),
    ) as response:
        hf_raise_for_status(response)
        yield response


def _remembered(name: HubName) -> Repository | None:
    try:
        listing = read_json(name.cache_file(".json"))
    except (OSError, SourceError):
        return None
    match listing:
        case {"commit": str(commit), "files": list(files)} if all(isinstance(file, str) for file in files):
            return Repository(name, commit, files)
    return None


def _downloaded_by_others(name: HubName) -> Repository | None:
    """The files that another program has left in the hub's own cache."""
    with suppress(errors.CacheNotFound):
        for cached in huggingface_hub.scan_cache_dir(constants.HF_HUB_CACHE).repos:
            if (cached.repo_type, cached.repo_id) != ("model", name.repository):
                continue
            for snapshot in cached.revisions:
                if (name.revision or "main") in (snapshot.commit_hash, *snapshot.refs):
                    paths = (file.file_path.relative_to(snapshot.snapshot_path) for file in snapshot.files)
                    return _CachedPart(name, snapshot.commit_hash, [path.as_posix() for path in paths])
    return None


def _remember(path: Path, content: bytes) -> None:
    # A cache that cannot be written only costs a request next time.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            draft.write_bytes(content)


@contextmanager
def _explaining_failure(name: HubName) -> Iterator[None]:
    try:
        yield
    except SourceError:
        raise
    except errors.GatedRepoError as error:
        raise SourceError(
            f"{name.repository} is gated: accept its terms on its hub page, then run `hf auth login`"
        ) from error
    except errors.RevisionNotFoundError as error:
        # If it was the remembered commit that has gone, the next run looks the name up again.
        name.cache_file(".json").unlink(missing_ok=True)
        raise SourceError(
            f"{name.label}: the hub has no such revision; check it, or try again if its history was rewritten"
        ) from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise SourceError(
            f"{name.repository} is neither a file or folder here nor a repository on the hub; "
            f"check the spelling, or run `hf auth login` if it is private"
        ) from error
    # The client lets through the errors of whichever HTTP library and storage backend its version uses.
    except Exception as error:
        reason = next(iter(str(error).strip().splitlines()), type(error).__name__)
        raise SourceError(
            f"{name.repository} is not a file or folder here, and could not be fetched from the hub: {reason}"
        ) from error
