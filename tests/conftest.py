import gc
import sys

import pytest
from hypothesis import HealthCheck, settings

import grammarc
from grammarc.compiling import cache as compile_cache
from support.commands import WORDS, run, write
from support.search_models import open_llama
from support.tiny_models import CHAT_TEMPLATE, write_tiny_model

# Seeded, so that a failure in CI is a failure everywhere. `--hypothesis-profile=thorough` searches further.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.register_profile("thorough", settings.get_profile("seeded"), derandomize=False, max_examples=3000)
settings.load_profile("seeded")


def pytest_sessionfinish():
    # Or pytest's last collections take so long that a parallel worker is interrupted in them.
    gc.freeze()


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Compiled grammars stay out of the user's cache, but kernels and models are still found in it."""
    monkeypatch.setattr(compile_cache, "cache_folder", lambda name: tmp_path_factory.getbasetemp() / name)


@pytest.fixture(autouse=True)
def kernels_keep_to_their_annotations():
    """A call with other types would compile in the middle of a request, even after `warm_up`."""
    yield
    if jit := sys.modules.get("grammarc_runtime.kernels.jit"):
        for dispatcher in jit.KERNELS:
            assert dispatcher.signatures in ([], [jit.argument_types(dispatcher)])


@pytest.fixture(scope="session")
def beam_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("tools") / "beam.gguf"
    return write_tiny_model(path, architecture="beam", harmony_xml=True, context_length=2048)


@pytest.fixture(scope="session")
def tiny_path(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("search") / "tiny.gguf", chat_template=CHAT_TEMPLATE)


@pytest.fixture
def generate(tiny_path, tmp_path, monkeypatch):
    """Runs `grammarc generate` on the tiny model, in a new working folder that holds g.gbnf."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GRAMMARC_TRACEBACK", raising=False)
    write("g.gbnf", WORDS)
    command = ("generate", "--model", tiny_path, "--n-threads", 1)
    return lambda *arguments, stdin=b"": run(*command, *arguments, stdin=stdin)


@pytest.fixture
def llm(tiny_path):
    return open_llama(tiny_path)


@pytest.fixture
def model(llm):
    return grammarc.Model(llm)


@pytest.fixture
def decodes(monkeypatch):
    """The number of tokens in each llama_decode that grammarc calls."""
    import llama_cpp

    sizes, decode = [], llama_cpp.llama_decode

    def counted(context, batch):
        sizes.append(batch.n_tokens)
        return decode(context, batch)

    monkeypatch.setattr(llama_cpp, "llama_decode", counted)
    return sizes
