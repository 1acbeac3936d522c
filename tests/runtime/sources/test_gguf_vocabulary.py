import struct
import subprocess
import sys

import gguf
import pytest
from gguf import TokenType
from hypothesis import given, settings, strategies as st

from grammarc_runtime import Vocabulary, VocabularyError
from grammarc_runtime.sources import gguf_header, read_chat_template
from grammarc_runtime.sources.token_table import END_SPELLINGS, FILL_IN_SPELLINGS
from support.llama_vocabulary import all_bytes, bytes_and_end_tokens, open_llama
from support.tiny_models import CHAT_TEMPLATE, HARMONY_MARKERS, PARAMETER_TAG, write_tiny_model

ALPHABET = [chr(code) for code in (*range(33, 127), *range(161, 173), *range(174, 324))]
BYTES = {f"<0x{byte:02X}>": TokenType.BYTE for byte in range(256)}


def write_vocabulary(path, extra=(), *, kind="gpt2", pre="gpt-2", **ids):
    """Token 0 is the end token, and `extra` maps the texts of the last tokens to their types."""
    base = dict.fromkeys(ALPHABET, TokenType.NORMAL) if (kind, pre) == ("gpt2", "gpt-2") else BYTES
    tokens = {"<stop>": TokenType.CONTROL, **base, **dict(extra)}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model(kind)
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_token_merges(["a b"])
    for role, token in {"eos": 0, **ids}.items():
        writer.add_uint32(f"tokenizer.ggml.{role}_token_id", token)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def assert_agrees_with_llama_cpp(path):
    vocabulary = Vocabulary.load(path)
    with open_llama(path, vocab_only=True) as llm:
        assert (all_bytes(vocabulary), vocabulary.end_tokens) == bytes_and_end_tokens(llm)
        assert Vocabulary.load(llm) == vocabulary
    return vocabulary


@pytest.mark.parametrize(
    ("kind", "pre", "text"),
    [
        ("gpt2", "gpt-2", "ĠaĊ"),
        ("llama", "default", "▁a\n"),
        ("gemma4", "gemma4", "▁a\n"),
        ("gpt2", "sarvam-moe", "▁a\n"),
    ],
)
def test_every_type_of_token_has_llama_cpps_bytes(tmp_path, kind, pre, text):
    extra = {
        text: TokenType.NORMAL,
        "Ġ▁user": TokenType.USER_DEFINED,
        "x" * 200 + "\0cut off": TokenType.NORMAL,
        "<unused>": TokenType.UNUSED,
        "<unknown>": TokenType.UNKNOWN,
    }
    vocabulary = assert_agrees_with_llama_cpp(
        write_vocabulary(tmp_path / "v.gguf", extra, kind=kind, pre=pre)
    )
    assert all_bytes(vocabulary)[257:] == [b" a\n", "Ġ▁user".encode(), b"x" * 200, b"", b""]
    assert sorted(all_bytes(vocabulary)[1:257]) == [bytes([byte]) for byte in range(256)]
    assert vocabulary.special_tokens == {"<stop>": 0, "<unknown>": 261}


def test_every_spelling_that_llama_cpp_takes_for_control(tmp_path):
    fill_ins = " ".join(FILL_IN_SPELLINGS.values()).split()
    for text in (*END_SPELLINGS, *fill_ins):
        path = write_vocabulary(tmp_path / "v.gguf", {text: TokenType.USER_DEFINED})
        assert assert_agrees_with_llama_cpp(path).special_tokens[text] == 257


