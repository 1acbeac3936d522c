"""A server on loopback that answers the few requests that `huggingface_hub` makes to download a model."""

import hashlib
import json
import threading
import zlib
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants


class StandInHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repositories = {}
        self.gated = set()
        # The repository that each old name is redirected to.
        self.renamed = {}
        # The statuses to answer with first, for "listing", "HEAD" and "GET".
        self.failures = defaultdict(list)
        self.requests = []
        self.downloads = []
        self.hung_up = threading.Event()

    def publish(self, repository, folder):
        files = (path for path in sorted(folder.rglob("*")) if path.is_file())
        self.repositories[repository] = {
            path.relative_to(folder).as_posix(): path.read_bytes() for path in files
        }

    def commit(self, repository):
        sums = {name: zlib.crc32(content) for name, content in self.repositories[repository].items()}
        return hashlib.sha1(repr(sums).encode()).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        if failures := hub.failures["listing" if path.startswith("/api/") else self.command]:
            return self._reply(failures.pop(0), b"", {})
        first = path.removeprefix("/api/models").split("/")[1]
        if first in hub.renamed:
            return self._reply(307, b"", {"Location": path.replace(first, hub.renamed[first], 1)})
        owner, name, *rest = [*path.removeprefix("/api/models").strip("/").split("/"), ""]
        repository = f"{owner}/{name}"
        if repository not in hub.repositories:
            return self._reply(404, b"", {"X-Error-Code": "RepoNotFound"})
        files, commit = hub.repositories[repository], hub.commit(repository)
        if len(rest) > 1 and rest[1] not in ("main", commit):
            return self._reply(404, b"", {"X-Error-Code": "RevisionNotFound"})
        if path.startswith("/api/"):
            listing = {"id": repository, "sha": commit, "siblings": [{"rfilename": file} for file in files]}
            return self._reply(200, json.dumps(listing).encode(), {})
        if repository in hub.gated:
            return self._reply(403, b"", {"X-Error-Code": "GatedRepo"})
        file = "/".join(rest[2:-1])
        if self.command == "GET":
            hub.downloads.append(file)
        etag = hashlib.sha256(files[file]).hexdigest()
        return self._reply(200, files[file], {"X-Repo-Commit": commit, "ETag": f'"{etag}"'})

    do_HEAD = do_GET

    def _reply(self, status, body, headers):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command == "GET":
            try:
                self.wfile.write(body)
            except ConnectionError:
                self.server.hung_up.set()

    def log_message(self, *_):
        pass


@contextmanager
def stand_in_hub(monkeypatch, folder):
    """Point the hub's client at a new stand-in, with empty caches under `folder`."""
    with StandInHub() as hub:
        address = f"http://127.0.0.1:{hub.server_port}"
        monkeypatch.setenv("GRAMMARC_CACHE", str(folder / "grammarc-cache"))
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(folder / "hub-cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
        )
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
