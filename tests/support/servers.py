"""Running `grammarc serve` on loopback, in a process of its own."""

import json
import re
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from subprocess import Popen

import httpx
import openai

from support.commands import start

ASKED = [{"role": "user", "content": "Hello"}]


@dataclass
class Server:
    process: Popen
    url: str
    log: list = field(default_factory=list)

    def __post_init__(self):
        # No proxy of the environment may take these requests off the machine.
        self.http = httpx.Client(base_url=self.url, trust_env=False, timeout=120)
        self.client_options = {"base_url": f"{self.url}/v1", "api_key": "none", "max_retries": 0}
        self.client = openai.OpenAI(
            **self.client_options, http_client=openai.DefaultHttpxClient(trust_env=False)
        )

    def chat(self, **fields):
        return self.post("/v1/chat/completions", {"messages": ASKED, "max_tokens": 40, **fields})

    def complete(self, **fields):
        return self.post("/v1/completions", {"prompt": "a", **fields})

    def post(self, path, body, **headers):
        return self.http.post(
            path, content=json.dumps(body), headers={"content-type": "application/json"} | headers
        )

    def metric(self, name):
        return float(re.search(rf"^{re.escape(name)} (.*)", self.http.get("/metrics").text, re.MULTILINE)[1])

    def wait_for(self, name, value):
        deadline = time.monotonic() + 60
        while self.metric(name) != value:
            assert time.monotonic() < deadline, f"{name} is {self.metric(name)}"
            time.sleep(0.02)


@contextmanager
def serving(model, *flags, before=""):
    command = ("serve", "--model", model, "--port", 0, "--n-threads", 1, "--compile-workers", 1, *flags)
    with start(*command, before=before) as process:
        try:
            log = []
            while not (found := re.search(r"at (http://\S+)/v1", "".join(log))):
                log.append(process.stderr.readline())
                assert log[-1], "".join(log)
            threading.Thread(target=log.extend, args=[process.stderr], daemon=True).start()
            server = Server(process, found[1], log)
            with server.http:
                yield server
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


def events_of(response):
    *events, last = [line.removeprefix("data: ") for line in response.text.split("\n\n") if line]
    assert last == "[DONE]" and response.headers["content-type"].startswith("text/event-stream")
    return list(map(json.loads, events))


def schema_format(schema, **fields):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, **fields}}