@settings(max_examples=40)
@given(
    texts=st.lists(
        st.sampled_from(
            [
                *("</s>", "<|end|>", "<|call|>", "<|calls|>", "<|flush|>", "<|return|>", "<|tool_response>"),
                *(PARAMETER_TAG, "<|plamo:eos|>", "<|fim_pad|>", "<PRE>", "<|start|>"),
            ]
        ),
        min_size=3,
        unique=True,
    ),
    ids=st.dictionaries(
        st.sampled_from(["eot", "eom", "fim_pad", "fim_pre", "prefix"]), st.sampled_from([0, 999])
    ),
)
def test_end_tokens_follow_llama_cpp_in_any_company(tmp_path_factory, texts, ids):
    extra = dict.fromkeys(texts, TokenType.USER_DEFINED)
    assert_agrees_with_llama_cpp(
        write_vocabulary(tmp_path_factory.getbasetemp() / "company.gguf", extra, **ids)
    )


@pytest.mark.parametrize(("eos", "ends"), [(0, (0, 257)), (258, (258,))])
def test_plamos_end_token_frees_the_s_tag_only_where_it_ends(tmp_path, eos, ends):
    extra = dict.fromkeys(["</s>", "<|plamo:eos|>"], TokenType.NORMAL)
    path = write_vocabulary(tmp_path / "v.gguf", extra, eos=eos)
    with open_llama(path, vocab_only=True) as llm:
        assert Vocabulary.load(path).end_tokens == bytes_and_end_tokens(llm)[1] == ends


def test_llama_cpps_placeholders_are_not_taken_for_text(tmp_path):
    path = write_vocabulary(tmp_path / "v.gguf", {"": TokenType.NORMAL, "日 本": TokenType.NORMAL})
    with open_llama(path, vocab_only=True) as llm:
        assert Vocabulary.load(llm) == Vocabulary.load(path)
    assert all_bytes(Vocabulary.load(path))[257:] == [b"", "日 本".encode()]


def test_harmony_markers_stay_control_and_the_s_tag_is_text(tmp_path):
    path = write_tiny_model(tmp_path / "beam.gguf", architecture="beam", harmony_xml=True)
    vocabulary = Vocabulary.load(path)
    special = vocabulary.special_tokens
    assert set(special) == {"<unk>", "<s>", *HARMONY_MARKERS}
    assert vocabulary.end_tokens == (special["<|call|>"], special["<|return|>"])
    assert vocabulary.token_bytes(2) == b"</s>"
    with open_llama(path, use_mmap=False) as llm:
        pieces, ends = bytes_and_end_tokens(llm)
        assert (pieces[special["<|channel|>"]], ends) == (b"<|channel|>", vocabulary.end_tokens)
        assert Vocabulary.load(llm) == vocabulary
        path.unlink()
        assert Vocabulary.load(llm) == vocabulary


def test_a_live_llama_is_read_until_it_is_closed(tmp_path):
    path = write_tiny_model(tmp_path / "tiny.gguf", chat_template=CHAT_TEMPLATE)
    with open_llama(path) as llm:
        assert read_chat_template(llm) == read_chat_template(path) == CHAT_TEMPLATE
    for read in (Vocabulary.load, read_chat_template):
        with pytest.raises(VocabularyError, match="closed"):
            read(llm)


def test_a_space_is_kept_and_a_repeated_piece_has_both_ids(tmp_path):
    pieces = all_bytes(Vocabulary.load(write_tiny_model(tmp_path / "tiny.gguf")))
    assert (pieces.count(b" a"), pieces.count(b"a")) == (1, 2)


def test_a_folder_and_any_part_of_a_split_file_are_read(tmp_path):
    first = write_tiny_model(tmp_path / "tiny.gguf", split_max_tensors=8)
    assert Vocabulary.load(tmp_path) == Vocabulary.load(max(tmp_path.iterdir())) == Vocabulary.load(first)
    assert read_chat_template(tmp_path) is None


def test_end_tokens_can_be_replaced(tmp_path):
    path = write_tiny_model(tmp_path / "tiny.gguf", control_tokens=["<go>"])
    for source in (path, Vocabulary.load(path)):
        vocabulary = Vocabulary.load(source, end_tokens=["<go>", "\n", 1])
        assert vocabulary.end_tokens == (1, 13, len(vocabulary) - 1)
        assert vocabulary.special_tokens["</s>"] == 2
    assert Vocabulary.load(vocabulary) is vocabulary


