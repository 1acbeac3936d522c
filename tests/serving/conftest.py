import pytest

import grammarc
from support.servers import serving
from support.tiny_models import write_tiny_model
from support.tool_families import FAMILIES

TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]


@pytest.fixture(scope="session")
def served_path(tmp_path_factory):
    return write_tiny_model(
        tmp_path_factory.mktemp("serving") / "tiny.gguf",
        chat_template=FAMILIES["hermes"].template,
        user_tokens=TAGS,
        control_tokens=["<|im_end|>"],
        context_length=4096,
        add_space_prefix=False,
    )


@pytest.fixture(scope="session")
def server(served_path):
    (shelf := served_path.parent / "shelf" / "sub").mkdir(parents=True)
    grammarc.compile('root ::= "yes" | "no"', grammarc.Vocabulary.load(served_path)).save(shelf / "yes.grc")
    flags = ["--grammars", shelf.parent, "--max-body-bytes", 100_000, "--max-grammar-bytes", 20_000]
    with serving(served_path, *flags, "--max-cached-grammars", 8) as running:
        yield running
    assert running.process.returncode == 0 and "Traceback" not in "".join(running.log)
