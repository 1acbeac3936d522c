import pytest

from grammarc import compile_cache
from support.tiny_models import write_tiny_model


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Compiled grammars stay out of the user's cache, but kernels and models are still found in it."""
    monkeypatch.setattr(compile_cache, "cache_folder", lambda name: tmp_path_factory.getbasetemp() / name)


@pytest.fixture(scope="session")
def beam_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("tools") / "beam.gguf"
    return write_tiny_model(path, architecture="beam", harmony_xml=True, context_length=2048)
