import pytest

import grammarc
from support.search_models import open_llama
from support.tiny_models import CHAT_TEMPLATE, write_tiny_model


@pytest.fixture(scope="session")
def tiny_path(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("search") / "tiny.gguf", chat_template=CHAT_TEMPLATE)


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