@pytest.mark.parametrize(
    ("ends", "message"),
    [
        (["<none>"], "no token '<none>'"),
        ([999], "out of range"),
        ([], "no end token"),
        ("</s>", "list"),
        (2, "list"),
    ],
)
def test_wrong_end_tokens_are_refused(tmp_path, ends, message):
    with pytest.raises(VocabularyError, match=message):
        Vocabulary.load(write_vocabulary(tmp_path / "v.gguf"), end_tokens=ends)


@pytest.mark.parametrize(
    ("kind", "name"), [("bert", "WordPiece"), ("t5", "Unigram"), ("new", "'new'"), ("none", "no tok")]
)
def test_other_kinds_of_tokenizer_are_refused_by_name(tmp_path, kind, name):
    with pytest.raises(VocabularyError, match=name):
        Vocabulary.load(write_vocabulary(tmp_path / "v.gguf", kind=kind))


def one_key(value):
    return b"GGUF" + struct.pack("<IQQQ", 3, 0, 1, 1) + b"k" + value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "web page"),
        (b"tjgg\1\0\0\0", "old GGML"),
        (b"PK\3\4", "not a GGUF"),
        (b"GGUF\0\0\0\3", "big-endian"),
        (b"GGUF\4\0\0\0", "version 4"),
        (b"GGUF" + struct.pack("<IQQ", 3, 0, 2**63), "claims .* keys"),
        (one_key(struct.pack("<IQ", 8, 2**64 - 1)), "bytes of metadata"),
        (one_key(struct.pack("<IIQ", 9, 8, 2**40)), "strings in one array"),
        (one_key(struct.pack("<IIQ", 9, 6, 2**62)), "bytes of metadata"),
        (one_key(struct.pack("<IIQ", 9, 9, 1)), "unknown type 9"),
    ],
)
def test_a_foreign_or_absurd_file_is_named_for_what_it_is(tmp_path, content, message):
    (tmp_path / "v.gguf").write_bytes(content)
    with pytest.raises(VocabularyError, match=message):
        Vocabulary.load(tmp_path / "v.gguf")


def test_a_cut_or_a_changed_byte_never_gives_another_kind_of_error(tmp_path):
    path = write_vocabulary(tmp_path / "v.gguf", kind="llama")
    whole = path.read_bytes()[: gguf_header.read_header(path).size]
    for position in (*range(1, 260), *range(260, len(whole), 97), *range(len(whole) - 110, len(whole))):
        path.write_bytes(whole[:position])
        with pytest.raises(VocabularyError, match="truncated"):
            Vocabulary.load(path)
        path.write_bytes(
            whole[:position] + bytes([whole[position] ^ 1 << position % 8]) + whole[position + 1 :]
        )
        try:
            assert len(Vocabulary.load(path)) == 257
        except VocabularyError as error:
            assert "v.gguf" in str(error)


def test_the_header_is_what_the_gguf_package_reads_however_it_arrives(tmp_path):
    path = write_tiny_model(tmp_path / "tiny.gguf", architecture="beam", harmony_xml=True)
    with path.open("rb") as file:
        header = gguf_header.parse_header(lambda _: file.read(7), "tiny")
        assert file.tell() < header.size + 7
    reader = gguf.GGUFReader(path)
    expected = {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    assert {k: v.tolist() if hasattr(v, "tolist") else v for k, v in header.metadata.items()} == expected
    assert [tensor.shape for tensor in header.tensors] == [tuple(tensor.shape) for tensor in reader.tensors]


def test_reading_a_file_imports_no_heavy_package(tmp_path):
    program = (
        "import sys, grammarc_runtime; grammarc_runtime.Vocabulary.load(sys.argv[1]); print(*sys.modules)"
    )
    command = [sys.executable, "-c", program, write_vocabulary(tmp_path / "v.gguf")]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"llama_cpp", "gguf", "huggingface_hub", "numba"} & set(imported)
