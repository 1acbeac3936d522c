"""Keys, queues, slow grammars, clients that leave, and stopping."""

import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import grammarc
from grammarc.serving.http.runner import Runner
from grammarc.serving.shelf import load_shelf
from grammarc_runtime.search.options import checked_settings
from grammarc_runtime.search.running import start_search
from grammarc_runtime.search.scheduler import Scheduler
from support.commands import run
from support.masks import byte_vocabulary
from support.search_models import FakeBackend
from support.servers import ASKED, serving

KEY = "a-secret-key"
ENDLESS = {"messages": ASKED, "max_tokens": 4000, "logit_bias": {"100": 100}}
# The tiny model is too quick for a test to act while it runs.
SLOW_DECODES = (
    "import time, llama_cpp\ndecode = llama_cpp.llama_decode\n"
    "llama_cpp.llama_decode = lambda *given: time.sleep(0.02) or decode(*given)"
)


@pytest.fixture(scope="module")
def slow_server(served_path):
    flags = ["--api-key", KEY, "--max-queue", 2, "--max-compile-seconds", 2, "--max-mask-seconds", 1.5]
    with serving(served_path, *flags, before=SLOW_DECODES) as server:
        server.http.headers["authorization"] = f"Bearer {KEY}"
        yield server
    assert KEY not in "".join(server.log) and "Traceback" not in "".join(server.log)


def endless_stream(server):
    return server.http.stream("POST", "/v1/chat/completions", json=ENDLESS | {"stream": True})


def test_the_key(slow_server):
    for given, status in ((f"bearer {KEY}", 200), (f"Bearer {KEY}x", 401), (KEY, 401), (b"Bearer \xe9", 401)):
        assert (
            slow_server.http.get("/v1/models", headers={"authorization": given, "host": "proxy"}).status_code
            == status
        )
    assert slow_server.http.get("/health", headers={"authorization": ""}).status_code == 200


def test_a_full_queue_refuses_and_clients_that_leave_free_their_sequences(slow_server):
    body = slow_server.http.build_request("POST", "/", json=ENDLESS).read()
    head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {KEY}\r\n"
    head += f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
    address = (slow_server.http.base_url.host, slow_server.http.base_url.port)
    with endless_stream(slow_server), socket.create_connection(address) as waiting:
        waiting.sendall(head.encode() + body)
        slow_server.wait_for("grammarc_sequences_in_use", 6)
        assert (refused := slow_server.chat()).status_code == 429 and refused.headers["retry-after"]
    ended = slow_server.metric("grammarc_request_seconds_count")
    slow_server.wait_for("grammarc_sequences_in_use", 0)
    assert slow_server.metric("grammarc_request_seconds_count") == ended
    assert slow_server.metric("grammarc_requests_open") == 0 and slow_server.chat(max_tokens=2).is_success


def test_a_slow_compile_holds_up_nobody_and_is_stopped(slow_server):
    words = "|".join(f"[a-z]*{number}[a-z]{{9}}" for number in range(4000))
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(slow_server.chat, grammar=f"start: /({words})x/ /[a-z]+/", syntax="lark")
        slow_server.wait_for("grammarc_requests_open", 1)
        assert slow_server.chat(max_tokens=2).is_success and not slow.done()
    assert "more than 2 seconds" in slow.result().json()["error"]["message"]
    assert slow_server.chat(grammar='root ::= "b"').json()["choices"][0]["message"]["content"] == "b"


def test_a_grammar_with_slow_masks_is_stopped(slow_server):
    response = slow_server.chat(**ENDLESS, grammar='root ::= root root | root root root | "a"', beams=8)
    assert response.status_code == 400 and "--max-mask-seconds" in response.json()["error"]["message"]


def test_sigterm_lets_running_requests_end(served_path):
    with serving(served_path, before=SLOW_DECODES) as server, ThreadPoolExecutor(1) as pool:
        workers = psutil.Process(server.process.pid).children()
        running = pool.submit(server.chat, **ENDLESS | {"max_tokens": 60})
        server.wait_for("grammarc_searches_open", 1)
        server.process.send_signal(signal.SIGTERM)
        assert running.result().json()["usage"]["completion_tokens"] == 60
        assert server.process.wait(60) == 0
        assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(workers, 2)[1])


def test_searches_share_each_decode_up_to_the_limit():
    backend, gate = FakeBackend(vocabulary := byte_vocabulary()), threading.Event()
    decode, backend.decode = backend.decode, lambda asks: gate.wait() and decode(asks)
    grammar, runner = grammarc.compile("root ::= [a-z]{20}", vocabulary), Runner(Scheduler(backend), 3)
    futures = [runner.submit(start_search(backend, grammar, (0,), checked_settings({}))) for _ in range(5)]
    futures.pop().cancel()
    gate.set()
    assert len({future.result()[0].text for future in futures}) == 1
    runner.close()
    assert max(map(len, backend.batches)) == 3 and not backend.sessions


def test_a_shelf_takes_the_folder_of_a_build_that_fits_the_model(tmp_path):
    ours, other = byte_vocabulary("ab"), byte_vocabulary("ba")
    for name, vocabulary in (("a/x", other), ("b/x", ours), ("b/sql/x", ours), ("b/sql/y", ours)):
        (path := tmp_path / f"{name}.grc").parent.mkdir(exist_ok=True)
        grammarc.compile('root ::= "a"', vocabulary).save(path)
    with pytest.raises(grammarc.VocabularyError, match=r"x\.grc: .*another tokenizer"):
        load_shelf(tmp_path, ours, grammarc.Limits())
    (tmp_path / "grammarc-manifest.json").write_text("{}")
    assert sorted(load_shelf(tmp_path, ours, grammarc.Limits())) == ["sql.x", "sql.y", "x", "y"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--api-key", ""], "must not be empty"),
        (["--max-n", 0], "--max-n must be more than 0"),
        (["--tool-format", "hermez"], "did you mean hermes"),
        # No machine has this address, so nothing is opened up.
        (["--host", "192.0.2.1"], "warning: anyone who can reach 192.0.2.1"),
    ],
)
def test_what_is_said_before_the_model_is_loaded(flags, words, tmp_path):
    result = run("serve", "--model", tmp_path / "missing.gguf", "--port", 0, *flags)
    assert result.exit_code == 2 and words in result.stderr
