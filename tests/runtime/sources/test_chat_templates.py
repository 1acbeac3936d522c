"""Every source of one model must lead to the same chat template."""

import pytest

import grammarc
from grammarc_runtime.sources import read_chat_template
from support.commands import write
from support.llama_vocabulary import open_llama
from support.model_folders import edit_json, write_model_folder
from support.stand_in_hub import stand_in_hub

TEMPLATES = {"default": "{{ messages[0].content }}", "tool_use": "{{ tools[0].function.name }}<tool_call>"}


def as_a_list(folder):
    listed = [{"name": name, "template": text} for name, text in TEMPLATES.items()]
    edit_json(folder / "tokenizer_config.json", chat_template=listed)


def as_files(folder, name="tool_use"):
    write(folder / "chat_template.jinja", TEMPLATES["default"])
    write(folder / f"additional_chat_templates/{name}.jinja", TEMPLATES["tool_use"])


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAMMARC_CACHE", str(tmp_path / "cache"))
    write_model_folder(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("save", [as_a_list, as_files, lambda folder: as_files(folder, "tool-use")])
def test_all_sources_agree(folder, tmp_path, monkeypatch, save):
    save(folder)
    with (
        stand_in_hub(monkeypatch, tmp_path) as hub,
        grammarc.Model.load(folder, n_threads=1) as model,
        open_llama(model.path) as llm,
    ):
        hub.publish("acme/model", folder)
        for with_tools, expected in ((False, TEMPLATES["default"]), (True, TEMPLATES["tool_use"])):
            assert model.chat_renderer.template_source(with_tools=with_tools) == expected
            for source in (folder, folder / "tokenizer.json", "acme/model", model.path, model, llm):
                assert read_chat_template(source, with_tools=with_tools) == expected


def test_the_default_serves_for_tools_until_they_get_their_own(folder):
    with grammarc.Model.load(folder, n_threads=1) as model:
        assert read_chat_template(model, with_tools=True) == "{{ messages }}"
    write(folder / "additional_chat_templates/tool_use.jinja", "new")
    with grammarc.Model.load(folder, n_threads=1) as model:
        assert read_chat_template(model, with_tools=True) == "new"


def test_a_list_of_unnamed_templates_is_refused(folder):
    edit_json(folder / "tokenizer_config.json", chat_template=["{{ messages }}"])
    with pytest.raises(grammarc.VocabularyError, match="list of named ones"):
        read_chat_template(folder)
