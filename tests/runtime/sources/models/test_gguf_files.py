import sys

import pytest

from grammarc_runtime import ModelError
from grammarc_runtime.sources.models import resolve_model
from support.tiny_models import write_tiny_model


def test_a_file_is_found_by_its_path_or_its_folder(tmp_path):
    path = write_tiny_model(tmp_path / "tiny.gguf")
    assert resolve_model(path) == resolve_model(str(path)) == resolve_model(tmp_path) == path
    write_tiny_model(tmp_path / "other.gguf")
    with pytest.raises(ModelError, match=r"several GGUF files.*\n.*other.gguf\n.*tiny.gguf"):
        resolve_model(tmp_path)


def test_any_part_of_a_split_model_leads_to_the_first_and_all_must_be_there(tmp_path):
    write_tiny_model(tmp_path / "tiny.gguf", split_max_tensors=8)
    first, second, third = sorted(tmp_path.iterdir())
    assert resolve_model(third) == first
    with pytest.raises(ModelError, match="keep its name"):
        resolve_model(second.rename(tmp_path / "renamed.gguf"))
    with pytest.raises(ModelError, match=r"00002-of-00003\.gguf is missing"):
        resolve_model(first)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "truncated: it has"),
        (lambda data: data[:1000], "truncated"),
        (lambda data: data[:8] + bytes(8) + data[16:], "no weights"),
        (lambda data: data.replace(b"yes", b"abc", 1), "'abc' twice"),
        (lambda _: b"text", "not a GGUF"),
    ],
)
def test_a_file_that_llama_cpp_would_choke_on_is_refused(tmp_path, damage, message):
    path = write_tiny_model(tmp_path / "tiny.gguf")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ModelError, match=message):
        resolve_model(path)


def test_what_is_no_model_is_refused(tmp_path):
    (tmp_path / "model.safetensors").touch()
    for source, message in [
        (3, "type int"),
        (tmp_path, "neither"),
        (tmp_path / "model.safetensors", "its folder"),
    ]:
        with pytest.raises(ModelError, match=message):
            resolve_model(source)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gguf", None)
    with pytest.raises(ModelError, match=r'gguf .* pip install "\.\[llama\]"'):
        resolve_model("tiny.gguf")
