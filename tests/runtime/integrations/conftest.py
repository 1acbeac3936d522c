import pytest

import grammarc
from support.tiny_models import CHAT_TEMPLATE, write_tiny_model


@pytest.fixture(scope="session")
def tiny_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("integrations") / "tiny.gguf"
    return write_tiny_model(path, chat_template=CHAT_TEMPLATE, extra_pieces=["-" * 32, "-" * 33])


@pytest.fixture(scope="session")
def vocabulary(tiny_path):
    return grammarc.Vocabulary.load(tiny_path)
