import pytest

from support.tiny_models import write_tiny_model


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Compiled grammars stay out of the user's cache. A real model is loaded before this applies."""
    monkeypatch.setenv("GRAMMARC_CACHE", str(tmp_path_factory.getbasetemp() / "tool-cache"))


@pytest.fixture(scope="session")
def beam_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("tools") / "beam.gguf"
    return write_tiny_model(path, architecture="beam", harmony_xml=True, context_length=2048)
