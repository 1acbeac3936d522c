import shutil
import time
from pathlib import Path

import pytest
from huggingface_hub import constants, hf_hub_download

from grammarc_runtime import ModelError, Vocabulary, VocabularyError
from grammarc_runtime.sources import read_chat_template
from grammarc_runtime.sources.models import resolve_model
from support.llama_vocabulary import open_llama
from support.model_folders import write_model_folder
from support.stand_in_hub import stand_in_hub
from support.tiny_models import CHAT_TEMPLATE, write_tiny_model


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    folder = tmp_path_factory.mktemp("published")
    (folder / "gguf/Q8_0").mkdir(parents=True)
    for seed, name in enumerate(["tiny-Q4_0", "tiny.q4_k_m", "tiny-UD-Q4_K_M", "tiny-bf16", "mmproj-F16"]):
        write_tiny_model(folder / f"gguf/{name}.gguf", seed=seed, chat_template=CHAT_TEMPLATE)
    write_tiny_model(folder / "gguf/Q8_0/tiny-Q8_0.gguf", split_max_tensors=8)
    write_model_folder(folder / "llama", shards=2)
    write_model_folder(folder / "other", architectures=["Qwen2ForCausalLM"])
    return folder


@pytest.fixture
def hub(published, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with stand_in_hub(monkeypatch, tmp_path) as hub:
        for name in ("gguf", "llama", "other"):
            hub.publish(f"acme/{name}", published / name)
        yield hub


@pytest.mark.parametrize(
    ("choice", "file"),
    [
        ("Q4_0", "tiny-Q4_0.gguf"),
        ("Q4_K_M", "tiny.q4_k_m.gguf"),
        ("ud-q4_k_m", "tiny-UD-Q4_K_M.gguf"),
        ("tiny-bf16.gguf", "tiny-bf16.gguf"),
    ],
)
def test_only_the_chosen_quantization_is_downloaded(hub, published, choice, file):
    assert resolve_model(f"acme/gguf:{choice}").read_bytes() == (published / "gguf" / file).read_bytes()
    assert hub.downloads == [file]


def test_all_parts_of_a_split_model_arrive_and_load(hub):
    with open_llama(resolve_model("acme/gguf:Q8_0")) as llm:
        assert Vocabulary.load(llm) == Vocabulary.load("acme/gguf:Q8_0")
    assert hub.downloads == [f"Q8_0/tiny-Q8_0-0000{part}-of-00003.gguf" for part in (1, 2, 3)]


def test_a_missing_part_is_named_before_any_download(hub):
    del hub.repositories["acme/gguf"]["Q8_0/tiny-Q8_0-00002-of-00003.gguf"]
    with pytest.raises(ModelError, match=r"lacks .*00002-of-00003"):
        resolve_model("acme/gguf:Q8_0")
    assert not hub.downloads


@pytest.mark.parametrize("name", ["acme/gguf", "acme/gguf:Q4", "acme/gguf:F16"])
def test_an_unclear_choice_lists_the_quantizations(hub, name):
    with pytest.raises(ModelError) as caught:
        resolve_model(name)
    offered = str(caught.value).split("\n  ")[1:]
    assert offered == [f"acme/gguf:{label}" for label in ("BF16", "Q4_0", "Q4_K_M", "Q8_0", "UD-Q4_K_M")]


def test_a_vocabulary_needs_no_weights(hub, published, tmp_path):
    assert Vocabulary.load("acme/llama") == Vocabulary.load(published / "llama")
    assert sorted(hub.downloads) == ["config.json", "tokenizer.json", "tokenizer_config.json"]
    assert Vocabulary.load("acme/gguf:Q4_0") == Vocabulary.load(published / "gguf/tiny-Q4_0.gguf")
    assert read_chat_template("acme/gguf:Q4_0") == CHAT_TEMPLATE
    assert not list(tmp_path.rglob("*.gguf"))


def test_reading_a_ggufs_vocabulary_hangs_up_before_the_weights_end(hub):
    hub.repositories["acme/gguf"]["tiny-Q4_0.gguf"] += bytes(64 << 20)
    assert Vocabulary.load("acme/gguf:Q4_0").end_tokens == (2,)
    assert hub.hung_up.wait(timeout=30)


def test_another_architecture_is_refused_before_its_weights_are_fetched(hub):
    with pytest.raises(ModelError, match="Qwen2ForCausalLM"):
        resolve_model("acme/other")
    assert hub.downloads == ["config.json"]


def test_what_was_used_once_needs_no_network(hub):
    def use():
        return resolve_model("acme/llama"), resolve_model("acme/gguf:Q4_0"), Vocabulary.load("acme/gguf:BF16")

    first = use()
    hub.requests.clear()
    assert use() == first
    shutil.rmtree(Path(constants.HF_HUB_CACHE, "models--acme--llama"))
    assert resolve_model("acme/llama") == first[0]
    assert not hub.requests


def test_offline_uses_what_other_programs_downloaded(hub, published, monkeypatch):
    for file in hub.repositories["acme/llama"]:
        hf_hub_download("acme/llama", file)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert Vocabulary.load(resolve_model("acme/llama")) == Vocabulary.load(published / "llama")
    with pytest.raises(ModelError, match=r"could not be fetched from the hub.*offline"):
        resolve_model("acme/gguf:Q4_0")


def test_a_partly_cached_repository_is_not_mistaken_for_the_whole(hub, monkeypatch):
    hf_hub_download("acme/llama", "config.json")
    with monkeypatch.context() as offline:
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        with pytest.raises(ModelError, match=r"offline.*\n.*do not suffice"):
            resolve_model("acme/llama")
    hub.repositories["acme/llama"]["chat_template.jinja"] = b"not cached"
    for file in hub.repositories["acme/llama"].keys() - {"chat_template.jinja"}:
        hf_hub_download("acme/llama", file)
    with monkeypatch.context() as offline:
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        assert read_chat_template(resolve_model("acme/llama")) == "{{ messages }}"
    assert read_chat_template(resolve_model("acme/llama")) == "not cached"


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(time, "sleep", (seconds := []).append)
    return seconds


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(
    ("name", "step"),
    [("acme/llama", "listing"), ("acme/llama", "HEAD"), ("acme/llama", "GET"), ("acme/gguf:Q4_0", "GET")],
)
def test_a_busy_hub_is_asked_again_but_not_for_ever(hub, waits, name, step, status):
    hub.failures[step] = [status] * 100
    with pytest.raises(VocabularyError, match="could not be fetched from the hub"):
        Vocabulary.load(name)
    assert 3 <= len(waits) <= 5 and sum(waits) < 30
    hub.failures[step] = [status] * 2
    assert Vocabulary.load(name).end_tokens
    assert not hub.failures[step]


def test_a_refusal_is_not_asked_again(hub, waits):
    hub.failures["GET"] = [403] * 2
    with pytest.raises(VocabularyError, match="403"):
        Vocabulary.load("acme/llama")
    assert not waits


@pytest.mark.parametrize("prefix", ["mtp-", "eagle3-", "dflash-", "dspark-", "drafts/MTP-"])
def test_a_draft_head_is_not_taken_for_the_model(hub, prefix):
    model = hub.repositories["acme/gguf"]["tiny-Q4_0.gguf"]
    hub.repositories["acme/drafts"] = {"tiny-MTP-Q4_0.gguf": model, f"{prefix}tiny-Q8_0.gguf": b"a draft"}
    assert resolve_model("acme/drafts").name == "tiny-MTP-Q4_0.gguf"
    with pytest.raises(ModelError, match="no GGUF file for 'Q8_0'"):
        resolve_model("acme/drafts:Q8_0")


def test_a_repository_may_be_named_without_its_owner(hub, published):
    hub.renamed = {"gpt2": "acme/llama", "tiny": "acme/gguf"}
    assert Vocabulary.load("gpt2") == Vocabulary.load(published / "llama")
    assert Vocabulary.load("tiny:Q4_0") == Vocabulary.load(resolve_model("tiny:Q4_0"))
    Path("gpt-2").mkdir()
    with pytest.raises(VocabularyError, match=r"did you mean gpt-2\? .* write hf://gpt2"):
        Vocabulary.load("gpt2")
    assert Vocabulary.load("hf://gpt2") == Vocabulary.load(published / "llama")


def test_a_revision_can_be_named(hub):
    assert resolve_model(f"acme/gguf@{hub.commit('acme/gguf')}:Q4_0") == resolve_model("hf://acme/gguf:Q4_0")


def test_a_remembered_commit_that_has_gone_is_forgotten(hub):
    Vocabulary.load("acme/llama")
    hub.repositories["acme/llama"]["README.md"] = b"rewritten"
    with pytest.raises(ModelError, match="try again"):
        resolve_model("acme/llama")
    assert resolve_model("acme/llama").is_file()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("acme/absent", "neither a file or folder here nor a repository"),
        ("absent", "neither a file or folder here nor a repository"),
        ("acme/gguf@v9:Q4_0", "no such revision"),
        ("acme/gguf:Q4_0", "gated"),
        ("acme/llama:Q4_0", "no GGUF file; leave out ':Q4_0'"),
    ],
)
def test_the_hubs_refusals_are_explained(hub, name, message):
    hub.gated.add("acme/gguf")
    with pytest.raises(ModelError, match=message):
        resolve_model(name)
    with pytest.raises(VocabularyError, match=message):
        Vocabulary.load(name)


@pytest.mark.parametrize(
    "name",
    [
        "tiny.gguf",
        "modles/tiny.gguf",
        "models/tinny",
        "modls",
        "tiny.ggf",
        "./acme/llama",
        "a/b/c",
        "~no-one/x",
        Path("acme/llama"),
    ],
)
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, name):
    Path("models/tiny").mkdir(parents=True)
    with pytest.raises(ModelError, match="no such file or folder") as caught:
        resolve_model(name)
    assert ("did you mean" in str(caught.value)) == (name in ("models/tinny", "modls"))
    assert not hub.requests
